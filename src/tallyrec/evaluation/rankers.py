"""The one thing that evaluation asks of a model, a baseline or another system: ranked lists."""

from typing import Protocol, runtime_checkable

import numpy as np

from tallyrec.data.dataset import Dataset, left_out
from tallyrec.data.goals import Goal
from tallyrec.data.liking import liked_log
from tallyrec.data.pairs import Pairs
from tallyrec.query.fitted import Fitted
from tallyrec.query.rules import Rules, Seen
from tallyrec.query.scorer import UserBatch
from tallyrec.query.top import ItemIndex, Lists, top_of_pairs

POPULARITY = "popularity"  # the label of the baseline that every comparison has


@runtime_checkable
class Ranker(Protocol):
    """Lists items for users, best first."""

    @property
    def data(self) -> Dataset:
        """The training data, which numbers the users and items. Its pairs are those seen, liked or not."""

    def rank(self, batch: UserBatch, n: int, seen: Seen) -> Lists:
        """A list of about n items for each user of the batch. The caller pads or cuts it."""


class ModelRanker:
    """A fitted model as a `Ranker`, of all its items or only of the ``allowed`` indices."""

    def __init__(self, state: Fitted, allowed: np.ndarray | None = None) -> None:
        self.data = state.data
        self._state = state
        self._rules = Rules.keeping_to(allowed, state.data.n_items)

    def rank(self, batch: UserBatch, n: int, seen: Seen) -> Lists:
        rules = self._rules._replace(seen=seen)
        if batch.users is None:
            liked, _, disliked = self._state.liked.liking.of_rows(batch.histories, None)
            return self._state.rank_batch(UserBatch(liked), n, rules, disliked)
        return self._state.rank(batch.users, n, rules)


class FixedOrder:
    """A `Ranker` that scores the items alike for everyone. Ties go to the lower index."""

    def __init__(self, data: Dataset, item_scores: np.ndarray) -> None:
        self.data = data
        self.item_scores = item_scores
        self._best_first = np.argsort(-item_scores, kind="stable")

    def rank(self, batch: UserBatch, n: int, seen: Seen) -> Lists:
        if seen is Seen.ONLY:
            own = liked_histories(self.data, batch)
            return top_of_pairs(own.pair_users(), own.indices, self.item_scores[own.indices], own.n_users, n)
        excluded = excluded_pairs(self.data, batch, seen)
        # A list skips only its excluded items, so the rest of the catalogue need not be scored.
        depth = n + int(excluded.user_degrees().max(initial=0))
        candidates = np.sort(self._best_first[:depth])
        index = ItemIndex(self.item_scores[:, None], candidates)
        return index.top(np.ones((excluded.n_users, 1)), n, excluded)


class Popularity(FixedOrder):
    """Lists the items that the most users like, or with which most reach a ``goal``."""

    def __init__(self, data: Dataset, goal: Goal | None = None) -> None:
        liked = liked_log(data).data
        super().__init__(data, (liked if goal is None else goal.alone_in(liked)).pairs.user_shares())


def liked_histories(data: Dataset, batch: UserBatch) -> Pairs:
    """The pairs that the batch's users like, with their strengths."""
    liking, liked, _ = liked_log(data)
    return liking.of_pairs(batch.histories) if batch.users is None else liked.pairs.take(batch.users)


def excluded_pairs(data: Dataset, batch: UserBatch, seen: Seen) -> Pairs:
    """What each list of the batch must leave out, unless ``seen`` is ONLY."""
    excluded = batch.histories
    if seen is Seen.KEEP:
        excluded = excluded.where(~excluded.are_in(liked_histories(data, batch)))
    return excluded if batch.users is None else left_out(data, batch.users, excluded)


def filtered(top: np.ndarray, pairs: Pairs, keeps_pairs: bool) -> np.ndarray:
    """Lists with only the items of their row of ``pairs``, or without them. The later places move up."""
    width = max(pairs.n_items, int(top.max(initial=0)) + 1)
    is_pair = np.isin(np.arange(len(top))[:, None] * width + top, pairs.cells(width)) & (top >= 0)
    is_kept = is_pair == keeps_pairs
    order = np.argsort(~is_kept, axis=1, kind="stable")
    return np.take_along_axis(np.where(is_kept, top, -1), order, axis=1)
