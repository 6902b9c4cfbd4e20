"""Sparse tables of items by items, as the catalogue and the log change under them."""

from typing import NamedTuple

import numpy as np

from tallyrec.data.pairs import Pairs, pairs_at
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.numerics.neighbours import overlay


class ItemChanges(NamedTuple):
    """How the items differ from those of an earlier fit."""

    rows: np.ndarray  # each item's index in that fit, or -1
    young: np.ndarray  # ascending: the items of which what was learned no longer holds


def moved(table: Pairs, item_rows: np.ndarray) -> Pairs:
    """The table in another catalogue. ``item_rows`` gives each of its items' index in the table, or -1."""
    places = np.full(table.n_items, -1, np.int32)
    is_old = item_rows >= 0
    places[item_rows[is_old]] = np.flatnonzero(is_old)
    if np.array_equal(places, np.arange(len(item_rows))):
        return table
    table = Pairs(table.indptr, places[table.indices], table.values, len(item_rows))
    if places.min() < 0:
        table = table.where(table.indices >= 0)
    if (np.diff(item_rows[is_old]) < 0).any():
        return SparseScores.of(table.take_or_empty(item_rows)).to_pairs()
    lengths = np.where(is_old, table.user_degrees()[item_rows], 0)
    if lengths.sum() < table.n_pairs:
        return table.take_or_empty(item_rows)
    return Pairs(np.append(0, np.cumsum(lengths)), table.indices, table.values, table.n_items)


def patched(table: Pairs, items: np.ndarray, rows: Pairs, columns: Pairs | None = None) -> Pairs:
    """The table with new ``rows`` for some ascending items, and with their ``columns`` set in the others'.

    Both have a row for each of the ``items``.
    """
    n_items = table.n_items
    cells, values = items[rows.pair_users()].astype(np.int64) * n_items + rows.indices, rows.values
    if columns is not None:
        columns = columns.where(~np.isin(columns.indices, items))
        cells = np.append(cells, columns.indices.astype(np.int64) * n_items + items[columns.pair_users()])
        values = np.append(values, columns.values)
    order = np.argsort(cells)
    patch = pairs_at(cells[order], table.shape, values[order])
    is_replaced = np.zeros(n_items, bool)
    is_replaced[items] = True
    out = SparseScores.with_room(n_items, table.n_pairs + patch.n_pairs, n_items)
    overlay(table.compressed(), patch.compressed(), is_replaced, out.compressed())
    return Pairs(*out.trimmed())
