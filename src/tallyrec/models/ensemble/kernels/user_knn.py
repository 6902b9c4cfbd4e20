"""The training users who overlap a history most, and their votes. The cost does not grow with the users."""

import numpy as np

from tallyrec.numerics.gram import Compressed
from tallyrec.numerics.primitives.jit import inlined, kernel

MIN_WEIGHT = np.float32(1e-10)  # of a pair, so that an overlap is 0 only until its user is found


@inlined
def _has_unseen(items: np.ndarray, seen: np.ndarray) -> bool:
    """Whether any of ``items`` is missing from ``seen``. Both ascend."""
    place = 0
    for item in items:
        while place < len(seen) and seen[place] < item:
            place += 1
        if place == len(seen) or seen[place] != item:
            return True
    return False


@kernel
def similarities(
    seen: np.ndarray,
    seen_weights: np.ndarray,
    by_user: Compressed,
    audiences: Compressed,
    overlaps: np.ndarray,
    users: np.ndarray,
    out: np.ndarray,
) -> int:
    """Find the users in the ``audiences`` of one history's items, and return how many there are.

    ``users`` gets them, and ``out`` gets each one's overlap squared, over their degree. It is 0 for a user
    with no unseen item to offer, so nobody is their own neighbour. ``overlaps`` (users,) is left at zero.
    """
    indptr, indices, _ = by_user
    audience_indptr, audience_users, weights = audiences
    count = 0
    for pair in range(len(seen)):
        item = seen[pair]
        weight = max(seen_weights[pair], MIN_WEIGHT)
        for j in range(audience_indptr[item], audience_indptr[item + 1]):
            user = np.uint32(audience_users[j])
            users[count] = user
            count += overlaps[user] == 0
            overlaps[user] += weight * weights[j]
    for place in range(count):
        user = np.uint32(users[place])
        items = indices[indptr[user] : indptr[user + 1]]
        is_useful = len(items) > len(seen) or _has_unseen(items, seen)
        out[place] = overlaps[user] * overlaps[user] / len(items) if is_useful else 0
        overlaps[user] = 0
    return count


@kernel
def add_votes(users: np.ndarray, votes: np.ndarray, by_user: Compressed, row: np.ndarray) -> None:
    """Add each user's vote to each of their items in ``row`` (items,)."""
    indptr, indices, _ = by_user
    for place in range(len(users)):
        for item in indices[indptr[users[place]] : indptr[users[place] + 1]]:
            row[np.uint32(item)] += votes[place]
