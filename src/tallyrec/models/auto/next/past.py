"""The visits that the signals are fitted to, and what a signal keeps of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from tallyrec.data.company import Company
from tallyrec.data.item_tables import moved, patched
from tallyrec.data.pairs import Pairs
from tallyrec.data.team import ALONE, Team
from tallyrec.data.visits import Visits
from tallyrec.numerics.threads import Threads
from tallyrec.storage.arrays import Arrays, State, checked, checked_pairs, pairs_arrays
from tallyrec.storage.spool import concatenated
from tallyrec.training.blocks import stacked

_MAX_STORED = 1e12


@dataclass(frozen=True, eq=False)
class Past:
    """The visits that the signals know."""

    visits: Visits
    horizon: float  # seconds, in which ages are measured
    young_items: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # of a slight update
    team: Team = ALONE  # which has the other users' visits. A table then has only this process's own rows
    _tables: dict[tuple[Company, bool], Pairs] = field(default_factory=dict)

    @cached_property
    def rarities(self) -> np.ndarray:
        """How much it says of two visits that both have an item."""
        return (1 / np.log(2 + self.visits.counts)).astype(np.float32)

    def table(
        self, company: Company, threads: Threads, distinct: bool = False, earlier: Pairs | None = None
    ) -> Pairs:
        """A count of the visits, or if ``distinct`` of the histories. It is made once, for all signals.

        An ``earlier`` one is counted again only for the young items.
        """
        if (company, distinct) in self._tables:
            return self._tables[company, distinct]
        visits = self.visits.as_histories() if distinct else self.visits
        if earlier is None:
            table = company.table(visits, self.horizon, threads, team=self.team)
        elif len(self.young_items):
            rows = company.table(visits, self.horizon, threads, self.young_items)
            table = patched(earlier, self.young_items, rows, None if company.is_directed else rows)
        else:
            table = earlier
        self._tables[company, distinct] = table
        return table


@dataclass(frozen=True, eq=False)
class Learned:
    """All that a signal saves: tables of items by items, and arrays that are 0 for an item without events."""

    tables: Mapping[str, Pairs] = field(default_factory=dict)
    vectors: Mapping[str, np.ndarray] = field(default_factory=dict)  # float32, (items, columns)

    @classmethod
    def counted(
        cls, companies: Mapping[str, Company], past: Past, threads: Threads, earlier: "Learned"
    ) -> Self:
        """These tables, by name."""
        return cls(
            {
                name: past.table(each, threads, False, earlier.tables.get(name))
                for name, each in companies.items()
            }
        )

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

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """From each process's `own_part`."""
        tables = {name: stacked([part.tables[name] for part in parts]) for name in parts[0].tables}
        return cls(
            tables, {name: concatenated([part.vectors[name] for part in parts]) for name in parts[0].vectors}
        )

    def own_part(self, team: Team) -> Self:
        """With only the own rows of the vectors too."""
        return type(self)(
            self.tables, {name: each[team.own(len(each))].copy() for name, each in self.vectors.items()}
        )

    def state(self) -> State:
        arrays: Arrays = dict(self.vectors)
        for name, table in self.tables.items():
            arrays |= pairs_arrays(name, table)
        return State({}, arrays)

    def with_items(self, item_rows: np.ndarray) -> Self:
        """The same in another catalogue. ``item_rows`` gives each of its items' index here, or -1."""
        tables = {name: moved(table, item_rows) for name, table in self.tables.items()}
        is_old = (item_rows >= 0)[:, None]
        return type(self)(tables, {name: each[item_rows] * is_old for name, each in self.vectors.items()})
