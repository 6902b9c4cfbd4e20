"""The sparse linear item-to-item model against its dense closed form."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.samples import pairs_of, random_counts, tastes

from tallyrec.models import links
from tallyrec.models.links import ItemLinks
from tallyrec.numerics import gram
from tallyrec.numerics.threads import Threads


def closed_form(values):
    """The weights (items, items) from the inverse of the whole matrix."""
    totals = np.maximum(values.sum(axis=0), 1)
    user_totals = values.sum(axis=1, keepdims=True)
    damped = (
        values * np.maximum(user_totals / user_totals[user_totals > 0].mean(), 0.01) ** -0.25 * totals**-0.3
    )
    products = damped.T @ damped
    ridge = 12 + 2 * np.average(products.diagonal(), weights=totals * values.any(axis=0))
    inverse = np.linalg.inv(products + ridge * np.eye(len(products)))
    weights = np.eye(len(inverse)) - inverse / inverse.diagonal()
    return totals[:, None] ** -0.3 * weights * totals**0.2


def fitted_weights(values, n_threads=1):
    with Threads(n_threads) as threads:
        model = ItemLinks.fit(pairs_of(values), threads)
    return model.scores(pairs_of(np.eye(values.shape[1])))


@pytest.fixture
def small_blocks(monkeypatch):
    for name, size in {
        "_MAX_EXACT_ITEMS": 1,
        "_HEAD_ITEMS": 10,
        "_CLUSTER_ITEMS": 5,
        "_BLOCK_ITEMS": 40,
    }.items():
        monkeypatch.setattr(links, name, size)


@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 30))
def test_a_small_catalogue_gets_the_closed_form(seed, n_users, n_items):
    values = np.log1p(random_counts(n_users, n_items, seed=seed))
    expected = closed_form(values) if values.any() else np.zeros((n_items, n_items))
    np.testing.assert_allclose(fitted_weights(values), expected, atol=1e-4)


def test_clusters_are_exact_where_a_block_holds_all_that_is_related(small_blocks):
    values = 1.0 * (tastes(200, 60, n_groups=4) > 0)
    found = fitted_weights(values)
    np.testing.assert_allclose(found, closed_form(values), atol=1e-5)
    np.testing.assert_array_equal(fitted_weights(values, n_threads=3), found)


def test_clusters_come_close_where_it_does_not(small_blocks):
    values = 1.0 * (tastes(400, 120, n_groups=6) + random_counts(400, 120, density=0.03) > 0)
    assert np.corrcoef(fitted_weights(values).ravel(), closed_form(values).ravel())[0, 1] > 0.93


def test_only_an_items_largest_links_are_kept(monkeypatch):
    monkeypatch.setattr(links, "_MAX_LINKS", 5)
    values = 1.0 * (random_counts(300, 40) > 0)
    found = fitted_weights(values)
    exact = np.abs(closed_form(values))
    assert (np.count_nonzero(found, axis=1) == 5).all()
    assert np.abs(found).sum() > 0.98 * np.sort(exact, axis=1)[:, -5:].sum()


def test_a_giant_history_is_thinned(monkeypatch):
    monkeypatch.setattr(links, "_MAX_HISTORY", 50)
    degrees = links._thinned(pairs_of(np.arange(1000) < np.array([[1000], [50]]))).user_degrees()
    assert 30 < degrees[0] < 70
    assert degrees[1] == 50


@given(st.integers(0, 999))
def test_the_gram_kernels(seed):
    dense = random_counts(12, 9, seed=seed) * np.random.default_rng(seed).uniform(1, 2, (12, 9))
    matrix = [pairs_of(side).compressed() for side in (dense, dense.T)]
    products = dense.T @ dense
    weights = np.linspace(1, 2, 9, dtype="f4")
    out, row = np.zeros((2, 9), "f4")
    gram.add_squared_rows(np.array([1, 4]), weights, *matrix, out, row, np.empty(10, "i4"))
    np.testing.assert_allclose(out, weights[[1, 4]] @ products[[1, 4]] ** 2, rtol=1e-4)

    parents, places, scratch = np.empty((3, 9), np.int64)
    gram.nearest_earlier(0, 9, *matrix, weights, parents, row)
    earlier = np.tril(products, -1) * weights
    np.testing.assert_array_equal(parents, np.where(earlier.any(axis=1), earlier.argmax(axis=1), -1))

    def walk(node):
        return [each for child in np.flatnonzero(parents == node) for each in (child, *walk(child))]

    gram.depth_first_places(parents, places, scratch)
    assert np.argsort(places).tolist() == walk(-1)
