"""The newest events, which a model keeps so that an update can tell which of its rows are new."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from tallyrec.data.events import Events
from tallyrec.data.present import present

LONG_AGO = -1e14  # seconds, before any time that is read. It stands for the time of a row that has none
MIN_KEPT = 1_000_000  # events
MAX_KEPT = 10_000_000
_PAIRS_FOR_AN_EVENT = 20  # between those bounds, so that the kept events take a byte a pair
_CHUNK = 1 << 22  # times that are searched at once


@dataclass(frozen=True, eq=False)
class RecentEvents:
    """Every event after the time ``since``, which is `LONG_AGO` if no timed event has been let go."""

    events: Events
    since: float

    @classmethod
    def of(cls, events: Events, n_pairs: int, since: float = LONG_AGO) -> Self:
        """The newest of the events after ``since``, as many as data of ``n_pairs`` keeps."""
        n_kept = max_kept(n_pairs)
        return cls.after(events, max(since, cutoff([events.times], n_kept)))

    @classmethod
    def after(cls, events: Events, since: float) -> Self:
        """All the events after ``since``."""
        is_kept = events.times > since
        return cls(events if is_kept.all() else events.where(is_kept).compacted(), since)

    def present(self, n_users: int) -> float | None:
        """The log's present, or None if it has no times. The users stand in for the events that have gone."""
        events = self.events
        if self.since == LONG_AGO:
            return events.present if events else None
        users = np.concatenate([np.arange(n_users, dtype=np.int32), events.users])
        return present(users, np.concatenate([np.full(n_users, self.since), events.times]))


def max_kept(n_pairs: int) -> int:
    """The most events that data of so many pairs keeps."""
    return min(max(n_pairs // _PAIRS_FOR_AN_EVENT, MIN_KEPT), MAX_KEPT)


def cutoff(times: Iterable[np.ndarray], n_kept: int) -> float:
    """The earliest time after which no more than ``n_kept`` of all the times lie."""
    newest = newest_times(times, n_kept + 1)
    return float(newest.min()) if len(newest) > n_kept else LONG_AGO


def newest_times(times: Iterable[np.ndarray], n: int) -> np.ndarray:
    """The ``n`` latest of all the times, in no order. A long array is never copied whole."""
    newest = np.empty(0)
    for array in times:
        for first in range(0, len(array), _CHUNK):
            newest = np.concatenate([newest, array[first : first + _CHUNK]])
            if len(newest) > n:
                newest.partition(-n)
                newest = newest[-n:]
    return newest
