"""A signal for AutoPF from outside the package. To use it, add it to `signals.SIGNALS`."""

import numpy as np

from tallyrec.models.auto.signal import Feature, Signal
from tallyrec.storage.arrays import State, checked


class Sequel(Signal):
    """What tends to follow the item that a person took last."""

    name = "sequel"
    SCORES = (Feature("follows the last item"),)
    PAIR_FEATURES = (Feature("follows the last item again"),)

    def __init__(self, snapshot, follows):
        super().__init__(snapshot)
        self.follows = follows  # (items, items): the share of an item's events that each other comes after

    @classmethod
    def fit(cls, snapshot, data, threads):
        order = np.lexsort((data.events.times, data.events.users))
        users, items = data.events.users[order], data.events.items[order]
        is_same_user = users[1:] == users[:-1]
        counts = np.zeros((data.n_items, data.n_items), np.float32)
        np.add.at(counts, (items[:-1][is_same_user], items[1:][is_same_user]), 1)
        counts = snapshot.team.all_sum(counts)  # on a cluster, the data may be one block of the users
        return cls(snapshot, counts / (counts.sum(axis=1, keepdims=True) + 1))

    def state(self):
        return State({}, {"follows": self.follows})

    @classmethod
    def restore(cls, snapshot, state):
        return cls(snapshot, checked(state.arrays, "follows", np.float32, (snapshot.pairs.n_items,) * 2))

    def scores(self, people):
        recency = people.occasions.decayed(people.histories, half_life=0.02, from_latest=True)
        return [recency.to_scipy() @ self.follows]

    def pair_features(self, people):
        (rows,) = self.scores(people)
        return np.log1p(20 * rows[people.histories.pair_users(), people.histories.indices])[:, None]
