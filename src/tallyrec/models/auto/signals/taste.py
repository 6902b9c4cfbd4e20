"""Taste: the scores of another model. The snapshot holds that model, because its fit takes many steps."""

import numpy as np

from tallyrec.models.auto.signal import Feature, Signal
from tallyrec.models.auto.snapshot import People
from tallyrec.query.scorer import UserBatch


class Taste(Signal):
    name = "taste"
    SCORES = (Feature("score", ranking=0.7),)

    def scores(self, people: People) -> list[np.ndarray]:
        scores_of = self.snapshot.taste.block_scorer(UserBatch(people.histories, people.users))
        return [scores_of(slice(0, people.histories.n_users))]
