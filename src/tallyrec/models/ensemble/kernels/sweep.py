"""The collapsed Gibbs sampler, in which each pair (u, i) carries the label of one of K factors:

    p(label = k | the rest)  ∝  (n_uk + a) (n_ik + l) / (n_k + N l)

The n count the other pairs with label k, and N is the number of items. The product splits in two. The part
with n_ik holds most of the mass, on the few factors that the item uses, so each item keeps those in a list.
The part with l is drawn by rejection from the user's own labels. Nothing costs K a pair. The draw is exact.

The lists lie in one array of 32-bit words, so that each takes few cache lines. ``factors`` is its uint32 view
and ``counts`` its float32 view. The word at ``starts[item]`` is the length of that item's list in words. From
two words later, each factor is followed by its count. A *slot* is the position of a factor in that array.
"""

from typing import NamedTuple

import numpy as np

from tallyrec.numerics.primitives.hashing import mix, unit
from tallyrec.numerics.primitives.jit import inlined, kernel
from tallyrec.numerics.primitives.lanes import WIDTH, prefetch

MIN_SAMPLES = 2  # a label sampled only once for an item is noise, and such labels are most of the entries

_PREFETCH_PAIRS = 4  # between asking for a list and using it
_at = np.uint64  # an unsigned index, which saves Numba's test for a negative one
_ZERO = np.float32(0)
_ONE = np.float32(1)


class Prior(NamedTuple):
    """The prior's pseudo-counts for each factor."""

    user: np.float32  # a
    item: np.float32  # l
    all_items: np.float32  # N l


@inlined
def _find_or_append(factors: np.ndarray, counts: np.ndarray, start: int, factor: int) -> int:
    """The slot of a factor in the list at ``start``, which gains it with a count of zero if need be."""
    end = start + 2 + factors[_at(start)]
    for slot in range(start + 2, end, 2):
        if factors[_at(slot)] == factor:
            return slot
    factors[_at(start)] += 2
    factors[_at(end)] = factor
    counts[_at(end + 1)] = _ZERO
    return end


@inlined
def _decrement(factors: np.ndarray, counts: np.ndarray, start: int, slot: int) -> None:
    """Take one from a count in the list at ``start``. If it reaches zero, the last entry takes its slot."""
    counts[_at(slot + 1)] -= _ONE
    if counts[_at(slot + 1)] == _ZERO:
        last = start + np.int64(factors[_at(start)])
        factors[_at(slot)] = factors[_at(last)]
        counts[_at(slot + 1)] = counts[_at(last + 1)]
        factors[_at(start)] -= 2


@kernel
def fill_lists(
    indices: np.ndarray, labels: np.ndarray, starts: np.ndarray, factors: np.ndarray, counts: np.ndarray
) -> None:
    """Count some pairs into the lists. ``indices`` (pairs,) has their items, and ``labels`` their labels."""
    for p in range(len(labels)):
        prefetch(counts, starts[_at(indices[min(p + 2 * _PREFETCH_PAIRS, len(labels) - 1)])])
        slot = _find_or_append(factors, counts, starts[indices[p]], np.int64(labels[p]))
        counts[slot + 1] += _ONE


@kernel
def combine_lists(
    starts: np.ndarray,
    parts: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    out: tuple[np.ndarray, np.ndarray],
    scratch: np.ndarray,
) -> None:
    """Write the lists whose counts are a weighted sum of those of the ``parts``. No sum may be negative.

    ``parts`` and ``out`` are the two views of (parts, words) and of (words,). ``weights`` is (parts,).
    ``scratch`` (K,) must be zeros, and is left so.
    """
    part_factors, part_counts = parts
    factors, counts = out
    for start in starts[:-1]:
        for part, weight in enumerate(weights):
            for slot in range(start + 2, start + 2 + part_factors[part, _at(start)], 2):
                scratch[part_factors[part, _at(slot)]] += weight * part_counts[part, _at(slot + 1)]
        end = start + 2
        for part in range(len(weights)):
            for slot in range(start + 2, start + 2 + part_factors[part, _at(start)], 2):
                k = part_factors[part, _at(slot)]
                if scratch[k] > 0:
                    factors[_at(end)] = k
                    counts[_at(end + 1)] = scratch[k]
                    end += 2
                scratch[k] = 0
        factors[_at(start)] = end - start - 2


@kernel
def sweep(
    users: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    factors: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
    prior: Prior,
    key: int,
    scratch: np.ndarray,
) -> None:
    """Redraw the labels of the pairs of ``users``, keeping the lists and ``totals`` in step.

    ``indptr`` (users + 1,) and ``indices`` (pairs,) are the pairs in CSR form, and ``labels`` is (pairs,).
    ``totals`` (K,) is n_k + N l. ``key`` seeds the draws, and ``scratch`` is (4, K).
    """
    n_factors = len(totals)
    last_pair = len(indices) - 1
    n_drawn = 0
    inverse_totals = scratch[0]
    user_counts = scratch[1]  # n_uk + a, for the user at hand
    weights = scratch[2]  # the product of those two
    cumulative = scratch[3]  # the running sum of the mass along one item's list
    for k in range(n_factors):
        inverse_totals[k] = 1 / totals[k]
        user_counts[k] = prior.user
        weights[k] = user_counts[k] * inverse_totals[k]

    for u in users:
        first = indptr[u]
        stop = indptr[u + 1]
        for k in labels[first:stop]:
            user_counts[k] += _ONE
            weights[k] = user_counts[k] * inverse_totals[k]
        n_others = np.float32(stop - first - 1)
        user_mass = n_others + prior.user * np.float32(n_factors)
        envelope = user_mass * prior.item / prior.all_items  # bounds the mass of the part with l

        for p in range(first, stop):
            upcoming = starts[_at(indices[_at(min(p + _PREFETCH_PAIRS, last_pair))])]
            prefetch(counts, upcoming)
            prefetch(counts, upcoming + WIDTH)

            # Many pairs keep their label, so the pair stays in the counts until it is known to move.
            start = starts[_at(indices[_at(p)])]
            old = labels[_at(p)]
            weight_with_pair = weights[old]
            inverse_without_pair = _ONE / np.float32(totals[old] - 1)
            weight_without_pair = (user_counts[old] - _ONE) * inverse_without_pair

            # The mass of the item's list: first of the other labels, and then with the old one.
            weights[old] = _ZERO
            moving_mass = _ZERO
            old_entry = 0
            n_entries = np.int64(factors[_at(start)] >> 1)
            for entry in range(n_entries):
                k = factors[_at(start + 2 + 2 * entry)]
                moving_mass += counts[_at(start + 3 + 2 * entry)] * weights[k]
                cumulative[_at(entry)] = moving_mass
                old_entry = entry if k == old else old_entry
            old_slot = start + 2 + 2 * old_entry
            list_mass = moving_mass + (counts[_at(old_slot + 1)] - _ONE) * weight_without_pair

            while True:
                bits = mix(key, n_drawn)
                n_drawn += 2
                target = unit(bits) * (list_mass + envelope)
                if target < moving_mass:  # another factor on the list
                    entry = 0
                    while cumulative[_at(entry)] <= target:
                        entry += 1
                    slot = start + 2 + 2 * entry
                    new = np.int64(factors[_at(slot)])
                    counts[_at(slot + 1)] += _ONE
                    _decrement(factors, counts, start, old_slot)
                    break
                if target < list_mass:
                    new = np.int64(old)
                    break
                # Propose in proportion to n_uk + a: the label of another of the user's pairs, or any factor.
                target = unit(bits << np.uint64(23)) * user_mass
                if target < n_others:
                    other = first + np.int64(target)
                    if other >= p:
                        other += 1
                    new = np.int64(labels[_at(other)])
                else:
                    new = min(np.int64((target - n_others) / prior.user), np.int64(n_factors - 1))
                inverse_total = inverse_without_pair if new == old else inverse_totals[_at(new)]
                if unit(mix(key, n_drawn - 1)) < prior.all_items * inverse_total:  # accepted
                    if new != old:
                        _decrement(factors, counts, start, old_slot)
                        counts[_at(_find_or_append(factors, counts, start, new) + 1)] += _ONE
                    break

            if new == old:
                weights[old] = weight_with_pair
                continue
            totals[old] -= 1
            user_counts[old] -= _ONE
            inverse_totals[old] = inverse_without_pair
            weights[old] = weight_without_pair
            labels[_at(p)] = new
            k = labels[_at(p)]  # the new label, unsigned
            totals[k] += 1
            user_counts[k] += _ONE
            inverse_totals[k] = _ONE / np.float32(totals[k])
            weights[k] = user_counts[k] * inverse_totals[k]

        for k in labels[first:stop]:
            user_counts[k] = prior.user
            weights[k] = prior.user * inverse_totals[k]


@kernel
def tally(
    item_indptr: np.ndarray,
    item_pairs: np.ndarray,
    samples: np.ndarray,
    lengths: np.ndarray,
    factors: np.ndarray,
    shares: np.ndarray,
    scratch: np.ndarray,
) -> int:
    """List each factor's share of each item's sampled labels, where it has at least MIN_SAMPLES of them.

    ``samples`` is (pairs, draws). ``item_indptr`` (items + 1,) and ``item_pairs`` (pairs,) give each item's
    rows of it. ``scratch`` (2, K + 1) must be zero. Fills ``lengths`` (items,) and the first entries of
    ``factors`` and ``shares``, and returns the number of those entries.
    """
    tallies = scratch[0]
    distinct = scratch[1]  # the factors met for the item at hand
    n_entries = 0
    for item in range(len(item_indptr) - 1):
        first = item_indptr[item]
        stop = item_indptr[item + 1]
        n_distinct = 0
        for p in item_pairs[first:stop]:
            for k in samples[p]:
                distinct[n_distinct] = k  # written every time and kept the first, which avoids a branch
                n_distinct += int(tallies[k] == 0)
                tallies[k] += 1
        first_entry = n_entries
        for k in distinct[:n_distinct]:
            if tallies[k] >= MIN_SAMPLES:
                factors[n_entries] = k
                shares[n_entries] = tallies[k] / (samples.shape[1] * (stop - first))
                n_entries += 1
            tallies[k] = 0
        lengths[item] = n_entries - first_entry
    return n_entries


@kernel
def draw_from_shares(
    rows: np.ndarray,
    indptr: np.ndarray,
    factors: np.ndarray,
    cumulative: np.ndarray,
    key: int,
    labels: np.ndarray,
) -> None:
    """Draw each of ``labels`` (pairs,) from its one of the ``rows`` of a chain's shares, given in CSR form.

    ``cumulative`` (entries + 1,) is the running sum of the shares. A label stays if its row is -1, or if the
    draw falls in the share that was pruned.
    """
    for p in range(len(labels)):
        if rows[p] < 0:
            continue
        low, high = indptr[rows[p]], indptr[rows[p] + 1]
        target = cumulative[low] + unit(mix(key, p))
        if target < cumulative[high]:
            while high - low > 1:
                middle = (low + high) >> 1
                low, high = (middle, high) if cumulative[middle] <= target else (low, middle)
            labels[p] = factors[low]
