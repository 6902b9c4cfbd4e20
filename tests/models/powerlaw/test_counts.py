import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.samples import pairs_of, random_counts

from tallyrec.models.powerlaw.em import expected_counts
from tallyrec.models.powerlaw.kernels.counts import draw_counts
from tallyrec.numerics.layout import padded
from tallyrec.numerics.threads import Threads


def dense_counts(present, gamma, weights):
    """The expected events of each user and of each item, by factor."""
    events = (present / -np.expm1(-gamma @ weights.T))[:, :, None] * gamma[:, None] * weights
    return events.sum(axis=1), events.sum(axis=0)


@given(st.integers(1, 40), st.sampled_from([1e-6, 0.02, 1.0, 100.0]), st.integers(0, 99))
def test_expected_counts_match_the_dense_formula(n_factors, scale, seed):
    rng = np.random.default_rng(seed)
    present = random_counts(5, 45, 0.5, seed) > 0
    gamma = rng.gamma(1, scale / n_factors, (5, n_factors))
    weights = rng.gamma(1, 1, (45, n_factors))
    with Threads(1) as threads:
        counts, objective = expected_counts(pairs_of(present), padded(gamma), padded(weights), threads)
    np.testing.assert_allclose(counts[:, :n_factors], dense_counts(present, gamma, weights)[0], rtol=1e-4)
    x = (gamma @ weights.T)[present]
    assert objective == pytest.approx(np.sum(x + np.log(-np.expm1(-x))), rel=1e-4, abs=1e-3)


@pytest.mark.parametrize("scale", [1e-9, 0.5, 15.0])
def test_drawn_counts_average_to_the_dense_formula(scale):
    rng = np.random.default_rng(0)
    present = random_counts(4, 6, 0.7) > 0
    n_draws = 3000
    gamma = rng.gamma(2, scale / 2, (4, 3))
    r = rng.gamma(2, 0.5, 6)
    beta = rng.gamma(2, 0.5, (6, 3))
    pairs = pairs_of(present)
    drawn = (np.zeros((3, 4)), np.zeros((3, 6)))
    labels = np.empty((n_draws, pairs.n_pairs), np.int16)
    for own_labels in labels:
        draw_counts(rng, 0, 4, pairs.indptr, pairs.indices, gamma, r, beta, *drawn, own_labels)
    rates = gamma[pairs.pair_users()] * beta[pairs.indices]
    shares = (labels[..., None] == np.arange(3)).mean(axis=0)
    np.testing.assert_allclose(shares, rates / rates.sum(axis=1, keepdims=True), atol=0.04)
    for summed, mean in zip(drawn, dense_counts(present, gamma, r[:, None] * beta), strict=True):
        assert np.all(np.abs(summed.T - n_draws * mean) <= 4.5 * np.sqrt(n_draws * mean))
