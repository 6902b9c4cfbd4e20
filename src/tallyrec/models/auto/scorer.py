"""A fitted AutoPF. Its scores are probabilities."""

from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property
from typing import Self

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.goals import Goal
from tallyrec.data.item_tables import ItemChanges
from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.models.auto.clock import Clock
from tallyrec.models.auto.coefficients import Coefficients
from tallyrec.models.auto.event_types import EventTypes, TypedOccasions
from tallyrec.models.auto.explanation import Explainer, rescaled
from tallyrec.models.auto.features import Features
from tallyrec.models.auto.launches import Launches
from tallyrec.models.auto.next.predictor import VisitPredictor
from tallyrec.models.auto.predictor import Predictor
from tallyrec.models.auto.shortlists import Shortlists
from tallyrec.models.auto.signals.links import RecentLinks
from tallyrec.models.auto.snapshot import People, Snapshot
from tallyrec.numerics.thread_limit import allowed_threads
from tallyrec.numerics.threads import Threads, serial_blas, spans
from tallyrec.query.capabilities import (
    HasClock,
    HasColdStart,
    HasGoal,
    HasLinks,
    HasLoadings,
    HasPairRates,
    ListsNewItems,
    with_items,
)
from tallyrec.query.next_scores import PredictsNext
from tallyrec.query.scorer import Explanation, Scorer, UserBatch
from tallyrec.query.shortlists import BLOCK_USERS, HasShortlists, Shortlister
from tallyrec.storage.arrays import State, checked

_MAX_QUICK_ITEMS = 50_000
_FEW_ITEMS = 0.05  # of the catalogue, up to which some items are quicker to score than all
_N_TRIAL_USERS = 256
# This many launches count in full, whatever the window had. A longer list is more likely to be dead stock.
_FEW_LAUNCHES = 4
_DOUBT = 1.5  # the power of their number by which the scale then falls


class AutoScorer(
    Scorer, HasClock, HasColdStart, HasGoal, HasLinks, HasShortlists, ListsNewItems, PredictsNext
):
    """Coefficients over the features of the whole log."""

    scores_are_probabilities = True

    def __init__(
        self,
        features: Features,
        coefficients: Coefficients,
        launches: Launches | None = None,
        next_predictor: VisitPredictor | None = None,
    ) -> None:
        self._next_predictor = next_predictor
        self.features = features
        self.coefficients = coefficients
        self.snapshot = features.snapshot
        self.taste = self.snapshot.taste
        self.clock = self.snapshot.clock
        self.block_users = self.snapshot.block_users
        self.launches = launches or self._scaled_launches()

    @classmethod
    def restore(cls, state: State, data: Dataset, restore_taste: Callable[[State], Scorer]) -> Self:
        """Undo `state`, checking everything. The scorer has the signals that it was saved with."""
        coefficients = Coefficients.restore(state.child("coefficients"))
        clock = None if state.header["clock"] is None else Clock.restore(state.child("clock"))
        types = EventTypes.restore(state.child("types"))
        if not all(kind.suits(types) for kind in coefficients.signal_types):
            raise ValueError("a signal lacks its event types")
        snapshot = Snapshot.of(data, restore_taste(state.child("taste")), clock, coefficients.forecast, types)
        features = Features.restore(coefficients.signal_types, snapshot, state.child("signals"))
        scales = checked(state.arrays, "launch_scales", np.float64, (2,), high=1)
        next_predictor = (
            None if state.header["next"] is None else VisitPredictor.restore(state.child("next"), data)
        )
        return cls(features, coefficients, Launches(snapshot, *scales), next_predictor)

    def state(self) -> State:
        state = (
            State(
                {"clock": self.clock and asdict(self.clock), "next": None},
                {"launch_scales": np.array(self.launches.scales)},
            )
            .with_child("taste", self.taste.state())
            .with_child("types", self.snapshot.types.state())
            .with_child("signals", self.features.state())
            .with_child("coefficients", self.coefficients.state())
        )
        return (
            state if self._next_predictor is None else state.with_child("next", self._next_predictor.state())
        )

    @property
    def next_predictor(self) -> VisitPredictor | None:
        return self._next_predictor

    def with_next(self, next_predictor: VisitPredictor | None) -> Self:
        """The same scorer with a model of visits."""
        return type(self)(self.features, self.coefficients, self.launches, next_predictor)

    def provider(self, capability: type) -> Scorer:
        """The taste model gives the factors, the rates, and without times also whatever needs them."""
        if capability in (HasLoadings, HasPairRates) or (capability is HasClock and self.clock is None):
            return self.taste.provider(capability)
        return self

    @property
    def ranks_quickly(self) -> bool:
        return self.taste.ranks_quickly and self.snapshot.pairs.n_items <= _MAX_QUICK_ITEMS

    @property
    def now(self) -> float:
        assert self.clock is not None
        return self.clock.now

    @property
    def horizon(self) -> float:
        assert self.clock is not None
        return self.clock.horizon

    @property
    def goal(self) -> Goal | None:
        return self.snapshot.types.goal

    def item_links(self) -> Pairs | None:
        links = (each for each in self.features.signals if isinstance(each, RecentLinks) and each.is_current)
        return next((each.links.rows for each in links), None)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.features, self.coefficients, self.launches)

    def block_scorer(self, batch: UserBatch, with_seen: bool = True) -> Callable[[slice], np.ndarray]:
        people_of = self._people(batch)
        with_repeats = with_seen and self.clock is not None

        def scores_of(block: slice) -> np.ndarray:
            people = people_of(block)
            log_sums = self._shortlists.log_sums(people) if self._shortlists else None
            return self.predictor.probabilities(self.features.evidence(people), with_repeats, log_sums)

        return scores_of

    def shortlister(self, batch: UserBatch, with_seen: bool = True) -> Shortlister | None:
        if (shortlists := self._shortlists) is None:
            return None
        people_of = self._people(batch)
        return lambda block, wanted: shortlists.shortlist(people_of(block), wanted, with_seen)

    def scores(self, batch: UserBatch, wanted: Pairs) -> np.ndarray:
        if (shortlist_of := self.shortlister(batch)) is None:
            return super().scores(batch, wanted)
        parts = [np.empty(0, np.float32)]
        for span in spans(wanted.n_users, BLOCK_USERS):
            own = wanted.block(*span)
            parts.append(SparseScores.of(shortlist_of(slice(*span), own).pairs).at(own))
        return np.concatenate(parts)

    def item_scores(self, batch: UserBatch, items: np.ndarray, with_seen: bool = True) -> np.ndarray:
        n_users, n_items = batch.histories.shape
        if self._shortlists is None or not with_seen or len(items) > _FEW_ITEMS * n_items:
            return super().item_scores(batch, items, with_seen)
        distinct, places = np.unique(items, return_inverse=True)
        scores = self.scores(batch, Pairs.repeated(distinct, n_users, n_items))
        return np.asarray(scores.reshape(n_users, len(distinct))[:, places])

    def activities(self, batch: UserBatch) -> np.ndarray:
        user_features = self.features.of_users(self._people(batch)(slice(0, batch.histories.n_users)))
        return np.asarray(np.maximum(self.predictor.user_terms(user_features)[-1].astype(float), 1e-30))

    def score_of_any(self, batch: UserBatch, scores: np.ndarray) -> np.ndarray:
        """A user is active or not for all the items alike. An active one takes them independently."""
        activities = self.activities(batch)
        misses = np.log1p(-np.minimum(scores / activities[:, None], 1 - 1e-12)).sum(axis=1)
        return np.asarray(activities * -np.expm1(misses))

    def cold_start_scores(self) -> np.ndarray:
        """The probabilities of someone who has just come for the first time, whatever they took."""
        first_visit = Pairs(
            np.arange(2), np.zeros(1, np.int32), np.ones(1, np.float32), self.snapshot.pairs.n_items
        )
        people = self.snapshot.outsiders(UserBatch(first_visit))
        if people.typed is not None:
            people = people._replace(typed=TypedOccasions.at_once(first_visit, self.snapshot.types.commonest))
        user_features = self.features.of_users(people)
        return self.predictor.probabilities_without_taste(
            user_features, np.empty(0, int), self.clock is not None
        )

    def explanation(self, batch: UserBatch, item: int) -> Explanation:
        evidence = self.features.evidence(self._people(batch)(slice(0, 1)))
        by_taste = self.taste.explanation(batch._replace(events=None), item)
        if self.clock is None:
            return rescaled(by_taste, float(self.predictor.probabilities(evidence, False)[0, item]))
        explanation = self._explainer.explanation(evidence, item, by_taste)
        if self._shortlists is None:
            return explanation
        (listed,) = self.scores(batch, Pairs.repeated(np.array([item]), *batch.histories.shape))
        return rescaled(explanation, float(listed))

    def with_items(self, data: Dataset, item_rows: np.ndarray) -> Self:
        snapshot = Snapshot.of(
            data,
            with_items(self.taste, data, item_rows),
            self.clock,
            self.snapshot.forecast,
            self.snapshot.types,
        )
        with Threads(allowed_threads()) as threads, serial_blas():
            features = self.features.carried_over(
                snapshot, data, ItemChanges(item_rows, np.empty(0, int)), threads
            )
        next_predictor = self._next_predictor and self._next_predictor.with_items(data, item_rows)
        return type(self)(features, self.coefficients, next_predictor=next_predictor)

    def _scaled_launches(self) -> Launches:
        """Together, launches get no more hits than the window's did, in proportion to the other items'."""
        unscaled = Launches(self.snapshot, 1.0, 1.0)
        if len(unscaled.items) == 0:
            return unscaled
        predictors = [Predictor(self.features, self.coefficients, each) for each in (None, unscaled)]
        n_users, n_items = self.snapshot.pairs.shape
        users = np.random.default_rng(0).permutation(n_users)[:_N_TRIAL_USERS]
        hits = np.zeros((2, n_items))
        for span in spans(len(users), self.block_users):
            evidence = self.features.evidence(self.snapshot.training_users(users[slice(*span)]))
            is_new = evidence.people.histories.to_scipy().toarray() == 0
            hits += [
                (each.probabilities(evidence, False)[:, :n_items] * is_new).sum(axis=0) for each in predictors
            ]
        by_events = hits[0, self.snapshot.popularity.is_old].sum()
        gained = max(hits[1].sum() - by_events, 1e-30)
        allowed = self.coefficients.launch_ratio * by_events / gained
        scale = min(1.0, max(allowed, (_FEW_LAUNCHES / unscaled.weights.sum(dtype=float)) ** _DOUBT))
        return Launches(self.snapshot, scale, scale)

    @cached_property
    def _shortlists(self) -> Shortlists | None:
        return Shortlists.of(self.predictor)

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
