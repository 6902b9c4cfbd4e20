"""How many users a log has in each period, however many rows each of them has."""

from typing import NamedTuple, Self

import numpy as np

from tallyrec.data.event_rows import run_starts

MINUTE = 60.0  # seconds
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY


class Traffic(NamedTuple):
    """The periods that have events, in order of time."""

    periods: np.ndarray  # int64: their numbers
    n_users: np.ndarray  # int64: the distinct users of each

    @classmethod
    def of(cls, users: np.ndarray, periods: np.ndarray) -> Self:
        """The traffic of at least one event, from each event's user and the number of its period."""
        n_users = int(users.max()) + 1
        keys = periods.astype(np.int64)
        keys *= n_users
        keys += users
        keys = keys[run_starts(keys)]  # the lines of an order are usually adjacent
        keys.sort()  # np.unique would hash, far more slowly
        return cls(*np.unique(keys[run_starts(keys)] // n_users, return_counts=True))

    def usual_users(self) -> float:
        """The users of an ordinary period."""
        return _median(self.n_users, self.n_users)

    def usual_gap(self) -> float:
        """The periods from one with events to the next: 1 in most logs, and 7 days in a weekly one."""
        return _median(np.diff(self.periods), self.n_users[1:]) if len(self.periods) > 1 else 1.0


def _median(values: np.ndarray, n_users: np.ndarray) -> float:
    """A median over periods. Busy ones count a little more, so that many stray dates do not decide it."""
    return float(np.quantile(values, 0.5, weights=np.log1p(n_users), method="inverted_cdf"))
