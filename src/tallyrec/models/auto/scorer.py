"""A fitted AutoPF. Its scores are probabilities."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.pairs import Pairs
from tallyrec.models.auto.occasions import Occasions
from tallyrec.models.auto.predictor import Predictor
from tallyrec.models.auto.snapshot import Evidence, Snapshot
from tallyrec.models.auto.weights import Weights
from tallyrec.models.links import ItemLinks
from tallyrec.numerics.primitives.lanes import WIDTH
from tallyrec.query.compression import CompressedScorer
from tallyrec.query.scorer import Explanation, Loadings, Scorer, UserBatch
from tallyrec.storage.arrays import State, prefixed, unprefixed

MIN_HORIZON = 1e-4  # days
MAX_HORIZON = 36_500

_MAX_QUICK_ITEMS = 50_000


@dataclass(frozen=True)
class Clock:
    """A model's sense of time. Times are seconds since 1970."""

    horizon: float  # days
    window_end: float  # of the window that the weights were learned on
    now: float  # the log's latest time, unless only a few events are that late


class AutoScorer(CompressedScorer):
    """Weights over a snapshot of the whole log. ``clock`` is None if times are not used."""

    scores_are_probabilities = True

    def __init__(self, snapshot: Snapshot, weights: Weights, clock: Clock | None) -> None:
        self.snapshot = snapshot
        self.weights = weights
        self.clock = clock
        self.pairs = snapshot.pairs
        self.block_users = snapshot.block_users

    @classmethod
    def restore(cls, state: State, data: Dataset, restore_taste: Callable[[State], Scorer]) -> Self:
        """Undo `state`, checking everything."""
        taste = restore_taste(state.part("taste"))
        weights = Weights.restore(unprefixed("weights", state.arrays))
        if state.header["clock"] is None:
            return cls(Snapshot.of(taste, data, None, None), weights, None)
        clock = restored_clock(state.part("clock"))
        if data.events is None:
            raise ValueError("the events are missing")
        links = ItemLinks.restore(state.arrays, data.n_items)
        snapshot = Snapshot.of(taste, data, occasions_of(data, clock), links)
        return cls(snapshot, weights, clock)

    def state(self) -> State:
        taste = self.snapshot.taste.state()
        arrays = prefixed("taste", taste.arrays) | prefixed("weights", self.weights.arrays())
        if self.snapshot.links is not None:
            arrays |= self.snapshot.links.arrays()
        return State({"taste": taste.header, "clock": self.clock and asdict(self.clock)}, arrays)

    @property
    def ranks_quickly(self) -> bool:
        return self.snapshot.taste.ranks_quickly and self.pairs.n_items <= _MAX_QUICK_ITEMS

    @property
    def now(self) -> float | None:
        return None if self.clock is None else self.clock.now

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.snapshot.trend, self.weights)

    def block_scorer(self, batch: UserBatch, with_seen: bool = True) -> Callable[[slice], np.ndarray]:
        evidence_of = self._evidence(batch)
        with_repeats = with_seen and self.snapshot.has_times
        return lambda block: self.predictor.probabilities(evidence_of(block), with_repeats)

    def cold_start_scores(self) -> np.ndarray | None:
        """The chance that an active user of unknown taste takes each item for the first time."""
        if not self.snapshot.has_times:
            return None
        return np.asarray(-np.expm1(-self.weights.new_per_user * np.exp(self.predictor.trend_log_shares())))

    def explanation(self, batch: UserBatch, item: int) -> Explanation:
        """How the probability changes as popularity is joined by trend, then taste, then habit."""
        evidence = self._evidence(batch)(slice(0, 1))
        as_new = float(self.predictor.probabilities(evidence, False)[0, item])
        liking = self.snapshot.taste.explanation(batch._replace(events=None), item)
        if not self.snapshot.has_times:
            total = float(liking.history.sum() + liking.prior)
            if total <= 0:
                return Explanation(np.zeros(len(liking.history)), as_new)
            return Explanation(liking.history * (as_new / total), liking.prior * (as_new / total))
        popular = self._chance_of(self.snapshot.trend.log_popularity(), evidence, item)
        trending = self._chance_of(self.predictor.trend_log_shares(), evidence, item)
        score = float(self.predictor.probabilities(evidence, True)[0, item])
        sizes = np.maximum(liking.history, 0) + 1e-30
        terms = {"trend": trending - popular, "habit": score - as_new}
        return Explanation((as_new - trending) * sizes / sizes.sum(), popular, terms)

    def pair_rates(self, batch: UserBatch) -> np.ndarray:
        """The taste model's, since a replica of the data has no times."""
        return self.snapshot.taste.pair_rates(batch)

    @property
    def rates_are_relative(self) -> bool:
        return self.snapshot.taste.rates_are_relative

    def item_reach(self, pairs: Pairs) -> Loadings:
        return self.snapshot.taste.item_reach(pairs)

    def item_loadings(self) -> Loadings:
        return self.snapshot.taste.item_loadings()

    def compared_items(self, degrees: np.ndarray) -> tuple[Loadings, np.ndarray]:
        return self.snapshot.taste.compared_items(degrees)

    def user_loadings(self) -> Loadings:
        return self.snapshot.taste.user_loadings()

    @property
    def n_distinct_factors(self) -> int:
        return self.snapshot.taste.n_distinct_factors

    def select_users(self, users: np.ndarray, data: Dataset) -> Self:
        old = self.snapshot
        taste = old.taste.select_users(users, data)
        snapshot = replace(old, taste=taste, pairs=data.pairs, occasions=old.occasions.take(users))
        return type(self)(snapshot, self.weights, self.clock)

    def with_items(self, data: Dataset, item_rows: np.ndarray) -> Self:
        old = self.snapshot
        taste = old.taste.with_items(data, item_rows)
        occasions = occasions_of(data, self.clock) if self.clock else None
        links = old.links.with_items(item_rows) if old.links else None
        return type(self)(Snapshot.of(taste, data, occasions, links), self.weights, self.clock)

    def _evidence(self, batch: UserBatch) -> Callable[[slice], Evidence]:
        """The function that gives the evidence on a block of the batch."""
        histories, users, events = batch.histories, batch.users, batch.events
        if users is not None:
            return lambda block: self.snapshot.of_users(
                users[block], histories.block(block.start, block.stop)
            )
        if events is None or self.clock is None:
            occasions = Occasions.at_once(histories)
        else:
            occasions = Occasions.of(events, histories.shape, self.clock.now, self.clock.horizon)

        def of_block(block: slice) -> Evidence:
            rows = np.arange(block.start, block.stop)
            nodes = None if batch.nodes is None else batch.nodes[rows]
            return self.snapshot.of_histories(histories.take(rows), occasions.take(rows), nodes)

        return of_block

    def _chance_of(self, log_shares: np.ndarray, evidence: Evidence, item: int) -> float:
        """One person's probability of a new item, if their unseen items had these shares."""
        unseen = self.snapshot.trend.is_old.copy()
        unseen[evidence.histories.indices] = False
        log_sum = np.logaddexp.reduce(log_shares[unseen]) if unseen.any() else 0.0
        row = np.full((1, WIDTH), log_shares[item] - log_sum, np.float32)
        return float(self.predictor.calibrated(row, evidence)[0, 0])


def occasions_of(data: Dataset, clock: Clock) -> Occasions:
    """The occasions of timed data, as of the clock's now."""
    assert data.events is not None
    return Occasions.of(data.events, data.pairs.shape, clock.now, clock.horizon)


def restored_clock(state: State) -> Clock:
    """A `Clock` from its saved fields, checked."""
    clock = Clock(state.number("horizon"), state.number("window_end"), state.number("now"))
    if not (MIN_HORIZON <= clock.horizon <= MAX_HORIZON and -1e15 < clock.window_end <= clock.now < 1e15):
        raise ValueError("the clock is out of range")
    return clock
