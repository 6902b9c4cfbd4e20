"""The sparse linear item-to-item model against its dense closed form."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.samples import pairs_of, random_counts, tastes

from tallyrec.models import link_solver
from tallyrec.models.link_solver import THOROUGH, Effort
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


def fitted_weights(values, n_threads=1, effort=THOROUGH):
    with Threads(n_threads) as threads:
        model = ItemLinks.fit(pairs_of(values), threads, effort)
    return model.scores(pairs_of(np.eye(values.shape[1])))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(link_solver, "_HEAD_ITEMS", 10)
    return THOROUGH._replace(max_exact_items=1, cluster_items=5, block_items=40)


@given(st.integers(0, 999), st.integers(1, 30), st.integers(1, 30))
def test_a_small_catalogue_gets_the_closed_form(seed, n_users, n_items):
    values = np.log1p(random_counts(n_users, n_items, seed=seed))
    expected = closed_form(values) if values.any() else np.zeros((n_items, n_items))
    np.testing.assert_allclose(fitted_weights(values), expected, atol=1e-4)


def test_clusters_are_exact_where_a_block_holds_all_that_is_related(small_blocks):
    values = 1.0 * (tastes(200, 60, n_groups=4) > 0)
    found = fitted_weights(values, effort=small_blocks)
    np.testing.assert_allclose(found, closed_form(values), atol=1e-5)
    np.testing.assert_array_equal(fitted_weights(values, 3, small_blocks), found)


def test_clusters_come_close_where_it_does_not(small_blocks):
    values = 1.0 * (tastes(400, 120, n_groups=6) + random_counts(400, 120, density=0.03) > 0)
    assert (
        np.corrcoef(fitted_weights(values, effort=small_blocks).ravel(), closed_form(values).ravel())[0, 1]
        > 0.93
    )


def test_only_an_items_largest_links_are_kept(monkeypatch):
    monkeypatch.setattr(link_solver, "_MAX_LINKS", 5)
    values = 1.0 * (random_counts(300, 40) > 0)
    found = fitted_weights(values)
    exact = np.abs(closed_form(values))
    assert (np.count_nonzero(found, axis=1) == 5).all()
    assert np.abs(found).sum() > 0.98 * np.sort(exact, axis=1)[:, -5:].sum()


def test_a_giant_history_is_thinned():
    degrees = link_solver._thinned(
        pairs_of(np.arange(1000) < np.array([[1000], [50]])), np.array([20, 1])
    ).user_degrees()
    assert 30 < degrees[0] < 70
    assert degrees[1] == 50


@given(st.integers(0, 999))
def test_the_gram_kernels(seed):
    dense = random_counts(12, 9, seed=seed) * np.random.default_rng(seed).uniform(1, 2, (12, 9))
    matrix = [pairs_of(side).compressed() for side in (dense, dense.T)]
    products = dense.T @ dense
    weights = np.linspace(1, 2, 9, dtype="f4")
    zeros, found, sums = np.zeros(18, "f4"), np.empty(20, "i4"), np.empty(9, "f4")
    count = gram.sum_squared_rows(np.array([1, 4]), weights, *matrix, zeros, (found, sums))
    out, row = np.bincount(found[:count], sums[:count], 9), zeros[:9]
    np.testing.assert_allclose(out, weights[[1, 4]] @ products[[1, 4]] ** 2, rtol=1e-4)
    assert not zeros.any()

    parents, places, scratch = np.empty((3, 9), np.int64)
    gram.nearest_earlier(0, 9, *matrix, weights, (parents, np.empty(9, np.float32)), row)
    earlier = np.tril(products, -1) * weights
    np.testing.assert_array_equal(parents, np.where(earlier.any(axis=1), earlier.argmax(axis=1), -1))

    def walk(node):
        return [each for child in np.flatnonzero(parents == node) for each in (child, *walk(child))]

    gram.depth_first_places(parents, places, scratch)
    assert np.argsort(places).tolist() == walk(-1)


def test_a_new_items_links_are_those_of_a_fit():
    values = 1.0 * (tastes(200, 40, n_groups=4) > 0)
    before = values * (np.arange(40) != 7)
    with Threads(1) as threads:
        model = ItemLinks.fit(pairs_of(before), threads, THOROUGH)
        found = model.refreshed(pairs_of(values), np.array([7]), threads).scores(pairs_of(np.eye(40)))
    exact, others = closed_form(values), np.arange(40) != 7
    np.testing.assert_allclose(found[:, 7], exact[:, 7], atol=1e-5)
    np.testing.assert_allclose(found[7], exact[7], rtol=0.15, atol=1e-5)
    np.testing.assert_array_equal(found[others][:, others], fitted_weights(before)[others][:, others])


def test_the_effort_falls_with_the_log_and_has_a_floor():
    small, large = (Effort.affordable(pairs_of(np.ones((n, 2000)))) for n in (20, 2000))
    assert small.block_items == THOROUGH.block_items > large.block_items >= 2 * large.cluster_items > 0
