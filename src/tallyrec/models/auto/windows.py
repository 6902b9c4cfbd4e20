"""Cutting a log into a past, and a window after it whose events are to be predicted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallyrec.data.dataset import Dataset, n_edges
from tallyrec.data.events import occurring, sum_pairs
from tallyrec.data.pairs import Pairs
from tallyrec.data.recency import weighted
from tallyrec.data.splits import select_events, split_at_random
from tallyrec.models.auto.clock import Clock
from tallyrec.models.auto.settings import AutoSettings

_HELD_OUT_SHARE = 0.2


class Window(NamedTuple):
    """A past, and what its users did next with its items. Every item of the past has events."""

    past: Dataset
    clock: Clock | None  # at the end of the past. None if the window is a random hold-out
    taken: Pairs  # numbered as the past is
    active: np.ndarray  # bool, (users,): who had any event in the window
    later: Dataset  # the window's own log, with its own users and items


def cut_window(data: Dataset, clock: Clock | None, settings: AutoSettings) -> Window | None:
    """The clock's window, or without a clock pairs that are held out at random.

    None if there is only one pair to split.
    """
    if clock is None:
        if n_edges(data) < 2:
            return None
        past, held_out = split_at_random(replace(data, events=None), _HELD_OUT_SHARE, settings.seed)
        return Window(past, None, _lined_up(held_out, past)[0], np.ones(past.n_users, bool), held_out)
    assert data.events is not None
    cut = clock.window.start
    in_past = data.events.times <= cut
    past = select_events(data, in_past)
    later = select_events(data, ~in_past & (data.events.times <= clock.window.end))
    faded = weighted(past, settings.half_life, cut)
    return Window(faded, replace(clock, now=cut), *_lined_up(later, past), later)


def _lined_up(later: Dataset, past: Dataset) -> tuple[Pairs, np.ndarray]:
    """The later pairs of the past's users and items, and which of those users have any later pair."""
    user_rows = past.users.indices(later.users.ids)
    users = user_rows[later.pairs.pair_users()]
    items = past.items.indices(later.items.ids)[later.pairs.indices]
    known = (users >= 0) & (items >= 0)
    taken = sum_pairs(users[known], items[known], later.pairs.values[known], past.pairs.shape)
    return taken, occurring(user_rows[user_rows >= 0], past.n_users)
