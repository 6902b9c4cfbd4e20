"""Cutting a log into a past, and a window after it whose events are to be predicted."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallyrec.data.dataset import Dataset, n_edges, with_ids
from tallyrec.data.events import occurring, sum_pairs
from tallyrec.data.pairs import Pairs
from tallyrec.data.recency import weighted
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.splits import as_of, select_events, split_at_random, split_pairs
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.models.auto.clock import Clock
from tallyrec.models.auto.event_types import EventTypes
from tallyrec.models.auto.settings import AutoSettings
from tallyrec.training.validation import stream_key, uniforms

_HELD_OUT_SHARE = 0.2


class Window(NamedTuple):
    """A past, and what its users did next with its items. Every item of the whole past has events."""

    past: Dataset
    clock: Clock | None  # at the end of the past. None if the window is a random hold-out
    types: EventTypes
    taken: Pairs  # numbered as the past is. With a goal, only its events count
    active: np.ndarray  # bool, (users,): who had any event in the window, of whatever type
    later: Dataset  # the window's own log of the events that count, with its own users and items


def cut_window(
    data: Dataset,
    clock: Clock | None,
    types: EventTypes,
    settings: AutoSettings,
    items: Vocabulary | None = None,
) -> Window | None:
    """The clock's window, or without a clock pairs that are held out at random.

    None if there is only one pair to split. If the data is a sample, ``items`` are those of the whole past.
    """
    goal = types.goal
    if clock is None and n_edges(data) < 2:
        return None
    past, held_out = _split(data, clock, types, settings.seed, is_part=items is not None)
    if items is not None:
        past = with_ids(past, Renumbering.unchanged(past.users), Renumbering.between(past.items, items))
    if clock is None:
        assert held_out is not None
        held_out = goal.alone_in(held_out) if goal else held_out
        return Window(past, None, types, _lined_up(held_out, past)[0], np.ones(past.n_users, bool), held_out)
    assert data.events is not None
    cut = clock.window.start
    later = select_events(data, (data.events.times > cut) & (data.events.times <= clock.window.end))
    taken, active = _lined_up(later, past)
    if goal:
        later = goal.alone_in(later)
        taken, _ = _lined_up(later, past)
    return Window(
        weighted(past, settings.half_life, cut), replace(clock, now=cut), types, taken, active, later
    )


def past_of_block(block: Dataset, clock: Clock | None, types: EventTypes, seed: int) -> Dataset:
    """The past of one block of a sharded log, unweighted, and without ids that have no event."""
    return _split(block, clock, types, seed, is_part=True)[0]


def _split(
    data: Dataset, clock: Clock | None, types: EventTypes, seed: int, is_part: bool
) -> tuple[Dataset, Dataset | None]:
    """The past, and without a clock the held-out pairs. Every part of a sharded log must agree on those."""
    if clock is not None:
        return _past_at(data, clock.window.start, types), None
    data = data if types.goal else replace(data, events=None)
    if is_part:
        return split_pairs(
            data, uniforms(data.pairs, np.array(data.users.ids), stream_key(seed, 8)) < _HELD_OUT_SHARE
        )
    return split_at_random(data, _HELD_OUT_SHARE, seed)


def _past_at(data: Dataset, cut: float, types: EventTypes) -> Dataset:
    """With event types, the rows that undo stay as evidence."""
    assert data.events is not None
    if not types.names:
        return select_events(data, data.events.times <= cut)
    past = as_of(data, cut)
    assert past.events is not None
    return replace(select_events(past, np.ones(len(past.events), bool)), returned=past.returned)


def _lined_up(later: Dataset, past: Dataset) -> tuple[Pairs, np.ndarray]:
    """The later pairs of the past's users and items, and which of those users have any later pair."""
    users = past.users.indices(later.users.ids)[later.pairs.pair_users()]
    items = past.items.indices(later.items.ids)[later.pairs.indices]
    known = (users >= 0) & (items >= 0)
    taken = sum_pairs(users[known], items[known], later.pairs.values[known], past.pairs.shape)
    return taken, occurring(users[users >= 0], past.n_users)


def earlier_windows(
    data: Dataset, clock: Clock, types: EventTypes, settings: AutoSettings
) -> Iterator[Window]:
    """The windows before the clock's, the latest first."""
    assert data.events is not None
    earlier = clock.one_window_earlier(data.events)
    while earlier is not None and (window := cut_window(data, earlier, types, settings)):
        yield window
        earlier = earlier.one_window_earlier(data.events)
