"""The latent counts of `hnbf.sampler`. K stands for the number of factors, padded to whole vectors."""

import math

import numpy as np

from tallyrec.numerics.primitives.hashing import mix, unit
from tallyrec.numerics.primitives.jit import inlined, kernel, subroutine
from tallyrec.numerics.primitives.lanes import WIDTH, load, splat, store, total

MAX_EXACT = 200  # expected sessions of a pair. More are shared out by a normal approximation

_FIRST_EVENTS = 8  # of a count, for each of which a coin is tossed. The later ones are skipped over
_at = np.uint64  # an unsigned index, which saves Numba's test for a negative one


@inlined
def _n_sessions(n_events: float, shape: float, key: np.uint64) -> int:
    """A Chinese restaurant's tables: event j, counted from 0, opens one with chance shape / (shape + j)."""
    n_sessions = 1
    for event in range(1, int(min(n_events, _FIRST_EVENTS))):
        n_sessions += unit(mix(key, event)) * (shape + event) < shape
    passed, n_drawn = float(_FIRST_EVENTS), _FIRST_EVENTS
    while passed < n_events:  # propose at the present chance, which is the highest of those to come
        proposed = passed + np.floor(-math.log(unit(mix(key, n_drawn))) / math.log1p(shape / passed))
        n_sessions += (
            proposed < n_events and unit(mix(key, n_drawn + 1)) * (shape + proposed) < shape + passed
        )
        passed, n_drawn = proposed + 1, n_drawn + 2
    return n_sessions


@inlined
def _normal(key: np.uint64, number: int) -> float:
    radius = math.sqrt(-2 * math.log(unit(mix(key, 2 * number))))
    return radius * math.cos(2 * math.pi * unit(mix(key, 2 * number + 1)))


@subroutine
def _share_many(
    n_events: float, shape: float, weights: np.ndarray, key: np.uint64, user: np.ndarray, item: np.ndarray
) -> float:
    """Add whole counts with about the exact draw's mean and covariance. Returns their total."""
    mean = shape * math.log1p(n_events / shape)
    variance = max(mean - shape * n_events / (shape + n_events), 0.0)
    weight = common = 0.0
    for k in range(len(weights)):
        weight += weights[k]
        common += math.sqrt(weights[k]) * _normal(key, k)
    n_sessions = mean + math.sqrt(variance) * _normal(key, len(weights))
    for k in range(len(weights)):
        share = weights[k] / weight
        noise = math.sqrt(share) * _normal(key, k) - share * common / math.sqrt(weight)
        count = max(np.floor(n_sessions * share + math.sqrt(mean) * noise + 0.5), 0.0)
        user[k] += count
        item[k] += count
    return n_sessions


@kernel
def count_sessions(
    first: int,
    stop: int,
    pairs: tuple[np.ndarray, np.ndarray, np.ndarray],
    theta: np.ndarray,
    beta: np.ndarray,
    concentration: float,
    key: int,
    user_counts: np.ndarray,
    item_counts: np.ndarray,
    sessions: np.ndarray,
    work: np.ndarray,
) -> None:
    """Draw the sessions behind the pairs of the users from ``first`` to ``stop``, and each one's factor.

    A pair of rate s is negative binomial with the shape s ``concentration``. Its value is its whole number
    of events. The counts, (users, K) and (items, K), are added to, and ``sessions`` gets each pair's.
    ``work`` is scratch, (2, K).
    """
    indptr, indices, values = pairs
    length = theta.shape[1]
    weights, lanes = work[0], work[1]
    for user in range(first, stop):
        for p in range(indptr[user], indptr[user + 1]):
            item = indices[_at(p)]
            sums = splat(0.0)
            for c in range(0, length, WIDTH):
                products = load(theta, user * length + c) * load(beta, item * length + c)
                store(weights, c, products)
                sums += products
            store(lanes, 0, sums)
            n_events, shape, own_key = float(values[_at(p)]), total(sums) * concentration, mix(key, p)
            if n_events > MAX_EXACT and shape * math.log1p(n_events / shape) > MAX_EXACT:
                sessions[p] = _share_many(
                    n_events, shape, weights, own_key, user_counts[user], item_counts[item]
                )
                continue

            # A session's factor is found in two steps: its lane, and then its place among that lane's.
            for lane in range(1, WIDTH):
                lanes[lane] += lanes[lane - 1]
            sessions[p] = n_sessions = _n_sessions(n_events, shape, own_key)
            for session in range(n_sessions):
                bits = mix(own_key, -2 - session)
                target = unit(bits) * lanes[WIDTH - 1]
                k = 0
                for lane in range(WIDTH - 1):
                    k += lanes[lane] < target
                target = unit(bits << np.uint64(23)) * (lanes[_at(k)] - (lanes[_at(k - 1)] if k else 0))
                chosen = k
                for place in range(k + WIDTH, length, WIDTH):
                    target -= weights[_at(place - WIDTH)]
                    chosen = place if (target > 0) & (weights[_at(place)] > 0) else chosen
                user_counts[_at(user), _at(chosen)] += 1
                item_counts[_at(item), _at(chosen)] += 1
