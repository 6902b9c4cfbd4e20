"""What a model file holds. ``docs/model-file.md`` describes it."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from tallyrec.data.batches import Batches
from tallyrec.data.event_weights import EventWeights
from tallyrec.data.graph import is_undirected
from tallyrec.data.item_table import NAME, ItemTable
from tallyrec.data.table import Table
from tallyrec.data.vocabulary import Vocabulary, pack_text, unpack_text
from tallyrec.errors import SettingsError
from tallyrec.io.interactions import Interactions
from tallyrec.storage.archive import (
    archive_bytes,
    file_bytes,
    parse_archive,
    refusing_inconsistent,
    write_archive,
)
from tallyrec.storage.arrays import (
    Arrays,
    State,
    checked,
    checked_events,
    checked_pairs,
    events_arrays,
    pairs_arrays,
    prefixed,
    unprefixed,
)
from tallyrec.storage.contexts import checked_contexts, contexts_state
from tallyrec.storage.features import checked_features, features_state
from tallyrec.storage.migrations import migrated_model
from tallyrec.storage.spool import in_pieces

_KIND = "model"
_CONTEXTS = "contexts"
_EVENTS = "events"
_FEATURES = "features"
_UNWEIGHTED = "pairs.unweighted"
_GRAPH = "graph"
_FIT_TIME = "fit_time"
_LAST_TIME = 253_402_300_799  # the end of the year 9999
_PICKLE = "The pickled model"


class SavedModel(NamedTuple):
    """A fitted model as data, whatever its family."""

    name: str  # in the registry
    settings: Mapping[str, object]
    data: Interactions
    history: Table
    scorer: State
    fit_time: float | None  # seconds since 1970, if it is known


def write(path: str | os.PathLike[str], saved: SavedModel) -> None:
    """Write a model file atomically."""
    write_archive(path, _KIND, _packed(saved))


def read(path: str | os.PathLike[str]) -> SavedModel:
    """Open a model file, checking all but the scorer's state."""
    return from_bytes(file_bytes(path), path)


def to_bytes(saved: SavedModel) -> bytes:
    """The bytes that `write` would write."""
    return archive_bytes(_KIND, _packed(saved))


def from_bytes(content: bytes, origin: object = _PICKLE) -> SavedModel:
    """Undo `to_bytes`. Errors name ``origin``."""
    state = parse_archive(content, _KIND, origin)
    del content  # as large as the model
    with refusing_inconsistent(origin, "model file"):
        return _unpacked(migrated_model(state))


def _packed(saved: SavedModel) -> State:
    header = {
        "model": saved.name,
        "settings": saved.settings,
        "history": saved.history.columns,
        "posterior": saved.scorer.header,
        "latest_time": _latest_time(saved.data),
        "batches": saved.data.batches.to_header(),
        _FIT_TIME: saved.fit_time,
    }
    if (weights := saved.data.event_weights) is not None:
        header["event_types"] = {"column": weights.column, "weights": dict(weights)}
    history = prefixed("history", {name: saved.history[name] for name in saved.history.columns})
    arrays = _data_arrays(saved.data) | history | prefixed("posterior", saved.scorer.arrays)
    if (features := saved.data.item_table.features) is not None:
        state = features_state(features)
        header[_FEATURES] = state.header
        arrays |= prefixed(_FEATURES, state.arrays)
    if saved.data.contexts is not None:
        state = contexts_state(saved.data.contexts)
        header[_CONTEXTS] = state.header
        arrays |= prefixed(_CONTEXTS, state.arrays)
    if saved.data.is_graph:
        header[_GRAPH] = True
    return State(header, arrays)


def _latest_time(data: Interactions) -> float | None:
    """As `data.dataset.latest_time`, without taking spooled events into memory."""
    if data.last_time is None and data.events:
        return max(float(piece.view("float64").max()) for piece in in_pieces(data.events.times))
    return data.last_time


def _unpacked(content: State) -> SavedModel:
    return SavedModel(
        name=content.entry("model", str),
        settings=content.entry("settings", dict),
        data=_with_past(_as_declared(_checked_data(content), content), content),
        history=Table({name: content.arrays[f"history.{name}"] for name in content.entry("history", list)}),
        scorer=content.child("posterior"),
        fit_time=_checked_fit_time(content),
    )


def _checked_fit_time(content: State) -> float | None:
    if content.header[_FIT_TIME] is None:
        return None
    fit_time = content.number(_FIT_TIME)
    if not 0 <= fit_time <= _LAST_TIME:
        raise ValueError("fit_time is not a time")
    return fit_time


def _data_arrays(data: Interactions) -> Arrays:
    arrays = prefixed("users", data.users.to_arrays()) | prefixed("items", data.items.to_arrays())
    arrays |= pairs_arrays("pairs", data.pairs)
    if data.names is not None:
        arrays |= prefixed("names", pack_text(data.names))
    if data.unweighted is not None:
        arrays[_UNWEIGHTED] = data.unweighted.values
    if data.events is not None:
        arrays |= events_arrays(_EVENTS, data.events)
    return arrays


def _as_declared(data: Interactions, content: State) -> Interactions:
    """The data as a graph, if the file says that it is one."""
    if _GRAPH not in content.header:
        return data
    if content.header[_GRAPH] is not True or not is_undirected(data):
        raise ValueError("the pairs are not those of a graph")
    return replace(data, items=data.users, is_graph=True)


def _with_past(data: Interactions, content: State) -> Interactions:
    """The data with what updates need to know of its past."""
    batches = Batches.from_header(content.entry("batches", dict))
    unweighted = None
    if _UNWEIGHTED in content.arrays:
        unweighted = data.pairs.with_values(
            checked(content.arrays, _UNWEIGHTED, "float32", (data.n_pairs,), low=1e-45)
        )
    if _CONTEXTS in content.header:
        data = replace(data, contexts=checked_contexts(content.child(_CONTEXTS), data.pairs))
    return replace(data, batches=batches, unweighted=unweighted)


def _checked_data(content: State) -> Interactions:
    arrays = content.arrays
    users = Vocabulary.from_arrays(unprefixed("users", arrays))
    items = Vocabulary.from_arrays(unprefixed("items", arrays))
    pairs = checked_pairs(arrays, "pairs", (len(users), len(items)))
    names = unprefixed("names", arrays)
    item_table = ItemTable({NAME: unpack_text(names)} if names else {})
    if _FEATURES in content.header:
        features = checked_features(content.child(_FEATURES))
        item_table = ItemTable(item_table.columns, features, features.items.indices(items.ids))
    last_time = None if content.header["latest_time"] is None else content.number("latest_time")
    events = checked_events(arrays, _EVENTS, pairs) if unprefixed(_EVENTS, arrays) else None
    if events and not (last_time is not None and events.times.max() <= last_time < math.inf):
        raise ValueError("latest_time is not a time at or after the last event")
    weights = _checked_weights(content)
    return Interactions(
        users, items, pairs, events=events, item_table=item_table, last_time=last_time, event_weights=weights
    )


def _checked_weights(content: State) -> EventWeights | None:
    if "event_types" not in content.header:
        return None
    event_types = State(content.entry("event_types", dict), {})
    try:
        return EventWeights(event_types.entry("weights", dict), event_types.entry("column", str))
    except SettingsError:
        raise ValueError("an event type's weight is not valid") from None
