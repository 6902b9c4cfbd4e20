"""The rows of P = (Z'Z + λI)⁻¹ that `links` needs, a cluster of related items at a time.

A cluster's rows come from inverting only the block of the items nearest to it. Z'Z is a sum over users, so a
team's processes each fill that block for their own users, and one of them adds and inverts it.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import scratch
from tallyrec.data.team import ALONE, Team
from tallyrec.numerics import gram
from tallyrec.numerics.sorting import stable_order
from tallyrec.numerics.threads import Threads, spans

# Powers of a total, by which values are divided.
ITEM_DAMPING = 0.3
_USER_DAMPING = 0.25
TARGET_DAMPING = 0.1  # what is left of an item's damping in its score
# λ is this constant plus a multiple of the diagonal of Z'Z at the average pair.
_RIDGE_BASE = 12.0
_RIDGE_SLOPE = 2.0
_MIN_VALUE = 1e-5  # as a share of the largest

_HEAD_ITEMS = 4096  # the most popular, whose block of Z'Z is kept
_MAX_HISTORY = 2000  # pairs of one user, whose cost is their square

_SMALL_LOG = 36_000  # items, where eight pairs count as one
_GUIDING_WORK = 10**8  # multiplications

_MIN_LINK = 1e-4  # as a share of its item's largest
_MAX_LINKS = 400  # from one item
_LINKS_A_PAIR = 8
_MAX_TOTAL_LINKS = 3 * 10**7

_BYTES_A_ROUND = 2**25  # of the blocks that a team's process fills before it sends them


class Effort(NamedTuple):
    """How closely a fit follows the exact solution."""

    max_exact_items: int
    cluster_items: int
    block_items: int  # among which a cluster is solved
    guiding_users: int  # of each item, by whom the items near it are found
    min_links: int  # that an item may keep, however few its users

    @classmethod
    def affordable(cls, pairs: Pairs, team: Team = ALONE) -> "Effort":
        """Nearly `THOROUGH` for a small log. For a larger one, each item gets less."""
        n_items = np.count_nonzero(team.all_sum(pairs.item_degrees()))
        degrees = np.minimum(pairs.user_degrees(), _MAX_HISTORY).astype(float)
        squares, total, n_pairs = team.all_sum([degrees @ degrees, degrees.sum(), pairs.n_pairs])
        usual_history = (squares + 1) / (total + 1)
        shrinkage = (_SMALL_LOG / (1 + n_items + n_pairs / 8)) ** 0.5
        block_items = int(np.clip(shrinkage * THOROUGH.block_items, 384, THOROUGH.block_items))
        guiding_users = int(np.clip(_GUIDING_WORK / (1 + n_items * usual_history), 12, 200))
        return cls(
            _HEAD_ITEMS // 2, min(block_items // 3, THOROUGH.cluster_items), block_items, guiding_users, 30
        )


THOROUGH = Effort(_HEAD_ITEMS, 256, 1024, 2**31, 100)


class _Rows(NamedTuple):
    """A cluster's rows of P, with only their largest entries off the diagonal."""

    items: np.ndarray
    diagonals: np.ndarray
    lengths: np.ndarray
    columns: np.ndarray
    entries: np.ndarray


_NO_ROWS = _Rows(*(np.empty(0, kind) for kind in (np.int64, np.float32, np.int64, np.int32, np.float32)))


class Solver:
    """Works on the items that have pairs, numbered from the most popular down."""

    def __init__(self, pairs: Pairs, effort: Effort, threads: Threads, team: Team) -> None:
        self._effort = effort
        self._team = team
        self._n_all_items = pairs.n_items
        self._threads = threads
        degrees = team.all_sum(pairs.item_degrees())
        self.items = np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)].astype(np.int32)
        n_links = np.minimum(effort.min_links + _LINKS_A_PAIR * degrees[self.items], _MAX_LINKS)
        self._n_links = np.ceil(n_links * min(1, _MAX_TOTAL_LINKS / n_links.sum())).astype(int)
        user_totals = np.bincount(pairs.pair_users(), pairs.values)
        relative_totals = np.maximum(user_totals / team.mean(user_totals[user_totals > 0]), 0.01)
        by_item = pairs.transposed().take(self.items)
        items = by_item.pair_users()
        self.totals = np.maximum(team.all_sum(np.bincount(items, by_item.values, len(self.items))), 1).astype(
            np.float32
        )
        scales = (relative_totals**-_USER_DAMPING).astype(np.float32)[by_item.indices]
        scales *= (self.totals**-ITEM_DAMPING)[items]
        by_item = by_item.with_values(by_item.values * scales)
        diagonal = team.all_sum(np.bincount(items, by_item.values**2, len(self.items)))
        self._ridge = _RIDGE_BASE + _RIDGE_SLOPE * np.average(diagonal, weights=self.totals)
        self._inverse_diagonal = (1 / (diagonal + self._ridge)).astype(np.float32)
        by_user = by_item.transposed().compressed()
        self._matrix = by_user, by_item.compressed()
        guide = _thinned(by_item, degrees[self.items] / effort.guiding_users, keeps_sums=True)
        self._guide = by_user, guide.compressed()

        head = np.arange(min(len(self.items), _HEAD_ITEMS))
        self._head = np.zeros((len(head), 1 + len(head)), np.float32)
        threads.map(lambda span: self._fill(head, *span, self._head), spans(len(head), 64))

    @classmethod
    def of(cls, pairs: Pairs, effort: Effort, threads: Threads, team: Team = ALONE) -> Self | None:
        """None if there is no pair."""
        pairs = pairs.where(pairs.values > _MIN_VALUE * team.all_max(pairs.values.max(initial=0)))
        pairs = _thinned(pairs, pairs.user_degrees() / _MAX_HISTORY)
        return cls(pairs, effort, threads, team) if team.all_sum(pairs.n_pairs) else None

    def solve_all(self, clusters: list[np.ndarray]) -> _Rows:
        """The rows of all the clusters, or of this process's share of them."""
        team = self._team
        if team.size == 1:
            solved = self._threads.map(self._solve, clusters)
        else:
            n_each = max(self._threads.count, _BYTES_A_ROUND // (4 * self._effort.block_items**2 * team.size))
            rounds = spans(len(clusters), int(team.all_max(n_each)) * team.size)
            solved = [rows for span in rounds for rows in self._solve_together(clusters[slice(*span)])]
        return _Rows(*map(np.concatenate, zip(_NO_ROWS, *solved, strict=True)))

    def links(self, solved: _Rows, inward: bool = False) -> Pairs:
        """The links from each solved item, or ``inward`` to it. An unsolved item's diagonal is estimated."""
        diagonals = np.zeros_like(self._inverse_diagonal)
        diagonals[solved.items] = solved.diagonals
        diagonals = self._team.all_sum(diagonals)
        diagonals = np.where(diagonals > 0, diagonals, self._inverse_diagonal)
        own_scales = self.totals**-ITEM_DAMPING
        other_scales = -(self.totals ** (ITEM_DAMPING - TARGET_DAMPING)) / diagonals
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
        inverse_norms, closeness = np.sqrt(self._inverse_diagonal), np.empty(n_items, np.float32)

        def find_parents(span: tuple[int, int]) -> None:
            gram.nearest_earlier(*span, *self._guide, inverse_norms, (parents, closeness), scratch(n_items))

        self._threads.map(find_parents, spans(n_items, 64))  # short, since Ctrl-C waits for each
        parents = self._team.all_max(np.where(closeness == self._team.all_max(closeness), parents, -1))
        gram.depth_first_places(parents, places, sizes)
        walk = np.argsort(places)
        return [np.sort(walk[first:stop]) for first, stop in spans(n_items, self._effort.cluster_items)]

    def _solve(self, cluster: np.ndarray) -> _Rows:
        members = self._members(cluster, [self._near(cluster)])
        return self._inverted(cluster, members, self._block(members))

    def _solve_together(self, clusters: list[np.ndarray]) -> list[_Rows]:
        """The team's processes take the clusters in turns."""
        team, threads = self._team, self._threads
        turns = [slice(number, None, team.size) for number in range(team.size)]
        own, near = clusters[turns[team.number]], threads.map(self._near, clusters)
        proposals = zip(*team.all_to_all([near[turn] for turn in turns]), strict=True)
        members = [self._members(cluster, parts) for cluster, parts in zip(own, proposals, strict=True)]
        blocks = team.all_to_all([threads.map(self._block, theirs) for theirs in team.all_gather(members)])
        return threads.map(
            lambda at: self._inverted(own[at], members[at], reduce(np.add, (each[at] for each in blocks))),
            range(len(own)),
        )

    def _inverted(self, cluster: np.ndarray, members: np.ndarray, block: np.ndarray) -> _Rows:
        """The cluster's rows, from the lower triangle of Z'Z among the ``members``, which is overwritten."""
        block[np.diag_indices(len(members))] += self._ridge
        places = np.searchsorted(members, cluster)
        rows = np.arange(len(cluster))
        # LAPACK reads a C array as its transpose, so the lower triangle is its upper one.
        factor, _ = lapack.spotrf(block.T, overwrite_a=True)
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
        sizes *= self.totals[members] ** (ITEM_DAMPING - TARGET_DAMPING)
        n_links = np.minimum(self._n_links[cluster], len(members) - 1)
        bars = np.maximum(np.sort(sizes, axis=1)[rows, -1 - n_links], _MIN_LINK * sizes.max(axis=1))
        kept = np.flatnonzero(sizes > bars[:, None])
        owners, places = np.divmod(kept, len(members))
        order = stable_order(owners * self._n_all_items + self.items[members][places])
        columns = members.astype(np.int32)[places[order]]
        lengths = np.bincount(owners, minlength=len(cluster))
        return _Rows(cluster, diagonals, lengths, columns, inverse.ravel()[kept[order]])

    def _near(self, cluster: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The items with the largest summed squared correlation with the cluster, and those sums."""
        n_items = len(self.items)
        if len(cluster) == n_items:
            return cluster, np.ones(n_items, np.float32)
        near, closeness = np.empty(2 * n_items + 2, np.int32), np.empty(n_items, np.float32)
        count = gram.sum_squared_rows(
            cluster, self._inverse_diagonal, *self._guide, scratch(2 * n_items), (near, closeness)
        )
        near, closeness = near[:count], closeness[:count] * self._inverse_diagonal[near[:count]]
        n_kept = self._effort.block_items * min(self._team.size, 2)
        best = np.argpartition(-closeness, n_kept)[:n_kept] if count > n_kept else np.arange(count)
        return near[best], closeness[best]

    def _members(self, cluster: np.ndarray, proposals: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """The cluster and the items that are nearest over all processes, ascending."""
        near, closeness = map(np.concatenate, zip(*proposals, strict=True))
        if len(proposals) > 1:
            near, places = np.unique(near, return_inverse=True)
            closeness = np.bincount(places, closeness)
        near = near[np.argsort(-closeness, kind="stable")]
        n_others = self._effort.block_items - len(cluster)
        return np.sort(np.append(cluster, near[~np.isin(near, cluster)][:n_others]))

    def _block(self, members: np.ndarray) -> np.ndarray:
        """The lower triangle of Z'Z among the ``members``."""
        head = members[members < len(self._head)]
        block = np.zeros((len(members), 1 + len(members)), np.float32)
        block[: len(head), 1 : 1 + len(head)] = self._head.ravel()[
            head[:, None] * self._head.shape[1] + head + 1
        ]
        self._fill(members, len(head), len(members), block)
        return np.ascontiguousarray(block[:, 1:])

    def _fill(self, members: np.ndarray, first: int, stop: int, block: np.ndarray) -> None:
        slots = scratch(len(self.items)).view(np.uint16)
        gram.fill_lower_block(members, first, stop, *self._matrix, slots, block)


def _thinned(pairs: Pairs, strides: np.ndarray, keeps_sums: bool = False) -> Pairs:
    """The pairs with one in so many of each row, drawn at random."""
    if strides.max(initial=0) <= 1:
        return pairs
    strides = np.repeat(np.maximum(strides, 1).astype(np.float32), pairs.user_degrees())
    is_kept = np.random.default_rng(0).random(pairs.n_pairs, np.float32) * strides < 1
    return (pairs.with_values(pairs.values * strides) if keeps_sums else pairs).where(is_kept)
