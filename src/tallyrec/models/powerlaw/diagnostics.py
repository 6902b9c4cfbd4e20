"""Whether the chains have mixed. A posterior maps each quantity's name to its draws, (chains, draws).

Chains can fail to mix in two ways. They may not have *settled*: a chain still drifts, or has too few
independent draws, and more sweeps mend that. Or each has settled in a mode of its own, with other factors
than the rest, which no number of sweeps undoes.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tallyrec.messages import option

_MAX_R_HAT = 1.1
# The chains have settled if they pass these once each chain's own mean is taken out.
_MAX_CENTRED_R_HAT = 1.05
_MIN_CENTRED_EFFECTIVE_DRAWS = 50
_MIN_DRAWS = 8  # fewer say nothing about mixing
_ENDS = (0.025, 0.975)


class Summary(NamedTuple):
    """What one quantity's draws support, as a row of `table`. A figure that they do not support is NaN."""

    mean: float
    low: float
    high: float
    r_hat: float
    ess: float
    mixed: bool

    @property
    def has_settled(self) -> bool:
        return not np.isnan(self.low)


def summary(draws: np.ndarray) -> Summary:
    """The mean and the 95% interval of chains that have mixed.

    Nothing says how to weigh different modes. So they get no mean, and an interval that spans each chain's
    own, which holds at least 95% under any weights.
    """
    r_hat, ess = mixing(draws)
    is_fixed = draws.size > _MIN_DRAWS and np.ptp(draws) == 0
    if not (is_fixed or _has_settled(draws)):
        return Summary(np.nan, np.nan, np.nan, r_hat, ess, False)
    if is_fixed or r_hat < _MAX_R_HAT:
        low, high = np.quantile(draws, _ENDS)
        return Summary(float(draws.mean()), low, high, r_hat, ess, True)
    lows, highs = np.quantile(draws, _ENDS, axis=1)
    return Summary(np.nan, lows.min(), highs.max(), r_hat, ess, False)


def _has_settled(draws: np.ndarray) -> bool:
    """Whether every chain has explored the mode that it is in."""
    r_hat, ess = mixing(draws - draws.mean(axis=1, keepdims=True))
    return r_hat <= _MAX_CENTRED_R_HAT and ess >= _MIN_CENTRED_EFFECTIVE_DRAWS


def table(posterior: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Columns with the `summary` of each quantity. R-hat and the effective size are NaN for a fixed one."""
    columns = zip(*map(summary, posterior.values()), strict=True)
    names = {"quantity": np.array(list(posterior), object)}
    return names | dict(zip(Summary._fields, map(np.array, columns), strict=True))


def doubts(posterior: Mapping[str, np.ndarray]) -> list[str]:
    """A sentence for each way in which the chains have not mixed, which names the quantities."""
    unsettled: list[str] = []
    apart: list[str] = []
    for name, draws in posterior.items():
        if not (row := summary(draws)).mixed:
            shown = (
                name
                if np.isnan(row.r_hat)
                else f"{name} (R-hat {row.r_hat:.2f}, {row.ess:.0f} effective draws)"
            )
            (apart if row.has_settled else unsettled).append(shown)
    sentences = []
    if unsettled:
        sentences.append(
            f"The chains have not mixed in {', '.join(unsettled)}, so the means and intervals are withheld. "
            f"Rankings hardly suffer. To get them, raise {option('max_sweeps')}."
        )
    if apart:
        sentences.append(
            f"The chains found different factors, and disagree on {', '.join(apart)}. So the mean is "
            "withheld, and the interval spans all the chains' own. Rankings do not suffer."
        )
    return sentences


def sigma_warnings(sigma: np.ndarray, min_sigma: float) -> list[str]:
    """A warning if the draws of a learned sigma pile up at an end of their range, ``min_sigma`` to 1."""
    if piles_at_zero(1 - sigma):
        return [
            "sigma piles up at 1, the top of its range: nearly every item has one user, and the exponent "
            "says little. Check that the item column holds items, not the ids of events."
        ]
    if not piles_at_zero((sigma - min_sigma) / (1 - min_sigma)):
        return []
    if min_sigma < 0:
        return [
            f"sigma piles up at {min_sigma:g}, the bottom of its range: the items are more alike in "
            f"popularity than the model allows. Fix a lower one, as with {option('sigma', -10)}."
        ]
    return [
        "sigma piles up at zero, the mark of a closed catalogue, for which the exponent and the full model's "
        f"forecast run high. Allow sigma < 0 with {option('closed_catalogue', True)}."
    ]


def piles_at_zero(draws: np.ndarray) -> bool:
    """Whether the draws look cut off at 0, like a half-normal or steeper, rather than a bell above it."""
    return bool(draws.min() >= 0 and draws.mean() < min(0.1, 2 * draws.std()))


def mixing(draws: np.ndarray) -> tuple[float, float]:
    """Rank-normalized split R-hat and bulk effective sample size (Vehtari et al., 2021)."""
    n_chains, n_draws = draws.shape
    if n_draws < _MIN_DRAWS or np.ptp(draws) == 0:
        return np.nan, np.nan
    from arviz_stats.base import array_stats

    # R-hat needs two chains, so a single one is cut in half.
    chains = draws if n_chains > 1 else draws[0, n_draws % 2 :].reshape(2, -1)
    with np.errstate(all="ignore"):
        return float(array_stats.rhat(chains)), float(array_stats.ess(draws))
