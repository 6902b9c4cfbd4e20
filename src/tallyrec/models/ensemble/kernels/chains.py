"""Fold-in through the chains, and their scores.

A matrix of `Rows` is CSR, except that a well-filled row is stored whole and has no indices. Its ``starts``
(rows + 1, 2) has each row's offsets into ``values`` and ``indices``.
"""

import math

import numpy as np

from tallyrec.numerics.gram import Compressed
from tallyrec.numerics.primitives.jit import inlined, kernel
from tallyrec.numerics.primitives.lanes import WIDTH, load, prefetch, splat, store, total, where_less

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]  # starts, indices, values

N_PASSES = 2  # further passes of fold-in magnify the differences between chains
MIN_LOADING = 0.02  # in pairs; a factor with less of a history is passed over

_AHEAD = 2  # rows between a prefetch and its use
_at = np.uint64  # an unsigned index, which saves Numba's test for a negative one
_ZERO = np.float32(0)


@inlined
def _prefetch_row(rows: Rows, row: int) -> None:
    starts, indices, values = rows
    for offset in range(0, 3 * WIDTH, WIDTH):
        prefetch(values, starts[_at(row), 0] + offset)
        prefetch(indices, starts[_at(row), 1] + offset)


@inlined
def _dot_row(rows: Rows, row: int, vector: np.ndarray) -> np.float32:
    """A row's inner product with ``vector``, whose length is a multiple of WIDTH."""
    starts, indices, values = rows
    first = starts[_at(row), 0]
    length = starts[_at(row + 1), 0] - first
    place = starts[_at(row), 1]
    if place == starts[_at(row + 1), 1]:
        wide = splat(0.0)
        for j in range(0, length, WIDTH):
            wide += load(values, first + j) * load(vector, j)
        return np.float32(total(wide))
    even = odd = _ZERO  # two sums, so that an addition need not wait for the one before
    for j in range(0, length - 1, 2):
        even += values[_at(first + j)] * vector[_at(indices[_at(place + j)])]
        odd += values[_at(first + j + 1)] * vector[_at(indices[_at(place + j + 1)])]
    if length & 1:
        even += values[_at(first + length - 1)] * vector[_at(indices[_at(place + length - 1)])]
    return even + odd


@inlined
def _add_row(rows: Rows, row: int, scale: np.float32, vector: np.ndarray) -> None:
    """Add a multiple of a row to ``vector``."""
    starts, indices, values = rows
    first = starts[_at(row), 0]
    length = starts[_at(row + 1), 0] - first
    place = starts[_at(row), 1]
    if place == starts[_at(row + 1), 1]:
        whole = length - length % WIDTH
        for j in range(0, whole, WIDTH):
            store(vector, j, load(vector, j) + scale * load(values, first + j))
        for j in range(whole, length):
            vector[_at(j)] += scale * values[_at(first + j)]
    else:
        for j in range(length):
            vector[_at(indices[_at(place + j)])] += scale * values[_at(first + j)]


@inlined
def _fold_in(
    items: np.ndarray,
    weights: np.ndarray,
    by_item: Rows,
    smoothing: np.ndarray,
    inverse_totals: np.ndarray,
    prior: np.float32,
    theta: np.ndarray,
    loadings: np.ndarray,
) -> None:
    """Divide each of one history's ``items`` among one chain's factors, by passes of EM from a uniform start.

    ``loadings`` gets each factor's part of the history. ``theta`` gets the user's factors as the last pass
    used them, times ``inverse_totals``.
    """
    for k in range(0, len(theta), WIDTH):
        store(loadings, k, splat(0.0))
    for n_done in range(N_PASSES):
        wide = splat(0.0)
        for k in range(0, len(theta), WIDTH):
            store(theta, k, (prior + load(loadings, k)) * load(inverse_totals, k))
            store(loadings, k, splat(0.0))
            wide += load(theta, k)
        theta_sum = total(wide)
        for p in range(len(items)):
            if n_done == 0 and p + 2 * _AHEAD < len(items):
                prefetch(by_item[0], 2 * items[p + 2 * _AHEAD])
                _prefetch_row(by_item, items[p + _AHEAD])
            item = items[p]
            normalizer = smoothing[_at(item)] * theta_sum + _dot_row(by_item, item, theta) + np.float32(1e-30)
            _add_row(by_item, item, weights[p] / normalizer, loadings)
        for k in range(0, len(theta), WIDTH):
            store(loadings, k, load(loadings, k) * load(theta, k))


@inlined
def _fill_worths(
    loadings: np.ndarray,
    inverse_totals: np.ndarray,
    weight: np.float32,
    saturation: np.float32,
    worths: np.ndarray,
) -> None:
    """worths = weight · inverse_totals · the kept loadings, saturated and scaled back to their total"""
    before = after = splat(0.0)
    for k in range(0, len(loadings), WIDTH):
        kept = where_less(load(loadings, k), MIN_LOADING, 0.0, load(loadings, k))
        saturated = kept / (np.float32(1) + saturation * kept)
        store(worths, k, saturated)
        before += kept
        after += saturated
    scale = weight * np.float32(total(before) / (total(after) + np.float32(1e-30)))
    for k in range(0, len(loadings), WIDTH):
        store(worths, k, scale * load(worths, k) * load(inverse_totals, k))


@kernel
def fold_in_all(
    histories: Compressed,
    by_item: Rows,
    edges: np.ndarray,
    smoothing: np.ndarray,
    inverse_totals: np.ndarray,
    priors: np.ndarray,
    chain_weights: np.ndarray,
    saturation: np.float32,
    scratch: np.ndarray,
    worths: np.ndarray,
) -> None:
    """Fold the histories into each chain of positive weight, and fill its part of ``worths``.

    ``worths`` (histories, factors) gets what a count of each factor adds to an item's score. The chains'
    factors lie end to end between ``edges`` (chains + 1,), which are multiples of WIDTH. ``by_item`` has a
    row of counts for each chain and item. ``smoothing`` is (chains, items), ``priors`` and ``chain_weights``
    are (chains,), and ``inverse_totals`` is (factors,). ``scratch`` (2, factors) ends with the last
    history's theta and loadings.
    """
    indptr, items, weights = histories
    for chain in range(len(chain_weights)):
        if chain_weights[chain] <= 0:
            continue
        first = edges[chain]
        stop = edges[chain + 1]
        rows = (by_item[0][chain * smoothing.shape[1] :], by_item[1], by_item[2])
        inverses = inverse_totals[first:stop]
        theta = scratch[0][first:stop]
        loadings = scratch[1][first:stop]

        for u in range(len(worths)):
            own_items = items[indptr[u] : indptr[u + 1]]
            own_weights = weights[indptr[u] : indptr[u + 1]]
            _fold_in(own_items, own_weights, rows, smoothing[chain], inverses, priors[chain], theta, loadings)
            _fill_worths(loadings, inverses, chain_weights[chain], saturation, worths[u][first:stop])


@kernel
def add_factors(
    worths: np.ndarray, by_factor: Rows, edges: np.ndarray, active: np.ndarray, scores: np.ndarray
) -> None:
    """Add each factor's counts, times its ``worths``, to ``scores`` (histories, items).

    It goes chain by chain, so that one chain's rows stay in the cache. ``active`` is (factors,).
    """
    for chain in range(len(edges) - 1):
        for u in range(len(scores)):
            own = worths[u]
            n_active = 0
            for k in range(edges[chain], edges[chain + 1]):
                active[_at(n_active)] = k  # written every time and kept if large, which avoids a branch
                n_active += own[_at(k)] > 0
            for place in range(n_active):
                if place + _AHEAD < n_active:
                    _prefetch_row(by_factor, active[place + _AHEAD])
                _add_row(by_factor, active[place], own[active[place]], scores[u])


@kernel
def finish_scores(
    indptr: np.ndarray, user_prior: float, prior_scores: np.ndarray, discounts: np.ndarray, scores: np.ndarray
) -> None:
    """scores[u, i] = (scores[u, i] + prior_scores[i]) discounts[i] / (user_prior + u's number of pairs)"""
    for u in range(len(scores)):
        row = scores[u]
        scale = np.float32(1 / (user_prior + (indptr[u + 1] - indptr[u])))
        for item in range(len(row)):
            row[item] = (row[item] + prior_scores[item]) * discounts[item] * scale


@kernel
def damp_counts(indptr: np.ndarray, counts: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out`` (pairs,) with √log(1 + count / its row's mean), scaled to a mean of 1 in each row."""
    for u in range(len(indptr) - 1):
        first = indptr[u]
        stop = indptr[u + 1]
        count_sum = 0.0
        for p in range(first, stop):
            count_sum += counts[p]
        damped_sum = 0.0
        for p in range(first, stop):
            out[p] = math.sqrt(math.log1p(counts[p] / (count_sum / (stop - first))))
            damped_sum += out[p]
        for p in range(first, stop):
            out[p] /= damped_sum / (stop - first)
