"""Who took what and how long ago. An *occasion* is a user, an item and a day, however many rows they have."""

from typing import NamedTuple

import numpy as np

from tallyrec.data.events import Events
from tallyrec.data.pairs import Pairs
from tallyrec.data.recency import DAY
from tallyrec.errors import LimitError
from tallyrec.models.auto.kernels import occasions as kernels
from tallyrec.numerics.threads import spans

# A user, an item and an age are sorted as one 64-bit key.
_AGE_BITS = 20
MAX_CELLS = 2 ** (64 - _AGE_BITS)
_TICKS = 1024  # in a horizon, so that ages end at 1024 horizons
_BLOCK_EVENTS = 2**20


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
    def of(cls, events: Events, shape: tuple[int, int], now: float, horizon: float) -> "Occasions":
        """The occasions as of ``now``, or as of a user's own latest event where that is later.

        If the ``horizon`` is under four days, an occasion spans a quarter of it and not a day.
        """
        n_users, n_items = shape
        require_supported(shape)
        keys = _sorted_keys(events, shape, now, horizon)
        ticks = keys.astype(np.uint32) & np.uint32(2**_AGE_BITS - 1)
        keys >>= np.uint64(_AGE_BITS)
        days = ticks // np.uint32(max(1, round(_TICKS * min(1 / horizon, 0.25))))
        is_first = np.ones(len(keys), bool)
        is_first[1:] = (keys[1:] != keys[:-1]) | (days[1:] != days[:-1])
        cells = keys[is_first].view(np.int64)
        del keys, days
        indptr = np.searchsorted(cells, np.arange(n_users + 1) * n_items)
        cells %= n_items
        return cls(indptr, cells.astype(np.int32), ticks[is_first].astype(np.float32) / _TICKS)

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


def _sorted_keys(events: Events, shape: tuple[int, int], now: float, horizon: float) -> np.ndarray:
    clocks = np.full(shape[0], now)
    if events.times.max(initial=now) > now:
        np.maximum.at(clocks, events.users, events.times)
    keys = np.empty(len(events), np.uint64)
    for first, stop in spans(len(events), _BLOCK_EVENTS):
        users = events.users[first:stop]
        ticks = (clocks[users] - events.times[first:stop]) * (_TICKS / (horizon * DAY))
        cells = users.astype(np.uint64) * np.uint64(shape[1]) + events.items[first:stop].astype(np.uint64)
        ages = np.minimum(ticks, 2**_AGE_BITS - 1).astype(np.uint64)
        keys[first:stop] = cells << np.uint64(_AGE_BITS) | ages
    keys.sort()
    return keys
