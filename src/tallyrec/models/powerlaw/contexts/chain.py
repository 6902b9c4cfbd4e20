"""One chain's unknowns, and the sweep and the pass of EM that update them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import gammaln

from tallyrec.data.pairs import Pairs
from tallyrec.models.powerlaw.chain import Chain, latent_counts
from tallyrec.models.powerlaw.contexts.rows import TensorRows
from tallyrec.models.powerlaw.em import expected_events, maximize
from tallyrec.models.powerlaw.kernels.spec import ModelSpec
from tallyrec.models.powerlaw.process import draw_gamma
from tallyrec.numerics.threads import Threads
from tallyrec.storage.arrays import Arrays
from tallyrec.training.trainer import Record

EM_ETA = 0.01  # which EM does not learn
ETA_PRIOR = (1.0, 1.0)  # a gamma distribution's shape and rate


@dataclass(eq=False)
class TensorChain:
    """The unknowns of the model without contexts, and each factor's shares of the contexts."""

    matrix: Chain  # a mode until the first sweep
    y: np.ndarray  # (contexts, K)
    eta: float = EM_ETA
    rng: np.random.Generator = field(init=False)

    def __post_init__(self) -> None:
        self.rng = self.matrix.rng

    @classmethod
    def start(cls, mode: Chain, rows: TensorRows) -> Self:
        """Start from the contexts' numbers of triples, with noise that tells the factors apart."""
        sizes = np.bincount(rows.contexts, rows.pairs.user_degrees(), rows.n_contexts)
        noise = mode.rng.standard_gamma(10, (rows.n_contexts, mode.gamma.shape[1]))
        return cls(mode, _shares((sizes[:, None] + EM_ETA) * noise))

    def arrays(self) -> Arrays:
        """The chain's own arrays, not copies, by the names that a checkpoint gives them."""
        return self.matrix.arrays() | {"y": self.y}

    def scalars(self) -> dict[str, float]:
        """The rest of what a checkpoint holds, but for the generator."""
        return self.matrix.scalars() | {"eta": self.eta}

    def set_scalars(self, scalars: Mapping[str, float]) -> None:
        """Undo `scalars`."""
        self.matrix.set_scalars(scalars)
        self.eta = scalars["eta"]

    def hyperparameters(self) -> Record:
        """What the trace shows."""
        return self.matrix.hyperparameters() | {"eta": self.eta}

    def sweep(self, rows: TensorRows, spec: ModelSpec) -> None:
        """Update every unknown once. Given the latent events, y and eta are independent of the rest."""
        matrix = self.matrix
        row_factors = rows.factors(matrix.gamma, self.y)
        row_counts, item_counts = latent_counts(self.rng, rows.pairs, row_factors, matrix.r, matrix.beta)
        user_counts, context_counts = rows.totals(row_counts.T)
        matrix.draw_given_counts(np.ascontiguousarray(user_counts.T), item_counts, spec)
        self.eta = move_eta(self.rng, self.eta, context_counts)
        self.y = draw_shares(self.rng, self.eta + context_counts)

    def improve(
        self, rows: TensorRows, transposed: Pairs, spec: ModelSpec, pass_number: int, threads: Threads
    ) -> float:
        """Run one pass of EM, counted from 1, and return the objective as it stood before."""
        mode = self.matrix
        row_factors = rows.factors(mode.gamma, self.y.astype(np.float32))
        events = expected_events(rows.pairs, transposed, row_factors, mode.r, mode.beta, threads)
        row_counts, item_counts, objective = events
        user_counts, context_counts = rows.totals(row_counts)

        objective += self.eta * float(np.log(self.y).sum())
        objective += maximize(mode, user_counts, item_counts, spec, pass_number)
        self.y = _shares(self.eta + context_counts.astype(float))
        return objective


def draw_shares(rng: np.random.Generator, shapes: np.ndarray) -> np.ndarray:
    """A Dirichlet draw for each column of ``shapes``.

    A gamma draw of a small shape underflows, and a whole column of them would lose its proportions. So each
    is drawn as its logarithm, by Gamma(s) = Gamma(s + 1) exp(-Exponential(1) / s).
    """
    logs = np.log(draw_gamma(rng, shapes + 1, 1.0)) - rng.standard_exponential(shapes.shape) / shapes
    return _shares(np.exp(np.maximum(logs - logs.max(axis=0), -200)))


def move_eta(rng: np.random.Generator, eta: float, context_counts: np.ndarray) -> float:
    """One Metropolis step on log eta, with y integrated out. ``context_counts`` is (contexts, K)."""
    n_contexts = len(context_counts)
    totals = context_counts.sum(axis=0)
    positive = context_counts[context_counts > 0]
    shape, rate = ETA_PRIOR

    def log_target(value: float) -> float:
        of_factors = gammaln(n_contexts * value) - gammaln(n_contexts * value + totals)
        of_cells = gammaln(value + positive) - gammaln(value)
        return float(of_factors.sum() + of_cells.sum() + shape * np.log(value) - rate * value)

    proposal = eta * float(np.exp(rng.normal(0, 2 / np.sqrt(1 + len(positive)))))
    return proposal if -rng.standard_exponential() < log_target(proposal) - log_target(eta) else eta


def _shares(weights: np.ndarray) -> np.ndarray:
    return np.asarray(weights / weights.sum(axis=0))
