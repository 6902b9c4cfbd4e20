"""A data set as a model file holds it, and its digest for a checkpoint."""

from dataclasses import replace

import numpy as np

from tallyrec.data.dataset import Dataset, latest_time
from tallyrec.data.event_rows import EventColumn, EventRows
from tallyrec.data.event_weights import EventWeights
from tallyrec.data.events import MAX_VALUE, Events, sum_pairs
from tallyrec.data.graph import is_undirected
from tallyrec.data.pairs import Pairs
from tallyrec.data.raw_rows import RawRows
from tallyrec.data.reading import Reading
from tallyrec.data.recent import RecentEvents
from tallyrec.data.vocabulary import Vocabulary, pack_text
from tallyrec.errors import SettingsError
from tallyrec.numerics.sorting import lexsort
from tallyrec.storage.archive import digest
from tallyrec.storage.arrays import Arrays, State, checked, checked_pairs, pairs_arrays, prefixed, unprefixed
from tallyrec.storage.removed import checked_removed, removed_arrays
from tallyrec.storage.tables import checked_table, features_state, table_state

_UNWEIGHTED = "pairs.unweighted"
_MAX_SECONDS = 1e15  # beyond any time that a reader gives


def dataset_state(data: Dataset) -> State:
    """All of the data but its `Source`."""
    weights = data.event_weights
    header = {
        "latest_time": latest_time(data),
        "event_types": None if weights is None else {"column": weights.column, "weights": dict(weights)},
        "reading": data.reading.to_header(),
        "graph": data.is_graph,
        "events": None,
        "recent": None,
        "returned": None,
        "guests": None,
        "untimed_updates": None,
    }
    arrays = prefixed("users", data.users.to_arrays()) | prefixed("items", data.items.to_arrays())
    arrays |= pairs_arrays("pairs", data.pairs) | removed_arrays(data.removed)
    if data.unweighted is not None:
        arrays[_UNWEIGHTED] = data.unweighted.values
    state = State(header, arrays).with_child("user_table", table_state(data.user_table))
    state = state.with_child("item_table", table_state(data.item_table))
    if data.recent is not None:
        recent = _rows_state(_in_order(data.recent.events))
        state = state.with_child("recent", recent.with_entries(since=data.recent.since))
    for name in ("returned", "guests", "untimed_updates"):
        if (raw := getattr(data, name)) is not None:
            state = state.with_child(name, _raw_rows_state(raw))
    return state if data.rows is None else state.with_child("events", _rows_state(data.rows))


def checked_dataset(state: State) -> Dataset:
    """Undo `dataset_state`."""
    arrays = state.arrays
    users = Vocabulary.from_arrays(unprefixed("users", arrays))
    items = Vocabulary.from_arrays(unprefixed("items", arrays))
    pairs = checked_pairs(arrays, "pairs", (len(users), len(items)))
    rows = None if state.header["events"] is None else _checked_rows(state.child("events"), pairs)
    events = rows if isinstance(rows, Events) else None
    last_time = None if state.header["latest_time"] is None else state.number("latest_time")
    recent = None if state.header["recent"] is None else _checked_recent(state.child("recent"), pairs)
    if (events or recent) if last_time is None else not abs(last_time) <= _MAX_SECONDS:
        raise ValueError("latest_time is not a time")
    unweighted = None
    if _UNWEIGHTED in arrays:
        unweighted = pairs.with_values(checked(arrays, _UNWEIGHTED, "float32", (pairs.n_pairs,), low=1e-45))
    data = Dataset(
        users,
        items,
        pairs,
        user_table=checked_table(state.child("user_table"), users, "user"),
        item_table=checked_table(state.child("item_table"), items, "item"),
        events=events,
        untimed_rows=rows if events is None else None,
        last_time=last_time,
        reading=Reading.from_header(state.entry("reading", dict), _checked_weights(state)),
        returned=_checked_raw_rows(state, "returned"),
        guests=_checked_raw_rows(state, "guests"),
        removed=checked_removed(arrays),
        untimed_updates=_checked_raw_rows(state, "untimed_updates"),
        recent=recent,
        unweighted=unweighted,
    )
    if not state.entry("graph", bool):
        return data
    if not is_undirected(data):
        raise ValueError("the pairs are not those of a graph")
    return replace(data, items=users, is_graph=True)


def dataset_digest(data: Dataset, bulk_hashes: list[str]) -> str:
    """A checksum of all that a fit learns from. Checkpoints hold it, so for the same data it never changes.

    ``bulk_hashes`` stand for the pairs and the events, which may lie in other processes.
    """
    checksums = list(bulk_hashes)
    for table in (data.user_table, data.item_table):
        if table.features is not None:
            state = features_state(table.features)
            checksums.append(digest(str(state.header), state.arrays))
    if data.is_graph:
        checksums.append("graph")
    if (rows := data.untimed_rows) is not None:
        for name, column in sorted(data.event_columns.items()):
            checksums.append(digest(f"{name}s", rows.arrays() | _column_arrays(column)))
    ids = prefixed("users", pack_text(data.users.texts())) | prefixed("items", pack_text(data.items.texts()))
    return digest(" ".join(checksums), ids)


def _checked_weights(state: State) -> EventWeights | None:
    if state.header["event_types"] is None:
        return None
    event_types = state.child("event_types")
    try:
        return EventWeights(event_types.entry("weights", dict), event_types.entry("column", str))
    except SettingsError:
        raise ValueError("an event type's weight is not valid") from None


def _rows_state(rows: EventRows) -> State:
    """The rows, with each named column under its name."""
    arrays = rows.arrays()
    for name, column in rows.columns.items():
        arrays |= prefixed(f"columns.{name}", _column_arrays(column))
    sources = {name: column.source for name, column in rows.columns.items()}
    return State({"timed": isinstance(rows, Events), "columns": sources}, arrays)


def _in_order(rows: Events) -> Events:
    """The rows in an order of their own, so that a file is the same however its log was divided."""
    return rows.where(lexsort((rows.values, rows.times, rows.users.astype(np.int64) << 31 | rows.items)))


def _column_arrays(column: EventColumn) -> Arrays:
    """A column's ids, and each row's index among them."""
    return {"indices": column.indices} | prefixed("ids", column.vocabulary.to_arrays())


def _checked_rows(state: State, pairs: Pairs) -> EventRows:
    """Undo `_rows_state`. The rows must be those of exactly these ``pairs``."""
    rows = _checked_untimed_rows(state, pairs.shape)
    summed = sum_pairs(rows.users, rows.items, np.ones(len(rows), np.float32), pairs.shape)
    if not (np.array_equal(summed.indptr, pairs.indptr) and np.array_equal(summed.indices, pairs.indices)):
        raise ValueError("the events are not those of the pairs")
    return _checked_events(state, rows) if state.entry("timed", bool) else rows


def _checked_recent(state: State, pairs: Pairs) -> RecentEvents:
    events = _checked_events(state, _checked_untimed_rows(state, pairs.shape))
    since = state.number("since")
    if not (-_MAX_SECONDS <= since < events.times.min(initial=_MAX_SECONDS)):
        raise ValueError("the recent events are not after the time that they are kept since")
    own_pairs = sum_pairs(events.users, events.items, events.values, pairs.shape)
    if not own_pairs.are_in(pairs).all():
        raise ValueError("the recent events are not among the pairs")
    return RecentEvents(events, since)


def _raw_rows_state(raw: RawRows) -> State:
    state = _rows_state(_in_order(raw.rows))
    ids = prefixed("user_ids", raw.users.to_arrays()) | prefixed("item_ids", raw.items.to_arrays())
    return State(state.header, state.arrays | ids)


def _checked_raw_rows(parent: State, name: str) -> RawRows | None:
    """Undo `_raw_rows_state`, for a child that may be absent."""
    if parent.header[name] is None:
        return None
    state = parent.child(name)
    users = Vocabulary.from_arrays(unprefixed("user_ids", state.arrays))
    items = Vocabulary.from_arrays(unprefixed("item_ids", state.arrays))
    rows = _checked_untimed_rows(state, (len(users), len(items)))
    return RawRows(users, items, _checked_events(state, rows, min_value=-MAX_VALUE))


def _checked_untimed_rows(state: State, shape: tuple[int, int]) -> EventRows:
    users = checked(state.arrays, "users", np.int32, (None,), high=shape[0] - 1)
    items = checked(state.arrays, "items", np.int32, users.shape, high=shape[1] - 1)
    saved = state.child("columns")
    columns = {name: _checked_column(saved, name, len(users)) for name in saved.header}
    return EventRows(users, items, columns=columns)


def _checked_events(state: State, rows: EventRows, min_value: float = 1e-45) -> Events:
    """The rows with their values and times."""
    shape = rows.users.shape
    values = checked(state.arrays, "values", np.float32, shape, low=min_value, high=MAX_VALUE)
    times = checked(state.arrays, "times", np.float64, shape, low=-_MAX_SECONDS, high=_MAX_SECONDS)
    return Events(rows.users, rows.items, values, times, columns=rows.columns)


def _checked_column(columns: State, name: str, n_rows: int) -> EventColumn:
    vocabulary = Vocabulary.from_arrays(unprefixed(f"{name}.ids", columns.arrays))
    indices = checked(columns.arrays, f"{name}.indices", np.int32, (n_rows,), high=len(vocabulary) - 1)
    return EventColumn(vocabulary, indices, columns.entry(name, str))
