"""The goal's own events: who reaches it, with which items, and how lately."""

from functools import cached_property

import numpy as np

from tallyrec.data.event_rows import run_starts
from tallyrec.models.auto.event_types import GOAL, PART, EventTypes, TypedOccasions
from tallyrec.models.auto.signal import Feature, Signal
from tallyrec.models.auto.snapshot import People

_HALF_LIVES = (1 / 8, 1, 8)


class GoalEvents(Signal):
    name = "goal"
    part = PART
    ITEM_FEATURES = (
        Feature("share of the item's occasions", ranking=0.7, repeats=0.5, cold_start=0.7),
        Feature("share of its recent occasions", ranking=0.2, repeats=0.2, cold_start=0.2),
        Feature("rate of being reached again"),
    )
    PAIR_FEATURES = (
        *(Feature(f"occasions, half-life {half_life:g}") for half_life in _HALF_LIVES),
        Feature("ever"),
        Feature("on the last occasion"),
        Feature("other occasions since"),
        Feature("ever, times the rate of being reached again"),
    )
    USER_FEATURES = (Feature("user's occasions"), Feature("user's recent occasions"))

    @classmethod
    def suits(cls, types: EventTypes) -> bool:
        return types.goal is not None

    def _marks(self, typed: TypedOccasions) -> np.ndarray:
        return np.asarray((self.snapshot.types.groups == GOAL)[typed.types])

    def item_features(self) -> np.ndarray:
        return self._item_features

    @cached_property
    def _item_features(self) -> np.ndarray:
        """Each is the logarithm of a rate over the usual one, and is shrunk towards that."""
        typed, n_items = self.snapshot.typed, self.snapshot.pairs.n_items
        assert typed is not None
        is_goal = self._marks(typed)

        def relative(
            hits: np.ndarray, trials: np.ndarray, prior: float, usual: np.ndarray | float = 1.0
        ) -> np.ndarray:
            found, expected = self.snapshot.team.all_sum(
                [np.bincount(typed.items, each, n_items) for each in (hits, trials)]
            ).astype(float)
            expected *= usual * (found.sum() + 1) / ((expected * usual).sum() + 1)
            return np.asarray((found + prior) / (expected + prior))

        slow, fast = typed.decay(8), typed.decay(1)
        share = relative(is_goal * slow, slow, 2)
        is_again = np.zeros(len(is_goal), bool)
        is_again[is_goal] = ~run_starts(typed.pair_places()[is_goal])
        ratios = [share, relative(is_goal * fast, fast, 2, share), relative(is_again, is_goal & ~is_again, 2)]
        return np.log(np.column_stack(ratios)).astype(np.float32)

    def pair_features(self, people: People) -> np.ndarray:
        typed, n_pairs = people.typed, people.histories.n_pairs
        assert typed is not None
        is_goal, places = self._marks(typed), typed.pair_places()
        counts = [np.log1p(np.bincount(places, is_goal * typed.decay(each), n_pairs)) for each in _HALF_LIVES]
        latest = np.full(n_pairs, np.inf, np.float32)
        np.minimum.at(latest, places[is_goal], typed.ages[is_goal])
        ever = np.isfinite(latest)
        n_since = np.bincount(places, (typed.ages < latest[places]) * typed.decay(1), n_pairs)
        again = self._item_features[people.histories.indices, -1]
        return np.column_stack([*counts, ever, n_since == 0, np.log1p(n_since), ever * again])

    def user_features(self, people: People) -> np.ndarray:
        typed, n_people = people.typed, people.histories.n_users
        assert typed is not None
        is_goal, owners = self._marks(typed), typed.owners()
        return np.log(
            np.column_stack([np.bincount(owners, is_goal * typed.decay(each), n_people) for each in (8, 1)])
            + 0.5
        )
