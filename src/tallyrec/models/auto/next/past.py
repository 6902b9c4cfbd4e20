"""The visits that the signals are fitted to, and what a signal keeps of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from tallyrec.data.company import Company
from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.data.visits import Visits
from tallyrec.numerics.threads import Threads
from tallyrec.storage.arrays import Arrays, State, checked, checked_pairs, pairs_arrays

_MAX_STORED = 1e12


@dataclass(frozen=True, eq=False)
class Past:
    """The visits that the signals know."""

    visits: Visits
    horizon: float  # seconds, in which ages are measured
    _tables: dict[tuple[Company, bool], Pairs] = field(default_factory=dict)

    @cached_property
    def distinct(self) -> Visits:
        """The visits with only each user's last line of each item."""
        return self.visits.where(self.visits.latest_lines)

    @cached_property
    def rarities(self) -> np.ndarray:
        """How much it says of two visits that both have an item."""
        return (1 / np.log(2 + self.visits.counts)).astype(np.float32)

    def table(self, company: Company, threads: Threads, distinct: bool = False) -> Pairs:
        """A count of the visits, or of the `distinct` ones. It is made once, for all signals."""
        if (company, distinct) not in self._tables:
            visits = self.distinct if distinct else self.visits
            self._tables[company, distinct] = company.table(visits, self.horizon, threads)
        return self._tables[company, distinct]


@dataclass(frozen=True, eq=False)
class Learned:
    """All that a signal saves: tables of items by items, and arrays that are 0 for an item without events."""

    tables: Mapping[str, Pairs] = field(default_factory=dict)
    vectors: Mapping[str, np.ndarray] = field(default_factory=dict)  # float32, (items, columns)

    @classmethod
    def restore(cls, state: State, n_items: int, tables: Sequence[str], vectors: Mapping[str, int]) -> Self:
        """Undo `state`, for these tables, and for vectors with these numbers of columns."""
        arrays, limits = state.arrays, (-_MAX_STORED, _MAX_STORED)
        return cls(
            {name: checked_pairs(arrays, name, (n_items, n_items)) for name in tables},
            {
                name: checked(arrays, name, np.float32, (n_items, width), *limits)
                for name, width in vectors.items()
            },
        )

    def state(self) -> State:
        arrays: Arrays = dict(self.vectors)
        for name, table in self.tables.items():
            arrays |= pairs_arrays(name, table)
        return State({}, arrays)

    def with_items(self, item_rows: np.ndarray) -> Self:
        """The same in a larger catalogue. ``item_rows`` gives each of its items' index here, or -1."""
        places = np.argsort(item_rows)[np.count_nonzero(item_rows < 0) :].astype(np.int32)
        moved = {
            name: Pairs(table.indptr, places[table.indices], table.values, len(item_rows)).take_or_empty(
                item_rows
            )
            for name, table in self.tables.items()
        }
        tables = {name: SparseScores.of(table).to_pairs() for name, table in moved.items()}
        is_old = (item_rows >= 0)[:, None]
        return type(self)(tables, {name: each[item_rows] * is_old for name, each in self.vectors.items()})
