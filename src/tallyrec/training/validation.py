"""Setting training pairs aside for validation, in a way that does not depend on how users are shared out."""

from dataclasses import dataclass

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.pairs import Pairs
from tallyrec.numerics.pair_hashes import pair_uniforms


def stream_key(seed: int, *purpose: int) -> int:
    """A key for the hashing kernels, unrelated to that of any other seed or purpose."""
    return int(np.random.SeedSequence([seed, *purpose]).generate_state(1, np.uint64)[0] >> 1)


def uniforms(pairs: Pairs, users: np.ndarray, key: int) -> np.ndarray:
    """A uniform number for each pair, fixed by the key, its row's number in ``users`` and its item."""
    numbers = np.empty(pairs.n_pairs, np.float32)
    pair_uniforms(pairs.indptr, pairs.indices, users, key, numbers)
    return numbers


def row_uniforms(users: np.ndarray, width: int, key: int) -> np.ndarray:
    """(users, width) uniform numbers, each row fixed by the key and its number in ``users``."""
    columns = np.tile(np.arange(width, dtype=np.int32), len(users))
    grid = Pairs(width * np.arange(len(users) + 1), columns, np.empty(0, np.float32), width)
    return uniforms(grid, users, key).reshape(len(users), width)


@dataclass(frozen=True)
class ValidationSplit:
    """Holds out about ``pair_share`` of the pairs of ``user_share`` of the users; never all of a user's."""

    user_share: float
    pair_share: float
    key: int

    def held_out(self, pairs: Pairs, users: np.ndarray) -> np.ndarray:
        """Mark the pairs to hold out. ``users`` has each row's index in the whole data."""
        chosen = np.flatnonzero(row_uniforms(users, 1, self.key)[:, 0] < self.user_share)
        sample = pairs.take(chosen)
        rows = sample.pair_users()
        held = uniforms(sample, users[chosen], self.key + 1) < self.pair_share
        held &= (np.bincount(rows[held], minlength=len(chosen)) < sample.user_degrees())[rows]
        marks = np.zeros(pairs.n_pairs, bool)
        marks[np.flatnonzero(held) + (pairs.indptr[chosen] - sample.indptr[:-1])[rows[held]]] = True
        return marks


class _EdgeSplit(ValidationSplit):
    """Holds out as large a share of a graph's edges, in both directions; never a node's pair with itself."""

    def held_out(self, pairs: Pairs, users: np.ndarray) -> np.ndarray:
        sources = users[pairs.pair_users()]
        higher_ends = np.maximum(sources, pairs.indices).astype(np.int32)
        one_a_row = Pairs(np.arange(pairs.n_pairs + 1), higher_ends, pairs.values, pairs.n_items)
        draws = uniforms(one_a_row, np.minimum(sources, pairs.indices), self.key)
        return np.asarray((draws < self.user_share * self.pair_share) & (sources != pairs.indices))


def validation_split(data: Dataset, user_share: float, pair_share: float, key: int) -> ValidationSplit:
    """The split that suits the data. It is small, so it can be sent to each block of users."""
    return (_EdgeSplit if data.is_graph else ValidationSplit)(user_share, pair_share, key)
