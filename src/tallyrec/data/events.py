"""Rows of a log as arrays, and their sum into pairs."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from tallyrec.data.event_rows import EventRows
from tallyrec.data.pairs import Pairs
from tallyrec.data.present import present
from tallyrec.data.values import rated_pairs
from tallyrec.errors import LimitError
from tallyrec.messages import shown
from tallyrec.numerics.thread_limit import allowed_threads

MAX_VALUE = 1e12  # of one pair; sums of many such stay far inside float32
_BLOCK_ROWS = 1 << 21  # rows summed at a time, which bounds the float64 copies
_MAX_BLOCKS = 250  # so that a block's number fits a byte
_MAX_BLOCKS_AT_ONCE = 2  # each holds its own copies


@dataclass(frozen=True, eq=False)
class Events(EventRows):
    """Timed rows before summing, in the order they were read."""

    values: np.ndarray  # float32. Positive, except where returns are among the rows
    times: np.ndarray  # float64 seconds since 1970, UTC

    def arrays(self) -> dict[str, np.ndarray]:
        return {"users": self.users, "items": self.items, "values": self.values, "times": self.times}

    def take(self, users: np.ndarray) -> "Events":
        """The events of the given users, who are numbered by their places in ``users``."""
        indptr, order = self._by_user
        last = len(indptr) - 1
        starts = indptr[np.minimum(users, last)]
        lengths = indptr[np.minimum(users + 1, last)] - starts
        rows = np.repeat(np.arange(len(users), dtype=np.int32), lengths)
        places = order[(starts + lengths - np.cumsum(lengths))[rows] + np.arange(len(rows))]
        columns = {name: column.where(places) for name, column in self.columns.items()}
        return Events(rows, self.items[places], self.values[places], self.times[places], columns=columns)

    @cached_property
    def present(self) -> float:
        """The time of the last event that is no stray. There must be an event."""
        return present(self.users, self.times)

    @cached_property
    def _by_user(self) -> tuple[np.ndarray, np.ndarray]:
        """Each user's offset into the second array, which has the events' places in order of user."""
        return np.append(0, np.cumsum(np.bincount(self.users))), np.argsort(self.users, kind="stable")


def sum_pairs(users: np.ndarray, items: np.ndarray, values: np.ndarray, shape: tuple[int, int]) -> Pairs:
    """Sum the rows of each pair in float64. The three arrays have one entry for each row."""
    if len(users) == 0:
        return Pairs.empty(*shape)
    if len(users) <= _BLOCK_ROWS:
        return Pairs.from_triples(users, items, values, shape)
    return _sum_in_blocks(users, items, values, shape)


def _sum_in_blocks(users: np.ndarray, items: np.ndarray, values: np.ndarray, shape: tuple[int, int]) -> Pairs:
    """`sum_pairs` for a block of consecutive users at a time, written straight into the result."""
    n_users, n_items = shape
    edges = _block_edges(users, n_users)
    user_spans = list(pairwise(edges.tolist()))
    block_of_row = np.repeat(np.arange(len(user_spans), dtype=np.uint8), np.diff(edges))[users]

    def sum_block(number: int) -> Pairs:
        first, stop = user_spans[number]
        rows = np.flatnonzero(block_of_row == number)
        return Pairs.from_triples(users[rows] - first, items[rows], values[rows], (stop - first, n_items))

    indptr = np.zeros(n_users + 1, np.int64)
    indices = np.empty(len(users), np.int32)
    sums = np.empty(len(users), np.float32)
    with ThreadPoolExecutor(min(allowed_threads(), _MAX_BLOCKS_AT_ONCE)) as pool:
        blocks = pool.map(sum_block, range(len(user_spans)))
        for (first, stop), block in zip(user_spans, blocks, strict=True):
            indptr[first : stop + 1] = indptr[first] + block.indptr
            span = slice(indptr[first], indptr[stop])
            indices[span] = block.indices
            sums[span] = block.values
    indices.resize(indptr[-1], refcheck=False)
    sums.resize(indptr[-1], refcheck=False)
    return Pairs(indptr, indices, sums, n_items)


def _block_edges(users: np.ndarray, n_users: int) -> np.ndarray:
    """The first user of each block, and then ``n_users``. Blocks hold about equally many rows."""
    rows_before = np.zeros(n_users + 1, np.int64)
    np.add.at(rows_before[1:], users, 1)
    np.cumsum(rows_before, out=rows_before)
    first_rows = np.arange(0, len(users), max(_BLOCK_ROWS, len(users) // _MAX_BLOCKS))
    return np.unique([*np.searchsorted(rows_before, first_rows), n_users])


def places_in(pairs: Pairs, rows: EventRows) -> np.ndarray:
    """The place in ``pairs`` to which each row was added."""
    return np.searchsorted(pairs.cells(pairs.n_items), rows.cells(pairs.n_items))


def current_ratings(ratings: Events, shape: tuple[int, int]) -> Events:
    """One event for each pair: its `rated_pairs` rating, at the time of its latest row."""
    pairs = rated_pairs(ratings.users, ratings.items, ratings.values, shape, ratings.times)
    times = np.full(pairs.n_pairs, -np.inf)
    np.maximum.at(times, places_in(pairs, ratings), ratings.times)
    return Events(pairs.pair_users(), pairs.indices, pairs.values, times)


def check_sums(pairs: Pairs, user_ids: np.ndarray, item_ids: np.ndarray, origin: str) -> None:
    """Refuse a pair whose sum is above `MAX_VALUE`."""
    if pairs.n_pairs and pairs.values.max() > MAX_VALUE:
        largest = int(pairs.values.argmax())
        user = user_ids[np.searchsorted(pairs.indptr, largest, side="right") - 1]
        item = item_ids[pairs.indices[largest]]
        raise LimitError(
            f"{origin}: the counts of user {shown(user)} and item {shown(item)} "
            f"add up to {pairs.values[largest]:g}, above the limit of {MAX_VALUE:g}. Use a larger unit."
        )


def occurring(indices: np.ndarray, size: int) -> np.ndarray:
    """A mask of the numbers below ``size`` that are in ``indices``."""
    mask = np.zeros(size, bool)
    mask[indices] = True
    return mask


def renumbered(indices: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """What ``indices`` become when only the rows marked in ``kept`` remain."""
    if kept.all():
        return indices
    new_indices = np.cumsum(kept, dtype=np.int32) - 1
    return new_indices[indices]
