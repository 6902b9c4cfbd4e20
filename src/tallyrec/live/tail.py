"""The events since a model's fit, by user. Adding one takes constant time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallyrec.data.actions import UNTYPED
from tallyrec.data.dataset import Dataset
from tallyrec.data.event_rows import EVENT_TYPE, EventColumn
from tallyrec.data.events import Events
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.live.ids import Growing, IdBook
from tallyrec.live.store import Stored

MAX_OWN_EVENTS = 5000  # the latest of a user, which their lists go by

ROW = np.dtype(
    [
        ("user", np.int32),
        ("item", np.int32),
        ("value", np.float32),  # as the model's log would hold it
        ("is_liked", bool),  # or else it undoes, or is a low rating
        ("type", np.int32),
        ("basket", np.int64),  # a hash of its id, or -1
        ("time", np.float64),
        ("received", np.float64),
    ],
    align=True,
)


class Tail:
    """One thread adds to it. Others read through a `TailView`."""

    def __init__(self, data: Dataset) -> None:
        self.users, self.items = IdBook(data.users), IdBook(data.items)
        self._rows = Growing(np.empty(0, ROW))
        self._by_user: dict[int, list[int]] = {}
        column = data.events.columns.get(EVENT_TYPE) if data.events else None
        self._type_names = Vocabulary.of([UNTYPED]) if column is None else column.vocabulary
        self._types: dict[str, int] = {}  # in the order of their arrival
        self._type_places = np.empty(0, np.int32)  # of those, in the names

    def numbered(self, events: Sequence[Stored], values: np.ndarray) -> np.ndarray:
        """The events as rows, whose new ids get their indices. They are not added yet."""
        rows = np.empty(len(events), ROW)
        _, rows["received"], users, items, _, rows["time"], types, baskets = zip(*events, strict=True)
        rows["user"], rows["item"], rows["value"] = (
            self.users.numbered(users),
            self.items.numbered(items),
            values,
        )
        rows["type"] = [self._types.setdefault(name or UNTYPED, len(self._types)) for name in types]
        rows["basket"] = [-1 if name is None else hash(name) >> 1 & (2**62 - 1) for name in baskets]
        if len(self._types) > len(self._type_places):
            self._type_names = self._type_names.joined(Vocabulary.of(list(self._types)))
            self._type_places = self._type_names.indices(list(self._types)).astype(np.int32)
        return rows

    def extend(self, rows: np.ndarray) -> None:
        for place, user in enumerate(rows["user"].tolist(), len(self._rows.values)):
            self._by_user.setdefault(user, []).append(place)
        self._rows.extend(rows)

    def remove(self, users: Sequence[int]) -> None:
        self.users.hide(users)
        for user in users:
            self._by_user.pop(user, None)

    def view(self) -> "TailView":
        return TailView(self._rows.values, self._by_user, self._type_names, self._type_places)


class TailView(NamedTuple):
    """The tail at one moment."""

    rows: np.ndarray
    by_user: dict[int, list[int]]  # which may hold later places too
    type_names: Vocabulary
    type_places: np.ndarray

    def has(self, users: np.ndarray) -> np.ndarray:
        """Mark the users who have an event."""
        n_rows = len(self.rows)
        return np.array([self.by_user.get(user, (n_rows,))[0] < n_rows for user in users.tolist()], bool)

    def of_user(self, user: int) -> np.ndarray:
        """One user's rows, in order of time."""
        places = np.array(self.by_user.get(user, ())[-MAX_OWN_EVENTS:], np.int64)
        own = self.rows[places[places < len(self.rows)]]
        return own[np.argsort(own["time"], kind="stable")]

    def events(self, users: np.ndarray) -> Events:
        """Some users' events, with those numbered by their places in ``users``."""
        parts = [self.of_user(user) if user in self.by_user else self.rows[:0] for user in users.tolist()]
        owners = np.repeat(np.arange(len(users), dtype=np.int32), list(map(len, parts)))
        return self.as_events(
            parts[0] if len(parts) == 1 else np.concatenate([self.rows[:0], *parts]), owners
        )

    def as_events(self, rows: np.ndarray, users: np.ndarray) -> Events:
        types = EventColumn(self.type_names, self.type_places[rows["type"]], EVENT_TYPE)
        items, values, times = (np.ascontiguousarray(rows[name]) for name in ("item", "value", "time"))
        return Events(users, items, values, times, columns={EVENT_TYPE: types})
