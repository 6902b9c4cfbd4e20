"""Trading time, in which the stretches when the whole shop was closed or nearly empty count for little."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tallyrec.data.events import Events
from tallyrec.data.traffic import DAY, HOUR, MINUTE, WEEK, Traffic

_PERIOD_LENGTHS = (MINUTE, HOUR, DAY, WEEK)
_MIN_USERS = 5  # in an ordinary period, for an empty one to be more than chance
_MIN_UNBROKEN = 0.8  # or else the share of periods with events that follow another

_QUIET_SHARE = 1 / 3  # of its ordinary users, below which a period is quiet
_PARTLY_QUIET_SHARE = 2 / 3  # the same at the edge of a quiet stretch, or at the log's end
_OPEN_SHARE = 1 / 10  # of a long median, below which a period says nothing of what is ordinary
_N_PERIODS_FOR_OPEN = 105
_N_PERIODS_FOR_ORDINARY = 35
_N_COMPARED_DAYS = 3
_MAX_ORDINARY = 2  # times the whole log's usual users, so that the weeks after a peak season are not quiet


@dataclass(frozen=True)
class TradingTime:
    """A clock that slows down in quiet periods. With its defaults it is the calendar's.

    Times are seconds since 1970. Between two ``turns`` the clock runs evenly.
    """

    turns: tuple[float, ...] = (0.0,)  # the times at which its speed changes, in ascending order
    idle: tuple[float, ...] = (0.0,)  # the seconds that it has left out by each of them
    pace: float = 1.0  # its speed in ordinary periods, which makes up for regular pauses such as weekends

    @classmethod
    def of(cls, events: Events, now: float, horizon: float) -> Self:
        """The trading time up to ``now``, by which an ordinary ``horizon`` of days lasts as many days.

        A quiet period counts as its share of an ordinary period's users, and an empty one not at all.
        """
        on_time = events.times <= now
        length, traffic = _periods(events.users[on_time], events.times[on_time] - now, horizon * DAY)
        weights = _weights(traffic, length)
        ends = now + length * traffic.periods
        idle_at_ends = length * (traffic.periods - traffic.periods[0] + 1 - np.cumsum(weights))
        idle_at_starts = idle_at_ends - length * (1 - weights)
        starts_a_turn = (weights < 1) | (np.diff(traffic.periods, prepend=-np.inf) > 1)
        ends_a_turn = (weights < 1) | (np.diff(traffic.periods, append=np.inf) > 1)
        turns, firsts = np.unique(
            np.append(ends[starts_a_turn] - length, ends[ends_a_turn]), return_index=True
        )
        idle = np.append(idle_at_starts[starts_a_turn], idle_at_ends[ends_a_turn])[firsts]

        span = max(length, min(horizon * DAY, 7 * max(length, DAY)) // length * length)
        idle_in_spans = np.interp(ends, turns, idle) - np.interp(ends - span, turns, idle)
        pace = span / (span - float(np.median(idle_in_spans[weights == 1])))
        return cls(tuple(turns.tolist()), tuple(idle.tolist()), pace)

    def ages(self, times: np.ndarray | float, now: float) -> np.ndarray:
        """The trading seconds from each of the ``times`` to ``now``."""
        idle = np.interp(now, *self._arrays) - np.interp(times, *self._arrays)
        return np.asarray(self.pace * (now - times - idle))

    def end_of_full_trade(self) -> float:
        """The end of the last period that was not quiet."""
        turns, idle = self._arrays
        is_full = np.append(True, np.isclose(np.diff(idle), 0, atol=1e-3))  # up to each turn
        return float(turns[is_full][-1])

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.turns), np.array(self.idle)


def _periods(users: np.ndarray, offsets: np.ndarray, horizon: float) -> tuple[float, Traffic]:
    """The length of a period, and the traffic. Period 0 ends now, from which the ``offsets`` count.

    A period is the longest unit up to a day that fits in the ``horizon`` of seconds. It is longer where the
    log's times are coarser than that, or where its users are too few to tell a closure from chance.
    """
    shortest = max((each for each in _PERIOD_LENGTHS if each <= min(horizon, DAY)), default=MINUTE)
    for length in _PERIOD_LENGTHS[_PERIOD_LENGTHS.index(shortest) :]:
        traffic = Traffic.of(users, np.ceil(offsets / length))
        n_unbroken = np.count_nonzero(np.diff(traffic.periods) == 1)
        if traffic.usual_users() >= _MIN_USERS or n_unbroken >= _MIN_UNBROKEN * len(traffic.periods):
            break
    if (gap := traffic.usual_gap()) == 1:
        return length, traffic
    return gap * length, Traffic.of(users, np.ceil(offsets / (gap * length)))


def _weights(traffic: Traffic, length: float) -> np.ndarray:
    """How much each period with events counts: 1, or its share of the ordinary users if it is quiet."""
    shares = traffic.n_users / _ordinary_users(traffic, length)
    is_quiet = shares < _QUIET_SHARE
    gaps = np.diff(traffic.periods) > 1
    at_edge = np.append(False, gaps | is_quiet[:-1]) | np.append(gaps | is_quiet[1:], True)
    return np.where(is_quiet | (at_edge & (shares < _PARTLY_QUIET_SHARE)), shares, 1.0)


def _ordinary_users(traffic: Traffic, length: float) -> np.ndarray:
    """The users that each period with events could expect: the median of the last open periods.

    So a lasting fall in traffic becomes ordinary within weeks, and a trickle during a closure only in months.
    """
    n_users = traffic.n_users
    is_open = n_users >= _OPEN_SHARE * _running_median(n_users, _N_PERIODS_FOR_OPEN)
    last_open = np.maximum(np.cumsum(is_open) - 1, 0)
    ordinary = _running_median(n_users[is_open], _N_PERIODS_FOR_ORDINARY)[last_open]
    if length < DAY:  # an hour of the night that is as busy as on other nights is not quiet
        same_times = traffic.periods - DAY / length * np.arange(1, _N_COMPARED_DAYS + 1)[:, None]
        ordinary = np.minimum(ordinary, np.median(np.interp(same_times, *traffic, left=np.inf), axis=0))
    return np.asarray(np.minimum(ordinary, _MAX_ORDINARY * traffic.usual_users()))


def _running_median(counts: np.ndarray, size: int) -> np.ndarray:
    """The median of the ``size`` counts up to each one. Those at the start borrow from the ones after."""
    padded = np.pad(counts, (size - 1, 0), "reflect")
    return np.asarray(np.median(sliding_window_view(padded, size), axis=1))
