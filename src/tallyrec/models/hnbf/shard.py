"""A shard of users through every stage of a fit. Each method is the map half of a map and a reduce."""

from typing import NamedTuple

import numpy as np

from tallyrec.data.events import occurring
from tallyrec.data.pairs import Pairs
from tallyrec.models.hnbf.counts import Counts
from tallyrec.models.hnbf.kernels import soft_counts
from tallyrec.models.hnbf.kernels.rows import PREFETCH_DISTANCE, unless_usual
from tallyrec.models.hnbf.plan import Plan
from tallyrec.models.hnbf.posterior import cold_posterior, posterior_means
from tallyrec.models.hnbf.stopping import log_likelihoods, ndcgs
from tallyrec.models.hnbf.users import ItemView, Users, UserSums, fold_in, user_blocks
from tallyrec.models.hnbf.zeros import ZeroFactors
from tallyrec.numerics.layout import aligned_zeros, interleaved_zeros
from tallyrec.numerics.threads import stop_if_abandoned
from tallyrec.storage.arrays import Arrays, copy_into
from tallyrec.training.validation import ValidationSplit, row_uniforms

_COLD_EXPOSURE = 1e-4
_NOISE = np.float32(8)  # a user's first counts differ by factors of up to e to this power
_USERS_PER_SWEEP_BLOCK = 2**11  # few enough for their new counts to stay in the cache


class Sweep(NamedTuple):
    """What a sweep of the warm start needs to know; see `kernels.soft_counts.share_pairs`."""

    priors: soft_counts.CountPriors
    item_weights: np.ndarray
    inverse_totals: np.ndarray


class Shard:
    """Consecutive users, with their counts during the warm start and their variational state after it.

    ``user_indices`` are the users' indices in the whole data, which key their random numbers. A
    ``compact`` shard keeps statistics only for the items that occur in its pairs.
    """

    def __init__(self, plan: Plan, pairs: Pairs, user_indices: np.ndarray, compact: bool) -> None:
        self.plan = plan
        self.user_indices = user_indices
        self.all_pairs = plan.in_units(pairs)
        self.pairs = self.all_pairs  # those that are not held out
        self.held_out_entries = np.empty(0, np.int64)  # in all_pairs
        self._users: Users | None = None
        self._counts: Counts | None = None
        self.own_items: np.ndarray | None = None
        self._row_of_item: np.ndarray | None = None  # in the statistics
        if compact:
            occurs = occurring(pairs.indices, pairs.n_items)
            self.own_items = np.flatnonzero(occurs)
            self._row_of_item = np.cumsum(occurs, dtype=np.int32) - 1

    @property
    def counts(self) -> Counts:
        """The users' counts, which exist during the warm start."""
        assert self._counts is not None
        return self._counts

    @property
    def users(self) -> Users:
        """The variational state, which exists from the start of coordinate ascent to its end."""
        assert self._users is not None
        return self._users

    # Validation

    def hold_out(self, split: ValidationSplit) -> int:
        """Set pairs aside for validation, and return their number."""
        is_held_out = split.held_out(self.all_pairs, self.user_indices)
        self.held_out_entries = np.flatnonzero(is_held_out)
        self.pairs = self.all_pairs.where(~is_held_out)
        return len(self.held_out_entries)

    def validate(self, items: ItemView) -> tuple[float, int]:
        """The stopping rule's measure summed over the held-out pairs or their users, and their number."""
        entries = self.held_out_entries
        pair_rows = np.searchsorted(self.all_pairs.indptr, entries, side="right") - 1
        rows, degrees = np.unique(pair_rows, return_counts=True)
        indptr = np.cumsum([0, *degrees], dtype=np.int64)
        pairs = Pairs(
            indptr, self.all_pairs.indices[entries], self.all_pairs.values[entries], self.pairs.n_items
        )
        theta = posterior_means(self.users.posterior[rows], self.plan.n_factors)
        if self.plan.stopping == "likelihood":
            measures = log_likelihoods(theta, items.beta, pairs)
        else:
            measures = ndcgs(theta, items.beta, pairs, self.pairs.take(rows))
        return float(measures.sum()), len(measures)

    def release_held_out(self, exposure: float) -> None:
        """Return the held-out pairs to the fit, each with this exposure."""
        self.pairs = self.all_pairs
        if self._users is not None:
            self.users.pairs = self.pairs
            if self.plan.learns_exposure:
                positions = self.held_out_entries - np.arange(len(self.held_out_entries))
                self.users.exposures = np.insert(self.users.exposures, positions, exposure)
        self.held_out_entries = np.empty(0, np.int64)

    # The warm start

    def start_counts(self, prior: float, key: int) -> None:
        """Spread each user's pairs over the factors at random."""
        n_factors = self.plan.n_factors
        counts = np.exp(_NOISE * row_uniforms(self.user_indices, n_factors, key))
        counts *= (self.pairs.user_degrees() / counts.sum(axis=1))[:, None]
        self._counts = Counts(self.pairs.n_users, n_factors, prior).start_from(counts)

    def sweep(self, item_counts: np.ndarray, sweep: Sweep, momentum: float) -> None:
        """Share out every pair, renew the users' counts, and add to ``item_counts``."""
        for rows, _, pairs in user_blocks(self.pairs, _USERS_PER_SWEEP_BLOCK):
            new_counts = self._share(rows, pairs, np.empty(0, np.float32), sweep, item_counts)
            self.counts.collect(rows, new_counts[None], momentum)

    def start_warm(self, item_shares: np.ndarray, sweep: Sweep, exposure: float) -> None:
        """Share each value, capped at the median, out over the factors.

        The users' shares become their shapes, and the items' are added to ``item_shares``. The users' rates
        wait for `set_rates`.
        """
        plan = self.plan
        posterior = interleaved_zeros(self.pairs.n_users, plan.n_factors)
        for rows, _, pairs in user_blocks(self.pairs, _USERS_PER_SWEEP_BLOCK):
            values = np.minimum(pairs.values, np.float32(plan.typical)) / len(plan.warm_groups)
            user_shares = self._share(rows, pairs, values, sweep, item_shares)
            posterior[rows, : plan.n_factors, 0] = plan.factor_shape + user_shares[:, : plan.n_factors]
        self._counts = None
        self._users = Users(plan, self.pairs, posterior, exposure)

    def set_rates(self, rate: float) -> None:
        """Give every factor of every user the same rate."""
        self.users.posterior[:, : self.plan.n_factors, 1] = rate

    def _share(
        self, rows: slice, pairs: Pairs, pair_weights: np.ndarray, sweep: Sweep, item_counts: np.ndarray
    ) -> np.ndarray:
        """Share out a block's pairs. Adds to ``item_counts``, and returns the counts of the block's users."""
        stop_if_abandoned()
        width = item_counts.shape[1]
        user_counts = aligned_zeros(pairs.n_users, width)
        groups = self.plan.warm_groups
        count_rows = pairs.indices if self._row_of_item is None else self._row_of_item.take(pairs.indices)
        for group in groups if len(groups) > 1 else [None]:
            soft_counts.share_pairs(
                pairs.indptr,
                pairs.indices,
                count_rows,
                pair_weights,
                sweep.priors,
                sweep.item_weights,
                sweep.inverse_totals,
                self.counts.weights[rows],
                user_counts,
                item_counts,
                aligned_zeros(soft_counts.GROUP + 1, width),
                np.ones(5 * soft_counts.GROUP, np.float32),
                np.zeros((2, soft_counts.GROUP + PREFETCH_DISTANCE), np.int64),
                unless_usual(width, soft_counts.USUAL_LENGTH),
                group,
            )
        return user_counts

    # Coordinate ascent

    def start_cold(self, key: int) -> None:
        """Start the users from noise."""
        posterior = cold_posterior(self.plan, self.user_indices, key)
        self._users = Users(self.plan, self.pairs, posterior, _COLD_EXPOSURE)

    def step(self, statistics: np.ndarray, items: ItemView) -> UserSums:
        """Update every user once, and add to the items' ``statistics``."""
        return self.users.update(items, statistics, self._row_of_item)

    def finish(self, items: ItemView) -> np.ndarray:
        """The users' posterior as it is served, (users, K, 2)."""
        self._users = None  # to make room for the fold-in
        users = fold_in(self.plan, self.all_pairs, items)
        return np.array(users.posterior[:, : self.plan.n_factors])

    # Checkpoints

    def size(self) -> tuple[int, int]:
        """The number of users, and of pairs that are not held out."""
        return self.pairs.n_users, self.pairs.n_pairs

    def state(self) -> Arrays:
        """The arrays that change. Those under "pair" have a row a pair, and the others a row a user."""
        return self.counts.state() if self._users is None else self.users.state()

    def resume(self, arrays: Arrays) -> None:
        """Take up a saved `state`."""
        if "posterior" in arrays:  # the warm start is over
            self._counts = None
            placeholder = interleaved_zeros(self.pairs.n_users, self.plan.n_factors)
            self._users = Users(self.plan, self.pairs, placeholder, exposure=0.0)
            if "zeros.factors" in arrays:
                self.users.zero_factors = ZeroFactors.initial(self.pairs.n_users, self.plan)
        copy_into(self.state(), arrays)
