"""The checks of row and column numbers and of matrices, as ``implicit`` takes them."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix, issparse

from tallyrec.data.pairs import Pairs
from tallyrec.errors import DataError, UnknownIdError
from tallyrec.io.interactions import Interactions

UserItems: TypeAlias = csr_matrix | csr_array


class _OutOfRangeError(UnknownIdError, IndexError):
    """A number is no row or column of the model. Code written for ``implicit`` expects an IndexError."""


def checked_rows(given: UserItems | None, n_rows: int, n_columns: int, keyword: str) -> csr_array:
    """A matrix in this shape. A sparse vector counts as one row, and empty last columns do not matter."""
    shape = n_rows, n_columns
    if given is None or not issparse(given):
        raise DataError(f"{keyword} must be a sparse matrix of shape {shape}, not {type(given).__name__}.")
    rows = csr_array(given.reshape(1, -1) if given.ndim == 1 else given, dtype=np.float64)
    if rows.shape[0] != n_rows or (rows.indices >= n_columns).any():
        raise DataError(f"{keyword} must have shape {shape}, a row for each query, not {rows.shape}.")
    return csr_array((rows.data, rows.indices, rows.indptr), shape)


def seen_pairs(rows: csr_array) -> Pairs:
    """Every stored entry, even a zero or a negative one."""
    return Pairs.from_scipy(csr_array((np.ones(rows.nnz), rows.indices, rows.indptr), rows.shape))


def liked_pairs(rows: csr_array) -> Pairs:
    """The positive entries."""
    return Interactions.from_matrix(without_dislikes(rows)).pairs


def without_dislikes(matrix: UserItems) -> UserItems:
    """The matrix with zeros for its negative entries, which to ``implicit`` are dislikes."""
    if (matrix.tocoo(copy=False).data < 0).any():
        matrix = csr_array(matrix, dtype=np.float64, copy=True)
        matrix.data.clip(min=0, out=matrix.data)
    return matrix


def checked_indices(given: ArrayLike, size: int, kind: str) -> np.ndarray:
    """One number or many as a vector, each from 0 to below ``size``."""
    indices = np.ravel(given)
    if len(indices) and (indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= size):
        raise _OutOfRangeError(f"Each {kind} must be a whole number from 0 to {size - 1:,}.")
    return indices.astype(np.int64)


def allowed_indices(
    allow: ArrayLike | None, deny: Iterable[int] | None, size: int, kind: str
) -> np.ndarray | None:
    """The ascending indices that pass both filters, or None if there is no filter."""
    if allow is None and deny is None:
        return None
    allowed = np.arange(size) if allow is None else checked_indices(allow, size, kind)
    denied = [] if deny is None else list(deny)
    return np.setdiff1d(allowed, denied)
