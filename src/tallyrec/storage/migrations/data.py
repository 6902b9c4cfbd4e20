"""The training data in model files of formats 1 and 2."""

import numpy as np

from tallyrec.data.batches import NO_BATCHES
from tallyrec.data.vocabulary import id_text, pack_text, text_array, unpack_text
from tallyrec.storage.arrays import Arrays, State, prefixed, unprefixed

_SURROGATE_LEAD = 0xED  # the first byte of half of a character


def migrated(file: State) -> State:
    """The file with its data in today's layout."""
    absent = {"latest_time": None, "batches": NO_BATCHES.to_header()}
    arrays = file.arrays | _escaped_ids(file.arrays, "users") | _escaped_ids(file.arrays, "items")
    return State({**absent, **file.header}, arrays)


def _escaped_ids(arrays: Arrays, side: str) -> Arrays:
    """Format 1 kept halves of characters in ids. Spell them with a backslash, unless that reorders them."""
    packed = unprefixed(side, arrays)
    if "utf8" not in packed or _SURROGATE_LEAD not in packed["utf8"]:
        return {}
    ids = text_array(map(id_text, unpack_text(packed)))
    return prefixed(side, pack_text(ids)) if np.all(ids[:-1] < ids[1:]) else {}
