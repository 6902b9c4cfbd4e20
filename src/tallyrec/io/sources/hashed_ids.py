"""Encoding the ids of a large text file by way of their hashes.

The file is read twice, for the distinct ids and then for each row's 64-bit hash, which NumPy looks up.
DuckDB alone does the job more slowly. Keeping every row's text for a join costs more time as the file or
the ids grow long, and more memory for long ids. A cast to an ENUM takes about twice the time.
"""

from collections.abc import Mapping

import duckdb
import numpy as np

_MAX_HASH = np.uint64(2**64 - 1)


class HashedIds:
    """A column's distinct ids, with an index from the hash of each to its position in ``ids``."""

    def __init__(self, ids: np.ndarray, hashes: np.ndarray) -> None:
        self.ids = ids
        order = np.argsort(hashes)
        # A sentinel at the end stops every search.
        self._sorted_hashes = np.append(hashes[order], _MAX_HASH)
        self._codes = np.append(order, -1).astype(np.int32)
        # A hash's leading bits are its bucket. There are four to eight buckets for each id.
        bucket_bits = len(self._sorted_hashes).bit_length() + 2
        self._shift = 64 - bucket_bits
        lowest_hashes = np.arange(2**bucket_bits, dtype=np.uint64) << self._shift
        self._bucket_starts = self._sorted_hashes.searchsorted(lowest_hashes).astype(np.int32)

    @property
    def has_collision(self) -> bool:
        """Whether two ids share a hash, as ids that differ only in every eighth character can."""
        return not np.diff(self._sorted_hashes).all()

    def codes(self, hashes: np.ndarray) -> np.ndarray:
        """Each hash's position in ``ids``, or -1, by a linear search from the start of its bucket."""
        slots = self._bucket_starts.take((hashes >> self._shift).view(np.int64))
        searching = missed = np.flatnonzero(self._sorted_hashes.take(slots) != hashes)
        while len(searching := searching[self._sorted_hashes.take(slots[searching]) < hashes[searching]]):
            slots[searching] += 1
        codes: np.ndarray = self._codes.take(slots)
        codes[missed[self._sorted_hashes.take(slots[missed]) != hashes[missed]]] = -1
        return codes


def hashed_ids(
    connection: duckdb.DuckDBPyConnection, source: str, columns: Mapping[str, str]
) -> dict[str, HashedIds]:
    """The distinct ids in each role's column of the SQL ``source``, found in one pass."""
    names = ", ".join(columns.values())
    connection.execute(f"CREATE TABLE ids AS SELECT {names} FROM {source} GROUP BY GROUPING SETS ({names})")
    by_role = {}
    for role, column in columns.items():
        query = f"SELECT {column} AS id, hash(id) AS id_hash FROM ids WHERE id NOT NULL ORDER BY id"
        found = connection.sql(query).fetchnumpy()
        by_role[role] = HashedIds(np.asarray(found["id"]), np.asarray(found["id_hash"]))
    return by_role
