"""The users' or the items' counts during the warm start."""

from typing import Self

import numpy as np

from tallyrec.models.hnbf.kernels import soft_counts
from tallyrec.numerics.layout import aligned_zeros, round_up
from tallyrec.storage.arrays import Arrays


class Counts:
    """How many of each row's pairs fall to each factor, and the weights that the next sweep goes by.

    The weights are kept in ``weights``, (rows, padded K), if that is given.
    """

    def __init__(self, n_rows: int, n_factors: int, prior: float, weights: np.ndarray | None = None) -> None:
        self.prior = np.float32(prior)
        self.counts = aligned_zeros(n_rows, round_up(n_factors))
        self.weights = aligned_zeros(*self.counts.shape) if weights is None else weights
        self.weights[...] = self.prior

    def start_from(self, counts: np.ndarray) -> Self:
        """Take these counts, (rows, K) with or without padding."""
        self.counts[:, : counts.shape[1]] = counts
        np.add(self.counts, self.prior, out=self.weights)
        return self

    def collect(self, rows: slice, new_counts: np.ndarray, momentum: float, first: int = 0) -> np.ndarray:
        """Give these rows their new counts, and return the sum of their new weights.

        The rows of ``new_counts`` (copies, any, padded K) from ``first`` on are summed, and left zero.
        """
        totals = np.zeros(self.counts.shape[1])
        soft_counts.collect_counts(
            new_counts, first, self.prior, np.float32(momentum), self.counts[rows], self.weights[rows], totals
        )
        return totals

    def state(self) -> Arrays:
        """The arrays that a checkpoint keeps."""
        return {"counts": self.counts, "weights": self.weights}
