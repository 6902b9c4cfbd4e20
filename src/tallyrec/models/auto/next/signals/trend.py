"""Trend: what is popular now, and what kind of item each one is."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from tallyrec.data.company import fading
from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.models.auto.next.asked import Asked
from tallyrec.models.auto.next.past import Learned, Past
from tallyrec.models.auto.next.signal import Feature, Signal
from tallyrec.numerics.threads import Threads

_HALF_LIVES = (1 / 64, 1 / 8, 1, 8)  # horizons
_LASTING, _REPEATS, _AGE = 3, 5, -1  # columns of what is learned
_N_POPULAR = 100  # that are looked at for candidates


class Trend(Signal):
    name = "trend"
    SCORES = (Feature("best sellers", n_candidates=45),)
    FEATURES = (
        Feature("half-life 1/64"),
        Feature("half-life 1/8", 0.1),
        Feature("half-life 1", 0.2),
        Feature("half-life 8", 0.1),
        Feature("users"),
        Feature("rate of being taken again"),
        Feature("opens visits"),
        Feature("comes in small visits"),
        Feature("rate of being taken again, if taken before"),
        Feature("other popularity than the visit's"),
        Feature("other age than the visit's"),
    )
    VECTORS: ClassVar = {"items": 9}

    @classmethod
    def learn(cls, past: Past, threads: Threads) -> Learned:
        """An item's own age is no feature: what it did in one window misleads in the next."""
        visits, distinct = past.visits, past.distinct
        n_sold = np.count_nonzero(visits.counts)

        def sums(weights: np.ndarray) -> np.ndarray:
            return np.bincount(visits.items, weights, visits.n_items)

        sizes = visits.sizes[visits.line_visits]
        counts = [sums(fading(visits, each * past.horizon) / np.sqrt(sizes)) for each in _HALF_LIVES]
        counts.append(np.bincount(distinct.items, fading(distinct, past.horizon), visits.n_items))
        opens = visits.times == visits.times[visits.starts[visits.line_visits]]
        openings = sums(opens / np.bincount(visits.line_visits, opens)[visits.line_visits])
        visit_shares = sums(1 / sizes)
        ages = np.zeros(visits.n_items)
        np.maximum.at(ages, visits.items, (visits.now - visits.times) / past.horizon)
        columns = [
            *(np.log1p(10 * n_sold * each / each.sum()) for each in counts),
            np.log((visits.counts + 1) / (distinct.counts + 1)),
            np.log((openings + 2) / (visit_shares + 2)),
            np.log(3 * (visit_shares + 1) / (visits.counts + 3)),
            np.log1p(50 * ages),
        ]
        return Learned(vectors={"items": np.column_stack(columns).astype(np.float32)})

    def scores(self, asked: Asked) -> list[SparseScores]:
        items, values = self._best_sellers
        indptr = np.arange(len(asked) + 1) * len(items)
        n_items = self.past.visits.n_items
        return [SparseScores(indptr, np.tile(items, len(asked)), np.tile(values, len(asked)), n_items)]

    def features(self, asked: Asked, cells: Pairs) -> list[np.ndarray]:
        of_items = self.learned.vectors["items"]
        own, rows = of_items[cells.indices].T, cells.pair_users()
        has_visit = (asked.n_known > 0)[rows]
        distances = [
            abs(own[at] - asked.mean_of_given(of_items[:, at])[rows]) * has_visit for at in (_LASTING, _AGE)
        ]
        return [*own[:_AGE], own[_REPEATS] * (asked.history.at(cells) > 0), *distances]

    @cached_property
    def _best_sellers(self) -> tuple[np.ndarray, np.ndarray]:
        """The items that lead at any of the three short half-lives, with their best reciprocal rank."""
        shares = self.learned.vectors["items"][:, :_LASTING]
        leaders = np.argsort(-shares, axis=0, kind="stable")[
            : min(_N_POPULAR, np.count_nonzero(shares[:, 0]))
        ]
        items, firsts = np.unique(leaders, return_index=True)
        return items.astype(np.int32), (1 / (1 + firsts // _LASTING)).astype(np.float32)
