"""What a signal is. Each file of `signals` holds one."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.item_tables import ItemChanges
from tallyrec.models.auto.event_types import EventTypes
from tallyrec.models.auto.snapshot import People, Snapshot
from tallyrec.numerics.threads import Threads
from tallyrec.query.taste import LazyScorer
from tallyrec.storage.arrays import State


class Feature(NamedTuple):
    """One input of the regressions, and the centre of its coefficient's prior in each.

    Model files know a feature by its signal's name and its own, so renaming either needs a migration.
    """

    name: str
    ranking: float = 0.0  # for the order of a user's new items
    repeats: float = 0.0
    cold_start: float = 0.0
    adjustments: float = 0.0
    # The ranking also gets the product of each user feature that interacts with each item feature that does,
    # and with every score.
    interacts: bool = False
    firmness: float = 1.0  # multiplies the precision of its priors in the ranking and for unknown users


class Scaling(NamedTuple):
    """How a row of scores becomes a feature: log(floor + total * share * item_scales).

    An item's share is its positive score over the row's sum.
    """

    total: float
    floor: float = 0.02  # so that an item without a score keeps a chance
    item_scales: np.ndarray | float = 1.0


class Signal:
    """One source of evidence on what people will take.

    A subclass sets its `name`, declares features of any of the five kinds, and writes the method that gives
    their values. If it learns anything that it cannot read off the snapshot, it also writes `fit`, `state`
    and `restore`. Values are float32 on about the scale of a logarithm, and no person's values may depend on
    the other people of the block.
    """

    name: ClassVar[str]
    part: ClassVar[str | None] = None  # the part of an explanation that it joins, if not one of its own

    SCORES: ClassVar[Sequence[Feature]] = ()  # rank new items, and reach repeats through that ranking
    ITEM_FEATURES: ClassVar[Sequence[Feature]] = ()  # for new items, repeats and unknown users
    PAIR_FEATURES: ClassVar[Sequence[Feature]] = ()  # for repeats
    USER_FEATURES: ClassVar[Sequence[Feature]] = ()  # for new items, repeats and being active
    ADJUSTMENTS: ClassVar[Sequence[Feature]] = ()  # of the odds of a few pairs, new or not

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    @classmethod
    def suits(cls, types: EventTypes) -> bool:
        """Whether a fit with these event types has the signal."""
        return True

    @classmethod
    def fit(cls, snapshot: Snapshot, data: Dataset, threads: Threads) -> Self:
        """The signal for a snapshot of ``data``.

        That may be one block of a sharded log, without the taste model. Add up over ``snapshot.team``.
        """
        return cls(snapshot)

    @classmethod
    def joined(cls, snapshot: Snapshot, states: Sequence[State]) -> Self:
        """The signal of a sharded log, from the `state` of each block's fit. By default all are alike."""
        return cls.restore(snapshot, states[0])

    def carried_over(self, snapshot: Snapshot, data: Dataset, changes: ItemChanges, threads: Threads) -> Self:
        """The signal after a slight update, or a change of the item table. By default it is fitted again."""
        return self.fit(snapshot, data, threads)

    def state(self) -> State:
        """What a model file must keep."""
        return State({}, {})

    @classmethod
    def restore(cls, snapshot: Snapshot, state: State) -> Self:
        """Undo `state`, checking everything."""
        return cls(snapshot)

    def scores(self, people: People) -> Sequence[np.ndarray]:
        """For each of SCORES, a (people, items) array in any unit. Further columns are ignored."""
        raise NotImplementedError

    def lazy_scorer(self, weights: np.ndarray, launches: np.ndarray) -> LazyScorer[People] | None:
        """Its one score without whole rows, as in `HasLazyRows`. Without that, there are no shortlists."""
        return None

    def scaling(self) -> Scaling:
        """How the scores become features. By default, the average item's is about 0."""
        return Scaling(total=self.snapshot.popularity.n_old)

    def item_features(self) -> np.ndarray:
        """(items, ITEM_FEATURES). As in `fit`, add up over ``snapshot.team``."""
        raise NotImplementedError

    def pair_features(self, people: People) -> np.ndarray:
        """(pairs of the people's histories, PAIR_FEATURES)."""
        raise NotImplementedError

    def user_features(self, people: People) -> np.ndarray:
        """(people, USER_FEATURES)."""
        raise NotImplementedError

    def adjustments(self, people: People) -> tuple[np.ndarray, np.ndarray]:
        """Some distinct cells of the people-by-items matrix, and (cells, ADJUSTMENTS)."""
        raise NotImplementedError


SignalTypes = tuple[type[Signal], ...]
