"""Taste: what shares users with the visit's items and the history's, directly and through other items."""

from typing import ClassVar

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse import diags_array

from tallyrec.data.company import Company
from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.models.auto.kernels.next_items import cosines
from tallyrec.models.auto.next.asked import Asked
from tallyrec.models.auto.next.past import Learned, Past
from tallyrec.models.auto.next.signal import Feature, Signal
from tallyrec.models.auto.next.signals.followers import NEAR
from tallyrec.numerics.threads import Threads

_BY_USERS = Company(100, within_visits=False, size_power=0.5)
_RANK = 64
_ROUNDS = 3  # of two steps each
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
    def learn(cls, past: Past, threads: Threads) -> Learned:
        by_users = past.table(_BY_USERS, threads, distinct=True)
        return Learned(
            {"users": by_users}, {"places": embedding([by_users, past.table(NEAR, threads)], threads)}
        )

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


def embedding(tables: list[Pairs], threads: Threads) -> np.ndarray:
    """(items, rank): unit vectors that are close for items which a few steps through the tables connect.

    They are random vectors after a few rounds of subspace iteration on the tables' normalized graph.
    """
    n_items = tables[0].n_items
    first, *others = (table.to_scipy() / max(table.values.sum(), np.float32(1e-20)) for table in tables)
    graph = sum(others, first)
    graph = graph + graph.T
    degrees = graph.sum(axis=1)
    is_linked = degrees > 0
    places = np.zeros((n_items, _RANK), np.float32)
    if not is_linked.any():
        return places
    scales = diags_array(((degrees + 0.1 * degrees[is_linked].mean()) ** -0.5).astype(np.float32))
    graph = (scales @ graph @ scales).tocsr().astype(np.float32)
    places[is_linked] = np.random.default_rng(0).standard_normal((is_linked.sum(), _RANK), np.float32)
    for number in range(_ROUNDS):
        places = np.hstack(threads.map(lambda half: graph @ (graph @ half), np.hsplit(places, 2)))
        if number:
            gram = places.T.astype(np.float64) @ places
            factor = cholesky(gram + (1e-6 * np.trace(gram) + 1e-30) * np.eye(_RANK))
            places = places @ solve_triangular(factor, np.eye(_RANK)).astype(np.float32)
    places[is_linked] -= places[is_linked].mean(axis=0)
    return np.asarray(places / (np.linalg.norm(places, axis=1, keepdims=True) + np.float32(1e-20)))
