"""Posterior predictive checks that serve every model."""

from collections.abc import Iterator

import numpy as np

from tallyrec.data.degrees import Degrees, degree_check
from tallyrec.numerics.threads import spans
from tallyrec.query.capabilities import HasPairRates
from tallyrec.query.fitted import Fitted
from tallyrec.query.scorer import UserBatch

_N_REPLICAS = 20
_MAX_CELLS = 6 * 10**7  # users times items in a replica; larger data is sampled by user
_BLOCK_CELLS = 2**21  # drawn at once, which bounds memory
_N_BINS = 2**15  # one for each value of a positive float32's top 16 bits
_LOG_SCALES = (-60.0, 60.0)  # the range in which the rates' common factor is sought


def replicated_degrees(state: Fitted) -> tuple[dict[str, np.ndarray], int]:
    """Compare the degrees of the training data with those of replicas that the model draws.

    A replica gives the same users each item with the model's probability. Rates that are only relative are
    first scaled to give as many pairs as the data has. Returns the columns of `degree_check` and the number
    of users in it, who are an even sample where the data is large.
    """
    pairs = state.liked.data.pairs
    rates = HasPairRates.required(state.scorer)
    rng = np.random.default_rng(0)
    users = _checked_users(state)
    observed = Degrees.of(pairs.take(users))
    scale = _matching_scale(state, rates, users, observed.users.sum()) if rates.rates_are_relative else 1.0
    user_degrees = np.zeros((_N_REPLICAS, len(users)), np.int64)
    item_degrees = np.zeros((_N_REPLICAS, pairs.n_items), np.int64)
    for rows, batch in _blocks(state, users):
        probabilities = -np.expm1(-scale * rates.pair_rates(batch))
        for replica in range(_N_REPLICAS):
            drawn = rng.random(probabilities.shape, np.float32) < probabilities
            user_degrees[replica, rows] = np.count_nonzero(drawn, axis=1)
            item_degrees[replica] += np.count_nonzero(drawn, axis=0)
    return degree_check(observed, map(Degrees, user_degrees, item_degrees)), len(users)


def thresholded_degrees(state: Fitted, threshold: float) -> tuple[dict[str, np.ndarray], float]:
    """Compare the degrees of the training data with those of the cells that score above ``threshold``.

    Returns the columns of `degree_check`, and the number of such cells over the number of pairs.
    """
    users = _checked_users(state)
    observed = Degrees.of(state.liked.data.pairs.take(users))
    predicted = Degrees(np.zeros(len(users), np.int64), np.zeros(state.data.n_items, np.int64))
    for rows, batch in _blocks(state, users):
        above = state.scorer.item_scores(batch, np.arange(state.data.n_items)) > threshold
        predicted.users[rows] = np.count_nonzero(above, axis=1)
        predicted.items[:] += np.count_nonzero(above, axis=0)
    return degree_check(observed, [predicted]), float(predicted.users.sum() / max(observed.users.sum(), 1))


def _checked_users(state: Fitted) -> np.ndarray:
    """Every user, or an even sample where the data is large."""
    n_users, n_items = state.data.pairs.shape
    return np.arange(0, n_users, 1 + n_users * n_items // _MAX_CELLS)


def _blocks(state: Fitted, users: np.ndarray) -> Iterator[tuple[slice, UserBatch]]:
    """The users in blocks of bounded memory, each with its place among them."""
    for first, stop in spans(len(users), max(1, _BLOCK_CELLS // state.data.n_items)):
        yield slice(first, stop), state.batch(users[first:stop])


def _matching_scale(state: Fitted, rates: HasPairRates, users: np.ndarray, n_pairs: int) -> float:
    """The factor c at which Σ 1 - exp(-c rate) over the users' cells is ``n_pairs``."""
    n_cells = np.zeros(_N_BINS, np.int64)
    for _, batch in _blocks(state, users):
        block = np.ascontiguousarray(rates.pair_rates(batch), np.float32)
        n_cells += np.bincount(block.ravel().view(np.uint32) >> 16, minlength=_N_BINS)
    bins = np.flatnonzero(n_cells)
    centres = (bins << 16 | 1 << 15).astype(np.uint32).view(np.float32).astype(np.float64)
    low, high = _LOG_SCALES
    for _ in range(30):  # bisection, which also ends if every cell is a pair
        middle = (low + high) / 2
        if n_cells[bins] @ -np.expm1(-np.exp(middle) * centres) < n_pairs:
            low = middle
        else:
            high = middle
    return float(np.exp(high))
