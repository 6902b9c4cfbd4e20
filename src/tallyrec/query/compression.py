"""Dense factors that approximate scores which are no inner products."""

from collections.abc import Callable

import numpy as np

from tallyrec.numerics.machine import require_memory
from tallyrec.numerics.threads import Threads, serial_blas, spans

DENSE_RANK = 256

_OVERSAMPLING = 32
_N_POWER_ITERATIONS = 2
_MAX_SAMPLED_BLOCKS = 128  # of users, from whom the items' basis is found
_BLOCK_SCORES = 2**23


def compress(
    rows: Callable[[int, int], np.ndarray], shape: tuple[int, int], rank: int, n_threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """User and item factors of at most ``rank`` columns, for the matrix that ``rows(first, stop)`` slices.

    This is a randomized SVD (Halko, Martinsson and Tropp, 2011), which never holds the matrix whole. The
    items' basis is found from rows scaled to unit length, so that every user counts alike.
    """
    n_users, n_items = shape
    width = min(rank + _OVERSAMPLING, n_users, n_items)
    needed = 4 * width * (2 * n_users + (6 + n_threads) * n_items)
    require_memory(needed, f"Compressing the scores to rank {rank}", "Ask for a lower rank.")
    blocks = spans(n_users, int(np.clip(_BLOCK_SCORES // n_items, 16, 256)))
    sampled_blocks = blocks[:: 1 + len(blocks) // _MAX_SAMPLED_BLOCKS]
    basis = np.random.default_rng(0).standard_normal((n_items, width), np.float32)

    def gram_times_basis(span: tuple[int, int]) -> np.ndarray:
        block = rows(*span)
        block /= np.maximum(np.linalg.norm(block, axis=1, keepdims=True), 1e-30)
        return np.asarray(block.T @ (block @ basis))

    with Threads(n_threads) as threads, serial_blas():
        for _ in range(_N_POWER_ITERATIONS):
            product = np.zeros_like(basis)
            for first, stop in spans(len(sampled_blocks), n_threads):  # in batches, to bound the memory
                for part in threads.map(gram_times_basis, sampled_blocks[first:stop]):
                    product += part
            basis = np.linalg.svd(product, full_matrices=False)[0]
        item_factors = np.ascontiguousarray(basis[:, :rank])
        user_factors = np.concatenate(threads.map(lambda span: rows(*span) @ item_factors, blocks))
    return user_factors, item_factors
