"""The counts that a model learns from: weighted by recency, and joined with newer events."""

import logging
from dataclasses import replace

import numpy as np

from tallyrec.data.events import sum_pairs
from tallyrec.data.interactions import Interactions
from tallyrec.data.rows import MAX_VALUE
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.data.wording import counted, option
from tallyrec.errors import DataError, LimitError
from tallyrec.models.answers import asked_ids
from tallyrec.models.fitted import Fitted

logger = logging.getLogger(__name__)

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
        raise DataError(
            f"A half-life needs times, and the data has none. Name their column with {option('time')}."
        )
    events = data.events
    values = _aged(events.values, now - events.times, half_life)
    return replace(data, pairs=sum_pairs(events.users, events.items, values, data.pairs.shape))


def merged(state: Fitted, new: Interactions) -> tuple[Interactions, float | None]:
    """A model's counts plus newer ones, and the time of the latest event in either."""
    old, half_life = state.data, state.settings["half_life"]
    now = max((time for time in (state.latest_time, latest_time(new)) if time is not None), default=None)
    new, old_values = weighted(new, half_life, now), old.pairs.values
    if half_life is not None and now is not None and state.latest_time is not None:
        old_values = _aged(old_values, now - state.latest_time, half_life)
    if (
        new.events
        and state.latest_time is not None
        and (early := np.sum(new.events.times < state.latest_time))
    ):
        logger.warning(
            "%s came before the latest that the model has seen. Any that it already has now count twice.",
            counted(int(early), "new event"),
        )
    users, items = _joined(old.users, new.users), _joined(old.items, new.items)
    rows = [users.indices(part.users.ids).astype(np.int32)[part.pairs.pair_users()] for part in (old, new)]
    columns = [items.indices(part.items.ids).astype(np.int32) for part in (old, new)]
    pairs = sum_pairs(
        np.concatenate(rows),
        np.concatenate([columns[0][old.pairs.indices], columns[1][new.pairs.indices]]),
        np.concatenate([old_values, new.pairs.values]),
        (len(users), len(items)),
    )
    if pairs.values.max() > MAX_VALUE:
        raise LimitError(f"A pair's counts would add up to more than the limit of {MAX_VALUE:g}.")
    names = None if old.names is None and new.names is None else np.array(items.texts())
    for part, places in zip((old, new), columns, strict=True):
        if names is not None and part.names is not None:
            named = part.names != part.items.texts()
            names[places[named]] = part.names[named]
    return Interactions(users, items, pairs, names), now


def _aged(values: np.ndarray, seconds: np.ndarray | float, half_life: float) -> np.ndarray:
    halvings = np.minimum(seconds / (half_life * _DAY), _MOST_HALVINGS)
    return np.maximum(values * 0.5**halvings, _LEAST_VALUE).astype(np.float32)


def _joined(old: Vocabulary, new: Vocabulary) -> Vocabulary:
    """Integer ids stay integers when the new ones are the same kind of number, read as text."""
    return old.union(Vocabulary.of(asked_ids(old, new.ids, old.indices(new.ids))))
