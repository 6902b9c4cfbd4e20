"""Counts over the visits of one log, or of several that share their numbering."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tallyrec.data.event_rows import run_starts
from tallyrec.data.pairs import Pairs
from tallyrec.data.questions import ranges
from tallyrec.data.sparse_scores import SparseScores, union
from tallyrec.data.visits import Visits


@dataclass(frozen=True, eq=False)
class Baskets:
    """A part may lack the last items."""

    parts: Sequence[Visits]
    n_items: int

    @property
    def n_visits(self) -> int:
        return sum(map(len, self.parts))

    @property
    def n_lines(self) -> int:
        return sum(len(part.items) for part in self.parts)

    @property
    def now(self) -> float:
        return max(part.now for part in self.parts)

    @cached_property
    def counts(self) -> np.ndarray:
        """Each item's number of visits."""
        return self._summed([part.counts for part in self.parts])

    @cached_property
    def weighted_counts(self) -> np.ndarray:
        """The same, where a very large visit counts for little."""
        return self._summed([part.weighted_counts for part in self.parts])

    def shared(self, items: np.ndarray) -> tuple[Pairs, np.ndarray, np.ndarray]:
        """The visits that each of the ``items`` shares with every other, their weight, and their people."""
        if len(self.parts) == 1 and self.parts[0].n_items == self.n_items:
            return _shared(self.parts[0], items)
        found = []
        for part in self.parts:
            is_known = items < part.n_items
            pairs, *others = _shared(part, items[is_known])
            lengths = np.zeros(len(items), np.int64)
            lengths[is_known] = pairs.user_degrees()
            indptr = np.append(0, np.cumsum(lengths))
            found.append(
                [
                    Pairs(indptr, pairs.indices, each.astype(np.float32), self.n_items)
                    for each in (pairs.values, *others)
                ]
            )
        cells = union([own[0] for own in found])
        visits, weights, people = np.sum(
            [[SparseScores.of(each).at(cells) for each in own] for own in found], axis=0, dtype=float
        )
        return cells.with_values(visits), weights, people

    def people(self, start: float, end: float) -> np.ndarray:
        """(items,): how many people took each after ``start`` and up to ``end``. A guest's basket is one."""
        found = [np.empty(0, np.int64)]
        for part in self.parts:
            times, cells = part.timeline
            users, items = np.divmod(
                cells[slice(*np.searchsorted(times, [start, end], side="right"))], part.n_items
            )
            found.append(users * self.n_items + items)
        cells = np.sort(np.concatenate(found))
        return np.bincount(cells[run_starts(cells)] % self.n_items, minlength=self.n_items).astype(float)

    def _summed(self, parts: list[np.ndarray]) -> np.ndarray:
        return np.asarray(np.sum([np.pad(each, (0, self.n_items - len(each))) for each in parts], axis=0))


def _shared(visits: Visits, items: np.ndarray) -> tuple[Pairs, np.ndarray, np.ndarray]:
    rows, places = ranges(visits.by_item.indptr[items], visits.counts[items])
    own = visits.by_item.indices[places]
    row_starts = np.append(0, np.cumsum(visits.counts[items]))
    baskets = (
        SparseScores(row_starts, own, np.ones(len(own), np.float32), 0).times(visits.by_visit).to_pairs()
    )
    baskets = baskets.where(baskets.indices != items[baskets.pair_users()])

    firsts = np.flatnonzero(run_starts(rows, visits.users[own]))
    by_person = SparseScores(np.append(firsts, len(own)), own, visits.weights[own], 0).times(visits.by_visit)
    persons = np.arange(len(firsts), dtype=np.int32)
    summing = SparseScores(np.searchsorted(firsts, row_starts), persons, np.ones(len(firsts), np.float32), 0)
    once_each = by_person._replace(values=np.minimum(by_person.values, 1))
    weights, people = (summing.times(each).at(baskets).astype(float) for each in (by_person, once_each))
    return baskets, weights, people
