"""The forecast from rare items, beside slow versions written from its definitions."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import gammaln, softmax
from scipy.stats import poisson

from tallyrec.data.pairs import Pairs
from tallyrec.data.table import Table
from tallyrec.models.powerlaw import rare_items
from tallyrec.models.powerlaw.backtests import backtest, describe_backtest
from tallyrec.models.powerlaw.rare_items import MAX_DEGREE, RareItems, fit_counts

DEGREES = np.arange(1, MAX_DEGREE + 1)


def pairs_of(dense):
    return Pairs.from_scipy(csr_array(np.asarray(dense, np.float32)))


def long_tail(seed, user_shape=1.0):
    """300 users with gamma-distributed activity, and 3,000 items whose popularity follows Zipf's law."""
    rng = np.random.default_rng(seed)
    activity = rng.gamma(user_shape, 1 / user_shape, (300, 1))
    return rng.random((300, 3000)) < -np.expm1(-2 * activity / np.arange(1, 3001))


def over_sizes(chance, sigma, tau=0.5):
    """The expected number of items of a generalized gamma process that meet a condition of this chance."""
    return quad(lambda r: chance(r) * r ** (-1 - sigma) * np.exp(-tau * r), 0, np.inf)[0]


def process_counts(sigma):
    return 1000 * np.array([over_sizes(lambda r, d=d: poisson.pmf(d, r), sigma) for d in DEGREES])


def fitted_to(counts):
    sigma, q, expected = fit_counts(counts[:, None])
    return RareItems(100, sigma, q, expected, counts[:, None] - expected, user_spread=0.0)


@pytest.mark.parametrize("sigma", [-2.0, 0.0, 0.6])
def test_a_process_and_its_new_items_are_recovered_from_its_expected_counts(sigma):
    rare = fitted_to(process_counts(sigma))
    assert rare.sigma[0] == pytest.approx(sigma, abs=1e-4)
    assert rare.q[0] == pytest.approx(1 / 1.5, rel=1e-4)
    for ratio in (0.1, 1, 9):
        missed_then_found = over_sizes(lambda r, t=ratio: np.exp(-r) * -np.expm1(-t * r), sigma)
        assert rare._growth(ratio)[0] == pytest.approx(1000 * missed_then_found, rel=1e-3)


@pytest.mark.parametrize("sigma", [-1.0, 0.3, 0.8])
def test_the_fit_matches_a_general_optimizer(sigma):
    def shares(point):
        return softmax(DEGREES * point[1] + gammaln(DEGREES - point[0]) - gammaln(DEGREES + 1))

    counts = np.random.default_rng(0).poisson(process_counts(sigma)).astype(float)
    best = minimize(
        lambda point: -counts @ np.log(shares(point)), [0.0, -1.0], method="Nelder-Mead", tol=1e-9
    ).x
    rare = fitted_to(counts)
    np.testing.assert_allclose([rare.sigma[0], np.log(rare.q[0])], best, atol=1e-4)
    np.testing.assert_allclose(rare.fitted_counts[:, 0], counts.sum() * shares(best), rtol=1e-3)


def test_resampled_counts_have_the_moments_of_a_dense_bayesian_bootstrap():
    dense = long_tail(0, user_shape=0.3)
    degrees = dense.sum(axis=0)
    shares = np.array([dense[:, degrees == d].sum(axis=1) / d for d in DEGREES])
    means = shares.sum(axis=1) + 0.1
    from_users = 300**2 * shares.var(axis=1) / 301  # of a mean under flat Dirichlet weights

    users, degrees = rare_items._rare_pairs(pairs_of(dense))
    counts = rare_items._resampled_counts(np.random.default_rng(0), users, degrees, 300, 4000)
    np.testing.assert_allclose(counts.mean(axis=1), means, rtol=0.02)
    np.testing.assert_allclose(counts.var(axis=1), means + from_users, rtol=0.1)


def test_a_clear_misfit_is_corrected_towards_the_truth():
    """Items of just two sizes follow no generalized gamma process."""
    sizes = np.array([0.05, 2.0])
    n_items = np.array([1e6, 1e5])
    rare = fitted_to(poisson.pmf(DEGREES[:, None], sizes) @ n_items)
    truth = n_items @ (np.exp(-sizes) * -np.expm1(-sizes))
    assert abs(rare._growth(1.0)[0] / truth - 1) > 0.1
    assert rare.new_items(np.random.default_rng(0), 100)[0] == pytest.approx(truth, rel=0.02)


def test_intervals_cover_where_users_differ_and_would_not_without_resampling():
    rng = np.random.default_rng(0)
    held = []
    for seed in range(12):
        dense = long_tail(seed, user_shape=0.1)
        truth = np.count_nonzero(dense.any(axis=0) & ~dense[:150].any(axis=0))
        rare = RareItems.fit(rng, pairs_of(dense[:150]), 200)
        counts = np.bincount(dense[:150].sum(axis=0), minlength=MAX_DEGREE + 1)[DEGREES]
        plain = fitted_to(counts + 0.1)._growth(1.0)
        intervals = [
            np.quantile(rare.new_items(rng, 150), [0.025, 0.975]),
            poisson.interval(0.95, plain[0]),
        ]
        held.append([low <= truth <= high for low, high in intervals])
    resampled, not_resampled = np.sum(held, axis=0)
    assert resampled >= 10
    assert not_resampled <= 6


@pytest.mark.parametrize(
    "dense",
    [np.ones((1, 1)), np.ones((30, 4)), np.eye(30), np.zeros((3, 3))],
    ids=["one", "full", "eye", "none"],
)
def test_odd_data_give_counts_that_grow_with_the_horizon(dense):
    rare = RareItems.fit(np.random.default_rng(0), pairs_of(dense), 100)
    draws = np.array([rare.new_items(np.random.default_rng(0), n_users) for n_users in (0, 30, 10**12)])
    assert draws.min() == draws[0].max() == 0
    assert draws[1].mean() <= draws[2].mean()


@pytest.mark.parametrize(("n_users", "n_seen"), [(300, 150), (600, 100), (10**6, 30), (0, 270)])
def test_a_backtest_hides_users_in_proportion_and_counts_their_new_items(n_users, n_seen):
    dense = long_tail(0)
    table = backtest(np.random.default_rng(5), pairs_of(dense), n_users, 1)
    seen = np.random.default_rng(5).permutation(300)[:n_seen]
    assert (table["seen_users"][0], table["more_users"][0]) == (n_seen, 300 - n_seen)
    assert table["actual"][0] == np.count_nonzero(dense.any(axis=0) & ~dense[seen].any(axis=0))
    assert table["low"][0] < table["new_items"][0] < table["high"][0]


def test_a_backtest_is_described_by_its_own_figures():
    columns = {
        "seen_users": [1000] * 3,
        "more_users": [2000] * 3,
        "new_items": [90, 120, 150],
        "low": [80, 100, 130],
        "high": [100, 140, 170],
    }

    def sentence(actual):
        return describe_backtest(Table({k: np.array(v) for k, v in (columns | {"actual": actual}).items()}))

    assert sentence([100] * 3) == (
        "In 3 backtests on these data, from 1,000 of the users to the other 2,000, the forecast from rare "
        "items was typically off by 20% (-10% to +50%), and its interval held the truth in 2."
    )
    assert "typically 120 against 3 in fact" in sentence([0, 3, 5])
    assert "unchecked" in describe_backtest(backtest(np.random.default_rng(0), pairs_of([[1, 1]]), 5, 3))
