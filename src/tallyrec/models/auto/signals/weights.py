"""Trend and habit in which each event counts for the weight that the caller gave its type."""

import numpy as np

from tallyrec.models.auto.event_types import PART, EventTypes, TypedOccasions
from tallyrec.models.auto.signal import Feature, Signal
from tallyrec.models.auto.snapshot import People

_HALF_LIVES = (1 / 4, 2)
_ITEM_HALF_LIFE = 2
_PRIOR_OCCASIONS = 5


class Weights(Signal):
    """Each feature is the logarithm of a mean weight, which is 0 for the log's usual mix of events."""

    name = "weights"
    part = PART
    ITEM_FEATURES = (Feature("of the item's events", ranking=0.7, repeats=0.3, cold_start=0.7),)
    PAIR_FEATURES = tuple(Feature(f"half-life {half_life:g}", repeats=0.4) for half_life in _HALF_LIVES)

    @classmethod
    def suits(cls, types: EventTypes) -> bool:
        return bool(types.weights)

    def item_features(self) -> np.ndarray:
        typed, n_items = self.snapshot.typed, self.snapshot.pairs.n_items
        assert typed is not None
        sums = self.snapshot.team.all_sum(self._sums(typed, typed.items, n_items, _ITEM_HALF_LIFE))
        return _log_mean(sums, _PRIOR_OCCASIONS)[:, None]

    def pair_features(self, people: People) -> np.ndarray:
        typed, n_pairs = people.typed, people.histories.n_pairs
        assert typed is not None
        places = typed.pair_places()
        return np.column_stack(
            [_log_mean(self._sums(typed, places, n_pairs, each), 0.1) for each in _HALF_LIVES]
        )

    def _sums(self, typed: TypedOccasions, owners: np.ndarray, n_owners: int, half_life: float) -> np.ndarray:
        """(2, owners): their decayed occasions, with the weights and without."""
        decay = typed.decay(half_life)
        weighted = np.array(self.snapshot.types.weights)[typed.types] * decay
        return np.array([np.bincount(owners, each, n_owners) for each in (weighted, decay)])


def _log_mean(sums: np.ndarray, prior: float) -> np.ndarray:
    return np.asarray(np.log((sums[0] + prior) / (sums[1] + prior)))
