"""The features of several signals side by side: their names, and their values."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.item_tables import ItemChanges
from tallyrec.models.auto.signal import Feature, Signal, SignalTypes
from tallyrec.models.auto.snapshot import People, Snapshot
from tallyrec.numerics.layout import round_up
from tallyrec.numerics.threads import Threads
from tallyrec.storage.arrays import State

SHARE = "share"  # an item's share of a user's new items, which the ranking gives
SHARE_SEGMENTS = ("share, low", "share, middle", "share, high")
INTERCEPT = "intercept"


class FeatureNames:
    """The features of each kind, and the terms of each regression, in the order of their columns."""

    def __init__(self, types: SignalTypes) -> None:
        scores = _named((kind, kind.SCORES) for kind in types)
        items = _named((kind, kind.ITEM_FEATURES) for kind in types)
        pairs = _named((kind, kind.PAIR_FEATURES) for kind in types)
        users = _named((kind, kind.USER_FEATURES) for kind in types)
        adjustments = _named((kind, kind.ADJUSTMENTS) for kind in types)
        self.features = scores | items | pairs | users | adjustments
        self.adjustments = list(adjustments)
        self.scores, self.items, self.pairs, self.users = map(list, (scores, items, pairs, users))

        self.interacting_items = [column for column, each in enumerate(items.values()) if each.interacts]
        self.interacting_users = [column for column, each in enumerate(users.values()) if each.interacts]
        self.sloped = self.scores + [self.items[column] for column in self.interacting_items]
        slope_users = [self.users[column] for column in self.interacting_users]
        products = [product_name(feature, user) for feature in self.sloped for user in slope_users]

        self.ranking = [*scores, *products, *items]
        self.new = [*SHARE_SEGMENTS, *users, INTERCEPT]
        self.repeats = [SHARE, *pairs, *items, *users, INTERCEPT]
        self.activity = [*users, INTERCEPT]


class Evidence(NamedTuple):
    """What the signals say of a block of people."""

    people: People
    user_features: np.ndarray  # (people, user features)
    scores: np.ndarray  # (scores, people, padded items)


class Features:
    """Signals that were fitted to one snapshot."""

    def __init__(self, snapshot: Snapshot, signals: Sequence[Signal]) -> None:
        self.snapshot = snapshot
        self.signals = signals
        self.names = FeatureNames(tuple(type(signal) for signal in signals))

    @classmethod
    def fit(cls, types: SignalTypes, snapshot: Snapshot, data: Dataset, threads: Threads) -> Self:
        return cls(snapshot, [kind.fit(snapshot, data, threads) for kind in types])

    @classmethod
    def restore(cls, types: SignalTypes, snapshot: Snapshot, state: State) -> Self:
        """Undo `state`, checking everything."""
        return cls(snapshot, [kind.restore(snapshot, state.child(kind.name)) for kind in types])

    @classmethod
    def joined(cls, types: SignalTypes, snapshot: Snapshot, states: Sequence[State]) -> Self:
        """From the `state` of each block of a sharded log."""
        return cls(
            snapshot, [kind.joined(snapshot, [each.child(kind.name) for each in states]) for kind in types]
        )

    def carried_over(self, snapshot: Snapshot, data: Dataset, changes: ItemChanges, threads: Threads) -> Self:
        """`Signal.carried_over` for each."""
        return type(self)(
            snapshot, [each.carried_over(snapshot, data, changes, threads) for each in self.signals]
        )

    def state(self) -> State:
        """Each signal's state, under its name."""
        state = State({}, {})
        for signal in self.signals:
            state = state.with_child(signal.name, signal.state())
        return state

    @cached_property
    def of_items(self) -> np.ndarray:
        """(items, item features)."""
        columns = [signal.item_features() for signal in self.signals if signal.ITEM_FEATURES]
        return _joined(columns, self.snapshot.pairs.n_items)

    def of_users(self, people: People) -> np.ndarray:
        """(people, user features)."""
        columns = [signal.user_features(people) for signal in self.signals if signal.USER_FEATURES]
        return _joined(columns, people.histories.n_users)

    def of_pairs(self, people: People) -> np.ndarray:
        """(pairs of the histories, pair features)."""
        columns = [signal.pair_features(people) for signal in self.signals if signal.PAIR_FEATURES]
        return _joined(columns, people.histories.n_pairs)

    def adjustments(self, people: People) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The people and the items of the cells that any signal adjusts, and (cells, adjustments)."""
        given = [signal.adjustments(people) for signal in self.signals if signal.ADJUSTMENTS]
        cells = np.unique(np.concatenate([np.empty(0, np.int64), *(own for own, _ in given)]))
        columns = [np.zeros((len(cells), values.shape[1]), np.float32) for _, values in given]
        for column, (own, values) in zip(columns, given, strict=True):
            column[np.searchsorted(cells, own)] = values
        owners, items = np.divmod(cells, people.histories.n_items)
        return owners, items, _joined(columns, len(cells))

    def evidence(self, people: People) -> Evidence:
        """The people's user features, and their scores for every item."""
        n_people, n_items = people.histories.shape
        given = [rows for signal in self.signals if signal.SCORES for rows in signal.scores(people)]
        scores = np.zeros((len(self.names.scores), n_people, round_up(n_items)), np.float32)
        for number in range(len(scores)):
            scores[number, :, :n_items] = given[number][:, :n_items]
        if people.nodes is not None:  # a node suits its own history best, and would take the others' share
            with_node = np.flatnonzero(people.nodes >= 0)
            scores[:, with_node, people.nodes[with_node]] = 0
        return Evidence(people, self.of_users(people), scores)


def product_name(feature: str, user_feature: str) -> str:
    """The name of the ranking's term in which these two interact."""
    return f"{feature} times {user_feature}"


def _named(declared: Iterable[tuple[type[Signal], Sequence[Feature]]]) -> dict[str, Feature]:
    return {f"{kind.name}: {feature.name}": feature for kind, features in declared for feature in features}


def _joined(columns: list[np.ndarray], n_rows: int) -> np.ndarray:
    if len(columns) == 1:
        return np.ascontiguousarray(columns[0], np.float32)
    return np.concatenate(columns, axis=1, dtype=np.float32) if columns else np.empty((n_rows, 0), np.float32)
