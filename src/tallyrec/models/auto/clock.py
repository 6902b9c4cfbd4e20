"""A model's sense of time, and how a log decides it."""

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tallyrec.data.dataset import Dataset, latest_time
from tallyrec.data.events import Events, occurring
from tallyrec.data.horizon import default_horizon
from tallyrec.data.recency import DAY
from tallyrec.data.splits import time_text
from tallyrec.messages import option
from tallyrec.storage.arrays import State

logger = logging.getLogger(__name__)

MIN_HORIZON = 1e-4  # days
MAX_HORIZON = 36_500

_MIN_WINDOW_EVENTS = 50  # by users and of items that have a past
_MAX_TRIED_WINDOWS = 12
_WITHOUT_TIMES = (
    "AutoPF ranks by taste alone. A probability is the chance that the user would have the item "
    "if the log were a quarter larger."
)


@dataclass(frozen=True)
class Clock:
    """Times are seconds since 1970."""

    horizon: float  # days
    window_end: float  # of the window that the coefficients were learned on
    now: float  # the log's latest time, unless only a few events are that late

    @classmethod
    def restore(cls, state: State) -> Self:
        """The clock from its saved fields, checked."""
        clock = cls(state.number("horizon"), state.number("window_end"), state.number("now"))
        if not (MIN_HORIZON <= clock.horizon <= MAX_HORIZON and -1e15 < clock.window_end <= clock.now < 1e15):
            raise ValueError("the clock is out of range")
        return clock


def advanced_clock(clock: Clock, events: Events, wants_new_window: bool) -> Clock | None:
    """The clock of an update, with the same window. None if the coefficients should be learned again.

    That is when they are a horizon old, or when a new window is wanted and the log has one.
    """
    end = _window_end(events, clock.horizon)
    now = max(end or clock.now, clock.now)
    if now - clock.window_end >= clock.horizon * DAY or (wants_new_window and end is not None):
        return None
    _warn_of_later_events(events, now)
    return replace(clock, now=now)


def new_clock(data: Dataset, horizon: float | None) -> Clock | None:
    """Find the window to learn from, and say which it is or why there is none."""
    now = latest_time(data)
    if data.events is None and now is not None:
        logger.warning("The model began without times, so only a fresh fit can use them. %s", _WITHOUT_TIMES)
        return None
    if data.events is None or now is None:
        logger.warning(
            "The data has no times (name their column with %s). %s", option("time"), _WITHOUT_TIMES
        )
        return None
    if data.events.times.min() == data.events.times.max():
        logger.warning("Every event has the same time. %s", _WITHOUT_TIMES)
        return None
    chosen = "" if horizon else f" (chosen from the log; set it with {option('horizon')})"
    horizon = horizon or min(max(default_horizon(data.events), MIN_HORIZON), MAX_HORIZON)
    days = "1 day" if horizon == 1 else f"{horizon:g} days"
    end = _window_end(data.events, horizon)
    if end is None:
        logger.warning(
            "No recent window of %s%s has %d events whose user and item were seen before it. %s",
            *(days, chosen, _MIN_WINDOW_EVENTS, _WITHOUT_TIMES),
        )
        return None
    logger.info(
        "The horizon is %s%s. AutoPF learns from the %s up to %s.", days, chosen, days, time_text(end)
    )
    _warn_of_later_events(data.events, end)
    return Clock(horizon, end, end)


def _warn_of_later_events(events: Events, now: float) -> None:
    if (latest := float(events.times.max())) > now:
        logger.warning(
            "The events after %s, up to %s, are too few to learn from, so the model's now is the first of "
            "those dates. If the later ones are wrong, remove them.",
            *(time_text(now), time_text(latest)),
        )


def _window_end(events: Events, horizon: float) -> float | None:
    """The end of the latest window that has enough to learn from, if one of the last few does."""
    end = float(events.times.max())
    for _ in range(_MAX_TRIED_WINDOWS):
        in_past = events.times <= end - horizon * DAY
        if not in_past.any():
            return None
        window = events.where(~in_past & (events.times <= end))
        known_users = occurring(events.users[in_past], int(events.users.max()) + 1)
        known_items = occurring(events.items[in_past], int(events.items.max()) + 1)
        if np.count_nonzero(known_users[window.users] & known_items[window.items]) >= _MIN_WINDOW_EVENTS:
            return end
        end = float(events.times.max(where=in_past, initial=-np.inf))
    return None
