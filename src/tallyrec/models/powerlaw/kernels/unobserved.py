"""A draw of the total weights of the items that nobody has. Every array here is (K,)."""

import math

import numpy as np

from tallyrec.models.powerlaw.kernels.laplace import hazard
from tallyrec.numerics.primitives.jit import sampler, sampler_subroutine, subroutine

_MAX_PROPOSALS = 200.0  # expected, whatever alpha and sigma are
_STEP = 0.4  # between the nodes of the integrals over small items, in logit(r / cutoff)


@subroutine
def _intensity(
    x: float, masses: np.ndarray, lam: np.ndarray, alpha: float, sigma: float, tau: float
) -> tuple[float, float]:
    """F(x), the intensity of unobserved items in x = log r, and its rate of decay, -(log F)'."""
    r = math.exp(x)
    decay = sigma + tau * r
    for k in range(len(masses)):
        decay += lam[k] * r * masses[k] / (lam[k] + r * masses[k])
    return alpha * math.exp(-sigma * x - tau * r - hazard(r, masses, lam) - math.lgamma(1 - sigma)), decay


@subroutine
def _log_cutoff(masses: np.ndarray, lam: np.ndarray, alpha: float, sigma: float, tau: float) -> float:
    """The log r above which thinning expects at most ``_MAX_PROPOSALS`` items, found by bisection."""
    low = -200.0
    high = 200.0
    for _ in range(30):
        middle = (low + high) / 2
        intensity, decay = _intensity(middle, masses, lam, alpha, sigma, tau)
        if intensity > _MAX_PROPOSALS * decay:
            low = middle
        else:
            high = middle
    return high


@sampler_subroutine
def _add_small_items(
    rng: np.random.Generator,
    cutoff: float,
    masses: np.ndarray,
    lam: np.ndarray,
    alpha: float,
    sigma: float,
    tau: float,
    out: np.ndarray,
) -> float:
    """Stand in for the items below ``cutoff`` with positive numbers of the right means and total variance.

    One gamma variable, shared by the factors, carries the variance of the sizes r. Another for each factor
    carries that of the profiles beta. Moments are in units of the cutoff. Returns the expected sum of the
    items' squared weights.
    """
    n_factors = len(masses)
    max_slope = 0.0
    total_mass = 0.0
    for k in range(n_factors):
        max_slope = max(max_slope, masses[k] / lam[k])
        total_mass += masses[k]
    first = math.log(1e-10 / max(1.0, cutoff * tau, cutoff * total_mass, cutoff * max_slope))

    means = np.zeros(n_factors)
    variances = np.zeros(n_factors)
    total_mean = 0.0
    total_variance = 0.0
    for node in range(1 + int((25 - first) / _STEP)):
        logit = first + node * _STEP
        size = 1 / (1 + math.exp(-logit))
        n_items = _intensity(math.log(cutoff * size), masses, lam, alpha, sigma, tau)[0]
        n_items *= _STEP / (1 + math.exp(logit))
        with_tail = 1 + 1 / math.expm1(_STEP * (1 - sigma)) if node == 0 else 1.0
        total_weight = 0.0
        for k in range(n_factors):
            weight = size / (1 + cutoff * size * masses[k] / lam[k])
            means[k] += weight * n_items * with_tail
            variances[k] += weight * weight * n_items / lam[k]
            total_weight += weight
        total_variance += total_weight * total_weight * n_items
        total_mean += total_weight * n_items * with_tail

    squared_mean = total_mean * total_mean
    shared = rng.standard_gamma(squared_mean / total_variance) * total_variance / squared_mean
    squares = 0.0
    for k in range(n_factors):
        out[k] += cutoff * rng.standard_gamma(shared * means[k] ** 2 / variances[k]) * variances[k] / means[k]
        squares += cutoff * cutoff * variances[k] * (1 + lam[k])
    return squares


@sampler
def unobserved_sums(
    rng: np.random.Generator, masses: np.ndarray, lam: np.ndarray, alpha: float, sigma: float, tau: float
) -> tuple[np.ndarray, float]:
    """Draw the total weights of the items that users of these masses all missed, for sigma of 0 or more.

    Large items come by adaptive thinning: their intensity is log-concave, so its tangent bounds it.
    The second result is the sum of those items' squared weights, over all the factors.
    """
    log_cutoff = _log_cutoff(masses, lam, alpha, sigma, tau)
    summed = np.zeros(len(masses))
    squares = 0.0
    x = log_cutoff
    intensity, decay = _intensity(x, masses, lam, alpha, sigma, tau)
    while True:
        share = rng.standard_exponential() * decay / intensity  # of the area left under the bound
        if not share < 1:
            break
        x -= math.log1p(-share) / decay
        bound = intensity * (1 - share)
        intensity, decay = _intensity(x, masses, lam, alpha, sigma, tau)
        if rng.random() * bound < intensity:
            r = math.exp(x)
            for k in range(len(masses)):
                weight = r * rng.standard_gamma(lam[k]) / (lam[k] + r * masses[k])
                summed[k] += weight
                squares += weight * weight
    squares += _add_small_items(rng, math.exp(log_cutoff), masses, lam, alpha, sigma, tau, summed)
    return summed, squares


def unobserved_mass(
    rng: np.random.Generator, masses: np.ndarray, lam: np.ndarray, alpha: float, sigma: float, tau: float
) -> np.ndarray:
    """The total weights of `unobserved_sums` alone."""
    return np.asarray(unobserved_sums(rng, masses, lam, alpha, sigma, tau)[0])
