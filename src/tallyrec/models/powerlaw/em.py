"""EM for the posterior mode in logarithmic coordinates: the scalable method, and each chain's start.

A *mode* is a `Chain` that has not been swept yet. Its gamma and beta are float32.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from tallyrec.data.pairs import Pairs
from tallyrec.models.powerlaw.chain import Chain
from tallyrec.models.powerlaw.kernels.counts import expect_counts
from tallyrec.models.powerlaw.kernels.spec import ModelSpec
from tallyrec.models.powerlaw.process import CompoundProcess, Process
from tallyrec.numerics.layout import aligned_zeros, padded
from tallyrec.numerics.primitives.lanes import WIDTH
from tallyrec.numerics.threads import Threads, balanced_spans

_SHAPE = 0.1  # a and lambda, which EM does not learn
_INITIAL_SIGMA = 0.3
_PASSES_PER_SIGMA_UPDATE = 5
_BLOCK_WORK = 2**24  # pairs times factors in one kernel call


def expected_counts(
    pairs: Pairs, row_factors: np.ndarray, column_factors: np.ndarray, threads: Threads
) -> tuple[np.ndarray, float]:
    """The E step: each row's expected events by factor, and Σ log(exp(x) - 1) over the pairs.

    The factors and the counts are padded. Rows are independent, so the number of threads changes no bit of
    the result, nor of a chain that starts from it.
    """
    counts = aligned_zeros(*row_factors.shape)

    def expect_block(span: tuple[int, int]) -> float:
        first, stop = span
        rows = slice(first, stop)
        indptr = pairs.indptr[first : stop + 1]
        scratch = aligned_zeros(WIDTH)
        return float(
            expect_counts(indptr, pairs.indices, row_factors[rows], column_factors, counts[rows], scratch)
        )

    n_blocks = 1 + pairs.n_pairs * row_factors.shape[1] // _BLOCK_WORK
    objectives = threads.map(expect_block, balanced_spans(pairs.indptr, n_blocks))
    return counts, sum(objectives)


def expected_events(
    pairs: Pairs, transposed: Pairs, gamma: np.ndarray, r: np.ndarray, beta: np.ndarray, threads: Threads
) -> tuple[np.ndarray, np.ndarray, float]:
    """`expected_counts` of the users and of the items, without padding, and the sum over the pairs."""
    users = padded(gamma)
    items = padded(beta * r[:, None].astype(np.float32))
    user_counts, pair_terms = expected_counts(pairs, users, items, threads)
    item_counts, _ = expected_counts(transposed, items, users, threads)
    return user_counts[:, : beta.shape[1]], item_counts[:, : beta.shape[1]], pair_terms


def start(rng: np.random.Generator, pairs: Pairs, n_factors: int, sigma: float | None, tau: float) -> Chain:
    """Start from the users' and items' degrees, with noise that tells the factors apart."""
    item_degrees = pairs.item_degrees()
    r = (item_degrees - _INITIAL_SIGMA) / item_degrees.max()
    beta = _noise(rng, pairs.n_items, n_factors)
    activity = (pairs.user_degrees()[:, None] + 0.5) / (n_factors * r.sum())
    gamma = (_noise(rng, pairs.n_users, n_factors) * activity).astype(np.float32)
    process = Process(
        alpha=1.0,
        sigma=_INITIAL_SIGMA if sigma is None else sigma,
        tau=tau,
        lam=np.full(n_factors, _SHAPE),
        a=np.full(n_factors, _SHAPE),
        b=_SHAPE / gamma.mean(axis=0, dtype=np.float64),
    )
    return Chain(rng, process, gamma, r, beta)


def improve(
    mode: Chain, pairs: Pairs, transposed: Pairs, spec: ModelSpec, pass_number: int, threads: Threads
) -> float:
    """Run one pass of EM, counted from 1, and return the objective as it stood before."""
    events = expected_events(pairs, transposed, mode.gamma, mode.r, mode.beta, threads)
    user_counts, item_counts, pair_terms = events
    return pair_terms + maximize(mode, user_counts, item_counts, spec, pass_number)


def maximize(
    mode: Chain, user_counts: np.ndarray, item_counts: np.ndarray, spec: ModelSpec, pass_number: int
) -> float:
    """The M step, given the expected events of each user, (users, K), and of each item, (items, K).

    Returns the objective as it stood before, without the terms of the observed pairs.
    """
    process = mode.process
    masses = mode.gamma.sum(axis=0, dtype=np.float64)
    objective = _other_terms(mode, masses, spec)

    mode.r, mode.beta = best_items(process, item_counts, mode.r, masses, spec, pass_number)
    process.b = (spec.b_shape + len(mode.gamma) * process.a) / (spec.b_rate + masses)
    mode.gamma = (_SHAPE + user_counts) / mode.user_rates(masses).astype(np.float32)
    return objective


def _other_terms(mode: Chain, masses: np.ndarray, spec: ModelSpec) -> float:
    """The objective without the terms of the observed pairs."""
    process = mode.process
    n_users = len(mode.gamma)
    n_items = len(mode.r)
    log_factors = np.log(mode.gamma).sum(dtype=float) + np.log(mode.beta).sum(dtype=float)
    b_terms = (n_users * _SHAPE + spec.b_shape) * np.log(process.b) - process.b * (spec.b_rate + masses)
    return float(
        n_items * np.log(process.alpha)
        - process.alpha * process.psi(masses)
        - mode.r @ (mode.beta @ masses)
        - (process.sigma * np.log(mode.r) + process.tau * mode.r).sum()
        + _SHAPE * (log_factors - mode.beta.sum(dtype=float))
        + b_terms.sum()
    )


def best_items(
    process: CompoundProcess,
    item_counts: np.ndarray,
    r: np.ndarray,
    masses: np.ndarray,
    spec: ModelSpec,
    pass_number: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The M step of an open side: its new r and beta. alpha and sigma change in place."""
    profile_rates = _SHAPE + np.outer(r.astype(np.float32), masses.astype(np.float32))
    beta = (_SHAPE + item_counts) / profile_rates
    totals = np.maximum(item_counts.sum(axis=1), 1).astype(float)
    exposures = beta @ masses
    if spec.learns_sigma and pass_number % _PASSES_PER_SIGMA_UPDATE == 0:
        process.sigma = _best_sigma(process, totals, exposures, masses, spec.min_sigma)
    process.alpha = len(r) / process.psi(masses)
    return (totals - process.sigma) / (process.tau + exposures), beta


def mode_shapes(r: np.ndarray, beta: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """lambda + m, the shape of the gamma distribution whose mean is a mode's beta, (items, K)."""
    return np.maximum(beta * (_SHAPE + np.outer(r, masses)), _SHAPE)


def _best_sigma(
    process: CompoundProcess, totals: np.ndarray, exposures: np.ndarray, masses: np.ndarray, min_sigma: float
) -> float:
    """The sigma of the highest likelihood with r integrated out."""
    log_rates = np.log(process.tau + exposures).sum()

    def loss(sigma: float) -> float:
        per_item = np.log(replace(process, sigma=sigma).psi(masses)) + gammaln(1 - sigma)
        return float(len(totals) * per_item - gammaln(totals - sigma).sum() - sigma * log_rates)

    return float(minimize_scalar(loss, bounds=(min_sigma + 1e-3, 0.999), options={"xatol": 1e-3}).x)


def _noise(rng: np.random.Generator, n_rows: int, n_factors: int) -> np.ndarray:
    """Positive float32 numbers around 1."""
    return rng.standard_gamma(10, (n_rows, n_factors), np.float32) / 10
