"""What callers bring to a query: histories of people outside the model, and lists of candidates."""

import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import NamedTuple, cast

import numpy as np

from tallyrec.data.actions import UNTYPED, meaning_of
from tallyrec.data.dataset import Dataset, latest_time
from tallyrec.data.event_rows import BASKET, EVENT_TYPE, EventColumn
from tallyrec.data.event_weights import type_key
from tallyrec.data.events import MAX_VALUE, Events, places_in, sum_pairs
from tallyrec.data.goals import synonym, undoings
from tallyrec.data.id_text import id_text
from tallyrec.data.liking import AS_COUNTS, Liking
from tallyrec.data.pairs import Pairs
from tallyrec.data.returns import settled
from tallyrec.data.vocabulary import Ids, Vocabulary, text_array
from tallyrec.errors import DataError
from tallyrec.io.databases.address import is_database_text
from tallyrec.io.event_types import type_weights
from tallyrec.io.inputs import DataLike, as_interactions
from tallyrec.io.interactions import Interactions
from tallyrec.io.reading import read, read_history
from tallyrec.io.roles import NEWCOMER
from tallyrec.io.times import parse_times
from tallyrec.io.types import Frame
from tallyrec.messages import counted, listed, shown
from tallyrec.query.arguments import CandidatesLike, HistoryLike
from tallyrec.query.ids import find, id_list, refuse_file
from tallyrec.query.notes import Notes

_RECORD_KEYS = ("item", "count", "rating", "time", "event")


class Histories(NamedTuple):
    """A row for each of ``users``, with the items numbered as in a model."""

    users: np.ndarray
    pairs: Pairs  # the liked ones, with strengths as values
    events: Events | None = None  # the timed rows behind the pairs
    disliked: Pairs | None = None  # None if there are none
    has_times: bool = True  # or else the events' times only give their order
    unknown: Events | None = None  # the rows of items that the model lacks, with 0 for a missing time
    are_carts: bool = False  # whether the ``users`` are the ids of baskets, and no users of the model
    undone: Events | None = None  # the rows that undo others, such as dislikes

    @property
    def is_nameless(self) -> bool:
        """Whether this is one history that came without a user."""
        return self.users.tolist() == [NEWCOMER]

    def n_seen(self) -> np.ndarray:
        """Each user's number of items, liked or not."""
        degrees = self.pairs.user_degrees()
        return degrees if self.disliked is None else degrees + self.disliked.user_degrees()


def histories_of(
    given: HistoryLike, data: Dataset, notes: Notes, liking: Liking = AS_COUNTS, as_visits: bool = False
) -> Histories:
    """One history or several, lined up with a model's ``data`` and read with its ``liking``.

    Times are kept only if the data has events. With ``as_visits``, a list without times keeps its order, and
    each basket of a table without users is a history of its own.
    """
    histories = _read(given, data, notes, liking, as_visits)
    return histories._replace(events=_with_known_types(histories.events, data, notes))


def _with_known_types(events: Events | None, data: Dataset, notes: Notes) -> Events | None:
    """Events in which a type that the model's log lacks has the name of its synonym there, if it has one."""
    if (
        events is None
        or data.events is None
        or not all(EVENT_TYPE in each.columns for each in (events, data.events))
    ):
        return events
    column, known = events.columns[EVENT_TYPE], data.events.columns[EVENT_TYPE].vocabulary.texts().tolist()
    names = {
        name: name if name in (*known, UNTYPED) else synonym(name, known)
        for name in column.vocabulary.texts().tolist()
    }
    if unknown := [name for name, found in names.items() if found is None and not meaning_of(name).undoes]:
        notes.notices.append(
            f"The model's log has no event of the type {listed(unknown, 5)}. It has {listed(known)}."
        )
    vocabulary, places = Vocabulary.encode([found or name for name, found in names.items()])
    renamed = EventColumn(vocabulary, places[column.indices], column.source)
    return replace(events, columns={**events.columns, EVENT_TYPE: renamed})


def _read(given: HistoryLike, data: Dataset, notes: Notes, liking: Liking, as_visits: bool) -> Histories:
    with_times = data.events is not None or liking.scale is not None  # the later of two ratings counts
    is_database = is_database_text(given) and not data.items.has(str(given))
    if isinstance(given, str) and not is_database:
        refuse_file(data.items, given, "To read a history from it, pass it as a pathlib.Path.")
    elif is_database or isinstance(given, os.PathLike) or hasattr(given, "columns"):
        table = cast(os.PathLike[str] | Frame, given)
        given = read_history(table, data, with_times=with_times, now=latest_time(data), is_id=data.items.has)
    if isinstance(given, Dataset) and given.events and given.source and given.source.is_list:
        given = given.items.ids[given.events.items[np.argsort(given.events.times)]].tolist()
    if isinstance(given, Dataset) or hasattr(given, "tocoo"):
        log: Dataset = liking.with_values(as_interactions(cast(DataLike, given)), data.items)
        column = _column_of_carts(log) if as_visits else None
        log = log if column is None else _by_basket(log)
        histories = _by_liking(_of_log(log, data.items, notes, with_times), liking, data)
        are_carts = column not in (None, data.reading.columns.get("user"))
        return histories._replace(are_carts=are_carts, undone=undoings(log, data))
    times = None
    records: list[Mapping[str, object]] = []
    if isinstance(given, Mapping):
        ids = id_list(list(given))
        values = np.array([_checked_value(item, value, liking) for item, value in given.items()], np.float32)
    elif hasattr(given, "items") and hasattr(given, "index"):
        raise DataError("A Series could hold items or counts. Pass its tolist() or its to_dict().")
    else:
        ids = id_list([] if given is None else cast(Ids, given))
        values = np.full(len(ids), np.nan, np.float32)
        if ids.dtype == object and any(isinstance(entry, list | tuple | set) for entry in ids):
            raise DataError("Give one list of items. For several lists, give a table of users and items.")
        if ids.dtype == object and any(isinstance(entry, Mapping) for entry in ids):
            records = [_checked_record(entry) for entry in ids]
            ids = id_list(cast(Ids, [record["item"] for record in records]))
            values[:] = [_record_value(record, liking) for record in records]
            times = _record_times(records, latest_time(data) or 0.0) if with_times else None
    rows = np.zeros(len(ids), np.int32)
    columns = history_indices(data.items, ids, notes)
    values = liking.held(columns, values)
    if any(record.get("event") is not None for record in records):
        moments = np.full(len(ids), latest_time(data) or 0.0) if times is None else times
        typed = _typed(Events(rows, columns.astype(np.int32), values, moments), records, data)
        if times is None:  # a millisecond apart, which keeps their order
            typed = replace(typed, times=moments + (np.arange(len(ids)) - len(ids) + 1) / 1000)
        undone = typed.where((typed.values < 0) & (columns >= 0)) or None
        histories = _lined_up(text_array([NEWCOMER]), settled(typed)[0], data.items, True)
        return _by_liking(histories, liking, data)._replace(
            undone=undone, has_times=times is not None or not as_visits
        )

    def lined_up(moments: np.ndarray | None) -> Histories:
        events = Events(rows, columns, values, np.zeros(len(ids)) if moments is None else moments)
        return _lined_up(text_array([NEWCOMER]), events, data.items, moments is not None)

    if times is None and as_visits:
        return _by_liking(lined_up(np.arange(len(ids), dtype=float)), liking, data)._replace(has_times=False)
    if times is None and liking.scale is not None:  # as events of one moment, two ratings are not summed
        return _by_liking(lined_up(np.zeros(len(ids))), liking, data)._replace(events=None)
    return _by_liking(lined_up(times), liking, data)


def candidates_of(given: CandidatesLike, items: Vocabulary, notes: Notes) -> Histories:
    """Each user's candidates, lined up with a model's ``items``."""
    if isinstance(given, Mapping):
        for ids in given.values():
            refuse_file(items, ids)
        lists = [id_list(ids) for ids in given.values()]
        users, rows = Vocabulary.encode(list(given))
        if (rows < 0).any():
            raise DataError("A user id among the candidates is missing.")
        rows = np.repeat(rows, [len(ids) for ids in lists])
        ids = id_list([id_ for ids in lists for id_ in ids])
        entries = Events(rows, history_indices(items, ids, notes), np.ones(len(ids)), np.zeros(len(ids)))
        return _lined_up(users.ids, entries, items, False)
    if isinstance(given, str | os.PathLike):
        given = read(given, value="none", time="none", event="none")
    elif hasattr(given, "columns"):
        given = Interactions.from_frame(cast(Frame, given), value="none", time="none", event="none")
    return _of_log(as_interactions(given), items, notes)


def _column_of_carts(log: Dataset) -> str | None:
    """The name of a log's column of baskets, if no other column names users."""
    columns = log.reading.columns
    has_baskets = BASKET in columns and log.rows is not None and BASKET in log.rows.columns
    return columns[BASKET] if has_baskets and columns.get("user") in (None, columns[BASKET]) else None


def _by_basket(log: Dataset) -> Dataset:
    """The log with its baskets as users."""
    assert log.rows is not None
    baskets = log.rows.columns[BASKET].compacted()
    values = log.events.values if log.events else log.pairs.values[places_in(log.pairs, log.rows)]
    pairs = sum_pairs(baskets.indices, log.rows.items, values, (len(baskets.vocabulary), log.n_items))
    events = log.events and replace(log.events, users=baskets.indices)
    return Dataset(baskets.vocabulary, log.items, pairs, events=events)


def _of_log(log: Dataset, items: Vocabulary, notes: Notes, with_times: bool = False) -> Histories:
    pairs = log.pairs
    events = log.events if with_times else None
    if log.items is items:
        return Histories(log.users.ids, pairs, events)
    columns = history_indices(items, log.items.ids, notes)
    rows = events or Events(pairs.pair_users(), pairs.indices, pairs.values, np.zeros(pairs.n_pairs))
    rows = replace(rows.with_only([EVENT_TYPE]), items=columns[rows.items])
    return _lined_up(log.users.ids, rows, items, events is not None)


def _by_liking(histories: Histories, liking: Liking, data: Dataset) -> Histories:
    pairs, events, disliked = liking.of_rows(histories.pairs, histories.events)
    return Histories(
        histories.users,
        pairs,
        None if data.events is None else events,
        disliked,
        events is not None,
        histories.unknown,
    )


def history_indices(items: Vocabulary, ids: np.ndarray, notes: Notes) -> np.ndarray:
    """The index of each of a history's items, or -1 for one that the model lacks, which is noted."""
    indices = find(items, ids)
    if unknown := list(dict.fromkeys(map(id_text, ids[indices < 0]))):
        notes.unknown_in_histories += unknown
        count = counted(len(unknown), "item")
        notes.notices.append(f"Left out {count} that the model does not have: {listed(unknown, 5)}.")
    return indices


def _lined_up(user_ids: np.ndarray, rows: Events, items: Vocabulary, has_times: bool) -> Histories:
    """Sum the rows of known items. Their users and items are places in ``user_ids`` and ``items``, or -1."""
    rows = replace(rows, items=rows.items.astype(np.int32))
    kept = rows.where((rows.items >= 0) & (rows.values > 0))
    pairs = sum_pairs(kept.users, kept.items, kept.values, (len(user_ids), len(items)))
    unknown = rows.where(rows.items < 0) if rows.items.min(initial=0) < 0 else None
    return Histories(user_ids, pairs, kept if has_times else None, unknown=unknown)


def _typed(events: Events, records: list[Mapping[str, object]], data: Dataset) -> Events:
    """The events with the records' types, and with their weights. One that undoes has a negative value."""
    names, indices = Vocabulary.encode([type_key(record.get("event")) or UNTYPED for record in records])
    weights = type_weights(names, data.event_weights)
    weights[names.texts() == UNTYPED] = 1
    if np.isnan(weights).any():
        raise DataError(
            f"The model has no weight for the event type {listed(names.ids[np.isnan(weights)].tolist(), 5)}. "
            f"It has {listed(list(data.event_weights or ()))}."
        )
    column = EventColumn(names, indices, EVENT_TYPE)
    return replace(
        events, values=(events.values * weights[indices]).astype(np.float32), columns={EVENT_TYPE: column}
    )


def _checked_record(entry: object) -> Mapping[str, object]:
    """An entry of a list of records, among which a bare id stands for one too."""
    if not isinstance(entry, Mapping):
        return {"item": entry}
    if "item" not in entry or any(key not in _RECORD_KEYS for key in entry):
        raise DataError(
            f"A history's record takes item, and perhaps count, rating, time and event, "
            f"not {listed(list(entry))}."
        )
    return entry


def _record_times(records: list[Mapping[str, object]], now: float) -> np.ndarray | None:
    """Each record's time, with ``now`` for one that has none. None if none has."""
    timed = [place for place, record in enumerate(records) if record.get("time") is not None]
    if not timed:
        return None
    times = np.full(len(records), now, np.float64)
    times[timed] = parse_times([id_text(records[place]["time"]) for place in timed], "ymd", "The history")
    if np.isnan(times).any():
        record = records[int(np.isnan(times).argmax())]
        raise DataError(
            f"The time of item {shown(record['item'])} must be a date such as 2024-01-31, with or without a "
            f"time of day, or seconds since 1970, not {shown(record['time'])}."
        )
    return times


def _record_value(record: Mapping[str, object], liking: Liking) -> float:
    """A record's rating or count, or NaN if it has neither."""
    key = "count" if record.get("rating") is None else "rating"
    if key == "rating" and liking.scale is None:
        raise DataError(
            f"Item {shown(record['item'])} has a rating, and the model was not fitted to ratings. "
            "Give only the items that the user liked."
        )
    return np.nan if record.get(key) is None else _checked_value(record["item"], record[key], liking)


def _checked_value(item: object, value: object, liking: Liking) -> float:
    noun, least = ("count", 0.0) if liking.scale is None else ("rating", -MAX_VALUE)
    if not isinstance(value, Real) or value < least or not value <= MAX_VALUE:
        raise DataError(
            f"The {noun} of item {shown(item)} must be a number from {least:g} to {MAX_VALUE:g}, "
            f"not {shown(value)}."
        )
    return float(value)
