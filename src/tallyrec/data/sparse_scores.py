"""Sparse rows of scores, whose every operation costs as much as their entries, whatever their width."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallyrec.data.event_rows import run_starts
from tallyrec.data.pairs import Pairs, pairs_at
from tallyrec.numerics import neighbours as kernels
from tallyrec.numerics.sorting import stable_order

_local = threading.local()


class SparseScores(NamedTuple):
    """Compressed sparse rows as in `Pairs`, except that a row's entries are in no order."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    n_items: int

    @classmethod
    def of(cls, pairs: Pairs, values: np.ndarray | None = None) -> "SparseScores":
        """The pairs, perhaps with other values."""
        values = pairs.values if values is None else values.astype(np.float32, copy=False)
        return cls(pairs.indptr, pairs.indices, values, pairs.n_items)

    @classmethod
    def with_room(cls, n_rows: int, n_entries: int, n_items: int) -> "SparseScores":
        """Empty rows for a kernel to fill."""
        return cls(
            np.zeros(n_rows + 1, np.int64),
            np.empty(n_entries, np.int32),
            np.empty(n_entries, np.float32),
            n_items,
        )

    def compressed(self) -> kernels.Compressed:
        """The three arrays, as kernels take them."""
        return self.indptr, self.indices, self.values

    def trimmed(self) -> "SparseScores":
        """The rows without any room that is left."""
        count = self.indptr[-1]
        return SparseScores(self.indptr, self.indices[:count], self.values[:count], self.n_items)

    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.indptr) - 1), self.indptr[1:] - self.indptr[:-1])

    def times(self, table: "Pairs | SparseScores") -> "SparseScores":
        """The matrix product."""
        n_rows = len(self.indptr) - 1
        n_terms = int((table.indptr[1:][self.indices] - table.indptr[self.indices]).sum())
        out = SparseScores.with_room(n_rows, min(n_terms, n_rows * table.n_items) + 1, table.n_items)
        kernels.multiply(self.compressed(), table.compressed(), scratch(table.n_items), out.compressed())
        return out.trimmed()

    def largest(self, n: int, left_out: "Pairs | SparseScores | None" = None) -> "SparseScores":
        """Each row's n largest positive entries, outside its row of ``left_out``."""
        n_rows = len(self.indptr) - 1
        if left_out is None:
            if len(self.values) <= n and self.values.all():
                return self
            left_out = SparseScores.with_room(n_rows, 0, self.n_items)
        out = SparseScores.with_room(n_rows, min(n * n_rows, len(self.values)), self.n_items)
        kept = np.empty(min(len(self.values), self.n_items), np.float32)
        buffers = scratch(self.n_items), kept
        kernels.keep_largest(self.compressed(), left_out.compressed(), buffers, n, out.compressed())
        return out.trimmed()

    def least(self) -> np.ndarray:
        """Each row's least value, or 1 if that is less."""
        least = np.ones(len(self.indptr) - 1, np.float32)
        np.minimum.at(least, self.rows(), self.values)
        return least

    def at(self, wanted: "Pairs | SparseScores") -> np.ndarray:
        """The value at each of the ``wanted`` entries, or 0."""
        out = np.empty(len(wanted.indices), np.float32)
        kernels.gather(self.compressed(), wanted.compressed(), scratch(self.n_items), out)
        return out

    def to_pairs(self) -> Pairs:
        """The same entries in order."""
        order = stable_order(self.rows() * self.n_items + self.indices)
        return Pairs(self.indptr, self.indices[order], self.values[order], self.n_items)


def union(parts: Sequence[Pairs | SparseScores]) -> Pairs:
    """The entries that any of some matrices of one shape has, with values of 1."""
    n_rows, n_items = len(parts[0].indptr) - 1, parts[0].n_items
    row_cells = np.arange(n_rows, dtype=np.int32 if n_rows * n_items < 2**31 else np.int64) * n_items
    cells = [np.repeat(row_cells, part.indptr[1:] - part.indptr[:-1]) + part.indices for part in parts]
    joined = np.sort(np.concatenate(cells))
    return pairs_at(joined[run_starts(joined)], (n_rows, n_items))


def scratch(size: int) -> np.ndarray:
    """At least ``size`` zeros of this thread's own, which a kernel must leave as zeros."""
    if len(getattr(_local, "zeros", ())) < size:
        _local.zeros = np.zeros(size, np.float32)
    zeros: np.ndarray = _local.zeros
    return zeros
