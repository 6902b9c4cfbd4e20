"""What every fitted model supplies, so that filtering, ranking and saving are written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.events import Events
from tallyrec.data.pairs import Pairs
from tallyrec.errors import SettingsError
from tallyrec.messages import option
from tallyrec.numerics import sparse
from tallyrec.numerics.layout import padded
from tallyrec.query.top import ItemIndex, Lists
from tallyrec.storage.arrays import State

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Loadings: TypeAlias = "np.ndarray | csr_array"

_MAX_QUICK_ITEMS = 200_000  # with dense factors


class UserBatch(NamedTuple):
    """People to score for: their histories, and their indices if they were in the training data.

    ``events`` are the timed rows of outside histories, in no order, and their users are row numbers of
    ``histories``. They are None for training users, and for histories without times.
    """

    histories: Pairs
    users: np.ndarray | None = None
    events: Events | None = None
    nodes: np.ndarray | None = None  # of outside histories that belong to a graph's nodes; -1 for others


class Explanation(NamedTuple):
    """The parts of one score. They add up to it, and any may be negative."""

    history: np.ndarray  # the part of each pair of the history, which together are the person's taste
    prior: float
    terms: Mapping[str, float] = MappingProxyType({})  # parts other than taste, by name


class Scorer(ABC):
    """A family's fitted state. It works on indices and never sees an id."""

    scores_are_probabilities: ClassVar[bool] = False
    block_users: int = 256  # how many rows of scores to make at a time

    @property
    def ranks_quickly(self) -> bool:
        """Whether a typical user's list takes about a millisecond or less, so that it needs no thread."""
        return False

    @property
    def now(self) -> float | None:
        """The moment that the scores are for, in seconds since 1970. None if they ignore time."""
        return None

    @abstractmethod
    def top(
        self, batch: UserBatch, n: int, excluded: Pairs, allowed: np.ndarray | None, n_threads: int
    ) -> Lists:
        """Each query's best n of the ascending ``allowed`` items, leaving out its row of ``excluded``."""

    @abstractmethod
    def scores(self, batch: UserBatch, wanted: Pairs) -> np.ndarray:
        """The score of each pair in ``wanted``, which has a row for each query."""

    def item_scores(self, batch: UserBatch, items: np.ndarray) -> np.ndarray:
        """(batch, items): every query's score for each of the ascending, distinct ``items``."""
        n_queries, n_items = batch.histories.shape
        indptr = np.arange(n_queries + 1, dtype=np.int64) * len(items)
        indices = np.tile(items.astype(np.int32), n_queries)
        wanted = Pairs(indptr, indices, np.ones(len(indices), np.float32), n_items)
        return self.scores(batch, wanted).reshape(n_queries, len(items))

    def score_rows(self, batch: UserBatch) -> np.ndarray:
        """(batch, items), in float32. A row's rounding must not depend on the other batch."""
        return self.item_scores(batch, np.arange(batch.histories.n_items))

    def block_scorer(self, batch: UserBatch, with_seen: bool = True) -> Callable[[slice], np.ndarray]:
        """The function that gives a block of the batch their `score_rows`, which may be padded.

        Without ``with_seen``, nobody will look at the scores of a query's own items.
        """
        raise NotImplementedError(f"{type(self).__name__} does not make rows of scores in blocks.")

    def probabilities(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The probability of each (training user, item), for a family whose scores are something else."""
        raise SettingsError(
            "This model's scores rank items, and it gives no probabilities. "
            f"Leave out {option('probability', True)}, or fit a model that has them."
        )

    def intervals(self, users: np.ndarray, items: np.ndarray, level: float) -> np.ndarray:
        """(pairs, 2): the central credible interval of the score of each (training user, item)."""
        raise SettingsError("This model gives no credible intervals. FastHNBF, HNBF, NBF and HPF do.")

    def in_context(self, context: int) -> "Scorer":
        """The scores within one context of the training data, from a family that uses contexts."""
        raise NotImplementedError(f"{type(self).__name__} has no contexts.")

    def cold_start_scores(self) -> np.ndarray | None:
        """(items,): the scores for people of whom nothing is known. None means each item's share of users."""
        return None

    @abstractmethod
    def factors(self) -> tuple[np.ndarray, np.ndarray]:
        """Dense user and item factors whose inner products are the scores."""

    def explanation(self, batch: UserBatch, item: int) -> Explanation:
        """The parts of one query's score for one item. A family overrides this or `contributions`."""
        return Explanation(*self.contributions(batch.histories, item))

    def contributions(self, history: Pairs, item: int) -> tuple[np.ndarray, float]:
        """The part of one item's score that each pair of one history gives, and the prior's part."""
        raise NotImplementedError(f"{type(self).__name__} does not split a score by the history alone.")

    @property
    def rates_are_relative(self) -> bool:
        """Whether `pair_rates` holds only up to a common factor, which a replica must take from the data."""
        return False

    @abstractmethod
    def pair_rates(self, batch: UserBatch) -> np.ndarray:
        """(batch, items): a replica of the data has each pair with probability 1 - exp(-rate)."""

    @abstractmethod
    def item_loadings(self) -> Loadings:
        """The activity that each factor gives each item, as a dense or sparse (items, factors) array."""

    def item_reach(self, pairs: Pairs) -> Loadings:
        """The item loadings with each training pair counted once. A family of counts overrides it."""
        return self.item_loadings()

    def compared_items(self, degrees: np.ndarray) -> tuple[Loadings, np.ndarray]:
        """The loadings by which items are compared, and how many pairs each item's are worth."""
        return self.item_loadings(), degrees

    @abstractmethod
    def user_loadings(self) -> Loadings:
        """The same for the training users."""

    @property
    @abstractmethod
    def n_distinct_factors(self) -> int:
        """How many of the loadings' first columns come from one chain, and so do not repeat each other."""

    @abstractmethod
    def select_users(self, users: np.ndarray, data: Dataset) -> Self:
        """The same scorer with only these training users. ``data`` is the training data cut down to them."""

    def with_items(self, data: Dataset, item_rows: np.ndarray) -> Self:
        """The same fit for ``data``, whose item features have changed and which may have new items.

        ``item_rows`` gives each item's index in this scorer, or -1. The new items have no pairs. A family
        that lists such items overrides this.
        """
        if not np.array_equal(item_rows, np.arange(data.n_items)):
            raise NotImplementedError(f"{type(self).__name__} cannot take items that have no events.")
        return self

    @abstractmethod
    def state(self) -> State:
        """What a model file must keep."""


class FactorScorer(Scorer):
    """Scores that are inner products of dense factors."""

    user_factors: np.ndarray
    item_factors: np.ndarray

    @property
    def ranks_quickly(self) -> bool:
        return len(self.item_factors) <= _MAX_QUICK_ITEMS

    @abstractmethod
    def fold_in(self, histories: Pairs) -> np.ndarray:
        """Factors for people outside the training data."""

    def top(
        self, batch: UserBatch, n: int, excluded: Pairs, allowed: np.ndarray | None, n_threads: int
    ) -> Lists:
        index = self._index if allowed is None else ItemIndex(self.item_factors, allowed)
        return index.top(self._factors_of(batch), n, excluded, n_threads)

    def scores(self, batch: UserBatch, wanted: Pairs) -> np.ndarray:
        return dot_products(self._factors_of(batch), self.item_factors, wanted)

    def item_scores(self, batch: UserBatch, items: np.ndarray) -> np.ndarray:
        return np.asarray(self._factors_of(batch) @ self.item_factors[items].T)

    def score_rows(self, batch: UserBatch) -> np.ndarray:
        return self._index.products(self._factors_of(batch))

    def block_scorer(self, batch: UserBatch, with_seen: bool = True) -> Callable[[slice], np.ndarray]:
        factors = self._factors_of(batch)
        return lambda block: self._index.products(factors[block])

    def factors(self) -> tuple[np.ndarray, np.ndarray]:
        return self.user_factors, self.item_factors

    def pair_rates(self, batch: UserBatch) -> np.ndarray:
        return np.asarray(self._factors_of(batch) @ self.item_factors.T)

    def item_loadings(self) -> np.ndarray:
        return np.asarray(self.item_factors * self.user_factors.sum(axis=0, dtype=np.float64), np.float32)

    def user_loadings(self) -> np.ndarray:
        return np.asarray(self.user_factors * self.item_factors.sum(axis=0, dtype=np.float64), np.float32)

    def _factors_of(self, batch: UserBatch) -> np.ndarray:
        return self.fold_in(batch.histories) if batch.users is None else self.user_factors[batch.users]

    @cached_property
    def _index(self) -> ItemIndex:
        return ItemIndex(self.item_factors)


def dot_products(users: np.ndarray, items: np.ndarray, wanted: Pairs) -> np.ndarray:
    """The inner product of the two rows of each wanted pair."""
    needed, places = np.unique(wanted.indices, return_inverse=True)
    scores = np.empty(wanted.n_pairs, np.float32)
    sparse.pair_dots(wanted.indptr, places.astype(np.int32), padded(users), padded(items[needed]), scores)
    return scores
