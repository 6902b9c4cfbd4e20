"""Kernels for sparse rows of item scores: counting an item's company, and multiplying and reading rows.

A row's entries are in no order. Each ``scratch`` has a place for every column. It comes and goes as zeros.
"""

import numpy as np

from tallyrec.numerics.primitives.jit import kernel, subroutine

Compressed = tuple[np.ndarray, np.ndarray, np.ndarray]

_TINY = np.float32(1e-20)  # is added to every term, so that a touched place is never 0


@subroutine
def _threshold(values: np.ndarray, heap: np.ndarray) -> float:
    """The least of the ``len(heap)`` largest positive values, or 0 if there are fewer."""
    size = len(heap)
    for place in range(size):
        heap[place] = 0
    for value in values:
        if value <= heap[0]:
            continue
        place = 0
        while 2 * place + 1 < size:
            child = 2 * place + 1
            if child + 1 < size and heap[child + 1] < heap[child]:
                child += 1
            if heap[child] >= value:
                break
            heap[place] = heap[child]
            place = child
        heap[place] = value
    return heap[0]


@subroutine
def _copy_largest(
    items: np.ndarray, values: np.ndarray, heap: np.ndarray, out_items: np.ndarray, out_values: np.ndarray
) -> int:
    """Copy the ``len(heap)`` largest positive entries, the first among equals. Returns their number."""
    threshold = _threshold(values, heap)
    n_equal = 0
    for value in heap:
        n_equal += value == threshold and value > 0
    count = 0
    for place in range(len(values)):
        is_equal = values[place] == threshold and n_equal > 0
        if values[place] > threshold or is_equal:
            n_equal -= is_equal
            out_items[count] = items[place]
            out_values[count] = values[place]
            count += 1
    return count


@kernel
def count_company(
    occurrences: tuple[np.ndarray, np.ndarray],
    lines: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    groups: tuple[np.ndarray, np.ndarray],
    shape: tuple[np.ndarray, float, bool],
    column_scales: np.ndarray,
    buffers: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    out: Compressed,
) -> None:
    """For each of some items a, the largest sums over its lines p and the lines q of other items b of

        weight[p] * by_distance[|q - p| - 1] * (across if q is in another visit) * column_scales[b]

    q lies in p's group. If the count is directed, an earlier q counts 0, and one of the same instant half.
    ``occurrences`` has each item's lines, ``lines`` their items, times, visits and weights, and ``groups``
    each line's group and each group's first line. ``buffers`` are a scratch, items, values and a heap.
    """
    occurrence_starts, occurrence_lines = occurrences
    items, times, visits, weights = lines
    group_of, group_starts = groups
    by_distance, across, is_directed = shape
    scratch, touched, sums, heap = buffers
    out_starts, out_items, out_values = out
    reach = len(by_distance)
    is_flat = by_distance[-1] == 1 and across == 1 and not is_directed
    for row in range(len(occurrence_starts) - 1):
        n_touched, item = 0, -1
        for p in occurrence_lines[occurrence_starts[row] : occurrence_starts[row + 1]]:
            group, item, weight = group_of[p], items[p], weights[p]
            first, stop = max(group_starts[group], p - reach), min(group_starts[group + 1], p + reach + 1)
            if is_flat:
                for other in items[first:stop]:
                    touched[n_touched] = other
                    n_touched += scratch[np.uint32(other)] == 0
                    scratch[np.uint32(other)] += weight + _TINY
                continue
            for q in range(first, stop):
                if q == p or (is_directed and times[q] < times[p]):
                    continue
                term = weight * by_distance[abs(q - p) - 1]
                if is_directed and times[q] == times[p]:
                    term *= np.float32(0.5)
                if visits[q] != visits[p]:
                    term *= np.float32(across)
                touched[n_touched] = items[q]
                n_touched += scratch[items[q]] == 0
                scratch[items[q]] += term + _TINY
        for place in range(n_touched):
            sums[place] = scratch[touched[place]] * column_scales[touched[place]] * (touched[place] != item)
            scratch[touched[place]] = 0
        start = out_starts[row]
        out_starts[row + 1] = start + _copy_largest(
            touched[:n_touched], sums[:n_touched], heap, out_items[start:], out_values[start:]
        )


@kernel
def multiply(left: Compressed, right: Compressed, scratch: np.ndarray, out: Compressed) -> None:
    """The product of two matrices of positive values. ``out`` has room for one entry more than it gets."""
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
                scratch[column] += weight * entries[entry] + _TINY
        for place in range(out_starts[row], count):
            out_values[place] = scratch[out_indices[place]]
            scratch[out_indices[place]] = 0
        out_starts[row + 1] = count


@kernel
def keep_largest(
    rows: Compressed,
    left_out: Compressed,
    buffers: tuple[np.ndarray, np.ndarray, np.ndarray],
    out: Compressed,
) -> None:
    """Each row's largest positive entries outside its row of ``left_out``.

    ``buffers`` are a scratch, room for a row's values, and a heap that is as long as a row may become.
    """
    starts, indices, values = rows
    left_out_starts, left_out_indices, _ = left_out
    scratch, kept, heap = buffers
    out_starts, out_indices, out_values = out
    for row in range(len(starts) - 1):
        own = indices[starts[row] : starts[row + 1]]
        barred = left_out_indices[left_out_starts[row] : left_out_starts[row + 1]]
        for column in barred:
            scratch[column] = 1
        for place in range(len(own)):
            kept[place] = values[starts[row] + place] * (1 - scratch[own[place]])
        for column in barred:
            scratch[column] = 0
        start = out_starts[row]
        out_starts[row + 1] = start + _copy_largest(
            own, kept[: len(own)], heap, out_indices[start:], out_values[start:]
        )


@kernel
def gather(rows: Compressed, wanted: Compressed, scratch: np.ndarray, out: np.ndarray) -> None:
    """The value that ``rows`` have at each entry of ``wanted``, or 0."""
    starts, indices, values = rows
    wanted_starts, wanted_indices, _ = wanted
    for row in range(len(starts) - 1):
        for place in range(starts[row], starts[row + 1]):
            scratch[indices[place]] = values[place]
        for place in range(wanted_starts[row], wanted_starts[row + 1]):
            out[place] = scratch[wanted_indices[place]]
        for place in range(starts[row], starts[row + 1]):
            scratch[indices[place]] = 0
