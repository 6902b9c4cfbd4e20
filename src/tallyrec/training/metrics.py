"""Accuracy of ranked lists. docs/evaluation.md defines each metric."""

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.numerics.sorting import lexsort


def per_user_metrics(top: np.ndarray, relevant: Pairs, graded: bool = False) -> dict[str, np.ndarray]:
    """Precision, recall, nDCG, average precision, reciprocal rank and hit rate of every list.

    Parameters
    ----------
    top
        Item indices, best first, shape (users, k), with -1 for an empty place. Its width is the k of
        every metric, so an empty place is a miss.
    relevant
        The held-out pairs, one row for each row of ``top``. Columns that no list can reach count as
        misses, and a user without pairs scores 0.
    graded
        Whether nDCG's gain is the pair's value rather than 1.
    """
    k = top.shape[1]
    ranks = np.arange(1, k + 1)
    discounts = 1 / np.log2(ranks + 1)
    values = _values_at(top, relevant)
    hits = values > 0
    n_hits = hits.sum(axis=1)
    n_relevant = relevant.user_degrees()
    max_hits = np.minimum(n_relevant, k)
    if graded:
        gain = values @ discounts
        ideal_gain = _ideal_graded_gain(relevant, discounts)
    else:
        gain = hits @ discounts
        ideal_gain = np.append(0, np.cumsum(discounts))[max_hits]
    return {
        "precision": n_hits / k,
        "recall": _share(n_hits, n_relevant),
        "ndcg": _share(gain, ideal_gain),
        "map": _share((hits * np.cumsum(hits, axis=1) / ranks).sum(axis=1), max_hits),
        "mrr": (hits / ranks).max(axis=1),
        "hit_rate": (n_hits > 0).astype(np.float64),
    }


def listed_items(top: np.ndarray, n_items: int) -> np.ndarray:
    """Mark the items that appear in any list. The mean of the marks is the catalogue coverage."""
    listed = np.zeros(n_items, bool)
    listed[top[top >= 0]] = True
    return listed


def _values_at(top: np.ndarray, relevant: Pairs) -> np.ndarray:
    """The held-out value at every place of every list, or 0."""
    if relevant.n_pairs == 0:
        return np.zeros(top.shape)
    keys = relevant.cells(relevant.n_items)
    wanted = np.arange(len(top), dtype=np.int64)[:, None] * relevant.n_items + top
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    found = (keys[places] == wanted) & (top >= 0) & (top < relevant.n_items)
    return np.where(found, relevant.values[places], 0).astype(np.float64)


def _ideal_graded_gain(relevant: Pairs, discounts: np.ndarray) -> np.ndarray:
    """The discounted gain of listing each user's largest values first."""
    users = relevant.pair_users()
    descending = relevant.values[lexsort((-relevant.values, users))]
    places = np.arange(relevant.n_pairs) - relevant.indptr[users]
    listed = places < len(discounts)
    gains = descending[listed] * discounts[places[listed]]
    return np.bincount(users[listed], gains, minlength=relevant.n_users)


def _share(count: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """count / whole, with 0 for an empty whole, and never above 1 through rounding."""
    return np.minimum(np.divide(count, whole, out=np.zeros(len(count)), where=whole > 0), 1.0)
