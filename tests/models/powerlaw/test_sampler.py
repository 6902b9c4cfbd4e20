"""Geweke's joint-distribution test: sweeps that start from a draw of the prior must leave the prior alone.

An error is planted in every move to show that the test catches it. Errors enter through a kernel's
arguments, so nothing is recompiled.
"""

from copy import deepcopy
from functools import cache
from itertools import count

import numpy as np
import pytest
from support.geweke import LIMIT, standardized_means

from tallyrec.models.powerlaw import chain as chain_module
from tallyrec.models.powerlaw.chain import Chain
from tallyrec.models.powerlaw.kernels import collapsed, counts, sweep, tail, unobserved
from tallyrec.models.powerlaw.kernels.spec import ModelSpec
from tallyrec.models.powerlaw.process import Process
from tallyrec.models.powerlaw.simulator import simulate

N_USERS = 6
N_FACTORS = 3
N_SWEEPS = 5
LOOKS = (100, 200, 400, 800, 1500)  # the numbers of replicates after which the test may fail
TIGHT = ModelSpec(
    learns_sigma=True,
    learns_tau=False,
    per_factor=False,
    collapsed=True,
    min_sigma=0.0,
    alpha_shape=4.0,
    alpha_rate=1.0,
    b_shape=5.0,
    b_rate=8.0,
    a_shape=4.0,
    a_rate=5.0,
    lam_shape=3.0,
    lam_rate=5.0,
    tau_shape=6.0,
    tau_rate=6.0,
    sigma_first_shape=2.0,
    sigma_second_shape=3.0,
)
VARIANTS = {
    "collapsed": (TIGHT, 1.0),
    "free tau": (TIGHT._replace(learns_tau=True), 1.0),
    "thinning": (TIGHT._replace(collapsed=False), 1.0),
    "per factor, free tau, closed": (TIGHT._replace(per_factor=True, learns_tau=True, min_sigma=-1.0), 1.0),
    "stable": (TIGHT._replace(sigma_first_shape=30.0, sigma_second_shape=12.0), 0.0),
}


def from_the_prior(rng, spec, tau):
    def shapes(shape, rate):
        return np.resize(rng.gamma(shape, 1 / rate, N_FACTORS if spec.per_factor else 1), N_FACTORS)

    model = Process(
        rng.gamma(spec.alpha_shape, 1 / spec.alpha_rate),
        spec.min_sigma + (1 - spec.min_sigma) * rng.beta(spec.sigma_first_shape, spec.sigma_second_shape),
        rng.gamma(spec.tau_shape, 1 / spec.tau_rate) if spec.learns_tau else tau,
        shapes(spec.lam_shape, spec.lam_rate),
        shapes(spec.a_shape, spec.a_rate),
        rng.gamma(spec.b_shape, 1 / spec.b_rate, N_FACTORS),
    )
    gamma = model.draw_users(rng, N_USERS)
    pairs, r, beta = simulate(rng, model, gamma)
    return Chain(rng, model, gamma, r, beta), pairs


def statistics(chain, pairs):
    process = chain.process
    masses = chain.gamma.sum(axis=0)
    # The slope of the masses' log prior in log G. Its square shows a move that spreads them too widely.
    shapes = N_USERS * process.a
    prior_slopes = shapes - (shapes + TIGHT.b_shape) * masses / (TIGHT.b_rate + masses)
    chances = -np.expm1(-chain.gamma @ (chain.r[:, None] * chain.beta).T)
    positive = np.log(
        [process.alpha, process.tau + 1e-9, process.lam[0], process.a[1], process.b[2], chain.gamma.sum()]
    )
    latent = [np.tanh(values).sum() for values in (chain.gamma, chain.r, chain.beta, chain.beta**2)]
    on_pairs = chances[pairs.pair_users(), pairs.indices].sum()
    return np.array(
        [
            process.sigma,
            *positive,
            *positive**2,
            *latent,
            chances.sum(),
            on_pairs,
            process.sigma * positive[0],
            np.log(process.b * masses).sum(),
            np.log(chain.gamma / masses).mean(),
            np.log(masses / masses.sum()).sum(),
            np.log(masses).sum(),
            prior_slopes.sum() ** 2,
            (prior_slopes**2).sum(),
            pairs.item_degrees() @ np.log(chain.beta.sum(axis=1)),
        ]
    )


@cache
def prior_draw(variant, replicate):
    chain, pairs = from_the_prior(np.random.default_rng([0, replicate]), *VARIANTS[variant])
    return chain, pairs, statistics(chain, pairs)


@pytest.fixture(autouse=True)
def one_collapsed_pass(monkeypatch):
    """Further passes only repeat it."""
    monkeypatch.setattr(chain_module, "_COLLAPSED_PASSES", 1)


def passes(variant):
    """Whether every statistic's mean change stays within the limit at every look."""
    rng = np.random.default_rng(1)
    changes = []
    for replicate in range(LOOKS[-1]):
        start, pairs, before = prior_draw(variant, replicate)
        chain = Chain(rng, deepcopy(start.process), start.gamma.copy(), start.r.copy(), start.beta.copy())
        for _ in range(N_SWEEPS):
            chain.sweep(pairs, VARIANTS[variant][0])
        changes.append(statistics(chain, pairs) - before)
        if len(changes) in LOOKS and np.abs(standardized_means(np.array(changes))).max() >= LIMIT:
            return False
    return True


@pytest.mark.parametrize("variant", VARIANTS)
def test_sweeps_keep_the_joint_distribution(variant):
    assert passes(variant)


# Each of these takes a, the number of items and the spec, and returns the a and the spec under which a
# kernel's log target lacks one term exactly.


def no_error(a, n_items, spec):
    return a, spec


def no_psi(a, n_items, spec):
    return a, spec._replace(alpha_shape=-float(n_items))


def no_jacobian_of_masses(a, n_items, spec):
    """The power of G falls by one, and that of f + G stays."""
    return a - 1 / N_USERS, spec._replace(b_shape=spec.b_shape + 1)


def no_prior_of_masses(a, n_items, spec):
    return 0 * a, spec._replace(b_shape=0.0)


def one_less(name):
    """A prior's shape less one: for a step on a logarithm, that is the missing Jacobian."""
    return lambda a, n_items, spec: (a, spec._replace(**{name: getattr(spec, name) - 1}))


def in_shapes(on_a_and_lambda=no_error, on_masses=no_error):
    """Split `move_shapes` in two calls, each with its own error."""

    def wrong(right, rng, user_counts, item_counts, r, a, lam, masses, sigma, tau, spec):
        given = (rng, user_counts, item_counts, r)
        first = on_a_and_lambda(a, len(r), spec)[1]
        right(*given, a, lam, masses, sigma, tau, first._replace(collapsed=False))
        a, second = on_masses(a, len(r), spec)
        pinned = second._replace(a_shape=1e12, a_rate=1e12 / a[0], lam_shape=1e12, lam_rate=1e12 / lam[0])
        right(*given, a, lam, masses, sigma, tau, pinned)

    return sweep, "move_shapes", wrong


def in_tail(coordinate, error):
    """Split `move_tail` in two calls, the second of which moves one coordinate, with the error."""

    def wrong(right, rng, totals, exposures, n_users, a, lam, masses, sigma, tau, spec):
        others = spec._replace(**{flag: False})
        sigma, tau, scale = right(rng, totals, exposures, n_users, a, lam, masses, sigma, tau, others)
        a, alone = error(a, len(totals), spec._replace(**{name: name == flag for name in flags.values()}))
        sigma, tau, step = right(
            rng, totals, scale * exposures, n_users, a, lam, scale * masses, sigma, tau, alone
        )
        return sigma, tau, scale * step

    flags = {"sigma": "learns_sigma", "tau": "learns_tau", "scale": "collapsed"}
    flag = flags[coordinate]
    return tail, "move_tail", wrong


def in_argument(owner, name, position, change):
    def wrong(right, *arguments):
        return right(*arguments[:position], change(arguments[position]), *arguments[position + 1 :])

    return owner, name, wrong


def in_gamma_draw(quantity, extra_shape):
    """A sweep ends with three gamma draws, and one of them gets a wrong shape."""

    def wrong(right, rng, shape, rate):
        is_planted = ("r", "b", "shares")[next(calls) % 3] == quantity
        return right(rng, shape + extra_shape * is_planted, rate)

    calls = count()
    return chain_module, "draw_gamma", wrong


def plant(monkeypatch, owner, name, wrong):
    right = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: wrong(right, *arguments))


ERRORS = {
    "counts: too high a rate": in_argument(counts, "draw_counts", 6, lambda r: 1.5 * r),
    "a: no Jacobian": in_shapes(on_a_and_lambda=one_less("a_shape")),
    "lambda: no Jacobian": in_shapes(on_a_and_lambda=one_less("lam_shape")),
    "lambda: no psi": in_shapes(on_a_and_lambda=no_psi),
    "masses: no Jacobian": in_shapes(on_masses=no_jacobian_of_masses),
    "masses: no psi": in_shapes(on_masses=no_psi),
    "beta: a fifth of the users forgotten": in_argument(
        sweep, "draw_profiles", 6, lambda masses: 0.8 * masses
    ),
    "rescaling: no sigma": in_argument(sweep, "draw_profiles", 7, lambda sigma: 0.0),
    "sigma: a wrong prior": in_tail("sigma", one_less("sigma_first_shape")),
    "sigma: no psi": in_tail("sigma", no_psi),
    "tau: no Jacobian": in_tail("tau", one_less("tau_shape")),
    "scale: no Jacobian": in_tail("scale", no_jacobian_of_masses),
    "scale: no prior": in_tail("scale", no_prior_of_masses),
    "scale: no psi": in_tail("scale", no_psi),
    "r: a wrong shape": in_gamma_draw("r", 0.3),
    "alpha: psi of half the users": in_argument(Process, "psi", 1, lambda masses: masses / 2),
    "b: a wrong shape": in_gamma_draw("b", 1.0),
    "shares: a wrong shape": in_gamma_draw("shares", 0.3),
}


@pytest.mark.parametrize("error", ERRORS)
def test_an_error_in_any_move_is_caught(monkeypatch, error):
    """The collapsed moves are left out, since they would undo a part of the error."""
    monkeypatch.setattr(chain_module, "_COLLAPSED_PASSES", 0)
    plant(monkeypatch, *ERRORS[error])
    assert not passes("free tau")


def in_scales(error):
    def wrong(right, rng, item_counts, r, total_hazard, n_users, a, lam, masses, sigma, tau, spec):
        a, spec = error(a, len(r), spec)
        return right(rng, item_counts, r, total_hazard, n_users, a, lam, masses, sigma, tau, spec)

    return collapsed, "move_scales", wrong


COLLAPSED_ERRORS = {
    "labels: a wrong a": in_argument(collapsed, "relabel", 8, lambda a: 10 * a),
    "labels: a wrong lambda": in_argument(collapsed, "relabel", 9, lambda lam: 10 * lam),
    "sizes: no sigma": in_argument(collapsed, "move_sizes", 7, lambda sigma: 0.0),
    "sizes: no tau": in_argument(collapsed, "move_sizes", 8, lambda tau: 0.0),
    "scales: a wrong hazard": in_argument(collapsed, "move_scales", 3, lambda total: 0.8 * total),
    "scales: no Jacobian of lambda": in_scales(one_less("lam_shape")),
    "scales: no Jacobian of the masses": in_scales(no_jacobian_of_masses),
    "scales: no psi": in_scales(no_psi),
}


@pytest.mark.parametrize("error", COLLAPSED_ERRORS)
def test_an_error_in_any_collapsed_move_is_caught(monkeypatch, error):
    monkeypatch.setattr(chain_module, "_COLLAPSED_PASSES", 4)
    plant(monkeypatch, *COLLAPSED_ERRORS[error])
    assert not passes("free tau")


def test_a_wrong_unobserved_mass_is_caught(monkeypatch):
    plant(monkeypatch, unobserved, "unobserved_mass", lambda right, *arguments: 0.8 * right(*arguments))
    assert not passes("thinning")


def test_splitting_the_moves_is_no_error(monkeypatch):
    monkeypatch.setattr(chain_module, "_COLLAPSED_PASSES", 0)
    plant(monkeypatch, *in_shapes())
    plant(monkeypatch, *in_tail("scale", no_error))
    assert passes("free tau")
