"""One chain of the partially collapsed Gibbs sampler."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.models.powerlaw.kernels import collapsed, counts, sweep, tail, unobserved
from tallyrec.models.powerlaw.kernels.spec import ModelSpec
from tallyrec.models.powerlaw.process import CompoundProcess, Process, draw_gamma
from tallyrec.numerics.threads import balanced_spans, spans, stop_if_abandoned
from tallyrec.storage.arrays import Arrays
from tallyrec.training.trainer import Record

_BLOCK_WORK = 2**23  # pairs or items times factors in one kernel call, which Ctrl-C cannot interrupt
_COLLAPSED_PASSES = 4  # in a sweep
_MAX_RARE_DEGREE = 20  # an item with more users has events in enough factors to mix without relabelling


@dataclass(eq=False)
class Chain:
    """A value for every unknown, and the generator that draws the next."""

    rng: np.random.Generator
    process: Process
    gamma: np.ndarray  # (users, K)
    r: np.ndarray  # (items,)
    beta: np.ndarray  # (items, K)

    def arrays(self) -> Arrays:
        """The chain's own arrays, not copies, by the names that a checkpoint gives them."""
        process = self.process
        vectors = {"lam": process.lam, "a": process.a, "b": process.b}
        return {"gamma": self.gamma, "r": self.r, "beta": self.beta} | vectors

    def scalars(self) -> dict[str, float]:
        """The rest of what a checkpoint holds, but for the generator."""
        process = self.process
        return {"alpha": float(process.alpha), "sigma": float(process.sigma), "tau": float(process.tau)}

    def set_scalars(self, scalars: Mapping[str, float]) -> None:
        """Undo `scalars`."""
        self.process.alpha = scalars["alpha"]
        self.process.sigma = scalars["sigma"]
        self.process.tau = scalars["tau"]

    def hyperparameters(self) -> Record:
        """What the trace shows, averaged over the factors."""
        process = self.process
        shapes = {"lambda": process.lam.mean(), "a": process.a.mean()}
        return {"sigma": process.sigma, "alpha": process.alpha} | shapes

    def sweep(self, pairs: Pairs, spec: ModelSpec) -> None:
        """Update every unknown once."""
        labels = np.empty(pairs.n_pairs, np.int16)
        user_counts, item_counts = latent_counts(self.rng, pairs, self.gamma, self.r, self.beta, labels)
        if spec.collapsed:
            self._collapsed_moves(pairs, labels, user_counts, item_counts, spec)
        self.draw_given_counts(user_counts, item_counts, spec)

    def _collapsed_moves(
        self,
        pairs: Pairs,
        labels: np.ndarray,
        user_counts: np.ndarray,
        item_counts: np.ndarray,
        spec: ModelSpec,
    ) -> None:
        """Move the events, the sizes and the scales. Of gamma and beta, only the masses stay valid."""
        rng, process, r = self.rng, self.process, self.r
        a, lam, tau = process.a, process.lam, process.tau
        first_masses = self.gamma.sum(axis=0)
        masses = first_masses.copy()
        by_item = np.ascontiguousarray(item_counts.T)
        events = (user_counts.sum(axis=1), user_counts, by_item)
        is_rare = pairs.item_degrees() <= _MAX_RARE_DEGREE
        user_spans, item_spans = _user_spans(pairs, len(masses)), spans(len(r), _BLOCK_WORK // len(masses))
        for _ in range(_COLLAPSED_PASSES):
            for span in user_spans:
                collapsed.relabel(
                    rng, *span, pairs.indptr, pairs.indices, is_rare, labels, r, a, lam, masses, *events
                )
                stop_if_abandoned()
            total_hazard = 0.0
            for span in item_spans:
                total_hazard += collapsed.move_sizes(rng, *span, by_item, r, lam, masses, process.sigma, tau)
                stop_if_abandoned()
            process.sigma, shape_scale, mass_scale = collapsed.move_scales(
                rng, by_item, r, total_hazard, pairs.n_users, a, lam, masses, process.sigma, tau, spec
            )
            lam *= shape_scale
            r *= shape_scale / mass_scale
            masses *= mass_scale
        self.gamma *= masses / first_masses
        item_counts[:] = by_item.T

    def draw_given_counts(self, user_counts: np.ndarray, item_counts: np.ndarray, spec: ModelSpec) -> None:
        """The rest of a sweep, given the latent events of each user, (K, users), and item, (K, items).

        The order matters: what a move integrates out has to be drawn again before anything reads it.
        """
        rng = self.rng
        process = self.process
        masses = self.gamma.sum(axis=0)
        n_users = len(self.gamma)
        sweep.move_shapes(
            rng,
            user_counts,
            item_counts,
            self.r,
            process.a,
            process.lam,
            masses,
            process.sigma,
            process.tau,
            spec,
        )
        stop_if_abandoned()
        draw_profiles(rng, process, item_counts, self.r, masses, self.beta)

        totals = item_counts.sum(axis=0)
        exposures = self.beta @ masses
        process.sigma, process.tau, scale = tail.move_tail(
            rng,
            totals,
            exposures,
            n_users,
            process.a,
            process.lam,
            masses,
            process.sigma,
            process.tau,
            spec,
        )
        masses *= scale
        stop_if_abandoned()

        self.r = draw_gamma(rng, totals - process.sigma, process.tau + scale * exposures)
        process.alpha = rng.gamma(spec.alpha_shape + len(self.r)) / (spec.alpha_rate + process.psi(masses))
        process.b = draw_gamma(rng, spec.b_shape + n_users * process.a, spec.b_rate + masses)
        self.gamma = self._draw_users(user_counts, masses, spec)

    def user_rates(self, masses: np.ndarray) -> np.ndarray:
        """b + W, the rate of any user's factors, with the unobserved items' weights at their expectation."""
        process = self.process
        return np.asarray(process.b + self.r @ self.beta + process.alpha * process.psi_gradient(masses))

    def _draw_users(self, user_counts: np.ndarray, masses: np.ndarray, spec: ModelSpec) -> np.ndarray:
        """A new gamma: Dirichlet shares of the masses, or a free draw given the unobserved items' weights."""
        process = self.process
        shapes = np.add(process.a, user_counts.T, order="C")
        if spec.collapsed:
            shares = draw_gamma(self.rng, shapes, 1.0)
            return shares * (masses / shares.sum(axis=0))
        unobserved_weights = unobserved.unobserved_mass(
            self.rng, masses, process.lam, process.alpha, process.sigma, process.tau
        )
        return draw_gamma(self.rng, shapes, process.b + self.r @ self.beta + unobserved_weights)


def latent_counts(
    rng: np.random.Generator,
    pairs: Pairs,
    gamma: np.ndarray,
    r: np.ndarray,
    beta: np.ndarray,
    labels: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the events behind the pairs, and return each user's, (K, users), and each item's, (K, items).

    ``labels`` (pairs,) gets the factor of each pair's first event.
    """
    n_factors = gamma.shape[1]
    drawn = np.zeros((n_factors, pairs.n_users)), np.zeros((n_factors, pairs.n_items))
    labels = np.empty(pairs.n_pairs, np.int16) if labels is None else labels
    for span in _user_spans(pairs, n_factors):
        counts.draw_counts(rng, *span, pairs.indptr, pairs.indices, gamma, r, beta, *drawn, labels)
        stop_if_abandoned()
    return drawn


def _user_spans(pairs: Pairs, n_factors: int) -> list[tuple[int, int]]:
    return balanced_spans(pairs.indptr, 1 + pairs.n_pairs * n_factors // (4 * _BLOCK_WORK))


def draw_profiles(
    rng: np.random.Generator,
    process: CompoundProcess,
    item_counts: np.ndarray,
    r: np.ndarray,
    masses: np.ndarray,
    beta: np.ndarray,
) -> None:
    """Draw ``beta`` in place. That leaves ``r`` stale: it must be integrated out or drawn next."""
    for span in spans(len(r), _BLOCK_WORK // len(masses)):
        sweep.draw_profiles(rng, *span, item_counts, r, process.lam, masses, process.sigma, process.tau, beta)
        stop_if_abandoned()
