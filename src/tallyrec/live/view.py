"""A model and its tail at one moment, as a fit that every query can answer from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from tallyrec.data.baskets import Baskets
from tallyrec.data.event_rows import EVENT_TYPE
from tallyrec.data.events import Events, sum_pairs
from tallyrec.data.liking import LikedLog
from tallyrec.data.pairs import Pairs
from tallyrec.data.returns import settled
from tallyrec.data.sparse_scores import union
from tallyrec.data.visits import Visits
from tallyrec.live.ids import LiveIds
from tallyrec.live.tail import TailView
from tallyrec.query.capabilities import HasLoadings
from tallyrec.query.fitted import Fitted, History
from tallyrec.query.newcomers import Segments
from tallyrec.query.scorer import UserBatch
from tallyrec.query.similarity import Profiles
from tallyrec.query.top import Lists
from tallyrec.query.visit import followed_by

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False, kw_only=True)
class View(Fitted):
    """Its ``data`` has every id so far, and the model's own pairs. A user's later events join on demand."""

    base: Fitted
    tail: TailView
    position: int  # in the store
    likes: LikedLog = field(repr=False)
    tail_visits: Callable[[], Visits | None]
    vectors: Callable[[], "csr_array | None"]

    @cached_property
    def liked(self) -> LikedLog:
        return self.likes

    @cached_property
    def visits(self) -> Visits | None:
        """None, since they come in two parts: see `baskets`."""
        return None

    @cached_property
    def baskets(self) -> Baskets | None:
        parts = [part for part in (self.base.visits, self.tail_visits()) if part is not None]
        return Baskets(parts, self.data.n_items) if parts else None

    @property
    def weighted_at(self) -> float | None:
        return self.base.weighted_at

    @cached_property
    def listable_users(self) -> np.ndarray | None:
        assert isinstance(self.data.users, LiveIds)
        if not self.data.users.hidden:
            return None
        marks = np.ones(self.data.n_users, bool)
        marks[list(self.data.users.hidden)] = False
        return marks

    def history(self, users: np.ndarray) -> History:
        n_items = self.data.n_items
        pairs, events, disliked, undone = self.base.history(
            np.where(users < self.base.data.n_users, users, -1)
        )
        stored = History(pairs.with_width(n_items), events, disliked and disliked.with_width(n_items), undone)
        if not self.tail.has(users).any():
            return stored
        rows = self.tail.events(users)
        undone = rows.where(rows.values < 0) if self.goal and rows.values.min() < 0 else None
        if rows.values.min(initial=0) < 0 and self.liked.liking.scale is None:
            stored, rows = self._open_to_returns(users, stored, rows)
        liked, disliked = self._liked(rows, len(users))
        return followed_by(self, stored, liked, disliked, undone, has_times=True)

    def batch(self, users: np.ndarray) -> UserBatch:
        if users.max(initial=-1) < self.base.data.n_users and not self.tail.has(users).any():
            return UserBatch(self.liked.data.pairs.take(users), users)
        pairs, events, _, undone = self.history(users)
        return UserBatch(pairs, users, events, undone=undone)

    def disliked(self, users: np.ndarray) -> Pairs | None:
        return None if self.liked.liking.scale is None else self.history(users).disliked

    def had_by(self, batch: UserBatch) -> Pairs:
        if self.goal is None or (batch.events is None and batch.users is None):
            return batch.histories
        if batch.events is None:
            assert batch.users is not None
            return self.base.had.take(batch.users).with_width(self.data.n_items)
        return self.goal.pairs_of(batch.events, batch.histories.shape)

    @cached_property
    def had(self) -> Pairs:
        """It takes a pass over all the pairs, as the audiences that need it do."""
        data, stored = self.data, self.base.had
        indptr = np.pad(stored.indptr, (0, data.n_users - stored.n_users), "edge")
        events, _ = self._liked(
            self.tail.as_events(self.tail.rows, self.tail.rows["user"].copy()), data.n_users
        )
        events = events.where(self.goal.marks(events)) if self.goal else events
        added = sum_pairs(events.users, events.items, events.values, data.pairs.shape)
        return union([Pairs(indptr, stored.indices, stored.values, data.n_items), added])

    def most_items(self, users: np.ndarray) -> int:
        n_added = max((len(self.tail.by_user.get(user, ())) for user in users.tolist()), default=0)
        return min(super().most_items(users) + n_added, self.data.n_items)

    @property
    def loadings(self) -> HasLoadings:
        return self.base.loadings

    def factor_lists(self, n: int, by_users: bool = False) -> Lists:
        return self.base.factor_lists(min(n, self.base.data.n_items), by_users)

    @cached_property
    def item_profiles(self) -> Profiles:
        return self._profiles("item_profiles", self.data.n_items)

    @cached_property
    def user_profiles(self) -> Profiles:
        return self._profiles("user_profiles", self.data.n_users)

    @cached_property
    def item_vectors(self) -> "csr_array | None":
        return self.vectors()

    @cached_property
    def segments(self) -> Segments | None:
        return self.base.segments

    def _open_to_returns(self, users: np.ndarray, stored: History, rows: Events) -> tuple[History, Events]:
        """Move the fitted pairs that the ``rows`` may undo from the ``stored`` histories to those rows."""
        data, n_items = self.base.data, self.data.n_items
        undone, fitted = rows.cells(n_items)[rows.values < 0], np.minimum(users, data.n_users)
        if data.events is None:
            pairs = (data.unweighted or data.pairs).take_or_empty(np.where(fitted < data.n_users, fitted, -1))
            times = np.full(pairs.n_pairs, min(self.weighted_at or np.inf, rows.times.min()))
            own = Events(pairs.pair_users(), pairs.indices, pairs.values, times)
        else:
            own = data.events.take(fitted).with_only([EVENT_TYPE])
        events = stored.events and stored.events.where(~np.isin(stored.events.cells(n_items), undone))
        stored = stored._replace(
            pairs=stored.pairs.where(~np.isin(stored.pairs.cells(n_items), undone)), events=events
        )
        return stored, own.where(np.isin(own.cells(n_items), undone)).followed_by(rows)

    def _profiles(self, name: str, n_rows: int) -> Profiles:
        """Whatever the model never saw is like nothing else."""
        if self.base.data.n_pairs == 0:
            return Profiles(np.zeros((n_rows, 1)), np.zeros(n_rows))
        fitted: Profiles = getattr(self.base, name)
        return fitted if fitted.rows.shape[0] == n_rows else fitted.with_blank_rows(n_rows)

    def _liked(self, rows: Events, n_users: int) -> tuple[Events, Pairs | None]:
        """The events that stand and are liked, with their strengths, and any low ratings."""
        liking = self.liked.liking
        rows, _ = settled(rows)
        if liking.scale is None:
            return replace(rows, values=liking.strengths(rows.items, rows.values)), None
        pairs = sum_pairs(rows.users, rows.items, rows.values, (n_users, self.data.n_items))
        _, liked, disliked = liking.of_rows(pairs, rows)
        assert liked is not None
        return liked, disliked
