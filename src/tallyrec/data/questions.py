"""Questions of what comes next: a person's history, and the items of their visit so far."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tallyrec.data.event_rows import run_firsts, run_starts
from tallyrec.data.pairs import Pairs, pairs_at
from tallyrec.data.visits import Visits

N_WANTED = 10  # the next items of a visit, which count as its answer
USUAL_GIVEN = 10  # the most items that a question usually gives


@dataclass(frozen=True, eq=False)
class Questions:
    """A row for each question."""

    histories: Visits
    first_lines: np.ndarray  # int64: the span of each history among those lines
    stop_lines: np.ndarray
    given: Pairs  # the visit's items. A value is 1 plus the number of them that came later
    n_unknown: np.ndarray  # the visit's other items, which have no index
    times: np.ndarray  # of each visit's last item, or NaN if that is unknown
    barred: Pairs  # the items that no answer may hold, which include the given ones

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: np.ndarray) -> Self:
        """Some of the questions, in the given order."""
        return type(self)(
            self.histories,
            self.first_lines[rows],
            self.stop_lines[rows],
            self.given.take(rows),
            self.n_unknown[rows],
            self.times[rows],
            self.barred.take(rows),
        )


class Cuts(NamedTuple):
    """Visits, each cut after some of its lines."""

    visits: Visits
    numbers: np.ndarray
    n_given: np.ndarray

    def given(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the line of each item before a cut."""
        return ranges(self.visits.starts[self.numbers], self.n_given)

    def wanted(self) -> Pairs:
        """The items that come next."""
        visits = self.visits
        lengths = np.minimum(visits.sizes[self.numbers] - self.n_given, N_WANTED)
        rows, lines = ranges(visits.starts[self.numbers] + self.n_given, lengths)
        return pairs_at(np.sort(rows * visits.n_items + visits.items[lines]), (len(lengths), visits.n_items))


def given_items(rows: np.ndarray, items: np.ndarray, times: np.ndarray, shape: tuple[int, int]) -> Pairs:
    """`Questions.given` from the visits' events. An item counts at its first time, and equal times tie."""
    cells = rows.astype(np.int64) * shape[1] + items
    order = np.lexsort((times, cells))
    firsts = order[run_starts(cells[order])]
    cells, rows, times = cells[firsts], rows[firsts], times[firsts]
    order = np.lexsort((-times, rows))
    n_later = np.empty(len(order))
    n_later[order] = run_firsts(run_starts(rows[order], times[order])) - run_firsts(run_starts(rows[order]))
    return pairs_at(cells, shape, 1 + n_later)


def ranges(firsts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in several ranges: which range each is in, and the number itself."""
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, np.arange(len(rows)) + (firsts - np.cumsum(lengths) + lengths)[rows]
