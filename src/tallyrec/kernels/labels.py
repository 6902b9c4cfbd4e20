"""The collapsed sampler behind the warm start, in which each pair carries the label of one factor.

Items' counts stay as they were when the sweep began, and every random number is a hash of its sweep and
pair. A sweep therefore gives the same labels however the users are shared out.
"""

import numpy as np

from tallyrec.kernels.primitives.hashing import mix, unit
from tallyrec.kernels.primitives.jit import kernel
from tallyrec.kernels.primitives.lanes import WIDTH, load, load_across, splat, store, where_equal, where_less


@kernel
def pair_uniforms(
    indptr: np.ndarray, indices: np.ndarray, users: np.ndarray, key: int, out: np.ndarray
) -> None:
    """A uniform number for each pair, fixed by the key, the number ``users[u]`` and the item."""
    for u in range(len(indptr) - 1):
        user_key = mix(key, users[u])
        for p in range(indptr[u], indptr[u + 1]):
            out[p] = unit(mix(user_key, indices[p]))


@kernel
def relabel(
    indptr: np.ndarray,
    indices: np.ndarray,
    users: np.ndarray,
    key: int,
    labels: np.ndarray,
    user_prior: np.float32,
    item_weights: np.ndarray,
    inverse_totals: np.ndarray,
    item_counts: np.ndarray,
    user_counts: np.ndarray,
    user: np.ndarray,
    work: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Redraw each label in proportion to (n_uk + prior) item_weights[i, k] inverse_totals[k].

    The pair's own label is taken out of the first two terms. Sixteen pairs are drawn at a time, one in each
    lane. The new labels are added to ``item_counts``, and to ``user_counts`` unless that is empty.
    ``user`` (padded K), ``work`` (padded K + 2, WIDTH) and ``rows`` (WIDTH) are scratch.
    """
    n_factors, length = len(inverse_totals), item_weights.shape[1]
    heights, own, draws = work[:length], work[length], work[length + 1]
    for u in range(len(indptr) - 1):
        start, stop, user_key = indptr[u], indptr[u + 1], mix(key, users[u])
        for c in range(0, length, WIDTH):
            store(user, c, splat(0.0))
        for p in range(start, stop):
            user[labels[p]] += np.float32(1)
        for first in range(start, stop, WIDTH):
            count = min(WIDTH, stop - first)
            for j in range(WIDTH):
                p = np.uint64(first + min(j, count - 1))
                rows[j], own[j], draws[j] = indices[p] * length, labels[p], unit(mix(user_key, indices[p]))
            for c in range(0, length, WIDTH):
                load_across(item_weights, rows, c, heights[c:])
            height, factor, label = splat(0.0), splat(0.0), load(own, 0)
            for k in range(n_factors):
                itself = where_equal(label, factor, 1.0, 0.0)
                mine = (user[k] + user_prior - itself) * inverse_totals[k]
                height += mine * (load(heights, k * WIDTH) - itself)
                store(heights, k * WIDTH, height)
                factor += 1.0
            target, label = height * load(draws, 0), splat(0.0)
            for k in range(n_factors - 1):
                label = where_less(load(heights, k * WIDTH), target, label + 1.0, label)
            store(draws, 0, label)
            for j in range(count):
                p, new = np.uint64(first + j), np.uint32(draws[j])
                user[labels[p]] -= np.float32(1)
                user[new] += np.float32(1)
                labels[p] = new
                item_counts[np.uint32(indices[p]), new] += np.float32(1)
        if len(user_counts):
            for c in range(0, length, WIDTH):
                store(user_counts, u * length + c, load(user_counts, u * length + c) + load(user, c))


@kernel
def collect_counts(
    counts: np.ndarray, prior: np.float32, weights: np.ndarray, summed: np.ndarray, totals: np.ndarray
) -> None:
    """Sum and clear the copies in ``counts``, add them to the factors' ``totals``, and set ``weights``.

    The weights are the counts plus the prior. They are added to ``summed`` unless that is empty.
    """
    length = weights.shape[1]
    for i in range(len(weights)):
        for c in range(i * length, (i + 1) * length, WIDTH):
            count = splat(0.0)
            for at in range(c, counts.size, weights.size):
                count += load(counts, at)
                store(counts, at, splat(0.0))
            store(weights, c, count)
        for k in range(length):
            totals[k] += weights[i, k]
        for c in range(i * length, (i + 1) * length, WIDTH):
            store(weights, c, load(weights, c) + prior)
            if len(summed):
                store(summed, c, load(summed, c) + load(weights, c))
