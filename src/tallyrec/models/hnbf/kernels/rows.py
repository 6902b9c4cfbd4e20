"""Finding the rows of a run of pairs in a factor array, for the kernels that pass over pairs.

Those kernels are about a tenth faster when the length of a row is known as they are compiled. So each takes
None for the length that the default number of factors gives, and Numba compiles that case by itself.
"""

import numpy as np

from tallyrec.numerics.primitives.jit import inlined, inlined_early
from tallyrec.numerics.primitives.lanes import (
    WIDTH,
    Lanes,
    fold_halves,
    fold_quarters,
    load,
    prefetch,
    splat,
    store,
)

PREFETCH_DISTANCE = 48  # pairs between asking for a row and using it

Four = tuple[int, int, int, int]


def unless_usual(length: int, usual: int) -> int | None:
    """The ``row_length`` to give a kernel."""
    return None if length == usual else length


@inlined
def or_usual(row_length: int | None, usual: int) -> int:
    """The length that a kernel's ``row_length`` stands for."""
    if row_length is None:
        return usual
    return row_length


@inlined
def fill_offsets(rows: np.ndarray, length: int, offsets: np.ndarray) -> None:
    """Put where each of these rows starts in ``offsets``.

    Later entries keep what they held, which is the start of some row. So padding may read them.
    """
    for j in range(len(rows)):
        offsets[j] = np.uint64(np.uint32(rows[j])) * np.uint64(np.uint32(length))  # a product that vectorizes


@inlined
def four(array: np.ndarray, first: int, step: int) -> Four:
    """Four entries, ``step`` apart. An unsigned index spares Numba's check for a negative one."""
    return (
        array[np.uint64(first)],
        array[np.uint64(first + step)],
        array[np.uint64(first + 2 * step)],
        array[np.uint64(first + 3 * step)],
    )


@inlined
def four_starts(rows: np.ndarray, first: int, length: int) -> Four:
    """Where the rows ``rows[first : first + 4]`` start."""
    r0, r1, r2, r3 = four(rows, first, 1)
    return r0 * length, r1 * length, r2 * length, r3 * length


@inlined
def four_sums(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Lanes:
    """Four lanes that add up to the total of ``a``, then four for ``b``, and so on.

    Even lanes are added only to even ones, so an interleaved vector gives two couples.
    """
    return fold_quarters(fold_halves(a, c), fold_halves(b, d))


@inlined
def four_dots(user: np.ndarray, items: np.ndarray, starts: Four, length: int) -> Lanes:
    """The inner products of one row with four rows of ``items``, as `four_sums`."""
    r0, r1, r2, r3 = starts
    a0 = a1 = a2 = a3 = splat(0.0)
    for c in range(0, length, WIDTH):
        factors = load(user, c)
        a0 += factors * load(items, r0 + c)
        a1 += factors * load(items, r1 + c)
        a2 += factors * load(items, r2 + c)
        a3 += factors * load(items, r3 + c)
    return four_sums(a0, a1, a2, a3)


@inlined
def add_to(array: np.ndarray, offset: int, vector: Lanes) -> None:
    """Add a vector to the sixteen elements from ``offset`` on."""
    store(array, offset, load(array, offset) + vector)


@inlined_early
def prefetch_four(array: np.ndarray, starts: Four, length: int) -> None:
    """Ask the cache for four rows."""
    r0, r1, r2, r3 = starts
    for c in range(0, length, WIDTH):
        prefetch(array, r0 + c)
        prefetch(array, r1 + c)
        prefetch(array, r2 + c)
        prefetch(array, r3 + c)
