"""The sampler's moves on the factors' shapes and masses and on the items' profiles, given the counts.

`move_shapes` integrates out beta, alpha, b and each user's share of a factor's mass. Those must not be read
until they have been drawn again. A Metropolis step is accepted when its log ratio exceeds log(uniform), which
is drawn as minus an exponential.
"""

import math
from typing import NamedTuple

import numpy as np

from tallyrec.models.powerlaw.kernels.density import (
    catalogue_term,
    exposure_term,
    log_rising_factorials,
    mass_term,
    user_term,
)
from tallyrec.models.powerlaw.kernels.spec import ModelSpec
from tallyrec.numerics.primitives.jit import sampler, sampler_subroutine, subroutine

MIN_DRAW = 1e-100  # a gamma draw of small shape underflows
_RESCALING_STEPS = 3  # for each item


class _Given(NamedTuple):
    """What the moves of `move_shapes` hold fixed."""

    user_counts: np.ndarray  # (K, U)
    item_counts: np.ndarray  # (K, I)
    n_events: np.ndarray  # (K,)
    r: np.ndarray  # (I,)
    sigma: float
    tau: float
    spec: ModelSpec


@subroutine
def _step_size(counts: np.ndarray) -> float:
    """The standard deviation of a proposal, which shrinks as more counts inform it."""
    n_positive = 0
    for count in counts.flat:
        n_positive += int(count > 0)
    return 2 / math.sqrt(1 + n_positive)


@sampler_subroutine
def _move_a(
    rng: np.random.Generator, first: int, stop: int, a: np.ndarray, masses: np.ndarray, given: _Given
) -> None:
    """A step on the log a that the factors from ``first`` to ``stop`` share."""
    spec = given.spec
    step = rng.standard_normal() * _step_size(given.user_counts[first:stop])
    old = a[first]
    new = old * math.exp(step)
    log_ratio = spec.a_shape * step - spec.a_rate * (new - old)
    for k in range(first, stop):
        log_ratio += user_term(new, masses[k], given.user_counts[k], given.n_events[k], spec)
        log_ratio -= user_term(old, masses[k], given.user_counts[k], given.n_events[k], spec)
    if log_ratio > -rng.standard_exponential():
        for k in range(first, stop):
            a[k] = new


@sampler_subroutine
def _move_lam(
    rng: np.random.Generator,
    first: int,
    stop: int,
    lam: np.ndarray,
    masses: np.ndarray,
    exposure_terms: np.ndarray,
    catalogue: float,
    given: _Given,
) -> float:
    """A step on the log lambda that the factors from ``first`` to ``stop`` share.

    Keeps ``exposure_terms`` (K,) up to date, and returns the catalogue term after the step.
    """
    spec = given.spec
    step = rng.standard_normal() * _step_size(given.item_counts[first:stop])
    old = lam[first]
    new = old * math.exp(step)
    log_ratio = spec.lam_shape * step - spec.lam_rate * (new - old)
    new_terms = np.empty(len(lam))
    for k in range(first, stop):
        counts = given.item_counts[k]
        lam[k] = new
        new_terms[k] = exposure_term(new, masses[k], given.r, counts)
        log_ratio += log_rising_factorials(new, counts) - log_rising_factorials(old, counts)
        log_ratio += exposure_terms[k] - new_terms[k] - given.n_events[k] * step
    new_catalogue = catalogue_term(len(given.r), masses, lam, given.sigma, given.tau, spec)
    if log_ratio + new_catalogue - catalogue > -rng.standard_exponential():
        for k in range(first, stop):
            exposure_terms[k] = new_terms[k]
        return new_catalogue
    for k in range(first, stop):
        lam[k] = old
    return catalogue


@sampler_subroutine
def _move_mass(
    rng: np.random.Generator,
    k: int,
    a: np.ndarray,
    lam: np.ndarray,
    masses: np.ndarray,
    old_exposure_term: float,
    catalogue: float,
    given: _Given,
) -> float:
    """A step on one factor's log G. Returns the catalogue term after the step."""
    n_users = given.user_counts.shape[1]
    old = masses[k]
    new = old * math.exp(rng.standard_normal() * _step_size(given.item_counts[k : k + 1]))
    masses[k] = new
    log_ratio = mass_term(a[k], new, n_users, given.n_events[k], given.spec)
    log_ratio -= mass_term(a[k], old, n_users, given.n_events[k], given.spec)
    log_ratio += old_exposure_term - exposure_term(lam[k], new, given.r, given.item_counts[k])
    new_catalogue = catalogue_term(len(given.r), masses, lam, given.sigma, given.tau, given.spec)
    if log_ratio + new_catalogue - catalogue > -rng.standard_exponential():
        return new_catalogue
    masses[k] = old
    return catalogue


@sampler
def move_shapes(
    rng: np.random.Generator,
    user_counts: np.ndarray,
    item_counts: np.ndarray,
    r: np.ndarray,
    a: np.ndarray,
    lam: np.ndarray,
    masses: np.ndarray,
    sigma: float,
    tau: float,
    spec: ModelSpec,
) -> None:
    """Take one Metropolis step on each free log a, log lambda and log G.

    ``user_counts`` is (K, U), ``item_counts`` is (K, I) and ``r`` is (I,). ``a``, ``lam`` and ``masses`` are
    (K,), and change in place.
    """
    n_factors, n_users = user_counts.shape
    n_events = np.zeros(n_factors)
    exposure_terms = np.zeros(n_factors)
    for k in range(n_factors):
        for u in range(n_users):
            n_events[k] += user_counts[k, u]
        exposure_terms[k] = exposure_term(lam[k], masses[k], r, item_counts[k])
    catalogue = catalogue_term(len(r), masses, lam, sigma, tau, spec)
    given = _Given(user_counts, item_counts, n_events, r, sigma, tau, spec)

    group_size = 1 if spec.per_factor else n_factors
    for first in range(0, n_factors, group_size):
        stop = first + group_size
        _move_a(rng, first, stop, a, masses, given)
        catalogue = _move_lam(rng, first, stop, lam, masses, exposure_terms, catalogue, given)
    if spec.collapsed:
        for k in range(n_factors):
            catalogue = _move_mass(rng, k, a, lam, masses, exposure_terms[k], catalogue, given)


@sampler_subroutine
def draw_rescaling(
    rng: np.random.Generator, size: float, weighted_sum: float, total_shape: float, sigma: float, tau: float
) -> float:
    """Metropolis steps on a number that multiplies an item's size and divides its profile.

    ``weighted_sum`` is Σ_k lambda_k beta_k, and ``total_shape`` is Σ_k lambda_k.
    """
    scale = 1.0
    for _ in range(_RESCALING_STEPS):
        step = rng.standard_normal() * 2 / math.sqrt(1 + total_shape)
        growth = math.exp(step)
        log_ratio = (
            -(sigma + total_shape) * step
            - tau * size * scale * (growth - 1)
            - weighted_sum / scale * (1 / growth - 1)
        )
        if log_ratio > -rng.standard_exponential():
            scale *= growth
    return scale


@sampler
def draw_profiles(
    rng: np.random.Generator,
    first: int,
    stop: int,
    item_counts: np.ndarray,
    r: np.ndarray,
    lam: np.ndarray,
    masses: np.ndarray,
    sigma: float,
    tau: float,
    beta: np.ndarray,
) -> None:
    """Draw ``beta`` (I, K) for the items from ``first`` to ``stop``.

    Metropolis steps then trade each profile's scale against the item's size, which speeds mixing. The new
    size is not stored, since it is integrated out next. ``item_counts`` is (K, I), ``r`` is (I,), and ``lam``
    and ``masses`` are (K,).
    """
    n_factors = len(lam)
    total_shape = 0.0
    for k in range(n_factors):
        total_shape += lam[k]
    for i in range(first, stop):
        size = r[i]
        weighted_sum = 0.0
        for k in range(n_factors):
            beta[i, k] = rng.standard_gamma(lam[k] + item_counts[k, i]) / (lam[k] + size * masses[k])
            weighted_sum += lam[k] * beta[i, k]
        scale = draw_rescaling(rng, size, weighted_sum, total_shape, sigma, tau)
        for k in range(n_factors):
            beta[i, k] = max(beta[i, k] / scale, MIN_DRAW)
