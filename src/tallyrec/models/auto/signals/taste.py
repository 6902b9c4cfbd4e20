"""Taste: the scores of another model. The snapshot holds that model, because its fit takes many steps."""

import numpy as np

from tallyrec.models.auto.signal import Feature, Signal
from tallyrec.models.auto.snapshot import People
from tallyrec.query.scorer import UserBatch
from tallyrec.query.taste import HasContent, HasLazyRows, LazyScorer


class Taste(Signal):
    name = "taste"
    SCORES = (Feature("score", ranking=0.6),)

    def scores(self, people: People) -> list[np.ndarray]:
        """An item's features are left to `Launches`, since the window teaches nothing about them."""
        if content := HasContent.of(self.snapshot.taste):
            return [content.scores_by_events(people.histories)]
        is_sample = self.snapshot.whole_trends is not None  # whose users the taste model numbers otherwise
        scores_of = self.snapshot.taste.block_scorer(
            UserBatch(people.histories, None if is_sample else people.users)
        )
        return [scores_of(slice(0, people.histories.n_users))]

    def lazy_scorer(self, weights: np.ndarray, launches: np.ndarray) -> LazyScorer[People] | None:
        capability = HasLazyRows.of(self.snapshot.taste)
        rows_of = capability and capability.lazy_scorer(weights, launches)
        return (lambda people: rows_of(people.histories)) if rows_of else None
