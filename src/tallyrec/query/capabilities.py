"""What only some scorers can do. A scorer extends each class here that it fulfils."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, Self, TypeAlias, TypeVar

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.goals import Goal
from tallyrec.data.pairs import Pairs
from tallyrec.errors import SettingsError
from tallyrec.query.scorer import Scorer, UserBatch

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Loadings: TypeAlias = "np.ndarray | csr_array"
ScorerT = TypeVar("ScorerT", bound=Scorer)


class Capability(ABC):  # noqa: B024 (each subclass has its own abstract methods)
    """Shared code finds a capability with `of` or `required`, and so never needs to know a family."""

    lack: ClassVar[str] = "This model cannot answer that."  # what a user is told if it is missing

    @classmethod
    def of(cls, scorer: Scorer) -> Self | None:
        """The scorer's capability of this kind, if it has one."""
        provider = scorer.provider(cls)
        return provider if isinstance(provider, cls) else None

    @classmethod
    def required(cls, scorer: Scorer, remedy: str = "") -> Self:
        """The same, or an error for the user."""
        found = cls.of(scorer)
        if found is None:
            raise SettingsError(cls.lack, remedy)
        return found


class HasLoadings(Capability):
    """Latent factors, by which items and users are compared and described."""

    lack = "This model has no latent factors."

    @abstractmethod
    def item_loadings(self) -> Loadings:
        """The activity that each factor gives each item, as a dense or sparse (items, factors) array."""

    @abstractmethod
    def user_loadings(self) -> Loadings:
        """The same for the training users."""

    @property
    @abstractmethod
    def n_distinct_factors(self) -> int:
        """How many of the loadings' first columns come from one chain, and so do not repeat each other."""

    def item_reach(self, pairs: Pairs) -> Loadings:
        """The item loadings with each training pair counted once. A family of counts overrides it."""
        return self.item_loadings()

    def compared_items(self, degrees: np.ndarray, links: Pairs | None) -> tuple[Loadings, np.ndarray]:
        """The loadings by which items are compared, and how many pairs each item's are worth.

        A family whose factors are too coarse may add columns from the ``links`` of a model built on it.
        """
        return self.item_loadings(), degrees


class HasLinks(Capability):
    """Weights from item to item."""

    @abstractmethod
    def item_links(self) -> Pairs | None:
        """Items by items. None if this fit has none."""


class HasPairRates(Capability):
    """A model of which pairs occur, from which replicas of the data can be drawn."""

    lack = "This model cannot simulate data."

    @abstractmethod
    def pair_rates(self, batch: UserBatch) -> np.ndarray:
        """(users, items): a replica of the data has each pair with probability 1 - exp(-rate)."""

    @property
    def rates_are_relative(self) -> bool:
        """Whether `pair_rates` holds only up to a common factor, which a replica must take from the data."""
        return False


class HasProbabilities(Capability):
    """Probabilities beside scores that are something else."""

    lack = "This model's scores rank items, and it gives no probabilities."

    @abstractmethod
    def probabilities(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The probability of each (training user, item)."""


class HasIntervals(Capability):
    """A posterior over the expected counts."""

    lack = "This model gives no credible intervals."

    @abstractmethod
    def intervals(self, pairs: Pairs, users: np.ndarray, items: np.ndarray, level: float) -> np.ndarray:
        """(cells, 3): the mean and the central interval, given the training ``pairs``, of each cell."""


class HasContexts(Capability):
    """Scores that depend on a context, such as a tag."""

    lack = "This model has no contexts."

    @abstractmethod
    def in_context(self, context: int) -> Scorer:
        """The scores within one context of the training data."""


class HasClock(Capability):
    """Scores that hold for one moment."""

    @property
    @abstractmethod
    def now(self) -> float:
        """The moment that the scores are for, in seconds since 1970."""

    @property
    @abstractmethod
    def horizon(self) -> float:
        """The days after it that they cover."""


class HasGoal(Capability):
    """Scores for only some types of event."""

    @property
    @abstractmethod
    def goal(self) -> Goal | None:
        """None if this fit's are for any event."""


class HasColdStart(Capability):
    """Better scores for strangers than each item's share of the users."""

    @abstractmethod
    def cold_start_scores(self) -> np.ndarray:
        """(items,): the scores for people of whom nothing is known."""


class ListsNewItems(Capability):
    """Scores for items that have features and no pairs."""

    @abstractmethod
    def with_items(self, data: Dataset, item_rows: np.ndarray) -> Self:
        """The same fit for ``data``, whose item features have changed and which may have new items.

        ``item_rows`` gives each item's index in this scorer, or -1. The new items have no pairs.
        """


def with_items(scorer: ScorerT, data: Dataset, item_rows: np.ndarray) -> ScorerT:
    """`ListsNewItems.with_items` for any scorer. One that ignores features is given no new items."""
    if isinstance(scorer, ListsNewItems):
        return scorer.with_items(data, item_rows)
    assert np.array_equal(item_rows, np.arange(data.n_items))
    return scorer
