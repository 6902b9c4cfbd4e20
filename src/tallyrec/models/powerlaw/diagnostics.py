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
# The chains have settled if they pass these once each draw is replaced by its rank within its own chain.
_MAX_SETTLED_R_HAT = 1.05
_MIN_EFFECTIVE_DRAWS = 50
_MIN_EFFECTIVE_DRAWS_A_MODE = 25  # for each chain, before disagreement is put down to different modes
_MIN_SETTLED_DRAWS = 50  # for each chain. Fewer can pass the other checks by chance
_MIN_DRAWS = 8  # fewer say nothing about mixing
_MIN_ADVISED_SWEEPS = 4000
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
    agree = is_fixed or r_hat < _MAX_R_HAT
    needed = max(_MIN_EFFECTIVE_DRAWS, 0 if agree else _MIN_EFFECTIVE_DRAWS_A_MODE * len(draws))
    if not (is_fixed or _has_settled(draws, needed)):
        return Summary(np.nan, np.nan, np.nan, r_hat, ess, False)
    if agree:
        low, high = np.quantile(draws, _ENDS)
        return Summary(float(draws.mean()), low, high, r_hat, ess, True)
    lows, highs = np.quantile(draws, _ENDS, axis=1)
    return Summary(np.nan, lows.min(), highs.max(), r_hat, ess, False)


def _has_settled(draws: np.ndarray, min_effective_draws: int) -> bool:
    """Whether every chain has explored the mode that it is in."""
    if draws.shape[1] < _MIN_SETTLED_DRAWS:
        return False
    from scipy.stats import rankdata

    r_hat, ess = mixing(rankdata(draws, axis=1))
    return r_hat <= _MAX_SETTLED_R_HAT and ess >= min_effective_draws


def table(posterior: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Columns with the `summary` of each quantity. R-hat and the effective size are NaN for a fixed one."""
    columns = zip(*map(summary, posterior.values()), strict=True)
    names = {"quantity": np.array(list(posterior), object)}
    return names | dict(zip(Summary._fields, map(np.array, columns), strict=True))


def doubts(posterior: Mapping[str, np.ndarray]) -> list[str]:
    """For each quantity that has not mixed, a line that says what is withheld and why."""
    lines = []
    for name, draws in posterior.items():
        row = summary(draws)
        if not row.has_settled:
            twice_as_long = max(4 * draws.shape[1], _MIN_ADVISED_SWEEPS)
            lines.append(
                f"The chains have not mixed in {name}, so its mean and interval are withheld. Rankings "
                f"hardly suffer. Let the chains run on with {option('max_sweeps', twice_as_long)}."
            )
        elif not row.mixed:
            lines.append(
                f"The chains found different factors, and disagree on {name} (R-hat {row.r_hat:.2f}). So its "
                "mean is withheld, and its interval spans all the chains' own. Rankings do not suffer."
            )
    return lines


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
