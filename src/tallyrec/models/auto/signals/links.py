"""Recent links: the items that have lately gone with a user's latest ones."""

from typing import Self

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.models.auto.signal import Feature, Scaling, Signal
from tallyrec.models.auto.snapshot import People, Snapshot
from tallyrec.models.links import ItemLinks
from tallyrec.numerics.threads import Threads
from tallyrec.query.explanations import TASTE
from tallyrec.storage.arrays import State

# In horizons.
_FIT_HALF_LIFE = 4.0
_HISTORY_HALF_LIFE = 2.0


class RecentLinks(Signal):
    name = "links"
    part = TASTE
    SCORES = (Feature("score", ranking=0.5),)

    def __init__(self, snapshot: Snapshot, links: ItemLinks) -> None:
        super().__init__(snapshot)
        self._links = links

    @classmethod
    def fit(cls, snapshot: Snapshot, data: Dataset, threads: Threads) -> Self:
        return cls(snapshot, ItemLinks.fit(snapshot.decayed(snapshot.everyone(), _FIT_HALF_LIFE), threads))

    def carried_over(
        self, snapshot: Snapshot, data: Dataset, item_rows: np.ndarray, threads: Threads
    ) -> Self:
        """The links stay, as the taste model's item factors do."""
        return type(self)(snapshot, self._links.with_items(item_rows))

    def state(self) -> State:
        return State({}, self._links.arrays())

    @classmethod
    def restore(cls, snapshot: Snapshot, state: State) -> Self:
        return cls(snapshot, ItemLinks.restore(state.arrays, snapshot.pairs.n_items))

    def scores(self, people: People) -> list[np.ndarray]:
        recent = self.snapshot.decayed(people, _HISTORY_HALF_LIFE, from_latest=True)
        return [self._links.scores(recent)]

    def scaling(self) -> Scaling:
        """The feature is log((1 + share / expected) / 2). Expected is the next share plus a flat share."""
        inverse_expected = self.snapshot.popularity.n_old / (np.exp(self.snapshot.log_next_shares) + 1)
        return Scaling(total=0.5, floor=0.5, item_scales=inverse_expected)
