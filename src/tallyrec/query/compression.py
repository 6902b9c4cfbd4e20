"""Scores that come a row of items at a time, and dense factors that approximate them."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.numerics.machine import require_memory
from tallyrec.numerics.thread_limit import allowed_threads
from tallyrec.numerics.threads import Threads, serial_blas, spans
from tallyrec.query.scorer import Scorer, UserBatch
from tallyrec.query.top import Lists, top_of_scores

DENSE_RANK = 256

_OVERSAMPLING = 32
_N_POWER_ITERATIONS = 2
_MAX_SAMPLED_BLOCKS = 128  # of users, from whom the items' basis is found
_BLOCK_SCORES = 2**23


class CompressedScorer(Scorer):
    """Scores that are no inner products. Each query costs a whole row, and the factors are approximate."""

    pairs: Pairs  # of the training users
    block_users: int  # how many rows to make at a time

    @abstractmethod
    def block_scorer(self, batch: UserBatch, with_seen: bool = True) -> Callable[[slice], np.ndarray]:
        """The function that gives a block of the batch their float32 rows, which may be padded.

        Without ``with_seen``, nobody will look at the scores of a query's own items.
        """

    def top(
        self, batch: UserBatch, n: int, excluded: Pairs, allowed: np.ndarray | None, n_threads: int
    ) -> Lists:
        scores_of = self.block_scorer(batch, with_seen=excluded is not batch.histories)
        return top_of_scores(scores_of, n, excluded, allowed, self.block_users, n_threads)

    def scores(self, batch: UserBatch, wanted: Pairs) -> np.ndarray:
        scores_of = self.block_scorer(batch)
        parts = [np.empty(0, np.float32)]
        for first, stop in spans(wanted.n_users, self.block_users):
            block = wanted.block(first, stop)
            parts.append(scores_of(slice(first, stop))[block.pair_users(), block.indices])
        return np.concatenate(parts)

    def score_rows(self, batch: UserBatch) -> np.ndarray:
        return self._rows(batch, with_seen=True)

    def factors(self) -> tuple[np.ndarray, np.ndarray]:
        """The `compressed` factors at the default rank, worked out once on the `allowed_threads`."""
        return self._default_factors

    def compressed(self, rank: int, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
        """Dense factors whose inner products approximate the training users' scores for new items."""

        def rows(first: int, stop: int) -> np.ndarray:
            return self._rows(
                UserBatch(self.pairs.block(first, stop), np.arange(first, stop)), with_seen=False
            )

        return compress(rows, self.pairs.shape, rank, n_threads)

    def _rows(self, batch: UserBatch, with_seen: bool) -> np.ndarray:
        scores_of = self.block_scorer(batch, with_seen)
        n_queries, n_items = batch.histories.shape
        if 0 < n_queries <= self.block_users:
            return np.ascontiguousarray(scores_of(slice(0, n_queries))[:, :n_items])
        blocks = [scores_of(slice(*span))[:, :n_items] for span in spans(n_queries, self.block_users)]
        return np.concatenate(blocks)

    @cached_property
    def _default_factors(self) -> tuple[np.ndarray, np.ndarray]:
        return self.compressed(DENSE_RANK, allowed_threads())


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
