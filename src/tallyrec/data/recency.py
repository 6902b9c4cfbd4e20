"""Weighting events by their age."""

from dataclasses import replace

import numpy as np

from tallyrec.data.events import sum_pairs
from tallyrec.data.interactions import Interactions
from tallyrec.data.wording import option
from tallyrec.errors import DataError

NO_TIMES = f"A half-life needs times, and the data has none. Name their column with {option('time')}."
_DAY = 86400.0
_MOST_HALVINGS = 20  # an old pair must stay a pair, for the seen filter
_LEAST_VALUE = 1e-30


def latest_time(data: Interactions) -> float | None:
    return float(data.events.times.max()) if data.events else None


def weighted(data: Interactions, half_life: float | None, now: float | None) -> Interactions:
    """Each event counted half as much for every ``half_life`` days before ``now``."""
    if half_life is None:
        return data
    if data.events is None or now is None:
        raise DataError(NO_TIMES)
    events = data.events
    values = aged(events.values, now - events.times, half_life)
    return replace(data, pairs=sum_pairs(events.users, events.items, values, data.pairs.shape))


def aged(values: np.ndarray, seconds: np.ndarray | float, half_life: float) -> np.ndarray:
    halvings = np.minimum(seconds / (half_life * _DAY), _MOST_HALVINGS)
    return np.maximum(values * 0.5**halvings, _LEAST_VALUE).astype(np.float32)
