"""The tensor's mathematics: its simulator, Geweke's test of its sampler, and EM against dense equations."""

from copy import deepcopy
from functools import cache

import numpy as np
import pytest
from models.powerlaw.test_sampler import TIGHT
from scipy.stats import dirichlet_multinomial
from support.geweke import LIMIT, z_scores

import tallyrec
from tallyrec.errors import SettingsError
from tallyrec.models.powerlaw.chain import Chain
from tallyrec.models.powerlaw.contexts import chain as chain_module
from tallyrec.models.powerlaw.contexts.chain import ETA_PRIOR, TensorChain, draw_shares
from tallyrec.models.powerlaw.contexts.item_contexts import evidence_and_kappa
from tallyrec.models.powerlaw.contexts.rows import TensorRows
from tallyrec.models.powerlaw.contexts.simulator import as_tensor, every_row
from tallyrec.models.powerlaw.contexts.variant import Tensor
from tallyrec.models.powerlaw.em import maximize
from tallyrec.models.powerlaw.process import Process
from tallyrec.models.powerlaw.settings import PowerLawSettings
from tallyrec.models.powerlaw.simulator import simulate
from tallyrec.numerics.threads import Threads

N_USERS = 5
N_CONTEXTS = 3
N_FACTORS = 2
N_REPLICATES = 700


def from_the_prior(rng):
    process = Process(
        alpha=rng.gamma(TIGHT.alpha_shape, 1 / TIGHT.alpha_rate),
        sigma=rng.beta(TIGHT.sigma_first_shape, TIGHT.sigma_second_shape),
        tau=1.0,
        lam=np.full(N_FACTORS, rng.gamma(TIGHT.lam_shape, 1 / TIGHT.lam_rate)),
        a=np.full(N_FACTORS, rng.gamma(TIGHT.a_shape, 1 / TIGHT.a_rate)),
        b=rng.gamma(TIGHT.b_shape, 1 / TIGHT.b_rate, N_FACTORS),
    )
    gamma = process.draw_users(rng, N_USERS)
    eta = rng.gamma(ETA_PRIOR[0], 1 / ETA_PRIOR[1])
    y = rng.dirichlet(np.full(N_CONTEXTS, eta), N_FACTORS).T + 1e-80
    drawn, r, beta = simulate(rng, process, every_row(gamma, y))
    rows = TensorRows(as_tensor(drawn, N_CONTEXTS).contexts, N_USERS, np.ones(len(r), bool))
    return TensorChain(Chain(rng, process, gamma, r, beta), y, eta), rows


def statistics(chain, rows):
    matrix = chain.matrix
    process = matrix.process
    chances = -np.expm1(-np.einsum("uk,i,ik,ck->uci", matrix.gamma, matrix.r, matrix.beta, chain.y))
    owners = rows.pairs.pair_users()
    on_triples = chances[rows.users[owners], rows.contexts[owners], rows.pairs.indices].sum()
    positive = np.log([process.alpha, process.lam[0], process.a[0], process.b[0], chain.eta])
    latent = [np.tanh(values).sum() for values in (matrix.gamma, matrix.r, matrix.beta)]
    per_triple = np.array([on_triples, chances.sum() - on_triples]) / (1 + rows.pairs.n_pairs)
    shares = [*chain.y[0], (chain.y**2).sum(), np.sqrt(chain.y).sum(), chain.y[:, 0] @ chain.y[:, 1]]
    return np.array([process.sigma, *positive, *positive**2, *latent, *per_triple, *shares])


@cache
def prior_draws():
    rng = np.random.default_rng(0)
    return [from_the_prior(rng) for _ in range(N_REPLICATES)]


def largest_z(n_replicates=N_REPLICATES):
    def next_draw(rng):
        chain, rows = next(draws)
        chain = deepcopy(chain)
        chain.rng = chain.matrix.rng = rng
        return chain, rows

    def sweep(chain, rows):
        chain.sweep(rows, TIGHT)

    draws = iter(prior_draws())
    z = z_scores(next_draw, sweep, statistics, n_replicates=n_replicates, n_sweeps=3, seed=1)
    return np.abs(z).max()


def test_sweeps_keep_the_joint_distribution():
    assert largest_z() < LIMIT


ERRORS = {
    "counts ignore y": (TensorRows, "factors", lambda rows, gamma, y: gamma[rows.users]),
    "y has a wrong shape": (chain_module, "draw_shares", lambda rng, shapes: draw_shares(rng, shapes + 0.3)),
    "eta lacks its Jacobian": (chain_module, "ETA_PRIOR", (ETA_PRIOR[0] - 1, ETA_PRIOR[1])),
}


@pytest.mark.parametrize("error", ERRORS)
def test_an_error_in_any_move_is_caught(monkeypatch, error):
    monkeypatch.setattr(*ERRORS[error])
    assert largest_z(n_replicates=250) > LIMIT


def test_shares_of_tiny_shapes_keep_their_proportions():
    shares = draw_shares(np.random.default_rng(0), np.tile([[1e-5], [3e-5]], 4000))
    np.testing.assert_allclose(shares.sum(axis=0), 1)
    assert shares[0].mean() == pytest.approx(0.25, abs=0.025)


def test_simulated_triples_have_the_models_chances():
    rng = np.random.default_rng(0)
    process = Process(20_000.0, 0.3, 1.0, np.full(2, 0.3), np.ones(2), np.ones(2))
    gamma = np.array([[1.0, 0.1], [0.2, 0.6]])
    y = np.array([[0.7, 0.1], [0.2, 0.1], [0.1, 0.8]])
    data = as_tensor(simulate(rng, process, every_row(gamma, y)).pairs, 3)
    pairs, contexts = data.pairs, data.contexts
    found = np.bincount(3 * contexts.users + contexts.indices)
    expected = [process.alpha * process.psi(user * shares) for user in gamma for shares in y]
    assert np.all(np.abs(found - expected) < 4 * np.sqrt(expected))
    without_contexts = [process.alpha * process.psi(user) for user in gamma]
    np.testing.assert_allclose(pairs.user_degrees(), without_contexts, rtol=0.04)


@pytest.mark.parametrize("bad", [{"n_contexts": 0}, {"n_contexts": 2.5}, {"eta": 0, "n_contexts": 2}])
def test_the_simulator_checks_its_arguments(bad):
    with pytest.raises(SettingsError, match=next(iter(bad))):
        tallyrec.simulate_powerlaw(10, **bad)


def test_the_sampler_recovers_sigma_and_eta():
    """One data set pins eta only to about an eighth, so the estimates of four are averaged."""
    estimates = []
    for seed in range(4):
        data = tallyrec.simulate_powerlaw(300, 3, alpha=40, sigma=0.4, n_contexts=40, eta=0.3, seed=seed)
        history = tallyrec.PowerLawMF(n_factors=3, n_chains=1, n_sweeps=100, em_passes=50).fit(data).history
        estimates.append([history["sigma"][50:].mean(), history["eta"][50:].mean()])
    assert np.mean(estimates, axis=0) == pytest.approx([0.4, 0.3], abs=0.06)


def test_a_pass_of_em_matches_the_dense_equations():
    data = tallyrec.simulate_powerlaw(12, 2, alpha=10, n_contexts=4)
    contexts = data.contexts
    variant = Tensor(PowerLawSettings(n_factors=3, method="em"), data)
    mode = variant.start(np.random.default_rng(0))
    matrix = mode.matrix
    rates = np.einsum("uk,i,ik,ck->uick", matrix.gamma, matrix.r, matrix.beta, mode.y)
    present = np.zeros(rates.shape[:3])
    present[contexts.users, contexts.items, contexts.indices] = 1
    counts = rates * (present / -np.expm1(-rates.sum(axis=3)))[..., None]
    objective = (present * np.log(np.expm1(rates.sum(axis=3)))).sum() + mode.eta * np.log(mode.y).sum()

    expected = deepcopy(matrix)
    objective += maximize(expected, counts.sum(axis=(1, 2)), counts.sum(axis=(0, 2)), variant.spec, 1)
    shapes = mode.eta + counts.sum(axis=(0, 1))
    with Threads(1) as threads:
        assert variant.improve(mode, 1, threads) == pytest.approx(objective, rel=1e-4)
    np.testing.assert_allclose(mode.y, shapes / shapes.sum(axis=0), rtol=1e-3)
    for name, array in expected.arrays().items():
        np.testing.assert_allclose(matrix.arrays()[name], array, rtol=1e-3)


def test_em_never_lowers_its_objective():
    data = tallyrec.simulate_powerlaw(100, 3, alpha=20, n_contexts=8)
    model = tallyrec.PowerLawMF(n_factors=3, method="em", sigma=0.5, em_passes=60).fit(data)
    objective = model.history["objective"]
    assert np.diff(objective).min() > -1e-5 * abs(objective[-1])
    assert objective[-1] > objective[0] + 100


def test_kappa_maximizes_the_dirichlet_multinomial_likelihood():
    rng = np.random.default_rng(0)
    contexts = tallyrec.simulate_powerlaw(40, 3, alpha=10, n_contexts=4).contexts
    counts = np.zeros((contexts.items.max() + 1, 4), int)
    np.add.at(counts, (contexts.items, contexts.indices), 1)
    weights = rng.gamma(1, size=(len(counts), 2)).astype(np.float32)
    y = rng.dirichlet(np.full(4, 5), 2).T.astype(np.float32, order="C")
    shares = weights @ y.T / weights.sum(axis=1, keepdims=True)

    def likelihood(kappa):
        return dirichlet_multinomial.logpmf(counts, kappa * shares.astype(float), counts.sum(axis=1)).sum()

    evidence, kappa = evidence_and_kappa(contexts, weights, y)
    np.testing.assert_allclose(evidence.to_scipy().toarray(), (counts / shares).T, rtol=1e-4)
    assert likelihood(kappa) > max(likelihood(0.9 * kappa), likelihood(1.1 * kappa))
