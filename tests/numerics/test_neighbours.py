"""The kernels of sparse scores and of company, against dense formulas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from tallyrec.data import company
from tallyrec.data.company import FOLLOWERS, TOGETHER, Company
from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import SparseScores, scratch
from tallyrec.data.visits import Visits
from tallyrec.numerics.threads import Threads

SEEDS = st.integers(0, 10**6)


def random_matrix(rng, shape, density):
    dense = rng.integers(1, 4, shape) * (rng.random(shape) < density)
    return dense, Pairs.from_scipy(csr_array(dense))


def dense_of(scores):
    return scores.to_pairs().to_scipy().toarray()


@settings(max_examples=40)
@given(seed=SEEDS, density=st.sampled_from([0, 0.2, 1]), n=st.integers(1, 9))
def test_products_largest_entries_and_lookups(seed, density, n):
    rng = np.random.default_rng(seed)
    (left, left_pairs), (right, right_pairs) = (
        random_matrix(rng, (4, 6), 0.5),
        random_matrix(rng, (6, 8), density),
    )
    barred, barred_pairs = random_matrix(rng, (4, 8), 0.3)
    product = SparseScores.of(left_pairs).times(right_pairs)
    np.testing.assert_allclose(dense_of(product), left @ right)
    np.testing.assert_allclose(product.at(barred_pairs), (left @ right)[barred > 0])

    open_scores = left @ right * (barred == 0)
    largest = dense_of(product.largest(n, barred_pairs))
    np.testing.assert_array_equal(largest[largest > 0], open_scores[largest > 0])
    np.testing.assert_array_equal(-np.sort(-largest)[:, :n], -np.sort(-open_scores)[:, :n])
    assert (np.count_nonzero(largest, axis=1) <= n).all() and not scratch(8).any()


def random_visits(rng, n_items=9):
    sizes = rng.integers(1, 7, 14)
    items = np.concatenate([rng.permutation(n_items)[:size] for size in sizes]).astype(np.int32)
    times = np.cumsum(rng.random(len(items)) < 0.6).astype(float)
    users = np.sort(rng.integers(4, size=len(sizes))).astype(np.int32)
    return Visits(items, times, np.append(0, np.cumsum(sizes)), users, n_items + 1, times[-1], True)


def dense_company(way, visits, horizon):
    numbers, places = visits.line_visits, np.arange(len(visits.items))
    groups = numbers if way.within_visits else visits.users[numbers]
    sizes = np.minimum(np.bincount(groups)[groups], 2 * way.reach)
    weights = 0.5 ** ((visits.now - visits.times) / (way.half_life * horizon)) / sizes**way.size_power
    distances = np.abs(places - places[:, None])
    terms = weights[:, None] * (groups == groups[:, None]) * (distances <= way.reach)
    terms = (
        terms
        / np.maximum(distances, 1) ** way.distance_power
        * np.where(numbers == numbers[:, None], 1, way.across)
    )
    if way.is_directed:
        terms *= (1 + np.sign(visits.times - visits.times[:, None])) / 2
    lines = np.eye(visits.n_items)[visits.items]
    counts = lines.T @ terms @ lines * (1 - np.eye(visits.n_items))
    totals = weights @ lines + 3 * weights.mean()
    return counts / (totals[:, None] if way.is_directed else np.sqrt(np.outer(totals, totals)))


@pytest.mark.parametrize(
    "way",
    [FOLLOWERS, TOGETHER, TOGETHER._replace(reach=2), Company(3, False, distance_power=0.5, across=0.5)],
)
@settings(max_examples=15)
@given(seed=SEEDS, n_kept=st.sampled_from([3, 100]))
def test_company_is_what_the_dense_formula_says(way, seed, n_kept):
    visits = random_visits(np.random.default_rng(seed))
    with pytest.MonkeyPatch.context() as patch, Threads(2) as threads:
        patch.setattr(company, "_MIN_ROW", n_kept)
        patch.setattr(company, "_MAX_ROW", n_kept)
        patch.setattr(company, "_LINES_A_TASK", 10)
        found = way.table(visits, 2.0, threads).to_scipy().toarray()
    expected = dense_company(way, visits, 2.0)
    np.testing.assert_allclose(found[found > 0], expected[found > 0], rtol=1e-4)
    np.testing.assert_allclose(-np.sort(-found)[:, :n_kept], -np.sort(-expected)[:, :n_kept], rtol=1e-4)
