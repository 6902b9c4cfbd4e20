"""Recent links: the items that have lately gone with a user's latest ones."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.item_tables import ItemChanges
from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.models.auto.signal import Feature, Scaling, Signal
from tallyrec.models.auto.snapshot import People, Snapshot
from tallyrec.models.link_solver import Effort
from tallyrec.models.links import ItemLinks
from tallyrec.numerics.threads import Threads
from tallyrec.query.explanations import TASTE
from tallyrec.query.taste import LazyRows, LazyScorer
from tallyrec.storage.arrays import State, checked

# In horizons.
_FIT_HALF_LIFE = 4.0
_HISTORY_HALF_LIFE = 2.0


class _Form(NamedTuple):
    """The constants that the coefficients were learned with. A model file keeps them."""

    fit_floor: float = 0.15  # added to the decayed value of every pair, so that old ones still count
    history_floor: float = 0.1
    popularity_power: float = 0.3  # of an item's popularity, by which its share of the scores is divided
    trend_power: float = 0.0  # the same for its next share plus a flat share


class RecentLinks(Signal):
    name = "links"
    part = TASTE
    SCORES = (Feature("score", ranking=0.5),)

    def __init__(self, snapshot: Snapshot, links: ItemLinks, form: _Form) -> None:
        super().__init__(snapshot)
        self.links = links
        self._form = form

    @classmethod
    def fit(cls, snapshot: Snapshot, data: Dataset, threads: Threads) -> Self:
        form = _Form()
        pairs, team = _fitted_pairs(snapshot, form), snapshot.team
        return cls(snapshot, ItemLinks.fit(pairs, threads, Effort.affordable(pairs, team), team), form)

    @classmethod
    def joined(cls, snapshot: Snapshot, states: Sequence[State]) -> Self:
        return cls(snapshot, ItemLinks.joined([state.arrays for state in states]), _Form())

    def carried_over(self, snapshot: Snapshot, data: Dataset, changes: ItemChanges, threads: Threads) -> Self:
        links = self.links.with_items(changes.rows)
        if len(changes.young):
            links = links.refreshed(_fitted_pairs(snapshot, self._form), changes.young, threads)
        return type(self)(snapshot, links, self._form)

    @property
    def is_current(self) -> bool:
        """False in a model from a file before format 6, which must give the answers that it gave."""
        return self._form.trend_power == 0

    def state(self) -> State:
        return State({}, self.links.arrays() | {"form": np.array(self._form)})

    @classmethod
    def restore(cls, snapshot: Snapshot, state: State) -> Self:
        form = _Form(*checked(state.arrays, "form", np.float64, (len(_Form._fields),), high=1).tolist())
        return cls(snapshot, ItemLinks.restore(state.arrays, snapshot.pairs.n_items), form)

    def scores(self, people: People) -> list[np.ndarray]:
        return [self.links.scores(self._histories(people))]

    def lazy_scorer(self, weights: np.ndarray, launches: np.ndarray) -> LazyScorer[People] | None:
        def rows_of(people: People) -> LazyRows:
            scores = SparseScores.of(self._histories(people)).times(self.links.rows)
            positive = np.maximum(scores.values, 0)
            totals = np.add.reduceat(np.append(positive, np.float32(0)), scores.indptr[:-1], dtype=float)
            totals = (totals * (np.diff(scores.indptr) > 0)).astype(np.float32)
            return LazyRows(scores._replace(values=positive * weights[scores.indices]), scores.at, totals)

        return rows_of if self.is_current else None

    def scaling(self) -> Scaling:
        """The feature is log((1 + share / expected) / 2), where a popular item is expected to have more."""
        popularity = self.snapshot.popularity
        log_expected = self._form.popularity_power * popularity.log_of_every_item(
            popularity.n_old * popularity.all_time_shares
        ) + self._form.trend_power * np.logaddexp(self.snapshot.log_next_shares, 0)
        return Scaling(total=0.5, floor=0.5, item_scales=popularity.n_old * np.exp(-log_expected))

    def _histories(self, people: People) -> Pairs:
        recent = self.snapshot.decayed(people, _HISTORY_HALF_LIFE, from_latest=True)
        return _raised(recent, self._form.history_floor)


def _fitted_pairs(snapshot: Snapshot, form: _Form) -> Pairs:
    return _raised(snapshot.decayed(snapshot.everyone(), _FIT_HALF_LIFE), form.fit_floor)


def _raised(pairs: Pairs, floor: float) -> Pairs:
    return pairs.with_values(pairs.values + np.float32(floor))
