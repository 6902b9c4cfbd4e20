"""A fitted nonparametric model.

Chains number their factors differently, so each keeps its own. Laid side by side they give the mean score.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.pairs import Pairs
from tallyrec.models.powerlaw.draws import Draws
from tallyrec.models.powerlaw.em import expected_counts
from tallyrec.numerics.layout import padded
from tallyrec.numerics.threads import Threads, spans
from tallyrec.query.capabilities import HasProbabilities
from tallyrec.query.factor_scorer import FactorScorer
from tallyrec.query.scorer import Explanation, UserBatch
from tallyrec.storage.arrays import State, checked

FOLD_IN_STEPS = 2  # more rank no better on validation pairs
_BLOCK_CELLS = 2**20  # pairs times factors in memory at once


@dataclass(eq=False)
class PowerLawScorer(FactorScorer, HasProbabilities):
    """Each chain's posterior moments of the item weights, in units where a factor's mass G is 1."""

    weights: np.ndarray  # E[w G], (items, chains, K); zero for an item that nobody has
    variances: np.ndarray  # Var[w G], (items, chains, K)
    rates: np.ndarray  # E[(b + W) G], (chains, K)
    draws: Draws
    fold_in_steps: int = FOLD_IN_STEPS

    def __post_init__(self) -> None:
        self.item_factors = self.weights.reshape(len(self.weights), -1)

    @classmethod
    def restore(cls, state: State, data: Dataset) -> Self:
        """Undo `state`, checking every array against the training data."""
        arrays = state.arrays
        rates = checked(arrays, "rates", np.float64, (None, None), low=1e-30)
        n_chains, n_factors = rates.shape
        scorer = cls(
            weights=checked(arrays, "weights", np.float32, (data.n_items, n_chains, n_factors)),
            variances=checked(arrays, "variances", np.float32, (data.n_items, n_chains, n_factors)),
            rates=rates,
            draws=Draws.restore(arrays, n_chains, n_factors),
            fold_in_steps=state.entry("fold_in_steps", int),
        )
        scorer.user_factors = checked(arrays, "user_factors", np.float32, (data.n_users, rates.size))
        return scorer

    def state(self) -> State:
        arrays = {
            "weights": self.weights,
            "variances": self.variances,
            "rates": self.rates,
            "user_factors": self.user_factors,
            "draws": self.draws.rows,
        }
        return State({"fold_in_steps": self.fold_in_steps}, arrays)

    def fold_in(self, histories: Pairs, n_threads: int = 1, n_steps: int | None = None) -> np.ndarray:
        """Factors from EM steps with a flat start, (users, chains * K). Training users get theirs so too.

        They are divided by the number of chains, so that the chains' scores add up to their mean.
        """
        if n_steps is None:
            n_steps = self.fold_in_steps
        n_chains, n_factors = self.rates.shape
        degrees = histories.user_degrees()[:, None]
        factors = np.empty((histories.n_users, n_chains, n_factors), np.float32)
        with Threads(n_threads) as threads:
            for chain, items in enumerate(self._padded_weights):
                shapes = self._user_shapes[chain]
                users = padded(self._flat_start(chain, degrees))
                for _ in range(n_steps):
                    counts = expected_counts(histories, users, items, threads)[0]
                    rates = self._user_rates(chain, users[:, :n_factors])
                    users[:, :n_factors] = (shapes + counts[:, :n_factors]) / rates
                factors[:, chain] = users[:, :n_factors] / n_chains
        return factors.reshape(histories.n_users, self.rates.size)

    def explanation(self, batch: UserBatch, item: int) -> Explanation:
        """Split the score by repeating the last step of `fold_in` pair by pair."""
        history = batch.histories
        gamma = self._by_chain(self.fold_in(history, n_steps=self.fold_in_steps - 1))
        counts = self.weights[history.indices] * gamma
        counts /= -np.expm1(-np.maximum(counts.sum(axis=2, keepdims=True), 1e-24))
        score_per_event = self.weights[item] / self._user_rates(slice(None), gamma[0]) / len(self.rates)
        from_prior = float((self._user_shapes * score_per_event).sum())
        return Explanation(np.einsum("pck,ck->p", counts, score_per_event), from_prior)

    @property
    def n_distinct_factors(self) -> int:
        return int(self.rates.shape[1])

    def probabilities(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """E[1 - exp(-x)], taking each chain's x as gamma-distributed with its posterior mean and variance.

        It is the chance of the pair in data like the training data, where a held-out pair counted as absent.
        """
        probabilities = np.empty(len(users))
        for first, stop in spans(len(users), _BLOCK_CELLS // self.rates.size):
            gamma = self._by_chain(self.user_factors[users[first:stop]])
            weights = self.weights[items[first:stop]].astype(float)
            variances = self.variances[items[first:stop]]
            mean = (gamma * weights).sum(axis=2)
            rates = self._user_rates(slice(None), gamma)
            variance = (gamma**2 * variances + gamma / rates * (variances + weights**2)).sum(axis=2)
            scale = np.maximum(variance / np.maximum(mean, 1e-300), 1e-300)
            probabilities[first:stop] = -np.expm1(-mean / scale * np.log1p(scale)).mean(axis=1)
        return probabilities

    def _flat_start(self, chain: int, degrees: np.ndarray) -> np.ndarray:
        """The factors of users of these ``degrees`` (users, 1), had each pair been shared out evenly."""
        return np.asarray((self._user_shapes[chain] + degrees / self.rates.shape[1]) / self.rates[chain])

    def _user_rates(self, chains: int | slice, gamma: np.ndarray) -> np.ndarray:
        """The rates of users whose factors in these chains are ``gamma``. Here all users have the same."""
        return self.rates[chains]

    def _by_chain(self, user_factors: np.ndarray) -> np.ndarray:
        """Each chain's own gamma, (users, chains, K) in float64, from factors as `fold_in` gives them."""
        n_chains, n_factors = self.rates.shape
        return user_factors.reshape(-1, n_chains, n_factors) * np.float64(n_chains)

    @cached_property
    def _user_shapes(self) -> np.ndarray:
        """E[a], (chains, K)."""
        return np.asarray(self.draws.a.mean(axis=1))

    @cached_property
    def _padded_weights(self) -> list[np.ndarray]:
        """Each chain's weights, as the kernel takes them."""
        return [padded(weights) for weights in self.weights.swapaxes(0, 1)]
