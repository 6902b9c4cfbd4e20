"""Sorting that Ctrl-C need not wait for. NumPy takes seconds over millions of rows, and checks no signal."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from itertools import pairwise

import numpy as np

_MAX_DIRECT_ROWS = 2**18
_BLOCK_ROWS = 2**11


def lexsort(keys: Sequence[np.ndarray]) -> np.ndarray:
    """``np.lexsort``. A long one runs on a thread of its own, which an interrupt leaves behind."""
    if len(keys[0]) <= _MAX_DIRECT_ROWS:
        return np.lexsort(keys)
    order: Future[np.ndarray] = Future()

    def sort() -> None:
        try:
            order.set_result(np.lexsort(keys))
        except Exception as error:
            order.set_exception(error)

    threading.Thread(target=sort, name="tallyrec-sort", daemon=True).start()
    return order.result()


def stable_order(keys: np.ndarray) -> np.ndarray:
    """``np.argsort(keys, kind="stable")`` for whole numbers from 0 up.

    NumPy sorts values several times as fast as it finds their order, so each key carries its place along.
    """
    n_bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + n_bits > 63:
        return lexsort([keys])
    packed = keys.astype(np.int64)
    packed <<= n_bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << n_bits) - 1
    return packed


def lexsort_in_groups(keys: Sequence[np.ndarray], groups: np.ndarray) -> np.ndarray:
    """``np.lexsort([*keys, groups])`` for groups that are whole numbers from 0 up.

    A few groups at a time fit in the cache, which makes a long sort several times as fast.
    """
    order = stable_order(groups)
    ascending = groups[order]
    edges = np.unique(np.searchsorted(ascending, ascending[::_BLOCK_ROWS])).tolist()
    for first, stop in pairwise([*edges, len(order)]):
        block = order[first:stop]
        block[:] = block[lexsort([*(key[block] for key in keys), ascending[first:stop]])]
    return order
