"""Two rankers that need no fit: what everyone took lately, and what the user took lately."""

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.liking import liked_log
from tallyrec.data.splits import timed_events
from tallyrec.data.traffic import DAY
from tallyrec.evaluation.rankers import FixedOrder
from tallyrec.numerics.sorting import lexsort
from tallyrec.query.rules import Seen
from tallyrec.query.scorer import UserBatch
from tallyrec.query.top import Lists, top_of_pairs


class DailyEvents:
    """A log's liked events, with each user, item and day counted once, at its latest event."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        liked = liked_log(data).data
        self.pairs = liked.pairs
        events = timed_events(liked)
        cells = events.users.astype(np.int64) * data.n_items + events.items
        order = lexsort((events.times, cells))
        cells = cells[order]
        times = events.times[order]
        is_last = (np.diff(cells, append=-1) != 0) | (np.diff(times // DAY, append=0) != 0)
        self._places = np.searchsorted(self.pairs.cells(data.n_items), cells[is_last])  # in the pairs
        self._ages = np.maximum(timed_events(data).present - times[is_last], 0) / DAY

    def decayed_counts(self, half_life: float) -> np.ndarray:
        """Each pair's days, counted half as much for every ``half_life`` days of age."""
        return np.bincount(self._places, np.exp2(-self._ages / half_life), self.pairs.n_pairs)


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

    def __init__(self, daily: DailyEvents, half_life: float, trend: Trend) -> None:
        self.data = daily.data
        self._trend = trend
        self._counts = daily.pairs.with_values(daily.decayed_counts(half_life))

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
