"""Rows of a log with their named columns, such as each row's context."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tallyrec.data.actions import UNTYPED
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.numerics.sorting import lexsort

EVENT_TYPE = "event"  # the column that tells a view from a purchase, which timed events keep
BASKET = "basket"  # the column of each row's order or session
OPTIONAL_COLUMNS = (EVENT_TYPE, BASKET)  # every family keeps these, and a row that lacks one has `UNTYPED`


@dataclass(frozen=True, eq=False)
class EventColumn:
    """An id for each row."""

    vocabulary: Vocabulary
    indices: np.ndarray  # int32, into the vocabulary
    source: str  # the log's column that it was read from, kept for reading later logs

    def where(self, keep: np.ndarray) -> "EventColumn":
        """The rows marked in ``keep``, or at its indices. Every id stays in the vocabulary."""
        return EventColumn(self.vocabulary, self.indices[keep], self.source)

    def compacted(self) -> "EventColumn":
        """The same rows, without the ids that none of them has."""
        is_used = np.bincount(self.indices, minlength=len(self.vocabulary)) > 0
        change = Renumbering.keeping(self.vocabulary, is_used)
        return EventColumn(change.new, change.of(self.indices), self.source)

    def followed_by(self, other: "EventColumn") -> "EventColumn":
        """These rows and then the ``other``, with the ids of both."""
        if self.vocabulary == other.vocabulary:
            return EventColumn(self.vocabulary, np.concatenate([self.indices, other.indices]), self.source)
        vocabulary = self.vocabulary.joined(other.vocabulary)
        indices = [
            Renumbering.between(each.vocabulary, vocabulary).of(each.indices) for each in (self, other)
        ]
        return EventColumn(vocabulary, np.concatenate(indices), self.source)


@dataclass(frozen=True, eq=False)
class EventRows:
    """Rows of a user, an item and any named columns. The subclass `Events` adds counts and times.

    A column's name is the option that reads it, such as "context".
    """

    users: np.ndarray  # int32 indices
    items: np.ndarray  # int32 indices
    columns: Mapping[str, EventColumn] = field(default_factory=dict, kw_only=True)

    def __len__(self) -> int:
        return len(self.users)

    def arrays(self) -> dict[str, np.ndarray]:
        """Every field but the columns."""
        return {"users": self.users, "items": self.items}

    def cells(self, n_items: int) -> np.ndarray:
        """Each row's position in a flattened matrix of that width."""
        return self.users.astype(np.int64) * n_items + self.items

    def where(self, keep: np.ndarray) -> Self:
        """The rows marked in ``keep``, or at its indices."""
        arrays = {name: array[keep] for name, array in self.arrays().items()}
        columns = {name: column.where(keep) for name, column in self.columns.items()}
        return type(self)(**arrays, columns=columns)

    def moved(self, users: Renumbering, items: Renumbering) -> Self:
        """The rows with their new indices, without those of a dropped user or item."""
        rows = replace(self, users=users.of(self.users), items=items.of(self.items))
        if min(rows.users.min(initial=0), rows.items.min(initial=0)) >= 0:
            return rows
        return rows.where((rows.users >= 0) & (rows.items >= 0))

    def followed_by(self, other: Self) -> Self:
        """These rows and then the ``other``, with the columns that both have, and any optional ones."""
        later = other.arrays()
        arrays = {name: np.concatenate([array, later[name]]) for name, array in self.arrays().items()}
        ours, theirs = self._columns_like(other), other._columns_like(self)
        columns = {name: column.followed_by(theirs[name]) for name, column in ours.items() if name in theirs}
        return type(self)(**arrays, columns=columns)

    def _columns_like(self, other: Self) -> Mapping[str, EventColumn]:
        """The columns, and a blank one for each of the `OPTIONAL_COLUMNS` that only the ``other`` has."""
        lacking = [name for name in OPTIONAL_COLUMNS if name in other.columns and name not in self.columns]
        blank = Vocabulary.of([UNTYPED]), np.zeros(len(self) if lacking else 0, np.int32)
        return {**self.columns, **{name: EventColumn(*blank, other.columns[name].source) for name in lacking}}

    def without(self, name: str) -> Self:
        """The same rows without one column."""
        return self.with_only(self.columns.keys() - {name})

    def with_only(self, names: Collection[str]) -> Self:
        """The same rows without the columns that are not named."""
        return replace(self, columns={name: column for name, column in self.columns.items() if name in names})

    def compacted(self) -> Self:
        """The same rows, with only the ids that they use in each column."""
        return replace(self, columns={name: column.compacted() for name, column in self.columns.items()})

    def without_times(self) -> "EventRows":
        """The users, the items and the columns alone."""
        return EventRows(self.users, self.items, columns=self.columns)

    def distinct(self) -> "EventRows":
        """Each combination of a user, the columns and an item once, sorted by those in that order."""
        keys = [self.users, *(self.columns[name].indices for name in sorted(self.columns)), self.items]
        order = lexsort(keys[::-1])
        return self.without_times().where(order[run_starts(*(key[order] for key in keys))])


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """Mark the first row, and the rows at which any of the keys changes."""
    marks = np.zeros(len(keys[0]), bool)
    marks[:1] = True
    for key in keys:
        marks[1:] |= key[1:] != key[:-1]
    return marks


def run_firsts(is_first: np.ndarray) -> np.ndarray:
    """For each row, the latest marked one up to it."""
    return np.maximum.accumulate(np.where(is_first, np.arange(len(is_first)), 0))
