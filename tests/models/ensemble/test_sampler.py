"""The ensemble's kernels against dense oracles."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln
from support.samples import pairs_of, random_counts

from tallyrec.models.ensemble import blending, members, stack
from tallyrec.models.ensemble.chain import ChainTask, IndexedPairs, Sampler, run_chain
from tallyrec.models.ensemble.kernels.chains import MIN_LOADING, N_PASSES
from tallyrec.models.ensemble.plan import Plan
from tallyrec.models.ensemble.scorer import Blend, EnsembleScorer
from tallyrec.models.link_solver import THOROUGH
from tallyrec.models.links import ItemLinks
from tallyrec.numerics.threads import Threads
from tallyrec.query.compression import compress
from tallyrec.query.scorer import UserBatch


def plan_of(n_factors=6, seed=0):
    return Plan(n_factors, seed, 6, 10, 2.0, 1.5, None, None)


def run_chains(pairs, plan, sizes):
    return [
        run_chain(IndexedPairs(pairs), ChainTask(plan, number, size)) for number, size in enumerate(sizes)
    ]


def counts_of(owners, labels, shape):
    counts = np.zeros(shape)
    np.add.at(counts, (owners, labels), 1)
    return counts


@pytest.mark.parametrize(("n_factors", "user_prior", "item_prior"), [(2, 1.0, 1.5), (3, 4.0, 0.3)])
def test_the_sampler_has_the_enumerated_posterior(n_factors, user_prior, item_prior):
    pairs = pairs_of([[1, 1, 0], [1, 0, 1], [1, 0, 0]])
    a, lam = user_prior / n_factors, item_prior / n_factors

    def log_joint(labels):
        users, items = (counts_of(o, labels, (3, n_factors)) for o in (pairs.pair_users(), pairs.indices))
        return gammaln(users + a).sum() + gammaln(items + lam).sum() - gammaln(items.sum(0) + 3 * lam).sum()

    exact = np.exp([log_joint(list(labels)) for labels in product(range(n_factors), repeat=5)])
    sampler = Sampler(IndexedPairs(pairs), np.zeros(5, np.uint16), n_factors, user_prior, item_prior)
    visits, rng, digits = np.zeros(len(exact)), np.random.default_rng(0), n_factors ** np.arange(5)[::-1]
    for _ in range(100_000):
        sampler.sweep(rng)
        visits[sampler.labels @ digits] += 1
    assert np.abs(visits / visits.sum() - exact / exact.sum()).sum() / 2 < 0.002 * np.sqrt(len(exact))


@given(seed=st.integers(0, 999), n_factors=st.integers(1, 40))
def test_the_item_lists_stay_true_to_the_labels(seed, n_factors):
    pairs, rng = pairs_of(random_counts(30, 9, seed=seed)), np.random.default_rng(seed)
    sampler = Sampler(
        IndexedPairs(pairs), rng.integers(n_factors, size=pairs.n_pairs, dtype="u2"), n_factors, 2, 1
    )
    for _ in range(4):
        sampler.sweep(rng)
    (starts, factors, counts), listed = sampler.lists, np.zeros((9, n_factors))
    for item, start in enumerate(starts[:-1]):
        places = np.arange(start + 2, start + 2 + factors[start], 2)
        listed[item, factors[places]] = counts[places + 1]
    np.testing.assert_array_equal(listed, counts_of(pairs.indices, sampler.labels, listed.shape))
    np.testing.assert_allclose(sampler.totals, listed.sum(axis=0) + sampler.prior.all_items)


def dense_chain_scores(chain, weights, saturation):
    counts = chain.counts().toarray()
    beta = (counts + chain.smoothing[:, None]) * chain.inverse_totals
    a = chain.user_prior / counts.shape[1]
    loadings = np.zeros((len(weights), counts.shape[1]))
    for _ in range(N_PASSES):
        theta = a + loadings
        loadings = theta * ((weights / (theta @ beta.T + 1e-30)) @ (counts * chain.inverse_totals))
    kept = loadings * (loadings >= MIN_LOADING)
    saturated = kept / (1 + saturation * kept)
    saturated *= kept.sum(axis=1, keepdims=True) / (saturated.sum(axis=1, keepdims=True) + 1e-30)
    return (a + saturated) @ (counts * chain.inverse_totals).T


@given(seed=st.integers(0, 999), saturation=st.sampled_from([0.0, 0.3, 2.0]))
def test_scores_follow_the_equations(seed, saturation):
    dense, plan = random_counts(25, 18, seed=seed), plan_of(seed=seed)
    pairs = pairs_of(dense)
    blend = Blend((0.2, 0.5, 0.3, 0.4, 0.7), 0.25, length_power=0.6, saturation=saturation)
    shares = run_chains(pairs, plan, [0, 1, 1, 2])
    with Threads(1) as threads:
        links = ItemLinks.fit(pairs.binary(), threads, THOROUGH)
    scorer, has = EnsembleScorer(plan, shares, blend, links, pairs, pairs), (dense > 0).astype(float)
    weights = members.damped(pairs).to_scipy().toarray()
    parts = [dense_chain_scores(chain, weights, saturation) for chain in scorer.chains]
    chains = np.tensordot([0.2, 0.25, 0.25, 0.3], parts, 1) / (plan.user_prior + has.sum(1, keepdims=True))
    np.testing.assert_allclose(weights.sum(axis=1), has.sum(axis=1), rtol=1e-5)

    chains *= (has.sum(axis=0) + 1) ** -0.25
    matrix = links.rows.to_scipy().toarray()
    expected = chains.copy()
    for weight, linked in (
        (0.4, np.maximum(has @ matrix, 0)),
        (0.7, np.sqrt(has @ np.maximum(matrix, 0) ** 2)),
    ):
        linked *= (has.sum(axis=0) + 1) ** (0.3 - 0.25)
        chain_norms, link_norms = (
            np.linalg.norm(part * (1 - has), axis=1, keepdims=True) for part in (chains, linked)
        )
        weight *= (has.sum(axis=1, keepdims=True) / 20) ** 0.6
        expected += weight * linked * chain_norms / np.where(link_norms > 0, link_norms, np.inf)
    np.testing.assert_allclose(scorer.all_scores(pairs), expected, rtol=1e-3, atol=1e-7)
    np.testing.assert_allclose(scorer.term_scores(pairs).sum(axis=0), expected, rtol=1e-3, atol=1e-7)


def test_saturation_changes_the_scores_and_not_the_rates():
    pairs, plan = pairs_of(random_counts(25, 18, seed=0)), plan_of()
    shares, batch = run_chains(pairs, plan, [0, 1, 2]), UserBatch(pairs)
    with Threads(1) as threads:
        links = ItemLinks.fit(pairs.binary(), threads, THOROUGH)
    plain, saturated = (
        EnsembleScorer(plan, shares, Blend((0.2, 0.5, 0.3, 0, 0), 0.25, saturation=c), links, pairs, pairs)
        for c in (0.0, 1.0)
    )
    assert not np.allclose(saturated.all_scores(pairs), plain.all_scores(pairs), rtol=0.01)
    np.testing.assert_array_equal(saturated.pair_rates(batch), plain.pair_rates(batch))


@pytest.mark.parametrize("dense_share", [1e-9, 0.05, 2])
def test_rows_stored_whole_or_sparse_give_the_same_scores(monkeypatch, dense_share):
    monkeypatch.setattr(stack, "_DENSE_ITEM_SHARE", dense_share)
    monkeypatch.setattr(stack, "_DENSE_FACTOR_SHARE", dense_share)
    pairs, plan = pairs_of(random_counts(60, 53, seed=1)), plan_of(n_factors=19)
    chains = [
        members.ChainMember(plan, chain, pairs.item_degrees()) for chain in run_chains(pairs, plan, [0, 1, 2])
    ]
    histories = members.damped(pairs)
    weights = np.array([0.5, 0, 2], np.float32)
    stacked = stack.ChainStack(chains)
    found = np.zeros(pairs.shape, np.float32)
    stacked.add_scores(stacked.worths(histories, weights, 0.5), found)
    dense = histories.to_scipy().toarray()
    parts = [
        dense_chain_scores(chain, dense, 0.5) - plan.user_prior * chain.prior_scores() for chain in chains
    ]
    np.testing.assert_allclose(found, np.tensordot(weights, parts, 1), rtol=1e-3, atol=1e-6)
    alone = np.zeros((1, pairs.n_items), np.float32)
    stacked.add_scores(stacked.worths(histories.block(7, 8), weights, 0.5), alone)
    np.testing.assert_array_equal(alone[0], found[7])


def test_weights_are_damped_counts_of_mean_one():
    counts = np.array([[1.0, 0, 4, 10], [0, 0, 0, 0], [0, 7, 0, 0]])
    damped = np.sqrt(np.log1p(counts[0] / 5))
    expected = [3 * damped / damped.sum(), np.zeros(4), [0, 1, 0, 0]]
    np.testing.assert_allclose(members.damped(pairs_of(counts)).to_scipy().toarray(), expected, rtol=1e-6)


def test_the_blend_learns_whether_held_out_items_are_popular():
    rng, plan = np.random.default_rng(0), plan_of()
    shares = np.linspace(0.02, 0.3, 80)
    known = rng.random((300, 80)) < shares
    chains = run_chains(pairs_of(known), plan, [0, 1, 2])
    with Threads(2) as threads:
        popular, rare = (
            blending.best_blend(plan, chains, pairs_of(known), pairs_of(held & ~known), threads)
            for held in (rng.random((300, 80)) < shares**2, rng.random((300, 80)) < shares[::-1] ** 2)
        )
    assert popular.penalty < blending.default_blend(plan).penalty < rare.penalty
    assert sum(rare.weights[:3]) == pytest.approx(1)


def test_compression_recovers_a_matrix_of_low_rank():
    rng = np.random.default_rng(0)
    matrix = (rng.random((700, 5)) @ rng.random((5, 90))).astype(np.float32)
    users, items = compress(lambda first, stop: matrix[first:stop].copy(), matrix.shape, 5, 2)
    assert (users.shape, items.shape) == ((700, 5), (90, 5))
    np.testing.assert_allclose(users @ items.T, matrix, atol=1e-4)
