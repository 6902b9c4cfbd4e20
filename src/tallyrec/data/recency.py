"""Weighting events by their age."""

from dataclasses import replace

import numpy as np

from tallyrec.data.dataset import DatasetT
from tallyrec.data.events import sum_pairs
from tallyrec.data.traffic import DAY
from tallyrec.errors import DataError
from tallyrec.messages import option

_MAX_HALVINGS = 20  # an old pair must stay a pair, for the seen filter
_MIN_VALUE = 1e-30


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


def age_at_weight(shares: np.ndarray, half_life: float) -> np.ndarray:
    """The seconds after which a value has `decayed` to each of these shares of itself."""
    return np.asarray(-np.log2(np.clip(shares, 0.5**_MAX_HALVINGS, 1)) * (half_life * DAY))


def no_times() -> DataError:
    """The refusal of a half-life on data without times."""
    return DataError(
        f"A half-life needs times, and the data has none. Name their column with {option('time')}."
    )
