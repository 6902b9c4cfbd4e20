"""Habit: how often and how recently the user took an item, and in which company."""

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.models.auto.kernels import next_items as habits
from tallyrec.models.auto.next.asked import Asked
from tallyrec.models.auto.next.signal import Feature, Signal

_COUNTS = [
    habits.COUNT,
    habits.LATELY,
    habits.RECENT,
    habits.BY_VISITS,
    habits.AT_THIS_HOUR,
    habits.VISITS_SINCE,
]


class Habit(Signal):
    name = "habit"
    SCORES = (
        Feature("usual", 0.2, n_candidates=60),
        Feature("with the visit's items", 0.1),
        Feature("after the visit's items", 0.1),
    )
    FEATURES = (
        Feature("visits"),
        Feature("visits, half-life 1/16"),
        Feature("visits, half-life 1/2"),
        Feature("among the last visits"),
        Feature("at this time of day"),
        Feature("visits since the last"),
        Feature("taken before"),
        Feature("time since the last"),
        Feature("share of the visits"),
        Feature("usual gap"),
    )

    def scores(self, asked: Asked) -> list[SparseScores]:
        columns = habits.USUAL, habits.WITH_GIVEN, habits.AFTER_GIVEN
        return [asked.history._replace(values=asked.habits[:, column].copy()) for column in columns]

    def features(self, asked: Asked, cells: Pairs) -> list[np.ndarray]:
        own = asked.habits_at(cells).T
        count, last_age = own[habits.COUNT], own[habits.LAST_AGE]
        gaps = (own[habits.FIRST_AGE] - last_age) / np.maximum(count - 1, 1)
        return [
            *np.log1p(own[_COUNTS]),
            count > 0,
            (count > 0) * np.log(last_age + 0.02),
            np.sqrt(own[habits.USUAL] / (asked.totals[cells.pair_users(), habits.USUAL_VISITS] + 0.5)),
            (count > 1) * np.log(np.maximum(gaps, 0) + 0.02),
        ]
