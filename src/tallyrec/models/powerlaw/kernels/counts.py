"""The latent Poisson events behind each pair: their expectation for EM, and a draw for the sampler."""

import math

import numpy as np

from tallyrec.numerics.primitives.jit import inlined, kernel, sampler
from tallyrec.numerics.primitives.lanes import WIDTH, Lanes, larger, load, splat, store, total, where_less
from tallyrec.numerics.primitives.special import exp, log

_CERTAIN_RATE = 30.0  # above this rate a pair is certain, and the factors' counts are independent
_MAX_POISSON_RATE = 1e15


@inlined
def _probability(x: Lanes) -> Lanes:
    """1 - exp(-x), by its series where that would cancel."""
    return where_less(x, 0.1, x * (1.0 - x * (0.5 - x * (1 / 6 - x * (1 / 24)))), 1.0 - exp(0.0 - x))


@kernel
def expect_counts(
    indptr: np.ndarray,
    indices: np.ndarray,
    row_factors: np.ndarray,
    column_factors: np.ndarray,
    out: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """Write each row's expected events by factor to ``out``, and return Σ log(exp(x) - 1) over the pairs.

        x = row_factors[u] . column_factors[i]
        out[u] = row_factors[u] Σ_i column_factors[i] / (1 - exp(-x)), over the pairs of u

    ``row_factors`` and ``out`` are (rows, padded K), ``column_factors`` is (columns, padded K), and
    ``scratch`` is (WIDTH,). A row's pairs are taken WIDTH at a time, one in each lane.
    """
    row_length = row_factors.shape[1]
    objective = 0.0
    for u in range(len(indptr) - 1):
        row = u * row_length
        for c in range(row, row + row_length, WIDTH):
            store(out, c, splat(0.0))
        for first in range(indptr[u], indptr[u + 1], WIDTH):
            n_lanes = min(WIDTH, indptr[u + 1] - first)
            store(scratch, 0, splat(-1.0))  # a negative x marks a lane without a pair
            for lane in range(n_lanes):
                column = indices[first + lane] * row_length
                dot = splat(0.0)
                for c in range(0, row_length, WIDTH):
                    dot += load(row_factors, row + c) * load(column_factors, column + c)
                scratch[lane] = total(dot)
            x = load(scratch, 0)
            probability = _probability(larger(x, 1e-24))
            objective += total(where_less(x, 0.0, 0.0, x + log(probability)))
            store(scratch, 0, 1.0 / probability)
            for c in range(0, row_length, WIDTH):
                summed = splat(0.0)
                for lane in range(n_lanes):
                    summed += scratch[lane] * load(column_factors, indices[first + lane] * row_length + c)
                store(out, row + c, load(out, row + c) + summed * load(row_factors, row + c))
    return objective


@inlined
def _truncated_poisson(uniform: float, rate: float) -> int:
    """The quantile of a Poisson count given that it is at least 1, by walking up the distribution."""
    remaining = uniform * math.expm1(rate)
    term = rate
    count = 1
    while remaining > term and term > 0:
        remaining -= term
        count += 1
        term *= rate / count
    return count


@inlined
def quantile_of(cumulative: np.ndarray, uniform: float) -> int:
    """The factor that a uniform number draws, given the running sums of the factors' weights."""
    target = uniform * cumulative[-1]
    factor = 0
    for k in range(len(cumulative) - 1):  # counting is quicker than a search, which branches
        factor += int(cumulative[k] < target)
    return factor


@sampler
def draw_counts(
    rng: np.random.Generator,
    first: int,
    stop: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    gamma: np.ndarray,
    r: np.ndarray,
    beta: np.ndarray,
    user_counts: np.ndarray,
    item_counts: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Draw the events, at least one, of each pair of the users from ``first`` to ``stop``.

    ``gamma`` is (U, K), ``r`` is (I,) and ``beta`` is (I, K). The events are added to ``user_counts`` (K, U)
    and ``item_counts`` (K, I). ``labels`` (pairs,) gets the factor of each pair's first event.
    """
    n_factors = gamma.shape[1]
    cumulative = np.empty(n_factors)
    for u in range(first, stop):
        for pair in range(indptr[u], indptr[u + 1]):
            i = indices[pair]
            dot = 0.0
            for k in range(n_factors):
                dot += gamma[u, k] * beta[i, k]
                cumulative[k] = dot
            x = r[i] * dot
            n_single = 1
            if x > _CERTAIN_RATE:
                exposure = r[i] * max(1 - rng.standard_exponential() / x, 0.0)  # after the first event
                for k in range(n_factors):
                    rate = exposure * gamma[u, k] * beta[i, k]
                    events = float(rng.poisson(rate)) if rate < _MAX_POISSON_RATE else rate
                    user_counts[k, u] += events
                    item_counts[k, i] += events
            else:
                n_single = _truncated_poisson(rng.random(), x)
            for event in range(n_single):
                factor = quantile_of(cumulative, rng.random())
                user_counts[factor, u] += 1
                item_counts[factor, i] += 1
                if event == 0:
                    labels[pair] = factor
