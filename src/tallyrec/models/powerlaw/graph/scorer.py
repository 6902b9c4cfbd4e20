"""A fitted graph model.

Chains number their factors differently, so each keeps its own. Laid side by side they give the mean score.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.pairs import Pairs
from tallyrec.models.powerlaw.em import expected_counts
from tallyrec.numerics.layout import padded
from tallyrec.numerics.threads import Threads, spans
from tallyrec.query.capabilities import HasProbabilities
from tallyrec.query.factor_scorer import FactorScorer
from tallyrec.query.scorer import Explanation, UserBatch
from tallyrec.storage.arrays import State, checked

QUANTITIES = ("sigma", "alpha", "lambda", "tau")  # in a draw

_FOLD_IN_STEPS = 2
_BLOCK_CELLS = 2**20  # pairs times factors in memory at once


def by_name(draws: np.ndarray) -> dict[str, np.ndarray]:
    """(chains, draws) of each hyperparameter."""
    return dict(zip(QUANTITIES, np.moveaxis(draws, 2, 0).copy(), strict=True))


def identified(draws: np.ndarray) -> dict[str, np.ndarray]:
    """Those that a graph identifies. Its lambda describes the communities that one chain has found."""
    return {name: each for name, each in by_name(draws).items() if name != "lambda"}


@dataclass(eq=False)
class GraphScorer(FactorScorer, HasProbabilities):
    """Each chain's posterior moments of the nodes' weights. A score is 2 w_i . w_j, averaged over chains."""

    weights: np.ndarray  # E[w], (nodes, chains, K)
    variances: np.ndarray  # Var[w], (nodes, chains, K)
    rates: np.ndarray  # the rate of the gamma distribution of a new node's weights, (chains, K)
    draws: np.ndarray  # (chains, draws, quantities)

    def __post_init__(self) -> None:
        self.item_factors = self.weights.reshape(len(self.weights), -1)
        self.user_factors = self._as_user_factors(self.weights)

    @classmethod
    def restore(cls, state: State, data: Dataset) -> Self:
        """Undo `state`, checking every array against the training data."""
        if not data.is_graph:
            raise ValueError("the data is not a graph")
        arrays = state.arrays
        rates = checked(arrays, "rates", np.float64, (None, None), low=1e-30)
        shape = (data.n_items, *rates.shape)
        draws = checked(arrays, "draws", np.float64, (len(rates), None, len(QUANTITIES)), high=1e300)
        if rates.size == 0 or draws.size == 0:
            raise ValueError("the fit holds no draw")
        weights = checked(arrays, "weights", np.float32, shape, high=1e16)
        return cls(weights, checked(arrays, "variances", np.float32, shape), rates, draws)

    def state(self) -> State:
        moments = {"weights": self.weights, "variances": self.variances}
        return State({}, moments | {"rates": self.rates, "draws": self.draws})

    @property
    def posterior(self) -> dict[str, np.ndarray]:
        """(chains, draws) of each hyperparameter."""
        return by_name(self.draws)

    def fold_in(self, histories: Pairs) -> np.ndarray:
        """Factors for new nodes with these neighbours, from EM steps with a flat start."""
        n_factors = self.rates.shape[1]
        flat_counts = histories.user_degrees()[:, None, None] / n_factors
        weights = (self._shapes + flat_counts) / self.rates
        with Threads(1) as threads:
            for chain, neighbours in enumerate(self._padded_weights):
                for _ in range(_FOLD_IN_STEPS):
                    counts = expected_counts(histories, padded(2 * weights[:, chain]), neighbours, threads)[0]
                    weights[:, chain] = (self._shapes[chain] + counts[:, :n_factors]) / self.rates[chain]
        return self._as_user_factors(weights)

    def explanation(self, batch: UserBatch, item: int) -> Explanation:
        """Share each of the node's weights among its edges and its prior, by their parts of its shape."""
        factors = self._factors_of(batch).reshape(self.rates.shape).astype(float)
        counts = self.weights[batch.histories.indices] * factors * len(factors)
        counts /= -np.expm1(-np.maximum(counts.sum(axis=2, keepdims=True), 1e-24))
        score_per_event = factors * self.weights[item] / (self._shapes + counts.sum(axis=0))
        from_prior = float((self._shapes * score_per_event).sum())
        return Explanation(np.einsum("pck,ck->p", counts, score_per_event), from_prior)

    def probabilities(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """E[1 - exp(-x)], taking each chain's x as gamma-distributed. No node is linked to itself."""
        probabilities = np.empty(len(users))
        for first, stop in spans(len(users), _BLOCK_CELLS // self.rates.size):
            ends = np.stack([users[first:stop], items[first:stop]])
            weights = self.weights[ends].astype(float)
            products = weights.prod(axis=0)
            second_moments = (weights**2 + self.variances[ends]).prod(axis=0)
            mean = 2 * products.sum(axis=2)
            variance = 4 * (second_moments - products**2).sum(axis=2)
            scale = np.maximum(variance / np.maximum(mean, 1e-300), 1e-100)
            probabilities[first:stop] = -np.expm1(-mean / scale * np.log1p(scale)).mean(axis=1)
        return np.where(users == items, 0.0, probabilities)

    @property
    def n_distinct_factors(self) -> int:
        return int(self.rates.shape[1])

    def _as_user_factors(self, weights: np.ndarray) -> np.ndarray:
        """2 w over the number of chains, so that the chains' scores add up to their mean."""
        return np.asarray(weights * (2 / len(self.rates)), np.float32).reshape(len(weights), self.rates.size)

    @cached_property
    def _shapes(self) -> np.ndarray:
        """E[lambda], (chains, 1)."""
        return np.asarray(self.posterior["lambda"].mean(axis=1, keepdims=True))

    @cached_property
    def _padded_weights(self) -> list[np.ndarray]:
        """Each chain's weights, as the kernel takes them."""
        return [padded(weights) for weights in self.weights.swapaxes(0, 1)]
