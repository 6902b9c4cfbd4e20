"""A log or a graph from a SciPy sparse matrix. It is no table: every row and column number is an id."""

import logging
from typing import TYPE_CHECKING

import numpy as np

from tallyrec.data.dataset import DatasetT
from tallyrec.data.source import Source
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError, LimitError
from tallyrec.io.cells import as_float32
from tallyrec.io.rows import Rows
from tallyrec.io.summing import sum_edges, sum_rows

if TYPE_CHECKING:
    from scipy.sparse import sparray, spmatrix

logger = logging.getLogger(__name__)


def read_matrix(
    cls: type[DatasetT], matrix: "sparray | spmatrix", *, drop_invalid: bool = False, edges: bool = False
) -> DatasetT:
    """Check and copy a matrix of users by items or, with ``edges``, an adjacency matrix."""
    rows = _checked_entries(matrix, drop_invalid, edges)
    if edges and rows.users != rows.items:
        raise DataError(
            f"An adjacency matrix is square, and this has shape {matrix.shape}.",
            "Pass a matrix of users by items to Interactions.from_matrix.",
        )
    data = (sum_edges if edges else sum_rows)(cls, [rows], keep_unused_ids=True)
    if data.returned is not None and data.source is not None:
        logger.info("%s Negative entries are returns.", data.source.describe())
    return data


def _checked_entries(matrix: "sparray | spmatrix", drop_invalid: bool, edges: bool) -> Rows:
    if getattr(matrix, "ndim", None) != 2 or not hasattr(matrix, "tocoo") or matrix.dtype.kind not in "biuf":
        found = type(matrix).__name__ + (f" of {matrix.dtype}" if hasattr(matrix, "dtype") else "")
        raise DataError(f"Expected a SciPy sparse matrix of real numbers, users by items, not {found}.")
    if max(matrix.shape) >= 2**31:
        raise LimitError(
            f"The matrix has shape {matrix.shape}, and every row and column is an id; "
            f"the limit is {2**31 - 1:,} of each.",
            "Pass the entries as a frame, where only the ids that occur take memory.",
        )
    entries = matrix.tocoo(copy=False)
    rows = Rows(Source("the matrix", "users by items", {}))
    for role, indices, n_ids in zip(("user", "item"), (entries.row, entries.col), matrix.shape, strict=True):
        rows.ids[role] = Vocabulary(np.arange(n_ids, dtype=np.int64))
        rows.arrays[role] = indices.astype(np.int32, copy=False)
    rows.arrays["value"] = as_float32(entries.data)

    def locate(entry: int, role: str) -> tuple[str, object]:
        return f"The matrix, row {entries.row[entry]}, column {entries.col[entry]}", entries.data[entry]

    rows.check(locate, drop_invalid, skipped={}, has_returns=not edges)
    return rows
