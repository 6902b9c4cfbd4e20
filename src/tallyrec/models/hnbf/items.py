"""The items' side of an epoch."""

import operator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from tallyrec.models.hnbf.kernels import epoch
from tallyrec.models.hnbf.plan import Plan
from tallyrec.models.hnbf.users import ItemView, UserSums
from tallyrec.models.hnbf.zeros import ZeroFactors, equilibrium_exposure
from tallyrec.numerics.layout import aligned_zeros, interleaved
from tallyrec.numerics.threads import Threads, spans
from tallyrec.storage.arrays import Arrays, copy_into
from tallyrec.training.peers import Peers

_ITEMS_PER_TASK = 2**11


class _ItemSums(NamedTuple):
    """What the update of some items reports."""

    totals: np.ndarray  # Σ beta, (padded K,)
    max_total_score: float = 0.0  # the most that one item's scores add up to
    change: float = 0.0  # Σ |new beta - old beta|

    def plus(self, other: "_ItemSums") -> "_ItemSums":
        max_total_score = max(self.max_total_score, other.max_total_score)
        return _ItemSums(self.totals + other.totals, max_total_score, self.change + other.change)


class Items:
    """The variational state of the items that this process owns, and what its users need of all items.

    ``posterior`` has a row for each own item. `share` must come before the first `view`.
    """

    def __init__(
        self, plan: Plan, peers: Peers, posterior: np.ndarray, totals: np.ndarray, exposure_mean: float
    ) -> None:
        self.plan = plan
        self.peers = peers
        self.posterior = posterior  # of beta, interleaved
        self.scales = np.full(peers.n_own, plan.prior_scale, np.float32)  # eta
        self.zero_factors: ZeroFactors | None = None  # while FastHNBF's zero model is active
        # The rest is about all items.
        self.totals = totals  # Σ beta, (K,)
        self.exposure_mean = exposure_mean  # h+
        self.means = aligned_zeros(peers.n_items, *posterior.shape[1:])  # interleaved (B, beta)
        self._delta = np.empty(0, np.float32)  # whose own rows are the zero factors
        self._equilibrium_exposure = equilibrium_exposure(plan)
        epoch.fill_means(posterior, self.means[peers.own])

    @classmethod
    def resumed(cls, plan: Plan, peers: Peers, exposure_mean: float, arrays: Arrays) -> "Items":
        """The items whose `state` was ``arrays``."""
        placeholder = interleaved(np.ones((peers.n_own, plan.n_factors), np.float32), 1.0)
        items = cls(plan, peers, placeholder, np.zeros(plan.n_factors), exposure_mean)
        if "zeros.factors" in arrays:
            items._activate_zero_model()
        copy_into(items.state(), arrays)
        epoch.fill_means(items.posterior, items.means[peers.own])
        return items

    def state(self) -> Arrays:
        """The arrays that a checkpoint keeps. All but the totals have a row for each own item."""
        arrays = {"posterior": self.posterior, "scales": self.scales, "totals": self.totals}
        if self.zero_factors is not None:
            arrays |= self.zero_factors.state()
        return arrays

    def share(self) -> None:
        """Get from their owners what the users' update reads: with the zero model, that is every item."""
        n_factors = self.plan.n_factors
        self.peers.share_used(self.means, n_factors)
        if self.zero_factors is not None:
            self.peers.share_unused(self.means, n_factors)
            self.peers.share_used(self._delta, n_factors)
            self.peers.share_unused(self._delta, n_factors)

    def view(self) -> ItemView:
        """What the shards get of the items. The rows of items that they have no pair with may be stale."""
        delta = self._delta if self.zero_factors else None
        return ItemView(self.means, self.totals, self.exposure_mean, delta)

    def whole_view(self) -> ItemView:
        """A `view` without stale rows."""
        if self.zero_factors is None:
            self.peers.share_unused(self.means, self.plan.n_factors)
        return self.view()

    def sum_over_peers(self, users: UserSums) -> UserSums:
        """The sums over all users, from this process's. Only the own items' rows are left in them."""
        if users.zeros is None:
            return reduce(operator.add, self.peers.all_gather(users))
        (on_pairs,) = self.peers.reduce_scatter(users.zeros.on_pairs[None], self.plan.n_factors)
        without_rows = replace(users, zeros=replace(users.zeros, on_pairs=np.empty(0)))
        summed: UserSums = reduce(operator.add, self.peers.all_gather(without_rows))
        assert summed.zeros is not None
        return replace(summed, zeros=replace(summed.zeros, on_pairs=on_pairs))

    def update(self, statistics: np.ndarray, users: UserSums, threads: Threads) -> float:
        """Update the own items, and return the relative change in the beta of all items.

        ``statistics`` (copies, own items, padded K, 2) is summed over its copies, and left zero.
        """
        plan = self.plan
        width = self.posterior.shape[1]
        own_means = self.means[self.peers.own]
        baseline = self._baseline(users)
        was_idle = self.zero_factors is None
        self._update_zero_factors(users)

        def update_span(span: tuple[int, int]) -> _ItemSums:
            totals = np.zeros(width)
            work = aligned_zeros(2, 2 * width)
            max_total_score, change = epoch.update_items(
                *span,
                statistics,
                baseline,
                self.posterior,
                own_means,
                self.scales,
                plan.priors,
                totals,
                work,
            )
            return _ItemSums(totals, max_total_score, change)

        by_span = threads.map(update_span, spans(len(own_means), _ITEMS_PER_TASK))
        own_sums = reduce(_ItemSums.plus, by_span, _ItemSums(np.zeros(width)))
        sums = reduce(_ItemSums.plus, self.peers.all_gather(own_sums))
        self.totals = sums.totals[: plan.n_factors]
        if was_idle:
            self.activate_zero_model_if_needed(max(users.max_total_score, sums.max_total_score))
        return float(sums.change / self.totals.sum())

    def update_exposure_mean(self, users: UserSums, n_pairs: int, mean_value: float) -> None:
        """h+ = min(mean(x)² / var(s), mean(x) / 3), over the pairs."""
        variance = users.squares / n_pairs - (users.scores / n_pairs) ** 2
        self.exposure_mean = mean_value / max(variance / mean_value, 3.0)

    def activate_zero_model_if_needed(self, max_total_score: float) -> None:
        """Start FastHNBF's zero model if a user or item whose scores add up to this would move it."""
        deviation = max_total_score / (self.plan.n_factors * self._equilibrium_exposure)
        if self.plan.family == "fasthnbf" and deviation > self.plan.max_idle_deviation:
            self._activate_zero_model()

    def _activate_zero_model(self) -> None:
        initial = ZeroFactors.initial(self.peers.n_items, self.plan)
        self._delta = initial.factors
        self.zero_factors = ZeroFactors(initial.factors[self.peers.own], initial.exposures[self.peers.own])

    def _baseline(self, users: UserSums) -> np.ndarray:
        """Interleaved (0, what the items' rates would sum if every cell were a zero)."""
        if self.zero_factors and users.zeros:
            rates = self.zero_factors.factors @ users.zeros.after / self.plan.n_factors
        elif self.plan.is_dense:  # the zeros are in the statistics already
            rates = np.zeros((1, self.plan.n_factors))
        else:
            rates = users.totals[None, :]
        return interleaved(0.0, rates)

    def _update_zero_factors(self, users: UserSums) -> None:
        """Update delta and pi, and let the zero model go idle once both sides are close to 1."""
        if self.zero_factors is None or users.zeros is None:
            return
        n_factors = self.plan.n_factors
        beta = self.means[self.peers.own, :n_factors, 1]
        on_zeros = beta @ users.zeros.before - users.zeros.on_pairs[:, :n_factors]
        deviations = self.peers.all_gather(self.zero_factors.update(slice(None), on_zeros, self.plan))
        if max(*deviations, users.zeros.max_deviation) < self.plan.max_idle_deviation / 2:
            self.zero_factors = None
            self._delta = np.empty(0, np.float32)
