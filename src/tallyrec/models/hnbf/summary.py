"""A summary of the training data, from which the defaults are chosen."""

import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.numerics.threads import spans
from tallyrec.training.backend import Backend

_N_BINS = 2**15  # one for each value of a positive float32's top 16 bits
_BLOCK_PAIRS = 2**20


@dataclass(frozen=True)
class DataSummary:
    """Statistics of the pairs that add up over blocks of users."""

    n_users: int
    n_items: int
    n_pairs: int
    total: float  # of the values
    histogram: np.ndarray  # of the values

    @classmethod
    def of(cls, pairs: Pairs) -> "DataSummary":
        """The summary of one block of users."""
        histogram = np.zeros(_N_BINS, np.int64)
        for first, stop in spans(pairs.n_pairs, _BLOCK_PAIRS):
            bins = pairs.values[first:stop].view(np.uint32) >> 16
            histogram += np.bincount(bins, minlength=_N_BINS)
        total = float(pairs.values.sum(dtype=np.float64))
        return cls(pairs.n_users, pairs.n_items, pairs.n_pairs, total, histogram)

    def __add__(self, other: "DataSummary") -> "DataSummary":
        return DataSummary(
            n_users=self.n_users + other.n_users,
            n_items=self.n_items,
            n_pairs=self.n_pairs + other.n_pairs,
            total=self.total + other.total,
            histogram=self.histogram + other.histogram,
        )

    @property
    def median(self) -> float:
        """The median value, rounded down to eight significant bits."""
        middle_bin = np.searchsorted(np.cumsum(self.histogram), self.n_pairs / 2)
        return max(float(np.uint32(middle_bin << 16).view(np.float32)), 1e-30)


def summarize(backend: Backend) -> DataSummary:
    """The summary of all the training data, wherever it lies."""
    return reduce(operator.add, backend.map_blocks(_summarize_block))


def _summarize_block(pairs: Pairs, first_user: int) -> DataSummary:
    return DataSummary.of(pairs)
