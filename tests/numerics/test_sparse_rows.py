"""The kernels on sparse rows of scores and on tables of items, against dense arrays."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.samples import pairs_of

from tallyrec.data.item_tables import moved, patched
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.models.ensemble.kernels.sweep import draw_from_shares
from tallyrec.numerics import neighbours
from tallyrec.numerics.regression import sampled_ranks
from tallyrec.numerics.sorting import lexsort_in_groups, stable_order

GENERATORS = st.integers(0, 10**6).map(np.random.default_rng)


def sparse(rng, *shape, low=0):
    return (rng.integers(low, 4, shape) * (rng.random(shape) < 0.6)).astype("f4")


def dense(rows):
    return SparseScores(rows.indptr, rows.indices, rows.values, rows.n_items).to_pairs().to_scipy().toarray()


@given(GENERATORS, st.integers(1, 50))
def test_the_largest_are_the_first_among_equals(rng, n):
    values, barred = sparse(rng, 3, 70, low=-1) / 3, rng.random((3, 70)) < 0.2
    expected = np.maximum(values, 0) * ~barred
    np.put_along_axis(expected, np.argsort(-expected, axis=1, kind="stable")[:, n:], 0, axis=1)
    np.testing.assert_array_equal(
        dense(SparseScores.of(pairs_of(values)).largest(n, pairs_of(barred))), expected
    )


@given(GENERATORS)
def test_products(rng):
    left, right, wanted = sparse(rng, 3, 6), sparse(rng, 6, 5, low=-3), rng.random((3, 5)) < 0.5
    product = SparseScores.of(pairs_of(left)).times(pairs_of(right))
    np.testing.assert_allclose(dense(product), left @ right, atol=1e-10)
    found = np.empty(wanted.sum(), "f4")
    neighbours.cell_products(left, pairs_of(right.T).compressed(), pairs_of(wanted).compressed(), found)
    np.testing.assert_allclose(found, (left @ right)[wanted])

    table, vectors, out = sparse(rng, 7, 7), rng.random((7, 32), "f4"), np.ones((7, 32), "f4")
    neighbours.add_both_ways(pairs_of(table).compressed(), 0.5, vectors, out)
    np.testing.assert_allclose(out, 1 + 0.5 * (table + table.T) @ vectors, rtol=1e-5)


@given(GENERATORS, st.booleans(), st.integers(4, 6))
def test_a_table_moves_to_another_catalogue(rng, keeps_order, n_kept):
    table, kept = sparse(rng, 6, 6), rng.permutation(6)[:n_kept]
    rows = np.insert(np.sort(kept) if keeps_order else kept, rng.integers(n_kept + 1, size=2), -1)
    found = moved(pairs_of(table), rows)
    assert (np.diff(found.cells(len(rows))) > 0).all()
    np.testing.assert_array_equal(dense(found), np.pad(table, (0, 1))[rows][:, rows])


@given(GENERATORS)
def test_a_table_takes_new_rows_and_columns(rng):
    table, rows, columns, items = sparse(rng, 8, 8), sparse(rng, 2, 8), sparse(rng, 2, 8), np.array([2, 7])
    found = patched(pairs_of(table), items, pairs_of(rows), pairs_of(columns))
    table[:, items] = np.where(columns.T, columns.T, table[:, items])
    table[items] = rows
    assert (np.diff(found.cells(8)) > 0).all()
    np.testing.assert_array_equal(dense(found), table)


@given(GENERATORS, st.sampled_from([0, 5, 5000]), st.sampled_from([3, 2**62]))
def test_sorts(rng, length, high):
    groups, keys = rng.integers(high, size=length), rng.integers(3, size=(2, length))
    np.testing.assert_array_equal(stable_order(groups), np.argsort(groups, kind="stable"))
    np.testing.assert_array_equal(lexsort_in_groups(keys, groups), np.lexsort([*keys, groups]))


@given(GENERATORS)
def test_ranks_in_a_weighted_sample(rng):
    rows, scores, weights = np.sort(rng.integers(4, size=20)), rng.standard_normal(20), rng.random(20)
    is_above = (rows == rows[:, None]) & (scores > scores[:, None])
    np.testing.assert_allclose(sampled_ranks(scores, rows, weights), is_above @ weights, atol=1e-9)


def test_labels_are_drawn_by_their_items_shares():
    rows, labels = np.tile([0, 1, -1], 10**4), np.full(3 * 10**4, 9, "u2")
    cumulative = np.cumsum([0, 0.2, 0.3, 0.4, 1.0])
    draw_from_shares(rows, np.array([0, 3, 4]), np.uint16([5, 1, 2, 0]), cumulative, 0, labels)
    found = [np.bincount(labels[start::3], minlength=10) / 10**4 for start in range(3)]
    expected = [[0, 0.3, 0.4, 0, 0, 0.2, 0, 0, 0, 0.1], np.eye(10)[0], np.eye(10)[9]]
    np.testing.assert_allclose(found, expected, atol=0.015)
