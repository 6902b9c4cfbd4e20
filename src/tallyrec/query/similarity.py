"""Which items, or which users, are alike."""

from collections.abc import Callable
from copy import copy
from typing import TYPE_CHECKING

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.data.side_table import SideTable
from tallyrec.data.tokens import tokenized
from tallyrec.query.capabilities import Loadings
from tallyrec.query.rules import NO_RULES, Rules
from tallyrec.query.top import ItemIndex, Lists, top_of_scores

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SHRINKAGE = 3.0  # the degree at which a profile counts for half
_SPARSE_BLOCK_ROWS = 16
_FOLD_IN_STEPS = 10


class Profiles:
    """Rows compared by the Bhattacharyya coefficient of their shares of the factors, from 0 to 1.

    A row with one pair matches its user's other items perfectly, by chance. So each side of a comparison is
    also scaled by the square root of degree / (degree + shrinkage).
    """

    def __init__(self, loadings: Loadings, degrees: np.ndarray) -> None:
        totals = np.maximum(loadings.sum(axis=1), 1e-30)
        scales = degrees / (degrees + _SHRINKAGE) / totals
        rows = (loadings * scales[:, None]).astype(np.float32) ** 0.5
        self.rows = rows if isinstance(rows, np.ndarray) else rows.tocsr()
        self._index: ItemIndex | csr_array = (
            ItemIndex(rows) if isinstance(rows, np.ndarray) else rows.T.tocsr()
        )

    def with_blank_rows(self, n_rows: int) -> "Profiles":
        """These and more, up to ``n_rows``, that have nothing in common with any."""
        longer = copy(self)
        if isinstance(self.rows, np.ndarray):
            longer.rows = np.pad(self.rows, [(0, n_rows - len(self.rows)), (0, 0)])
        else:
            longer.rows = self.rows.copy()
            longer.rows.resize(n_rows, self.rows.shape[1])
        return longer

    def nearest(
        self,
        queries: np.ndarray,
        n: int,
        n_threads: int,
        rules: Rules = NO_RULES,
        vectors: "csr_array | None" = None,
        marks_of: Callable[[slice], np.ndarray] | None = None,
    ) -> Lists:
        """Each query's nearest rows, without itself or any that have nothing in common with it.

        With unit ``vectors`` of features, the score is the mean of their cosine and the profiles' score. A
        query without features has only the second. ``marks_of`` marks the rows that a block of the queries
        may list.
        """
        n_rows = self.rows.shape[0]
        excluded = _themselves(queries, n_rows)
        if vectors is None and marks_of is None and rules.suit_plain_search(len(queries)):
            return self.nearest_to(self.rows[queries], excluded, n, n_threads, rules.allowed)

        def scores_of(block: slice) -> np.ndarray:
            scores = self._products(self.rows[queries[block]])[:, :n_rows]
            if vectors is not None:
                own = vectors[queries[block]]
                by_features = (vectors @ own.T).T.toarray()
                scores = np.where(np.diff(own.indptr)[:, None] > 0, (scores + by_features) / 2, scores)
            return np.where(
                scores > 0 if marks_of is None else (scores > 0) & marks_of(block), scores, -np.inf
            )

        return rules.best_of_rows(scores_of, n, excluded, n_threads)

    def _products(self, rows: Loadings) -> np.ndarray:
        if isinstance(self._index, ItemIndex):
            products: Loadings = self._index.products(rows)
        else:
            products = rows @ self._index
        dense = products if isinstance(products, np.ndarray) else products.toarray()
        n_blank = self.rows.shape[0] - dense.shape[1]
        return np.pad(dense, [(0, 0), (0, n_blank)]) if n_blank else dense

    def nearest_to(
        self, rows: Loadings, excluded: Pairs, n: int, n_threads: int, allowed: np.ndarray | None = None
    ) -> Lists:
        """The nearest ``allowed`` rows to any profiles over these factors, less each one's ``excluded``."""
        index = self._index
        if isinstance(rows, np.ndarray):  # users' loadings lack any later chains, and the links
            rows = np.pad(rows, [(0, 0), (0, self.rows.shape[1] - rows.shape[1])])

        def scores_of(block: slice) -> np.ndarray:
            return self._products(rows[block])

        if isinstance(index, ItemIndex):
            searched = index if allowed is None else ItemIndex(self.rows, allowed)
            lists = searched.top(rows, n, excluded, n_threads)
        else:
            lists = top_of_scores(scores_of, n, excluded, allowed, _SPARSE_BLOCK_ROWS, n_threads)
        lists.items[lists.scores <= 0] = -1
        return lists


def feature_vectors(table: SideTable) -> "csr_array | None":
    """Items by tokens, weighted by rarity, with rows of length 1 or 0. None if no two items share a token.

    Numbers and dates are left out, so that a change of stock or price changes no neighbour.
    """
    columns = {name: column for name, column in table.feature_columns().items() if not column.kind.is_numeric}
    if not columns or (found := tokenized(columns, len(table.feature_rows))) is None:
        return None
    counts = found.pairs.item_degrees()
    n_described = np.count_nonzero(found.pairs.user_degrees())
    tokens = found.pairs.where(((counts > 1) & (counts < n_described))[found.pairs.indices])
    if tokens.n_pairs == 0:
        return None
    # Each column's tokens share one weight, so that a long description does not drown the category.
    _, column_of = np.unique([name for name, _ in found.labels], return_inverse=True)
    cells = tokens.pair_users().astype(np.int64) * len(columns) + column_of[tokens.indices]
    squares = np.log(n_described / counts[tokens.indices]) / np.bincount(cells)[cells]
    rows = tokens.pair_users()
    return tokens.with_values(np.sqrt(squares / np.bincount(rows, squares)[rows])).to_scipy()


def _themselves(queries: np.ndarray, n_rows: int) -> Pairs:
    return Pairs(
        np.arange(len(queries) + 1), queries.astype(np.int32), np.ones(len(queries), np.float32), n_rows
    )


def outside_item_profiles(user_loadings: Loadings, item_users: Pairs) -> Profiles:
    """The profiles of items known only by their users, who fill the columns of ``item_users``.

    Each factor is a distribution over users. EM finds the mixture of them that explains an item's counts.
    """
    factor_totals = np.maximum(user_loadings.sum(axis=0, dtype=np.float64), 1e-30)
    shares = np.ones((item_users.n_users, len(factor_totals)))
    for item, own in enumerate(shares):
        entries = slice(*item_users.indptr[item : item + 2])
        loadings = user_loadings[item_users.indices[entries]]
        for _ in range(_FOLD_IN_STEPS):
            rates = np.maximum(loadings @ (own / factor_totals), 1e-100)
            own *= loadings.T @ (item_users.values[entries] / rates) / factor_totals
    return Profiles(shares, item_users.user_degrees())
