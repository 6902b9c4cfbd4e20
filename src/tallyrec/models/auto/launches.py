"""Items that are too new for their events to speak for them: catalogue rows without events, or with few."""

import numpy as np

from tallyrec.models.auto.kernels.occasions import DEGREE
from tallyrec.models.auto.snapshot import People, Snapshot
from tallyrec.query.taste import HasContent, content_weights

_MAX_AGE = 8  # horizons since the first event, when the weight is under 1%


class Launches:
    """A launch's probability gains its weight times the one that its features alone would give it.

    The weight fades as the item gets users, and halves in each horizon after the first that it has had any.
    """

    def __init__(self, snapshot: Snapshot, unsold_scale: float, sold_scale: float) -> None:
        """The scales multiply the weights of the items without events, and of the others."""
        self.scales = unsold_scale, sold_scale
        self.items, self.weights, self._guesser = np.empty(0, np.int64), np.empty(0, np.float32), None
        if not snapshot.featured.any():  # so a cluster's client reads no occasion
            return
        popularity, occasions = snapshot.popularity, snapshot.occasions
        degrees = np.zeros(len(popularity.is_old))
        degrees[popularity.is_old] = popularity.counts[:, DEGREE]
        weights = snapshot.featured * content_weights(degrees) * np.where(degrees, sold_scale, unsold_scale)
        is_weighted = (weights > 0)[occasions.items]
        ages = np.ones(len(weights), np.float32)
        np.maximum.at(ages, occasions.items[is_weighted], occasions.ages[is_weighted])
        weights *= np.exp2(1 - ages)

        content = HasContent.of(snapshot.taste)
        self.items = np.flatnonzero((weights > 0) & (ages < _MAX_AGE) & (content is not None))
        self.weights = weights[self.items].astype(np.float32)
        self._guesser = content.guesser(self.items) if content and len(self.items) else None

    def guesses(self, people: People, taste_scores: np.ndarray) -> np.ndarray:
        """(people, launches): their taste scores by features alone, from the (people, items) by events."""
        assert self._guesser is not None
        return self._guesser(people.histories, taste_scores)
