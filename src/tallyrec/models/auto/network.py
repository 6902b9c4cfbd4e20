"""Training the ranker's network, which learns what the linear part leaves over."""

import numpy as np

from tallyrec.data.event_rows import run_starts
from tallyrec.data.questions import ranges
from tallyrec.numerics.threads import stop_if_abandoned

_N_HIDDEN = 32
_BATCH = 128  # questions
_QUESTIONS_A_STEP = 10  # so each is seen about 13 times
_MAX_STEPS = 400
_STEP_SIZE = 0.01
_WEIGHT_DECAY = 1.0
_MOMENTUM, _SQUARES_MOMENTUM = 0.9, 0.99


def train_network(
    inputs: np.ndarray,
    offsets: np.ndarray,
    questions: np.ndarray,
    chosen: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The two layers that best add to the ``offsets`` in a softmax over each question's rows.

    ``inputs`` are standardized, and ``chosen`` says how often each row was chosen. The method is Adam with
    weight decay, and the result is the mean of the second half of its steps.
    """
    firsts = np.flatnonzero(run_starts(questions))
    lengths = np.diff(firsts, append=len(questions))
    n_inputs = inputs.shape[1]
    layers = [
        rng.standard_normal((n_inputs, _N_HIDDEN), np.float32) / n_inputs**0.5,
        np.zeros(_N_HIDDEN, np.float32),
    ]
    layers[0][-1] = 0
    means, squares, sums = ([np.zeros_like(layer) for layer in layers] for _ in range(3))
    n_steps = min(_MAX_STEPS, 1 + len(firsts) // _QUESTIONS_A_STEP)
    for step in range(1, n_steps + 1):
        stop_if_abandoned()
        batch = rng.integers(len(firsts), size=_BATCH)
        owners, rows = ranges(firsts[batch], lengths[batch])
        gradients = network_gradients(layers, inputs[rows], offsets[rows], owners, chosen[rows])
        for layer, gradient, mean, square, total in zip(layers, gradients, means, squares, sums, strict=True):
            mean += (1 - _MOMENTUM) * (gradient - mean)
            square += (1 - _SQUARES_MOMENTUM) * (gradient**2 - square)
            direction = (
                mean / (1 - _MOMENTUM**step) / (np.sqrt(square / (1 - _SQUARES_MOMENTUM**step)) + 1e-8)
            )
            layer -= _STEP_SIZE * (direction + _WEIGHT_DECAY * layer)
            total += layer * (step > n_steps // 2)
    first_layer, last_layer = (total / (n_steps - n_steps // 2) for total in sums)
    return first_layer, last_layer


def network_gradients(
    layers: list[np.ndarray],
    inputs: np.ndarray,
    offsets: np.ndarray,
    questions: np.ndarray,
    chosen: np.ndarray,
) -> list[np.ndarray]:
    """Of the softmax loss, for each layer. ``questions`` ascend from 0, and none is left out."""
    first_layer, last_layer = layers
    firsts = np.flatnonzero(run_starts(questions))
    hidden = np.maximum(inputs @ first_layer, 0)
    scores = offsets + hidden @ last_layer
    odds = np.exp(np.maximum(scores - np.maximum.reduceat(scores, firsts)[questions], -40))
    errors = odds * (np.add.reduceat(chosen, firsts) / np.add.reduceat(odds, firsts))[questions] - chosen
    return [inputs.T @ ((hidden > 0) * errors[:, None]) * last_layer, errors @ hidden]
