"""Which rows of an update are new to the model. Both sides are `signed_rows` that index the same ids.

Timed rows are compared one by one. Where a side has only sums, a batch that covers all of an earlier one is
taken to repeat it. Any other overlap cannot be measured, and is refused.
"""

import logging
import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from tallyrec.data.events import Events, sum_pairs
from tallyrec.data.overlaps import ROUNDING, shared_rows
from tallyrec.data.recent import LONG_AGO
from tallyrec.data.splits import time_text
from tallyrec.errors import DataError
from tallyrec.messages import counted, option

logger = logging.getLogger(__name__)

_MIN_MODEL_PAIRS = 3  # so many of a whole model's are not all repeated by chance
_MIN_BATCH_PAIRS = 10  # nor so many of one batch's, among many batches
_CHANCE_OF_SAME_COUNT = 0.4  # above 1/e, the most at which a true repeat has its pair's very count


class TimedUnion(NamedTuple):
    """The rows of both sides that stay, and the time up to which the old ones are sums."""

    old: Events
    new: Events
    since: float


class _Sums(NamedTuple):
    """The sum of each pair's rows. Its returns are summed apart."""

    cells: np.ndarray  # ascending
    values: np.ndarray  # float64, positive

    @classmethod
    def of(cls, rows: Events) -> Self:
        shape = int(rows.users.max(initial=0)) + 1, 2 * int(rows.items.max(initial=0)) + 2
        pairs = sum_pairs(rows.users, _columns(rows), np.abs(rows.values), shape)
        return cls(pairs.cells(2**32), pairs.values.astype(np.float64))

    def at(self, cells: np.ndarray) -> np.ndarray:
        """The sums of these cells, which are 0 for an absent one."""
        places = np.searchsorted(self.cells, cells)
        return np.where(np.append(self.cells, -1)[places] == cells, np.append(self.values, 0)[places], 0)

    def less(self, other: "_Sums") -> "_Sums":
        """What is left of these sums after the ``other``."""
        left = self.values - other.at(self.cells)
        stays = left > ROUNDING * self.values
        return _Sums(self.cells[stays], left[stays])

    def repeats(self, earlier: "_Sums", min_pairs: int) -> bool:
        """Whether these sums equal the ``earlier`` ones, or cover them all and they are not few."""
        if not 0 < len(earlier.cells) <= len(self.cells) or len(earlier.less(self).cells):
            return False
        return len(earlier.cells) >= min_pairs or not len(self.less(earlier).cells)


def timed_union(old: Events, new: Events, since: float) -> TimedUnion:
    """Count each event once. The ``old`` rows up to the time ``since`` may be sums."""
    in_old, in_new = shared_rows(old, new)
    new = new.where(~in_new)
    is_summed = (old.times <= since) & (old.values > 0) & ~in_old
    is_early = (new.values > 0) & (new.times <= since if since > LONG_AGO else True)
    if not (is_summed.any() and is_early.any()):
        return TimedUnion(old, new, since)
    early = new.where(is_early)
    held, offered = _Sums.of(old.where(is_summed)), _Sums.of(early)
    if offered.repeats(held, _MIN_MODEL_PAIRS):  # the whole history again, whose events replace the sums
        return TimedUnion(old.where(~is_summed), new, LONG_AGO)
    if since == LONG_AGO:
        _refuse_likely_overlap(held, offered)
    elif n_doubtful := np.count_nonzero(held.at(_cells(early))):
        raise DataError(
            f"The model keeps its events up to {time_text(since)} UTC only as sums, so it cannot tell "
            f"whether it has {counted(n_doubtful, 'row')} of the new data already. Give only the rows after "
            f"that time, or the whole log, or fit again. If all are new, use {option('allow_replay', True)}."
        )
    return TimedUnion(old, new, since)


def untimed_remainder(old: Events, new: Events, updates: Events | None) -> Events:
    """The ``new`` rows without the earlier batches that they repeat whole. What is left are true repeats.

    ``updates`` has the rows that earlier updates without times added, with each one's number as their time.
    """
    if new.columns and len(old.followed_by(new).distinct()) > len(old.distinct()):
        return new
    held, offered = _Sums.of(old), _Sums.of(new)
    if offered.repeats(held, _MIN_MODEL_PAIRS):
        left = offered.less(held)
    else:
        left = offered
        for batch in _earlier_batches(held, offered, updates):
            if left.repeats(batch, _MIN_BATCH_PAIRS):
                left = left.less(batch)
        _refuse_likely_overlap(held, left)
    if left is offered:
        return new
    logger.warning(
        "The new data has no times, and repeats all of an earlier batch. Those rows count once. If they are "
        "new events, use %s.",
        option("allow_replay", True),
    )
    cells = _cells(new)
    values = (new.values * (left.at(cells) / offered.at(cells))).astype(np.float32)
    return replace(new, values=values).where(values != 0)


def _earlier_batches(held: _Sums, offered: _Sums, updates: Events | None) -> list[_Sums]:
    """The fit's own data, and each update that the ``offered`` sums may repeat."""
    if not updates:
        return []
    _, numbers, sizes = np.unique(updates.times, return_inverse=True, return_counts=True)
    has_all = np.bincount(numbers, offered.at(_cells(updates)) == 0) == 0
    has_all[:-1] &= sizes[:-1] >= _MIN_MODEL_PAIRS  # a row or two are a retry only if they follow at once
    batches = [_Sums.of(updates.where(numbers == number)) for number in np.flatnonzero(has_all)]
    return [held.less(_Sums.of(updates)), *batches]


def _refuse_likely_overlap(held: _Sums, offered: _Sums) -> None:
    """Refuse sums of which far more are exactly the model's than true repeats would be."""
    n_pairs = len(offered.cells)
    n_same = int(np.isclose(held.at(offered.cells), offered.values, rtol=ROUNDING, atol=0).sum())
    if n_same >= max(_MIN_BATCH_PAIRS, _CHANCE_OF_SAME_COUNT * n_pairs + 1.5 * math.sqrt(n_pairs)):
        raise DataError(
            f"The model already has {n_same:,} of the {n_pairs:,} new pairs, with the very same counts. "
            "Without times it cannot tell rows that it has taken from true repeats. Give only the new rows, "
            f"or the whole log, or fit again with times. If all are new, use {option('allow_replay', True)}."
        )


def _columns(rows: Events) -> np.ndarray:
    """Two columns for each item, of which the second is for its returns."""
    return 2 * rows.items + (rows.values < 0)


def _cells(rows: Events) -> np.ndarray:
    return rows.users.astype(np.int64) * 2**32 + _columns(rows)
