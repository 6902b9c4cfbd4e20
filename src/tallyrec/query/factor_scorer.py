"""Scores that are inner products of dense factors."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.numerics import sparse
from tallyrec.numerics.layout import padded
from tallyrec.query.capabilities import HasLoadings, HasPairRates
from tallyrec.query.scorer import Scorer, UserBatch
from tallyrec.query.top import ItemIndex, Lists

_MAX_QUICK_ITEMS = 200_000


class FactorScorer(Scorer, HasLoadings, HasPairRates):
    """A family supplies the factors and `fold_in`, and gets searches that need no whole rows of scores."""

    user_factors: np.ndarray
    item_factors: np.ndarray

    @abstractmethod
    def fold_in(self, histories: Pairs) -> np.ndarray:
        """Factors for people outside the training data."""

    @property
    def ranks_quickly(self) -> bool:
        return len(self.item_factors) <= _MAX_QUICK_ITEMS

    def block_scorer(self, batch: UserBatch, with_seen: bool = True) -> Callable[[slice], np.ndarray]:
        factors = self._factors_of(batch)
        return lambda block: self._index.products(factors[block])

    def top(
        self,
        batch: UserBatch,
        n: int,
        excluded: Pairs,
        allowed: np.ndarray | None,
        n_threads: int,
        with_seen: bool = True,
    ) -> Lists:
        index = self._index if allowed is None else ItemIndex(self.item_factors, allowed)
        return index.top(self._factors_of(batch), n, excluded, n_threads)

    def scores(self, batch: UserBatch, wanted: Pairs) -> np.ndarray:
        return dot_products(self._factors_of(batch), self.item_factors, wanted)

    def item_scores(self, batch: UserBatch, items: np.ndarray, with_seen: bool = True) -> np.ndarray:
        return np.asarray(self._factors_of(batch) @ self.item_factors[items].T)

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
