"""The users' side of an epoch, which fitting and fold-in share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.models.hnbf.kernels import epoch
from tallyrec.models.hnbf.kernels.rows import PREFETCH_DISTANCE, unless_usual
from tallyrec.models.hnbf.plan import Plan
from tallyrec.models.hnbf.zeros import (
    DenseZeros,
    FactorizedZeros,
    UnitZeros,
    ZeroFactors,
    ZeroModel,
    ZeroSums,
)
from tallyrec.numerics.layout import aligned_zeros, interleaved, round_up
from tallyrec.numerics.primitives.lanes import WIDTH
from tallyrec.numerics.threads import stop_if_abandoned
from tallyrec.storage.arrays import Arrays

BLOCK_PAIRS = 2**18  # in one kernel call: few enough for what it keeps of each to stay in the cache


class ItemView(NamedTuple):
    """All that the users' update needs to know of the items."""

    means: np.ndarray  # interleaved (B, beta)
    totals: np.ndarray  # Σ beta, (K,)
    exposure_mean: float  # h+
    zero_factors: np.ndarray | None  # delta, while FastHNBF's zero model is active

    @property
    def beta(self) -> np.ndarray:
        """The items' mean factors, (items, K)."""
        return np.ascontiguousarray(self.means[:, : len(self.totals), 1])


@dataclass
class UserSums:
    """What the items' update needs to know of some users, besides the statistics of each item."""

    totals: np.ndarray  # Σ theta, (K,)
    scores: float = 0.0  # Σ+ s
    squares: float = 0.0  # Σ+ s²
    max_total_score: float = 0.0  # the most that one user's scores add up to
    zeros: ZeroSums | None = None

    def __add__(self, other: "UserSums") -> "UserSums":
        return UserSums(
            totals=self.totals + other.totals,
            scores=self.scores + other.scores,
            squares=self.squares + other.squares,
            max_total_score=max(self.max_total_score, other.max_total_score),
            zeros=self.zeros + other.zeros if self.zeros and other.zeros else None,
        )


class UserBlock(NamedTuple):
    """Consecutive users within a larger matrix."""

    rows: slice  # their place in an array with a row for each user
    entries: slice  # their pairs' place in an array with an entry for each pair
    pairs: Pairs


def user_blocks(pairs: Pairs, max_users: int = 2**18) -> Iterator[UserBlock]:
    """Cut the users into blocks that bound a kernel's time and scratch memory."""
    indptr = pairs.indptr
    first = 0
    while first < pairs.n_users:
        stop = min(int(indptr.searchsorted(indptr[first] + BLOCK_PAIRS)), first + max_users, pairs.n_users)
        yield UserBlock(slice(first, stop), slice(indptr[first], indptr[stop]), pairs.block(first, stop))
        first = stop


class Users:
    """Some users' pairs and variational state. Every pair's exposure starts at ``exposure``."""

    def __init__(self, plan: Plan, pairs: Pairs, posterior: np.ndarray, exposure: float) -> None:
        self.plan = plan
        self.pairs = pairs
        self.posterior = posterior  # of theta, interleaved
        self.scales = np.full(pairs.n_users, plan.prior_scale, np.float32)  # epsilon
        n_exposures = pairs.n_pairs if plan.learns_exposure else 0
        self.exposures = np.full(n_exposures, exposure, np.float32)  # r on pairs
        n_columns = round_up(pairs.n_items) if plan.family == "hnbf" else 0
        self.cell_exposures = np.full((pairs.n_users, n_columns), plan.zero_exposure, np.float32)  # on zeros
        self.zero_factors: ZeroFactors | None = None

    def update(
        self, items: ItemView, statistics: np.ndarray | None = None, row_of_item: np.ndarray | None = None
    ) -> UserSums:
        """Update every user once, adding to the interleaved item ``statistics`` if there are any.

        Those have a row for every item, unless ``row_of_item`` says which row is each item's.
        """
        plan = self.plan
        zero_model = self._zero_model(items)
        width = self.posterior.shape[1]
        totals = np.zeros(width)
        sums = UserSums(totals[: plan.n_factors], zeros=zero_model.sums)

        blocks = list(user_blocks(self.pairs, zero_model.max_block_users))
        user_means = aligned_zeros(max((block.pairs.n_users for block in blocks), default=0), 2 * width)
        weights = aligned_zeros(2 * (max((block.pairs.n_pairs for block in blocks), default=0) + WIDTH))
        work = aligned_zeros(2, 2 * width)
        offsets = np.zeros(epoch.GROUP + PREFETCH_DISTANCE, np.int64)
        row_length = unless_usual(2 * width, epoch.USUAL_LENGTH)

        for rows, entries, pairs in blocks:
            baseline = zero_model.baseline(rows, pairs, self.posterior[rows])
            scores, squares, max_total_score = epoch.update_users(
                pairs.indptr,
                pairs.indices,
                pairs.values,
                self.exposures[entries],
                baseline.assumed,
                plan.pair_dispersion(items.exposure_mean),
                items.means,
                baseline.rates,
                self.posterior[rows],
                self.scales[rows],
                plan.priors,
                totals,
                user_means,
                weights,
                work,
                offsets,
                row_length,
            )
            sums.scores += scores
            sums.squares += squares
            sums.max_total_score = max(sums.max_total_score, max_total_score)
            if statistics is not None:
                item_rows = pairs.indices if row_of_item is None else row_of_item.take(pairs.indices)
                epoch.add_statistics(pairs.indptr, item_rows, user_means, weights, statistics, row_length)
                zero_model.collect(rows, self.posterior[rows], statistics)
            stop_if_abandoned()
        return sums

    def state(self) -> Arrays:
        """The arrays that a checkpoint keeps."""
        arrays = {"posterior": self.posterior, "scales": self.scales, "cell_exposures": self.cell_exposures}
        if self.plan.learns_exposure:
            arrays["pair.exposures"] = self.exposures
        if self.zero_factors is not None:
            arrays |= self.zero_factors.state()
        return arrays

    def _zero_model(self, items: ItemView) -> ZeroModel:
        """The zero model for the next pass. The users have zero factors exactly while the items do."""
        if self.plan.is_dense:
            return DenseZeros(self.plan, self.cell_exposures, items.beta)
        if items.zero_factors is None:
            self.zero_factors = None
            return UnitZeros(items.totals)
        if self.zero_factors is None:
            self.zero_factors = ZeroFactors.initial(self.pairs.n_users, self.plan)
        return FactorizedZeros(self.plan, self.zero_factors, items.beta, items.zero_factors)


def fold_in(plan: Plan, histories: Pairs, items: ItemView, n_steps: int | None = None) -> Users:
    """Update users from a flat start with the items held fixed, by default for the plan's number of steps.

    ``histories`` is in the plan's units. Training users are served this way too, so that their own history
    gives exactly their list. A few steps also rank better than many.
    """
    shapes = plan.factor_shape + histories.user_degrees()[:, None] * (plan.typical / plan.n_factors)
    rates = plan.prior_scale + items.totals[None, :]
    posterior = interleaved(shapes.astype(np.float32), rates)
    users = Users(plan, plan.scaled_up(histories), posterior, items.exposure_mean)
    for _ in range(plan.fold_in_steps if n_steps is None else n_steps):
        users.update(items)
    return users
