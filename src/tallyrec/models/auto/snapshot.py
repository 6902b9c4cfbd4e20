"""All that a log says at one moment, before any weight is put on it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tallyrec.data.catalogue import featured
from tallyrec.data.dataset import Dataset
from tallyrec.data.pairs import Pairs
from tallyrec.models.auto.occasions import Occasions
from tallyrec.models.auto.trend import Trend
from tallyrec.models.links import ItemLinks
from tallyrec.numerics.threads import Threads
from tallyrec.query.scorer import Scorer, UserBatch

# In horizons. The links are fitted to what was taken lately, and follow a user's latest items.
_LINKS_HALF_LIFE = 4.0
_QUERY_HALF_LIFE = 2.0

_BLOCK_SCORES = 2**17


class Evidence(NamedTuple):
    """What is known of a block of people."""

    histories: Pairs
    occasions: Occasions
    traits: np.ndarray  # (people, USER_FEATURES)
    taste: np.ndarray  # (people, items)
    linked: np.ndarray  # (people, items)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The taste model, the occasions and the links between items. Without times there are no links."""

    taste: Scorer
    pairs: Pairs
    featured: np.ndarray  # bool, (items,)
    occasions: Occasions
    links: ItemLinks | None
    is_graph: bool = False

    @classmethod
    def of(
        cls, taste: Scorer, data: Dataset, occasions: Occasions | None, links: ItemLinks | None
    ) -> "Snapshot":
        """``occasions`` and ``links`` are None where times are not used."""
        return cls(
            taste,
            data.pairs,
            featured(data),
            occasions or Occasions.at_once(data.pairs),
            links,
            data.is_graph,
        )

    @classmethod
    def fit(cls, taste: Scorer, data: Dataset, occasions: Occasions | None, threads: Threads) -> "Snapshot":
        """The same, with links that are fitted to any ``occasions``."""
        links = ItemLinks.fit(occasions.decayed(data.pairs, _LINKS_HALF_LIFE), threads) if occasions else None
        return cls.of(taste, data, occasions, links)

    @property
    def has_times(self) -> bool:
        return self.links is not None

    @property
    def block_users(self) -> int:
        """How many people's rows stay in cache together."""
        return int(np.clip(_BLOCK_SCORES // self.pairs.n_items, 8, 64))

    @cached_property
    def trend(self) -> Trend:
        return Trend(self.occasions, self.featured)

    @cached_property
    def traits(self) -> np.ndarray:
        """(users, USER_FEATURES)."""
        return self.occasions.user_traits()

    @cached_property
    def oldest_age(self) -> float:
        return float(self.occasions.ages.max())

    def of_users(self, users: np.ndarray, histories: Pairs | None = None) -> Evidence:
        """For training users, whose ``histories`` the caller may have at hand."""
        batch = UserBatch(self.pairs.take(users) if histories is None else histories, users)
        nodes = users if self.is_graph else None
        return self._evidence(batch, self.occasions.take(users), self.traits.take(users, axis=0), nodes)

    def of_histories(
        self, histories: Pairs, occasions: Occasions, nodes: np.ndarray | None = None
    ) -> Evidence:
        """For people from outside. The weights know nothing of ages beyond the log's, so none is older."""
        occasions = replace(occasions, ages=np.minimum(occasions.ages, np.float32(self.oldest_age)))
        return self._evidence(UserBatch(histories), occasions, occasions.user_traits(), nodes)

    def _evidence(
        self, batch: UserBatch, occasions: Occasions, traits: np.ndarray, nodes: np.ndarray | None
    ) -> Evidence:
        taste = self.taste.score_rows(batch)
        linked = taste  # which gets no weight
        if self.links is not None:
            linked = self.links.scores(occasions.decayed(batch.histories, _QUERY_HALF_LIFE, own_clock=True))
        if nodes is not None:  # a node suits its own history best, and would take the others' probability
            rows = np.flatnonzero(nodes >= 0)
            taste[rows, nodes[rows]] = linked[rows, nodes[rows]] = 0
        return Evidence(batch.histories, occasions, traits, taste, linked)
