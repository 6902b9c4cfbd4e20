"""Each user's best items, in memory that does not grow with users times items."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.numerics import top
from tallyrec.numerics.layout import aligned_zeros
from tallyrec.numerics.sorting import lexsort
from tallyrec.numerics.threads import Threads, spans, stop_if_abandoned

_CACHED_FLOATS = 2**16  # item factors offered to a block of users at a time: 256 kB
_MAX_FLOATS = 2**26


class Lists(NamedTuple):
    """Ranked lists, both (users, n). An empty place holds item -1."""

    items: np.ndarray
    scores: np.ndarray

    @classmethod
    def empty(cls, n_users: int, n: int) -> "Lists":
        return cls(np.full((n_users, n), -1, np.int32), np.full((n_users, n), -np.inf, np.float32))

    def filled(self, offset: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The rows and places that hold an item, from the place ``offset`` on."""
        offset = min(offset, self.items.shape[1])
        rows, places = (self.items[:, offset:] >= 0).nonzero()
        return rows, places + offset

    @classmethod
    def stacked(cls, parts: "list[Lists]") -> "Lists":
        """The lists of several blocks of users, one after another."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.items for part in parts]), np.concatenate([part.scores for part in parts])
        )


class ItemIndex:
    """Item factors arranged for exact inner-product search. ``allowed`` holds ascending item indices."""

    def __init__(self, factors: np.ndarray, allowed: np.ndarray | None = None) -> None:
        self.labels = np.arange(len(factors), dtype=np.int32) if allowed is None else allowed.astype(np.int32)
        chosen = factors if allowed is None else factors[allowed]
        n_full, rest = divmod(len(chosen), top.TILE)
        n_factors = factors.shape[1]
        self.tiles = aligned_zeros(n_full + (rest > 0), n_factors, top.TILE)
        by_item = self.tiles.transpose(0, 2, 1)
        by_item[:n_full] = chosen[: n_full * top.TILE].reshape(n_full, top.TILE, n_factors)
        by_item[n_full:, :rest] = chosen[n_full * top.TILE :]

    def products(self, users: np.ndarray) -> np.ndarray:
        """(users, items): every inner product."""
        rows = np.empty((len(users), len(self.labels)), np.float32)
        scratch = np.empty((top.TEAM, top.TILE), np.float32)
        top.all_products(np.ascontiguousarray(users, np.float32), self.tiles, rows, scratch)
        return rows

    def top(self, users: np.ndarray, n: int, excluded: Pairs, n_threads: int = 1) -> Lists:
        """The n best items for each row of ``users``, leaving out that row of ``excluded``."""
        users = np.ascontiguousarray(users, np.float32)
        floats = _CACHED_FLOATS if len(users) > top.TEAM else _MAX_FLOATS  # one team reads each tile once
        runs = spans(len(self.tiles), max(1, floats // (users.shape[1] * top.TILE)))

        def offer(block: slice, seen: Pairs, lists: Lists) -> None:
            spare = aligned_zeros(top.TEAM, top.TILE)
            for first, stop in runs:
                stop_if_abandoned()
                tiles = self.tiles[first:stop]
                labels = self.labels[first * top.TILE :]
                top.offer_products(
                    users[block], tiles, labels, seen.indptr, seen.indices, lists.scores, lists.items, spare
                )

        return _select(offer, min(n, len(self.labels)), excluded, 256, n_threads)


def top_of_scores(
    scores_of: Callable[[slice], np.ndarray],
    n: int,
    excluded: Pairs,
    allowed: np.ndarray | None,
    block_size: int,
    n_threads: int = 1,
) -> Lists:
    """The same selection for scores that are no product of dense factors, made a block at a time."""
    labels = np.arange(excluded.n_items, dtype=np.int32) if allowed is None else allowed.astype(np.int32)

    def offer(block: slice, seen: Pairs, lists: Lists) -> None:
        scores = scores_of(block) if allowed is None else scores_of(block)[:, allowed]
        scores = np.ascontiguousarray(scores, np.float32)
        top.offer_scores(scores, labels, seen.indptr, seen.indices, lists.scores, lists.items)

    return _select(offer, min(n, len(labels)), excluded, block_size, n_threads)


def top_of_pairs(rows: np.ndarray, items: np.ndarray, scores: np.ndarray, n_rows: int, n: int) -> Lists:
    """The same selection among scored pairs, given in ascending rows."""
    order = lexsort((items, -scores, rows))
    ranks = np.arange(len(rows)) - np.searchsorted(rows, rows)
    listed = ranks < n
    lists = Lists.empty(n_rows, n)
    lists.items[rows[listed], ranks[listed]] = items[order[listed]]
    lists.scores[rows[listed], ranks[listed]] = scores[order[listed]]
    return lists


def _select(
    offer: Callable[[slice, Pairs, Lists], None], n: int, excluded: Pairs, block_size: int, n_threads: int
) -> Lists:
    """Fill and sort a list for each row of ``excluded``, calling ``offer`` for a block of rows at a time."""
    lists = Lists.empty(excluded.n_users, n)

    def fill(span: tuple[int, int]) -> None:
        block = slice(*span)
        part = Lists(lists.items[block], lists.scores[block])
        offer(block, excluded.block(*span), part)
        top.sort_lists(part.scores, part.items)

    if n > 0 and 0 < excluded.n_users <= block_size:
        fill((0, excluded.n_users))
    elif n > 0:
        with Threads(n_threads) as threads:
            threads.map(fill, spans(excluded.n_users, block_size))
    return lists
