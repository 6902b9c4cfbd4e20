"""Cutting a log into a past, and a window after it whose events are to be predicted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallyrec.data.dataset import Dataset, latest_time, without_events
from tallyrec.data.events import Events, occurring, sum_pairs
from tallyrec.data.pairs import Pairs
from tallyrec.data.recency import DAY, weighted
from tallyrec.data.splits import select_events, split_at_random
from tallyrec.io.interactions import Interactions
from tallyrec.models.auto.occasions import Occasions

MIN_WINDOW_EVENTS = 50  # by users and of items that have a past
HELD_OUT_SHARE = 0.2
_MAX_TRIED_WINDOWS = 12


class Window(NamedTuple):
    """A past, and what its users did next with its items."""

    past: Interactions  # without events
    occasions: Occasions | None  # of the past. None if the window is a random hold-out
    taken: Pairs  # numbered as the past is
    active: np.ndarray  # bool, (users,): who had any event in the window


def window_end(events: Events, horizon: float) -> float | None:
    """The end of the latest window that has enough to learn from, if one of the last few does."""
    end = float(events.times.max())
    for _ in range(_MAX_TRIED_WINDOWS):
        in_past = events.times <= end - horizon * DAY
        if not in_past.any():
            return None
        window = events.where(~in_past & (events.times <= end))
        known_users = occurring(events.users[in_past], int(events.users.max()) + 1)
        known_items = occurring(events.items[in_past], int(events.items.max()) + 1)
        if np.count_nonzero(known_users[window.users] & known_items[window.items]) >= MIN_WINDOW_EVENTS:
            return end
        end = float(events.times.max(where=in_past, initial=-np.inf))
    return None


def timed_window(data: Interactions, end: float, horizon: float, half_life: float | None) -> Window:
    """The ``horizon`` days up to ``end``."""
    assert data.events is not None
    in_past = data.events.times <= end - horizon * DAY
    past = select_events(data, in_past)
    now = latest_time(past)
    assert past.events is not None and now is not None
    occasions = Occasions.of(past.events, past.pairs.shape, now, horizon)
    past = without_events(weighted(past, half_life, now))
    later = select_events(data, ~in_past & (data.events.times <= end))
    return Window(past, occasions, *_lined_up(later, past))


def random_window(data: Interactions, seed: int) -> Window | None:
    """Pairs held out at random, for a log that has no window in time. None if there is only one to split."""
    if data.n_pairs < (4 if data.is_graph else 2):
        return None
    past, held_out = split_at_random(replace(data, events=None), HELD_OUT_SHARE, seed)
    return Window(past, None, _lined_up(held_out, past)[0], np.ones(past.n_users, bool))


def _lined_up(later: Dataset, past: Dataset) -> tuple[Pairs, np.ndarray]:
    """The later pairs of the past's users and items, and which of those users have any later pair."""
    user_rows = past.users.indices(later.users.ids)
    users = user_rows[later.pairs.pair_users()]
    items = past.items.indices(later.items.ids)[later.pairs.indices]
    known = (users >= 0) & (items >= 0)
    taken = sum_pairs(users[known], items[known], later.pairs.values[known], past.pairs.shape)
    return taken, occurring(user_rows[user_rows >= 0], past.n_users)
