"""The checks of row and column numbers and of matrices, as ``implicit`` takes them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tallyrec.data.pairs import Pairs
from tallyrec.errors import DataError, UnknownIdError
from tallyrec.io.interactions import Interactions

if TYPE_CHECKING:
    from scipy.sparse import csr_array, csr_matrix

UserItems: TypeAlias = "csr_matrix | csr_array"


class _OutOfRangeError(UnknownIdError, IndexError):
    """A number is no row or column of the model. Code written for ``implicit`` expects an IndexError."""


def checked_rows(given: "UserItems | None", n_rows: int, n_columns: int, keyword: str) -> Pairs:
    """The rows of a matrix that must have this shape. A sparse vector counts as one row."""
    if given is None:
        raise DataError(f"{keyword} is needed: a sparse matrix of shape {n_rows, n_columns}.")
    matrix = given.reshape(1, -1) if np.ndim(given) == 1 else given
    pairs = Interactions.from_matrix(matrix).pairs
    if pairs.shape != (n_rows, n_columns):
        raise DataError(
            f"{keyword} must have shape {n_rows, n_columns}, a row for each query, not {pairs.shape}."
        )
    return pairs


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
