"""Running counts of what people take now, and of what follows what. Each event takes constant time."""

import heapq
import threading
from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter

import numpy as np

from tallyrec.data.event_rows import run_starts
from tallyrec.data.traffic import MINUTE
from tallyrec.data.visits import MAX_GAP, Visits
from tallyrec.live.ids import Growing

N_HALF_LIVES = 4  # from `_SHORTEST` to a quarter of the horizon
_SHORTEST = 10 * MINUTE
_NEIGHBOURS_HALF_LIFE = 2  # its place among those
_MAX_HALVINGS = 400  # after which the weights are scaled back
_REACH = 5  # earlier items of a visit, which an item follows
_MAX_VISIT_LINES = 20  # that are remembered, so that an item counts once in a visit
_MAX_NEIGHBOURS = 60  # of one item. A row is cut back to this once it has twice as many
_MAX_SEED_LINES = 30_000
_N_LEADERS = 25  # at each half-life
_ALL_TIME_SHARE = 0.2  # of the recent counts, which is added to them in proportion to all-time popularity
_DAMPING = 0.7  # the power of a change in share, for the weeks ahead

_Neighbours = dict[int, dict[int, float]]


class Traffic:
    """It starts from the model's own last visits. One thread adds to it, and others read `Counts`.

    A weight grows with its event's time, so that older ones need no decay and the order does not matter.
    """

    def __init__(self, visits: Visits | None, degrees: np.ndarray, horizon: float) -> None:
        longest = max(horizon / 4, _SHORTEST)
        self.half_lives = np.geomspace(_SHORTEST, longest, N_HALF_LIVES)
        self.now = -np.inf
        self.lock = threading.Lock()  # for the neighbours
        self.after: _Neighbours = {}
        self.before: _Neighbours = {}
        self._origin = 0.0
        self._weights = Growing(np.zeros((len(degrees), N_HALF_LIVES)))
        self._later_weights = Growing(np.zeros((len(degrees), N_HALF_LIVES)))  # of events that began no visit
        self._first_times = Growing(np.full(len(degrees), -np.inf))
        self._visits: dict[int, list[tuple[int, float]]] = {}  # each user's latest lines
        if visits is not None and visits.is_timed:
            self._seed(visits)
        recent = self._decayed()[:, -1] if self.now > -np.inf else degrees / 10
        self.usual = 1 + _ALL_TIME_SHARE * recent.sum() * degrees / max(degrees.sum(), 1)
        self.at_fit = recent + self.usual
        self._unseeded = recent * (self.now == -np.inf)

    def widen(self, n_items: int) -> None:
        """Make room for new items."""
        n_new = n_items - len(self._first_times.values)
        self._weights.extend(np.zeros((n_new, N_HALF_LIVES)))
        self._later_weights.extend(np.zeros((n_new, N_HALF_LIVES)))
        self._first_times.extend(np.full(n_new, np.inf))

    def add(self, users: np.ndarray, items: np.ndarray, times: np.ndarray) -> None:
        """Count some events, given in order of time."""
        if len(times) == 0:
            return
        with self.lock:
            self._advance(float(times[-1]))
            weights = np.exp2((times[:, None] - self._origin) / self.half_lives)
            is_first, is_later = self._follow(users, items, times, weights[:, _NEIGHBOURS_HALF_LIFE])
        np.add.at(self._weights.values, items[is_first], weights[is_first])
        np.add.at(self._later_weights.values, items[is_later], weights[is_later])
        np.minimum.at(self._first_times.values, items, times)

    def forget(self, users: Sequence[int]) -> None:
        for user in users:
            self._visits.pop(user, None)

    def counts(self) -> "Counts":
        return Counts(
            self,
            self._decayed(),
            self._later_weights.values * self._scales(),
            self._first_times.values,
            self._unseeded,
        )

    def neighbours(self, table: _Neighbours, item: int) -> tuple[np.ndarray, np.ndarray]:
        """One item's row of `after` or `before`, as items and decayed counts."""
        with self.lock:
            row = table.get(item, {})
            items, weights = np.fromiter(row, np.int64, len(row)), np.fromiter(row.values(), float, len(row))
            return items, weights * self._scales()[_NEIGHBOURS_HALF_LIFE]

    def _scales(self) -> np.ndarray:
        return np.asarray(np.exp2(np.minimum(self._origin - self.now, 0) / self.half_lives))

    def _decayed(self) -> np.ndarray:
        return np.asarray(self._weights.values * self._scales())

    def _seed(self, visits: Visits) -> None:
        self.now = self._origin = visits.now
        lines = np.flatnonzero(visits.times <= visits.now)
        ages = visits.now - visits.times[lines]
        is_later = ~run_starts(visits.line_visits)[lines]
        for column, half_life in enumerate(self.half_lives):
            self._weights.values[:, column] = np.bincount(
                visits.items[lines], np.exp2(-ages / half_life), visits.n_items
            )
            self._later_weights.values[:, column] = np.bincount(
                visits.items[lines], is_later * np.exp2(-ages / half_life), visits.n_items
            )
        self._first_times.values[:] = np.inf
        np.minimum.at(self._first_times.values, visits.items, visits.times)
        half_life = self.half_lives[_NEIGHBOURS_HALF_LIFE]
        lines = lines[ages < 5 * half_life]
        lines = lines[np.argsort(visits.times[lines], kind="stable")][-_MAX_SEED_LINES:]
        times = visits.times[lines]
        self._follow(
            visits.line_visits[lines], visits.items[lines], times, np.exp2((times - self.now) / half_life)
        )
        self._visits = {}

    def _advance(self, time: float) -> None:
        """Move the clock, and now and then the origin of the weights."""
        self.now = max(self.now, time)
        if self.now - self._origin < _MAX_HALVINGS * _SHORTEST:
            return
        scales = self._scales()
        self._weights = Growing(self._weights.values * scales)
        self._later_weights = Growing(self._later_weights.values * scales)
        scale = float(scales[_NEIGHBOURS_HALF_LIFE])
        for table in (self.after, self.before):
            for item in list(table):
                table[item] = {
                    other: weight * scale for other, weight in table[item].items() if weight * scale > 1e-3
                }
        self._visits = {
            user: lines for user, lines in self._visits.items() if self.now - lines[-1][1] <= MAX_GAP
        }
        self._origin = self.now

    def _follow(
        self, users: np.ndarray, items: np.ndarray, times: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Join each event to its user's visit. Marks each item's first in it, and those after its start."""
        is_first, is_later = np.ones(len(users), bool), np.zeros(len(users), bool)
        columns = (each.tolist() for each in (users, items, times, weights))
        for row, (user, item, time, weight) in enumerate(zip(*columns, strict=True)):
            lines = self._visits.get(user)
            if lines is None or time - lines[-1][1] > MAX_GAP:
                self._visits[user] = [(item, time)]
            elif time < lines[0][1] - MAX_GAP:  # of an earlier visit
                continue
            elif item in map(itemgetter(0), lines):
                is_first[row] = False
            else:
                is_later[row] = True
                for distance, (other, its_time) in enumerate(lines[: -_REACH - 1 : -1], 1):
                    earlier, later = (other, item) if its_time <= time else (item, other)
                    _count(self.after, earlier, later, weight / distance)
                    _count(self.before, later, earlier, weight / distance)
                lines.insert(len(lines) - (time < lines[-1][1]), (item, time))
                del lines[:-_MAX_VISIT_LINES]
        return is_first, is_later


class Counts:
    """The traffic at one moment."""

    def __init__(
        self,
        traffic: Traffic,
        decayed: np.ndarray,
        later: np.ndarray,
        first_times: np.ndarray,
        unseeded: np.ndarray,
    ) -> None:
        self.traffic = traffic
        self.now = traffic.now
        self.decayed = decayed  # (items, half-lives)
        self.later = later  # the same, of the events that began no visit
        self._first_times = first_times
        self._unseeded = unseeded

    @cached_property
    def totals(self) -> np.ndarray:
        return np.asarray(self.decayed.sum(axis=0))

    @cached_property
    def later_totals(self) -> np.ndarray:
        return np.asarray(self.later.sum(axis=0))

    @cached_property
    def shares_at_fit(self) -> np.ndarray:
        """(items,), with zeros for those that have come since."""
        at_fit = self.traffic.at_fit
        return np.pad(at_fit / max(at_fit.sum(), 1), (0, len(self.decayed) - len(at_fit)))

    @cached_property
    def shares(self) -> np.ndarray:
        """(items,): each one's share of the recent events, smoothed as those at the fit are."""
        usual = self.traffic.usual + self._unseeded
        counts = self.decayed[:, -1] + np.pad(
            usual, (0, len(self.decayed) - len(usual)), constant_values=0.01
        )
        return np.asarray(counts / counts.sum())

    @cached_property
    def lifts(self) -> np.ndarray:
        """For an item of the fit, the factor for its score. For a new one, its share of a user's scores."""
        n_fitted, shares = len(self.traffic.at_fit), self.shares
        lifts = shares.copy()
        lifts[:n_fitted] = (shares[:n_fitted] / self.shares_at_fit[:n_fitted]) ** _DAMPING
        return lifts.astype(np.float32)

    @cached_property
    def leaders(self) -> np.ndarray:
        """The items that lead at any half-life, ascending."""
        n = min(_N_LEADERS, len(self.decayed))
        best = np.argpartition(-self.decayed, n - 1, axis=0)[:n]
        return np.unique(best[np.take_along_axis(self.decayed, best, axis=0) > 0])

    def ages(self, items: np.ndarray) -> np.ndarray:
        """The seconds since each item's first event, up to the longest half-life times 16."""
        oldest = 16 * self.traffic.half_lives[-1]
        ages = np.nan_to_num(self.now - self._first_times[items], nan=oldest, neginf=oldest)
        return np.asarray(np.clip(ages, 0, oldest))


def _count(table: _Neighbours, item: int, other: int, weight: float) -> None:
    row = table.get(item)
    if row is None:
        row = table[item] = {}
    row[other] = row.get(other, 0.0) + weight
    if len(row) > 2 * _MAX_NEIGHBOURS:
        table[item] = dict(heapq.nlargest(_MAX_NEIGHBOURS, row.items(), key=itemgetter(1)))
