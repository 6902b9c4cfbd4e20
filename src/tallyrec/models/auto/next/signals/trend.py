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
    def learn(cls, past: Past, threads: Threads, earlier: Learned) -> Learned:
        """An item's own age is no feature: what it did in one window misleads in the next."""
        visits, team = past.visits, past.team
        n_visits = team.all_sum(visits.counts)

        def sums(weights: np.ndarray) -> np.ndarray:
            return team.all_sum(visits.sums_by_item(weights))

        shares = np.repeat(1 / visits.sizes.astype(np.float32), visits.sizes)  # each line's, of its visit
        roots = np.sqrt(shares)
        counts = [sums(fading(visits, each * past.horizon) * roots) for each in _HALF_LIVES]
        counts.append(sums(fading(visits, past.horizon) * visits.latest_lines))
        opens = visits.times == np.repeat(visits.times[visits.starts[:-1]], visits.sizes)
        n_openers = np.add.reduceat(opens, visits.starts[:-1], dtype=np.float32)
        openings, visit_shares = sums(opens / np.repeat(n_openers, visits.sizes)), sums(shares)
        ages = np.zeros(visits.n_items, np.float32)
        np.maximum.at(ages, visits.items, visits.ages)
        columns = [
            *(np.log1p(10 * np.count_nonzero(n_visits) * each / each.sum()) for each in counts),
            np.log((n_visits + 1) / (sums(visits.latest_lines) + 1)),
            np.log((openings + 2) / (visit_shares + 2)),
            np.log(3 * (visit_shares + 1) / (n_visits + 3)),
            np.log1p(50 * team.all_max(ages) / past.horizon),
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
