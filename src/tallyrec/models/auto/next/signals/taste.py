"""Taste: what shares users with the visit's items and the history's, directly and through other items."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from tallyrec.data.company import Company
from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.data.team import ALONE, Team
from tallyrec.models.auto.kernels.next_items import cosines
from tallyrec.models.auto.next.asked import Asked
from tallyrec.models.auto.next.past import Learned, Past
from tallyrec.models.auto.next.signal import Feature, Signal
from tallyrec.models.auto.next.signals.followers import NEAR
from tallyrec.numerics.layout import aligned_zeros
from tallyrec.numerics.neighbours import add_both_ways
from tallyrec.numerics.threads import Threads, spans

_BY_USERS = Company(100, within_visits=False, size_power=0.5)
_RANK = 64  # twice what `add_both_ways` takes at a time
_ROUNDS = 3  # of two steps each
_BLOCK_ITEMS = 2**15
_LAST_ITEM_DECAY = 0.01


class Taste(Signal):
    name = "taste"
    SCORES = (Feature("like the visit", 0.2), Feature("like the history", 0.1))
    FEATURES = (
        Feature("close to the visit", 1),
        Feature("close to its last item"),
        Feature("close to the history", 0.5),
    )
    TABLES = ("users",)
    VECTORS: ClassVar = {"places": _RANK}

    @classmethod
    def learn(cls, past: Past, threads: Threads, earlier: Learned) -> Learned:
        by_users = past.table(_BY_USERS, threads, True, earlier.tables.get("users"))
        if "places" not in earlier.vectors:
            places = embedding([by_users, past.table(NEAR, threads)], threads, past.team)
        else:  # a young item moves to the middle of its company
            places = earlier.vectors["places"].copy()
            places[past.young_items] = _unit(by_users.take(past.young_items).to_scipy() @ places)
        return Learned({"users": by_users}, {"places": places})

    def scores(self, asked: Asked) -> list[SparseScores]:
        return [each.times(self.learned.tables["users"]) for each in (asked.visit, asked.favourites)]

    def features(self, asked: Asked, cells: Pairs) -> list[np.ndarray]:
        places = self.learned.vectors["places"]
        out = np.empty((len(self.FEATURES), cells.n_pairs), np.float32)
        for own, items in zip(
            out, (asked.visit, asked.given(_LAST_ITEM_DECAY), asked.favourites), strict=True
        ):
            cosines(
                items.compressed(), cells.compressed(), places, np.empty(places.shape[1], np.float32), own
            )
        return list(out)


def embedding(tables: list[Pairs], threads: Threads, team: Team = ALONE) -> np.ndarray:
    """(items, rank): unit vectors that are close for items which a few steps through the tables connect.

    They are random vectors after a few rounds of subspace iteration on the tables' normalized graph.
    """
    n_items = tables[0].n_items
    own = team.own(n_items)
    margins = own.start, n_items - own.stop
    tables = [replace(table, indptr=np.pad(table.indptr, margins, "edge")) for table in tables]
    weights = [1 / max(float(team.all_sum(table.values.sum())), 1e-20) for table in tables]
    degrees = np.zeros(n_items)
    for table, weight in zip(tables, weights, strict=True):
        for first, stop in spans(n_items, _BLOCK_ITEMS):
            rows = table.block(first, stop)
            for ends in (first + rows.pair_users(), rows.indices):
                degrees += weight * np.bincount(ends, rows.values, n_items)
    degrees = team.all_sum(degrees)
    is_linked = degrees > 0
    places = np.zeros((n_items, _RANK), np.float32)
    if not is_linked.any():
        return places
    scales = ((degrees + 0.1 * degrees[is_linked].mean()) ** -0.5).astype(np.float32)[:, None]
    # Views, through which `places` changes with few copies beside it
    halves, blocks = np.hsplit(places, 2), [places[slice(*span)] for span in spans(n_items, _BLOCK_ITEMS)]

    def step(half: np.ndarray) -> None:
        scaled, out = aligned_zeros(*half.shape), aligned_zeros(*half.shape)
        np.multiply(half, scales, out=scaled)
        for table, weight in zip(tables, weights, strict=True):
            add_both_ways(table.compressed(), weight, scaled, out)
        np.multiply(out, scales, out=half)

    places[is_linked] = np.random.default_rng(0).standard_normal((is_linked.sum(), _RANK), np.float32)
    for number in range(_ROUNDS):
        for _ in range(2):
            threads.map(step, halves)
            for block in blocks if team.size > 1 else ():
                block[:] = team.all_sum(block)
        if number:
            gram = np.sum([block.T.astype(np.float64) @ block for block in blocks], axis=0)
            factor = cholesky(gram + (1e-6 * np.trace(gram) + 1e-30) * np.eye(_RANK))
            whitening = solve_triangular(factor, np.eye(_RANK)).astype(np.float32)
            for block in blocks:
                block[:] = block @ whitening
    mean = places.sum(axis=0, dtype=np.float64) / np.count_nonzero(is_linked)
    np.subtract(places, mean.astype(np.float32), out=places, where=is_linked[:, None])
    for block in blocks:
        block[:] = _unit(block)
    return places


def _unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-20)))
