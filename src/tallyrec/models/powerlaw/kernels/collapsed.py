"""The sampler's moves that integrate out both sides' factors: beta, and each user's share of a mass G.

A drawn beta is nearly zero in each factor that the item has no event in, so given beta, events hardly ever
change their factor. These moves have no such anchor. They also integrate out alpha and b. What is left is

    Π_i r_i^(m_i - 1 - sigma) exp(-tau r_i) / Γ(1 - sigma)
    Π_ik Γ(lambda_k + m_ik) / Γ(lambda_k) lambda_k^-m_ik (1 + r_i G_k / lambda_k)^-(lambda_k + m_ik)

times `density.user_term` for each factor, `density.catalogue_term` and the priors. ``item_counts`` is (I, K)
here, ``user_counts`` is (K, U), ``r`` is (I,), and ``a``, ``lam`` and ``masses`` are (K,).
"""

import math
from typing import NamedTuple

import numpy as np

from tallyrec.models.powerlaw.kernels.counts import quantile_of
from tallyrec.models.powerlaw.kernels.density import catalogue_term, mass_term
from tallyrec.models.powerlaw.kernels.laplace import hazard
from tallyrec.models.powerlaw.kernels.spec import ModelSpec
from tallyrec.models.powerlaw.kernels.sweep import MIN_DRAW
from tallyrec.numerics.primitives.jit import inlined, sampler, sampler_subroutine

_SIGMA, _LOG_SHAPE_SCALE, _LOG_MASS_SCALE = range(3)  # the axes of a point of `move_scales`
_N_ROUNDS = 5  # of `move_scales`, each with a step along every axis
_MAX_TALLIED = 63  # a factor's equal counts, up to this one, share a call of lgamma


@inlined
def _taste(a: float, mass: float, count: float, n_events: float, n_users: int) -> float:
    """The mean of one user's gamma in one factor, in which the user has ``count`` of the ``n_events``."""
    return mass * (a + count) / (n_users * a + n_events)


@sampler
def relabel(
    rng: np.random.Generator,
    first: int,
    stop: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    is_moved: np.ndarray,
    labels: np.ndarray,
    r: np.ndarray,
    a: np.ndarray,
    lam: np.ndarray,
    masses: np.ndarray,
    n_events: np.ndarray,
    user_counts: np.ndarray,
    item_counts: np.ndarray,
) -> None:
    """Redraw the factor of one event of each pair, for the users from ``first`` to ``stop``.

        P(k) ∝ (a_k + c_uk) G_k / (U a_k + C_k) (lambda_k + m_ik) / (lambda_k + r_i G_k)

    The counts leave out the event itself. ``is_moved`` (I,) marks the items whose pairs take part. ``labels``
    (pairs,) holds the events' factors, and ``n_events`` (K,) the totals C. Both change with the counts.
    """
    n_factors, n_users = user_counts.shape
    tastes = np.empty(n_factors)
    cumulative = np.empty(n_factors)
    for u in range(first, stop):
        for k in range(n_factors):
            tastes[k] = _taste(a[k], masses[k], user_counts[k, u], n_events[k], n_users)
        for pair in range(indptr[u], indptr[u + 1]):
            i = indices[pair]
            if not is_moved[i]:
                continue
            k = labels[pair]
            user_counts[k, u] -= 1
            item_counts[i, k] -= 1
            n_events[k] -= 1
            tastes[k] = _taste(a[k], masses[k], user_counts[k, u], n_events[k], n_users)

            size = r[i]
            summed = 0.0
            for k in range(n_factors):
                summed += tastes[k] * (lam[k] + item_counts[i, k]) / (lam[k] + size * masses[k])
                cumulative[k] = summed

            k = labels[pair] = quantile_of(cumulative, rng.random())
            user_counts[k, u] += 1
            item_counts[i, k] += 1
            n_events[k] += 1
            tastes[k] = _taste(a[k], masses[k], user_counts[k, u], n_events[k], n_users)


@sampler
def move_sizes(
    rng: np.random.Generator,
    first: int,
    stop: int,
    item_counts: np.ndarray,
    r: np.ndarray,
    lam: np.ndarray,
    masses: np.ndarray,
    sigma: float,
    tau: float,
) -> float:
    """A Metropolis step on log r for the items from ``first`` to ``stop``. Returns their summed hazards."""
    n_factors = len(lam)
    total_shape = 0.0
    for k in range(n_factors):
        total_shape += lam[k]
    summed = 0.0
    for i in range(first, stop):
        total = 0.0
        for k in range(n_factors):
            total += item_counts[i, k]
        step = 2 * rng.standard_normal() * math.sqrt(1 / total + 1 / (1 + total_shape))
        old = r[i]
        new = old * math.exp(step)
        old_hazard = hazard(old, masses, lam)
        new_hazard = hazard(new, masses, lam)
        log_ratio = (total - sigma) * step - tau * (new - old) + old_hazard - new_hazard
        for k in range(n_factors):
            if item_counts[i, k] > 0:
                growth = (lam[k] + new * masses[k]) / (lam[k] + old * masses[k])
                log_ratio -= item_counts[i, k] * math.log(growth)
        if new > MIN_DRAW and log_ratio > -rng.standard_exponential():
            r[i] = new
            summed += new_hazard
        else:
            summed += old_hazard
    return summed


class _Given(NamedTuple):
    """All that `move_scales` needs to know of the state in which it started."""

    n_items: int
    n_users: int
    total_size: float  # Σ r
    total_log_size: float  # Σ log r
    total_hazard: float
    histogram: np.ndarray
    a: np.ndarray
    lam: np.ndarray
    masses: np.ndarray
    tau: float
    spec: ModelSpec


@sampler_subroutine
def _histogram(item_counts: np.ndarray) -> np.ndarray:
    """Rows of a factor, a positive count, and a number of items that have this count in this factor."""
    n_items, n_factors = item_counts.shape
    tallies = np.zeros((_MAX_TALLIED + 2, n_factors), np.int64)
    for i in range(n_items):
        for k in range(n_factors):
            tallies[int(min(item_counts[i, k], _MAX_TALLIED + 1)), k] += 1
    n_large = 0
    for k in range(n_factors):
        n_large += tallies[-1, k]
    rows = np.empty((_MAX_TALLIED * n_factors + n_large, 3))
    n_rows = 0
    for count in range(1, _MAX_TALLIED + 1):
        for k in range(n_factors):
            if tallies[count, k] > 0:
                rows[n_rows, 0], rows[n_rows, 1], rows[n_rows, 2] = k, count, tallies[count, k]
                n_rows += 1
    for i in range(n_items):
        for k in range(n_factors):
            if item_counts[i, k] > _MAX_TALLIED:
                rows[n_rows, 0], rows[n_rows, 1], rows[n_rows, 2] = k, item_counts[i, k], 1
                n_rows += 1
    return rows[:n_rows]


@sampler_subroutine
def _log_density(point: np.ndarray, given: _Given) -> float:
    """The log density of (sigma, log f, log c), up to a constant."""
    spec = given.spec
    sigma = point[_SIGMA]
    shape_scale = math.exp(point[_LOG_SHAPE_SCALE])
    mass_scale = math.exp(point[_LOG_MASS_SCALE])
    log_growth = point[_LOG_SHAPE_SCALE] - point[_LOG_MASS_SCALE]  # of each r

    density = -sigma * (given.total_log_size + given.n_items * log_growth)
    density -= given.tau * given.total_size * math.exp(log_growth) + given.n_items * math.lgamma(1 - sigma)
    density -= shape_scale * given.total_hazard
    if spec.learns_sigma:
        density += (spec.sigma_first_shape - 1) * math.log(sigma - spec.min_sigma)
        density += (spec.sigma_second_shape - 1) * math.log(1 - sigma)

    n_factors = len(given.lam)
    lam = np.empty(n_factors)
    masses = np.empty(n_factors)
    log_gammas = np.empty(n_factors)
    for k in range(n_factors):
        lam[k] = shape_scale * given.lam[k]
        masses[k] = mass_scale * given.masses[k]
        log_gammas[k] = math.lgamma(lam[k])
        density += mass_term(given.a[k], masses[k], given.n_users, 0.0, spec)
        if spec.per_factor or k == 0:
            density += spec.lam_shape * point[_LOG_SHAPE_SCALE] - spec.lam_rate * lam[k]
    for row in given.histogram:
        k = int(row[0])
        density += row[2] * (math.lgamma(lam[k] + row[1]) - log_gammas[k])
    return density + catalogue_term(given.n_items, masses, lam, sigma, given.tau, spec)


@sampler
def move_scales(
    rng: np.random.Generator,
    item_counts: np.ndarray,
    r: np.ndarray,
    total_hazard: float,
    n_users: int,
    a: np.ndarray,
    lam: np.ndarray,
    masses: np.ndarray,
    sigma: float,
    tau: float,
    spec: ModelSpec,
) -> tuple[float, float, float]:
    """Metropolis steps on sigma, on a factor f for every lambda and on a factor c for every G.

    Each r is multiplied by f / c, so r G / lambda stays as it is, and a step needs no pass over the items.
    Returns sigma, f and c, and changes no array. ``total_hazard`` is the sum over the items.
    """
    total_size = 0.0
    total_log_size = 0.0
    for size in r:
        total_size += size
        total_log_size += math.log(size)
    histogram = _histogram(item_counts)
    given = _Given(
        len(r), n_users, total_size, total_log_size, total_hazard, histogram, a, lam, masses, tau, spec
    )

    point = np.zeros(3)
    point[_SIGMA] = sigma
    density = _log_density(point, given)
    for _ in range(_N_ROUNDS):
        for axis in range(0 if spec.learns_sigma else 1, 3):
            old = point[axis]
            # The axes' spreads lie anywhere between 1 and 1 / √items, so the steps take all those lengths.
            point[axis] += rng.standard_normal() * (1.0 + len(r)) ** (-rng.random() / 2)
            is_possible = axis != _SIGMA or spec.min_sigma < point[_SIGMA] < 1
            proposed = _log_density(point, given) if is_possible else -math.inf
            if proposed - density > -rng.standard_exponential():
                density = proposed
            else:
                point[axis] = old
    return point[_SIGMA], math.exp(point[_LOG_SHAPE_SCALE]), math.exp(point[_LOG_MASS_SCALE])
