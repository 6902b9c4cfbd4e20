"""What is kept of the chains: every draw of the hyperparameters, and running sums of the item weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tallyrec.models.powerlaw.process import Process
from tallyrec.storage.arrays import Arrays, checked

# A draw is one row of numbers: alpha, sigma and tau, and then K each of lambda, a, b and G.
_N_SCALARS = 3
_N_VECTORS = 4


@dataclass(eq=False)
class RunningSums:
    """One chain's sums over its kept sweeps, in units where each factor's mass G is 1.

    The data fix only the products of user and item factors. Their scale drifts, and has to be taken out
    before anything is averaged.
    """

    weights: np.ndarray  # Σ w G, (items, K)
    squares: np.ndarray  # Σ (w G)², (items, K)
    rates: np.ndarray  # Σ (b + W) G, (K,)

    @classmethod
    def zeros(cls, n_items: int, n_factors: int) -> Self:
        """The sums before any sweep is kept."""
        return cls(np.zeros((n_items, n_factors)), np.zeros((n_items, n_factors)), np.zeros(n_factors))

    def arrays(self) -> Arrays:
        """The sums themselves, by the names that a checkpoint gives them."""
        return {"weights": self.weights, "squares": self.squares, "rates": self.rates}

    def add(self, r: np.ndarray, beta: np.ndarray, masses: np.ndarray | float, rates: np.ndarray) -> None:
        """Add the items' weights and the users' ``rates``, both in the units of these ``masses``."""
        weights = beta * masses
        weights *= r[:, None]
        self.weights += weights
        self.squares += np.square(weights, out=weights)
        self.rates += rates * masses


def as_row(process: Process, masses: np.ndarray) -> np.ndarray:
    """One row of `Draws`."""
    scalars = [process.alpha, process.sigma, process.tau]
    return np.concatenate([scalars, process.lam, process.a, process.b, masses])


def mean_weights(
    sums: Sequence[RunningSums], n_draws: int, observed: np.ndarray, mode_shapes: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights, variances and rates of a `PowerLawScorer`, with zeros for items that are not ``observed``.

    A mode has no spread, so its variances are those of gamma distributions with ``mode_shapes`` (items, K).
    """
    shape = (len(observed), len(sums), len(sums[0].rates))
    weights = np.zeros(shape, np.float32)
    variances = np.zeros(shape, np.float32)
    for index, own in enumerate(sums):
        mean = own.weights / n_draws
        variance = own.squares / n_draws - mean**2 if mode_shapes is None else mean**2 / mode_shapes
        weights[observed, index] = np.clip(mean, 1e-20, 1e15)
        variances[observed, index] = np.clip(variance, 0, 1e30)
    return weights, variances, np.clip([own.rates / n_draws for own in sums], 1e-15, 1e20)


@dataclass(frozen=True, eq=False)
class Draws:
    """The hyperparameters and masses of every kept sweep."""

    rows: np.ndarray  # (chains, draws, 3 + 4 K)

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], n_chains: int, n_factors: int) -> Self:
        """The draws of a model file, or ValueError."""
        draws = cls(checked_rows(arrays, (n_chains, None, row_length(n_factors))))
        process_exists = (draws.tau > 0) | ((draws.tau == 0) & (draws.sigma > 0))
        possible = process_exists & (draws.alpha > 0) & (draws.sigma < 1)
        if draws.rows.size == 0 or not possible.all() or draws.rows[..., _N_SCALARS:].min() <= 0:
            raise ValueError("draws holds a state that the model cannot take")
        return draws

    @property
    def alpha(self) -> np.ndarray:
        """(chains, draws)."""
        return self.rows[..., 0]

    @property
    def sigma(self) -> np.ndarray:
        """(chains, draws)."""
        return self.rows[..., 1]

    @property
    def tau(self) -> np.ndarray:
        """(chains, draws)."""
        return self.rows[..., 2]

    @property
    def a(self) -> np.ndarray:
        """(chains, draws, K)."""
        return self._vectors[1]

    @property
    def b(self) -> np.ndarray:
        """(chains, draws, K)."""
        return self._vectors[2]

    @property
    def masses(self) -> np.ndarray:
        """(chains, draws, K)."""
        return self._vectors[3]

    def evenly_spaced(self, count: int) -> list[tuple[Process, np.ndarray]]:
        """``count`` draws spread evenly over all chains, as (hyperparameters, masses). They repeat if few."""
        rows = self.rows.reshape(-1, self.rows.shape[2])
        chosen = []
        for row in rows[np.arange(count) * len(rows) // count]:
            alpha, sigma, tau = row[:_N_SCALARS]
            lam, a, b, masses = row[_N_SCALARS:].reshape(_N_VECTORS, -1)
            chosen.append((Process(alpha, sigma, tau, lam, a, b), masses))
        return chosen

    def posterior(self, learns_tau: bool) -> dict[str, np.ndarray]:
        """(chains, draws) of quantities that neither the factors' order nor the free scale affects."""
        alpha, sigma, tau = np.moveaxis(self.rows[..., :_N_SCALARS], 2, 0).copy()
        lam, a, b = self._vectors[:3].mean(axis=3)
        posterior = {"sigma": sigma, "alpha": alpha, "lambda": lam, "a": a, "b": b}
        if learns_tau:
            posterior |= {"alpha": alpha * tau**sigma, "b": b * tau, "tau": tau}
        return posterior | {"new_item_rate": self._new_item_rates.copy()}

    def identified(self) -> dict[str, np.ndarray]:
        """Those that the data identify. The others describe the factors that one chain has found."""
        return {"sigma": self.sigma, "new_item_rate": self._new_item_rates}

    @cached_property
    def _new_item_rates(self) -> np.ndarray:
        """Σ_k (a_k / b_k) alpha psi_k(G), a further user's mean rate of unobserved items, (chains, draws).

        The data fix b only against the items' weights. This is b in such a form.
        """
        rates = [
            process.alpha * process.psi_gradient(masses) @ (process.a / process.b)
            for process, masses in self.evenly_spaced(self.sigma.size)
        ]
        return np.reshape(rates, self.sigma.shape)

    @property
    def _vectors(self) -> np.ndarray:
        """lambda, a, b and G, as (4, chains, draws, K)."""
        n_chains, n_draws, _ = self.rows.shape
        return np.moveaxis(self.rows[..., _N_SCALARS:].reshape(n_chains, n_draws, _N_VECTORS, -1), 2, 0)


def row_length(n_factors: int) -> int:
    """How many numbers a row of `Draws` has."""
    return _N_SCALARS + _N_VECTORS * n_factors


def checked_rows(arrays: Mapping[str, np.ndarray], shape: tuple[int | None, int | None, int]) -> np.ndarray:
    """A file's array of draws, or ValueError. A model file lists them by chain, and a checkpoint by sweep."""
    return checked(arrays, "draws", np.float64, shape, low=-100, high=1e300)
