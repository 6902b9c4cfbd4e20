"""A log's present: the time of its last event, leaving out strays such as an order with a mistyped year."""

import logging
import math

import numpy as np

from tallyrec.data.summary import iso_time
from tallyrec.data.traffic import DAY, HOUR, Traffic
from tallyrec.messages import counted

logger = logging.getLogger(__name__)

_MIN_SHARE = 1 / 30  # of an ordinary period's users, which is enough to move the present by one period
_MAX_GAP_COST = 4  # ordinary periods, which are enough to move it over any gap
_CROWD = 10  # users in an ordinary period, from which on a lone user moves nothing
_MAX_STRAY_SHARE = 1 / 6  # of what all periods earn, so that the last of a few events is no stray


def present(users: np.ndarray, times: np.ndarray) -> float:
    """The latest of the ``times`` that enough of the ``users`` bear out. There must be at least one event.

    Later events are strays. The result is the same for any order of the events, and for any number of rows
    that a user has at one time.
    """
    on_time = times < _end_of_trade(users, times, DAY)
    recent = on_time & (times > times[on_time].max() - DAY)
    users, times = users[recent], times[recent]
    return float(times[times < _end_of_trade(users, times, HOUR)].max())


def beginning(users: np.ndarray, times: np.ndarray) -> float:
    """The earliest of the ``times``, leaving out strays such as a few rows dated 1970."""
    return float(times[-times < _end_of_trade(users, -times, DAY)].min())


def warn_of_strays(times: np.ndarray, now: float, consequence: str) -> None:
    """Name the events that are more than a day after ``now``, since their dates are probably wrong."""
    strays = times[times > now + DAY]
    if len(strays):
        logger.warning(
            "The log's regular events end on %s, and it has %s after that, up to %s. %s",
            *(iso_time(now)[:10], counted(len(strays), "event"), iso_time(strays.max())[:10], consequence),
        )


def _end_of_trade(users: np.ndarray, times: np.ndarray, length: float) -> float:
    """The end of the last period of this ``length`` whose users, with those before, pay for reaching it.

    Each period earns its users, up to an ordinary period's, and the time since the one before costs users.
    Trade ends where the balance is highest. So half an ordinary day carries the present over a closed
    fortnight, and a few users do not carry it over a year.
    """
    traffic = Traffic.of(users, np.floor(times / length))
    usual = traffic.usual_users()
    earned = np.minimum(traffic.n_users - (usual >= _CROWD), usual)
    period_cost = min(_MIN_SHARE * usual, math.sqrt(usual) / 4)  # a large log may fade to a smaller share
    gaps = np.diff(traffic.periods, prepend=traffic.periods[0]) / traffic.usual_gap()
    balance = np.cumsum(earned - np.minimum(gaps * period_cost, _MAX_GAP_COST * usual))
    earliest = np.searchsorted(np.cumsum(earned), (1 - _MAX_STRAY_SHARE) * earned.sum())
    return float(traffic.periods[earliest + balance[earliest:].argmax()] + 1) * length
