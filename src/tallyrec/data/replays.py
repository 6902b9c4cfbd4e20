"""Which rows of an update are new to the model. Both sides are `signed_rows` that index the same ids.

Timed rows are compared one by one. Where a side has only sums, a batch that covers all of an earlier one is
taken to repeat it. Any other overlap cannot be measured, and is refused.
"""

import logging
import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from tallyrec.data.event_rows import BASKET
from tallyrec.data.events import Events, current_ratings, occurring, sum_pairs
from tallyrec.data.overlaps import ROUNDING, revised_rows, shared_rows
from tallyrec.data.recent import LONG_AGO
from tallyrec.data.splits import time_text
from tallyrec.errors import DataError
from tallyrec.messages import counted, option

logger = logging.getLogger(__name__)

_MIN_MODEL_PAIRS = 3  # so many of a whole model's are not all repeated by chance
_MIN_BATCH_PAIRS = 10  # nor so many of one batch's, among many batches
_CHANCE_OF_SAME_COUNT = 0.4  # above 1/e, the most at which a true repeat has its pair's very count
_MIN_NOVELTY = 0.8  # of the expected share of new pairs. True days of two shops' logs had at least 0.98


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


def timed_union(old: Events, new: Events, since: float, are_ratings: bool) -> TimedUnion:
    """Count each event once. The ``old`` rows up to the time ``since`` may be sums.

    Of a row whose value has changed, the new rating counts, or else the larger amount.
    """
    in_old, in_new = shared_rows(old, new)
    earlier, later = revised_rows(old, new, in_old, in_new, since, are_ratings)
    if not are_ratings:
        later_is_larger = np.abs(new.values[later]) > np.abs(old.values[earlier])
        in_old[earlier], in_new[later[~later_is_larger]] = True, True
        earlier = earlier[later_is_larger]
    if len(earlier):
        stays = ~occurring(earlier, len(old))
        old, in_old = old.where(stays), in_old[stays]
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
    elif n_doubtful := int(np.count_nonzero(held.at(_cells(early)))):
        raise DataError(
            f"The model keeps its events up to {time_text(since)} UTC only as sums, so it cannot tell "
            f"whether it has {counted(n_doubtful, 'row')} of the new data already. Give only the rows after "
            f"that time, or the whole log, or fit again. If all are new, use {option('allow_replay', True)}."
        )
    return TimedUnion(old, new, since)


def untimed_remainder(old: Events, new: Events, updates: Events | None) -> Events:
    """The ``new`` rows without the earlier batches that they repeat whole. What is left are true repeats.

    A log in which no pair ever repeats has no true repeats, so there every known pair goes.
    ``updates`` has the rows that earlier updates without times added, with each one's number as their time.
    """
    old, compared = old.without(BASKET), new.without(BASKET)
    if compared.columns and len(old.followed_by(compared).distinct()) > len(old.distinct()):
        return new
    held, offered = _Sums.of(old), _Sums.of(new)
    is_set = (old.values > 0).all() and (held.values == 1).all() and (offered.values == 1).all()
    if is_set or offered.repeats(held, _MIN_MODEL_PAIRS):
        left = offered.less(held)
    else:
        left = offered
        for batch in _earlier_batches(held, offered, updates):
            if left.repeats(batch, _MIN_BATCH_PAIRS):
                left = left.less(batch)
        _refuse_likely_overlap(held, left)
    if np.array_equal(left.values, offered.values):
        return new
    logger.warning(
        "The new data has no times, and repeats earlier rows. They count once. If they are new, use %s.",
        option("allow_replay", True),
    )
    cells = _cells(new)
    values = (new.values * (left.at(cells) / offered.at(cells))).astype(np.float32)
    return replace(new, values=values).where(values != 0)


def changed_ratings(old: Events, new: Events, shape: tuple[int, int]) -> Events:
    """The ``new`` rows, which have no times, without those that restate their pair's current rating."""
    if new.without(BASKET).columns:  # which may be new where the rating is not
        return new
    return new.where(_Sums.of(current_ratings(old, shape)).at(_cells(new)) != new.values)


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
    """Refuse sums of which far more equal the model's, or lie within them, than true repeats would."""
    n_pairs = len(offered.cells)
    ratios = held.at(offered.cells) / offered.values
    n_same, n_within = np.count_nonzero(abs(ratios - 1) <= ROUNDING), np.count_nonzero(ratios >= 1 - ROUNDING)
    # Good and Turing's estimate of the chance that a new event is of a new pair.
    novelty = np.count_nonzero(held.values <= 1) / held.values.sum()
    for n_found, usual_share in ((n_same, _CHANCE_OF_SAME_COUNT), (n_within, 1 - _MIN_NOVELTY * novelty)):
        if n_found >= max(_MIN_BATCH_PAIRS, usual_share * n_pairs + 1.5 * math.sqrt(n_pairs)):
            raise DataError(
                f"The model already has {n_found:,} of the {n_pairs:,} new pairs, as if the exports overlap. "
                "Without times it cannot tell old rows from true repeats. Give only the new rows, or the "
                f"whole log, or fit again with times. If all are new, use {option('allow_replay', True)}."
            )


def _columns(rows: Events) -> np.ndarray:
    """Two columns for each item, of which the second is for its returns."""
    return 2 * rows.items + (rows.values < 0)


def _cells(rows: Events) -> np.ndarray:
    return rows.users.astype(np.int64) * 2**32 + _columns(rows)
