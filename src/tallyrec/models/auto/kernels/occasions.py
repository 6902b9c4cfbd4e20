"""Summaries of occasions by user, by pair and by item.

Occasions come in CSR rows: ``indptr`` is (users + 1,), and ``items`` and ``ages`` are (occasions,). A row is
sorted by item and then by age, so a pair's occasions are adjacent and its latest comes first. Ages are in
horizons.
"""

import math

import numpy as np

from tallyrec.numerics.gram import Compressed
from tallyrec.numerics.primitives.jit import inlined, kernel

TREND_HALF_LIVES = (1 / 16, 1 / 4, 1.0, 4.0)

# The columns of `count_by_item` that follow one for each of TREND_HALF_LIVES.
DEGREE, OCCASIONS, RECENT_OCCASIONS = range(4, 7)
N_ITEM_COUNTS = 7

# The last two axes of `count_by_window`. From the third on, each half-life is a quarter of the one before.
FIRSTS, VOTES, REPEATS = range(3)
HALF_LIVES = (math.inf, 16.0, 4.0, 1.0, 1 / 4, 1 / 16, 1 / 64)
N_DECAYS = len(HALF_LIVES)
_NEGLIGIBLE = 1e-6

MOMENT = 0.05  # horizons added to a time before its logarithm is taken
N_PERIODS = 63  # of a quarter horizon each, in which a user's regularity is counted


@inlined
def _pair_end(items: np.ndarray, start: int, stop: int) -> int:
    """Where the occasions of the pair that begins at ``start`` end."""
    end = start + 1
    while end < stop and items[end] == items[start]:
        end += 1
    return end


@inlined
def _latest(ages: np.ndarray, start: int, stop: int) -> float:
    latest = np.inf if start < stop else 0.0
    for occasion in range(start, stop):
        latest = min(latest, ages[occasion])
    return latest


@inlined
def _fourth_power(x: float) -> float:
    """Numba would compile a general loop for ``x**4``."""
    square = x * x
    return square * square


@inlined
def _decay(age: float, half_life: float) -> float:
    return math.exp(max(-math.log(2) * age / half_life, -60.0))


@kernel
def describe_users(indptr: np.ndarray, items: np.ndarray, ages: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out`` (users, 7) with the logarithms that `signals.activity` names."""
    for user in range(len(out)):
        start = indptr[user]
        stop = indptr[user + 1]
        n_pairs = 0
        oldest = 0.0
        recent = 0.0
        recent_new = 0.0
        periods = 0  # a bit for each period with an occasion
        for occasion in range(start, stop):
            age = ages[occasion]
            slow = _decay(age, 4.0)
            recent += _fourth_power(slow)
            if 4 * age < N_PERIODS:
                periods |= 1 << int(4 * age)
            if occasion + 1 == stop or items[occasion + 1] != items[occasion]:
                n_pairs += 1
                oldest = max(oldest, age)
                recent_new += slow
        regularity = 0.0
        for period in range(N_PERIODS - 1, -1, -1):
            regularity = regularity * 2 ** (-1 / 16) + (periods >> period & 1)
        out[user, 0] = math.log(stop - start + 1)
        out[user, 1] = math.log(_latest(ages, start, stop) + MOMENT)
        out[user, 2] = math.log(oldest + MOMENT)
        out[user, 3] = math.log(recent + 0.5)
        out[user, 4] = math.log(recent_new + 0.5)
        out[user, 5] = math.log(regularity + 0.25)
        out[user, 6] = math.log((stop - start + 1) / (n_pairs + 1))


@kernel
def describe_pairs(indptr: np.ndarray, items: np.ndarray, ages: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out`` (pairs, 9) with the features that `signals.habit` names."""
    pair = 0
    for user in range(len(indptr) - 1):
        start = indptr[user]
        stop = indptr[user + 1]
        user_latest = _latest(ages, start, stop)
        while start < stop:
            end = _pair_end(items, start, stop)
            fast = 0.0
            middle = 0.0
            slow = 0.0
            for occasion in range(start, end):
                weight = _decay(ages[occasion], 4.0)
                slow += weight
                middle += _fourth_power(weight)
                fast += _fourth_power(_fourth_power(weight))
            count = end - start
            out[pair, 0] = math.log(count)
            out[pair, 1] = math.log(fast + 0.1)
            out[pair, 2] = math.log(middle + 0.1)
            out[pair, 3] = math.log(slow + 0.1)
            out[pair, 4] = math.log(ages[start] + MOMENT)
            out[pair, 5] = math.log(ages[start] - user_latest + 0.25)
            out[pair, 6] = math.log(ages[end - 1] + MOMENT)
            out[pair, 7] = math.log((ages[end - 1] - ages[start]) / (count - 1) + MOMENT) if count > 1 else 0
            out[pair, 8] = count == 1
            pair += 1
            start = end


@kernel
def decayed_counts(
    indptr: np.ndarray,
    items: np.ndarray,
    ages: np.ndarray,
    half_life: float,
    from_latest: bool,
    out: np.ndarray,
) -> None:
    """Fill ``out`` (pairs,). With ``from_latest``, ages count from each user's latest occasion."""
    pair = 0
    for user in range(len(indptr) - 1):
        start = indptr[user]
        stop = indptr[user + 1]
        origin = _latest(ages, start, stop) if from_latest else 0.0
        while start < stop:
            end = _pair_end(items, start, stop)
            count = 0.0
            for occasion in range(start, end):
                count += _decay(ages[occasion] - origin, half_life)
            out[pair] = count
            pair += 1
            start = end


@kernel
def count_by_item(indptr: np.ndarray, items: np.ndarray, ages: np.ndarray, out: np.ndarray) -> None:
    """Add to ``out`` (items, N_ITEM_COUNTS). Its first columns are decayed counts of first occasions."""
    for user in range(len(indptr) - 1):
        stop = indptr[user + 1]
        for occasion in range(indptr[user], stop):
            item = items[occasion]
            weight = _decay(ages[occasion], 1.0)
            out[item, OCCASIONS] += 1
            out[item, RECENT_OCCASIONS] += weight
            if occasion + 1 == stop or items[occasion + 1] != item:
                for column, half_life in enumerate(TREND_HALF_LIVES):
                    out[item, column] += _decay(ages[occasion], half_life)
                out[item, DEGREE] += 1


@kernel
def count_by_window(
    occasions: Compressed, origin: float, rows: np.ndarray, n_firsts: np.ndarray, out: np.ndarray
) -> None:
    """Add each occasion of age ``origin`` or more to ``out`` (rows + 1, windows, 3, N_DECAYS).

    A window is one horizon of ages from the origin on, and the last one takes all older ages too. An occasion
    counts in its item's one of the ``rows`` (items,), unless that is -1, and in the last row. It decays to
    its window's start. The third axis has FIRSTS, VOTES and REPEATS, where a vote is a first occasion over
    the square root of its user's number of those in that horizon. ``n_firsts`` has a zero for each horizon.
    """
    indptr, items, ages = occasions
    last_window = out.shape[1] - 1
    for user in range(len(indptr) - 1):
        start = indptr[user]
        stop = indptr[user + 1]
        for occasion in range(start, stop):
            if ages[occasion] >= origin and (occasion + 1 == stop or items[occasion + 1] != items[occasion]):
                n_firsts[int(ages[occasion] - origin)] += 1
        for occasion in range(start, stop):
            age = ages[occasion] - origin
            if age < 0:
                continue
            window = min(int(age), last_window)
            row = rows[items[occasion]]
            is_first = occasion + 1 == stop or items[occasion + 1] != items[occasion]
            vote = 1 / math.sqrt(n_firsts[int(age)]) if is_first else 0.0
            kind = FIRSTS if is_first else REPEATS
            weight = 1.0
            for decay in range(N_DECAYS):
                out[-1, window, kind, decay] += weight
                out[-1, window, VOTES, decay] += weight * vote
                if row >= 0:
                    out[row, window, kind, decay] += weight
                    out[row, window, VOTES, decay] += weight * vote
                weight = _fourth_power(weight) if decay else _decay(age - window, HALF_LIVES[1])
                if weight < _NEGLIGIBLE:
                    break
        for occasion in range(start, stop):
            n_firsts[int(max(ages[occasion] - origin, 0))] = 0
