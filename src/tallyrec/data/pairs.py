"""The sparse users-by-items matrix that every layer passes around."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray, spmatrix

_FEW_TRIPLES = 64


@dataclass(frozen=True, eq=False)
class Pairs:
    """Positive values in compressed sparse rows (CSR), with each row's items ascending and distinct.

    Unlike SciPy's matrices this keeps 64-bit offsets beside 32-bit items, so the kernels compile one
    signature for every size. The arrays are contiguous and writable, and nobody writes to them.
    """

    indptr: np.ndarray  # int64, (n_users + 1,)
    indices: np.ndarray  # int32, (n_pairs,)
    values: np.ndarray  # float32, (n_pairs,)
    n_items: int

    @classmethod
    def from_scipy(cls, matrix: "sparray | spmatrix") -> "Pairs":
        """Copy a sparse matrix, summing repeated entries and dropping zeros."""
        entries = matrix.tocoo()
        return cls.from_triples(entries.row, entries.col, entries.data, matrix.shape)

    @classmethod
    def from_triples(
        cls, users: np.ndarray, items: np.ndarray, values: np.ndarray, shape: tuple[int, int]
    ) -> "Pairs":
        """Build from coordinates and values, summing repeated entries in float64 and dropping zeros."""
        if max(len(users), shape[0]) <= _FEW_TRIPLES:  # SciPy's checks would take most of the time
            cells, places = np.unique(np.asarray(users, np.int64) * shape[1] + items, return_inverse=True)
            sums = np.bincount(places, values, len(cells)).astype(np.float32)
            return pairs_at(cells[sums != 0], shape, sums[sums != 0])
        from scipy.sparse import coo_array

        # A matrix's own astype would first sum its entries in place, in their old type and by a slow sort.
        rows = coo_array((np.asarray(values, np.float64), (users, items)), shape=shape).tocsr()
        rows.data = rows.data.astype(np.float32)
        rows.eliminate_zeros()
        return cls(rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data, shape[1])

    @classmethod
    def empty(cls, n_users: int, n_items: int) -> "Pairs":
        """A matrix without any pair."""
        return cls(np.zeros(n_users + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32), n_items)

    @classmethod
    def stacked(cls, blocks: Sequence["Pairs"]) -> "Pairs":
        """Blocks of rows, one after another."""
        indptr = np.cumsum(np.concatenate([[0], *(block.user_degrees() for block in blocks)]), dtype=np.int64)
        indices = np.concatenate([block.indices for block in blocks])
        return cls(indptr, indices, np.concatenate([block.values for block in blocks]), blocks[0].n_items)

    @classmethod
    def repeated(cls, items: np.ndarray, n_users: int, n_items: int) -> "Pairs":
        """Rows that each have the same ascending items, with values of 1."""
        indices = np.tile(items.astype(np.int32), n_users)
        return cls(np.arange(n_users + 1) * len(items), indices, np.ones(len(indices), np.float32), n_items)

    @property
    def n_users(self) -> int:
        return len(self.indptr) - 1

    @property
    def n_pairs(self) -> int:
        return len(self.indices)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_users, self.n_items

    def user_degrees(self) -> np.ndarray:
        """The number of pairs of each user."""
        return np.asarray(self.indptr[1:] - self.indptr[:-1])

    def item_degrees(self) -> np.ndarray:
        """The number of pairs of each item."""
        degrees = np.zeros(self.n_items, np.int64)
        np.add.at(degrees, self.indices, 1)  # bincount would copy the indices to 64 bits
        return degrees

    def user_shares(self) -> np.ndarray:
        """The share of all users who have each item."""
        return (self.item_degrees() / max(1, self.n_users)).astype(np.float32)

    def pair_users(self) -> np.ndarray:
        """The user index of every pair."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), self.user_degrees())

    def block(self, first: int, stop: int) -> "Pairs":
        """Rows ``first`` to ``stop``, sharing this matrix's memory."""
        if first == 0 and stop == len(self.indptr) - 1:
            return self
        indptr = self.indptr[first : stop + 1]
        span = slice(indptr.item(0), indptr.item(-1))
        return Pairs(indptr - span.start, self.indices[span], self.values[span], self.n_items)

    def take(self, users: np.ndarray) -> "Pairs":
        """The given rows, in the given order."""
        if len(users) == 1:
            user = int(users[0])
            return self.block(user, user + 1)
        starts = self.indptr[users]
        lengths = self.indptr[users + 1] - starts
        indptr = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
        positions = np.repeat(starts - indptr[:-1], lengths) + np.arange(indptr[-1])
        return Pairs(indptr, self.indices[positions], self.values[positions], self.n_items)

    def take_or_empty(self, users: np.ndarray) -> "Pairs":
        """The same, where -1 stands for an empty row."""
        if users.min(initial=0) >= 0:
            return self.take(users)
        if len(users) == 1:
            return Pairs.empty(1, self.n_items)
        with_empty_row = Pairs(np.append(self.indptr, self.n_pairs), self.indices, self.values, self.n_items)
        return with_empty_row.take(np.where(users < 0, self.n_users, users))

    def cells(self, n_columns: int) -> np.ndarray:
        """Each pair's position in a flattened matrix of that width. They ascend."""
        return self.pair_users().astype(np.int64) * n_columns + self.indices

    def are_in(self, other: "Pairs") -> np.ndarray:
        """Mark the pairs that ``other`` has too."""
        n_columns = max(self.n_items, other.n_items)
        wanted = self.cells(n_columns)
        cells = np.append(other.cells(n_columns), -1)  # for a pair past the last
        return np.asarray(cells[np.searchsorted(cells[:-1], wanted)] == wanted)

    def where(self, keep: np.ndarray) -> "Pairs":
        """The pairs marked in ``keep``, in a matrix of the same shape."""
        indptr = self.indptr - np.searchsorted(np.flatnonzero(~keep), self.indptr)
        return Pairs(indptr, self.indices[keep], self.values[keep], self.n_items)

    def with_values(self, values: np.ndarray) -> "Pairs":
        """The same pairs with other values."""
        return Pairs(self.indptr, self.indices, values.astype(np.float32, copy=False), self.n_items)

    def with_width(self, n_items: int) -> "Pairs":
        """The same rows among more items, or without those from ``n_items`` on."""
        is_cut = n_items < self.n_items and self.indices.max(initial=-1) >= n_items
        kept = self.where(self.indices < n_items) if is_cut else self
        return kept if n_items == self.n_items else Pairs(kept.indptr, kept.indices, kept.values, n_items)

    def binary(self) -> "Pairs":
        """The same pairs with values of 1."""
        return self.with_values(np.ones(self.n_pairs, np.float32))

    def with_items(self, items: np.ndarray) -> "Pairs":
        """Each row with its one of ``items`` added, at the row's mean value or else 1. -1 adds nothing."""
        owners = self.pair_users()
        degrees = self.user_degrees()
        lacks = items >= 0
        lacks[owners[self.indices == items[owners]]] = False
        totals = np.bincount(owners, self.values, self.n_users)
        means = np.where(degrees > 0, totals / np.maximum(degrees, 1), 1)
        places = self.indptr[:-1] + np.bincount(owners[self.indices < items[owners]], minlength=self.n_users)
        return Pairs(
            self.indptr + np.append(0, np.cumsum(lacks)),
            np.insert(self.indices, places[lacks], items[lacks]),
            np.insert(self.values, places[lacks], means[lacks]),
            self.n_items,
        )

    def transposed(self) -> "Pairs":
        """Items by users."""
        columns = self.to_scipy().tocsc()
        return Pairs(
            columns.indptr.astype(np.int64), columns.indices.astype(np.int32), columns.data, self.n_users
        )

    def compressed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The three arrays, as kernels take them."""
        return self.indptr, self.indices, self.values

    def to_scipy(self) -> "csr_array":
        """A copy as a SciPy array."""
        from scipy.sparse import csr_array

        indptr = self.indptr.astype(np.int32 if self.n_pairs < 2**31 else np.int64)
        return csr_array((self.values, self.indices, indptr), shape=self.shape, copy=True)


def pairs_at(cells: np.ndarray, shape: tuple[int, int], values: np.ndarray | None = None) -> Pairs:
    """The pairs at these distinct, ascending positions in a flattened matrix. Their values default to 1."""
    indptr = np.searchsorted(cells, np.arange(shape[0] + 1) * shape[1])
    values = np.ones(len(cells), np.float32) if values is None else values.astype(np.float32)
    return Pairs(indptr, (cells % shape[1]).astype(np.int32), values, shape[1])
