"""The Laplace exponent of a compound generalized gamma process, without its factor alpha.

    psi(G) = ∫ (1 - exp(-H(r; G))) r^(-1-sigma) exp(-tau r) dr / Γ(1 - sigma)
    H(r; G) = Σ_k lambda_k log(1 + r G_k / lambda_k)

The trapezoid rule in x = log r is exact to about 1e-12, with both tails summed as geometric series.
Every array here is (K,).
"""

import math

import numpy as np

from tallyrec.numerics.primitives.jit import kernel, subroutine

_STEP = 0.3  # between nodes, in log r
_MAX_EXCESS = 1e50  # so that one more term cannot make a product overflow


@subroutine
def hazard(r: float, masses: np.ndarray, lam: np.ndarray) -> float:
    """H(r; G): minus the log probability that users of these masses all miss an item of size r.

    Factors with the same lambda share a logarithm: ``excess`` is the product of their terms, less 1.
    """
    summed = 0.0
    excess = 0.0
    for k in range(len(masses)):
        term = r * masses[k] / lam[k]
        excess = excess * (1 + term) + term
        if k + 1 == len(masses) or lam[k + 1] != lam[k] or excess > _MAX_EXCESS:
            summed += lam[k] * math.log1p(excess)
            excess = 0.0
    return summed


@subroutine
def _nodes(masses: np.ndarray, lam: np.ndarray, tau: float) -> tuple[float, int]:
    """The first node of the trapezoid rule, and the number of nodes."""
    total_mass = 0.0
    max_slope = 0.0
    max_inverse_slope = 0.0
    for k in range(len(masses)):
        total_mass += masses[k]
        max_slope = max(max_slope, masses[k] / lam[k])
        if masses[k] > 0:
            max_inverse_slope = max(max_inverse_slope, lam[k] / masses[k])
    first = math.log(1e-12 / max(tau, total_mass, max_slope))
    last = math.log(45 / tau if tau > 0 else 1e12 * max_inverse_slope)
    return first, 2 + int((min(last, 700.0) - max(first, -700.0)) / _STEP)


@subroutine
def psi(masses: np.ndarray, lam: np.ndarray, sigma: float, tau: float) -> float:
    """psi(G), for other kernels to call."""
    total_shape = 0.0
    for k in range(len(masses)):
        if masses[k] > 0:
            total_shape += lam[k]
    if total_shape == 0:
        return 0.0
    first, n_nodes = _nodes(masses, lam, tau)
    summed = x = h = 0.0
    for node in range(n_nodes):
        x = first + node * _STEP
        r = math.exp(x)
        h = hazard(r, masses, lam)
        value = -math.expm1(-h) * math.exp(-sigma * x - tau * r)
        if node == 0:  # add the left tail
            value += value / math.expm1(_STEP * (1 - sigma))
        summed += value
    if tau == 0:
        right_tail = 1 / math.expm1(_STEP * sigma) - math.exp(-h) / math.expm1(_STEP * (sigma + total_shape))
        summed += math.exp(-sigma * x) * right_tail
    return summed * _STEP * math.exp(-math.lgamma(1 - sigma))


@kernel
def laplace_exponent(masses: np.ndarray, lam: np.ndarray, sigma: float, tau: float) -> float:
    """psi(G), for Python to call."""
    return psi(masses, lam, sigma, tau)


@kernel
def laplace_gradient(masses: np.ndarray, lam: np.ndarray, sigma: float, tau: float, out: np.ndarray) -> None:
    """Add d psi / d G_k to ``out``. The masses must be positive."""
    first, n_nodes = _nodes(masses, lam, tau)
    total_shape = 0.0
    for k in range(len(masses)):
        total_shape += lam[k]
    for node in range(n_nodes):
        x = first + node * _STEP
        r = math.exp(x)
        value = _STEP * math.exp((1 - sigma) * x - tau * r - hazard(r, masses, lam) - math.lgamma(1 - sigma))
        if node == 0:  # add the left tail
            value += value / math.expm1(_STEP * (1 - sigma))
        if node == n_nodes - 1 and tau == 0:  # and the right one
            value += value / math.expm1(_STEP * (sigma + total_shape))
        for k in range(len(masses)):
            out[k] += value / (1 + r * masses[k] / lam[k])
