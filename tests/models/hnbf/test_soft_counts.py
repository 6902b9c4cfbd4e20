"""The warm start's kernels beside dense versions of their equations."""

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.samples import pairs_of, random_counts

from tallyrec.models.hnbf.counts import Counts
from tallyrec.models.hnbf.kernels import soft_counts
from tallyrec.models.hnbf.kernels.rows import PREFETCH_DISTANCE, unless_usual
from tallyrec.numerics.layout import aligned_zeros, padded, round_up

PRIORS = soft_counts.CountPriors(np.float32(0.2), np.float32(0.025))
SEEDS = st.integers(0, 2**16)
FACTORS = st.sampled_from([1, 3, 16, 20, 37])


def dense_shares(user_weights, item_weights, totals):
    """(users, items, K): how each cell would be shared out if it were a pair."""
    users, items = user_weights[:, None], item_weights[None]
    first = users * items / totals
    first /= first.sum(axis=2, keepdims=True)
    second = np.maximum(users - first, PRIORS.user) * np.maximum(items - first, PRIORS.item) / totals
    return second / second.sum(axis=2, keepdims=True)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(SEEDS, FACTORS, st.sampled_from([0.02, 0.3, 0.9]), st.booleans(), st.just(80), st.none())
@example(
    seed=0, n_factors=20, density=0.01, is_weighted=False, n_items=9000, group=None
)  # rows are prefetched
@example(seed=0, n_factors=70, density=0.01, is_weighted=True, n_items=9000, group=(16, 48))
@example(seed=1, n_factors=70, density=0.9, is_weighted=False, n_items=80, group=(48, 80))
def test_a_sweep_matches_the_dense_shares(seed, n_factors, density, is_weighted, n_items, group):
    rng = np.random.default_rng(seed)
    x = random_counts(12, n_items, density, seed=seed)
    pairs = pairs_of(x)
    user_weights = rng.gamma(0.3, 5, (12, n_factors)) + PRIORS.user
    item_weights = rng.gamma(0.3, 2, (n_items, n_factors)) + PRIORS.item
    totals = item_weights.sum(axis=0)
    width = round_up(n_factors)
    by_user, by_item = aligned_zeros(12, width), aligned_zeros(n_items, width)
    soft_counts.share_pairs(
        pairs.indptr,
        pairs.indices,
        pairs.indices,
        pairs.values if is_weighted else np.empty(0, np.float32),
        PRIORS,
        padded(item_weights),
        padded(1 / totals[None])[0],
        padded(user_weights),
        by_user,
        by_item,
        aligned_zeros(soft_counts.GROUP + 1, width),
        np.ones(5 * soft_counts.GROUP, np.float32),
        np.zeros((2, soft_counts.GROUP + PREFETCH_DISTANCE), np.int64),
        unless_usual(width, soft_counts.USUAL_LENGTH),
        group,
    )
    own, shares = slice(*group or (None,)), np.zeros((*x.shape, n_factors))
    shares[:, :, own] = dense_shares(user_weights[:, own], item_weights[:, own], totals[own])
    shares *= (x if is_weighted else x > 0)[:, :, None]
    np.testing.assert_allclose(by_user, padded(shares.sum(axis=1)), rtol=2e-4, atol=1e-6)
    np.testing.assert_allclose(by_item, padded(shares.sum(axis=0)), rtol=2e-4, atol=1e-6)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(SEEDS, FACTORS, st.sampled_from([0.0, 0.9]), st.integers(1, 3))
def test_weights_run_ahead_of_the_counts_and_keep_their_sum(seed, n_factors, momentum, n_copies):
    rng = np.random.default_rng(seed)
    old = rng.gamma(0.3, 5, (9, n_factors))
    parts = rng.gamma(0.3, 5, (n_copies, 9, n_factors))
    parts[:, 4] = 0  # a row without pairs
    stack = aligned_zeros(n_copies, 9, round_up(n_factors))
    stack[:, :, :n_factors] = parts
    counts = Counts(9, n_factors, prior=0.1).start_from(old)

    totals = counts.collect(slice(2, 9), stack, momentum, first=2)

    new = parts.sum(axis=0)
    ahead = new * ((new + 0.1) / (old + 0.1)) ** momentum
    ahead *= new.sum(axis=1, keepdims=True) / np.maximum(ahead.sum(axis=1, keepdims=True), 1e-30)
    np.testing.assert_allclose(counts.counts[:, :n_factors], np.vstack([old[:2], new[2:]]), rtol=1e-5)
    np.testing.assert_allclose(counts.weights[2:, :n_factors], ahead[2:] + 0.1, rtol=1e-4)
    np.testing.assert_allclose(totals[:n_factors], (ahead[2:] + 0.1).sum(axis=0), rtol=1e-4)
    assert not stack[:, 2:].any()
