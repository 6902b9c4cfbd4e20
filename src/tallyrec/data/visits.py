"""A log as visits: the events that share a basket or, without one, a user's events with no long gap."""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from tallyrec.data.actions import UNTYPED
from tallyrec.data.dataset import Dataset, has_times, latest_time
from tallyrec.data.event_rows import BASKET, EventRows, run_starts
from tallyrec.data.events import Events, occurring
from tallyrec.data.present import present
from tallyrec.data.returns import settled
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.data.team import ALONE, Team
from tallyrec.data.traffic import DAY, MINUTE
from tallyrec.numerics.sorting import lexsort_in_groups, stable_order
from tallyrec.numerics.threads import spans

MAX_GAP = 30 * MINUTE  # within a visit that has no basket
_BLOCK_LINES = 2**21
_MIN_REPEAT_SHARE = 0.002  # of the lines
_MAX_IDS = 0.95  # for each row, past which baskets' ids only number the rows
_LARGE_SIZE, _LARGE_RATIO = 100, 10  # a visit is large past both: in lines, and over the median


@dataclass(frozen=True, eq=False)
class Visits:
    """Each visit has a *line* for each of its items. Visits are sorted by user and time, and lines by time.

    The lines of one instant are in a random order that depends on nothing but the events. In a log without
    times, each basket has a random instant within one second.
    """

    items: np.ndarray  # int32, (lines,)
    times: np.ndarray  # float64, (lines,)
    starts: np.ndarray  # int64, (visits + 1,): each visit's first line
    users: np.ndarray  # int32, (visits,). A guest's basket has a user of its own, after the log's
    n_items: int
    now: float
    is_timed: bool

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each visit's number of lines."""
        return np.diff(self.starts)

    @cached_property
    def line_visits(self) -> np.ndarray:
        """Each line's visit."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    @cached_property
    def ages(self) -> np.ndarray:
        """Each line's seconds before now, in float32."""
        return (self.now - self.times).astype(np.float32)

    @cached_property
    def counts(self) -> np.ndarray:
        """Each item's number of visits."""
        return np.bincount(self.items, minlength=self.n_items)

    @cached_property
    def weights(self) -> np.ndarray:
        """Each visit's say in what goes together. It is 1, and falls quickly with the size of a large one."""
        large = max(_LARGE_SIZE, _LARGE_RATIO * float(np.median(self.sizes)))
        return np.asarray(np.minimum(1, large / self.sizes) ** 2, np.float32)

    @cached_property
    def weighted_counts(self) -> np.ndarray:
        """The sum of the `weights` of each item's visits."""
        return np.bincount(self.items, self.weights[self.line_visits], self.n_items)

    @cached_property
    def lines_by_item(self) -> np.ndarray:
        """The lines, sorted by their items."""
        return stable_order(self.items).astype(self._line_type)

    @cached_property
    def by_item(self) -> SparseScores:
        """Items by visits, with ones."""
        indptr = np.append(0, np.cumsum(self.counts))
        visits = self.line_visits[self.lines_by_item]
        return SparseScores(indptr, visits, self.by_visit.values, len(self))

    @cached_property
    def by_visit(self) -> SparseScores:
        """Visits by items, with ones."""
        return SparseScores(self.starts, self.items, np.ones(len(self.items), np.float32), self.n_items)

    @cached_property
    def have_order(self) -> bool:
        """Whether a good share of the lines have a later instant than the line before them in their visit."""
        is_inner = ~run_starts(self.line_visits)
        return bool(np.count_nonzero(is_inner & ~run_starts(self.times)) < 0.8 * np.count_nonzero(is_inner))

    @cached_property
    def timeline(self) -> tuple[np.ndarray, np.ndarray]:
        """The lines' times in ascending order, and their cells in a matrix of users by items."""
        order = np.argsort(self.times, kind="stable")
        return self.times[order], self._cells()[order]

    def _cells(self) -> np.ndarray:
        return np.asarray(self.users[self.line_visits].astype(np.int64) * self.n_items + self.items)

    @cached_property
    def have_only_dates(self) -> bool:
        """Whether every line has the same time of day."""
        return bool(np.ptp(self.times) > 0 and np.ptp(self.times % DAY) == 0)

    @cached_property
    def have_repeats(self) -> bool:
        """Whether people take an item again in a later visit, by more than accident."""
        return self.have_repeats_in(ALONE)

    def have_repeats_in(self, team: Team) -> bool:
        """The same over the visits of a whole team."""
        return team.mean(self.latest_lines) < 1 - _MIN_REPEAT_SHARE

    def lines_of(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each user's first line, and the one after their last. User -1 has none."""
        users = users.astype(np.int32)
        first, stop = (self.starts[np.searchsorted(self.users, users + step)] for step in (0, 1))
        return first, stop

    def lines_of_items(self, items: np.ndarray) -> np.ndarray:
        """`lines_by_item` for only some items."""
        lines = np.flatnonzero(occurring(items, self.n_items)[self.items])
        return np.asarray(lines[stable_order(self.items[lines])], self._line_type)

    def sums_by_item(self, weights: np.ndarray) -> np.ndarray:
        """(items,): the sum of each one's lines' weights. It goes in pieces, since NumPy widens both."""
        sums = np.zeros(self.n_items)
        for first, stop in spans(len(weights), _BLOCK_LINES):
            sums += np.bincount(self.items[first:stop], weights[first:stop], self.n_items)
        return sums

    @property
    def _line_type(self) -> type[np.signedinteger]:
        return np.int32 if len(self.items) < 2**31 else np.int64

    def where(self, keep: np.ndarray) -> "Visits":
        """The marked lines."""
        visits = self.line_visits[keep]
        firsts = np.flatnonzero(run_starts(visits))
        starts, users = np.append(firsts, len(visits)), self.users[visits[firsts]]
        return replace(self, items=self.items[keep], times=self.times[keep], starts=starts, users=users)

    def as_histories(self) -> "Visits":
        """One visit for each user, with only their last line of each item."""
        is_first = run_starts(self.users)
        sizes = np.add.reduceat(self.latest_lines, self.starts[:-1][is_first], dtype=np.int64)
        items, times = self.items[self.latest_lines], self.times[self.latest_lines]
        return replace(
            self, items=items, times=times, starts=np.append(0, np.cumsum(sizes)), users=self.users[is_first]
        )

    def until(self, time: float) -> "Visits":
        """The log as it stood at a time."""
        return replace(self.where(self.times <= time), now=time)

    @cached_property
    def latest_lines(self) -> np.ndarray:
        """Mark each user's last line with each of their items."""
        cells = self._cells()
        order = stable_order(cells)[::-1]
        marks = np.zeros(len(cells), bool)
        marks[order[run_starts(cells[order])]] = True
        return marks


_known: WeakKeyDictionary[Dataset, Visits | None] = WeakKeyDictionary()


def visits_of(data: Dataset) -> Visits | None:
    """The visits among the events that the data holds, worked out once. None if it shows none."""
    if data not in _known:
        rows = data.events or (data.recent.events if data.recent else data.untimed_rows)
        shows_visits = rows and not data.is_graph and (isinstance(rows, Events) or BASKET in rows.columns)
        _known[data] = _visits(data, rows) if rows and shows_visits else None
    return _known[data]


def _visits(data: Dataset, rows: EventRows) -> Visits:
    is_timed = isinstance(rows, Events)
    users, items, baskets = rows.users, rows.items, _baskets(rows)
    times = rows.times if isinstance(rows, Events) else np.zeros(len(rows))
    if data.guests is not None and is_timed == has_times(data):
        guests = settled(data.guests.among(data.guests.users, data.items))[0]
        users, items = np.append(users, data.n_users + guests.users), np.append(items, guests.items)
        times, baskets = np.append(times, guests.times), np.append(baskets, np.zeros(len(guests), np.int32))
    if not is_timed:
        times = _hashes(users, baskets) / 2.0**64

    now = (latest_time(data) or 0.0) if is_timed else 1.0
    if is_timed and users.max() >= data.n_users and times.max() > now:  # guests may have come since
        now = max(now, present(users, times))
    return replace(visits_among(users, items, times, baskets, data.n_items), now=now, is_timed=is_timed)


def visits_among(
    users: np.ndarray, items: np.ndarray, times: np.ndarray, baskets: np.ndarray, n_items: int
) -> Visits:
    """The visits of some timed rows, of which there must be one. A row without a basket has -1."""
    times = np.ascontiguousarray(times)
    order = lexsort_in_groups((_hashes(items, _hashes(users, times.view(np.uint64))), times, baskets), users)
    users, items, times, baskets = users[order], items[order], times[order], baskets[order]
    is_first = run_starts(users, baskets)
    is_first[1:] |= (baskets[1:] < 0) & (np.diff(times) > MAX_GAP)
    numbers = np.cumsum(is_first) - 1
    del order
    lines = _first_of_each(numbers * n_items + items)  # each item's first in its visit
    if baskets.max() >= 0:
        lines = lines[lexsort_in_groups([times[is_first][numbers[lines]]], users[lines])]
    firsts = np.flatnonzero(run_starts(numbers[lines]))
    starts = np.append(firsts, len(lines))
    return Visits(items[lines], times[lines], starts, users[lines[firsts]], n_items, float(times.max()), True)


def _first_of_each(cells: np.ndarray) -> np.ndarray:
    """The ascending places at which a cell occurs for the first time."""
    order = stable_order(cells)
    return np.sort(order[run_starts(cells[order])])


def _baskets(rows: EventRows) -> np.ndarray:
    """Each row's basket, or -1. Ids that only number the rows of a timed log are no baskets."""
    column = rows.columns.get(BASKET)
    if column is None or (
        isinstance(rows, Events) and len(column.compacted().vocabulary) > _MAX_IDS * len(rows)
    ):
        return np.full(len(rows), -1, np.int32)
    return np.where(column.indices == column.vocabulary.indices([UNTYPED])[0], np.int32(-1), column.indices)


def _hashes(numbers: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """64 well mixed bits for each number and seed, by SplitMix64's steps."""
    bits = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + seeds.astype(
        np.uint64
    )
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits ^ bits >> np.uint64(31)
