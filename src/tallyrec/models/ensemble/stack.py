"""The finished chains, laid end to end so that one kernel call scores with all of them."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, hstack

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
        self._chains = chains
        widths = [round_up(chain.n_factors) for chain in chains]
        self._edges = np.cumsum([0, *widths], dtype=np.int64)
        self._smoothing = np.array([chain.smoothing for chain in chains])
        self._priors = np.array([chain.user_prior / chain.n_factors for chain in chains], np.float32)
        self._inverse_totals = np.zeros(self._edges[-1], np.float32)
        for chain, first in zip(chains, self._edges[:-1], strict=True):
            self._inverse_totals[first : first + chain.n_factors] = chain.inverse_totals
        lengths = np.concatenate([chain.shares.lengths for chain in chains])
        item_widths = np.repeat(widths, self._smoothing.shape[1])
        self._by_item = _stacked(self._padded_counts(), lengths, item_widths, _DENSE_ITEM_SHARE, np.uint16)

    def worths(self, histories: Pairs, weights: np.ndarray, saturation: float) -> np.ndarray:
        """(histories, all factors): weight · saturated loading[u, k] / k's total.

        ``weights`` is float32, (chains,).
        """
        return self._fold_in(histories, weights, saturation)[0]

    def add_scores(self, worths: np.ndarray, scores: np.ndarray) -> None:
        """Add Σ_k worths[u, k] counts[i, k] to ``scores[u, i]``."""
        active = np.empty(len(self._inverse_totals), np.int32)
        kernels.add_factors(worths, self._by_factor, self._edges, active, scores)

    def folded_in(self, history: Pairs, saturation: float) -> list[np.ndarray]:
        """One history's theta, loadings and worths in each chain, (3, its factors and some padding)."""
        worths, scratch = self._fold_in(history, np.ones(len(self._priors), np.float32), saturation)
        return np.split(np.concatenate([scratch, worths]), self._edges[1:-1], axis=1)

    def side_by_side(self) -> Pairs:
        """The counts as items by all factors."""
        return Pairs.from_scipy(hstack(list(self._padded_counts()), "csr"))

    @cached_property
    def _by_factor(self) -> kernels.Rows:
        """Made on first use, since shortlists do without it."""
        widths, n_items = np.diff(self._edges), self._smoothing.shape[1]
        lengths = [
            np.bincount(chain.shares.factors, minlength=n)
            for chain, n in zip(self._chains, widths, strict=True)
        ]
        transposed = (counts.T.tocsr() for counts in self._padded_counts())
        return _stacked(transposed, np.concatenate(lengths), n_items, _DENSE_FACTOR_SHARE, np.int32)

    def _padded_counts(self) -> Iterator[csr_array]:
        for chain in self._chains:
            counts = chain.counts()
            counts.resize(counts.shape[0], round_up(chain.n_factors))
            yield counts

    def _fold_in(
        self, histories: Pairs, weights: np.ndarray, saturation: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The worths, and the last history's theta and loadings."""
        n_factors = len(self._inverse_totals)
        worths = np.zeros((histories.n_users, n_factors), np.float32)
        scratch = np.empty((2, n_factors), np.float32)
        kernels.fold_in_all(
            histories.compressed(),
            self._by_item,
            self._edges,
            self._smoothing,
            self._inverse_totals,
            self._priors,
            weights,
            np.float32(saturation),
            scratch,
            worths,
        )
        return worths, scratch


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
