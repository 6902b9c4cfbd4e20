"""Undirected graphs, held as data whose users and items are the same nodes.

A graph's ``pairs`` are a symmetric matrix with no diagonal, and its ``events`` hold both directions too.
"""

from dataclasses import replace

import numpy as np

from tallyrec.data.dataset import Dataset, DatasetT, with_ids
from tallyrec.data.event_rows import run_starts
from tallyrec.data.events import Events, check_sums, sum_pairs
from tallyrec.data.pairs import Pairs
from tallyrec.data.renumbering import Renumbering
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
    nodes = data.users.union(data.items)
    directed = with_ids(data, Renumbering.between(data.users, nodes), Renumbering.between(data.items, nodes))
    events = directed.events
    if events is None:
        matrix = directed.pairs.where(directed.pairs.pair_users() != directed.pairs.indices).to_scipy()
        pairs = Pairs.from_scipy(matrix.maximum(matrix.T))
    else:
        events = _undirected(events.where(events.users != events.items))
        pairs = sum_pairs(events.users, events.items, events.values, directed.pairs.shape)
    if pairs.n_pairs == 0:
        raise DataError("The data holds no edge between two different nodes.")
    check_sums(pairs, nodes.ids, nodes.ids, data.source.origin if data.source else "The graph")
    return replace(directed, pairs=pairs, events=events, is_graph=True)


def refuse_graph_for(old: Dataset, new: Dataset) -> None:
    """Refuse to add a graph to data of users and items."""
    if new.is_graph and not old.is_graph:
        raise DataError("The new data is a graph, and the model was not fitted on one.")


def _undirected(events: Events) -> Events:
    """One event for each edge and instant, followed by its reverse, in the order of the first rows."""
    if not events:
        return events
    low = np.minimum(events.users, events.items)
    high = np.maximum(events.users, events.items)
    order = lexsort((events.times, high, low))
    starts = np.flatnonzero(run_starts(low[order], high[order], events.times[order]))
    values = events.values[order].astype(np.float64)
    is_upward = (events.users == low)[order]
    counts = np.maximum(*(np.add.reduceat(values * way, starts) for way in (is_upward, ~is_upward)))
    as_read = np.argsort(order[starts])
    rows = order[starts][as_read]
    ends = np.column_stack([low[rows], high[rows]])
    return Events(
        ends.ravel(),
        ends[:, ::-1].ravel(),
        np.repeat(counts[as_read].astype(np.float32), 2),
        np.repeat(events.times[rows], 2),
    )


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
