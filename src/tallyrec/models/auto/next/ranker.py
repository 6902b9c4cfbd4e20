"""From an item's features to its score and its probability."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy.special import expit

from tallyrec.models.auto.kernels.next_items import ranker_scores
from tallyrec.models.auto.next.asked import CONTEXT
from tallyrec.models.auto.next.evidence import features_of
from tallyrec.models.auto.next.signal import Signal
from tallyrec.storage.arrays import State, checked

_MAX_COEFFICIENT = 1e9


@dataclass(frozen=True, eq=False)
class Ranker:
    """A score is a linear part plus a small network. The inputs are the features, the context and a 1.

    All arrays are float32.
    """

    names: tuple[str, ...]  # of the inputs
    linear: np.ndarray  # (features,)
    limits: np.ndarray  # (2, inputs): the range that was learned from, to which every input is held
    first_layer: np.ndarray  # (inputs, hidden)
    last_layer: np.ndarray  # (hidden,)
    calibration: np.ndarray  # (1 + context + 1,): a logistic regression on the log share and the context

    @classmethod
    def usual(cls, types: Sequence[type[Signal]]) -> Self:
        """The ranker for a log with too few visits to learn from."""
        features = features_of(types)
        names = (*(f"{signal}: {each.name}" for signal, each in features), *CONTEXT, "intercept")
        linear = np.array([each.usual for _, each in features], np.float32)
        calibration = np.eye(len(CONTEXT) + 2, dtype=np.float32)[0].copy()
        limits = np.repeat(
            np.array([[-_MAX_COEFFICIENT], [_MAX_COEFFICIENT]], np.float32), len(names), axis=1
        )
        first_layer = np.zeros((len(names), 0), np.float32)
        return cls(names, linear, limits, first_layer, np.zeros(0, np.float32), calibration)

    @classmethod
    def restore(cls, state: State, types: Sequence[type[Signal]]) -> Self:
        usual = cls.usual(types)
        if tuple(state.entry("names", list)) != usual.names:
            raise ValueError("the features of the next item are not those of its signals")
        n_hidden = len(state.arrays["last_layer"])
        shapes = {name: array.shape for name, array in usual.state().arrays.items()}
        shapes |= {"first_layer": (len(usual.names), n_hidden), "last_layer": (n_hidden,)}
        limit = _MAX_COEFFICIENT
        arrays = {
            name: checked(state.arrays, name, np.float32, shape, -limit, limit)
            for name, shape in shapes.items()
        }
        return cls(usual.names, **arrays)

    def state(self) -> State:
        return State(
            {"names": list(self.names)}, {each.name: getattr(self, each.name) for each in fields(self)[1:]}
        )

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        """(cells,) from (cells, inputs). Only differences within a question matter."""
        scores = np.empty(len(inputs), np.float32)
        layers = self.linear, self.first_layer, self.last_layer
        ranker_scores(inputs, self.limits, layers, np.empty_like(self.last_layer), scores)
        return scores

    def probabilities(self, log_shares: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """(cells,) from each item's log share of its question's candidates."""
        context = np.clip(inputs[:, len(self.linear) :], *self.limits[:, len(self.linear) :])
        logits = self.calibration[0] * log_shares + np.einsum("ck,k->c", context, self.calibration[1:])
        return np.asarray(expit(np.maximum(logits, -60)), np.float32)


def log_shares(scores: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The log softmax within each of the ascending ``rows``. Cells count in its sum by their ``weights``."""
    peaks = np.full(rows.max(initial=0) + 1, -np.inf, np.float32)
    np.maximum.at(peaks, rows, np.where(weights > 0, scores, -np.inf))
    relative = scores - np.where(np.isfinite(peaks), peaks, 0)[rows]
    sums = np.bincount(rows, weights * np.exp(np.minimum(relative, 0)))
    return np.asarray(relative - np.log(np.maximum(sums, 1e-30))[rows], np.float32)
