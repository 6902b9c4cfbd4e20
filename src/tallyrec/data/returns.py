"""Returns set against purchases.

A row with a negative value takes that much back from the latest rows of its user, item and action that are
no later than itself. What it cannot take back is lost: it returned something bought before the log began.
"""

import numpy as np

from tallyrec.data.actions import meaning_of
from tallyrec.data.event_rows import EVENT_TYPE, run_starts
from tallyrec.data.events import Events, occurring
from tallyrec.numerics.sorting import lexsort

_CHUNK = 1 << 20  # rows looked up at a time
_ROUNDING = 2.0**-23  # the share of an amount that float32 values may be off by


def settled(rows: Events) -> tuple[Events, np.ndarray]:
    """The events that stand, and a mask of the ``rows`` of the pairs that have a return.

    Neither depends on the order of the rows. Rows without times all have the same time.
    """
    is_open = of_returned_pairs(rows.users, rows.items, rows.values)
    if not is_open.any():
        return rows, is_open
    values = rows.values.copy()
    values[is_open] = remaining(rows.where(is_open))
    events = Events(rows.users, rows.items, values, rows.times, columns=rows.columns)
    return events.where(values > 0).compacted(), is_open


def of_returned_pairs(users: np.ndarray, items: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Mark the rows of the pairs that have a negative value."""
    marks = np.zeros(len(values), bool)
    if values.min(initial=0) >= 0:
        return marks
    returns = np.flatnonzero(values < 0)
    cells = np.sort(_cells(users[returns], items[returns]))
    # A search is slow, so a table of hashes first rules out most rows.
    n_slots = 16 * len(cells) + 1
    is_taken = occurring(cells % n_slots, n_slots)
    for first in range(0, len(values), _CHUNK):
        wanted = _cells(users[first : first + _CHUNK], items[first : first + _CHUNK])
        rows = np.flatnonzero(is_taken[wanted % n_slots])
        nearest = np.minimum(np.searchsorted(cells, wanted[rows]), len(cells) - 1)
        marks[first + rows] = cells[nearest] == wanted[rows]
    return marks


def remaining(rows: Events) -> np.ndarray:
    """What is left of each row's value after the returns, which is 0 for a return itself."""
    groups = (actions_of(rows), _cells(rows.users, rows.items))
    labels = [rows.columns[name].indices for name in sorted(rows.columns)]
    # The latest come first, and at one time the returns come before the purchases.
    order = lexsort((*labels, rows.values, -rows.times, *groups))
    values = rows.values[order].astype(np.float64)
    places = np.arange(len(rows))
    is_first = run_starts(*(key[order] for key in groups))
    depths = places - np.maximum.accumulate(np.where(is_first, places, 0))
    owed = _owed_before(values, depths)
    left = values - owed
    noise = _ROUNDING * _accumulated(np.add, np.maximum(-values, 0), depths)
    left[left <= np.where(owed > 0, noise, 0)] = 0
    result = np.empty(len(rows), np.float32)
    result[order] = left
    return result


def _cells(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """One number for each pair."""
    return (users.astype(np.int64) << 31) + items


def actions_of(rows: Events) -> np.ndarray:
    """Each row's `Action`."""
    types = rows.columns.get(EVENT_TYPE)
    if types is None:
        return np.zeros(len(rows), np.int8)
    return np.array([meaning_of(name).action for name in types.vocabulary.texts()], np.int8)[types.indices]


def _owed_before(values: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The amount that the returns above each row of a run have yet to take back.

    After a row, owed = max(0, owed - value). That is the height of the run's sum of -values above its lowest
    point so far. Both are taken within each run, so that one pair's large amounts never round another's.
    """
    sums = _accumulated(np.add, -values, depths)
    owed = sums - np.minimum(_accumulated(np.minimum, sums.copy(), depths), 0)
    return np.where(depths == 0, 0, np.roll(owed, 1))


def _accumulated(combine: np.ufunc, numbers: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """``combine.accumulate`` within each run, in place, by doubling. ``depths`` are places in the runs."""
    step = 1
    rows = np.flatnonzero(depths)
    while len(rows):
        numbers[rows] = combine(numbers[rows - step], numbers[rows])
        step *= 2
        rows = rows[depths[rows] >= step]
    return numbers
