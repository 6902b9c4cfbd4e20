"""User-based k nearest neighbours: the training users who overlap a history most vote for their own items.

It finds what the links miss in a long tail, where few users share any two items.
"""

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.models.ensemble.kernels import user_knn as kernels
from tallyrec.models.ensemble.kernels.scores import match_scales

N_NEAREST_USERS = 100
MAX_AUDIENCE = 100  # of an item's users, those among whom neighbours are sought

_MAX_DEGREE = 2000  # a user with more items is nobody's neighbour
_PENALTY_SHIFT = 0.05  # votes are divided by an item's degree to the blend's penalty, less this


class UserKnnMember:
    """The nearest users' votes, scaled to match the other members' scores."""

    def __init__(self, pairs: Pairs, penalty: float) -> None:
        degrees = pairs.item_degrees()
        self._pairs = pairs
        self._item_scales = ((degrees + 1.0) ** (_PENALTY_SHIFT - penalty)).astype(np.float32)
        self._audiences = _sampled_audiences(pairs, degrees)

    def scores(self, histories: Pairs, reference: np.ndarray, weight: float) -> np.ndarray:
        """(histories, items), with ``weight`` times the norm that ``reference`` gives the unseen items."""
        scores = np.zeros_like(reference)
        overlaps = np.zeros(self._pairs.n_users, np.float32)
        for user, row in enumerate(scores):
            history = histories.block(user, user + 1)
            kernels.add_votes(*self._nearest(history, overlaps), self._pairs.compressed(), row)
        weights = np.full(len(scores), weight, np.float32)
        match_scales(histories.indptr, histories.indices, self._item_scales, reference, scores, weights)
        return scores

    def shares(self, history: Pairs, item: int) -> np.ndarray:
        """The share of an item's score that is due to each pair of one history.

        Each neighbour who has the item divides their vote among the pairs that make up their overlap.
        """
        users, votes = self._nearest(history, np.zeros(self._pairs.n_users, np.float32))
        theirs = self._pairs.take(users)
        owners = theirs.pair_users()[theirs.indices == item]
        common = self._audiences.take(history.indices).to_scipy()[:, users[owners]]  # (pairs, owners)
        weights = np.maximum(history.values, kernels.MIN_WEIGHT)
        parts = weights * (common @ (votes[owners] / (weights @ common)))
        return np.asarray(parts / (parts.sum() or 1))

    def _nearest(self, history: Pairs, overlaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The users nearest to one history, and their similarities. Ties for the last place are left out."""
        room = min(MAX_AUDIENCE * history.n_pairs, len(overlaps)) + 1
        users, similarities = np.empty(room, np.int32), np.empty(room, np.float32)
        matrices = self._pairs.compressed(), self._audiences.compressed()
        count = kernels.similarities(
            history.indices, history.values, *matrices, overlaps, users, similarities
        )
        similarities = similarities[:count]
        bar = 0
        if count > N_NEAREST_USERS:
            bar = np.partition(similarities, -N_NEAREST_USERS - 1)[-N_NEAREST_USERS - 1]
        nearest = np.flatnonzero(similarities > bar)
        return users[nearest], similarities[nearest]


def _sampled_audiences(pairs: Pairs, degrees: np.ndarray) -> Pairs:
    """Items by users: up to `MAX_AUDIENCE` of each item's users, evenly spaced, each worth 1 / √degree."""
    user_degrees = pairs.user_degrees()
    by_item = pairs.where(np.repeat(user_degrees <= _MAX_DEGREE, user_degrees)).transposed()
    sizes = by_item.user_degrees()
    lengths = np.minimum(sizes, MAX_AUDIENCE)
    indptr = np.append(0, np.cumsum(lengths, dtype=np.int64))
    items = np.repeat(np.arange(pairs.n_items), lengths)
    places = (np.arange(len(items)) - indptr[items]) * sizes[items] // lengths[items]
    weights = (degrees[items] ** -0.5).astype(np.float32)
    return Pairs(indptr, by_item.indices[by_item.indptr[items] + places], weights, pairs.n_users)
