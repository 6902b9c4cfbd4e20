"""Events as callers give them, checked and put into the one form that a store keeps."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import cache
from hashlib import blake2b
from numbers import Real
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from tallyrec.data.actions import UNTYPED
from tallyrec.data.dataset import Dataset
from tallyrec.data.event_rows import BASKET, EVENT_TYPE
from tallyrec.data.event_weights import type_key
from tallyrec.data.events import MAX_VALUE
from tallyrec.data.goals import Goal, synonym
from tallyrec.data.liking import has_values
from tallyrec.data.recent import LONG_AGO
from tallyrec.data.signed_rows import signed_rows
from tallyrec.data.traffic import MINUTE
from tallyrec.data.values import ValueKind, given_ratings
from tallyrec.data.vocabulary import Vocabulary, id_text, refuse_rounded
from tallyrec.errors import DataError, LimitError
from tallyrec.io.event_types import type_weights
from tallyrec.io.inputs import DataLike, as_more_of
from tallyrec.io.options import Layout
from tallyrec.io.sources.registry import open_table
from tallyrec.io.times import numeric_times, parse_times
from tallyrec.messages import listed, shown

EventsLike: TypeAlias = Iterable[Mapping[str, object]] | Mapping[str, object] | DataLike
"""Records, one record, or a log in any form that ``fit`` takes."""

MAX_TEXT_LENGTH = 500  # characters of an id or a type
MAX_SKEW = 5 * MINUTE  # by which a sender's clock may run ahead

_FIELDS = {
    **{name: name for name in ("user", "item", "value", "time", "event", "basket", "id", "list_id")},
    **dict.fromkeys(("count", "quantity", "rating"), "value"),
    **{"user_id": "user", "item_id": "item", "event_id": "id", "timestamp": "time", "session": "basket"},
}
_TEXTS = ("user", "item", "event", "basket", "id", "list_id")
_UNSTORABLE = re.compile("[\\0\\ud800-\\udfff]")
_MAX_SECONDS = 1e11  # larger numbers are in a smaller unit


class Event(NamedTuple):
    """The columns of a store's table of events, but for its numbering."""

    key: bytes  # the same for a retry
    user_id: str
    item_id: str
    value: float | None  # as it was given, and negative for a return
    time: float
    type: str | None
    basket: str | None
    list_id: str | None


def checked_events(
    given: EventsLike, data: Dataset, goal: Goal | None, now: float, wall: float
) -> list[Event]:
    """The events for a model's ``data``, or an error that names the first bad row. Guests' are left out.

    One without a time happens at the ``wall`` clock's time. One from the future happens at the log's ``now``.
    """
    fields = _FIELDS | {name: role for role, name in data.reading.columns.items() if role in _FIELDS}
    records = _records(given, data, fields)
    column = data.events.columns.get(EVENT_TYPE) if data.events else None
    known_types = [] if column is None else column.vocabulary.texts().tolist()
    spelled = cache(
        lambda name: (
            type_key(name)
            if type_key(name) in known_types
            else synonym(type_key(name), known_types) or type_key(name)
        )
    )
    has_weight = cache(lambda name: not np.isnan(type_weights(Vocabulary.of([name]), data.event_weights)[0]))
    events = []
    repeats: Counter[tuple[object, ...]] = Counter()
    for row, record in enumerate(records, 1):
        try:
            cells = _cells(record, fields)
            user, item, kind, basket, id_, list_id = (_text(name, cells.get(name)) for name in _TEXTS)
            if "user" not in cells or not item:
                raise DataError(f"it has no {'item' if 'user' in cells else 'user'}")
            if not user:
                continue
            if goal is not None and not kind:
                raise DataError(f"it has no field event, and the model must know which events are {goal}")
            kind = kind and spelled(kind)
            if kind and not has_weight(kind):
                raise DataError(
                    f"the model has no weight for the type {shown(kind)}, but for "
                    f"{listed(list(data.event_weights or ()))}"
                )
            value, time = _value(cells.get("value")), _time(cells.get("time"))
        except (DataError, LimitError) as error:
            raise type(error)(f"Event {row:,}: {error.finding}. None of the batch was added.") from None
        if id_:
            key = _digest("id", id_)
        elif time is None:
            key = os.urandom(16)
        else:  # as in an update, equal rows of one batch are several events, and of two batches one
            content = user, item, value, time, kind, basket
            repeats[content] += 1
            key = _digest(*content, repeats[content])
        time = wall if time is None else now if time > wall + MAX_SKEW else min(time, wall)
        events.append(Event(key, user, item, value, time, kind, basket, list_id))
    return events


def is_storable(text: str) -> bool:
    """Whether every database takes this text as an id."""
    return len(text) <= MAX_TEXT_LENGTH and _UNSTORABLE.search(text) is None


def _records(given: EventsLike, data: Dataset, fields: Mapping[str, str]) -> Sequence[object]:
    """A table with known columns or ids of events is taken row by row, and any other is read as a log."""
    if isinstance(given, Mapping):
        are_columns = any(isinstance(cell, list | tuple | np.ndarray) for cell in given.values())
        if not are_columns:
            return [given] if given else []
    if isinstance(given, Mapping) or hasattr(given, "columns"):
        if hasattr(given, "columns") and len(cast(Sequence[object], given)) == 0:
            return []
        with open_table(given, Layout(is_catalogue=isinstance(given, Mapping))) as table:
            roles = [fields.get(name) for name in table.names]
            if (all(roles) or {"id", "list_id"} & set(roles)) and {"user", "item"} <= set(roles):
                known = [(at, name) for at, name in enumerate(table.names) if name in fields]
                return [{name: row[at] for at, name in known} for row in table.rows()]
    elif isinstance(given, Iterable) and not isinstance(given, str) and not hasattr(given, "tocoo"):
        return list(given)
    return list(_of_log(as_more_of(data, cast(DataLike, given))))


def _of_log(log: Dataset) -> Iterator[dict[str, object]]:
    """A log's rows and returns, without the weights that reading gave them."""
    raw = signed_rows(log)
    rows = raw.rows
    values = given_ratings(rows.values) if log.value_kind is ValueKind.RATING else rows.values
    columns = {"user": raw.users.ids[rows.users], "item": raw.items.ids[rows.items]}
    for name in rows.columns.keys() & {EVENT_TYPE, BASKET}:
        texts = rows.columns[name].vocabulary.texts()
        columns[name] = np.where(texts == UNTYPED, "", texts)[rows.columns[name].indices]
    if (types := rows.columns.get(EVENT_TYPE)) is not None:
        values = (
            values
            / np.nan_to_num(np.abs(type_weights(types.vocabulary, log.event_weights)), nan=1)[types.indices]
        )
    if has_values(log) or (values != 1).any():
        columns["value"] = values
    if rows.times.max(initial=LONG_AGO) > LONG_AGO:
        columns["time"] = rows.times
    for cells in zip(*(column.tolist() for column in columns.values()), strict=True):
        yield dict(zip(columns, cells, strict=True))


def _cells(record: object, fields: Mapping[str, str]) -> dict[str, object]:
    if not isinstance(record, Mapping):
        raise DataError(f"it is no record with a user and an item, but {shown(record)}")
    try:
        cells = {fields[name]: cell for name, cell in record.items()}
    except KeyError as error:
        raise DataError(
            f"it has the field {shown(error.args[0])}. The fields are user, item, time, event, "
            "count or rating, basket, id and list_id"
        ) from None
    if len(cells) < len(record):
        raise DataError(f"two of its fields {listed(list(record))} mean the same")
    return cells


def _text(name: str, cell: object) -> str | None:
    if cell is None:
        return None
    if type(cell) is not str and type(cell) is not int:
        if isinstance(cell, bool | list | tuple | dict | set):
            raise DataError(f"its {name} must be text or a number, not {shown(cell)}")
        refuse_rounded([cell], np.dtype(float))
    text = id_text(cell)
    if len(text) > MAX_TEXT_LENGTH:
        raise LimitError(f"its {name} has {len(text):,} characters, and the limit is {MAX_TEXT_LENGTH}")
    if not is_storable(text):
        raise DataError(f"its {name} holds a NUL or half of a surrogate pair")
    return text or None


def _value(cell: object) -> float | None:
    if cell is None or not id_text(cell):
        return None
    try:
        value = math.nan if isinstance(cell, bool) else float(cast(str, cell))
    except (TypeError, ValueError, OverflowError):
        value = math.nan
    if not abs(value) <= MAX_VALUE:
        raise DataError(f"its count or rating must be a number of at most {MAX_VALUE:g}, not {shown(cell)}")
    return value


def _time(cell: object) -> float | None:
    """Seconds since 1970. A time without a zone is in UTC."""
    if cell is None or not (text := id_text(cell)):
        return None
    seconds = math.nan
    if isinstance(cell, Real) and not isinstance(cell, bool) and abs(cell) < 1e30:  # type: ignore[operator]
        seconds = float(cast(float, cell))
        seconds = (
            seconds if abs(seconds) < _MAX_SECONDS else np.asarray(numeric_times(np.array([seconds]))).item()
        )
    elif isinstance(cell, str | date | np.datetime64):
        try:
            moment = datetime.fromisoformat(text)
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except (ValueError, OverflowError):
            seconds = parse_times([text], "ymd", "").item()
    if not 0 <= seconds < math.inf:
        raise DataError(
            f"its time must be like 2024-01-31T09:00:00Z, or seconds since 1970, not {shown(cell)}"
        )
    return seconds


def _digest(*parts: object) -> bytes:
    return blake2b(repr(parts).encode(), digest_size=16).digest()
