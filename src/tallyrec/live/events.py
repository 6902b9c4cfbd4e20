"""Events as callers give them, checked and put into the one form that a store keeps."""

import math
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime
from functools import lru_cache
from hashlib import blake2b
from numbers import Real
from typing import NamedTuple, cast

import numpy as np

from tallyrec.data.actions import UNTYPED
from tallyrec.data.dataset import Dataset
from tallyrec.data.event_rows import EVENT_TYPE
from tallyrec.data.event_weights import type_key
from tallyrec.data.events import MAX_VALUE
from tallyrec.data.goals import Goal, synonym
from tallyrec.data.id_text import id_text
from tallyrec.data.traffic import MINUTE
from tallyrec.data.values import ValueKind
from tallyrec.data.vocabulary import Vocabulary, refuse_rounded
from tallyrec.errors import DataError, LimitError
from tallyrec.io.event_types import type_weights
from tallyrec.io.missing_ids import guest_indices
from tallyrec.io.times import DATE_ORDERS, numeric_times, parse_times
from tallyrec.live.batches import EventsLike, records_of
from tallyrec.messages import listed, shown

MAX_TEXT_LENGTH = 500  # characters of an id or a type
BY_ID = b"i"  # how the key of an event with an id begins
MAX_SKEW = 5 * MINUTE  # by which a sender's clock may run ahead

_FIELDS = {
    **{name: name for name in ("user", "item", "value", "time", "event", "basket", "id", "list_id")},
    **dict.fromkeys(("count", "quantity", "rating"), "value"),
    **{"user_id": "user", "item_id": "item", "event_id": "id", "timestamp": "time", "session": "basket"},
}
_TEXTS = ("user", "item", "event", "basket", "id", "list_id")
_UNSTORABLE = re.compile("[\\0\\ud800-\\udfff]")
_BY_CONTENT, _BY_CHANCE = b"c", b"r"
_NO_ITEMS = frozenset(("null", "NULL", "undefined", "nan", "NaN", "(not set)"))
_DAY_NUMBER = re.compile(r"(19|20)\d{6}")  # such as 20240131
_N_CACHED = 1000  # event types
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


class EventChecker:
    """Checks events for one model."""

    def __init__(self, data: Dataset, goal: Goal | None) -> None:
        self._data = data
        own = {name.lower(): role for role, name in data.reading.columns.items() if role in _FIELDS}
        self._fields = _FIELDS | own
        column = data.events.columns.get(EVENT_TYPE) if data.events else None
        self._types = [] if column is None else column.vocabulary.texts().tolist()
        self._goal = None if UNTYPED in self._types else goal
        self._date_order = data.reading.options.get("date_order")
        self._type = lru_cache(_N_CACHED)(self._checked_type)

    def checked(self, given: EventsLike, now: float, wall: float) -> list[Event]:
        """The events without the guests', or an error that names the first bad one.

        One without a time happens at the ``wall`` clock's time, and one from the future at the log's ``now``.
        """
        events = []
        repeats: Counter[tuple[object, ...]] = Counter()
        for row, record in enumerate(records_of(given, self._data, self._fields), 1):
            try:
                cells = self._cells(record)
                user, item, kind, basket, id_, list_id = [
                    _text(name, cells[name]) if name in cells else None for name in _TEXTS
                ]
                if "user" not in cells or not item or (item in _NO_ITEMS and not self._data.items.has(item)):
                    raise DataError(f"it has no {'item' if 'user' in cells else 'user'}")
                if not user:
                    continue
                value, time, kind = (
                    _value(cells.get("value")),
                    _time(cells.get("time"), self._date_order),
                    self._type(kind),
                )
            except (DataError, LimitError) as error:
                raise type(error)(f"Event {row:,}: {error.finding}. None of the batch was added.") from None
            if id_:  # which may be an order's, with several lines
                key = BY_ID + _digest(id_, user, item, kind)
            elif time is None:
                key = _BY_CHANCE + os.urandom(16)
            else:  # as in an update, equal rows of one batch are several events, and of two batches one
                content = user, item, value, time, kind, basket
                repeats[content] += 1
                key = _BY_CONTENT + _digest(*content, repeats[content])
            time = wall if time is None else now if time > wall + MAX_SKEW else min(time, wall)
            events.append(Event(key, user, item, value, time, kind, basket, list_id))
        return self._with_known_ids(events)

    def _cells(self, record: object) -> dict[str, object]:
        if not isinstance(record, Mapping):
            raise DataError(f"it is no record with a user and an item, but {shown(record)}")
        try:
            cells = {
                self._fields.get(name) or self._fields[str(name).lower()]: cell
                for name, cell in record.items()
            }
        except KeyError as error:
            raise DataError(
                f"it has the field {shown(error.args[0])}. The fields are user, item, time, event, count or "
                "rating, basket, id and list_id"
            ) from None
        if len(cells) < len(record):
            raise DataError(f"two of its fields {listed(list(record))} mean the same")
        if record.get("rating") is not None and self._data.value_kind in (
            ValueKind.COUNT,
            ValueKind.QUANTITY,
        ):
            raise DataError("it has a rating, which only a model that was fitted to ratings takes")
        return cells

    def _checked_type(self, given: str | None) -> str | None:
        """A type as the model's log spells it."""
        if not given:
            if self._goal is not None:
                raise DataError(
                    f"it has no field event, and the model must know which events are {self._goal}"
                )
            return None
        name, weights = type_key(given), self._data.event_weights
        name = name if name in self._types else synonym(name, self._types) or name
        if np.isnan(type_weights(Vocabulary.of([name]), weights)[0]):
            raise DataError(
                f"the model has no weight for the type {shown(name)}, but for {listed(list(weights or ()))}"
            )
        return name

    def _with_known_ids(self, events: list[Event]) -> list[Event]:
        """The events with their ids as the model spells them, and without those of ids such as "guest"."""
        data = self._data
        users = spellings(data.users, {event.user_id for event in events})
        items = spellings(data.items, {event.item_id for event in events})
        guests = set()
        doubtful = [user for user in users if not user.isdecimal() or user == "0"]
        if doubtful and "literal_ids" not in data.reading.options:
            ids = Vocabulary.of(doubtful)
            guests = {
                user
                for user in ids.texts()[guest_indices(ids, data.reading.zero_is_guest)]
                if not data.users.has(user)
            }
        if not guests and all(given == known for ids in (users, items) for given, known in ids.items()):
            return events
        return [
            each._replace(user_id=users[each.user_id], item_id=items[each.item_id])
            for each in events
            if each.user_id not in guests
        ]


def spellings(known: Vocabulary, texts: Collection[str]) -> dict[str, str]:
    """Each id as a model spells it, or would. Among integers, 007 is 7."""
    given = list(texts)
    are_integers = len(known) > 0 and not known.is_text
    if are_integers and all(text.isdecimal() and text[0] != "0" for text in given):
        return dict(zip(given, given, strict=True))
    spelled = {text: str(int(text)) if are_integers and text.isdecimal() else text for text in given}
    indices = known.indices(given).tolist()
    return spelled | {text: str(known.ids[at]) for text, at in zip(given, indices, strict=True) if at >= 0}


def is_storable(text: str) -> bool:
    """Whether every database takes this text as an id."""
    return len(text) <= MAX_TEXT_LENGTH and _UNSTORABLE.search(text) is None


def _text(name: str, cell: object) -> str | None:
    if cell is None:
        return None
    if type(cell) is int and 0 <= cell < 2**63:  # as most are
        return str(cell)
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


def _time(cell: object, date_order: object) -> float | None:
    """Seconds since 1970. A time without a zone is in UTC."""
    if cell is None or not (text := id_text(cell)):
        return None
    seconds = math.nan
    if (
        isinstance(cell, Real)
        and not isinstance(cell, bool)
        and abs(cast(float, cell)) < 1e30
        and not _DAY_NUMBER.fullmatch(text)
    ):
        seconds = float(cast(float, cell))
        seconds = (
            seconds if abs(seconds) < _MAX_SECONDS else np.asarray(numeric_times(np.array([seconds]))).item()
        )
    elif isinstance(cell, str | date | np.datetime64) or _DAY_NUMBER.fullmatch(text):
        try:
            moment = datetime.fromisoformat(text)
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except (ValueError, OverflowError):
            orders = [str(date_order)] if date_order else DATE_ORDERS
            readings = set(filter(math.isfinite, (parse_times([text], order, "").item() for order in orders)))
            seconds = readings.pop() if len(readings) == 1 else math.nan
    if not 0 <= seconds < math.inf:
        raise DataError(
            f"its time must be like 2024-01-31T09:00:00Z, or seconds since 1970, not {shown(cell)}"
        )
    return seconds


def _digest(*parts: object) -> bytes:
    return blake2b(repr(parts).encode(), digest_size=16).digest()
