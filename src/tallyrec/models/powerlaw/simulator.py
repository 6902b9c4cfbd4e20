"""Exact simulation from the model, with no truncation of the infinite catalogue."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallyrec.data.pairs import Pairs, pairs_at
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import LimitError, SettingsError
from tallyrec.io.interactions import Interactions
from tallyrec.models.powerlaw.contexts.chain import draw_shares
from tallyrec.models.powerlaw.contexts.simulator import as_tensor, every_row
from tallyrec.models.powerlaw.kernels.sweep import MIN_DRAW
from tallyrec.models.powerlaw.process import CompoundProcess, Process, draw_gamma
from tallyrec.models.powerlaw.settings import check_sigma, check_tau, refuse_stable_process
from tallyrec.numerics.machine import require_memory
from tallyrec.numerics.threads import spans
from tallyrec.settings import MAX_FACTORS, between, seed_number, whole

_MAX_CANDIDATES = 10**8
_MAX_PAIRS = 2 * 10**8
_BLOCK_CELLS = 2**20  # candidates times factors in memory at once


class Simulation(NamedTuple):
    """The pairs, and the latent state of the items that some user has."""

    pairs: Pairs
    r: np.ndarray  # (items,)
    beta: np.ndarray  # (items, K)


def simulate_powerlaw(
    n_users: int,
    n_factors: int = 5,
    *,
    alpha: float = 50.0,
    sigma: float = 0.5,
    tau: float = 1.0,
    lam: float | Sequence[float] = 0.2,
    a: float | Sequence[float] = 0.2,
    b: float | Sequence[float] = 2.0,
    n_contexts: int | None = None,
    eta: float = 0.2,
    seed: int = 0,
) -> Interactions:
    """Draw a binary data set exactly from the model of `PowerLawMF`. Users and items are numbered from 0.

    Parameters
    ----------
    n_users, n_factors
        The numbers of users and of factors. The number of items is random.
    alpha, sigma, tau
        The size, tail index and tilt of the generalized gamma process. With sigma above 0 the catalogue
        grows like ``n_users ** sigma``; below 0 it is finite.
    lam
        The shape of an item's weights. Small values tie an item to few factors.
    a, b
        The shape and rate of a user's factors. Like ``lam``, each is one number or one for each factor.
    n_contexts, eta
        Draw a tensor with so many contexts, which each factor shares out by a Dirichlet distribution with
        the parameter ``eta``. Small values tie a factor to few contexts.
    seed
        The same seed gives the same data.

    Examples
    --------
    >>> tallyrec.simulate_powerlaw(100, sigma=0.3).n_users
    100
    """
    n_users = whole(1, 2**31 - 1)("n_users", n_users)
    n_factors = whole(1, MAX_FACTORS)("n_factors", n_factors)
    sigma = check_sigma("sigma", sigma)
    tau = check_tau("tau", tau)
    if sigma <= 0:
        refuse_stable_process(tau)
    n_rows = n_users
    if n_contexts is not None:
        n_contexts = whole(1, (2**31 - 1) // n_users)("n_contexts", n_contexts)
        n_rows *= n_contexts
    require_memory(32 * n_rows * n_factors, f"Simulating {n_users:,} users", "Use fewer users or factors.")
    process = Process(
        alpha=between(1e-9, 1e15)("alpha", alpha),
        sigma=sigma,
        tau=tau,
        lam=for_each_factor("lam", lam, n_factors),
        a=for_each_factor("a", a, n_factors),
        b=for_each_factor("b", b, n_factors),
    )
    rng = np.random.default_rng(seed_number("seed", seed))
    gamma = process.draw_users(rng, n_users)
    if n_contexts is not None:
        y = draw_shares(rng, np.full((n_contexts, n_factors), between(1e-4, 1e12)("eta", eta)))
        return as_tensor(simulate(rng, process, every_row(gamma, y)).pairs, n_contexts)
    pairs = simulate(rng, process, gamma).pairs
    return Interactions(Vocabulary(np.arange(pairs.n_users)), Vocabulary(np.arange(pairs.n_items)), pairs)


def simulate(rng: np.random.Generator, process: CompoundProcess, gamma: np.ndarray) -> Simulation:
    """Draw the items and pairs of users with the factors ``gamma`` (users, K)."""
    r, beta = draw_items(rng, process, gamma.sum(axis=0))
    return Simulation(_draw_pairs(rng, gamma, r[:, None] * beta), r, beta)


def draw_items(
    rng: np.random.Generator, process: CompoundProcess, masses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The r and beta of the items that users of these masses have."""
    bound = _psi_bound(process, float(masses.sum()))
    expected = process.alpha * bound
    if not expected <= _MAX_CANDIDATES:
        raise LimitError(
            f"The simulation would try about {expected:.2g} items, and the limit is {_MAX_CANDIDATES:.0e}. "
            "Use a smaller alpha or fewer users."
        )
    blocks = spans(rng.poisson(expected), _BLOCK_CELLS // len(masses) + 1) or [(0, 0)]
    drawn = [_observed_items(rng, process, masses, bound, stop - first) for first, stop in blocks]
    r = np.concatenate([sizes for sizes, _ in drawn])
    beta = np.concatenate([profiles for _, profiles in drawn])
    return r, beta


def draw_events(rng: np.random.Generator, factor_rates: np.ndarray) -> np.ndarray:
    """Poisson counts at these rates, (items, K), given that each item has at least one."""
    rates = factor_rates.sum(axis=1)
    rate_after_first = np.maximum(0, rates + np.log1p(rng.random(len(rates)) * np.expm1(-rates)))
    return rng.multinomial(1 + rng.poisson(rate_after_first), factor_rates / rates[:, None])


def for_each_factor(name: str, given: float | Sequence[float], n_factors: int) -> np.ndarray:
    """Check an argument that is one number or one for each factor, and return the latter."""
    values = [between(1e-4, 1e12)(name, value) for value in np.ravel(given).tolist()]
    if len(values) not in (1, n_factors):
        raise SettingsError(f"{name} must be one number, or one for each of the {n_factors} factors.")
    return np.resize(values, n_factors)


def _psi_bound(process: CompoundProcess, total_mass: float) -> float:
    """The psi of the plain generalized gamma process, in which every beta is 1. It bounds the model's."""
    sigma = process.sigma
    if process.tau == 0:
        return float(total_mass**sigma / sigma)
    growth = math.log1p(total_mass / process.tau)
    if sigma == 0:
        return growth
    return float(process.tau**sigma * math.expm1(sigma * growth) / sigma)


def _candidate_sizes(
    rng: np.random.Generator, process: CompoundProcess, bound: float, count: int
) -> np.ndarray:
    """The sizes r of ``count`` items that are observed under the plain process.

    Inverting `_psi_bound` gives the mass at which each is first met. Given that, its size is a gamma draw.
    """
    sigma = process.sigma
    position = (1 - rng.random(count)) * bound
    if process.tau == 0:
        rates = (sigma * position) ** (1 / sigma)
    elif sigma == 0:
        rates = process.tau * np.exp(position)
    else:
        rates = process.tau * np.exp(np.log1p(sigma * position / process.tau**sigma) / sigma)
    return draw_gamma(rng, np.full(count, 1 - sigma), np.maximum(rates, MIN_DRAW))


def _observed_items(
    rng: np.random.Generator, process: CompoundProcess, masses: np.ndarray, bound: float, n_candidates: int
) -> tuple[np.ndarray, np.ndarray]:
    """Thin candidates from the plain process, and return the r and beta of those that are kept.

    A candidate is kept if its first event comes within the factors' hazards, laid end to end. Its profile is
    drawn given the hazard that it survived in each factor, and the factor in which the event fell.
    """
    lam = process.lam
    r = _candidate_sizes(rng, process, bound, n_candidates)
    first_event = -np.log1p(rng.random(n_candidates) * np.expm1(-r * masses.sum()))
    hazards = lam * np.log1p(r[:, None] * masses / lam)
    kept = first_event < hazards.sum(axis=1)
    hazards = hazards[kept]
    survived = np.clip(first_event[kept, None] - (hazards.cumsum(axis=1) - hazards), 0, hazards)
    event_factor = np.maximum(np.count_nonzero(survived, axis=1) - 1, 0)
    shapes = np.where(np.arange(len(lam)) == event_factor[:, None], lam + 1, lam)
    return r[kept], draw_gamma(rng, shapes, lam * np.exp(survived / lam))


def _draw_pairs(rng: np.random.Generator, gamma: np.ndarray, weights: np.ndarray) -> Pairs:
    """Draw each item's users, given that it has at least one."""
    n_users = len(gamma)
    n_items = len(weights)
    factor_rates = weights * gamma.sum(axis=0)
    rates = factor_rates.sum(axis=1)
    expected = np.minimum(rates, n_users).sum()
    if expected > _MAX_PAIRS:
        raise LimitError(
            f"The simulation would draw about {expected:.2g} pairs, and the limit is {_MAX_PAIRS:.0e}. "
            "Use a smaller alpha or fewer users."
        )
    users = []
    items = []

    # An item with fewer events than there are users is drawn event by event: a factor, and then a user.
    rare = np.flatnonzero(rates <= n_users)
    events = draw_events(rng, factor_rates[rare])
    for counts, cumulative in zip(events.T, gamma.cumsum(axis=0).T, strict=True):
        users.append(np.searchsorted(cumulative, rng.random(counts.sum()) * cumulative[-1]))
        items.append(rare.repeat(counts))

    # Any other is drawn user by user.
    for item in np.flatnonzero(rates > n_users):
        probabilities = -np.expm1(-gamma @ weights[item])
        owners = np.empty(0, np.int64)
        while len(owners) == 0:
            owners = np.flatnonzero(rng.random(n_users) < probabilities)
        users.append(owners)
        items.append(np.full(len(owners), item))

    cells = np.unique(np.concatenate(users) * n_items + np.concatenate(items))
    return pairs_at(cells, (n_users, n_items))
