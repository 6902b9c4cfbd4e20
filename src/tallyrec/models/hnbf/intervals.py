"""Credible intervals of the expected counts, from the draws of `hnbf.sampler`."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtrit

from tallyrec.data.pairs import Pairs
from tallyrec.models.hnbf.plan import Plan
from tallyrec.models.hnbf.sampler import Sampler
from tallyrec.numerics.layout import round_up
from tallyrec.numerics.machine import require_memory
from tallyrec.numerics.threads import Threads, spans

_N_DRAWS = 24
# A sweep costs about as much for a pair as for a factor. These keep all of them within a few times the fit.
_SWEPT = 2 * 10**7
_MIN_SWEEPS, _MAX_SWEEPS = 32, 90
_SWEEPS_AN_ESTIMATE = 2  # in the burn-in
_BLOCK_FACTORS = 2**16  # pairs times factors whose draws are multiplied at once
_MIN_EFFECTIVE_DRAWS = 3.0


@dataclass(frozen=True, eq=False)
class CountDraws:
    """Draws of the factors, whose inner products are expected counts in the data's units."""

    users: np.ndarray  # (users, draws, K)
    items: np.ndarray  # (items, draws, K)
    n_effective: float = _N_DRAWS  # the independent draws that they are worth

    @classmethod
    def sample(cls, plan: Plan, pairs: Pairs, theta: np.ndarray, beta: np.ndarray, threads: Threads) -> Self:
        """Run a chain from the fitted factors. Its first quarter is discarded."""
        needed = sum(pairs.shape) * (4 * _N_DRAWS * plan.n_factors + 40 * round_up(plan.n_factors))
        require_memory(needed + 40 * pairs.n_pairs, "The draws for intervals", "Fit with fewer factors.")
        sampler = Sampler(plan, plan.in_units(pairs), theta, beta)
        n_sweeps = int(
            np.clip(
                _SWEPT / (pairs.n_pairs + sum(pairs.shape) * plan.n_factors / 2), _MIN_SWEEPS, _MAX_SWEEPS
            )
        )
        kept_after = np.linspace(n_sweeps // 4 + 1, n_sweeps, _N_DRAWS).astype(int).tolist()
        users, items = (np.empty((count, _N_DRAWS, plan.n_factors), np.float32) for count in pairs.shape)
        for n_done in range(1, n_sweeps + 1):
            sampler.sweep(threads, estimates=n_done < kept_after[0] and n_done % _SWEEPS_AN_ESTIMATE == 0)
            if n_done in kept_after:
                draw = kept_after.index(n_done)
                users[:, draw], items[:, draw] = sampler.count_factors()
        items *= np.float32(plan.unit)
        return cls(users, items, _effective_draws(np.sqrt(cls(users, items).counts(*sampler.trial_cells))))

    def counts(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """(pairs, draws)."""
        counts = np.empty((len(users), _N_DRAWS))
        for span in spans(len(users), 1 + _BLOCK_FACTORS // self.users.shape[2]):
            rows = slice(*span)
            counts[rows] = np.einsum("pdk,pdk->pd", self.users[users[rows]], self.items[items[rows]])
        return counts

    def intervals(self, users: np.ndarray, items: np.ndarray, level: float) -> np.ndarray:
        """(pairs, 3): each expected count's posterior mean, and the ends of its central interval.

        So few draws have no reliable quantiles. But their square roots are nearly normal, so the interval is
        Student's for one more draw of those.
        """
        n = self.n_effective
        variance_kept = (1 - 1 / n) * _N_DRAWS / (_N_DRAWS - 1)  # by the sample variance of correlated draws
        reach = stdtrit(n - 1, (1 + level) / 2) * np.sqrt((1 + 1 / n) / variance_kept)
        bounds = np.empty((len(users), 3), np.float32)
        for span in spans(len(users), _BLOCK_FACTORS):
            rows = slice(*span)
            counts = self.counts(users[rows], items[rows])
            roots = np.sqrt(counts)
            middles, margins = roots.mean(axis=1), reach * roots.std(axis=1, ddof=1)
            ends = np.maximum([middles - margins, middles + margins], 0) ** 2
            bounds[rows] = np.column_stack([counts.mean(axis=1), *ends])
        return bounds


def _effective_draws(series: np.ndarray) -> float:
    """For rows that each follow an autoregression of order 1, with one correlation."""
    centred = series - series.mean(axis=1, keepdims=True)
    found = np.mean((centred[:, 1:] * centred[:, :-1]).sum(axis=1) / ((centred**2).sum(axis=1) + 1e-300))
    correlation = max(found + (1 + 4 * found) / _N_DRAWS, 0)  # without the bias of a short series
    return float(max(_N_DRAWS * (1 - correlation) / (1 + correlation), _MIN_EFFECTIVE_DRAWS))
