"""Scoring and selecting each user's best items in one pass, without a users-by-items array.

The lists are two (users, n) arrays, ``scores`` and ``items``. Each user's list is a heap with its worst entry
first, which starts full of (-inf, -1). Items arrive in ascending order and must beat that entry, so a tie
goes to the earlier item. ``indptr`` (users + 1,) and ``excluded`` are CSR rows of the items to leave out.
"""

import numpy as np

from tallyrec.numerics.primitives.jit import inlined, kernel, subroutine
from tallyrec.numerics.primitives.lanes import WIDTH, Lanes, larger, less_bits, load, splat, store

TILE = 2 * WIDTH  # items scored together
TEAM = 4  # users scored together
ZERO_SCALE = 1e-300  # boosts order the scores of zero among themselves, nearer to zero than any other score

Arrays = tuple[np.ndarray, ...]


@inlined
def _replace_worst(scores: np.ndarray, items: np.ndarray, size: int, score: float, item: int) -> None:
    """Put an entry in place of the root of a heap of ``size`` entries, and sift it down."""
    node = 0
    while 2 * node + 1 < size:
        child = 2 * node + 1
        sibling = child + 1
        # The items change sides in these comparisons, because the later item is the worse of a tie.
        if sibling < size and (scores[sibling], items[child]) < (scores[child], items[sibling]):
            child = sibling
        if (score, items[child]) < (scores[child], item):
            break
        scores[node] = scores[child]
        items[node] = items[child]
        node = child
    scores[node] = score
    items[node] = item


@inlined
def _sort(scores: np.ndarray, items: np.ndarray, size: int) -> None:
    """Sort a heap of ``size`` entries, with its best entry first."""
    for last in range(size - 1, 0, -1):
        score, item = scores[last], items[last]
        scores[last], items[last] = scores[0], items[0]
        _replace_worst(scores, items, last, score, item)


@inlined
def _contains(ascending: np.ndarray, value: int) -> bool:
    """Binary search."""
    low = 0
    high = len(ascending)
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low < len(ascending) and ascending[low] == value


@subroutine
def _offer(
    candidates: np.ndarray, labels: np.ndarray, excluded: np.ndarray, scores: np.ndarray, items: np.ndarray
) -> None:
    """Admit to one list each item ``labels[j]`` whose score ``candidates[j]`` beats the worst entry."""
    for j in range(min(len(candidates), len(labels))):
        if candidates[j] > scores[0] and not _contains(excluded, labels[j]):
            _replace_worst(scores, items, len(scores), candidates[j], labels[j])


@inlined
def _improves(low: Lanes, high: Lanes, worst: float) -> np.int64:
    """1 if any score in the two halves of a tile beats ``worst``, and otherwise 0."""
    return np.int64(less_bits(worst, larger(low, high)) != 0)


@inlined
def _half_products(
    users: np.ndarray, u0: int, u1: int, u2: int, u3: int, tiles: np.ndarray, start: int
) -> tuple[Lanes, ...]:
    """Four users' scores for the half of a tile that begins at ``start``, summed in factor order."""
    a0 = a1 = a2 = a3 = splat(0.0)
    for k in range(users.shape[1]):
        factors = load(tiles, start + k * TILE)
        a0 += users[u0, k] * factors
        a1 += users[u1, k] * factors
        a2 += users[u2, k] * factors
        a3 += users[u3, k] * factors
    return a0, a1, a2, a3


@inlined
def _team_products(
    users: np.ndarray, u0: int, u1: int, u2: int, u3: int, tiles: np.ndarray, tile: int
) -> tuple[Lanes, ...]:
    """Four users' scores for a tile. The sums of both halves at once would not fit in AVX2's registers."""
    start = tile * users.shape[1] * TILE
    a0, a1, a2, a3 = _half_products(users, u0, u1, u2, u3, tiles, start)
    b0, b1, b2, b3 = _half_products(users, u0, u1, u2, u3, tiles, start + WIDTH)
    return a0, b0, a1, b1, a2, b2, a3, b3


@kernel
def all_products(users: np.ndarray, tiles: np.ndarray, out: np.ndarray, scratch: np.ndarray) -> None:
    """Fill ``out`` (users, items) with inner products. The other arrays are as in `offer_products`."""
    last = len(users) - 1
    for tile in range(len(tiles)):
        first_item = tile * TILE
        for u0 in range(0, len(users), TEAM):
            u3 = min(u0 + 3, last)
            products = _team_products(users, u0, min(u0 + 1, last), min(u0 + 2, last), u3, tiles, tile)
            for number, vector in enumerate(products):
                store(scratch, number * WIDTH, vector)
            for u in range(u0, u3 + 1):
                if first_item + TILE <= out.shape[1]:
                    store(out[u], first_item, load(scratch[u - u0], 0))
                    store(out[u], first_item + WIDTH, load(scratch[u - u0], WIDTH))
                else:
                    for item in range(first_item, out.shape[1]):
                        out[u, item] = scratch[u - u0, item - first_item]


@kernel
def offer_products(
    users: np.ndarray,
    tiles: np.ndarray,
    labels: np.ndarray,
    indptr: np.ndarray,
    excluded: np.ndarray,
    scores: np.ndarray,
    items: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Score items by inner products, and offer them to every user's list.

    ``users`` is (users, K). ``tiles`` (tiles, K, TILE) has the factors of the items whose indices are
    ``labels``. ``scratch`` is (TEAM, TILE). A score is always summed in factor order, so it does not depend
    on the batch.
    """
    n_users = len(users)
    for u0 in range(0, n_users, TEAM):
        u1 = min(u0 + 1, n_users - 1)
        u2 = min(u0 + 2, n_users - 1)
        u3 = min(u0 + 3, n_users - 1)
        for tile in range(len(tiles)):
            a0, b0, a1, b1, a2, b2, a3, b3 = _team_products(users, u0, u1, u2, u3, tiles, tile)
            improved = (  # one bit a user
                _improves(a0, b0, scores[u0, 0])
                | _improves(a1, b1, scores[u1, 0]) << 1
                | _improves(a2, b2, scores[u2, 0]) << 2
                | _improves(a3, b3, scores[u3, 0]) << 3
            )
            if improved:
                for number, vector in enumerate((a0, b0, a1, b1, a2, b2, a3, b3)):
                    store(scratch, number * WIDTH, vector)
                for u in range(u0, u3 + 1):
                    if improved >> (u - u0) & 1:
                        user_excluded = excluded[indptr[u] : indptr[u + 1]]
                        _offer(scratch[u - u0], labels[tile * TILE :], user_excluded, scores[u], items[u])


@kernel
def offer_scores(
    candidates: np.ndarray,
    labels: np.ndarray,
    indptr: np.ndarray,
    excluded: np.ndarray,
    scores: np.ndarray,
    items: np.ndarray,
) -> None:
    """Offer every user their row of ``candidates`` (users, m), the scores of the items ``labels`` (m,)."""
    for u in range(len(candidates)):
        _offer(candidates[u], labels, excluded[indptr[u] : indptr[u + 1]], scores[u], items[u])


@kernel
def sort_lists(scores: np.ndarray, items: np.ndarray) -> None:
    """Heapsort each list, which puts its best entry first."""
    for u in range(len(scores)):
        _sort(scores[u], items[u], scores.shape[1])


@inlined
def _boosted(score: float, factor: float) -> float:
    """What an item is ordered by. A factor above 1 raises it, whatever the sign of its score."""
    if score > 0 or factor == 1:
        return score * factor
    return score / factor if score != 0 else ZERO_SCALE * np.log(factor)


@inlined
def _in_row(indptr: np.ndarray, indices: np.ndarray, row: int, item: int) -> bool:
    return _contains(indices[indptr[row] : indptr[row + 1]], item)


@inlined
def _has_room(caps: Arrays, item: int) -> bool:
    """Whether none of an item's groups is full."""
    starts, groups, room = caps
    for column in range(len(starts)):
        for entry in range(starts[column, item], starts[column, item + 1]):
            if room[groups[entry]] == 0:
                return False
    return True


@inlined
def _add_room(caps: Arrays, item: int, change: int) -> None:
    starts, groups, room = caps
    for column in range(len(starts)):
        for entry in range(starts[column, item], starts[column, item + 1]):
            room[groups[entry]] += change


@inlined
def _still_needed(needs: np.ndarray, served: int) -> int:
    """Count one item towards the quotas whose bits it has ``served``. Returns the bits of those left open."""
    open_bits = 0
    for quota in range(len(needs)):
        needs[quota] -= served >> quota & 1
        if needs[quota] > 0:
            open_bits |= 1 << quota
    return open_bits


@inlined
def _sort_page(scores: np.ndarray, items: np.ndarray, factors: np.ndarray) -> None:
    """An insertion sort by boosted score, for entries that are sorted but for a few."""
    for last in range(1, len(items)):
        score, item = scores[last], items[last]
        key = _boosted(np.float64(score), factors[item])
        at = last
        while at > 0:
            above = items[at - 1]
            if (_boosted(np.float64(scores[at - 1]), factors[above]), item) > (key, above):
                break
            scores[at], items[at] = scores[at - 1], above
            at -= 1
        scores[at], items[at] = score, item


@inlined
def _take_best(
    u: int, row: Arrays, bars: tuple[Arrays, ...], quotas: Arrays, wanted: int, scratch: Arrays, out: Arrays
) -> int:
    """One pass down user u's candidates, which fills ``out`` as far as it can. Returns the number taken.

    If any bits are ``wanted``, it takes only items of open quotas, and ends when there are none.

    Nothing is sorted whole. A round draws up a shortlist of the best candidates that still fit, and takes
    them in order. If the list stays short, the next round goes on from there with a longer one.
    """
    candidates, labels, factors = row
    barred, allowed, caps = bars
    bits, _, needs, is_taken = quotas
    keys, places = scratch
    scores, items = out
    is_reserving = wanted != 0
    length = 0
    size = len(items) if len(caps[0]) == 0 else 2 * len(items)
    last_key = np.inf
    last_place = -1
    while length < len(items) and len(candidates) > 0:
        size = min(size, len(candidates))
        for slot in range(size):
            keys[slot] = -np.inf
            places[slot] = -1
        for j in range(len(candidates)):
            item = labels[j] if len(labels) else j
            if is_reserving and not bits[item] & wanted:
                continue
            key = _boosted(np.float64(candidates[j]), factors[item])
            if not key > keys[0] or factors[item] == 0 or (key, last_place) >= (last_key, j):
                continue
            if _in_row(barred[0], barred[1], u, item) or _in_row(barred[2], barred[3], u, item):
                continue
            if len(is_taken) and is_taken[item]:
                continue
            if (not allowed[0][u] or _in_row(allowed[1], allowed[2], u, item)) and _has_room(caps, item):
                _replace_worst(keys, places, size, key, j)
        _sort(keys, places, size)
        for place in places[:size]:
            if place < 0 or length == len(items):
                break
            item = labels[place] if len(labels) else place
            if not _has_room(caps, item) or (is_reserving and not bits[item] & wanted):
                continue
            _add_room(caps, item, -1)
            scores[length] = candidates[place]
            items[length] = item
            length += 1
            if len(is_taken):
                is_taken[item] = True
            if is_reserving:
                wanted = _still_needed(needs, bits[item])
        last_key = keys[size - 1]
        last_place = places[size - 1]
        if last_place < 0 or size == len(candidates) or (is_reserving and wanted == 0):
            break
        size *= 2
    return length


@kernel
def greedy_lists(
    offered: Arrays,
    factors: np.ndarray,
    bars: tuple[Arrays, ...],
    quotas: Arrays,
    page_length: int,
    scratch: Arrays,
    scores: np.ndarray,
    items: np.ndarray,
) -> None:
    """Fill sorted lists as a pass over each user's candidates would, in the order of their boosted scores.

    ``offered`` is (candidates, bounds, labels). User u has the candidates from ``bounds[u]`` up to
    ``bounds[u + 1]``. They are the scores of the ascending items at the same places of ``labels``, or of all
    items if that is empty. ``factors`` (items,) are the boosts, with 0 for an item to leave out.

    ``bars`` is (barred, allowed, caps). ``barred`` holds two CSR matrices of more items to leave out.
    ``allowed`` marks the users who are kept to their row of a third. ``caps`` has the starts of each item's
    groups (columns, items + 1), the groups, and the room in each.

    ``quotas`` has each item's bit for every quota that it serves, each quota's count, room for as many
    numbers, and False for each item. All four are empty if there is no quota. On each page, a first pass
    fills the quotas, and a second the other places.

    ``scratch`` is a float64 and an int32 array, both (items,).
    """
    candidates, bounds, labels = offered
    _, counts, needs, is_taken = quotas
    n = items.shape[1]
    for u in range(len(items)):
        first, stop = bounds[u], bounds[u + 1]
        row = candidates[first:stop][: len(factors)], labels[first:stop], factors
        length = 0
        for start in range(0, n, page_length):
            end = min(start + page_length, n)
            for quota in range(len(counts)):
                needs[quota] = counts[quota]
            wanted = _still_needed(needs, 0)
            for _ in range(2 if wanted else 1):
                out = scores[u, length:end], items[u, length:end]
                length += _take_best(u, row, bars, quotas, wanted, scratch, out)
                wanted = 0
            if len(counts):
                _sort_page(scores[u, start:length], items[u, start:length], factors)
            if length < end:
                break
        for item in items[u, :length]:
            _add_room(bars[2], item, 1)
            if len(is_taken):
                is_taken[item] = False
