"""A fitted variational model."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.pairs import Pairs
from tallyrec.models.hnbf.intervals import CountDraws
from tallyrec.models.hnbf.kernels import epoch
from tallyrec.models.hnbf.plan import Plan
from tallyrec.models.hnbf.posterior import Gammas, posterior_means
from tallyrec.models.hnbf.users import ItemView, Users, fold_in, user_blocks
from tallyrec.numerics import sparse
from tallyrec.numerics.layout import aligned_zeros, interleaved, interleaved_zeros, padded
from tallyrec.numerics.thread_limit import allowed_threads
from tallyrec.numerics.threads import Threads, serial_blas, spans
from tallyrec.query.capabilities import HasIntervals
from tallyrec.query.factor_scorer import FactorScorer, dot_products
from tallyrec.query.scorer import Explanation, UserBatch
from tallyrec.storage.arrays import State, checked

_BLOCK_USERS = 2**14  # whose dispersions are found at once
_PAIR = np.dtype([("user", "i8"), ("item", "i8"), ("count", "f4"), ("score", "f4"), ("dispersion", "f4")])


@dataclass(eq=False)
class VariationalScorer(FactorScorer, HasIntervals):
    """The gamma posteriors of the factors. A score is the inner product of their means."""

    plan: Plan
    user_posterior: np.ndarray  # (users, K, 2): shapes and rates
    item_posterior: np.ndarray  # (items, K, 2)
    item_totals: np.ndarray  # Σ beta, (K,)
    exposure_mean: float  # h+
    zero_factors: np.ndarray | None  # delta (items, K), if FastHNBF's zero model ended active

    def __post_init__(self) -> None:
        self._draws: CountDraws | None = None  # until an interval is asked for
        self.user_factors = posterior_means(self.user_posterior, self.plan.n_factors)
        self.item_factors = posterior_means(self.item_posterior, self.plan.n_factors)

    @classmethod
    def restore(cls, state: State, data: Dataset) -> Self:
        """Undo `state`, checking every array against the training data."""
        arrays = state.arrays
        plan = state.record("plan", Plan)
        n_factors = plan.n_factors
        users = checked(arrays, "user_posterior", np.float32, (data.n_users, n_factors, 2), low=1e-30)
        items = checked(arrays, "item_posterior", np.float32, (data.n_items, n_factors, 2), low=1e-30)
        item_totals = checked(arrays, "item_totals", np.float64, (n_factors,))
        zero_factors = None
        if "zero_factors" in arrays:
            zero_factors = checked(arrays, "zero_factors", np.float32, (data.n_items, n_factors))
        return cls(plan, users, items, item_totals, state.number("exposure_mean"), zero_factors)

    def state(self) -> State:
        arrays = {
            "user_posterior": self.user_posterior,
            "item_posterior": self.item_posterior,
            "item_totals": self.item_totals,
        }
        if self.zero_factors is not None:
            arrays["zero_factors"] = self.zero_factors
        return State({"plan": asdict(self.plan), "exposure_mean": self.exposure_mean}, arrays)

    def of_items_alone(self) -> Self:
        return replace(self, user_posterior=self.user_posterior[:0])

    def fold_in(self, histories: Pairs) -> np.ndarray:
        users = self._folded_in(self.plan.in_units(histories))
        return posterior_means(users.posterior, self.plan.n_factors)

    def explanation(self, batch: UserBatch, item: int) -> Explanation:
        """Only the allocations of fold-in's last step add up to the served factors, so it is run again."""
        history = batch.histories
        plan = self.plan
        n_factors = plan.n_factors
        with serial_blas():
            users = fold_in(plan, plan.in_units(history), self._item_view, plan.fold_in_steps - 1)
            means_before = interleaved_zeros(1, n_factors)
            epoch.fill_means(users.posterior, means_before)
            users.update(self._item_view)
        # A pair's count is allocated to the factors in proportion to the product of the geometric means.
        user_geometric = means_before[0, :n_factors, 0].astype(float)
        allocations = self._item_view.means[history.indices, :n_factors, 0] * user_geometric
        score_per_count = self.item_factors[item] / users.posterior[0, :n_factors, 1].astype(float)
        from_pairs = users.pairs.values * (allocations @ score_per_count) / allocations.sum(axis=1)
        from_prior = plan.factor_shape * score_per_count.sum()
        return Explanation(from_pairs, from_prior)

    def dispersions(self, histories: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's score s in the data's units, and its dispersion d = (r + x) / (r + s)."""
        plan = self.plan
        histories = plan.in_units(histories)
        users = self._folded_in(histories)
        scores = dot_products(posterior_means(users.posterior, plan.n_factors), self.item_factors, histories)
        exposures = users.exposures if plan.learns_exposure else plan.exposure
        dispersions = (exposures + histories.values) / (exposures + scores)
        return scores * np.float32(plan.unit), dispersions

    def top_dispersed_pairs(self, pairs: Pairs, users: np.ndarray, n: int) -> np.ndarray:
        """The ``n`` pairs of ``users`` with the largest dispersions, largest first.

        The structured array has the fields user and item, which are indices, count, score and dispersion.
        """
        best = np.empty(0, _PAIR)
        for first, stop in spans(len(users), _BLOCK_USERS):
            block = users[first:stop]
            histories = pairs.take(block)
            candidates = np.empty(histories.n_pairs, _PAIR)
            candidates["user"] = block[histories.pair_users()]
            candidates["item"] = histories.indices
            candidates["count"] = histories.values
            candidates["score"], candidates["dispersion"] = self.dispersions(histories)
            best = np.concatenate([best, candidates])
            best = best[np.argsort(-best["dispersion"], kind="stable")[:n]]
        return best

    def intervals(self, pairs: Pairs, users: np.ndarray, items: np.ndarray, level: float) -> np.ndarray:
        if self._draws is None:
            with Threads(allowed_threads()) as threads:
                self._draws = CountDraws.sample(
                    self.plan, pairs, self.user_factors, self.item_factors, threads
                )
        return self._draws.intervals(users, items, level)

    @property
    def rates_are_relative(self) -> bool:
        """The hierarchical models choose a cell's dispersion knowing if it is a zero, so s is no rate."""
        return self.plan.learns_exposure

    def pair_rates(self, batch: UserBatch) -> np.ndarray:
        """Under NBF's gamma dispersion a zero is likelier than Poisson's. The others' zeros have d near 1."""
        scores = super().pair_rates(batch)
        if self.plan.family == "nbf":
            return np.asarray(self.plan.exposure * np.log1p(scores / self.plan.exposure))
        return scores

    def item_loadings(self) -> np.ndarray:
        return self._allocated_counts(self.item_posterior)

    def item_reach(self, pairs: Pairs) -> np.ndarray:
        """Each pair is split over the factors as its count is, but weighs 1."""
        n_factors = self.plan.n_factors
        item_geometric = padded(self._item_view.means[:, :n_factors, 0])
        reach = aligned_zeros(*item_geometric.shape)
        for rows, _, block in user_blocks(pairs):
            means = interleaved(*Gammas.of(self.user_posterior[rows]))
            epoch.fill_means(means, means)  # in place
            user_geometric = padded(means[:, :n_factors, 0])
            dots = np.empty(block.n_pairs, np.float32)
            sparse.pair_dots(block.indptr, block.indices, user_geometric, item_geometric, dots)
            sparse.scatter(block.indptr, block.indices, 1 / dots, user_geometric, reach)
        return np.asarray((reach * item_geometric)[:, :n_factors])

    def user_loadings(self) -> np.ndarray:
        return self._allocated_counts(self.user_posterior)

    @property
    def n_distinct_factors(self) -> int:
        return self.plan.n_factors

    def _allocated_counts(self, posterior: np.ndarray) -> np.ndarray:
        """The shapes without the prior's part, which would make all rare items look alike."""
        return np.maximum(posterior[..., 0] - np.float32(self.plan.factor_shape), 0)

    def _folded_in(self, histories: Pairs) -> Users:
        """The variational state of people with these histories, which are in the plan's units."""
        with serial_blas():
            return fold_in(self.plan, histories, self._item_view)

    @cached_property
    def _item_view(self) -> ItemView:
        means = interleaved(self.item_posterior[..., 0], self.item_posterior[..., 1])
        epoch.fill_means(means, means)  # in place
        return ItemView(means, self.item_totals, self.exposure_mean, self.zero_factors)
