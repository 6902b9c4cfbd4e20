"""One model that keeps up with a store."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from tallyrec.data.dataset import Dataset, latest_time
from tallyrec.data.horizon import default_horizon
from tallyrec.data.liking import LikedLog
from tallyrec.data.pairs import Pairs
from tallyrec.data.side_table import SideTable
from tallyrec.data.table import Table
from tallyrec.data.traffic import DAY
from tallyrec.data.visits import Visits, visits_among
from tallyrec.data.vocabulary import Vocabulary, text_array
from tallyrec.errors import DataError, SettingsError
from tallyrec.live.catalogue import merged_rows, with_rows
from tallyrec.live.events import EventChecker
from tallyrec.live.ids import Growing, LiveIds
from tallyrec.live.learning import Learner
from tallyrec.live.next_items import LiveNext
from tallyrec.live.removals import Removals
from tallyrec.live.rows import RowReader, kept_events
from tallyrec.live.scorer import LiveScorer
from tallyrec.live.store import ITEMS, Change, Mark, Store, Stored
from tallyrec.live.tail import Tail, TailView
from tallyrec.live.traffic import Traffic
from tallyrec.live.view import View
from tallyrec.query.capabilities import HasClock
from tallyrec.query.fitted import Fitted, fitted
from tallyrec.query.next_items import predictor_of
from tallyrec.query.scorer import Explanation, Scorer, UserBatch
from tallyrec.query.similarity import feature_vectors
from tallyrec.settings import Settings
from tallyrec.storage.arrays import State

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from tallyrec.models.base import AnyModel

logger = logging.getLogger(__name__)

_CHUNK = 2000  # entries that are read at a time
_MAX_LAG = 0.7  # seconds
_USUAL_HORIZON = 7  # days, for a model without times


class Follower:
    """One thread at a time may call `catch_up` and `view`. Any may use a view."""

    def __init__(self, fit: Fitted, mark: Mark, store: Store, may_lag: bool = False) -> None:
        data = fit.data
        if data.is_graph or data.event_columns:
            raise SettingsError("A model of a graph, or one with contexts, cannot take live events.")
        self.fit = fit
        self.mark = mark
        self.position = mark.position
        self.horizon = _horizon(fit)  # days
        self.checker = EventChecker(data, fit.goal)
        self.learner = Learner()
        self.tail = Tail(data)
        self.removals = Removals(store, fit, mark)
        self._store = store
        self._reader = RowReader(fit, mark)
        self._traffic = Traffic(fit.visits, fit.liked.data.pairs.item_degrees(), self.horizon * DAY)
        self._indptr = {"all": Growing(data.pairs.indptr), "liked": Growing(fit.liked.data.pairs.indptr)}
        self._item_table = data.item_table
        self._user_rows = Growing(data.user_table.feature_rows)
        self._vectors: Callable[[], csr_array | None] = lambda: fit.item_vectors
        self._n_described = data.n_items  # the items that the table and the vectors have rows for
        self._view: View | None = None
        self._visits = _TailVisits(fit, may_lag)
        self._remove(store.removals())
        if data.item_table.features is not None:  # not every model lists the items that have no event
            featured = data.item_table.features.vocabulary.texts()
            self.tail.items.numbered(featured[data.items.indices(featured) < 0].tolist())

    def catch_up(self, until: int) -> None:
        """Take in the store's entries up to a position."""
        for stop, events, changes in entries(self._store, self.position, until):
            self._remove([change for change in changes if change.kind != ITEMS])
            self._change_items([change for change in changes if change.kind == ITEMS])
            if surviving := self.removals.surviving(events):
                self._add(surviving)
            self.position, self._view = stop, None

    def view(self) -> View:
        """The model with all that has been taken in."""
        if self._view is None:
            self._view = self._new_view()
        return self._view

    def _add(self, events: Sequence[Stored]) -> None:
        values = self._reader.values(events)
        if not values.any():
            return
        rows = self.tail.numbered(list(compress(events, values != 0)), values[values != 0])
        scale = self.fit.liked.liking.scale
        rows["is_liked"] = rows["value"] > 0
        if scale is not None:
            rows["is_liked"] &= self.fit.liked.liking.strengths(rows["item"], rows["value"]) > 0
        liked = rows[rows["is_liked"]]
        liked = liked[np.argsort(liked["time"], kind="stable")]
        n_items = len(self.tail.items)
        self._traffic.widen(n_items)
        if predictor_of(self.fit) is not None and len(asked := self.learner.observe(liked)):
            predictor = self._predictor(self.tail.view())
            assert predictor is not None
            self.learner.learn(asked, predictor, n_items)
        self._traffic.add(liked["user"], liked["item"], liked["time"])
        self.tail.extend(rows)

    def _remove(self, changes: Iterable[Change]) -> None:
        if users := self.removals.take(changes, self.tail):
            self.tail.remove(users)
            self._traffic.forget(users)

    def _change_items(self, changes: Sequence[Change]) -> None:
        rows = merged_rows(changes)
        if not rows:
            return
        self.tail.items.numbered(list(rows))
        self._describe_new_items()
        before = self._item_table.features
        try:
            self._item_table = with_rows(self._item_table, self.tail.items.frozen(), rows)
        except DataError as error:  # they were checked against another model's table
            logger.warning("Left out changes to the item table: %s", error)
        if self._item_table.features and not self._item_table.features.differs_only_in_status(before):
            self._renew_vectors()

    def _describe_new_items(self) -> None:
        """Give the items that have come since the last call their names and any rows of features."""
        ids, table = self.tail.items.frozen(), self._item_table
        new = ids.ids[self._n_described :]
        if len(new) == 0:
            return
        self._n_described = len(ids)
        names, rows = text_array(map(str, new.tolist())), np.full(len(new), -1)
        if table.features is not None:
            rows = table.features.vocabulary.indices(new)
            if (offered := table.features.names(rows)) is not None:
                names = np.where(offered == "", names, offered)
        self._item_table = SideTable(
            None if table.names is None else np.append(table.names, names),
            table.features,
            np.append(table.feature_rows, rows) if table.features else table.feature_rows,
        )
        self._renew_vectors()

    def _renew_vectors(self) -> None:
        table = self._item_table
        self._vectors = cache(lambda: feature_vectors(table) if table.features else None)

    def _predictor(self, tail: TailView) -> LiveNext | None:
        own = predictor_of(self.fit)
        if own is None:
            return None
        return LiveNext(own, self.fit.data.n_users, tail, self._traffic.counts(), self.learner.blend)

    def _new_view(self) -> View:
        fit, tail = self.fit, self.tail.view()
        users, items = self.tail.users.frozen(), self.tail.items.frozen()
        self._describe_new_items()
        self._traffic.widen(len(items))
        user_table = fit.data.user_table
        if user_table.features is not None:
            self._user_rows.extend(
                user_table.features.vocabulary.indices(users.ids[len(self._user_rows.values) :])
            )
            user_table = (
                SideTable(None, user_table.features, self._user_rows.values)
                if len(users) > fit.data.n_users
                else user_table
            )
        now = latest_time(fit.data)

        def extended(data: Dataset, name: str) -> Dataset:
            indptr = self._indptr[name]
            indptr.extend(np.full(len(users) + 1 - len(indptr.values), data.n_pairs))
            pairs = Pairs(indptr.values, data.pairs.indices, data.pairs.values, len(items))
            last_time = now and max(now, self._traffic.now)
            return replace(
                data,
                users=users,
                items=items,
                pairs=pairs,
                user_table=user_table,
                item_table=self._item_table,
                last_time=last_time,
            )

        liking = fit.liked.liking
        if liking.units is not None:
            liking = replace(
                liking,
                units=np.pad(liking.units, (0, len(items) - len(liking.units)), constant_values=np.nan),
            )
        predictor = self._predictor(tail)
        counts = self._traffic.counts() if predictor is None else predictor.counts
        data = extended(fit.data, "all")
        return View(
            data,
            LiveScorer(fit, tail, counts, predictor),
            fit.settings,
            fit.trace,
            fit.fit_time,
            fit.drops_low_ratings,
            base=fit,
            tail=tail,
            position=self.position,
            likes=LikedLog(liking, extended(fit.liked.data, "liked"), None),
            tail_visits=partial(self._visits.of, tail, users, len(items)),
            vectors=self._vectors,
        )


def entries(store: Store, after: int, until: int) -> Iterator[tuple[int, list[Stored], list[Change]]]:
    """A store's entries between two positions, a chunk at a time, each with the position of its end."""
    while after < until:
        stop = min(after + _CHUNK, until)
        events, changes = store.read(after, stop)
        if not (events or changes):
            stop = max(stop, min((store.next_position(stop) or until + 1) - 1, until))
        yield stop, events, changes
        after = stop


def as_baseline(view: View) -> View:
    """The same moment, in which everyone gets the recent best sellers."""
    assert isinstance(view.scorer, LiveScorer)
    return replace(view, scorer=view.scorer.impersonal())


def fit_of(model: "AnyModel | None") -> Fitted:
    """A model's fit, or an empty one for a service that has had no model yet."""
    if model is not None:
        return fitted(model)
    nobody = Vocabulary(text_array([]))
    return Fitted(Dataset(nobody, nobody, Pairs.empty(0, 0)), _NoScores(), Settings(), Table({}))


class _NoScores(Scorer):
    """A `LiveScorer` never asks it."""

    def block_scorer(self, batch: UserBatch, with_seen: bool = True) -> Callable[[slice], np.ndarray]:
        return lambda block: np.empty((block.stop - block.start, 0), np.float32)

    def explanation(self, batch: UserBatch, item: int) -> Explanation:
        return Explanation(np.zeros(batch.histories.n_pairs), 0.0)

    def state(self) -> State:
        return State({}, {})


def _horizon(fit: Fitted) -> float:
    if (clock := HasClock.of(fit.scorer)) is not None:
        return clock.horizon
    events = kept_events(fit.data)
    return default_horizon(events) if events and np.ptp(events.times) > 0 else _USUAL_HORIZON


class _TailVisits:
    """Finding the tail's visits takes a pass over it. If they ``may_lag``, that is done seldom."""

    def __init__(self, fit: Fitted, may_lag: bool) -> None:
        self._fit = fit
        self._may_lag = may_lag
        self._last: tuple[float, frozenset[int], Visits] | None = None  # until when, without whom, and what

    def of(self, tail: TailView, users: LiveIds, n_items: int) -> Visits | None:
        """Their users are numbered apart from the guests of the model's visits."""
        last, started = self._last, time.monotonic()
        if last and started < last[0] and last[1] == users.hidden and last[2].n_items <= n_items:
            return last[2]
        rows = tail.rows[tail.rows["is_liked"] & ~np.isin(tail.rows["user"], list(users.hidden))]
        if len(rows) == 0:
            return None
        owners = np.where(
            rows["user"] < self._fit.data.n_users, rows["user"], np.iinfo(np.int32).max - rows["user"]
        )
        baskets = np.where(rows["basket"] < 0, -1, np.unique(rows["basket"], return_inverse=True)[1])
        visits = visits_among(owners.astype(np.int32), rows["item"], rows["time"], baskets, n_items)
        if self._may_lag:
            self._last = started + min(10 * (time.monotonic() - started), _MAX_LAG), users.hidden, visits
        return visits
