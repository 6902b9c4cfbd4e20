"""EM with open users: a mode of the observed weights, with each side's unobserved ones at their mean."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.models.powerlaw import em
from tallyrec.models.powerlaw.open_users.chain import OpenChain, OpenSpec
from tallyrec.models.powerlaw.process import CompoundProcess
from tallyrec.models.powerlaw.side import Side
from tallyrec.numerics.threads import Threads
from tallyrec.storage.arrays import Arrays


@dataclass(eq=False)
class OpenMode(OpenChain):
    """The same unknowns as a chain's, on their way to a posterior mode. The profiles are float32."""

    met: np.ndarray  # the masses that the users and the items met at their last steps, (2, K)

    @classmethod
    def start(
        cls, rng: np.random.Generator, pairs: Pairs, transposed: Pairs, n_factors: int, sigma: float | None
    ) -> Self:
        """Start each side as the plain model starts its items."""
        sides = []
        for columns, fixed_sigma in ((transposed, None), (pairs, sigma)):
            plain = em.start(rng, columns, n_factors, fixed_sigma, tau=1.0)
            process = CompoundProcess(1.0, plain.process.sigma, 1.0, plain.process.lam)
            sides.append(Side(process, plain.r, plain.beta, np.zeros(n_factors)))
        users, items = sides
        strengths = pairs.n_pairs / (n_factors * users.total() * items.total())
        mode = cls(rng, users, items, strengths, np.zeros((2, n_factors)))
        mode.expect_unobserved()
        return mode

    def arrays(self) -> Arrays:
        return super().arrays() | {"met": self.met}

    def expect_unobserved(self) -> None:
        """Set each side's alpha and unobserved weights to suit the other side's weights."""
        for side, other, masses in self._turns():
            masses[:] = self.strengths * other.total()
            side.process.alpha = len(side.r) / side.process.psi(masses)
            side.unobserved = side.process.alpha * side.process.psi_gradient(masses)

    def improve(
        self, pairs: Pairs, transposed: Pairs, spec: OpenSpec, pass_number: int, threads: Threads
    ) -> float:
        """Run one pass of EM, counted from 1, and return the objective as it stood before."""
        n_factors = len(self.strengths)
        events = em.expected_events(pairs, transposed, self.gamma(), self.items.r, self.items.beta, threads)
        user_counts, item_counts, pair_terms = events
        objective = pair_terms + self._other_terms(spec)

        given = ((item_counts, spec.items), (user_counts, spec.users))
        for (side, other, masses), (counts, side_spec) in zip(self._turns(), given, strict=True):
            masses[:] = self.strengths * other.total()
            process = side.process
            side.r, side.beta = em.best_items(process, counts, side.r, masses, side_spec, pass_number)
            side.unobserved = process.alpha * process.psi_gradient(masses)

        # The prior's term in the strengths' sum is convex, so its tangent bounds it.
        prior_rate = spec.strength_rate + (n_factors - spec.strength_shape) / self.strengths.sum()
        events = item_counts.sum(axis=0, dtype=float)
        self.strengths = (1 + events) / (prior_rate + self.users.total() * self.items.total())
        return objective

    def as_chain(self) -> OpenChain:
        """A chain that starts here."""
        users, items = (replace(side, beta=side.beta.astype(float)) for side in (self.users, self.items))
        return OpenChain(self.rng, users, items, self.strengths)

    def _turns(self) -> list[tuple[Side, Side, np.ndarray]]:
        """Each side in the order of its step, with the other side and its own row of `met`."""
        return [(self.items, self.users, self.met[1]), (self.users, self.items, self.met[0])]

    def _other_terms(self, spec: OpenSpec) -> float:
        """The objective without the terms of the observed pairs.

        It is a variational bound, in which a side's unobserved rows are those that missed the masses `met`.
        """
        terms = spec.log_prior(self.strengths) - self.strengths @ (self.users.total() * self.items.total())
        for side, _, masses in self._turns():
            process = side.process
            divergence = process.alpha * process.psi(masses) - masses @ side.unobserved
            profiles = np.log(side.beta).sum(axis=0, dtype=float) - side.beta.sum(axis=0, dtype=float)
            sizes = (process.sigma * np.log(side.r) + process.tau * side.r).sum()
            terms += len(side.r) * np.log(process.alpha) - divergence + process.lam @ profiles - sizes
        return float(terms)
