"""Training and test sides of one data set."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from tallyrec.data.events import Events, occurring, renumbered, sum_pairs
from tallyrec.data.interactions import Interactions, as_interactions
from tallyrec.data.pairs import Pairs
from tallyrec.data.wording import counted, option
from tallyrec.errors import DataError, SettingsError


def split(
    data: Any, test: float = 0.2, seed: int = 0, by: str = "random"
) -> tuple[Interactions, Interactions]:
    """Split data into a training and a test side that share no pair.

    Parameters
    ----------
    data
        Interactions, a table or a sparse matrix.
    test
        The share to hold out, between 0 and 1.
    seed
        The same seed gives the same split, whatever the order of the input rows.
    by
        ``"random"`` holds out pairs and ``"user"`` whole users. ``"time"`` holds out the latest events, less
        those of pairs already seen in training; events at one instant stay together.

    Returns
    -------
    train, test
        Each knows only its own users and items.
    """
    if by not in ("random", "time", "user"):
        raise SettingsError(f"{option('by')} must be random, time or user, not {by!r}.")
    if not isinstance(test, Real) or not 0 < test < 1:
        raise SettingsError(f"{option('test')} must be a share between 0 and 1, such as 0.2, not {test!r}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise SettingsError(f"{option('seed')} must be a whole number from 0 up, not {seed!r}.")
    data = as_interactions(data)
    if by == "time":
        return _split_by_time(data, test)
    if by == "random":
        held = _draw(data.n_pairs, test, seed, "pair")
    else:
        degrees = data.pairs.user_degrees()
        degrees = degrees[degrees > 0]
        held = np.repeat(_draw(len(degrees), test, seed, "user"), degrees)
    before = after = None
    if data.events is not None:
        held_events = held[_pair_of_each(data.events, data.pairs)]
        before, after = data.events.where(~held_events), data.events.where(held_events)
    return _side(data, data.pairs.where(~held), before), _side(data, data.pairs.where(held), after)


def _draw(size: int, share: float, seed: int, noun: str) -> np.ndarray:
    """A mask of that share of ``size`` places, leaving at least one on each side."""
    if size < 2:
        raise DataError(f"The data has {counted(size, noun)}, and a split needs at least 2.")
    held = np.zeros(size, bool)
    held[: min(max(round(share * size), 1), size - 1)] = True
    np.random.default_rng(seed).shuffle(held)
    return held


def _split_by_time(data: Interactions, share: float) -> tuple[Interactions, Interactions]:
    events = data.events
    if events is None:
        raise DataError(
            f"A split by time needs times, and the data has none. Name their column with {option('time')}."
        )
    instants, counts = np.unique(events.times, return_counts=True)
    if len(instants) < 2:
        raise DataError("Every event has the same time, so the data cannot be split by time.")
    last = np.abs(np.cumsum(counts[:-1]) - (1 - share) * len(events)).argmin()
    early = events.times <= instants[last]
    pair = _pair_of_each(events, data.pairs)
    fresh = ~occurring(pair[early], data.n_pairs)[pair]
    if not fresh.any():
        raise DataError(
            f"Every pair after the cut was already seen before it, which leaves nothing to test. "
            f"Hold out more with {option('test')}, or split at random."
        )
    train, test = (
        _side(data, sum_pairs(side.users, side.items, side.values, data.pairs.shape), side)
        for side in (events.where(early), events.where(fresh))
    )
    return train, test


def _pair_of_each(events: Events, pairs: Pairs) -> np.ndarray:
    """The place in ``pairs`` to which each event was added."""
    keys = pairs.pair_users().astype(np.int64) * pairs.n_items + pairs.indices
    return np.searchsorted(keys, events.users.astype(np.int64) * pairs.n_items + events.items)


def _side(data: Interactions, pairs: Pairs, events: Events | None) -> Interactions:
    """Part of the data, without the users and items that it has no pair of."""
    users, items = pairs.user_degrees() > 0, occurring(pairs.indices, pairs.n_items)
    indptr = pairs.indptr[np.concatenate([[True], users])]
    compact = Pairs(indptr, renumbered(pairs.indices, items), pairs.values, int(items.sum()))
    if events is not None:
        events = Events(
            renumbered(events.users, users), renumbered(events.items, items), events.values, events.times
        )
    names = None if data.names is None else data.names[items]
    return Interactions(data.users.take(users), data.items.take(items), compact, names, events)
