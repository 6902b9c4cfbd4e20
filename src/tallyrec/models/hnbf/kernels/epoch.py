"""The pass over pairs and the item update that all variational models share.

Factor arrays are interleaved (see ``layout.interleaved``): (rows, padded K, 2), so that a row is L floats
and a whole number of vectors. They hold a couple of numbers for each row and factor:

    posterior    (shape, rate) of the gamma distribution
    means        (geometric mean, mean)
    statistics   (Σ w · geometric mean, Σ e · mean), both over the other side of the row's pairs
    baseline     (0, what the rate would sum if every cell were a zero); one row for all, or one each

``docs/variational.md`` gives the equations and names the symbols.
"""

from typing import NamedTuple

import numpy as np

from tallyrec.models.hnbf.kernels.rows import (
    PREFETCH_DISTANCE,
    Four,
    add_to,
    fill_offsets,
    four,
    four_dots,
    four_starts,
    or_usual,
    prefetch_four,
)
from tallyrec.numerics.primitives.jit import inlined, kernel
from tallyrec.numerics.primitives.lanes import (
    CACHED_FLOATS,
    WIDTH,
    Lanes,
    evens,
    first_second,
    firsts,
    fold_couples,
    larger,
    load,
    load_couple,
    odds,
    prefetch,
    seconds,
    splat,
    store,
    total,
    weave_high,
    weave_low,
    where_less,
)
from tallyrec.numerics.primitives.special import digamma_gap, exp_digamma, log_gap

# The kinds of dispersion
POISSON = 0  # d = 1
FIXED = 1  # d ~ Gamma(r, r) with r given
LEARNED = 2  # the same with r learned

GROUP = 64  # pairs handled together, few enough for their item rows to stay in the first-level cache
USUAL_LENGTH = 48  # of a row; see `rows`
MIN_GEOMETRIC_MEAN = 1e-12  # keeps x / (T . B) finite for every accepted x


class Priors(NamedTuple):
    """The constants in the update of a user's or an item's factors."""

    factor_shape: float  # a
    scale_shape: float  # b + K a, the posterior shape of a row's rate
    scale_rate: float  # c


class Dispersion(NamedTuple):
    """The kind of a dispersion d, and the gamma prior of its exposure r."""

    kind: int
    shape: float  # g, or r itself where it is fixed
    rate: float  # g / h


@inlined
def _means(posterior: Lanes) -> Lanes:
    """Couples (geometric mean, mean) from couples (shape, rate). Padding stays zero."""
    shape = firsts(posterior, posterior)
    rate = seconds(posterior, posterior)
    means = first_second(exp_digamma(larger(shape, 1e-6)), shape) / larger(rate, 1e-30)
    return where_less(0.0, shape, larger(means, MIN_GEOMETRIC_MEAN), 0.0)


@inlined
def _next_exposure(r: Lanes, d: Lanes, excess: Lanes, dispersion: Dispersion) -> Lanes:
    """r = (g + f(r)) / (g / h + d - log d - 1). ``excess`` is d - 1, computed without cancellation."""
    return (dispersion.shape + digamma_gap(r)) / (dispersion.rate + log_gap(d, excess))


@inlined
def _load_up_to(array: np.ndarray, start: int, count: int, spare: np.ndarray) -> Lanes:
    """Load a vector without reading past the array's end. Lanes past ``count`` hold some positive number."""
    if start + WIDTH <= len(array):
        return load(array, start)
    for j in range(WIDTH):
        spare[j] = array[start + j] if j < count else 1.0
    return load(spare, 0)


@inlined
def _store_up_to(array: np.ndarray, start: int, count: int, vector: Lanes, spare: np.ndarray) -> None:
    """Store a vector without writing past the array's end. Lanes past ``count`` must be as loaded."""
    if start + WIDTH <= len(array):
        store(array, start, vector)
    else:
        store(spare, 0, vector)
        for j in range(count):
            array[start + j] = spare[j]


@inlined
def _four_couples(weights: np.ndarray, pair: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The couples (w, e) of four pairs, each repeated across a vector."""
    at = 2 * pair
    return (
        load_couple(weights, at),
        load_couple(weights, at + 2),
        load_couple(weights, at + 4),
        load_couple(weights, at + 6),
    )


@inlined
def _add_four(
    sums: np.ndarray, items: np.ndarray, starts: Four, weights: np.ndarray, pair: int, length: int
) -> None:
    """Add (w B, e beta) of four pairs to ``sums``."""
    r0, r1, r2, r3 = starts
    w0, w1, w2, w3 = _four_couples(weights, pair)
    for c in range(0, length, WIDTH):
        added = w0 * load(items, r0 + c) + w1 * load(items, r1 + c)
        added = added + w2 * load(items, r2 + c) + w3 * load(items, r3 + c)
        add_to(sums, c, added)


@inlined
def _update_row(
    row: int,
    means: np.ndarray,
    sums: np.ndarray,
    baseline: np.ndarray,
    posterior: np.ndarray,
    scales: np.ndarray,
    priors: Priors,
    totals: np.ndarray,
    length: int,
) -> np.float32:
    """Give a user or item its new posterior and scale, from its ``means`` (L,) and statistics ``sums`` (L,).

    The new means replace the old ones in ``means``, whose geometric means stay, and are added to ``totals``.
    Returns the row's score summed over the baseline.
    """
    baseline_at = row * length if len(baseline) > 1 else 0
    prior = first_second(splat(priors.factor_shape), splat(scales[row]))
    mean_sum = splat(0.0)
    score = splat(0.0)
    for c in range(0, length, WIDTH):
        old = load(means, c)
        base = load(baseline, baseline_at + c)
        summed = load(sums, c)
        from_data = first_second(old * summed, larger(base + summed, 0.0))
        new = where_less(0.0, old, prior + from_data, 0.0)  # padding stays zero
        store(posterior, row * length + c, new)
        mean = first_second(splat(0.0), firsts(new, new) / larger(new, 1e-30))
        store(means, c, first_second(old, mean))
        mean_sum += mean
        score += mean * base
    scales[row] = priors.scale_shape / (priors.scale_rate + total(mean_sum))
    for k in range(length // 2):
        totals[k] += means[2 * k + 1]
    return total(score)


@kernel
def update_users(
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    exposures: np.ndarray,
    assumed: np.ndarray,
    dispersion: Dispersion,
    items: np.ndarray,
    baseline: np.ndarray,
    posterior: np.ndarray,
    scales: np.ndarray,
    priors: Priors,
    totals: np.ndarray,
    user_means: np.ndarray,
    weights: np.ndarray,
    work: np.ndarray,
    offsets: np.ndarray,
    row_length: int | None,
) -> tuple[float, float, float]:
    """Update each user from their pairs, and keep what `add_statistics` needs.

    Read:
        indptr (users + 1,), indices (pairs,), values (pairs,): the pairs, in compressed rows
        assumed (pairs,): the dispersion that the baseline gave each pair, or empty for 1
        items (items, padded K, 2): the items' means
        baseline (users or 1, padded K, 2)
    Updated:
        exposures (pairs,): r, or empty unless it is learned
        posterior (users, padded K, 2), scales (users,)
    Added to:
        totals (padded K,): the users' new means
    Filled:
        user_means (users, L): couples (the old T, the new theta)
        weights (2 (pairs + WIDTH),): each pair's couple (w, e)
    Scratch:
        work (2, L), offsets (GROUP + PREFETCH_DISTANCE,), which starts as zeros

    Returns the sums of s and of its square over the pairs, and the largest summed score of a user.
    """
    length = or_usual(row_length, USUAL_LENGTH)
    is_large = items.size > CACHED_FLOATS
    reach = PREFETCH_DISTANCE if is_large else 0
    sums = work[0]
    spare = work[1]
    for j in range(WIDTH):
        spare[j] = j
    lane = load(spare, 0)  # each lane's own number
    score_sum = 0.0
    square_sum = 0.0
    max_total_score = 0.0
    for u in range(len(indptr) - 1):
        start = indptr[u]
        stop = indptr[u + 1]
        user = user_means[u]
        for c in range(0, length, WIDTH):
            store(user, c, _means(load(posterior, u * length + c)))
            store(sums, c, splat(0.0))
        scores = splat(0.0)
        squares = splat(0.0)
        for first in range(start, stop, GROUP):
            count = min(GROUP, stop - first)
            fill_offsets(indices[first : first + count + reach], length, offsets)

            # Put each pair's couple (T . B, s) in the weights.
            for j in range(0, count, 8):
                if is_large:
                    prefetch_four(items, four(offsets, j + reach, 1), length)
                    prefetch_four(items, four(offsets, j + reach + 4, 1), length)
                of_evens = four_dots(user, items, four(offsets, j, 2), length)
                of_odds = four_dots(user, items, four(offsets, j + 1, 2), length)
                store(weights, 2 * (first + j), fold_couples(of_evens, of_odds))

            # Update d and r, and replace each couple with (w, e), or with zeros in the padding.
            for j in range(0, count, WIDTH):
                pair = first + j
                at = 2 * pair
                remaining = count - j
                low = load(weights, at)
                high = load(weights, at + WIDTH)
                x = _load_up_to(values, pair, remaining, spare)
                s = where_less(lane, remaining, odds(low, high), 0.0)
                d = splat(1.0)
                excess = splat(0.0)  # d - 1
                if dispersion.kind != POISSON:
                    learned = dispersion.kind == LEARNED
                    r = _load_up_to(exposures, pair, remaining, spare) if learned else splat(dispersion.shape)
                    inverse = 1.0 / (r + s)
                    d = (r + x) * inverse
                    excess = (x - s) * inverse
                    if learned:
                        r = where_less(lane, remaining, _next_exposure(r, d, excess, dispersion), r)
                        _store_up_to(exposures, pair, remaining, r, spare)
                e = d - _load_up_to(assumed, pair, remaining, spare) if len(assumed) else excess
                w = where_less(lane, remaining, x / evens(low, high), 0.0)
                e = where_less(lane, remaining, e, 0.0)
                store(weights, at, weave_low(w, e))
                store(weights, at + WIDTH, weave_high(w, e))
                scores += s
                squares += s * s

            for j in range(0, count, 4):
                _add_four(sums, items, four(offsets, j, 1), weights, first + j, length)
        score_sum += total(scores)
        square_sum += total(squares)
        total_score = _update_row(u, user, sums, baseline, posterior, scales, priors, totals, length)
        max_total_score = max(max_total_score, total_score)
    return score_sum, square_sum, max_total_score


@kernel
def add_statistics(
    indptr: np.ndarray,
    rows: np.ndarray,
    user_means: np.ndarray,
    weights: np.ndarray,
    statistics: np.ndarray,
    row_length: int | None,
) -> None:
    """Add (w T, e theta) of each pair to its row of ``statistics``, after `update_users`.

    In a pass of their own, the statistics do not drive the items' means out of the cache.
    """
    length = or_usual(row_length, USUAL_LENGTH)
    is_large = statistics.size > CACHED_FLOATS
    for u in range(len(indptr) - 1):
        user = user_means[u]
        stop = indptr[u + 1]
        for p in range(indptr[u], stop - 3, 4):
            if is_large and p + PREFETCH_DISTANCE + 4 <= len(rows):
                prefetch_four(statistics, four_starts(rows, p + PREFETCH_DISTANCE, length), length)
            r0, r1, r2, r3 = four_starts(rows, p, length)
            w0, w1, w2, w3 = _four_couples(weights, p)
            for c in range(0, length, WIDTH):
                factors = load(user, c)
                add_to(statistics, r0 + c, w0 * factors)
                add_to(statistics, r1 + c, w1 * factors)
                add_to(statistics, r2 + c, w2 * factors)
                add_to(statistics, r3 + c, w3 * factors)
        for p in range(stop - (stop - indptr[u]) % 4, stop):
            if is_large and p + PREFETCH_DISTANCE < len(rows):
                for c in range(0, length, WIDTH):
                    prefetch(statistics, rows[p + PREFETCH_DISTANCE] * length + c)
            for c in range(0, length, WIDTH):
                add_to(statistics, rows[p] * length + c, load_couple(weights, 2 * p) * load(user, c))


@kernel
def update_items(
    first: int,
    stop: int,
    statistics: np.ndarray,
    baseline: np.ndarray,
    posterior: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    priors: Priors,
    totals: np.ndarray,
    work: np.ndarray,
) -> tuple[float, float]:
    """Update the items from ``first`` to ``stop``.

    Read:
        statistics (copies, items, padded K, 2): summed over the copies, and left zero
        baseline (items or 1, padded K, 2)
    Updated:
        posterior (items, padded K, 2), means (items, padded K, 2), scales (items,)
    Added to:
        totals (padded K,): the items' new means
    Scratch:
        work (2, L)

    Returns the largest summed score of an item, and the total absolute change in the means.
    """
    length = work.shape[1]
    item = work[0]
    sums = work[1]
    max_total_score = 0.0
    change = 0.0
    for i in range(first, stop):
        for c in range(0, length, WIDTH):
            summed = splat(0.0)
            for copy in range(len(statistics)):
                at = (copy * len(means) + i) * length + c
                summed += load(statistics, at)
                store(statistics, at, splat(0.0))
            store(sums, c, summed)
            store(item, c, load(means, i * length + c))
        total_score = _update_row(i, item, sums, baseline, posterior, scales, priors, totals, length)
        max_total_score = max(max_total_score, total_score)
        moved = splat(0.0)
        for c in range(i * length, (i + 1) * length, WIDTH):
            old = load(means, c)
            new = _means(load(posterior, c))
            store(means, c, new)
            moved += first_second(splat(0.0), larger(new - old, old - new))
        change += total(moved)
    return max_total_score, change


@kernel
def fill_means(posterior: np.ndarray, means: np.ndarray) -> None:
    """Fill ``means`` from ``posterior``. Both are (rows, padded K, 2), and they may be one array."""
    for c in range(0, posterior.size, WIDTH):
        store(means, c, _means(load(posterior, c)))


@kernel
def disperse_zeros(cells: np.ndarray, exposures: np.ndarray, dispersion: Dispersion) -> None:
    """Turn the score in each of ``cells`` (users, padded items) into its dispersion given x = 0.

    Where r is learned, ``exposures`` has the same shape and is updated too.
    """
    for c in range(0, cells.size, WIDTH):
        s = load(cells, c)
        r = load(exposures, c) if dispersion.kind == LEARNED else splat(dispersion.shape)
        inverse = 1.0 / (r + s)
        store(cells, c, r * inverse)
        if dispersion.kind == LEARNED:
            store(exposures, c, _next_exposure(r, r * inverse, 0.0 - s * inverse, dispersion))
