"""Weighting events by their age."""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np

from tallyrec.data.batches import day_numbers
from tallyrec.data.dataset import Dataset, DatasetT
from tallyrec.data.events import sum_pairs
from tallyrec.errors import DataError
from tallyrec.messages import counted, option

logger = logging.getLogger(__name__)

DAY = 86400.0  # seconds
_MAX_HALVINGS = 20  # an old pair must stay a pair, for the seen filter
_MIN_VALUE = 1e-30
_LEAP_HALVINGS = 3  # a gap in the dates is worth a warning from so many half-lives on
_LEAP_DAYS = (7, 30)  # if it is also this long: the first if it uses up every halving, or else the second
_LATE_SHARE = 0.25  # the most of a fit's events that can be strays


def weighted(data: DatasetT, half_life: float | None, now: float | None) -> DatasetT:
    """The data with each event counted half as much for every ``half_life`` days before ``now``."""
    if half_life is None:
        return data
    if data.events is None or now is None:
        raise no_times()
    events = data.events
    values = decayed(events.values, now - events.times, half_life)
    return replace(data, pairs=sum_pairs(events.users, events.items, values, data.pairs.shape))


def decayed(values: np.ndarray, seconds: np.ndarray | float, half_life: float) -> np.ndarray:
    """Values as they weigh so many ``seconds`` later. Those that are yet to come weigh in full."""
    halvings = np.clip(seconds / (half_life * DAY), 0, _MAX_HALVINGS)
    return np.maximum(values * 0.5**halvings, _MIN_VALUE).astype(np.float32)


def aged(data: Dataset, seconds: float, half_life: float) -> np.ndarray:
    """The weighted values of pairs, so many ``seconds`` later. Earlier halvings count towards the limit."""
    floors = np.minimum(unweighted_values(data) * np.float32(0.5**_MAX_HALVINGS), data.pairs.values)
    values = data.pairs.values * 0.5 ** (seconds / (half_life * DAY))
    return np.maximum(values, np.maximum(floors, _MIN_VALUE)).astype(np.float32)


def unweighted_values(data: Dataset) -> np.ndarray:
    """Each pair's count before the half-life. Where that was not kept, its weight, but at least 1."""
    return np.maximum(data.pairs.values, 1) if data.unweighted is None else data.unweighted.values


def events_by_day(times: np.ndarray) -> Counter[int]:
    """The number of events on each UTC day."""
    days, counts = np.unique(day_numbers(times), return_counts=True)
    return Counter(dict(zip(days.tolist(), counts.tolist(), strict=True)))


def warn_of_leap(by_day: Counter[int], half_life: float, since: float | None = None) -> None:
    """Warn if the last events come so long after the rest, as a mistyped year does, that the rest fade away.

    In an update, ``since`` is the latest time of the model's own events.
    """
    days = np.array(sorted(by_day))
    counts = np.array([by_day[day] for day in days])
    if since is None:
        start = days[np.searchsorted(np.cumsum(counts), (1 - _LATE_SHARE) * counts.sum() - 1)]
    else:
        start = int(since // DAY)
    edges = np.append(start, days[days > start])
    gaps = np.diff(edges)
    min_gap = max(_LEAP_HALVINGS * half_life, np.clip(_MAX_HALVINGS * half_life, *_LEAP_DAYS))
    if not (gaps >= min_gap).any():
        return
    leap = int(gaps.argmax())
    before, after, last = edges[[leap, leap + 1, -1]].astype("datetime64[D]")
    logger.warning(
        "The dates leap from %s to %s, with %s after the leap%s. With this half-life, every earlier "
        "event keeps at most %.2g of its weight. If a date is a mistake, correct it and start again.",
        before,
        after,
        counted(int(counts[days > edges[leap]].sum()), "event"),
        "" if last == after else f", up to {last}",
        0.5 ** min((edges[-1] - edges[leap]) / half_life, _MAX_HALVINGS),
    )


def no_times() -> DataError:
    """The refusal of a half-life on data without times."""
    return DataError(
        f"A half-life needs times, and the data has none. Name their column with {option('time')}."
    )
