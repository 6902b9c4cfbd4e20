"""From an item's features to its score and its probability."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from tallyrec.models.auto.network import MAX_COEFFICIENT, Network
from tallyrec.models.auto.next.asked import CONTEXT
from tallyrec.models.auto.next.evidence import features_of
from tallyrec.models.auto.next.signal import Signal
from tallyrec.storage.arrays import State, checked


@dataclass(frozen=True, eq=False)
class Ranker:
    """The inputs are the features, the context and a 1. The network's linear part takes the features."""

    names: tuple[str, ...]  # of the inputs
    network: Network
    calibration: np.ndarray  # float32, (1 + context + 1,): a logistic regression on the log share and context

    @classmethod
    def usual(cls, types: Sequence[type[Signal]]) -> Self:
        """The ranker for a log with too few visits to learn from."""
        features = features_of(types)
        names = (*(f"{signal}: {each.name}" for signal, each in features), *CONTEXT, "intercept")
        network = Network.of_linear(np.array([each.usual for _, each in features]), len(names))
        return cls(names, network, np.eye(len(CONTEXT) + 2, dtype=np.float32)[0].copy())

    @classmethod
    def restore(cls, state: State, types: Sequence[type[Signal]]) -> Self:
        usual = cls.usual(types)
        if tuple(state.entry("names", list)) != usual.names:
            raise ValueError("the features of the next item are not those of its signals")
        limits = -MAX_COEFFICIENT, MAX_COEFFICIENT
        calibration = checked(state.arrays, "calibration", np.float32, usual.calibration.shape, *limits)
        return cls(usual.names, usual.network.restored(state.arrays), calibration)

    def state(self) -> State:
        return State({"names": list(self.names)}, self.network.arrays() | {"calibration": self.calibration})

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        """(cells,) from (cells, inputs). Only differences within a question matter."""
        return self.network.scores(inputs)

    def probabilities(self, log_shares: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """(cells,) from each item's log share of its question's candidates."""
        n_features = len(self.network.linear)
        context = np.clip(inputs[:, n_features:], *self.network.limits[:, n_features:])
        logits = self.calibration[0] * log_shares + np.einsum("ck,k->c", context, self.calibration[1:])
        return np.asarray(expit(np.maximum(logits, -60)), np.float32)
