"""The machine's limit for an epoch: gathering and scattering the same rows, with no arithmetic between."""

import numpy as np
from common import timed

from tallyrec.numerics.layout import interleaved_zeros
from tallyrec.numerics.primitives.jit import kernel
from tallyrec.numerics.primitives.lanes import WIDTH, load, prefetch, store
from tallyrec.numerics.threads import Threads, balanced_spans


@kernel
def gather_and_scatter(indices, items, statistics, length, ahead):
    for p in range(len(indices)):
        row, later = indices[p] * length, indices[min(p + ahead, len(indices) - 1)] * length
        for c in range(0, length, WIDTH):
            prefetch(items, later + c)
            prefetch(statistics, later + c)
            store(statistics, row + c, load(statistics, row + c) + load(items, row + c))


def floor_seconds(pairs, n_factors, n_threads):
    """The median time at the best of several prefetch distances."""
    items = interleaved_zeros(pairs.n_items, n_factors)
    items[...] = 1
    shards = [
        (pairs.block(*run).indices, items, interleaved_zeros(pairs.n_items, n_factors), items[0].size)
        for run in balanced_spans(pairs.indptr, n_threads)
    ]

    def once(ahead):
        return timed(lambda: threads.map(lambda shard: gather_and_scatter(*shard, ahead), shards))[0]

    with Threads(n_threads) as threads:
        return min(np.median([once(ahead) for _ in range(5)]) for ahead in (0, 8, 16, 32))
