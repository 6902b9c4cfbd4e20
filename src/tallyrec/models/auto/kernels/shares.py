"""From the signals' scores to the probability of a new item, a row of items at a time.

Arrays marked "padded" have their items rounded up to whole vectors.
"""

import math
from typing import NamedTuple

import numpy as np

from tallyrec.numerics.gram import Compressed
from tallyrec.numerics.primitives import special
from tallyrec.numerics.primitives.jit import inlined, kernel
from tallyrec.numerics.primitives.lanes import WIDTH, larger, load, prefetch, splat, store, total, where_less

SEEN_WEIGHT = 0.01  # of a user's own items in the sum of their shares, which keeps that sum above 0


class Scalings(NamedTuple):
    """Each score's `Scaling`, in float32."""

    totals: np.ndarray  # (scores,)
    floors: np.ndarray  # (scores,)
    item_scales: np.ndarray  # (scores, padded)


class ItemTerms(NamedTuple):
    """What the ranking knows of the items, in float32."""

    is_old: np.ndarray  # (padded,): 1 for the items that count in sums, and otherwise 0
    base: np.ndarray  # (padded,): the item features times their coefficients
    sloped: np.ndarray  # (features, padded): those whose slopes differ from user to user


@kernel
def user_terms(
    features: np.ndarray, ranges: np.ndarray, linear_map: np.ndarray, constants: np.ndarray, out: np.ndarray
) -> None:
    """Fill ``out`` (terms, users) with a linear map of the users' ``features`` (users, F).

    The features are first clipped and centred by ``ranges`` (3, F): their least, mean and greatest values.
    The last term is a logit, and is turned into its probability.
    ``linear_map`` is (terms, F), and ``constants`` is (terms,).
    """
    for user in range(len(features)):
        for term in range(len(out)):
            value = constants[term]
            for f in range(features.shape[1]):
                centred = np.float32(min(max(features[user, f], ranges[0, f]), ranges[2, f]) - ranges[1, f])
                value += linear_map[term, f] * centred
            out[term, user] = value if term < len(out) - 1 else 1 / (1 + math.exp(-value))


@inlined
def _scale_to(wanted_sum: float, row: np.ndarray, is_old: np.ndarray) -> np.float32:
    """The factor that gives the positive scores of a row's old items this sum."""
    summed = splat(0.0)
    for at in range(0, len(row), WIDTH):
        summed += larger(load(row, at), 0.0) * load(is_old, at)
    return np.float32(wanted_sum * (1 / (total(summed) + 1e-30)))


@kernel
def ranking_scores(
    scores: np.ndarray, scalings: Scalings, items: ItemTerms, slopes: np.ndarray, out: np.ndarray
) -> None:
    """Fill ``out`` (users, padded) with each item's score in a user's softmax:

        Σ_s slope_s log(floor_s + total_s share_s item_scale_s)  +  Σ_f slope_f sloped_f  +  base

    share_s is a row of ``scores`` (scores, users, padded), clipped at 0 and scaled to sum to 1 over the old
    items. ``slopes`` has a column for each user, and starts with a row for each score and then for each
    sloped item feature.
    """
    n_scores, n_users, width = scores.shape
    for user in range(n_users):
        row = out[user]
        for at in range(0, width, WIDTH):
            store(row, at, splat(0.0))
        for s in range(n_scores - 1, -1, -1):
            own = scores[s, user]
            scale = _scale_to(scalings.totals[s], own, items.is_old)
            item_scales, floor, slope = scalings.item_scales[s], scalings.floors[s], slopes[s, user]
            for at in range(0, width, WIDTH):
                scaled = larger(load(own, at), 0.0) * scale
                store(row, at, slope * special.log(scaled * load(item_scales, at) + floor) + load(row, at))
        for at in range(0, width, WIDTH):
            by_item = load(items.base, at)
            for f in range(len(items.sloped)):
                by_item += slopes[n_scores + f, user] * load(items.sloped, f * width + at)
            store(row, at, load(row, at) + by_item)


@kernel
def log_softmax(
    rows: np.ndarray, is_old: np.ndarray, histories: Compressed, scratch: np.ndarray, log_sums: np.ndarray
) -> None:
    """Turn ``rows`` (users, padded) of scores into log shares, by subtracting ``log_sums`` (users,).

    The shares of the old items add up to 1, with those in a user's history counted at SEEN_WEIGHT.
    ``log_sums`` is filled here, and ``scratch`` is (padded,).
    """
    indptr, seen, _ = histories
    for user in range(len(rows)):
        row = rows[user]
        highest = splat(-1e30)
        for at in range(0, len(row), WIDTH):
            highest = larger(highest, where_less(load(is_old, at), 0.5, highest, load(row, at)))
        store(scratch, 0, highest)
        peak = scratch[0]
        for lane in range(1, WIDTH):
            peak = max(peak, scratch[lane])

        for at in range(0, len(row), WIDTH):
            counted = load(is_old, at)
            store(scratch, at, counted * special.exp(counted * (load(row, at) - peak)))
        for place in range(indptr[user], indptr[user + 1]):
            scratch[seen[place]] *= SEEN_WEIGHT
        summed = splat(0.0)
        for at in range(0, len(row), WIDTH):
            summed += load(scratch, at)
        log_sum = np.float32(peak + math.log(total(summed)))
        log_sums[user] = log_sum
        for at in range(0, len(row), WIDTH):
            store(row, at, load(row, at) - log_sum)


@kernel
def calibrate(
    rows: np.ndarray, knots: np.ndarray, slopes: np.ndarray, offsets: np.ndarray, chances: np.ndarray
) -> None:
    """Turn the log shares in ``rows`` (users, padded) into chances[u] sigmoid(offsets[u] + f(log share)).

    f is piecewise linear, with three ``slopes`` around two ascending ``knots``, and 0 at the second knot.
    """
    for user in range(len(rows)):
        row = rows[user]
        for at in range(0, len(row), WIDTH):
            above_low = load(row, at) - knots[0]
            above_high = load(row, at) - knots[1]
            low = where_less(above_low, 0.0, above_low, 0.0)
            high = larger(above_high, 0.0)
            logit = offsets[user] + slopes[0] * low + slopes[1] * (above_high - low - high) + slopes[2] * high
            store(row, at, chances[user] / (1.0 + special.exp(0.0 - larger(logit, -60.0))))


@kernel
def cell_scores(
    cells: Compressed,
    evidence: tuple[np.ndarray, np.ndarray],
    scalings: Scalings,
    item_terms: np.ndarray,
    slopes: np.ndarray,
    out: tuple[np.ndarray, np.ndarray],
) -> None:
    """`ranking_scores` and `log_softmax` for some cells, whose values are their weights in a user's sum.

    ``evidence`` has the cells' scores (scores, padded cells), which are overwritten, and the totals (scores,
    users) of their whole rows. ``item_terms`` has a row for each item: whether it is old, its base, its
    scales, and its sloped features. ``out`` gets the log shares (padded cells,) and the users' log sums.
    """
    indptr, items, weights = cells
    scores, totals = evidence
    log_shares, log_sums = out
    n_scores = len(scores)
    for user in range(len(log_sums)):
        for cell in range(indptr[user], indptr[user + 1]):
            prefetch(item_terms, items[min(cell + WIDTH, len(items) - 1)] * item_terms.shape[1])
            own = item_terms[np.uint32(items[cell])]
            weights[cell] *= own[0]
            log_shares[cell] = own[1]
            for f in range(n_scores, len(own) - 2):
                log_shares[cell] += slopes[f, user] * own[2 + f]
            for s in range(n_scores):
                scale = scalings.totals[s] / (totals[s, user] + np.float32(1e-30))
                scores[s, cell] = (
                    max(scores[s, cell], np.float32(0)) * scale * own[2 + s] + scalings.floors[s]
                )
    for at in range(0, scores.size, WIDTH):
        store(scores, at, special.log(larger(load(scores, at), 1e-30)))

    for user in range(len(log_sums)):
        peak = np.float32(-1e30)
        for cell in range(indptr[user], indptr[user + 1]):
            for s in range(n_scores):
                log_shares[cell] += slopes[s, user] * scores[s, cell]
            peak = max(peak, log_shares[cell] if weights[cell] > 0 else peak)
        for cell in range(indptr[user], indptr[user + 1]):
            scores[0, cell] = min(log_shares[cell] - peak, np.float32(0))
        log_sums[user] = peak
    for at in range(0, scores.shape[1], WIDTH):
        store(scores, at, special.exp(larger(load(scores, at), -80.0)))

    for user in range(len(log_sums)):
        summed = 0.0
        for cell in range(indptr[user], indptr[user + 1]):
            summed += weights[cell] * scores[0, cell]
        log_sums[user] += math.log(summed)
        for cell in range(indptr[user], indptr[user + 1]):
            log_shares[cell] -= log_sums[user]
