"""Habit: how often and how recently a user took an item that they have had."""

import numpy as np

from tallyrec.models.auto.kernels.occasions import describe_pairs
from tallyrec.models.auto.signal import Feature, Signal
from tallyrec.models.auto.snapshot import People


class Habit(Signal):
    name = "habit"
    PAIR_FEATURES = (
        Feature("occasions"),
        Feature("occasions, half-life 1/4", repeats=0.2),
        Feature("occasions, half-life 1"),
        Feature("occasions, half-life 4", repeats=0.8),
        Feature("time since the last occasion"),
        Feature("time passed over while the user came back"),
        Feature("time since the first occasion"),
        Feature("usual gap"),
        Feature("taken only once"),
    )

    def pair_features(self, people: People) -> np.ndarray:
        features = np.empty((people.histories.n_pairs, len(self.PAIR_FEATURES)), np.float32)
        describe_pairs(*people.occasions, features)
        return features
