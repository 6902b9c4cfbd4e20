"""User kNN's votes against their dense equations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.samples import pairs_of, random_counts

import tallyrec
from tallyrec.models.ensemble import blending, user_knn
from tallyrec.models.ensemble.user_knn import UserKnnMember


def dense_scores(has, reference, penalty, weight, pair_weights=1):
    degrees = has.sum(axis=0)
    overlaps = (pair_weights * has / np.sqrt(np.maximum(degrees, 1))) @ has.T
    has_unseen = (1 - has) @ has.T > 0
    votes = (has_unseen * overlaps**2 / np.maximum(has.sum(axis=1), 1)) @ has
    votes *= (degrees + 1) ** (0.05 - penalty)
    norms, wanted = (np.linalg.norm(part * (1 - has), axis=1, keepdims=True) for part in (votes, reference))
    return weight * votes * wanted / np.where(norms > 0, norms, np.inf)


@given(seed=st.integers(0, 999))
def test_votes_follow_the_equations(seed):
    has = (random_counts(25, 18, seed=seed) > 0).astype(float)
    reference = np.random.default_rng(seed).random(has.shape, np.float32)
    scores = UserKnnMember(pairs_of(has), 0.25).scores(pairs_of(has), reference, 0.5)
    np.testing.assert_allclose(scores, dense_scores(has, reference, 0.25, 0.5), rtol=1e-3, atol=1e-7)


def test_a_pair_counts_by_its_weight():
    counts = random_counts(25, 18)
    has = (counts > 0).astype(float)
    reference = np.ones(has.shape, np.float32)
    scores = UserKnnMember(pairs_of(has), 0.25).scores(pairs_of(counts), reference, 0.5)
    np.testing.assert_allclose(scores, dense_scores(has, reference, 0.25, 0.5, counts), rtol=1e-3, atol=1e-7)


def test_only_the_nearest_users_vote(monkeypatch):
    monkeypatch.setattr(user_knn, "N_NEAREST_USERS", 1)
    has = np.array([[1, 1, 0, 0], [1, 1, 1, 0], [1, 0, 0, 1]], float)
    scores = UserKnnMember(pairs_of(has), 0.05).scores(pairs_of(has[:1]), np.ones((1, 4), np.float32), 1)
    assert scores[0, 2] > 0 == scores[0, 3]


def test_a_popular_item_offers_a_bounded_audience():
    pairs = pairs_of(np.ones((3 * user_knn.MAX_AUDIENCE, 1)))
    audiences = user_knn._sampled_audiences(pairs, pairs.item_degrees())
    assert audiences.indices.tolist() == list(range(0, pairs.n_users, 3))


def test_a_blend_with_user_knn_is_saved_and_explained(monkeypatch, tmp_path):
    monkeypatch.setattr(blending, "_MIN_USER_KNN_WEIGHT", 0)
    monkeypatch.setattr(blending, "_MIN_VALIDATION_PAIRS", 1)
    model = tallyrec.EnsemblePF(n_chains=6, n_sweeps=20).fit(pairs_of(random_counts(80, 40)).to_scipy())
    assert model._fitted.scorer.blend.user_knn_weight > 0
    model.save(tmp_path / "model.tally")
    lists = model.recommend()
    assert tallyrec.load(tmp_path / "model.tally").recommend() == lists
    explanation = model.explain(lists["user"][0], lists["item"][0])
    assert sum(explanation["contribution"]) == pytest.approx(lists["score"][0], rel=1e-4)
