"""Who took what and how long ago. An *occasion* is a user, an item and a day, however many rows they have."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tallyrec.data.event_rows import run_starts
from tallyrec.data.events import Events, occurring
from tallyrec.data.pairs import Pairs
from tallyrec.data.trading import TradingTime
from tallyrec.data.traffic import DAY
from tallyrec.errors import LimitError
from tallyrec.models.auto.kernels import occasions as kernels
from tallyrec.numerics.threads import spans

# A user, an item and an age are sorted as one 64-bit key.
_AGE_BITS = 20
_MAX_AGE = 2**_AGE_BITS - 1
MAX_CELLS = 2 ** (64 - _AGE_BITS)
_TICKS = 1024  # in a horizon, so that ages end at 1024 horizons
N_HORIZONS = (_MAX_AGE + 1) // _TICKS
_BLOCK_EVENTS = 2**20
_CALENDAR = TradingTime()


class Occasions(NamedTuple):
    """A row for each user, sorted by item and then by age."""

    indptr: np.ndarray  # int64, (users + 1,)
    items: np.ndarray  # int32, (occasions,)
    ages: np.ndarray  # float32, (occasions,), in horizons

    @classmethod
    def at_once(cls, pairs: Pairs) -> "Occasions":
        """One occasion for each pair, all of them now."""
        return cls(pairs.indptr, pairs.indices, np.zeros(pairs.n_pairs, np.float32))

    @classmethod
    def of(
        cls,
        events: Events,
        shape: tuple[int, int],
        now: float,
        horizon: float,
        trading: TradingTime = _CALENDAR,
    ) -> "Occasions":
        """The occasions as of ``now``, or as of a user's own latest event where that is later.

        Days are those of UTC. If the ``horizon`` is under four days, an occasion spans a quarter of it.
        For a user with an event by ``now``, all later time counts as at most one horizon: the model has not
        seen that time, and the date may be wrong.
        """
        return cls.with_first_events(events, shape, now, horizon, trading)[0]

    @classmethod
    def with_first_events(
        cls, events: Events, shape: tuple[int, int], now: float, horizon: float, trading: TradingTime
    ) -> tuple["Occasions", np.ndarray]:
        """The same, and a mark on the first event of each among the events in their order."""
        n_users, n_items = shape
        require_supported(shape)
        length = horizon * DAY
        period = min(DAY, length / 4)
        is_later = events.times > now
        latest = np.full(n_users, now)
        np.maximum.at(latest, events.users[is_later], events.times[is_later])
        longest_waits = np.where(occurring(events.users[~is_later], n_users), length, np.inf)

        def periods_back(users: np.ndarray, times: np.ndarray) -> np.ndarray:
            return np.floor(latest[users] / period) - np.floor(times / period)

        def ticks_back(users: np.ndarray, times: np.ndarray) -> np.ndarray:
            waits = np.minimum(latest[users] - np.maximum(times, now), longest_waits[users])
            return (trading.ages(np.minimum(times, now), now) + waits) * (_TICKS / length)

        # Both kinds of key put a pair's events in the same order, so the marks of one select from the other.
        is_first = run_starts(_sorted_keys(events, n_items, periods_back))
        keys = _sorted_keys(events, n_items, ticks_back)[is_first]
        ages = (keys & np.uint64(_MAX_AGE)).astype(np.float32) / _TICKS
        keys >>= np.uint64(_AGE_BITS)
        cells = keys.view(np.int64)
        indptr = np.searchsorted(cells, np.arange(n_users + 1) * n_items)
        cells %= n_items
        return cls(indptr, cells.astype(np.int32), ages), is_first

    def take(self, users: np.ndarray) -> "Occasions":
        """The given rows, in the given order."""
        rows = Pairs(*self, 0).take(users)
        return Occasions(*rows.compressed())

    def decayed(self, pairs: Pairs, half_life: float, from_latest: bool = False) -> Pairs:
        """The ``pairs`` with log(1 + their decayed number of occasions) as values.

        With ``from_latest``, the decay counts from each user's latest occasion and not from now.
        """
        counts = np.empty(pairs.n_pairs, np.float32)
        kernels.decayed_counts(*self, half_life, from_latest, counts)
        return pairs.with_values(np.log1p(counts, out=counts))


def require_supported(shape: tuple[int, int]) -> None:
    """Refuse more users and items than a key can number."""
    if shape[0] * shape[1] > MAX_CELLS:
        raise LimitError(
            f"AutoPF takes at most {MAX_CELLS:.2g} users times items, not {shape[0]:,} times {shape[1]:,}."
        )


def _sorted_keys(
    events: Events, n_items: int, ages_of: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """A key for each event, of its pair and then of the age that ``ages_of`` gives for its user and time."""
    keys = np.empty(len(events), np.uint64)
    for first, stop in spans(len(events), _BLOCK_EVENTS):
        users = events.users[first:stop]
        cells = users.astype(np.uint64) * np.uint64(n_items) + events.items[first:stop].astype(np.uint64)
        ages = np.clip(ages_of(users, events.times[first:stop]), 0, _MAX_AGE).astype(np.uint64)
        keys[first:stop] = cells << np.uint64(_AGE_BITS) | ages
    keys.sort()
    return keys
