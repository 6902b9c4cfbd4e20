"""A model's sense of time, which is a function of its events."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tallyrec.data.dataset import Dataset, latest_time
from tallyrec.data.event_rows import run_starts
from tallyrec.data.events import Events, occurring
from tallyrec.data.horizon import default_horizon
from tallyrec.data.present import warn_of_strays
from tallyrec.data.splits import time_text
from tallyrec.data.team import ALONE, Team
from tallyrec.data.trading import TradingTime
from tallyrec.data.traffic import DAY
from tallyrec.messages import option
from tallyrec.storage.arrays import State

logger = logging.getLogger(__name__)

MIN_HORIZON = 1e-4  # days
MAX_HORIZON = 36_500

_MAX_SECONDS = 1e15
_MIN_WINDOW_EVENTS = 50  # by users and of items that have a past
_MAX_TRIED_WINDOWS = 12
_WITHOUT_TIMES = (
    "Outside a visit, AutoPF ranks by taste alone. A probability is then the chance that the user would "
    "have the item if the log were a quarter larger."
)

# Coefficients serve a later window that is within these limits of their own.
_MAX_LAG = 1 / 4  # horizons
_ALLOWED_LAG = 2.5  # days, even if that is more, but never as much as half a horizon
_MAX_WINDOW_CHANGE = 0.1  # of the window's pairs
_MAX_LATE_SHARE = 0.03  # of the events up to its end
_ALLOWED_NOISE = 1.5  # standard deviations of the count, even if that is more


@dataclass(frozen=True)
class Span:
    """The times after ``start`` and up to ``end``, and what the log had there."""

    start: float
    end: float
    n_pairs: int  # within the span, of users and items that were seen before it
    n_events: int  # of the whole log up to its end


@dataclass(frozen=True)
class Clock:
    """Times are seconds since 1970."""

    horizon: float  # days
    now: float  # the log's present
    trading: TradingTime  # in which ages and the window are measured
    window: Span  # that the coefficients were learned on

    @classmethod
    def restore(cls, state: State) -> Self:
        """The clock from its saved fields, checked."""
        saved = state.child("trading")
        turns, idle = (tuple(map(float, saved.entry(name, list))) for name in ("turns", "idle"))
        trading = TradingTime(turns, idle, saved.number("pace"))
        saved = state.child("window")
        counts = (saved.entry(name, int) for name in ("n_pairs", "n_events"))
        window = Span(saved.number("start"), saved.number("end"), *counts)
        clock = cls(state.number("horizon"), state.number("now"), trading, window)
        numbers = np.array([clock.now, window.start, window.end, trading.pace, *turns, *idle])
        is_valid = (
            MIN_HORIZON <= clock.horizon <= MAX_HORIZON
            and (np.abs(numbers) < _MAX_SECONDS).all()
            and trading.pace > 0
            and len(turns) == len(idle) > 0
            and (np.diff(turns) > 0).all()
        )
        if not is_valid:
            raise ValueError("the clock is out of range")
        return clock

    def describe_window(self) -> str:
        """The window's dates, for a message."""
        return f"events after {time_text(self.window.start)}, up to {time_text(self.window.end)}"

    def one_window_earlier(self, events: Events) -> "Clock | None":
        """The clock whose window ends where this one's starts. None if that has too little to learn from."""
        window = _latest_window(events, self.trading, self.horizon, self.window.start)
        return None if window is None else replace(self, window=window)

    def has_a_window_like(self, earlier: "Clock", events: Events) -> bool:
        """Whether coefficients from an ``earlier`` clock's window will do for this one's.

        The window must have moved little and hold about as many pairs, and few ``events`` may have come late.
        """
        old = earlier.window
        lag = abs(float(self.trading.ages(old.end, self.window.end))) / self.trading.pace / DAY
        return (
            self.horizon == earlier.horizon
            and lag < max(_MAX_LAG * self.horizon, min(_ALLOWED_LAG, self.horizon / 2))
            and _is_near(self.window.n_pairs, old.n_pairs, _MAX_WINDOW_CHANGE)
            and _is_near(int(np.count_nonzero(events.times <= old.end)), old.n_events, _MAX_LATE_SHARE)
        )


def new_clock(data: Dataset, horizon: float | None) -> Clock | None:
    """The clock of a log, with the window to learn from. If it has none, say why."""
    events = data.events
    if events is None and latest_time(data) is not None:
        logger.warning("The model began without times, so only a fresh fit can use them. %s", _WITHOUT_TIMES)
        return None
    if events is None:
        logger.warning(
            "The data has no times (name their column with %s). %s", option("time"), _WITHOUT_TIMES
        )
        return None
    if events.times.min() == events.times.max():
        logger.warning("Every event has the same time. %s", _WITHOUT_TIMES)
        return None
    now = events.present
    warn_of_strays(events.times, now, "They do not move the model's now.")
    chosen = "" if horizon else f" (chosen from the log; set it with {option('horizon')})"
    horizon = horizon or min(max(default_horizon(events), MIN_HORIZON), MAX_HORIZON)
    days = "1 day" if horizon == 1 else f"{horizon:g} days"
    trading = TradingTime.of(events, now, horizon)
    window = _latest_window(events, trading, horizon, trading.end_of_full_trade())
    if window is None:
        logger.warning(
            "No recent window of %s%s has %d events whose user and item were seen before it. %s",
            *(days, chosen, _MIN_WINDOW_EVENTS, _WITHOUT_TIMES),
        )
        return None
    logger.info("The horizon is %s%s.", days, chosen)
    return Clock(horizon, now, trading, window)


def _is_near(count: int, earlier_count: int, share: float) -> bool:
    return abs(count - earlier_count) <= max(share * count, _ALLOWED_NOISE * math.sqrt(count))


def _latest_window(events: Events, trading: TradingTime, horizon: float, until: float) -> Span | None:
    """The last horizon up to a time, or else the latest of a few before it that has enough to learn from."""
    times = events.times
    end = float(times.max(where=times <= until, initial=times.min()))
    for _ in range(_MAX_TRIED_WINDOWS):
        start = _horizon_before(end, times, trading, horizon)
        if start is None:
            return None
        span, n_events = counted_span(events, start, end)
        if n_events >= _MIN_WINDOW_EVENTS:
            return span
        end = start
    return None


def counted_span(events: Events, start: float, end: float, team: Team = ALONE) -> tuple[Span, int]:
    """The span between two times, and its number of events whose user and item were seen before it."""
    in_past, is_by_end = events.times <= start, events.times <= end
    window = events.where(~in_past & is_by_end)
    known_users = occurring(events.users[in_past], int(events.users.max()) + 1)
    known_items = team.all_max(occurring(events.items[in_past], int(team.all_max(events.items.max())) + 1))
    window = window.where(known_users[window.users] & known_items[window.items])
    n_pairs = run_starts(np.sort(window.cells(len(known_items)))).sum()
    n_pairs, n_by_end, n_events = team.all_sum([n_pairs, is_by_end.sum(), len(window)]).tolist()
    return Span(start, end, n_pairs, n_by_end), n_events


def _horizon_before(end: float, times: np.ndarray, trading: TradingTime, horizon: float) -> float | None:
    """The one of the ``times`` that is nearest to a horizon before ``end``, if the log goes back so far."""
    earlier = times[times < end]
    overshoots = np.round(trading.ages(earlier, end) - horizon * DAY, 3)
    if not (overshoots >= 0).any():
        return None
    distances = np.abs(overshoots)
    return float(earlier[distances == distances.min()].min())
