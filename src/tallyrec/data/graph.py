"""Undirected graphs, held as data whose users and items are the same nodes.

A graph's ``pairs`` are a symmetric matrix with no diagonal, and its ``events`` hold both directions too.
"""

from dataclasses import replace

import numpy as np

from tallyrec.data.dataset import Dataset, DatasetT, with_ids, with_rows
from tallyrec.data.event_rows import run_starts
from tallyrec.data.events import Events, check_sums
from tallyrec.data.pairs import Pairs
from tallyrec.data.raw_rows import RawRows
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.signed_rows import signed_rows, with_signed_rows
from tallyrec.errors import DataError
from tallyrec.numerics.sorting import lexsort


def as_graph(data: DatasetT) -> DatasetT:
    """The graph with an edge for each of the data's pairs, except those of a node with itself.

    Rows in one direction add up, as in any log. Rows in the other direction restate them, so the edge takes
    the larger of the two sums. With times, that holds for each instant, and the instants add up.
    """
    if data.is_graph:
        return data
    if name := next(iter(data.event_columns), None):
        raise DataError(f"The edges of a graph take no {name}s. Read them without.")
    if data.events is None and data.returned is None:
        nodes = data.users.union(data.items)
        graph = with_ids(data, Renumbering.between(data.users, nodes), Renumbering.between(data.items, nodes))
        matrix = graph.pairs.where(graph.pairs.pair_users() != graph.pairs.indices).to_scipy()
        graph = replace(graph, pairs=Pairs.from_scipy(matrix.maximum(matrix.T)))
    else:
        raw = signed_rows(data)
        nodes = raw.users.union(raw.items)
        graph = with_signed_rows(data, RawRows(nodes, nodes, _undirected(raw.among(nodes, nodes))))
        graph = with_rows(graph, None) if data.events is None else graph
    if graph.n_pairs == 0 and graph.returned is None:
        raise DataError("The data holds no edge between two different nodes.")
    check_sums(
        graph.pairs, graph.users.ids, graph.users.ids, data.source.origin if data.source else "The graph"
    )
    return replace(graph, items=graph.users, is_graph=True)


def refuse_graph_for(old: Dataset, new: Dataset) -> None:
    """Refuse to add a graph to data of users and items."""
    if new.is_graph and not old.is_graph:
        raise DataError("The new data is a graph, and the model was not fitted on one.")


def _undirected(rows: Events) -> Events:
    """For each edge and instant, the rows of the direction with the larger sum, each followed by its reverse.

    Rows that undo an edge are taken apart from those that add to it. Loops go, and the order stays.
    """
    rows = rows.where(rows.users != rows.items)
    if not rows:
        return rows
    keys = [
        rows.values < 0,
        rows.times,
        np.maximum(rows.users, rows.items),
        np.minimum(rows.users, rows.items),
    ]
    order = lexsort(keys)
    instants = np.empty(len(rows), np.int64)
    instants[order] = np.cumsum(run_starts(*(key[order] for key in keys)))
    is_upward = rows.users < rows.items
    upward, downward = (np.bincount(instants, np.abs(rows.values) * way) for way in (is_upward, ~is_upward))
    stays = np.flatnonzero(is_upward == (upward >= downward)[instants])
    ends = np.sort(np.column_stack([rows.users[stays], rows.items[stays]]))
    return replace(rows.where(np.repeat(stays, 2)), users=ends.ravel(), items=ends[:, ::-1].ravel())


def both_ways(pairs: Pairs, marks: np.ndarray) -> np.ndarray:
    """A mark for each of a graph's pairs, from one for each edge in the order of the upper triangle."""
    upper = np.zeros(pairs.n_pairs, bool)
    upper[pairs.pair_users() < pairs.indices] = marks
    reverse_places = np.argsort(pairs.indices, kind="stable")
    return np.asarray(upper | upper[reverse_places])


def is_undirected(data: Dataset) -> bool:
    """Whether the ids and the places of the pairs are those of a graph."""
    pairs = data.pairs
    if data.users != data.items:
        return False
    reverse_places = np.argsort(pairs.indices, kind="stable")
    sources = pairs.pair_users()
    is_symmetric = np.array_equal(pairs.indices[reverse_places], sources) and np.array_equal(
        sources[reverse_places], pairs.indices
    )
    return is_symmetric and not (sources == pairs.indices).any()
