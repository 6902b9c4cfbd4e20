"""Arrays laid out for the vector kernels: aligned to cache lines, and padded with zeros."""

import math

import numpy as np

from tallyrec.numerics.machine import aligned_bytes
from tallyrec.numerics.primitives.lanes import WIDTH


def round_up(count: int, multiple: int = WIDTH) -> int:
    """The smallest multiple that is at least ``count``. By default, that makes whole vectors."""
    return -(-count // multiple) * multiple


def aligned_zeros(*shape: int) -> np.ndarray:
    """A float32 array of zeros that starts on a cache line."""
    return aligned_bytes(4 * math.prod(shape)).view(np.float32).reshape(shape)


def padded(matrix: np.ndarray) -> np.ndarray:
    """An aligned copy of a (rows, K) matrix, with zero columns that round K up to whole vectors."""
    rows = aligned_zeros(len(matrix), round_up(matrix.shape[1]))
    rows[:, : matrix.shape[1]] = matrix
    return rows


def interleaved_zeros(n_rows: int, n_factors: int) -> np.ndarray:
    """Zeros of shape (rows, K rounded up to 8, 2).

    Each factor has two numbers side by side, so that one vector operation serves both.
    """
    return aligned_zeros(n_rows, round_up(n_factors, WIDTH // 2), 2)


def interleaved(first: np.ndarray | float, second: np.ndarray | float) -> np.ndarray:
    """Two (rows, K) matrices, or a matrix and a scalar, in the layout of `interleaved_zeros`."""
    n_rows, n_factors = np.broadcast_shapes(np.shape(first), np.shape(second))
    rows = interleaved_zeros(n_rows, n_factors)
    rows[:, :n_factors, 0] = first
    rows[:, :n_factors, 1] = second
    return rows
