"""A data set's events, or its untimed rows, as a file holds them."""

import numpy as np

from tallyrec.data.event_rows import EventColumn, EventRows
from tallyrec.data.events import MAX_VALUE, Events, sum_pairs
from tallyrec.data.pairs import Pairs
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.storage.arrays import Arrays, State, checked, prefixed, unprefixed

_MAX_SECONDS = 1e15  # beyond any time that a reader gives


def rows_state(rows: EventRows) -> State:
    """The rows, with each named column under its name."""
    arrays = rows.arrays()
    for name, column in rows.columns.items():
        arrays |= prefixed(f"columns.{name}", column_arrays(column))
    sources = {name: column.source for name, column in rows.columns.items()}
    return State({"timed": isinstance(rows, Events), "columns": sources}, arrays)


def column_arrays(column: EventColumn) -> Arrays:
    """A column's ids, and each row's index among them."""
    return {"indices": column.indices} | prefixed("ids", column.vocabulary.to_arrays())


def checked_rows(state: State, pairs: Pairs) -> EventRows:
    """Undo `rows_state`. The rows must be those of exactly these ``pairs``."""
    arrays = state.arrays
    users = checked(arrays, "users", np.int32, (None,), high=pairs.n_users - 1)
    items = checked(arrays, "items", np.int32, users.shape, high=pairs.n_items - 1)
    summed = sum_pairs(users, items, np.ones(len(users), np.float32), pairs.shape)
    if not (np.array_equal(summed.indptr, pairs.indptr) and np.array_equal(summed.indices, pairs.indices)):
        raise ValueError("the events are not those of the pairs")
    saved = state.child("columns")
    columns = {name: _checked_column(saved, name, len(users)) for name in saved.header}
    if not state.entry("timed", bool):
        return EventRows(users, items, columns=columns)
    values = checked(arrays, "values", np.float32, users.shape, low=1e-45, high=MAX_VALUE)
    times = checked(arrays, "times", np.float64, users.shape, low=-_MAX_SECONDS, high=_MAX_SECONDS)
    return Events(users, items, values, times, columns=columns)


def _checked_column(columns: State, name: str, n_rows: int) -> EventColumn:
    vocabulary = Vocabulary.from_arrays(unprefixed(f"{name}.ids", columns.arrays))
    indices = checked(columns.arrays, f"{name}.indices", np.int32, (n_rows,), high=len(vocabulary) - 1)
    return EventColumn(vocabulary, indices, columns.entry(name, str))
