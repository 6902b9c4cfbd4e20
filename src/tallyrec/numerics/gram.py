"""Rows and blocks of the Gram matrix G = Z'Z of a sparse users-by-items matrix Z, which is never held whole.

Z comes twice, each time as a tuple of CSR offsets, indices and values: ``by_user`` and ``by_item``.
"""

import numpy as np

from tallyrec.numerics.primitives.jit import inlined, kernel
from tallyrec.numerics.primitives.lanes import prefetch

Compressed = tuple[np.ndarray, np.ndarray, np.ndarray]

_TINY = np.float32(1e-30)  # keeps a touched sum above 0
_AHEAD = 3  # users between a prefetch and its use
_at = np.uint64  # an unsigned index, which saves Numba's test for a negative one


@inlined
def _add_row(
    item: int, by_user: Compressed, by_item: Compressed, row: np.ndarray, touched: np.ndarray
) -> int:
    """Add G[item] to a ``row`` of zeros. List its nonzero columns in ``touched``, and return how many."""
    user_starts, items, user_values = by_user
    item_starts, users, item_values = by_item
    n_touched = 0
    for p in range(item_starts[item], item_starts[item + 1]):
        user = users[p]
        for q in range(user_starts[user], user_starts[user + 1]):
            other = _at(items[_at(q)])
            touched[_at(n_touched)] = other  # written every time and kept the first, which avoids a branch
            n_touched += row[other] == 0
            row[other] += item_values[p] * user_values[_at(q)]
    return n_touched


@kernel
def nearest_earlier(
    first: int,
    stop: int,
    by_user: Compressed,
    by_item: Compressed,
    inverse_norms: np.ndarray,
    out: tuple[np.ndarray, np.ndarray],
    row: np.ndarray,
) -> None:
    """Set ``out`` at i to the j < i with the most G[i, j] inverse_norms[j] and to that, or to -1 and 0.

    i runs from ``first`` to ``stop``. ``row`` (items,) must be zeros, and is left so.
    """
    parents, closeness = out
    user_starts, items, user_values = by_user
    item_starts, users, item_values = by_item
    for item in range(first, stop):
        best = np.float32(0)
        parents[item] = -1
        for is_reading in (False, True):
            for p in range(item_starts[item], item_starts[item + 1]):
                q = user_starts[users[p]]
                while items[_at(q)] < item:
                    other = _at(items[_at(q)])
                    if is_reading:
                        if row[other] * inverse_norms[other] > best:
                            best = row[other] * inverse_norms[other]
                            parents[item] = other
                        row[other] = 0
                    else:
                        row[other] += item_values[p] * user_values[_at(q)]
                    q += 1
        closeness[item] = best


@kernel
def depth_first_places(parents: np.ndarray, places: np.ndarray, scratch: np.ndarray) -> None:
    """Each node's place in a depth-first walk of a forest whose parents come before their children.

    All three arrays are (nodes,), and a root's parent is -1.
    """
    sizes = scratch
    sizes[:] = 1
    for node in range(len(parents) - 1, -1, -1):
        if parents[node] >= 0:
            sizes[parents[node]] += sizes[node]
    next_root = 0
    for node in range(len(parents)):
        parent = parents[node]
        if parent < 0:
            places[node] = next_root
            next_root += sizes[node]
        else:
            places[node] = scratch[parent]
            scratch[parent] += sizes[node]
        scratch[node] = places[node] + 1  # its size has been used, so this now holds its next child's place


@kernel
def sum_squared_rows(
    chosen: np.ndarray,
    weights: np.ndarray,
    by_user: Compressed,
    by_item: Compressed,
    scratch: np.ndarray,
    out: tuple[np.ndarray, np.ndarray],
) -> int:
    """List each j with its Σ weights[i] G[i, j]² over the ``chosen`` items i, and return how many there are.

    ``weights`` is (items,). ``scratch`` has two zeros for each item, and is left so. Of ``out``, the items
    have room for twice all items and two more, and the sums for all.
    """
    row, sums = scratch[: len(weights)], scratch[len(weights) :]
    found, touched = out[0][: len(weights) + 1], out[0][len(weights) + 1 :]
    n_found = 0
    for item in chosen:
        for other in touched[: _add_row(item, by_user, by_item, row, touched)]:
            found[_at(n_found)] = other
            n_found += sums[_at(other)] == 0
            sums[_at(other)] += weights[item] * (row[_at(other)] * row[_at(other)]) + _TINY
            row[_at(other)] = 0
    for place in range(n_found):
        out[1][place] = sums[_at(found[place])]
        sums[_at(found[place])] = 0
    return n_found


@kernel
def fill_lower_block(
    members: np.ndarray,
    first: int,
    stop: int,
    by_user: Compressed,
    by_item: Compressed,
    slots: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add G[members[r], members[c]] to out[r, 1 + c], for c <= r and the rows r from ``first`` to ``stop``.

    ``members`` (n,) ascends. ``out`` is (n, 1 + n), and its first column takes what belongs to no member.
    ``slots`` has a zero for each item, and is left so.
    """
    user_starts, items, user_values = by_user
    item_starts, users, item_values = by_item
    for slot in range(len(members)):
        slots[members[slot]] = 1 + slot
    for slot in range(first, stop):
        item = members[slot]
        row = out[slot]
        for p in range(item_starts[item], item_starts[item + 1]):
            prefetch(user_starts, users[min(p + 2 * _AHEAD, len(users) - 1)])
            upcoming = user_starts[users[min(p + _AHEAD, len(users) - 1)]]
            prefetch(items, upcoming)
            prefetch(user_values, upcoming)
            q, value = user_starts[users[p]], item_values[p]
            while items[_at(q)] < item:
                row[_at(slots[np.uint32(items[_at(q)])])] += value * user_values[_at(q)]
                q += 1
            row[1 + slot] += value * value
    for member in members:
        slots[member] = 0


@kernel
def add_products(histories: Compressed, weights: Compressed, out: np.ndarray) -> None:
    """Add the product of two CSR matrices, (users, items) and (items, items), to ``out`` (users, items)."""
    history_starts, items, values = histories
    starts, targets, link_weights = weights
    for user in range(len(out)):
        row = out[user]
        for p in range(history_starts[user], history_starts[user + 1]):
            for q in range(starts[items[p]], starts[items[p] + 1]):
                row[_at(targets[_at(q)])] += values[p] * link_weights[_at(q)]
