"""The sampler's move on the long tail: sigma, tau and a common scale c of the masses.

It integrates out r, alpha, b and each user's share of a factor's mass. Those must not be read until they have
been drawn again. A *point* is the array (sigma, log tau, log c).
"""

import math
from typing import NamedTuple

import numpy as np

from tallyrec.models.powerlaw.kernels.density import catalogue_term, mass_term
from tallyrec.models.powerlaw.kernels.spec import ModelSpec
from tallyrec.numerics.primitives.jit import sampler, sampler_subroutine

_SIGMA, _LOG_TAU, _LOG_SCALE = range(3)
_MAX_TALLIED = 63  # items with the same total, up to this one, share a call of lgamma
_MAX_SHRINKS = 199  # the slice's interval is a point long before this


class _Given(NamedTuple):
    """What `move_tail` holds fixed."""

    totals: np.ndarray  # (I,)
    exposures: np.ndarray  # (I,)
    n_events: float
    n_users: int
    a: np.ndarray  # (K,)
    lam: np.ndarray  # (K,)
    masses: np.ndarray  # (K,)
    tau: float  # unless it is learned
    first_log_rates: tuple[float, float]  # valid while sigma moves, which it does first
    spec: ModelSpec


@sampler_subroutine
def _log_rates(point: np.ndarray, totals: np.ndarray, exposures: np.ndarray) -> tuple[float, float]:
    """Σ log(tau + c s_i), plain and weighted by m_i."""
    tau = math.exp(point[_LOG_TAU])
    scale = math.exp(point[_LOG_SCALE])
    plain = 0.0
    weighted = 0.0
    for i in range(len(totals)):
        term = math.log(tau + scale * exposures[i])
        plain += term
        weighted += totals[i] * term
    return plain, weighted


@sampler_subroutine
def _size_term(sigma: float, totals: np.ndarray) -> float:
    """Σ log Γ(m_i - sigma) / Γ(1 - sigma)."""
    tallies = np.zeros(_MAX_TALLIED + 1)
    summed = -len(totals) * math.lgamma(1 - sigma)
    for total in totals:
        if total <= _MAX_TALLIED:
            tallies[int(total)] += 1
        else:
            summed += math.lgamma(total - sigma)
    for tallied in range(1, _MAX_TALLIED + 1):
        if tallies[tallied] > 0:
            summed += tallies[tallied] * math.lgamma(tallied - sigma)
    return summed


@sampler_subroutine
def _log_density(point: np.ndarray, axis: int, given: _Given) -> float:
    """The log density at a point, up to terms that are constant along ``axis``."""
    spec = given.spec
    sigma = point[_SIGMA]
    tau = math.exp(point[_LOG_TAU]) if spec.learns_tau else given.tau
    if axis == _SIGMA:
        plain, weighted = given.first_log_rates
        density = _size_term(sigma, given.totals) + (spec.sigma_second_shape - 1) * math.log(1 - sigma)
        density += (spec.sigma_first_shape - 1) * math.log(sigma - spec.min_sigma)
    else:
        plain, weighted = _log_rates(point, given.totals, given.exposures)
        density = given.n_events * point[_LOG_SCALE]
    if axis == _LOG_TAU:
        density += spec.tau_shape * point[_LOG_TAU] - spec.tau_rate * tau

    scale = math.exp(point[_LOG_SCALE])
    masses = np.empty(len(given.masses))
    for k in range(len(masses)):
        masses[k] = scale * given.masses[k]
        density += mass_term(given.a[k], masses[k], given.n_users, 0.0, spec)
    catalogue = catalogue_term(len(given.totals), masses, given.lam, sigma, tau, spec)
    return density + (sigma * plain - weighted + catalogue)


@sampler_subroutine
def _slice_sample(rng: np.random.Generator, point: np.ndarray, axis: int, given: _Given) -> None:
    """Move ``point`` along one axis, by slice sampling with an interval that only shrinks."""
    start = point[axis]
    if axis == _SIGMA:
        low = given.spec.min_sigma
        high = 1.0
    else:
        low = start - rng.random()
        high = low + 1
    level = _log_density(point, axis, given) - rng.standard_exponential()
    for _ in range(_MAX_SHRINKS):
        point[axis] = low + rng.random() * (high - low)
        if _log_density(point, axis, given) >= level:
            return
        if point[axis] < start:
            low = point[axis]
        else:
            high = point[axis]


@sampler
def move_tail(
    rng: np.random.Generator,
    totals: np.ndarray,
    exposures: np.ndarray,
    n_users: int,
    a: np.ndarray,
    lam: np.ndarray,
    masses: np.ndarray,
    sigma: float,
    tau: float,
    spec: ModelSpec,
) -> tuple[float, float, float]:
    """Slice-sample those of sigma, tau and c that are free, and return all three.

    ``totals`` (I,) holds each item's events m_i, and ``exposures`` (I,) its s_i = beta_i . G. ``a``, ``lam``
    and ``masses`` are (K,).
    """
    point = np.empty(3)
    point[_SIGMA] = sigma
    point[_LOG_TAU] = math.log(tau) if tau > 0 else -math.inf
    point[_LOG_SCALE] = 0.0
    n_events = 0.0
    for total in totals:
        n_events += total
    log_rates = _log_rates(point, totals, exposures)
    given = _Given(totals, exposures, n_events, n_users, a, lam, masses, tau, log_rates, spec)

    is_free = (spec.learns_sigma, spec.learns_tau, spec.collapsed)
    for axis in range(3):
        if is_free[axis]:
            _slice_sample(rng, point, axis, given)
    if spec.learns_tau:
        tau = math.exp(point[_LOG_TAU])
    return point[_SIGMA], tau, math.exp(point[_LOG_SCALE])
