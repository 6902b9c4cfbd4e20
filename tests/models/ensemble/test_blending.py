"""How the links are balanced, and how the blend's weights are found."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax
from support.samples import pairs_of, random_counts, tastes

import tallyrec
from tallyrec.models.ensemble import blending, members
from tallyrec.models.ensemble.plan import Plan
from tallyrec.models.link_solver import THOROUGH
from tallyrec.models.links import ItemLinks
from tallyrec.numerics.threads import Threads

# Three sizes of chain, the links' two terms and user kNN; the penalty, length power and log sharpness.
TRUTH = np.array([0.2, 0.0, -0.2, -1.0, 1.0, -1.0, 0.1, 0.8, 0.9])


def log_chances(candidates, point):
    lengths = candidates.lengths / np.exp(np.log(candidates.lengths).mean())
    weighted = np.exp(point[:6, None, None]) * candidates.terms
    scores = weighted[:3].sum(axis=0) + lengths[:, None] ** point[7] * weighted[3:].sum(axis=0)
    return log_softmax(np.exp(point[8]) * (np.log(scores) - point[6] * candidates.log_degrees), axis=1)


def simulated(seed, n_users):
    rng = np.random.default_rng(seed)
    terms = rng.lognormal(0, 1.2, (6, n_users, 20)).astype(np.float32)
    log_degrees = rng.uniform(0, 6, (n_users, 20)).astype(np.float32)
    candidates = blending._Candidates(terms, None, log_degrees, rng.integers(1, 200, n_users))
    hits = rng.multinomial(2, softmax(log_chances(candidates, TRUTH), axis=1))
    return replace(candidates, hits=hits.astype(np.float32))


@given(st.integers(0, 99))
def test_the_likelihood_and_its_gradient_follow_the_equations(seed):
    candidates = simulated(seed, 12)
    point = TRUTH + np.random.default_rng(seed).normal(0, 0.3, 9)

    def dense(point):
        return np.sum(candidates.hits * log_chances(candidates, point))

    likelihood, gradient = candidates.log_likelihood(point)
    assert likelihood == pytest.approx(dense(point), rel=1e-4)
    slopes = [(dense(point + step) - dense(point - step)) / 2e-5 for step in 1e-5 * np.eye(9)]
    np.testing.assert_allclose(gradient, slopes, atol=1e-3, rtol=1e-3)


def test_the_weights_behind_simulated_choices_are_recovered():
    found = simulated(0, 4000).most_probable({}, blending._PRIOR_MEANS)
    found[:6] -= found[:3].mean()  # only the weights' ratios matter
    np.testing.assert_allclose(found, TRUTH, atol=0.2)


def test_a_given_weight_of_the_links_holds_for_histories_of_any_length():
    model = tallyrec.EnsemblePF(6, n_chains=6, n_sweeps=20, neighbour_weight=0.6)
    blend = model.fit(csr_array(tastes(600, 120)))._scorer.blend
    assert blend.weights[:3] != (1 / 3,) * 3
    assert (sum(blend.weights[:3]), blend.neighbour_weight) == pytest.approx((1, 0.6))
    assert blend.length_power == blend.user_knn_weight == 0


@given(st.integers(0, 99))
def test_links_are_balanced_as_the_equations_say(seed):
    has = random_counts(30, 14, seed=seed) > 0
    has[:, 3] = False
    pairs = pairs_of(has)
    with Threads(1) as threads:
        plain = ItemLinks.fit(pairs, threads, THOROUGH).rows.to_scipy().toarray()
        balanced = members.fit_links(Plan.make(tallyrec.EnsemblePF(), pairs), pairs, threads)
    norms = np.linalg.norm(np.maximum(plain, 0), axis=1, keepdims=True)
    scaled = plain / np.where(norms > 0, norms, np.inf)
    inflows = has.sum(axis=0) @ np.maximum(scaled, 0) ** 2
    expected = scaled * ((inflows + 3) / (has.sum(axis=0) + 3)) ** -0.4
    np.testing.assert_allclose(balanced.rows.to_scipy().toarray(), expected, rtol=1e-4)
