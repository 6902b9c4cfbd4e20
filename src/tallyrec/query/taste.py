"""What a scorer may offer to another that builds on its scores."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.query.capabilities import Capability

_MIN_FADING_USERS = 12

Histories = TypeVar("Histories")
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


class LazyGuesses(NamedTuple):
    """Some people's scores by features for some items, which are numbered by their places among those."""

    estimates: SparseScores  # of the large ones
    at: Callable[[Pairs], np.ndarray]


class LazyRows(NamedTuple):
    """Some people's scores for all items, which are never written out whole."""

    estimates: SparseScores  # of the large ones among them, each times its item's weight
    at: Callable[[Pairs], np.ndarray]  # gives the exact scores of any cells
    totals: np.ndarray  # float32, (people,): the sum of the positive scores of the items with events
    guesses: LazyGuesses | None = None


LazyScorer = Callable[[Histories], LazyRows]


class HasLazyRows(Capability):
    """Scores whose large ones can be found, and any one computed, without the rest of their row."""

    @abstractmethod
    def lazy_scorer(self, weights: np.ndarray, guessed_items: np.ndarray) -> LazyScorer[Pairs] | None:
        """For the scores by events. None if this fit has a member that needs whole rows.

        The estimates favour the items of high ``weights`` (items,). The guesses are for the ascending
        ``guessed_items``.
        """
