"""What every signal may read: the log at one moment, and the people who are being scored."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tallyrec.data.dataset import Dataset, featured, own_items
from tallyrec.data.events import Events
from tallyrec.data.goals import undoings
from tallyrec.data.pairs import Pairs
from tallyrec.data.returns import actions_of
from tallyrec.data.team import ALONE, Team
from tallyrec.models.auto.clock import Clock
from tallyrec.models.auto.event_types import EventTypes, TypedOccasions
from tallyrec.models.auto.forecast import Forecast
from tallyrec.models.auto.occasions import Occasions
from tallyrec.models.auto.popularity import Popularity
from tallyrec.query.scorer import Scorer, UserBatch

_BLOCK_SCORES = 2**17


class People(NamedTuple):
    """A block of training users, or of histories from outside."""

    histories: Pairs
    occasions: Occasions
    users: np.ndarray | None  # their indices, if they are training users
    nodes: np.ndarray | None  # in a graph, the item that each of them is, or -1
    typed: TypedOccasions | None = None  # of the same pairs, if the fit tells types apart
    undone: TypedOccasions | None = None  # of any pairs. Their types are the `Action` that was undone

    def block(self, span: slice) -> "People":
        """A run of these people."""
        users, nodes = (None if each is None else each[span] for each in (self.users, self.nodes))
        rows = np.arange(span.start, span.stop)
        histories = self.histories.block(span.start, span.stop)
        return People(
            histories, self.occasions.take(rows), users, nodes, *_taken(self.typed, self.undone, rows)
        )


class Trends(NamedTuple):
    """What all the users' occasions say of the items."""

    popularity: Popularity
    log_next_shares: np.ndarray  # float32, (items,): of each one's next share over the average item's


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A log as of its clock's now, with the taste model that was fitted to it."""

    taste: Scorer
    clock: Clock | None  # None if times are not used
    pairs: Pairs
    occasions: Occasions
    featured: np.ndarray  # bool, (items,): which have a row in the item table
    nodes: np.ndarray | None  # in a graph, the item that each user is
    forecast: Forecast
    types: EventTypes
    typed: TypedOccasions | None
    undone: TypedOccasions | None
    team: Team = ALONE  # while signals are fitted to one block of a sharded log
    whole_trends: Trends | None = None  # if the users are only a sample

    @classmethod
    def of(
        cls,
        data: Dataset,
        taste: Scorer,
        clock: Clock | None,
        forecast: Forecast,
        types: EventTypes,
    ) -> Self:
        typed = undone = None
        if clock is None:
            occasions = Occasions.at_once(data.pairs)
        elif data.events is None:
            raise ValueError("the events are missing")
        else:
            occasions = Occasions.of(data.events, data.pairs.shape, clock.now, clock.horizon, clock.trading)
            if types.names:
                typed = TypedOccasions.of(data.events, types.places(data.events), data.pairs.shape, clock)
                undone = _undone(undoings(data), data.pairs.shape, clock)
        nodes = own_items(data, np.arange(data.n_users))
        return cls(taste, clock, data.pairs, occasions, featured(data), nodes, forecast, types, typed, undone)

    def with_own_forecast(self, seed: int) -> Self:
        """The snapshot with the forecast that its own windows teach."""
        if self.clock is None:
            return self
        return replace(
            self, forecast=Forecast.fit(self.occasions, self.pairs.n_items, self.clock, seed, self.team)
        )

    @property
    def block_users(self) -> int:
        """How many people's rows stay in cache together."""
        return int(np.clip(_BLOCK_SCORES // self.pairs.n_items, 8, 64))

    @cached_property
    def trends(self) -> Trends:
        if self.whole_trends is not None:
            return self.whole_trends
        popularity = Popularity(self.occasions, self.featured, self.team)
        relative = popularity.n_old * self.forecast.next_shares(
            popularity, self.occasions, self.clock, self.team
        )
        return Trends(popularity, popularity.log_of_every_item(relative).astype(np.float32))

    @property
    def popularity(self) -> Popularity:
        return self.trends.popularity

    @property
    def log_next_shares(self) -> np.ndarray:
        return self.trends.log_next_shares

    def training_users(self, users: np.ndarray, histories: Pairs | None = None) -> People:
        """The users at these indices, whose ``histories`` the caller may have at hand."""
        histories = self.pairs.take(users) if histories is None else histories
        nodes = None if self.nodes is None else self.nodes[users]
        return People(
            histories, self.occasions.take(users), users, nodes, *_taken(self.typed, self.undone, users)
        )

    def everyone(self) -> People:
        """All the training users, without a copy of their histories."""
        return People(
            self.pairs, self.occasions, np.arange(self.pairs.n_users), self.nodes, self.typed, self.undone
        )

    def outsiders(self, batch: UserBatch) -> People:
        """People given by their histories. An occasion from before the log counts as of the log's start."""
        histories, events, clock = batch.histories, batch.events, self.clock
        typed = undone = None
        if events is None or clock is None:
            occasions = Occasions.at_once(histories)
        else:
            occasions = Occasions.of(events, histories.shape, clock.now, clock.horizon, clock.trading)
            occasions = occasions._replace(ages=np.minimum(occasions.ages, self._oldest_age))
        if clock is not None and self.typed is not None:
            undone = _undone(batch.undone, histories.shape, clock)
            if events is None:
                typed = TypedOccasions.at_once(histories)
            else:
                typed = TypedOccasions.of(events, self.types.places(events), histories.shape, clock)
        return People(histories, occasions, None, batch.nodes, typed, undone)

    def decayed(self, people: People, half_life: float, from_latest: bool = False) -> Pairs:
        """`Occasions.decayed` for the people's histories, with any weights of the event types."""
        if people.typed is None or not self.types.weights:
            return people.occasions.decayed(people.histories, half_life, from_latest)
        typed = people.typed
        weights = np.array(self.types.weights)[typed.types] * typed.decay(half_life, from_latest)
        return people.histories.with_values(np.log1p(np.bincount(typed.pair_places(), weights)))

    @cached_property
    def _oldest_age(self) -> np.float32:
        return np.float32(self.occasions.ages.max())


def _undone(rows: Events | None, shape: tuple[int, int], clock: Clock) -> TypedOccasions | None:
    return TypedOccasions.of(rows, actions_of(rows), shape, clock) if rows else None


def _taken(
    typed: TypedOccasions | None, undone: TypedOccasions | None, rows: np.ndarray
) -> tuple[TypedOccasions | None, TypedOccasions | None]:
    return typed and typed.take(rows), undone and undone.take(rows)
