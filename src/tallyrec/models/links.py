"""A sparse linear item-to-item model, which the ensemble and AutoPF both use.

It is EASE (Steck, 2019): with P = (Z'Z + λI)⁻¹, the weight from item i to item j is -P[i, j] / P[j, j]. Z is
the data, damped by each user's and each item's total. A large catalogue is cut into clusters of related
items, and a cluster's rows of P come from inverting only the block of the items nearest to it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from tallyrec.data.pairs import Pairs
from tallyrec.numerics import gram
from tallyrec.numerics.threads import Threads, spans
from tallyrec.storage.arrays import Arrays, checked, prefixed

# Powers of a total, by which values are divided.
_ITEM_DAMPING = 0.3
_USER_DAMPING = 0.25
_TARGET_DAMPING = 0.1  # what is left of an item's damping in its score
# λ is this constant plus a multiple of the diagonal of Z'Z at the average pair.
_RIDGE_BASE = 12.0
_RIDGE_SLOPE = 2.0
_MIN_VALUE = 1e-5  # as a share of the largest

_HEAD_ITEMS = 4096  # the most popular, whose block of Z'Z is kept
_MAX_EXACT_ITEMS = 2048  # a thorough fit allows `_HEAD_ITEMS`
_CLUSTER_ITEMS = 256
_BLOCK_ITEMS = 1024
_MAX_HISTORY = 2000  # pairs of one user, whose cost is their square
_MIN_LINK = 1e-4  # as a share of its item's largest
_MAX_LINKS = 400  # from one item
_LINKS_A_PAIR = 8
_MIN_LINKS = 100
_MAX_TOTAL_LINKS = 3 * 10**7


@dataclass(frozen=True, eq=False)
class ItemLinks:
    """Each item's largest weights to other items."""

    rows: Pairs  # items by items. Unlike counts, some values are negative

    @classmethod
    def fit(cls, pairs: Pairs, threads: Threads, thorough: bool = False) -> Self:
        """From the values of ``pairs``. The number of threads changes no bit.

        A ``thorough`` fit solves a larger catalogue exactly, which can take a second more.
        """
        pairs = _thinned(pairs.where(pairs.values > _MIN_VALUE * pairs.values.max(initial=0)))
        if pairs.n_pairs == 0:
            return cls(Pairs.empty(pairs.n_items, pairs.n_items))
        solver = _Solver(pairs, threads)
        parts = threads.map(solver.solve, solver.clusters(_HEAD_ITEMS if thorough else _MAX_EXACT_ITEMS))
        sources, diagonals, lengths, targets, entries = map(np.concatenate, zip(*parts, strict=True))
        del parts
        target_scales = np.zeros(len(sources), np.float32)
        target_scales[sources] = -1 / diagonals
        target_scales *= solver.totals ** (_ITEM_DAMPING - _TARGET_DAMPING)
        entries *= target_scales[targets]
        entries *= np.repeat(solver.totals[sources] ** -_ITEM_DAMPING, lengths)

        rows = np.full(pairs.n_items, -1)  # an item without pairs gets an empty row
        rows[solver.items[sources]] = np.arange(len(sources))
        indptr = np.cumsum([0, *lengths], dtype=np.int64)
        return cls(Pairs(indptr, solver.items[targets], entries, pairs.n_items).take_or_empty(rows))

    @classmethod
    def restore(cls, arrays: Arrays, n_items: int) -> Self:
        """Undo `arrays`, checking everything."""
        targets = checked(arrays, "links.targets", np.int32, (None,), high=n_items - 1)
        weights = checked(arrays, "links.weights", np.float32, targets.shape, low=-1e12, high=1e12)
        lengths = checked(arrays, "links.lengths", np.int32, (n_items,))
        if lengths.sum() != len(targets):
            raise ValueError("the links' rows do not cover their entries")
        return cls(Pairs(np.append(0, np.cumsum(lengths, dtype=np.int64)), targets, weights, n_items))

    def arrays(self) -> Arrays:
        """The named arrays of a file."""
        lengths = self.rows.user_degrees().astype(np.int32)
        return prefixed(
            "links", {"lengths": lengths, "targets": self.rows.indices, "weights": self.rows.values}
        )

    def with_items(self, item_rows: np.ndarray) -> Self:
        """The links in a larger catalogue. ``item_rows`` gives each of its items' index here, or -1."""
        places = np.argsort(item_rows)[np.count_nonzero(item_rows < 0) :].astype(np.int32)
        rows = replace(self.rows, indices=places[self.rows.indices], n_items=len(item_rows))
        return type(self)(rows.take_or_empty(item_rows))

    def scores(self, histories: Pairs) -> np.ndarray:
        """(histories, items): the sum of the links of each history's items, times their values."""
        scores = np.zeros(histories.shape, np.float32)
        gram.add_products(histories.compressed(), self.rows.compressed(), scores)
        return scores

    def contributions(self, history: Pairs, item: int) -> np.ndarray:
        """What each pair of one history adds to an item's score."""
        rows = self.rows.take(history.indices)
        weights = np.bincount(rows.pair_users(), rows.values * (rows.indices == item), history.n_pairs)
        return np.asarray(history.values * weights)


class _Rows(NamedTuple):
    """A cluster's rows of P, with only their largest entries off the diagonal."""

    items: np.ndarray
    diagonals: np.ndarray
    lengths: np.ndarray
    columns: np.ndarray
    entries: np.ndarray


class _Solver:
    """Works on the items that have pairs, numbered from the most popular down."""

    def __init__(self, pairs: Pairs, threads: Threads) -> None:
        self._threads = threads
        degrees = pairs.item_degrees()
        self.items = np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)].astype(np.int32)
        n_links = np.minimum(_MIN_LINKS + _LINKS_A_PAIR * degrees[self.items], _MAX_LINKS)
        self._n_links = np.ceil(n_links * min(1, _MAX_TOTAL_LINKS / n_links.sum())).astype(int)
        user_totals = np.bincount(pairs.pair_users(), pairs.values)
        relative_totals = np.maximum(user_totals / user_totals[user_totals > 0].mean(), 0.01)
        by_item = pairs.transposed().take(self.items)
        items = by_item.pair_users()
        self.totals = np.maximum(np.bincount(items, by_item.values), 1).astype(np.float32)
        scales = (relative_totals**-_USER_DAMPING).astype(np.float32)[by_item.indices]
        scales *= (self.totals**-_ITEM_DAMPING)[items]
        by_item = by_item.with_values(by_item.values * scales)
        diagonal = np.bincount(items, by_item.values**2)
        self._ridge = _RIDGE_BASE + _RIDGE_SLOPE * np.average(diagonal, weights=self.totals)
        self._inverse_diagonal = (1 / (diagonal + self._ridge)).astype(np.float32)
        self._matrix = by_item.transposed().compressed(), by_item.compressed()
        head = np.arange(min(len(self.items), _HEAD_ITEMS))
        self._head = np.zeros((len(head), len(head) + 1), np.float32)
        slots = self._slots(head)
        threads.map(
            lambda span: gram.fill_lower_block(head, *span, slots, *self._matrix, self._head),
            spans(len(head), 64),
        )

    def clusters(self, max_exact_items: int) -> list[np.ndarray]:
        """Runs of a walk through the forest in which each item hangs from its nearest more popular one."""
        n_items = len(self.items)
        if n_items <= max_exact_items:
            return [np.arange(n_items)]
        parents, places, scratch = np.empty((3, n_items), np.int64)
        inverse_norms = np.sqrt(self._inverse_diagonal)

        def find_parents(span: tuple[int, int]) -> None:
            gram.nearest_earlier(*span, *self._matrix, inverse_norms, parents, np.zeros(n_items, np.float32))

        self._threads.map(find_parents, spans(n_items, 64))  # short, since Ctrl-C waits for each
        gram.depth_first_places(parents, places, scratch)
        walk = np.argsort(places)
        return [np.sort(walk[first:stop]) for first, stop in spans(n_items, _CLUSTER_ITEMS)]

    def solve(self, cluster: np.ndarray) -> _Rows:
        members = self._members(cluster)
        places = np.searchsorted(members, cluster)
        rows = np.arange(len(cluster))
        # LAPACK reads a C array as its transpose, so the lower triangle is its upper one.
        factor, _ = lapack.spotrf(self._block(members).T, overwrite_a=True)
        if len(cluster) == len(members):
            triangle, _ = lapack.spotri(factor, overwrite_c=True)
            inverse = triangle + np.triu(triangle, 1).T
        else:
            identity = np.zeros((len(cluster), len(members)), np.float32)
            identity[rows, places] = 1
            inverse = lapack.spotrs(factor, identity.T, overwrite_b=True)[0].T
        diagonals = inverse[rows, places]
        inverse[rows, places] = 0

        # The other clusters' diagonals of P are not known yet, so they are estimated from Z'Z + λI.
        sizes = np.abs(inverse) / self._inverse_diagonal[members]
        sizes *= self.totals[members] ** (_ITEM_DAMPING - _TARGET_DAMPING)
        n_links = np.minimum(self._n_links[cluster], len(members) - 1)
        sizes[sizes < _MIN_LINK * sizes.max(axis=1, keepdims=True)] = 0
        kept = sizes > np.sort(sizes, axis=1)[rows, -1 - n_links][:, None]
        return _Rows(
            cluster, diagonals, kept.sum(axis=1), members[np.nonzero(kept)[1]].astype(np.int32), inverse[kept]
        )

    def _members(self, cluster: np.ndarray) -> np.ndarray:
        """The cluster, and the items with the largest summed squared correlation with it, ascending."""
        n_items = len(self.items)
        if len(cluster) == n_items:
            return cluster
        closeness, row = np.zeros((2, n_items), np.float32)
        touched = np.empty(n_items + 1, np.int32)
        gram.add_squared_rows(cluster, self._inverse_diagonal, *self._matrix, closeness, row, touched)
        closeness *= self._inverse_diagonal
        closeness[cluster] = np.inf
        near = np.flatnonzero(closeness)
        if len(near) <= _BLOCK_ITEMS:
            return near
        return np.sort(near[np.argpartition(-closeness[near], _BLOCK_ITEMS)[:_BLOCK_ITEMS]])

    def _block(self, members: np.ndarray) -> np.ndarray:
        """The lower triangle of Z'Z + λI among the ``members``."""
        head = members[members < len(self._head)]
        block = np.zeros((len(members), len(members) + 1), np.float32)
        block[: len(head), : len(head)] = self._head[head].take(head, axis=1)
        gram.fill_lower_block(members, len(head), len(members), self._slots(members), *self._matrix, block)
        block = np.ascontiguousarray(block[:, :-1])
        block[np.diag_indices(len(members))] += self._ridge
        return block

    def _slots(self, members: np.ndarray) -> np.ndarray:
        slots = np.full(len(self.items), len(members), np.int16)
        slots[members] = np.arange(len(members))
        return slots


def _thinned(pairs: Pairs) -> Pairs:
    """The pairs with about `_MAX_HISTORY` of each user who has more, drawn at random."""
    degrees = pairs.user_degrees()
    if degrees.max(initial=0) <= _MAX_HISTORY:
        return pairs
    draws = np.random.default_rng(0).random(pairs.n_pairs, np.float32)
    return pairs.where(draws * np.repeat(degrees.astype(np.float32), degrees) < _MAX_HISTORY)
