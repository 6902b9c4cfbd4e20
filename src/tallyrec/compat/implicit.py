"""Any tallyrec model behind the interface of the ``implicit`` library, which need not be installed."""

import itertools
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, BinaryIO, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tallyrec.data.graph import barred
from tallyrec.data.pairs import Pairs
from tallyrec.errors import DataError, UnknownIdError
from tallyrec.io.inputs import DataLike
from tallyrec.io.interactions import Interactions
from tallyrec.models.base import AnyModel
from tallyrec.models.loading import load
from tallyrec.models.registry import DEFAULT_MODEL, model_class
from tallyrec.query.fitted import fitted
from tallyrec.query.results import list_length
from tallyrec.query.rules import Rules
from tallyrec.query.scorer import Loadings, UserBatch
from tallyrec.query.similarity import Profiles, outside_item_profiles
from tallyrec.query.top import Lists
from tallyrec.training.loop import Callback

if TYPE_CHECKING:
    from scipy.sparse import csr_array, csr_matrix

__all__ = ["Recommender"]

Ranking: TypeAlias = tuple[np.ndarray, np.ndarray]  # indices and scores
UserItems: TypeAlias = "csr_matrix | csr_array"
StepCallback: TypeAlias = Callable[[int, float, None], object]

_LOWEST_SCORE = np.finfo(np.float32).min  # marks a place that holds nothing to recommend


class _OutOfRangeError(UnknownIdError, IndexError):
    """A number is no row or column of the model. Code written for ``implicit`` expects an IndexError."""


class Recommender:
    """A model that takes and returns row and column numbers, as those of ``implicit`` do.

    For a model fitted on ids, the numbers are positions in its ``user_ids`` and ``item_ids``. Results are
    int32 numbers and float32 scores, N wide and padded with -1.

    Parameters
    ----------
    model
        Any model, fitted or not. By default it is the one that ``tallyrec fit`` chooses.

    Examples
    --------
    >>> from tallyrec.compat.implicit import Recommender
    >>> Recommender(model).item_factors.shape
    (6, 2)
    """

    def __init__(self, model: AnyModel | None = None) -> None:
        self.model = model_class(DEFAULT_MODEL)() if model is None else model

    def fit(
        self, user_items: DataLike, show_progress: bool = False, callback: StepCallback | None = None
    ) -> Self:
        """Fit the model afresh, and return this recommender.

        Parameters
        ----------
        user_items
            A sparse matrix of counts, with a row for each user.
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
        self.model.fit(user_items, progress=show_progress, callback=on_record)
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
            A sparse matrix with a row for each of those users. Only the two options that name it read it.
        N
            The length of each list.
        filter_already_liked_items
            Leave out each user's row of ``user_items``.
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
        n_queries = np.size(userid)
        n_items = state.data.n_items
        histories = excluded = Pairs.empty(n_queries, n_items)
        if filter_already_liked_items or recalculate_user:
            histories = _checked_rows(user_items, n_queries, n_items, "user_items")
        if filter_already_liked_items:
            excluded = histories
        if recalculate_user:
            queries = UserBatch(histories)
        else:
            queries = state.batch(_checked_indices(userid, state.data.n_users, "user"))
        length = list_length(N, n_queries, n_items)
        allowed = _allowed_indices(items, filter_items, n_items, "item")
        own = np.ravel(userid) if state.data.is_graph else np.full(n_queries, -1)
        own = np.where(own < n_items, own, -1)  # a user who is folded in may have any number
        lists = state.scorer.top(queries, length, barred(state.data, own, excluded), allowed, state.n_threads)
        if items is None or allowed is None:
            return _as_ranking(lists, N, userid)
        width = min(N, len(np.unique(items)))
        return _as_ranking(_completed(lists, allowed, width, _LOWEST_SCORE, own), width, userid)

    def similar_items(
        self,
        itemid: ArrayLike,
        N: int = 10,
        recalculate_item: bool = False,
        item_users: "UserItems | None" = None,
        *,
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
        if not recalculate_item:
            return self._similar(state.item_profiles, itemid, N, items, filter_items, "item")
        rows = _checked_rows(item_users, np.size(itemid), state.data.n_users, "item_users")
        outside = outside_item_profiles(state.scorer.user_loadings(), rows)
        queries = _unchanged_items(_checked_indices(itemid, 2**31, "item"), rows, state.data.pairs)
        allowed = _allowed_indices(items, filter_items, state.data.n_items, "item")
        lists = self._neighbours(state.item_profiles, outside.rows, queries, N, allowed, items is not None)
        return _as_ranking(lists, N, itemid)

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
        return self._similar(fitted(self.model).user_profiles, userid, N, users, filter_users, "user")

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
            return
        with TemporaryDirectory() as folder:
            path = Path(folder, "model")
            self.model.save(path)
            with path.open("rb") as saved:
                shutil.copyfileobj(saved, file)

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
        with TemporaryDirectory() as folder:
            path = Path(folder, "model")
            path.write_bytes(fileobj_or_path.read())
            return cls(load(path))

    def _similar(
        self,
        profiles: Profiles,
        asked: ArrayLike,
        n: int,
        allow: ArrayLike | None,
        deny: Iterable[int] | None,
        kind: str,
    ) -> Ranking:
        """Each query and then its neighbours. ``kind`` is "user" or "item", for errors."""
        size = profiles.rows.shape[0]
        queries = _checked_indices(asked, size, kind)
        allowed = _allowed_indices(allow, deny, size, kind)
        lists = self._neighbours(profiles, profiles.rows[queries], queries, n, allowed, allow is not None)
        return _as_ranking(lists, n, asked)

    def _neighbours(
        self,
        profiles: Profiles,
        rows: Loadings,
        queries: np.ndarray,
        n: int,
        allowed: np.ndarray | None,
        ranks_all: bool,
    ) -> Lists:
        """The nearest to each of ``rows``, led by its query unless that is -1 or not ``allowed``.

        With ``ranks_all``, the allowed rows that share no factor with it follow.
        """
        size = profiles.rows.shape[0]
        leads = queries >= 0 if allowed is None else np.isin(queries, allowed)
        ones = np.ones(leads.sum(), np.float32)
        itself = Pairs(np.append(0, leads.cumsum()), queries[leads].astype(np.int32), ones, size)
        length = list_length(n, len(queries), size)
        neighbours = profiles.nearest_to(
            rows, itself, length, fitted(self.model).n_threads, Rules.keeping_to(allowed, size)
        )
        indices = np.insert(neighbours.items, 0, queries, axis=1)
        scores = np.insert(neighbours.scores, 0, 1, axis=1)
        indices[~leads, :-1] = neighbours.items[~leads]
        scores[~leads, :-1] = neighbours.scores[~leads]
        indices[~leads, -1] = -1
        lists = Lists(indices[:, :n], scores[:, :n])
        return _completed(lists, allowed, n, 0.0) if ranks_all and allowed is not None else lists


def _unchanged_items(items: np.ndarray, item_users: Pairs, training: Pairs) -> np.ndarray:
    """Each item's number if its row has just the users whom it had in ``training``, and otherwise -1."""
    columns = training.where(np.isin(training.indices, items)).transposed()
    unchanged = [
        item < training.n_items
        and np.array_equal(columns.block(item, item + 1).indices, item_users.block(row, row + 1).indices)
        for row, item in enumerate(items.tolist())
    ]
    return np.where(unchanged, items, -1)


def _completed(
    lists: Lists, allowed: np.ndarray, n: int, score: float | np.float32, own: np.ndarray | None = None
) -> Lists:
    """The lists, with their empty places given to the ``allowed`` indices that they lack, at that score.

    No list gets its ``own`` index.
    """
    width = min(n, len(allowed))
    completed = _padded(Lists(lists.items[:, :width], lists.scores[:, :width]), width)
    for row in np.flatnonzero((completed.items < 0).any(axis=1)):
        lacking = np.setdiff1d(allowed, np.append(completed.items[row], -1 if own is None else own[row]))
        empty = np.flatnonzero(completed.items[row] < 0)[: len(lacking)]
        completed.items[row, empty] = lacking[: len(empty)]
        completed.scores[row, empty] = score
    return completed


def _record_callback(callback: StepCallback) -> Callback:
    """Adapt a callback of ``implicit`` to the records of a fit. What it returns never ends the fit."""
    steps = itertools.count()

    def on_record(record: dict[str, float]) -> None:
        callback(next(steps), record["seconds"], None)

    return on_record


def _checked_rows(given: "UserItems | None", n_rows: int, n_columns: int, keyword: str) -> Pairs:
    """The rows of a matrix that must have this shape. A sparse vector counts as one row."""
    if given is None:
        raise DataError(f"{keyword} is needed: a sparse matrix of shape {n_rows, n_columns}.")
    matrix = given.reshape(1, -1) if np.ndim(given) == 1 else given
    pairs = Interactions.from_matrix(matrix).pairs
    if pairs.shape != (n_rows, n_columns):
        raise DataError(
            f"{keyword} must have shape {n_rows, n_columns}, a row for each query, not {pairs.shape}."
        )
    return pairs


def _checked_indices(given: ArrayLike, size: int, kind: str) -> np.ndarray:
    """One number or many as a vector, each from 0 to below ``size``."""
    indices = np.ravel(given)
    if len(indices) and (indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= size):
        raise _OutOfRangeError(f"Each {kind} must be a whole number from 0 to {size - 1:,}.")
    return indices.astype(np.int64)


def _allowed_indices(
    allow: ArrayLike | None, deny: Iterable[int] | None, size: int, kind: str
) -> np.ndarray | None:
    """The ascending indices that pass both filters, or None if there is no filter."""
    if allow is None and deny is None:
        return None
    allowed = np.arange(size) if allow is None else _checked_indices(allow, size, kind)
    denied = [] if deny is None else list(deny)
    return np.setdiff1d(allowed, denied)


def _padded(lists: Lists, n: int) -> Lists:
    """A copy of the lists that is n wide."""
    n_lists, width = lists.items.shape
    padded = Lists.empty(n_lists, n)
    padded.items[:, :width] = lists.items
    padded.scores[:, :width] = lists.scores
    return padded


def _as_ranking(lists: Lists, n: int, asked: ArrayLike) -> Ranking:
    """Lists as ``implicit`` returns them: exactly n wide, and vectors if one number was ``asked`` for."""
    indices, scores = _padded(lists, n)
    scores[indices < 0] = _LOWEST_SCORE
    if np.ndim(asked) == 0:
        return indices[0], scores[0]
    return indices, scores
