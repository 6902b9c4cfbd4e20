"""Any tallyrec model behind the interface of the ``implicit`` library, which need not be installed."""

import itertools
import os
from collections.abc import Callable, Iterable
from typing import BinaryIO, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from tallyrec.compat._arguments import (
    UserItems,
    allowed_indices,
    checked_indices,
    checked_rows,
    liked_pairs,
    seen_pairs,
    without_dislikes,
)
from tallyrec.compat._rankings import LOWEST_SCORE, Ranking, as_ranking, completed, neighbours
from tallyrec.data.dataset import own_items
from tallyrec.data.pairs import Pairs
from tallyrec.io.inputs import DataLike
from tallyrec.models.base import AnyModel
from tallyrec.models.loading import load, restored
from tallyrec.models.registry import model_class
from tallyrec.query.fitted import fitted
from tallyrec.query.rankings import checked_length
from tallyrec.query.scorer import UserBatch
from tallyrec.query.similarity import outside_item_profiles
from tallyrec.storage import model_file
from tallyrec.training.loop import Callback

__all__ = ["Recommender"]

StepCallback: TypeAlias = Callable[[int, float, None], object]


class Recommender:
    """A model that takes and returns row and column numbers, as those of ``implicit`` do.

    For a model fitted on ids, the numbers are positions in its ``user_ids`` and ``item_ids``. Results are
    int32 numbers and float32 scores, N wide and padded with -1.

    Parameters
    ----------
    model
        Any model, fitted or not. By default it is a new `FastHNBF`.

    Examples
    --------
    >>> from tallyrec.compat.implicit import Recommender
    >>> Recommender(model).item_factors.shape
    (6, 2)
    """

    def __init__(self, model: AnyModel | None = None) -> None:
        self.model = model_class("fasthnbf")() if model is None else model

    def fit(
        self, user_items: DataLike, show_progress: bool = False, callback: StepCallback | None = None
    ) -> Self:
        """Fit the model afresh, and return this recommender.

        Parameters
        ----------
        user_items
            A sparse matrix of counts, with a row for each user. A negative entry is a dislike, and
            counts as a zero.
        show_progress
            Show a bar on standard error.
        callback
            Called with each step's number from 0, its seconds, and None for the loss.

        Examples
        --------
        >>> from tallyrec.compat.implicit import Recommender
        >>> Recommender(tallyrec.HPF(n_factors=3)).fit(log.to_scipy()).user_factors.shape
        (6, 3)
        """
        on_record = _record_callback(callback) if callback else None
        data = without_dislikes(user_items) if issparse(user_items) else user_items
        self.model.fit(data, progress=show_progress, callback=on_record)
        return self

    def recommend(
        self,
        userid: ArrayLike,
        user_items: UserItems,
        N: int = 10,
        filter_already_liked_items: bool = True,
        filter_items: Iterable[int] | None = None,
        recalculate_user: bool = False,
        items: ArrayLike | None = None,
    ) -> Ranking:
        """The best items and their scores: two vectors for one user, or two matrices for several.

        Parameters
        ----------
        userid
            One user's number, or several.
        user_items
            A sparse matrix with a row for each of those users. It is read only for
            ``filter_already_liked_items`` and ``recalculate_user``.
        N
            The length of each list.
        filter_already_liked_items
            Leave out every entry that a user's row of ``user_items`` stores, even a zero or a negative one.
        filter_items
            Items to leave out for everyone.
        recalculate_user
            Fold each user in from their row of ``user_items``, so that they need not be in the model.
        items
            The items to rank. Lists are then no wider than their number. As in ``implicit``, those that a
            user already has come last, with the lowest score that float32 holds.

        Examples
        --------
        >>> from tallyrec.compat.implicit import Recommender
        >>> items, scores = Recommender(model).recommend(0, log.to_scipy()[[0]], N=4)
        >>> sorted(model.item_ids[items].tolist())  # ana already has cups and tea
        ['beans', 'filters', 'mill', 'pot']
        """
        state = fitted(self.model)
        n_users = np.size(userid)
        n_items = state.data.n_items
        excluded = Pairs.empty(n_users, n_items)
        if filter_already_liked_items or recalculate_user:
            rows = checked_rows(user_items, n_users, n_items, "user_items")
        if filter_already_liked_items:
            excluded = seen_pairs(rows)
        if recalculate_user:
            batch = UserBatch(state.liked.liking.of_pairs(liked_pairs(rows)))
        else:
            batch = state.batch(checked_indices(userid, state.data.n_users, "user"))
        length = checked_length(N, n_users, n_items)
        allowed = allowed_indices(items, filter_items, n_items, "item")
        own = own_items(state.data, np.ravel(userid))
        if own is not None:
            own = np.where(own < n_items, own, -1)  # a user who is folded in may have any number
            excluded = excluded.with_items(own)
        with_seen = not (recalculate_user and filter_already_liked_items)
        lists = state.scorer.top(batch, length, excluded, allowed, state.n_threads, with_seen)
        if items is None:
            return as_ranking(lists, N, userid)
        width = min(N, len(np.unique(items)))
        return as_ranking(completed(lists, allowed, width, LOWEST_SCORE, own), width, userid)

    def similar_items(
        self,
        itemid: ArrayLike,
        N: int = 10,
        recalculate_item: bool = False,
        item_users: UserItems | None = None,
        filter_items: Iterable[int] | None = None,
        items: ArrayLike | None = None,
    ) -> Ranking:
        """The most similar items and their scores. Unlike the model's own lists, each starts with its query.

        Parameters
        ----------
        itemid
            One item's number, or several.
        N
            The length of each list.
        recalculate_item
            Fold each item in from its row of ``item_users``, so that it need not be in the model. The list
            then starts with the query only if that row has the users whom the item had in the fit.
        item_users
            A sparse matrix with a row for each of those items, and a column for each user.
        filter_items
            Items to leave out.
        items
            The only items that may be listed.

        Examples
        --------
        >>> from tallyrec.compat.implicit import Recommender
        >>> items, scores = Recommender(model).similar_items(5, N=3)
        >>> sorted(model.item_ids[items].tolist())
        ['cups', 'pot', 'tea']
        """
        state = fitted(self.model)
        n_items = state.data.n_items
        if recalculate_item:
            columns = checked_rows(item_users, np.size(itemid), state.data.n_users, "item_users")
            given = liked_pairs(columns)
            rows = outside_item_profiles(state.loadings.user_loadings(), given).rows
            queries = _unchanged_items(checked_indices(itemid, 2**31, "item"), given, state.data.pairs)
        else:
            queries = checked_indices(itemid, n_items, "item")
            rows = state.item_profiles.rows[queries]
        allowed = allowed_indices(items, filter_items, n_items, "item")
        lists = neighbours(state.item_profiles, rows, queries, N, allowed, state.n_threads)
        return as_ranking(lists if items is None else completed(lists, allowed, N, 0.0), N, itemid)

    def similar_users(
        self,
        userid: ArrayLike,
        N: int = 10,
        filter_users: Iterable[int] | None = None,
        users: ArrayLike | None = None,
    ) -> Ranking:
        """The most similar users and their scores. Each list starts with its query.

        Parameters
        ----------
        userid
            One user's number, or several.
        N
            The length of each list.
        filter_users
            Users to leave out.
        users
            The only users who may be listed.

        Examples
        --------
        >>> from tallyrec.compat.implicit import Recommender
        >>> users, scores = Recommender(model).similar_users(0, N=3)
        >>> sorted(model.user_ids[users].tolist())
        ['ana', 'bo', 'cy']
        """
        state = fitted(self.model)
        profiles = state.user_profiles
        queries = checked_indices(userid, state.data.n_users, "user")
        allowed = allowed_indices(users, filter_users, state.data.n_users, "user")
        lists = neighbours(profiles, profiles.rows[queries], queries, N, allowed, state.n_threads)
        return as_ranking(lists if users is None else completed(lists, allowed, N, 0.0), N, userid)

    @property
    def user_factors(self) -> np.ndarray:
        """The model's read-only (users, factors) array."""
        return self.model.user_factors

    @property
    def item_factors(self) -> np.ndarray:
        """The model's read-only (items, factors) array."""
        return self.model.item_factors

    def save(self, file: str | os.PathLike[str] | BinaryIO) -> None:
        """Write an ordinary model file.

        Parameters
        ----------
        file
            A path, or a file that is open for writing bytes.

        Examples
        --------
        >>> from tallyrec.compat.implicit import Recommender
        >>> Recommender(model).save("plays.tally")
        """
        if isinstance(file, str | os.PathLike):
            self.model.save(file)
        else:
            file.write(model_file.to_bytes(self.model._as_saved()))

    @classmethod
    def load(cls, fileobj_or_path: str | os.PathLike[str] | BinaryIO) -> Self:
        """Open a model file as a recommender.

        Parameters
        ----------
        fileobj_or_path
            A path, or a file that is open for reading bytes.

        Examples
        --------
        >>> from tallyrec.compat.implicit import Recommender
        >>> model.save("plays.tally")
        >>> Recommender.load("plays.tally").model
        FastHNBF(n_factors=2)
        """
        if isinstance(fileobj_or_path, str | os.PathLike):
            return cls(load(fileobj_or_path))
        origin = getattr(fileobj_or_path, "name", "The open file")
        return cls(restored(model_file.from_bytes(fileobj_or_path.read(), origin), origin))


def _unchanged_items(items: np.ndarray, item_users: Pairs, training: Pairs) -> np.ndarray:
    """Each item's number if its row has just the users whom it had in ``training``, and otherwise -1."""
    columns = training.where(np.isin(training.indices, items)).transposed()
    unchanged = [
        item < training.n_items
        and np.array_equal(columns.block(item, item + 1).indices, item_users.block(row, row + 1).indices)
        for row, item in enumerate(items.tolist())
    ]
    return np.where(unchanged, items, -1)


def _record_callback(callback: StepCallback) -> Callback:
    """Adapt a callback of ``implicit`` to the records of a fit. What it returns never ends the fit."""
    steps = itertools.count()

    def on_record(record: dict[str, float]) -> None:
        callback(next(steps), record["seconds"], None)

    return on_record
