"""The sweeps of the warm start, in which each pair is shared out over the factors.

A user's or an item's *counts* are its pairs' shares, summed. The shares are not stored. They are worked out
from the counts as they were when the sweep began, so it does not matter how the users are cut into shards.
``docs/variational.md`` gives the equations. K stands for the number of factors, padded to whole vectors.
"""

from typing import NamedTuple

import numpy as np

from tallyrec.models.hnbf.kernels.rows import (
    PREFETCH_DISTANCE,
    add_to,
    fill_offsets,
    four,
    four_dots,
    four_sums,
    or_usual,
    prefetch_four,
)
from tallyrec.numerics.primitives.jit import inlined, kernel
from tallyrec.numerics.primitives.lanes import (
    CACHED_FLOATS,
    WIDTH,
    Lanes,
    fold_couples,
    fold_neighbours,
    larger,
    load,
    splat,
    store,
    total,
    transposed,
)
from tallyrec.numerics.primitives.special import exp, log

GROUP = 32  # pairs handled together, few enough for their shares to stay in the first-level cache
USUAL_LENGTH = 32  # of a row; see `rows`


class CountPriors(NamedTuple):
    """What is added to each count of a user and of an item."""

    user: np.float32
    item: np.float32


@inlined
def _invert_sums(partial_sums: np.ndarray, count: int, inverses: np.ndarray) -> None:
    """Put 1 / (the sum of a pair's four ``partial_sums``) in ``inverses``, for ``count`` pairs."""
    for j in range(0, count, WIDTH):
        at = 4 * j
        first_and_third = fold_couples(load(partial_sums, at), load(partial_sums, at + 2 * WIDTH))
        second_and_fourth = fold_couples(load(partial_sums, at + WIDTH), load(partial_sums, at + 3 * WIDTH))
        sums = fold_neighbours(first_and_third, second_and_fourth)
        store(inverses, j, 1.0 / transposed(sums, sums))


@inlined
def _without_own(
    user: Lanes, item: Lanes, inverse_sum: np.float32, inverse_totals: Lanes, priors: CountPriors
) -> Lanes:
    """The product of a user's and an item's weights, with the pair's own shares taken out of both.

    ``user`` has been multiplied by ``inverse_totals``, and ``inverse_sum`` is 1 / (user . item).
    """
    own = user * inverse_sum * item
    return larger(user - own * inverse_totals, inverse_totals * priors.user) * larger(item - own, priors.item)


@kernel
def share_pairs(
    indptr: np.ndarray,
    indices: np.ndarray,
    count_rows: np.ndarray,
    pair_weights: np.ndarray,
    priors: CountPriors,
    item_weights: np.ndarray,
    inverse_totals: np.ndarray,
    user_weights: np.ndarray,
    user_counts: np.ndarray,
    item_counts: np.ndarray,
    work: np.ndarray,
    sums: np.ndarray,
    offsets: np.ndarray,
    row_length: int | None,
    group: tuple[int, int] | None,
) -> None:
    """Share each pair out in proportion to its user's weights times its item's, over the factors' totals.

    That is done twice. The second time, the first shares are taken out of both rows of weights. Only the
    ``group`` of factors takes part, whose first and stop are whole vectors. None stands for all.

    Read:
        indptr (users + 1,), indices (pairs,): the pairs, in compressed rows
        count_rows (pairs,): each pair's row of ``item_counts``
        pair_weights (pairs,): what each pair's shares add up to, or empty for 1
        user_weights (users, K), item_weights (items, K)
        inverse_totals (K,): zero in the padding
    Added to:
        user_counts (users, K), item_counts (rows, K)
    Scratch:
        work (GROUP + 1, K), sums (5 GROUP,), offsets (2, GROUP + PREFETCH_DISTANCE), which starts as zeros
    """
    stride = or_usual(row_length, USUAL_LENGTH)
    start, length = 0, stride
    if group is not None:
        start, length = group[0], group[1] - group[0]
    scaled = work[GROUP]  # the user's weights over the totals. The rows before it hold the pairs' shares.
    inverses = sums[4 * GROUP :]
    is_large = item_weights.size > CACHED_FLOATS
    reach = PREFETCH_DISTANCE if is_large else 0
    item_offsets = offsets[0]
    count_offsets = offsets[1]
    for u in range(len(indptr) - 1):
        for c in range(0, length, WIDTH):
            store(scaled, c, load(user_weights, u * stride + start + c) * load(inverse_totals, start + c))
        stop = indptr[u + 1]
        for first in range(indptr[u], stop, GROUP):
            count = min(GROUP, stop - first)
            fill_offsets(indices[first : first + count + reach], stride, item_offsets)
            fill_offsets(count_rows[first : first + count + reach], stride, count_offsets)
            if group is not None:
                for j in range(min(count + reach, len(indices) - first)):
                    item_offsets[j] += start
                    count_offsets[j] += start

            # Normalize the first shares, four pairs at a time.
            for j in range(0, count, 4):
                store(sums, 4 * j, four_dots(scaled, item_weights, four(item_offsets, j, 1), length))
            _invert_sums(sums, count, inverses)

            # Work out the second shares, and normalize them.
            for j in range(0, count, 4):
                if is_large:
                    prefetch_four(item_weights, four(item_offsets, j + reach, 1), length)
                    prefetch_four(item_counts, four(count_offsets, j + reach, 1), length)
                r0, r1, r2, r3 = four(item_offsets, j, 1)
                z0, z1, z2, z3 = four(inverses, j, 1)
                a0 = a1 = a2 = a3 = splat(0.0)
                for c in range(0, length, WIDTH):
                    user = load(scaled, c)
                    inverse = load(inverse_totals, start + c)
                    s0 = _without_own(user, load(item_weights, r0 + c), z0, inverse, priors)
                    s1 = _without_own(user, load(item_weights, r1 + c), z1, inverse, priors)
                    s2 = _without_own(user, load(item_weights, r2 + c), z2, inverse, priors)
                    s3 = _without_own(user, load(item_weights, r3 + c), z3, inverse, priors)
                    store(work, j * length + c, s0)
                    store(work, (j + 1) * length + c, s1)
                    store(work, (j + 2) * length + c, s2)
                    store(work, (j + 3) * length + c, s3)
                    a0, a1, a2, a3 = a0 + s0, a1 + s1, a2 + s2, a3 + s3
                store(sums, 4 * j, four_sums(a0, a1, a2, a3))
            _invert_sums(sums, count, inverses)
            if len(pair_weights):
                for j in range(count):
                    inverses[j] *= pair_weights[first + j]

            # Count them.
            for c in range(0, length, WIDTH):
                summed = load(user_counts, u * stride + start + c)
                for j in range(count):
                    shares = load(work, j * length + c) * inverses[np.uint64(j)]
                    add_to(item_counts, count_offsets[np.uint64(j)] + c, shares)
                    summed += shares
                store(user_counts, u * stride + start + c, summed)


@kernel
def collect_counts(
    new_counts: np.ndarray,
    first: int,
    prior: np.float32,
    momentum: np.float32,
    counts: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Give some users or items their new counts, and weights for the next sweep.

    The weights run ahead of the counts. Each count is multiplied by its ratio to the old one, to the power of
    ``momentum``. The row is then scaled back to its sum, and the prior is added.

    Read:
        new_counts (copies, any, K): the rows from ``first`` on, summed over the copies and left zero
    Updated:
        counts (rows, K), weights (rows, K)
    Added to:
        totals (K,): the new weights
    """
    length = weights.shape[1]
    copy_size = new_counts.shape[1] * length
    for row in range(len(weights)):
        count_sum = splat(0.0)
        ahead_sum = splat(0.0)
        for c in range(row * length, (row + 1) * length, WIDTH):
            count = splat(0.0)
            for at in range(first * length + c, new_counts.size, copy_size):
                count += load(new_counts, at)
                store(new_counts, at, splat(0.0))
            ahead = count * exp(log((count + prior) / (load(counts, c) + prior)) * momentum)
            store(counts, c, count)
            store(weights, c, ahead)
            count_sum += count
            ahead_sum += ahead
        scale = total(count_sum) / max(total(ahead_sum), np.float32(1e-30))
        for c in range(row * length, (row + 1) * length, WIDTH):
            store(weights, c, load(weights, c) * scale + prior)
        for k in range(length):
            totals[k] += weights[row, k]
