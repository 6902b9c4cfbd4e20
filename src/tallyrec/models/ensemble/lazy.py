"""The chains' scores in a large catalogue: the large ones roughly, and any others exactly when asked."""

from collections.abc import Callable

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.numerics.neighbours import cell_products
from tallyrec.query.taste import LazyRows

_N_FACTORS = 100  # of a history, whose leading items are summed
_N_ITEMS = 100  # of a factor


class LazyChains:
    """score[u, i] = (Σ_k worth[u, k] counts[i, k] + prior_scores[i]) discounts[i] scale[u]"""

    def __init__(self, counts: Pairs, prior_scores: np.ndarray, discounts: np.ndarray) -> None:
        """``counts`` is items by the factors of all chains."""
        self._counts = counts.with_values(counts.values * np.repeat(discounts, counts.user_degrees()))
        self._prior_scores = prior_scores * discounts
        self._prior_total = self._prior_scores.sum(dtype=float)
        self._factor_totals = np.bincount(counts.indices, self._counts.values, counts.n_items)

    def scorer(self, weights: np.ndarray) -> Callable[[np.ndarray, np.ndarray], LazyRows]:
        """The function of some histories' worths and scales whose estimates favour these item weights."""
        by_factor = self._counts.transposed()
        leaders = SparseScores.of(by_factor, by_factor.values * weights[by_factor.indices]).largest(_N_ITEMS)
        sizes = np.sqrt(np.bincount(leaders.rows(), leaders.values.astype(float) ** 2, by_factor.n_users))
        sizes = (sizes + 1e-20).astype(np.float32)
        leaders = leaders._replace(values=leaders.values / sizes[leaders.rows()])

        def rows_of(worths: np.ndarray, scales: np.ndarray) -> LazyRows:
            def at(cells: Pairs) -> np.ndarray:
                sums = np.empty(cells.n_pairs, np.float32)
                cell_products(worths, self._counts.compressed(), cells.compressed(), sums)
                return np.asarray(
                    (sums + self._prior_scores[cells.indices]) * scales.repeat(cells.user_degrees())
                )

            everything = Pairs.repeated(np.arange(worths.shape[1]), *worths.shape)
            factors = SparseScores.of(everything, (worths * sizes).ravel()).largest(_N_FACTORS)
            totals = ((worths * self._factor_totals).sum(axis=1) + self._prior_total) * scales
            return LazyRows(factors.times(leaders), at, totals.astype(np.float32))

        return rows_of
