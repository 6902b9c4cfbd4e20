"""The digests of removed ids, as a model file holds them."""

import numpy as np

from tallyrec.data.removed import Removed, RemovedIds
from tallyrec.storage.arrays import Arrays, checked, prefixed, unprefixed

_MAX_KEY_BYTES = 64  # BLAKE2b's


def removed_arrays(removed: Removed) -> Arrays:
    """Three arrays for each side from which anything was removed."""
    return _side_arrays("removed.users", removed.users) | _side_arrays("removed.items", removed.items)


def checked_removed(arrays: Arrays) -> Removed:
    """Undo `removed_arrays`."""
    users, items = unprefixed("removed.users", arrays), unprefixed("removed.items", arrays)
    return Removed(_checked_side(users), _checked_side(items))


def _side_arrays(name: str, side: RemovedIds) -> Arrays:
    arrays = {"key": np.frombuffer(side.key, np.uint8), "digests": side.digests, "times": side.times}
    return prefixed(name, arrays) if len(side) else {}


def _checked_side(arrays: Arrays) -> RemovedIds:
    if not arrays:
        return RemovedIds()
    key = checked(arrays, "key", np.uint8, (None,)).tobytes()
    digests = checked(arrays, "digests", np.uint64, (None,))
    if len(key) > _MAX_KEY_BYTES or np.any(digests[:-1] >= digests[1:]):
        raise ValueError("the digests of removed ids are out of order, or their key is too long")
    return RemovedIds(key, digests, checked(arrays, "times", np.float64, digests.shape, -np.inf, np.inf))
