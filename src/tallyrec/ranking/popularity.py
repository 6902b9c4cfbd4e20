"""The ranking that every model has to beat: the items with the most users."""

import numpy as np

from tallyrec.data.pairs import Pairs


def popular_first(pairs: Pairs) -> np.ndarray:
    """Items by their number of users, descending; ties go to the lower index."""
    return np.argsort(-pairs.item_degrees(), kind="stable").astype(np.int32)


def first_unseen(order: np.ndarray, seen: Pairs, n: int) -> np.ndarray:
    """The first n items of ``order`` that each user has not seen, padded with -1.

    ``order`` holds every item once. The work follows the seen pairs and the lists, not the catalogue.
    """
    n_items, n = len(order), min(n, len(order))
    place_of = np.empty(n_items, np.int64)
    place_of[order] = np.arange(n_items)
    users = seen.pair_users().astype(np.int64)
    stride = n_items + 1
    seen_places = np.sort(users * stride + place_of[seen.indices])
    # A user's j-th unseen item stands j places down, plus one for each seen item that has at most j
    # unseen items above it.
    unseen_above = seen_places - (np.arange(seen.n_pairs) - seen.indptr[users])
    wanted = np.arange(seen.n_users, dtype=np.int64)[:, None] * stride + np.arange(n)
    skipped = np.searchsorted(unseen_above, wanted, side="right") - seen.indptr[:-1, None]
    return np.append(order, -1).astype(np.int32)[np.minimum(np.arange(n) + skipped, n_items)]
