"""Followers: what comes soon after the latest items, or near them, in people's sequences."""

import numpy as np

from tallyrec.data.company import FOLLOWERS, Company
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.models.auto.next.asked import Asked
from tallyrec.models.auto.next.past import Learned, Past
from tallyrec.models.auto.next.signal import Feature, Signal
from tallyrec.numerics.threads import Threads

NEAR = Company(10, within_visits=False, distance_power=0.5, across=0.5)

_VISIT_DECAY = 0.7  # for each later item
_HISTORY_DECAY = np.float32(0.85)
_N_STEPPING_STONES = 30


class Followers(Signal):
    name = "followers"
    SCORES = (
        Feature("after the visit", 0.3),
        Feature("near the visit", 0.2),
        Feature("two steps from the visit"),
        Feature("after the history"),
        Feature("near the history", 0.1),
    )
    TABLES = ("after", "near")

    @classmethod
    def learn(cls, past: Past, threads: Threads, earlier: Learned) -> Learned:
        return Learned.counted({"after": FOLLOWERS, "near": NEAR}, past, threads, earlier)

    def scores(self, asked: Asked) -> list[SparseScores]:
        after, near = self.learned.tables["after"], self.learned.tables["near"]
        visit, latest = asked.given(_VISIT_DECAY), asked.latest
        near_visit = visit.times(near)
        return [
            visit.times(after),
            near_visit,
            near_visit.largest(_N_STEPPING_STONES).times(near),
            latest._replace(values=np.float32(_VISIT_DECAY) ** latest.values).times(after),
            latest._replace(values=_HISTORY_DECAY**latest.values).times(near),
        ]
