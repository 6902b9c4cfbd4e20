"""Kernels for sparse rows of item scores: counting an item's company, and multiplying and reading rows.

A row's entries are in no order. Each ``scratch`` has a place for every column. It comes and goes as zeros.
"""

import numpy as np

from tallyrec.numerics.primitives.jit import inlined, kernel, subroutine
from tallyrec.numerics.primitives.lanes import WIDTH, load, prefetch, splat, store, total, where_less

Compressed = tuple[np.ndarray, np.ndarray, np.ndarray]

_TINY = np.float32(1e-20)  # keeps a touched place from being 0
_LEAST_BITS, _INFINITE_BITS = 0x00800000, 0x7F800000  # of the least normal float32, and of infinity
_AHEAD = 6  # between a prefetch and its use
_at = np.uint64  # an unsigned index, which saves Numba's test for a negative one


@inlined
def _n_at_least(values: np.ndarray, bits: int) -> int:
    """How many values reach the positive float32 that has these bits."""
    bar = np.int32(bits).view(np.float32)
    whole = len(values) - len(values) % WIDTH
    counts = splat(0.0)
    for at in range(0, whole, WIDTH):
        counts += where_less(load(values, at), bar, 0.0, 1.0)
    count = int(total(counts))
    for at in range(whole, len(values)):
        count += values[_at(at)] >= bar
    return count


@subroutine
def _copy_largest(items: np.ndarray, values: np.ndarray, n: int, out: Compressed, start: int) -> int:
    """Copy the n largest positive entries, the first among equals, from ``start`` on. Returns their end.

    Positive floats are in the order of their bits, so a bisection on the bits finds the least that stays.
    Counting in vectors takes no branch, which makes it several times quicker than a heap.
    """
    _, out_items, out_values = out
    low, high = _LEAST_BITS, _INFINITE_BITS
    n_from_low, n_from_high = _n_at_least(values, low), 0
    while n_from_low > n and high - low > 1:
        middle = (low + high) >> 1
        count = _n_at_least(values, middle)
        if count >= n:
            low, n_from_low = middle, count
        else:
            high, n_from_high = middle, count

    bar = np.int32(low).view(np.float32)
    n_equal = n - n_from_high  # that there is room for
    end, stop = start, start + min(n, n_from_low)
    for place in range(len(values)):
        if end == stop:
            break
        value = values[place]
        out_items[_at(end)] = items[place]  # written every time and kept if large, which avoids a branch
        out_values[_at(end)] = value
        is_equal = (value == bar) & (n_equal > 0)
        n_equal -= is_equal
        end += (value > bar) | is_equal
    return end


@kernel
def count_company(
    occurrences: tuple[np.ndarray, np.ndarray],
    lines: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    groups: tuple[np.ndarray, np.ndarray],
    shape: tuple[np.ndarray, float, bool],
    column_scales: np.ndarray,
    buffers: tuple[np.ndarray, np.ndarray, np.ndarray],
    n_kept: int,
    out: Compressed,
) -> None:
    """For each of some items a, the largest sums over its lines p and the lines q of other items b of

        weight[p] * by_distance[|q - p| - 1] * (across if q is in another visit) * column_scales[b]

    q lies in p's group. If the count is directed, an earlier q counts 0, and one of the same instant half.
    ``occurrences`` has each item's lines, ``lines`` their items, times, visits and weights, and ``groups``
    each line's group and each group's first line. ``buffers`` are a scratch, items and values.
    """
    occurrence_starts, occurrence_lines = occurrences
    items, times, visits, weights = lines
    group_of, group_starts = groups
    by_distance, across, is_directed = shape
    scratch, touched, sums = buffers
    out_starts = out[0]
    reach = len(by_distance)
    is_flat = by_distance[-1] == 1 and across == 1 and not is_directed
    other_visit, same_instant = np.float32(across), np.float32(0.5 if is_directed else 1)
    earlier = np.float32(not is_directed)
    for row in range(len(occurrence_starts) - 1):
        n_touched, item = 0, -1
        for occurrence in range(occurrence_starts[row], occurrence_starts[row + 1]):
            upcoming = occurrence_lines[min(occurrence + _AHEAD, len(occurrence_lines) - 1)]
            prefetch(group_of, upcoming)
            prefetch(weights, upcoming)
            for offset in (-WIDTH // 2, WIDTH // 2):
                prefetch(items, upcoming + offset)
                if not is_flat:
                    prefetch(visits, upcoming + offset)
                    prefetch(times, upcoming + offset // 2)

            p = occurrence_lines[occurrence]
            group, item, weight = group_of[p], items[p], weights[p]
            first, stop = max(group_starts[group], p - reach), min(group_starts[group + 1], p + reach + 1)
            if is_flat:
                for q in range(first, stop):
                    other = np.uint32(items[_at(q)])
                    touched[_at(n_touched)] = other
                    n_touched += scratch[other] == 0
                    scratch[other] += weight + _TINY
                continue
            time, visit = times[p], visits[p]
            for q in range(first, stop):
                other = np.uint32(items[_at(q)])
                by_time = np.float32(times[_at(q)] > time) + earlier * np.float32(times[_at(q)] < time)
                by_time += same_instant * np.float32(times[_at(q)] == time)
                by_visit = np.float32(1) if visits[_at(q)] == visit else other_visit
                term = weight * by_distance[_at(max(abs(q - p) - 1, 0))] * by_visit + _TINY
                touched[_at(n_touched)] = other
                n_touched += (scratch[other] == 0) & (by_time > 0)
                scratch[other] += term * by_time

        if item >= 0:
            scratch[item] = 0
        for place in range(n_touched):
            other = np.uint32(touched[place])
            sums[place] = scratch[other] * column_scales[other]
            scratch[other] = 0
        out_starts[row + 1] = _copy_largest(touched, sums[:n_touched], n_kept, out, out_starts[row])


@kernel
def multiply(left: Compressed, right: Compressed, scratch: np.ndarray, out: Compressed) -> None:
    """The product of two matrices. ``out`` has room for one entry more than it gets."""
    starts, indices, values = left
    right_starts, right_indices, right_values = right
    out_starts, out_indices, out_values = out
    count = 0
    for row in range(len(starts) - 1):
        for place in range(starts[row], starts[row + 1]):
            middle, weight = indices[place], values[place]
            span = slice(right_starts[middle], right_starts[middle + 1])
            columns, entries = right_indices[span], right_values[span]
            for entry in range(len(columns)):
                column = np.uint32(columns[entry])  # which spares the check for a negative index
                out_indices[np.uint64(count)] = column
                count += scratch[column] == 0
                summed = scratch[column] + weight * entries[entry]
                scratch[column] = summed if summed != 0 else _TINY
        for place in range(out_starts[row], count):
            column = np.uint32(out_indices[_at(place)])
            out_values[_at(place)] = scratch[column]
            scratch[column] = 0
        out_starts[row + 1] = count


@kernel
def keep_largest(
    rows: Compressed, left_out: Compressed, buffers: tuple[np.ndarray, np.ndarray], n: int, out: Compressed
) -> None:
    """Each row's n largest positive entries outside its row of ``left_out``.

    ``buffers`` are a scratch, and room for a row's values.
    """
    starts, indices, values = rows
    left_out_starts, left_out_indices, _ = left_out
    scratch, kept = buffers
    out_starts = out[0]
    for row in range(len(starts) - 1):
        own = indices[starts[row] : starts[row + 1]]
        barred = left_out_indices[left_out_starts[row] : left_out_starts[row + 1]]
        for column in barred:
            scratch[column] = 1
        own_values = values[starts[row] : starts[row + 1]]
        for place in range(len(own)):
            kept[place] = own_values[place] * (np.float32(1) - scratch[np.uint32(own[place])])
        for column in barred:
            scratch[column] = 0
        out_starts[row + 1] = _copy_largest(own, kept[: len(own)], n, out, out_starts[row])


@kernel
def gather(rows: Compressed, wanted: Compressed, scratch: np.ndarray, out: np.ndarray) -> None:
    """The value that ``rows`` have at each entry of ``wanted``, or 0."""
    starts, indices, values = rows
    wanted_starts, wanted_indices, _ = wanted
    for row in range(len(starts) - 1):
        for place in range(starts[row], starts[row + 1]):
            scratch[np.uint32(indices[_at(place)])] = values[_at(place)]
        for place in range(wanted_starts[row], wanted_starts[row + 1]):
            out[_at(place)] = scratch[np.uint32(wanted_indices[_at(place)])]
        for place in range(starts[row], starts[row + 1]):
            scratch[np.uint32(indices[_at(place)])] = 0


@kernel
def add_both_ways(table: Compressed, scale: float, vectors: np.ndarray, out: np.ndarray) -> None:
    """out += scale (table + its transpose) vectors. Both arrays have rows of 2 WIDTH."""
    starts, indices, values = table
    for row in range(len(starts) - 1):
        own = 2 * WIDTH * row
        own_left, own_right = load(vectors, own), load(vectors, own + WIDTH)
        left = right = splat(0.0)
        for place in range(starts[row], starts[row + 1]):
            upcoming = 2 * WIDTH * indices[_at(min(place + 2 * _AHEAD, len(indices) - 1))]
            for offset in (upcoming, upcoming + WIDTH):
                prefetch(vectors, offset)
                prefetch(out, offset)
            other, weight = 2 * WIDTH * indices[_at(place)], np.float32(scale) * values[_at(place)]
            left += weight * load(vectors, other)
            right += weight * load(vectors, other + WIDTH)
            store(out, other, load(out, other) + weight * own_left)
            store(out, other + WIDTH, load(out, other + WIDTH) + weight * own_right)
        store(out, own, load(out, own) + left)
        store(out, own + WIDTH, load(out, own + WIDTH) + right)


@kernel
def cell_products(left: np.ndarray, right: Compressed, cells: Compressed, out: np.ndarray) -> None:
    """For each cell (u, i), the product of the dense row ``left[u]`` and the sparse row ``right[i]``."""
    starts, indices, values = right
    cell_starts, cell_items, _ = cells
    last = len(cell_items) - 1
    for row in range(len(left)):
        dense = left[row]
        for cell in range(cell_starts[row], cell_starts[row + 1]):
            prefetch(starts, cell_items[_at(min(cell + 2 * _AHEAD, last))])
            upcoming = starts[_at(cell_items[_at(min(cell + _AHEAD, last))])]
            prefetch(indices, upcoming)
            prefetch(values, upcoming)
            first, stop = starts[_at(cell_items[cell])], starts[_at(cell_items[cell] + 1)]
            even = odd = np.float32(0)  # two sums, so that an addition need not wait for the one before
            for place in range(first, stop - 1, 2):
                even += values[_at(place)] * dense[np.uint32(indices[_at(place)])]
                odd += values[_at(place + 1)] * dense[np.uint32(indices[_at(place + 1)])]
            if (stop - first) & 1:
                even += values[_at(stop - 1)] * dense[np.uint32(indices[_at(stop - 1)])]
            out[cell] = even + odd


@kernel
def overlay(table: Compressed, patch: Compressed, is_replaced: np.ndarray, out: Compressed) -> None:
    """The entries of ``patch``, and the others of ``table`` outside the marked rows. All rows ascend."""
    starts, indices, values = table
    patch_starts, patch_indices, patch_values = patch
    out_starts, out_indices, out_values = out
    count = 0
    for row in range(len(is_replaced)):
        place, stop = starts[row + is_replaced[row]], starts[row + 1]
        for entry in range(patch_starts[row], patch_starts[row + 1] + 1):
            is_last = entry == patch_starts[row + 1]
            column = len(is_replaced) if is_last else patch_indices[entry]
            while place < stop and indices[_at(place)] <= column:
                out_indices[_at(count)], out_values[_at(count)] = indices[_at(place)], values[_at(place)]
                count += indices[_at(place)] < column
                place += 1
            if not is_last:
                out_indices[count], out_values[count] = column, patch_values[entry]
                count += 1
        out_starts[row + 1] = count
