"""What a scorer may offer to another that builds on its scores."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.query.capabilities import Capability

_MIN_FADING_USERS = 12

Guesser = Callable[[Pairs, np.ndarray], np.ndarray]
"""From histories and their (histories, all items) scores by events, some items' scores by features."""


def usual_degree(degrees: np.ndarray) -> float:
    """The median number of users among the items that have any."""
    return float(np.median(degrees[degrees > 0])) if degrees.any() else 1.0


def content_weights(degrees: np.ndarray) -> np.ndarray:
    """How much each item's features still count: 1 up to its first user, and 0 from the usual number on."""
    many = max(usual_degree(degrees), _MIN_FADING_USERS)
    return np.clip((many - degrees) / (many - 1), 0, 1).astype(np.float32)


class HasContent(Capability):
    """Scores that are a sum: one by an item's events, and its `content_weights` times one by its features."""

    @abstractmethod
    def scores_by_events(self, histories: Pairs) -> np.ndarray:
        """(histories, items)."""

    @abstractmethod
    def guesser(self, items: np.ndarray) -> Guesser:
        """The function that scores these ascending items by their features, whose weights are not 0."""
