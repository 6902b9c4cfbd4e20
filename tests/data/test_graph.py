"""Edges become one symmetric matrix, which every split keeps symmetric."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.graphs import edge_frame, edges_of

import tallyrec
from tallyrec.data.pairs import Pairs
from tallyrec.training.validation import validation_split

NODES = st.integers(0, 4)
ROWS = st.lists(st.tuples(NODES, NODES, st.integers(1, 3), st.integers(1, 2)), max_size=30)


@given(ROWS, st.booleans())
def test_rows_add_up_in_one_direction_and_restate_the_other(rows, timed):
    rows = [*rows, (0, 1, 1, 1)]
    sums = Counter()
    for a, b, weight, day in rows:
        sums[a, b, day * timed] += weight
    expected = Counter()
    for a, b, day in {(min(a, b), max(a, b), day) for a, b, day in sums if a != b}:
        expected[a, b] += max(sums[a, b, day], sums[b, a, day])
    frame = pd.DataFrame(rows, columns=["source", "target", "weight", "time"])
    frame["time"] = 1.7e9 + 86400 * frame["time"]
    graph = tallyrec.Interactions.from_edges(frame, time=None if timed else "none")
    assert edges_of(graph) == expected
    assert (graph.source.rows, graph.source.used) == (len(rows), len(expected))
    assert not timed or graph.events.values.sum() == 2 * expected.total()


@given(st.lists(st.tuples(st.lists(st.booleans(), min_size=4, max_size=4), st.integers(-1, 3)), min_size=1))
def test_own_nodes_are_added_once_and_in_order(rows):
    dense = 3.0 * np.array([row for row, _ in rows])
    pairs = Pairs.from_triples(*np.nonzero(dense), dense[dense > 0], dense.shape)
    joined = pairs.with_items(np.array([node for _, node in rows])).to_scipy()
    for row, (_, node) in zip(dense, rows, strict=True):
        if node >= 0:
            row[node] = row.max() or 1
    assert joined.has_canonical_format
    assert np.array_equal(joined.toarray(), dense)


@pytest.mark.parametrize("by", ["random", "time", "user"])
def test_a_split_keeps_both_directions_together(by):
    graph = tallyrec.Interactions.from_edges(edge_frame(timed=True))
    sides = tallyrec.split(graph, by=by)
    train, test = map(edges_of, sides)
    assert train | test == edges_of(graph) and not train.keys() & test.keys()
    assert all(len(side.events) == side.n_pairs for side in sides)
    assert by != "random" or len(test) == round(0.2 * graph.n_pairs / 2)
    assert by != "user" or sides[0].n_users == 32


def test_what_a_graph_cannot_be_split_by_is_refused():
    with pytest.raises(tallyrec.DataError, match="whole nodes"):
        tallyrec.split(tallyrec.Interactions.from_edges(edge_frame()), by="item")
    one_edge = tallyrec.Interactions.from_edges(edge_frame()[:1])
    with pytest.raises(tallyrec.DataError, match="1 edge"):
        tallyrec.split(one_edge)
    with pytest.raises(tallyrec.DataError, match="Every edge"):
        tallyrec.split(one_edge, by="user")


def test_validation_edges_go_both_ways_however_the_nodes_are_shared_out():
    graph = tallyrec.Interactions.from_edges(edge_frame())
    pairs, split = graph.pairs, validation_split(graph, 1, 0.3, key=5)
    marks = split.held_out(pairs, np.arange(40))
    held = pairs.where(marks).to_scipy().toarray()
    assert np.array_equal(held, held.T) and 0.2 < marks.mean() < 0.4
    parts = [split.held_out(pairs.block(*span), np.arange(*span)) for span in [(0, 7), (7, 40)]]
    assert np.array_equal(np.concatenate(parts), marks)
