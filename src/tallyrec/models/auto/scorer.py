"""A fitted AutoPF. Its scores are probabilities."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property
from typing import Self

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.models.auto.clock import Clock
from tallyrec.models.auto.coefficients import Coefficients
from tallyrec.models.auto.explanation import Explainer, rescaled
from tallyrec.models.auto.features import Features
from tallyrec.models.auto.predictor import Predictor
from tallyrec.models.auto.snapshot import People, Snapshot
from tallyrec.numerics.thread_limit import allowed_threads
from tallyrec.numerics.threads import Threads, serial_blas
from tallyrec.query.capabilities import (
    HasClock,
    HasColdStart,
    HasLoadings,
    HasPairRates,
    ListsNewItems,
    with_items,
)
from tallyrec.query.scorer import Explanation, Scorer, UserBatch
from tallyrec.storage.arrays import State

_MAX_QUICK_ITEMS = 50_000


class AutoScorer(Scorer, HasClock, HasColdStart, ListsNewItems):
    """Coefficients over the features of the whole log."""

    scores_are_probabilities = True

    def __init__(self, features: Features, coefficients: Coefficients) -> None:
        self.features = features
        self.coefficients = coefficients
        self.snapshot = features.snapshot
        self.taste = self.snapshot.taste
        self.clock = self.snapshot.clock
        self.block_users = self.snapshot.block_users

    @classmethod
    def restore(cls, state: State, data: Dataset, restore_taste: Callable[[State], Scorer]) -> Self:
        """Undo `state`, checking everything. The scorer has the signals that it was saved with."""
        coefficients = Coefficients.restore(state.child("coefficients"))
        clock = None if state.header["clock"] is None else Clock.restore(state.child("clock"))
        snapshot = Snapshot.of(data, restore_taste(state.child("taste")), clock, coefficients.mixture)
        return cls(
            Features.restore(coefficients.signal_types, snapshot, state.child("signals")), coefficients
        )

    def state(self) -> State:
        return (
            State({"clock": self.clock and asdict(self.clock)}, {})
            .with_child("taste", self.taste.state())
            .with_child("signals", self.features.state())
            .with_child("coefficients", self.coefficients.state())
        )

    def provider(self, capability: type) -> Scorer:
        """The taste model gives the factors, the rates, and without times also whatever needs them."""
        needs_times = capability in (HasClock, HasColdStart)
        if capability in (HasLoadings, HasPairRates) or (needs_times and self.clock is None):
            return self.taste.provider(capability)
        return self

    @property
    def ranks_quickly(self) -> bool:
        return self.taste.ranks_quickly and self.snapshot.pairs.n_items <= _MAX_QUICK_ITEMS

    @property
    def now(self) -> float:
        assert self.clock is not None
        return self.clock.now

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.features, self.coefficients)

    def block_scorer(self, batch: UserBatch, with_seen: bool = True) -> Callable[[slice], np.ndarray]:
        people_of = self._people(batch)
        with_repeats = with_seen and self.clock is not None
        return lambda block: self.predictor.probabilities(
            self.features.evidence(people_of(block)), with_repeats
        )

    def cold_start_scores(self) -> np.ndarray:
        """The chance that an active user of unknown taste takes each item for the first time."""
        shares = np.exp(self.predictor.cold_start_log_shares())
        return np.asarray(-np.expm1(-self.coefficients.new_per_user * shares))

    def explanation(self, batch: UserBatch, item: int) -> Explanation:
        evidence = self.features.evidence(self._people(batch)(slice(0, 1)))
        by_taste = self.taste.explanation(batch._replace(events=None), item)
        if self.clock is None:
            return rescaled(by_taste, float(self.predictor.probabilities(evidence, False)[0, item]))
        return self._explainer.explanation(evidence, item, by_taste)

    def select_users(self, users: np.ndarray, data: Dataset) -> Self:
        taste = self.taste.select_users(users, data)
        occasions = self.snapshot.occasions.take(users)
        snapshot = replace(self.snapshot, taste=taste, pairs=data.pairs, occasions=occasions)
        return self._carried_over(snapshot, data, np.arange(data.n_items))

    def with_items(self, data: Dataset, item_rows: np.ndarray) -> Self:
        snapshot = Snapshot.of(
            data, with_items(self.taste, data, item_rows), self.clock, self.snapshot.mixture
        )
        return self._carried_over(snapshot, data, item_rows)

    def _carried_over(self, snapshot: Snapshot, data: Dataset, item_rows: np.ndarray) -> Self:
        with Threads(allowed_threads()) as threads, serial_blas():
            signals = [
                each.carried_over(snapshot, data, item_rows, threads) for each in self.features.signals
            ]
        return type(self)(Features(snapshot, signals), self.coefficients)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.predictor)

    def _people(self, batch: UserBatch) -> Callable[[slice], People]:
        """The function that gives a block of the batch's people."""
        histories, users = batch.histories, batch.users
        if users is None:
            return self.snapshot.outsiders(batch).block
        return lambda block: self.snapshot.training_users(
            users[block], histories.block(block.start, block.stop)
        )
