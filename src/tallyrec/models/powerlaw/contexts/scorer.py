"""A fitted tensor. Summed over the contexts it is the model without them, and within one it is too."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.pairs import Pairs
from tallyrec.models.powerlaw.contexts.item_contexts import KAPPA_RANGE
from tallyrec.models.powerlaw.scorer import PowerLawScorer
from tallyrec.query.capabilities import HasColdStart, HasContexts
from tallyrec.storage.arrays import State, checked, checked_pairs, pairs_arrays

MIN_Y = 1e-12  # so that products with item weights stay within float32
_MAX_QUICK_CELLS = 2**17  # items times factors. A list in a context first has to scale them all


@dataclass(eq=False)
class TensorScorer(PowerLawScorer, HasContexts):
    """The scores summed over all contexts, and what it takes to share them out."""

    y: np.ndarray = field(kw_only=True)  # E[y], (contexts, chains, K)
    evidence: Pairs = field(kw_only=True)  # contexts by items; see `item_contexts`
    kappa: float = field(kw_only=True)

    @classmethod
    def restore(cls, state: State, data: Dataset) -> Self:
        assert data.contexts is not None
        summed = PowerLawScorer.restore(state, data)
        n_contexts = len(data.contexts.vocabulary)
        y = checked(state.arrays, "y", np.float32, (n_contexts, *summed.rates.shape), MIN_Y / 2, high=1)
        evidence = checked_pairs(state.arrays, "evidence", (n_contexts, data.n_items))
        kappa = state.number("kappa")
        if not KAPPA_RANGE[0] <= kappa <= KAPPA_RANGE[1]:
            raise ValueError("kappa is out of range")
        return cls.extending(summed, y, evidence, kappa)

    @classmethod
    def extending(cls, summed: PowerLawScorer, y: np.ndarray, evidence: Pairs, kappa: float) -> Self:
        """The scorer with the users and items of ``summed``, and these contexts."""
        moments = summed.weights, summed.variances, summed.rates
        scorer = cls(*moments, summed.draws, summed.fold_in_steps, y=y, evidence=evidence, kappa=kappa)
        scorer.user_factors = summed.user_factors
        return scorer

    def state(self) -> State:
        summed = super().state()
        arrays = summed.arrays | {"y": self.y} | pairs_arrays("evidence", self.evidence)
        return State({**summed.header, "kappa": self.kappa}, arrays)

    @property
    def ranks_quickly(self) -> bool:
        return self.weights.size <= _MAX_QUICK_CELLS

    def in_context(self, context: int) -> PowerLawScorer:
        """The share of item i's factor k that falls in context c is y_ck (kappa + evidence_ci) / total_ik."""
        own = self.evidence.block(context, context + 1)
        shares = self._inverse_totals * (self.y[context] * np.float32(self.kappa))
        shares[own.indices] *= (1 + own.values / np.float32(self.kappa))[:, None, None]
        return _ContextScorer(self, shares)

    @cached_property
    def _inverse_totals(self) -> np.ndarray:
        """1 / Σ_c y_ck (kappa + evidence_ci), (items, chains, K)."""
        y = self.y.reshape(len(self.y), -1).astype(float)
        totals = self.kappa * y.sum(axis=0) + self.evidence.to_scipy().T @ y
        return np.asarray(1 / totals, np.float32).reshape(self.weights.shape)


class _ContextScorer(PowerLawScorer, HasColdStart):
    """The scores in one context: the same users, and the ``shares`` of the item weights that fall in it."""

    def __init__(self, summed: PowerLawScorer, shares: np.ndarray) -> None:
        variances = summed.variances * shares
        variances *= shares
        super().__init__(summed.weights * shares, variances, summed.rates, summed.draws)
        self.user_factors = summed.user_factors
        self._summed = summed

    def fold_in(self, histories: Pairs, n_threads: int = 1, n_steps: int | None = None) -> np.ndarray:
        """A history holds the items of all contexts."""
        return self._summed.fold_in(histories, n_threads, n_steps)

    def cold_start_scores(self) -> np.ndarray:
        """The chance that an average user has each item in this context."""
        return np.asarray(-np.expm1(-self.item_factors @ self.user_factors.mean(axis=0)))
