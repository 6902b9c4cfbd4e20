"""A linear score with a small network on top, learned as a softmax over groups of rows."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np

from tallyrec.data.event_rows import run_starts
from tallyrec.data.questions import ranges
from tallyrec.models.auto.kernels.network import network_scores
from tallyrec.numerics.regression import Prior, fit_softmax
from tallyrec.numerics.threads import stop_if_abandoned
from tallyrec.storage.arrays import Arrays, checked

MAX_COEFFICIENT = 1e9
_MAX_LINEAR_ROWS = 120_000
_N_HIDDEN = 32
_BATCH_ROWS = 5000
_STEP_SIZE = 0.01
_WEIGHT_DECAY = 1.0
_MOMENTUM, _SQUARES_MOMENTUM = 0.9, 0.99


class Choices(NamedTuple):
    """Rows that compete within their groups."""

    inputs: np.ndarray  # float32, (rows, inputs). The last input is 1
    groups: np.ndarray  # ascending
    chosen: np.ndarray  # float32: how often each row was chosen
    sample_weights: np.ndarray  # how many rows of its group each one stands for


@dataclass(frozen=True, eq=False)
class Network:
    """The hidden layer learns what the linear part leaves over. All arrays are float32."""

    linear: np.ndarray  # for the first inputs
    limits: np.ndarray  # (2, inputs): the range that was learned from, to which every input is held
    first_layer: np.ndarray  # (inputs, hidden)
    last_layer: np.ndarray  # (hidden,)

    @classmethod
    def of_linear(cls, linear: np.ndarray, n_inputs: int) -> Self:
        """One without a hidden layer."""
        limits = np.repeat(np.array([[-MAX_COEFFICIENT], [MAX_COEFFICIENT]], np.float32), n_inputs, axis=1)
        empty = np.zeros((n_inputs, 0), np.float32)
        return cls(linear.astype(np.float32), limits, empty, np.zeros(0, np.float32))

    def restored(self, arrays: Arrays) -> Self:
        """Undo `arrays` for a network with this one's inputs, checking everything."""
        n_hidden = len(arrays["last_layer"])
        shapes = {name: array.shape for name, array in self.arrays().items()}
        shapes |= {"first_layer": (len(self.first_layer), n_hidden), "last_layer": (n_hidden,)}
        limits = -MAX_COEFFICIENT, MAX_COEFFICIENT
        return type(self)(
            *(checked(arrays, name, np.float32, each, *limits) for name, each in shapes.items())
        )

    def arrays(self) -> Arrays:
        """The named arrays of a file."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        """(rows,) from (rows, inputs). Only differences within a group matter."""
        scores = np.empty(len(inputs), np.float32)
        layers = self.linear, self.first_layer, self.last_layer
        network_scores(inputs, self.limits, layers, np.empty_like(self.last_layer), scores)
        return scores

    def fitted(self, choices: Choices, precision: float, n_steps: int, rng: np.random.Generator) -> Self:
        """The best network, under a prior at this one's linear part. With no steps it has no hidden layer.

        The inputs are standardized in place, and the result takes them as they were.
        """
        inputs, groups, chosen, sample_weights = choices
        stride = 1 + len(inputs) // _MAX_LINEAR_ROWS
        sample = inputs[::stride]
        centres, scales = sample.mean(axis=0, dtype=float), sample.std(axis=0, dtype=float) + 0.05
        centres[-1], scales[-1] = 0, 1
        limits = np.array([inputs.min(axis=0), inputs.max(axis=0)])
        inputs -= centres.astype(np.float32)
        inputs /= scales.astype(np.float32)

        n_linear = len(self.linear)
        prior = Prior(self.linear * scales[:n_linear], np.full(n_linear, precision))
        some = (np.cumsum(run_starts(groups)) - 1) % stride == 0
        linear = fit_softmax(inputs[some, :n_linear], groups[some], chosen[some], sample_weights[some], prior)
        network = replace(self, linear=(linear / scales[:n_linear]).astype(np.float32), limits=limits)
        if n_steps == 0:
            return network
        offsets = inputs[:, :n_linear] @ linear.astype(np.float32) + np.log(sample_weights, dtype=np.float32)
        first_layer, last_layer = _trained_layers(choices, offsets, n_steps, rng)
        first_layer = first_layer / scales[:, None]
        first_layer[-1] -= centres @ first_layer
        return replace(network, first_layer=first_layer.astype(np.float32), last_layer=last_layer)


def _trained_layers(
    choices: Choices, offsets: np.ndarray, n_steps: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The two layers that best add to the ``offsets``.

    The method is Adam with weight decay, and the result is the mean of the second half of its steps.
    """
    inputs, groups, chosen, _ = choices
    firsts = np.flatnonzero(run_starts(groups))
    lengths = np.diff(firsts, append=len(groups))
    n_inputs = inputs.shape[1]
    layers = [
        rng.standard_normal((n_inputs, _N_HIDDEN), np.float32) / n_inputs**0.5,
        np.zeros(_N_HIDDEN, np.float32),
    ]
    layers[0][-1] = 0
    means, squares, sums = ([np.zeros_like(layer) for layer in layers] for _ in range(3))
    for step in range(1, n_steps + 1):
        stop_if_abandoned()
        batch = rng.integers(len(firsts), size=1 + _BATCH_ROWS * len(firsts) // len(groups))
        owners, rows = ranges(firsts[batch], lengths[batch])
        gradients = network_gradients(layers, inputs.take(rows, axis=0), offsets[rows], owners, chosen[rows])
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
    groups: np.ndarray,
    chosen: np.ndarray,
) -> list[np.ndarray]:
    """Of the softmax loss, for each layer. ``groups`` ascend from 0, and none is left out."""
    first_layer, last_layer = layers
    firsts = np.flatnonzero(run_starts(groups))
    hidden = np.maximum(inputs @ first_layer, 0)
    scores = offsets + hidden @ last_layer
    odds = np.exp(np.maximum(scores - np.maximum.reduceat(scores, firsts)[groups], -40))
    errors = odds * (np.add.reduceat(chosen, firsts) / np.add.reduceat(odds, firsts))[groups] - chosen
    return [inputs.T @ ((hidden > 0) * errors[:, None]) * last_layer, errors @ hidden]
