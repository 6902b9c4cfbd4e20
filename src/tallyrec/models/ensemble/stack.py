"""The finished chains, laid end to end so that one kernel call scores with all of them."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array

from tallyrec.data.pairs import Pairs
from tallyrec.models.ensemble.kernels import chains as kernels
from tallyrec.models.ensemble.members import ChainMember
from tallyrec.numerics.layout import round_up

# A row that is this full is quicker to read whole, with vector instructions, than entry by entry.
_DENSE_ITEM_SHARE = 1 / 6
_DENSE_FACTOR_SHARE = 1 / 4


class ChainStack:
    """The chains' counts by item, for fold-in, and by factor, for scores."""

    def __init__(self, chains: Sequence[ChainMember]) -> None:
        widths = [round_up(chain.n_factors) for chain in chains]
        self._edges = np.cumsum([0, *widths], dtype=np.int64)
        self._smoothing = np.array([chain.smoothing for chain in chains])
        self._priors = np.array([chain.user_prior / chain.n_factors for chain in chains], np.float32)
        self._inverse_totals = np.zeros(self._edges[-1], np.float32)
        for chain, first in zip(chains, self._edges[:-1], strict=True):
            self._inverse_totals[first : first + chain.n_factors] = chain.inverse_totals
        n_items = self._smoothing.shape[1]

        def padded_counts() -> Iterator[csr_array]:
            for chain, width in zip(chains, widths, strict=True):
                counts = chain.counts()
                counts.resize(n_items, width)
                yield counts

        item_lengths = np.concatenate([chain.shares.lengths for chain in chains])
        factor_lengths = np.concatenate(
            [np.bincount(chain.shares.factors, minlength=n) for chain, n in zip(chains, widths, strict=True)]
        )
        self._by_item = _stacked(
            padded_counts(), item_lengths, np.repeat(widths, n_items), _DENSE_ITEM_SHARE, np.uint16
        )
        transposed = (counts.T.tocsr() for counts in padded_counts())
        self._by_factor = _stacked(transposed, factor_lengths, n_items, _DENSE_FACTOR_SHARE, np.int32)

    def add_scores(self, histories: Pairs, weights: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Fold the histories in, and add Σ_chains weight Σ_k loading[u, k] beta[i, k] to ``scores[u, i]``.

        ``weights`` is float32, (chains,). Returns the last history's theta and loadings, (2, all factors).
        """
        n_factors = len(self._inverse_totals)
        scratch = np.empty((2, n_factors), np.float32)
        kernels.add_chains(
            histories.compressed(),
            self._by_item,
            self._by_factor,
            self._edges,
            self._smoothing,
            self._inverse_totals,
            self._priors,
            weights,
            scores,
            scratch,
            np.empty(n_factors, np.int32),
        )
        return scratch

    def folded_in(self, history: Pairs) -> list[np.ndarray]:
        """One history's theta and loadings in each chain, (2, its factors and some padding)."""
        unused_scores = np.zeros((1, history.n_items), np.float32)
        scratch = self.add_scores(history, np.ones(len(self._priors), np.float32), unused_scores)
        return np.split(scratch, self._edges[1:-1], axis=1)


def _stacked(
    matrices: Iterator[csr_array],
    lengths: np.ndarray,
    widths: np.ndarray | int,
    dense_share: float,
    index_type: type,
) -> kernels.Rows:
    """The matrices' rows, one after another. Each row has ``lengths`` entries in ``widths`` columns.

    The result is allocated first, so that only one of the matrices is ever held beside it.
    """
    is_dense = lengths >= dense_share * widths
    starts = np.zeros((len(lengths) + 1, 2), np.int64)
    np.cumsum(np.where(is_dense, widths, lengths), dtype=np.int64, out=starts[1:, 0])
    np.cumsum(np.where(is_dense, 0, lengths), dtype=np.int64, out=starts[1:, 1])
    values = np.empty(starts[-1, 0], np.float32)
    indices: np.ndarray = np.empty(starts[-1, 1], index_type)
    first = 0
    for matrix in matrices:
        stop = first + matrix.shape[0]
        dense = is_dense[first:stop]
        sparse_rows = matrix[~dense]
        in_dense = np.repeat(dense, np.diff(starts[first : stop + 1, 0]))
        own_values = values[starts[first, 0] : starts[stop, 0]]
        own_values[in_dense] = matrix[dense].toarray().ravel()
        own_values[~in_dense] = sparse_rows.data
        indices[starts[first, 1] : starts[stop, 1]] = sparse_rows.indices
        first = stop
    return starts, indices, values
