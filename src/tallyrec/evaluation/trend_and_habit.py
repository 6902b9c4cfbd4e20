"""Two rankers that need no fit: what everyone took lately, and what the user took lately."""

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.goals import Goal
from tallyrec.data.liking import liked_log
from tallyrec.data.splits import timed_events
from tallyrec.data.traffic import DAY
from tallyrec.evaluation.rankers import FixedOrder
from tallyrec.numerics.sorting import lexsort
from tallyrec.query.rules import Seen
from tallyrec.query.scorer import UserBatch
from tallyrec.query.top import Lists, top_of_pairs


class DailyEvents:
    """A log's liked events, with each user, item and day counted once, at its latest event.

    With a ``goal`` every event counts, since several views in a day say more than one.
    """

    def __init__(self, data: Dataset, goal: Goal | None = None) -> None:
        self.data = data
        self.goal = goal
        liked = liked_log(data).data
        self.pairs = liked.pairs
        events = timed_events(liked)
        cells = events.users.astype(np.int64) * data.n_items + events.items
        order = lexsort((events.times, cells))
        cells = cells[order]
        times = events.times[order]
        counts = (
            (np.diff(cells, append=-1) != 0) | (np.diff(times // DAY, append=0) != 0) | (goal is not None)
        )
        self._places = np.searchsorted(self.pairs.cells(data.n_items), cells[counts])  # in the pairs
        self._ages = np.maximum(timed_events(data).present - times[counts], 0) / DAY
        self._is_goal = True if goal is None else goal.marks(events)[order]

    def decayed_counts(self, half_life: float, other_weight: float = 0.0) -> np.ndarray:
        """Each pair's days, counted half as much for every ``half_life`` days of age.

        An event that is not the goal has ``other_weight``.
        """
        weights = np.exp2(-self._ages / half_life) * np.where(self._is_goal, 1, other_weight)
        return np.bincount(self._places, weights, self.pairs.n_pairs)


class Trend(FixedOrder):
    """Lists the items with the highest decayed count. Ties go to the item with more users."""

    def __init__(self, daily: DailyEvents, half_life: float) -> None:
        pairs = daily.pairs
        counts = np.bincount(pairs.indices, daily.decayed_counts(half_life), pairs.n_items)
        # Places in the order serve as scores, since old counts are too small for float32.
        scores = np.empty(pairs.n_items, np.float32)
        scores[np.lexsort((-pairs.item_degrees(), -counts))] = np.arange(pairs.n_items, 0, -1)
        super().__init__(daily.data, scores)


class Habit:
    """Lists the user's own items by their decayed count, and then the others. ``trend`` breaks ties."""

    def __init__(self, daily: DailyEvents, half_life: float, trend: Trend, goal_weight: float = 1.0) -> None:
        self.data = daily.data
        self._trend = trend
        self._counts = daily.pairs.with_values(daily.decayed_counts(half_life, 1 / goal_weight))

    def rank(self, batch: UserBatch, n: int, seen: Seen) -> Lists:
        if seen is Seen.EXCLUDE or batch.users is None:
            return self._trend.rank(batch, n, seen)
        own = self._counts.take(batch.users)
        rows = own.pair_users()
        items = own.indices
        counts = own.values
        if seen is Seen.KEEP:
            others = self._trend.rank(batch, n, Seen.EXCLUDE).items
            listed = others >= 0
            rows = np.concatenate([rows, np.nonzero(listed)[0]])
            items = np.concatenate([items, others[listed]])
            counts = np.concatenate([counts, np.full(listed.sum(), -1)])
        order = lexsort((-self._trend.item_scores[items], -counts, rows))
        return top_of_pairs(rows[order], items[order], -np.arange(len(order)), own.n_users, n)
