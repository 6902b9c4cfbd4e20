"""Scaling one member's scores to match those of the others."""

import math

import numpy as np

from tallyrec.numerics.primitives.jit import inlined, kernel
from tallyrec.numerics.primitives.lanes import WIDTH, load, splat, total

_at = np.uint64  # an unsigned index, which saves Numba's test for a negative one
_ZERO = np.float32(0)


@inlined
def _unseen_norm(row: np.ndarray, seen: np.ndarray) -> float:
    """The Euclidean norm of a row without the ascending items ``seen``."""
    wide = splat(0.0)
    rest = _ZERO
    start = np.int64(0)
    for place in range(len(seen) + 1):
        stop = np.int64(seen[place]) if place < len(seen) else np.int64(len(row))
        while start + WIDTH <= stop:
            wide += load(row, start) * load(row, start)
            start += WIDTH
        for item in range(start, stop):
            rest += row[_at(item)] * row[_at(item)]
        start = stop + 1
    return math.sqrt(total(wide) + rest)


@kernel
def match_scales(
    history_indptr: np.ndarray,
    history_items: np.ndarray,
    item_scales: np.ndarray,
    reference: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Clip ``scores`` at 0, multiply them by ``item_scales`` (items,), and scale each row.

    Over a history's unseen items, its row then has the norm of its row of ``reference``, times its entry of
    ``weights`` (histories,).
    """
    for u in range(len(scores)):
        row = scores[u]
        for item in range(len(row)):
            row[item] = max(row[item], _ZERO) * item_scales[item]
        seen = history_items[history_indptr[u] : history_indptr[u + 1]]
        norm = _unseen_norm(row, seen)
        scale = np.float32(weights[u] * _unseen_norm(reference[u], seen) / norm if norm > 0 else 0)
        for item in range(len(row)):
            row[item] *= scale
