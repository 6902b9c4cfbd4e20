"""The scores of a small network."""

import numpy as np

from tallyrec.numerics.primitives.jit import kernel


@kernel
def network_scores(
    inputs: np.ndarray,
    limits: np.ndarray,
    layers: tuple[np.ndarray, np.ndarray, np.ndarray],
    hidden: np.ndarray,
    out: np.ndarray,
) -> None:
    """b · x + v · max(0, W' x) for each row x of ``inputs``, once it is clipped. A row ends in a 1.

    ``limits`` are the least and the greatest x. ``layers`` are b, which may be shorter than x, W and v.
    Unlike BLAS's, the rounding does not depend on the batch.
    """
    linear, first_layer, last_layer = layers
    for row in range(len(inputs)):
        score = np.float32(0)
        for unit in range(len(hidden)):
            hidden[unit] = 0
        for column in range(inputs.shape[1]):
            value = min(max(inputs[row, column], limits[0, column]), limits[1, column])
            if column < len(linear):
                score += value * linear[column]
            for unit in range(len(hidden)):
                hidden[unit] += value * first_layer[column, unit]
        for unit in range(len(hidden)):
            score += max(hidden[unit], np.float32(0)) * last_layer[unit]
        out[row] = score
