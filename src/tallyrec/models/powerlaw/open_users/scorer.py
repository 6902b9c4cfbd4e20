"""A fitted model with open users, in which the prior of a user's factors scales with the user's size."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.models.powerlaw.open_users.draws import OpenDraws
from tallyrec.models.powerlaw.scorer import PowerLawScorer
from tallyrec.storage.arrays import State


@dataclass(eq=False)
class OpenScorer(PowerLawScorer):
    """Here ``rates`` is E[W G] alone. A user of size s adds b G / s to it."""

    draws: OpenDraws

    @classmethod
    def restore(cls, state: State, data: Dataset) -> Self:
        scorer = super().restore(state, data)
        scorer.draws = OpenDraws.restore_with(scorer.draws, state.arrays)
        return scorer

    def state(self) -> State:
        state = super().state()
        return State(state.header, state.arrays | {"open_users.draws": self.draws.users.rows})

    def _flat_start(self, chain: int, degrees: np.ndarray) -> np.ndarray:
        """Factors that expect as many events as the user's size does. An empty history counts as one pair."""
        events = np.maximum(degrees, 1) - self._user_sigma[chain]
        return np.asarray(events / self.rates.shape[1] / self.rates[chain])

    def _user_rates(self, chains: int | slice, gamma: np.ndarray) -> np.ndarray:
        """The rates at the likeliest size s given gamma: the root of s² + (sigma + Σ a) s = Σ b G gamma."""
        unit_rates = self._unit_rates[chains]
        constant = np.maximum((gamma * unit_rates).sum(axis=-1, keepdims=True), 1e-30)
        slope = self._user_sigma[chains] + self._user_shapes[chains].sum(axis=-1, keepdims=True)
        far_root = (np.abs(slope) + np.sqrt(slope**2 + 4 * constant)) / 2  # the sum that does not cancel
        size = np.where(slope > 0, constant / far_root, far_root)
        return np.asarray(self.rates[chains] + unit_rates / size)

    @cached_property
    def _user_sigma(self) -> np.ndarray:
        """The users' E[sigma], (chains, 1)."""
        return np.asarray(self.draws.users.sigma.mean(axis=1, keepdims=True))

    @cached_property
    def _unit_rates(self) -> np.ndarray:
        """E[b G], the prior's rate for a user of size 1, (chains, K)."""
        return np.asarray(np.clip((self.draws.b * self.draws.masses).mean(axis=1), 1e-15, 1e20))
