"""Stored events in a model's terms: weighted by type, signed, and without those that it has already."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tallyrec.data.actions import UNTYPED
from tallyrec.data.dataset import Dataset, latest_time
from tallyrec.data.event_rows import BASKET, EVENT_TYPE, EventColumn
from tallyrec.data.events import Events
from tallyrec.data.raw_rows import RawRows
from tallyrec.data.recent import LONG_AGO
from tallyrec.data.traffic import DAY
from tallyrec.data.values import ValueKind
from tallyrec.data.vocabulary import Vocabulary, integer_array
from tallyrec.io.event_types import type_weights
from tallyrec.live.events import MAX_SKEW
from tallyrec.live.store import Mark, Store, Stored
from tallyrec.query.fitted import Fitted

_LONGER_THAN_ANY_LOG = 1e10  # seconds


def kept_events(data: Dataset) -> Events | None:
    """The timed events that a model has: all of them, or its recent ones."""
    return data.events if data.recent is None else data.recent.events


def model_key(fit: Fitted) -> str:
    """What tells a fit from all others, in memory and in its file alike."""
    return f"{fit.fit_time!r} {fit.data.n_pairs}"


def mark_of(fit: Fitted, store: Store) -> Mark:
    """A model that came from outside the store holds none of it, though its log may overlap the events."""
    if (mark := store.mark_of(model_key(fit))) is not None:
        return mark
    data = fit.data
    kept = kept_events(data)
    times = [
        each.times.max()
        for each in (kept, kept and data.returned and data.returned.rows)
        if isinstance(each, Events) and each
    ]
    return Mark(0, float(max(times, default=latest_time(data) or LONG_AGO)))


class RowReader:
    """The one reading of stored events, which the tail and a refit share."""

    def __init__(self, fit: Fitted, mark: Mark) -> None:
        self._data = fit.data
        self._liking = fit.liked.liking.for_events_of(fit.data)
        self._exported_until = mark.exported_until

    def values(self, events: Sequence[Stored]) -> np.ndarray:
        """As the model's log would hold them: negative to undo, and 0 for an event that does not count."""
        data = self._data
        items = data.items.indices([event.item_id for event in events])
        given = np.array([event.value for event in events], np.float32)
        names, types = Vocabulary.encode([event.type or UNTYPED for event in events])
        weights = np.nan_to_num(type_weights(names, data.event_weights), nan=1)[types]
        values = self._liking.held(items, given) if len(data.items) else np.nan_to_num(given, nan=1)
        if data.value_kind is not ValueKind.RATING:
            values = np.where(weights < 0, weights * np.abs(values), weights * values)
        values = values.astype(np.float32)
        times = np.array([event.time for event in events])
        for record, ids in ((data.removed.users, "user_id"), (data.removed.items, "item_id")):
            if record:
                values[
                    record.refuses(*Vocabulary.encode([getattr(event, ids) for event in events]), times)
                ] = 0
        if self._exported_until % DAY == 0:  # the log has only dates
            times -= times % DAY
        old = np.flatnonzero((times <= self._exported_until + MAX_SKEW) & (items >= 0))
        if len(old) and self._kept:
            users = data.users.indices([events[at].user_id for at in old.tolist()])
            values[old[self._are_held(Events(users, items[old], values[old], times[old]))]] = 0
        return values

    def rows(self, events: Sequence[Stored]) -> RawRows:
        """The events that count, with their types and baskets."""
        values = self.values(events)
        users, user_indices = _encoded([event.user_id for event in events])
        items, item_indices = _encoded([event.item_id for event in events])
        times = np.array([event.time for event in events])
        rows = Events(
            user_indices, item_indices, values, times, columns=_columns(events, (EVENT_TYPE, BASKET))
        )
        return RawRows(users, items, rows).where(values != 0)

    @cached_property
    def _kept(self) -> Events | None:
        """The timed rows of the log that the model began with, returns included."""
        data = self._data
        kept = kept_events(data)
        if kept and data.returned:
            kept = kept.with_only(()).followed_by(data.returned.among(data.users, data.items).with_only(()))
        return kept and kept.with_only(()).where(kept.times <= self._exported_until)

    def _are_held(self, offered: Events) -> np.ndarray:
        """Mark the events that the log has too: with their user, item and sign, at nearly their time."""
        assert self._kept is not None
        users, rows = np.unique(
            np.where(offered.users < 0, self._data.n_users, offered.users), return_inverse=True
        )
        both = self._kept.take(users).followed_by(replace(offered, users=rows.astype(np.int32)))
        kinds = np.unique(2 * both.cells(self._data.n_items) + (both.values < 0), return_inverse=True)[1]
        kept, wanted = np.split(kinds * _LONGER_THAN_ANY_LOG + both.times, [len(both) - len(offered)])
        kept.sort()
        return np.asarray(np.searchsorted(kept, wanted - MAX_SKEW) < np.searchsorted(kept, wanted + MAX_SKEW))


def _encoded(texts: list[str]) -> tuple[Vocabulary, np.ndarray]:
    """Ids that are all integers become integers, as those of a file do."""
    numbers = integer_array(texts)
    return Vocabulary.encode(texts if numbers is None else numbers)


def _columns(events: Sequence[Stored], names: Sequence[str]) -> dict[str, EventColumn]:
    """Those of the named columns that any event fills."""
    columns = {}
    for name in names:
        cells = [event.basket if name == BASKET else event.type for event in events]
        if any(cells):
            columns[name] = EventColumn(*Vocabulary.encode([cell or UNTYPED for cell in cells]), name)
    return columns
