"""One chain of the sampler with open users, which updates each side given the other's total weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.models.powerlaw.chain import draw_profiles, latent_counts
from tallyrec.models.powerlaw.kernels.spec import ModelSpec
from tallyrec.models.powerlaw.side import Side
from tallyrec.numerics.threads import stop_if_abandoned
from tallyrec.storage.arrays import Arrays, prefixed
from tallyrec.training.trainer import Record


class OpenSpec(NamedTuple):
    """The priors. The strengths' sum is Gamma(shape, rate), and their shares of it are uniform."""

    users: ModelSpec
    items: ModelSpec
    strength_shape: float = 0.01
    strength_rate: float = 0.01

    def log_prior(self, strengths: np.ndarray) -> float:
        """The density of the strengths' logarithms, up to a constant."""
        summed = strengths.sum()
        power = self.strength_shape - len(strengths)
        return float(np.log(strengths).sum() + power * np.log(summed) - self.strength_rate * summed)


@dataclass(eq=False)
class OpenChain:
    """A value for every unknown, and the generator that draws the next."""

    rng: np.random.Generator
    users: Side
    items: Side
    strengths: np.ndarray  # (K,)

    def arrays(self) -> Arrays:
        """The chain's own arrays, not copies, by the names that a checkpoint gives them."""
        arrays = {"strengths": self.strengths}
        for name, side in self._sides.items():
            own = {"r": side.r, "beta": side.beta, "unobserved": side.unobserved, "lam": side.process.lam}
            arrays |= prefixed(name, own)
        return arrays

    def scalars(self) -> dict[str, float]:
        """The rest of what a checkpoint holds, but for the generator."""
        scalars = {}
        for name, side in self._sides.items():
            scalars[f"{name}.alpha"] = float(side.process.alpha)
            scalars[f"{name}.sigma"] = float(side.process.sigma)
        return scalars

    def set_scalars(self, scalars: Mapping[str, float]) -> None:
        """Undo `scalars`."""
        for name, side in self._sides.items():
            side.process.alpha = scalars[f"{name}.alpha"]
            side.process.sigma = scalars[f"{name}.sigma"]

    def hyperparameters(self) -> Record:
        """What the trace shows, averaged over the factors."""
        users = self.users.process
        items = self.items.process
        return {
            "sigma": items.sigma,
            "alpha": items.alpha,
            "lambda": items.lam.mean(),
            "a": users.lam.mean(),
            "user_sigma": users.sigma,
            "user_alpha": users.alpha,
        }

    def gamma(self) -> np.ndarray:
        """The users' factors d v, (users, K)."""
        gamma = self.users.beta * self.strengths
        gamma *= self.users.r[:, None]
        return np.asarray(gamma)

    def sweep(self, pairs: Pairs, spec: OpenSpec) -> None:
        """Update every unknown once."""
        user_counts, item_counts = latent_counts(self.rng, pairs, self.gamma(), self.items.r, self.items.beta)
        self._update(self.items, item_counts, self.users.total(), spec.items, spec)
        self._update(self.users, user_counts, self.items.total(), spec.users, spec)

    @property
    def _sides(self) -> dict[str, Side]:
        return {"users": self.users, "items": self.items}

    def _update(
        self, side: Side, counts: np.ndarray, other_total: np.ndarray, side_spec: ModelSpec, spec: OpenSpec
    ) -> None:
        """Update one side and the strengths, given the side's ``counts`` (K, rows).

        The order matters: what a move integrates out has to be drawn again before anything reads it.
        """
        rng = self.rng
        side.move_lam(rng, counts, self.strengths * other_total, side_spec)
        self._move_strengths(side, counts, other_total, side_spec, spec)
        masses = self.strengths * other_total
        draw_profiles(rng, side.process, counts, side.r, masses, side.beta)

        totals = counts.sum(axis=0)
        side.move_sigma(rng, totals, masses, side_spec)
        scaled = self.strengths * side.propose_scale(rng, totals, masses, side_spec)
        if spec.log_prior(scaled) - spec.log_prior(self.strengths) > -rng.standard_exponential():
            self.strengths = scaled
        side.draw_sizes(rng, totals, self.strengths * other_total, side_spec)

    def _move_strengths(
        self, side: Side, counts: np.ndarray, other_total: np.ndarray, side_spec: ModelSpec, spec: OpenSpec
    ) -> None:
        """A Metropolis step on each log d, with the side's beta, alpha and unobserved weights integrated out.

        Given both sides' weights, a strength could move by only one part in the root of its events.
        """

        def shared_terms(strengths: np.ndarray) -> float:
            alpha_rate = side_spec.alpha_rate + side.process.psi(strengths * other_total)
            return float(
                spec.log_prior(strengths) - (side_spec.alpha_shape + len(side.r)) * np.log(alpha_rate)
            )

        steps = self.rng.standard_normal(len(counts)) * 2 / np.sqrt(1 + np.count_nonzero(counts, axis=1))
        old_terms = shared_terms(self.strengths)
        for k, (step, lam) in enumerate(zip(steps, side.process.lam, strict=True)):
            proposed = self.strengths.copy()
            proposed[k] *= np.exp(step)
            new_terms = shared_terms(proposed)
            # Each row's 1 + r G / lambda grows by this factor, less 1.
            growth = np.expm1(step) / (1 + lam / (self.strengths[k] * other_total[k]) / side.r)
            own_terms = counts[k].sum() * step - ((lam + counts[k]) * np.log1p(growth)).sum()
            if own_terms + new_terms - old_terms > -self.rng.standard_exponential():
                self.strengths = proposed
                old_terms = new_terms
            stop_if_abandoned()
