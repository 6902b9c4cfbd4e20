"""What every signal may read: the log at one moment, and the people who are being scored."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tallyrec.data.dataset import Dataset, featured, own_items
from tallyrec.data.pairs import Pairs
from tallyrec.models.auto.clock import Clock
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

    def block(self, span: slice) -> "People":
        """A run of these people."""
        users, nodes = (None if each is None else each[span] for each in (self.users, self.nodes))
        rows = np.arange(span.start, span.stop)
        return People(self.histories.block(span.start, span.stop), self.occasions.take(rows), users, nodes)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A log as of its clock's now, with the taste model that was fitted to it."""

    taste: Scorer
    clock: Clock | None  # None if times are not used
    pairs: Pairs
    occasions: Occasions
    featured: np.ndarray  # bool, (items,): which have a row in the item table
    nodes: np.ndarray | None  # in a graph, the item that each user is
    mixture: Mapping[str, float]  # the proportions of `Popularity.shares` in an item's next share

    @classmethod
    def of(cls, data: Dataset, taste: Scorer, clock: Clock | None, mixture: Mapping[str, float]) -> Self:
        if clock is None:
            occasions = Occasions.at_once(data.pairs)
        elif data.events is None:
            raise ValueError("the events are missing")
        else:
            occasions = Occasions.of(data.events, data.pairs.shape, clock.now, clock.horizon, clock.trading)
        nodes = own_items(data, np.arange(data.n_users))
        return cls(taste, clock, data.pairs, occasions, featured(data), nodes, mixture)

    @property
    def block_users(self) -> int:
        """How many people's rows stay in cache together."""
        return int(np.clip(_BLOCK_SCORES // self.pairs.n_items, 8, 64))

    @cached_property
    def popularity(self) -> Popularity:
        return Popularity(self.occasions, self.featured)

    @cached_property
    def log_next_shares(self) -> np.ndarray:
        """float32, (items,): the logarithm of each item's next share over the average item's."""
        relative = self.popularity.n_old * self.popularity.next_shares(self.mixture)
        return self.popularity.log_of_every_item(relative).astype(np.float32)

    def training_users(self, users: np.ndarray, histories: Pairs | None = None) -> People:
        """The users at these indices, whose ``histories`` the caller may have at hand."""
        histories = self.pairs.take(users) if histories is None else histories
        nodes = None if self.nodes is None else self.nodes[users]
        return People(histories, self.occasions.take(users), users, nodes)

    def everyone(self) -> People:
        """All the training users, without a copy of their histories."""
        return People(self.pairs, self.occasions, np.arange(self.pairs.n_users), self.nodes)

    def outsiders(self, batch: UserBatch) -> People:
        """People given by their histories. An occasion from before the log counts as of the log's start."""
        if batch.events is None or self.clock is None:
            occasions = Occasions.at_once(batch.histories)
        else:
            occasions = Occasions.of(
                batch.events, batch.histories.shape, self.clock.now, self.clock.horizon, self.clock.trading
            )
            occasions = occasions._replace(ages=np.minimum(occasions.ages, self._oldest_age))
        return People(batch.histories, occasions, None, batch.nodes)

    @cached_property
    def _oldest_age(self) -> np.float32:
        return np.float32(self.occasions.ages.max())
