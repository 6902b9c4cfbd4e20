"""The training data in model files of formats 1 and 2."""

import numpy as np

from tallyrec.data.id_text import id_text
from tallyrec.data.vocabulary import pack_text, text_array, unpack_text
from tallyrec.storage.arrays import Arrays, Header, State, prefixed, unprefixed

_SURROGATE_LEAD = 0xED  # the first byte of half of a character
_NO_BATCHES: Header = {"wholes": [], "days": []}
_ABSENT = {"latest_time": None, "batches": _NO_BATCHES, "event_types": None, "graph": False}
_RENAMED = {  # the old start of an array's name, and today's
    "names.": "item_table.names.",
    "features.": "item_table.features.",
    "contexts.users": "events.users",
    "contexts.items": "events.items",
    "contexts.": "events.columns.context.",
}


def migrated(file: State) -> State:
    """The file with its data in today's layout."""
    header = {**_ABSENT, **file.header, "events": _events_header(file), "user_table": {"features": None}}
    header["item_table"] = {"features": header.pop("features", None)}
    header.pop("contexts", None)
    arrays = {_renamed(name): array for name, array in file.arrays.items()}
    return State(header, arrays | _escaped_ids(arrays, "users") | _escaped_ids(arrays, "items"))


def _events_header(file: State) -> Header | None:
    """No model kept both contexts and timed events."""
    if "contexts" in file.header:
        return {"timed": False, "columns": {"context": file.child("contexts").entry("column", str)}}
    return {"timed": True, "columns": {}} if unprefixed("events", file.arrays) else None


def _renamed(name: str) -> str:
    old = next(filter(name.startswith, _RENAMED), None)
    return name if old is None else _RENAMED[old] + name.removeprefix(old)


def _escaped_ids(arrays: Arrays, side: str) -> Arrays:
    """Format 1 kept halves of characters in ids. Spell them with a backslash, unless that reorders them."""
    packed = unprefixed(side, arrays)
    if "utf8" not in packed or _SURROGATE_LEAD not in packed["utf8"]:
        return {}
    ids = text_array(map(id_text, unpack_text(packed)))
    return prefixed(side, pack_text(ids)) if np.all(ids[:-1] < ids[1:]) else {}
