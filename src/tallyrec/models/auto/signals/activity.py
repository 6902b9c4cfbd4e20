"""Activity: how often and how recently a user comes."""

import numpy as np

from tallyrec.models.auto.kernels.occasions import describe_users
from tallyrec.models.auto.signal import Feature, Signal
from tallyrec.models.auto.snapshot import People
from tallyrec.query.explanations import PRIOR


class Activity(Signal):
    name = "activity"
    part = PRIOR
    USER_FEATURES = (
        Feature("occasions", interacts=True),
        Feature("time since the last occasion", interacts=True),
        Feature("time since the first occasion"),
        Feature("recent occasions"),
        Feature("recent new items"),
        Feature("regularity"),
        Feature("occasions an item"),
    )

    def user_features(self, people: People) -> np.ndarray:
        features = np.empty((people.histories.n_users, len(self.USER_FEATURES)), np.float32)
        describe_users(*people.occasions, features)
        return features
