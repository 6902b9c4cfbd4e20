"""A sparse linear item-to-item model, which the ensemble and AutoPF both use.

It is EASE (Steck, 2019): with P = (Z'Z + λI)⁻¹, the weight from item i to item j is -P[i, j] / P[j, j]. Z is
the data, damped by each user's and each item's total. A large catalogue is cut into clusters of related
items, and a cluster's rows of P come from inverting only the block of the items nearest to it.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array, eye_array

from tallyrec.data.item_tables import moved, patched
from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import scratch
from tallyrec.numerics import gram
from tallyrec.numerics.sorting import stable_order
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
_MAX_HISTORY = 2000  # pairs of one user, whose cost is their square

_SMALL_LOG = 36_000  # items, where eight pairs count as one
_GUIDING_WORK = 10**8  # multiplications

_MIN_REFRESHED_USERS = 3
_MIN_PROFILE_SHARE = 1e-3

_MIN_LINK = 1e-4  # as a share of its item's largest
_MAX_LINKS = 400  # from one item
_LINKS_A_PAIR = 8
_MAX_TOTAL_LINKS = 3 * 10**7


class Effort(NamedTuple):
    """How closely a fit follows the exact solution."""

    max_exact_items: int
    cluster_items: int
    block_items: int  # among which a cluster is solved
    guiding_users: int  # of each item, by whom the items near it are found
    min_links: int  # that an item may keep, however few its users

    @classmethod
    def affordable(cls, pairs: Pairs) -> "Effort":
        """Nearly `THOROUGH` for a small log. For a larger one, each item gets less."""
        n_items = np.count_nonzero(pairs.item_degrees())
        degrees = np.minimum(pairs.user_degrees(), _MAX_HISTORY).astype(float)
        usual_history = (degrees @ degrees + 1) / (degrees.sum() + 1)
        shrinkage = (_SMALL_LOG / (1 + n_items + pairs.n_pairs / 8)) ** 0.5
        block_items = int(np.clip(shrinkage * THOROUGH.block_items, 384, THOROUGH.block_items))
        guiding_users = int(np.clip(_GUIDING_WORK / (1 + n_items * usual_history), 12, 200))
        return cls(
            _HEAD_ITEMS // 2, min(block_items // 3, THOROUGH.cluster_items), block_items, guiding_users, 30
        )


THOROUGH = Effort(_HEAD_ITEMS, 256, 1024, 2**31, 100)
_REFRESHING = Effort(0, 64, 512, 12, 30)


@dataclass(frozen=True, eq=False)
class ItemLinks:
    """Each item's largest weights to other items."""

    rows: Pairs  # items by items. Unlike counts, some values are negative

    @classmethod
    def fit(cls, pairs: Pairs, threads: Threads, effort: Effort) -> Self:
        """From the values of ``pairs``. The number of threads changes no bit."""
        if (solver := _Solver.of(pairs, effort, threads)) is None:
            return cls(Pairs.empty(pairs.n_items, pairs.n_items))
        solved = solver.solve_all(solver.clusters())
        rows = np.full(pairs.n_items, -1)  # an item without pairs gets an empty row
        rows[solver.items[solved.items]] = np.arange(len(solved.items))
        return cls(solver.links(solved).take_or_empty(rows))

    def refreshed(self, pairs: Pairs, items: np.ndarray, threads: Threads) -> Self:
        """The links with those from and to some items fitted again. Items of very few users are left out."""
        items = items[pairs.item_degrees()[items] >= _MIN_REFRESHED_USERS]
        if len(items) == 0 or (solver := _Solver.of(pairs, _REFRESHING, threads)) is None:
            return self
        own = np.flatnonzero(np.isin(solver.items, items))
        if len(own) == 0:
            return self
        solved = solver.solve_all([own[slice(*span)] for span in spans(len(own), _REFRESHING.cluster_items)])
        order = np.argsort(solver.items[own])
        rows, columns = (solver.links(solved, inward).take(order) for inward in (False, True))
        return type(self)(patched(self.rows, solver.items[own[order]], rows, columns))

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
        """The links in another catalogue. ``item_rows`` gives each of its items' index here, or -1."""
        return type(self)(moved(self.rows, item_rows))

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


def link_profiles(links: Pairs, degrees: np.ndarray) -> csr_array:
    """Rows that add up to 1, half on the item itself and half on its strongest links.

    So two items are alike if one is linked to the other, or both to the same ones.
    """
    links = links.where(links.values > 0)
    rows = links.pair_users()
    sizes = (links.values * (degrees + 1.0)[links.indices] ** (_TARGET_DAMPING - _ITEM_DAMPING)) ** 3
    shares = sizes / np.bincount(rows, sizes)[rows]
    strongest = links.with_values(shares).where(shares > _MIN_PROFILE_SHARE).to_scipy()
    return csr_array((strongest + eye_array(links.n_items, dtype=np.float32)) / 2)


class _Rows(NamedTuple):
    """A cluster's rows of P, with only their largest entries off the diagonal."""

    items: np.ndarray
    diagonals: np.ndarray
    lengths: np.ndarray
    columns: np.ndarray
    entries: np.ndarray


class _Solver:
    """Works on the items that have pairs, numbered from the most popular down."""

    def __init__(self, pairs: Pairs, effort: Effort, threads: Threads) -> None:
        self._effort = effort
        self._n_all_items = pairs.n_items
        self._threads = threads
        degrees = pairs.item_degrees()
        self.items = np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)].astype(np.int32)
        n_links = np.minimum(effort.min_links + _LINKS_A_PAIR * degrees[self.items], _MAX_LINKS)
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
        by_user = by_item.transposed().compressed()
        self._matrix = by_user, by_item.compressed()
        self._guide = by_user, _thinned(by_item, effort.guiding_users, keeps_sums=True).compressed()

        head = np.arange(min(len(self.items), _HEAD_ITEMS))
        self._head = np.zeros((len(head), 1 + len(head)), np.float32)
        threads.map(lambda span: self._fill(head, *span, self._head), spans(len(head), 64))

    @classmethod
    def of(cls, pairs: Pairs, effort: Effort, threads: Threads) -> Self | None:
        """None if there is no pair."""
        pairs = _thinned(pairs.where(pairs.values > _MIN_VALUE * pairs.values.max(initial=0)), _MAX_HISTORY)
        return cls(pairs, effort, threads) if pairs.n_pairs else None

    def solve_all(self, clusters: list[np.ndarray]) -> _Rows:
        return _Rows(*map(np.concatenate, zip(*self._threads.map(self._solve, clusters), strict=True)))

    def links(self, solved: _Rows, inward: bool = False) -> Pairs:
        """The links from each solved item, or ``inward`` to it. An unsolved item's diagonal is estimated."""
        diagonals = self._inverse_diagonal.copy()
        diagonals[solved.items] = solved.diagonals
        own_scales = self.totals**-_ITEM_DAMPING
        other_scales = -(self.totals ** (_ITEM_DAMPING - _TARGET_DAMPING)) / diagonals
        if inward:
            own_scales, other_scales = other_scales, own_scales
        weights = other_scales[solved.columns]
        weights *= solved.entries
        weights *= np.repeat(own_scales[solved.items], solved.lengths)
        indptr = np.append(0, np.cumsum(solved.lengths, dtype=np.int64))
        return Pairs(indptr, self.items[solved.columns], weights, self._n_all_items)

    def clusters(self) -> list[np.ndarray]:
        """Runs of a walk through the forest in which each item hangs from its nearest more popular one."""
        n_items = len(self.items)
        if n_items <= self._effort.max_exact_items:
            return [np.arange(n_items)]
        parents, places, sizes = np.empty((3, n_items), np.int64)
        inverse_norms = np.sqrt(self._inverse_diagonal)

        def find_parents(span: tuple[int, int]) -> None:
            gram.nearest_earlier(*span, *self._guide, inverse_norms, parents, scratch(n_items))

        self._threads.map(find_parents, spans(n_items, 64))  # short, since Ctrl-C waits for each
        gram.depth_first_places(parents, places, sizes)
        walk = np.argsort(places)
        return [np.sort(walk[first:stop]) for first, stop in spans(n_items, self._effort.cluster_items)]

    def _solve(self, cluster: np.ndarray) -> _Rows:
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
        bars = np.maximum(np.sort(sizes, axis=1)[rows, -1 - n_links], _MIN_LINK * sizes.max(axis=1))
        kept = np.flatnonzero(sizes > bars[:, None])
        owners, places = np.divmod(kept, len(members))
        order = stable_order(owners * self._n_all_items + self.items[members][places])
        columns = members.astype(np.int32)[places[order]]
        lengths = np.bincount(owners, minlength=len(cluster))
        return _Rows(cluster, diagonals, lengths, columns, inverse.ravel()[kept[order]])

    def _members(self, cluster: np.ndarray) -> np.ndarray:
        """The cluster, and the items with the largest summed squared correlation with it, ascending."""
        n_items = len(self.items)
        if len(cluster) == n_items:
            return cluster
        near, closeness = np.empty(2 * n_items + 2, np.int32), np.empty(n_items, np.float32)
        count = gram.sum_squared_rows(
            cluster, self._inverse_diagonal, *self._guide, scratch(2 * n_items), (near, closeness)
        )
        near, closeness = near[:count], closeness[:count] * self._inverse_diagonal[near[:count]]
        n_others = self._effort.block_items - len(cluster)
        if count > self._effort.block_items:
            best = np.argpartition(-closeness, self._effort.block_items)[: self._effort.block_items]
            near, closeness = near[best], closeness[best]
        near = near[np.argsort(-closeness, kind="stable")]
        return np.sort(np.append(cluster, near[~np.isin(near, cluster)][:n_others]))

    def _block(self, members: np.ndarray) -> np.ndarray:
        """The lower triangle of Z'Z + λI among the ``members``."""
        head = members[members < len(self._head)]
        block = np.zeros((len(members), 1 + len(members)), np.float32)
        block[: len(head), 1 : 1 + len(head)] = self._head.ravel()[
            head[:, None] * self._head.shape[1] + head + 1
        ]
        self._fill(members, len(head), len(members), block)
        block = np.ascontiguousarray(block[:, 1:])
        block[np.diag_indices(len(members))] += self._ridge
        return block

    def _fill(self, members: np.ndarray, first: int, stop: int, block: np.ndarray) -> None:
        slots = scratch(len(self.items)).view(np.uint16)
        gram.fill_lower_block(members, first, stop, *self._matrix, slots, block)


def _thinned(pairs: Pairs, length: int, keeps_sums: bool = False) -> Pairs:
    """The pairs with about ``length`` of each row that has more, drawn at random."""
    degrees = pairs.user_degrees()
    if degrees.max(initial=0) <= length:
        return pairs
    strides = np.repeat(np.maximum(degrees / length, 1).astype(np.float32), degrees)
    is_kept = np.random.default_rng(0).random(pairs.n_pairs, np.float32) * strides < 1
    return (pairs.with_values(pairs.values * strides) if keeps_sums else pairs).where(is_kept)
