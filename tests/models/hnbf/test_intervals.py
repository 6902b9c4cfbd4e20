"""The Gibbs sampler behind the credible intervals."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from support.models import make
from support.samples import pairs_of, same_table, tastes

import tallyrec
from tallyrec.models.hnbf import intervals
from tallyrec.models.hnbf.kernels.sessions import count_sessions
from tallyrec.numerics.layout import aligned_zeros, padded

N_COPIES = 4000


def sessions_of(count, weights, concentration, key):
    """(copies, K): independent draws for one pair."""
    theta, beta = padded(np.ones((N_COPIES, len(weights)))), padded(weights[None])
    users, items = np.zeros(theta.shape), np.zeros(beta.shape)
    pairs = pairs_of(np.full((N_COPIES, 1), count)).compressed()
    sessions, work = np.empty(N_COPIES, "f4"), aligned_zeros(2, theta.shape[1])
    count_sessions(0, N_COPIES, pairs, theta, beta, concentration, key, users, items, sessions, work)
    np.testing.assert_allclose(sessions, users.sum(axis=1), rtol=0.05)
    np.testing.assert_array_equal(users.sum(axis=0), items[0])
    assert not users[:, len(weights) :].any()
    return users[:, : len(weights)]


@settings(max_examples=30)
@given(
    st.integers(0, 999),
    st.sampled_from([1, 2, 8, 9, 50, 3000]),
    st.sampled_from([1, 3, 16, 40]),
    st.sampled_from([0.05, 1.0, 20.0, 1000.0]),
)
def test_sessions_have_the_moments_of_a_restaurants_tables_shared_among_the_factors(
    seed, count, n_factors, shape
):
    weights = np.random.default_rng(seed).uniform(1, 4, n_factors)
    shares, chances = weights / weights.sum(), shape / (shape + np.arange(count))
    mean, variance = chances.sum(), (chances * (1 - chances)).sum()
    found = sessions_of(count, weights, shape / weights.sum(), seed)
    variances = mean * shares * (1 - shares) + variance * shares**2
    assert (
        abs(found.mean(axis=0) - mean * shares) <= 5 * np.sqrt(variances / N_COPIES) + 2e-3 * mean * shares
    ).all()
    np.testing.assert_allclose(found.var(axis=0), variances, rtol=0.2, atol=0.02)
    assert found.sum(axis=1).var() == pytest.approx(variance, rel=0.2, abs=0.02)


@pytest.mark.parametrize("is_overdispersed", [False, True])
@pytest.mark.parametrize("kind", [tallyrec.HPF, tallyrec.NBF, tallyrec.HNBF, tallyrec.FastHNBF])
def test_intervals_hold_the_true_expected_count(kind, is_overdispersed):
    rng = np.random.default_rng(0)
    truth = rng.gamma(0.3, size=(300, 4)) @ rng.gamma(0.3, size=(4, 200))
    counts = rng.poisson(truth * (rng.gamma(2, 0.5, truth.shape) if is_overdispersed else 1))
    model = kind(8).fit(csr_array(counts))
    users, items = rng.integers(300, size=5000), rng.integers(200, size=5000)
    for level, least, most in ((0.95, 0.9, 0.98), (0.5, 0.42, 0.58)):
        table = model.predict_interval(users, items, interval=level)
        assert (
            least
            < np.mean((table["low"] < truth[users, items]) & (truth[users, items] < table["high"]))
            < most
        )
    np.testing.assert_array_equal(table["score"], model.predict(users, items))


@pytest.mark.parametrize("unit", [1e-4, 1, 1e9])
def test_expected_counts_add_up_to_the_logs(unit):
    counts = tastes() * unit
    model = make("fasthnbf").fit(csr_array(counts))
    table = model.predict_interval(*np.indices(counts.shape).reshape(2, -1))
    assert table["expected"].sum() == pytest.approx(counts.sum(), rel=0.1)
    assert (
        (table["low"] >= 0).all()
        and (table["low"] < table["expected"]).all()
        and (table["expected"] < table["high"]).all()
    )


def test_each_users_expected_counts_add_up_to_their_own():
    counts = tastes() * np.geomspace(1e-3, 1e4, 90)[:, None]
    table = make("fasthnbf").fit(csr_array(counts)).predict_interval(*np.indices(counts.shape).reshape(2, -1))
    np.testing.assert_allclose(
        table["expected"].reshape(counts.shape).sum(axis=1), counts.sum(axis=1), rtol=0.3
    )


def test_one_huge_count_leaves_the_other_users_intervals_right():
    rng = np.random.default_rng(0)
    truth = 0.4 * rng.gamma(0.3, size=(300, 5)) @ rng.gamma(0.3, size=(5, 200))
    counts = rng.poisson(truth)
    counts[0, 0] = 100_000
    users, items = np.indices(truth.shape)[:, 1:].reshape(2, -1)
    table = tallyrec.FastHNBF().fit(csr_array(counts)).predict_interval(users, items)
    assert 0.9 < np.mean((table["low"] < truth[users, items]) & (truth[users, items] < table["high"])) < 0.98


def test_the_chain_runs_once_when_asked_and_alike_on_any_threads(monkeypatch, tmp_path):
    runs, sample = [], intervals.CountDraws.sample
    monkeypatch.setattr(intervals.CountDraws, "sample", lambda *given: runs.append(given) or sample(*given))
    model = make("hpf", n_threads=1).fit(csr_array(tastes(400)))
    model.recommend(0)
    model.save(tmp_path / "m.tally")
    assert not runs
    lists = model.recommend([0, 1], interval=0.9)
    assert lists["low"][0] == model.predict_interval(0, lists["item"][0], interval=0.9)["low"][0]
    assert len(runs) == 1
    assert same_table(tallyrec.load(tmp_path / "m.tally", n_threads=2).recommend([0, 1], interval=0.9), lists)


@pytest.mark.parametrize("counts", [[[1]], [[1e12, 0], [0, 1e-6]], [[0, 0], [3, 0]]])
def test_tiny_logs_get_finite_intervals(counts):
    table = tallyrec.FastHNBF(2).fit(csr_array(np.array(counts, float))).predict_interval(0, 0)
    assert 0 <= table["low"][0] <= table["high"][0] < np.inf
