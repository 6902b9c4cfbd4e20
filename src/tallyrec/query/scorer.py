"""What every fitted model supplies, so that filtering, ranking and saving are written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import ClassVar, NamedTuple

import numpy as np

from tallyrec.data.events import Events
from tallyrec.data.pairs import Pairs
from tallyrec.numerics.threads import spans
from tallyrec.query.top import Lists, top_of_scores
from tallyrec.storage.arrays import State


class UserBatch(NamedTuple):
    """People to score for: their histories, and their indices if they were in the training data.

    ``events`` are the timed rows of outside histories, in no order, and their users are row numbers of
    ``histories``. They are None for training users, and for histories without times.
    """

    histories: Pairs
    users: np.ndarray | None = None
    events: Events | None = None
    nodes: np.ndarray | None = None  # of outside histories that belong to a graph's nodes; -1 for others
    undone: Events | None = None  # the rows of outside histories that undo others, such as dislikes


class Explanation(NamedTuple):
    """The parts of one score. They add up to it, and any may be negative."""

    history: np.ndarray  # the part of each pair of the history, which together are the person's taste
    prior: float
    terms: Mapping[str, float] = MappingProxyType({})  # parts other than taste, by name


class Scorer(ABC):
    """A family's fitted state. It works on indices and never sees an id.

    A family writes the three abstract methods, and overrides the others only to be quicker. Whatever else it
    can do, it shows by also extending classes of `query.capabilities`.
    """

    scores_are_probabilities: ClassVar[bool] = False
    block_users: int = 256  # how many rows of scores to make at a time

    @abstractmethod
    def block_scorer(self, batch: UserBatch, with_seen: bool = True) -> Callable[[slice], np.ndarray]:
        """The function that gives a block of the batch a float32 row of scores each, which may be padded.

        A row must not depend on the other users of the batch, even in its rounding. Without ``with_seen``,
        nobody will look at the scores of a user's own items.
        """

    @abstractmethod
    def explanation(self, batch: UserBatch, item: int) -> Explanation:
        """The parts of the score that the batch's one user gives an item."""

    @abstractmethod
    def state(self) -> State:
        """What a model file must keep."""

    def of_items_alone(self) -> "Scorer":
        """The scorer without what it holds of the training users, for a worker that scores histories."""
        return self

    def provider(self, capability: type) -> "Scorer":
        """The scorer to ask for a capability. One that is built on another may hand some over to it."""
        return self

    @property
    def ranks_quickly(self) -> bool:
        """Whether a typical user's list takes about a millisecond or less, so that it needs no thread."""
        return False

    def top(
        self,
        batch: UserBatch,
        n: int,
        excluded: Pairs,
        allowed: np.ndarray | None,
        n_threads: int,
        with_seen: bool = True,
    ) -> Lists:
        """Each user's best n of the ascending ``allowed`` items, leaving out their row of ``excluded``."""
        scores_of = self.block_scorer(batch, with_seen)
        return top_of_scores(scores_of, n, excluded, allowed, self.block_users, n_threads)

    def scores(self, batch: UserBatch, wanted: Pairs) -> np.ndarray:
        """The score of each pair in ``wanted``, which has a row for each user of the batch."""
        scores_of = self.block_scorer(batch)
        blocks = [np.empty(0, np.float32)]
        for first, stop in spans(wanted.n_users, self.block_users):
            block = wanted.block(first, stop)
            blocks.append(scores_of(slice(first, stop))[block.pair_users(), block.indices])
        return np.concatenate(blocks)

    def item_scores(self, batch: UserBatch, items: np.ndarray, with_seen: bool = True) -> np.ndarray:
        """(users, items): every user's score for each of these items."""
        scores_of = self.block_scorer(batch, with_seen)
        scores = np.empty((batch.histories.n_users, len(items)), np.float32)
        for first, stop in spans(len(scores), self.block_users):
            scores[first:stop] = scores_of(slice(first, stop)).take(items, axis=1)
        return scores

    def activities(self, batch: UserBatch) -> np.ndarray:
        """(users,): the chance of any event at all, which is a factor of each of a user's probabilities."""
        return np.ones(batch.histories.n_users)

    def score_of_any(self, batch: UserBatch, scores: np.ndarray) -> np.ndarray:
        """(users,): the score of a group of items, from their `item_scores`."""
        return np.asarray(scores.sum(axis=1, dtype=np.float64))
