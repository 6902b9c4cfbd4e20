"""Ranked lists in the form that ``implicit`` returns them."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tallyrec.data.pairs import Pairs
from tallyrec.query.capabilities import Loadings
from tallyrec.query.rankings import checked_length
from tallyrec.query.similarity import Profiles
from tallyrec.query.top import Lists

Ranking: TypeAlias = tuple[np.ndarray, np.ndarray]  # indices and scores

LOWEST_SCORE = float(np.finfo(np.float32).min)  # marks a place that holds nothing to recommend


def neighbours(
    profiles: Profiles,
    rows: Loadings,
    queries: np.ndarray,
    n: int,
    allowed: np.ndarray | None,
    n_threads: int,
) -> Lists:
    """The nearest profiles to each of ``rows``, led by its query unless that is -1 or not ``allowed``."""
    size = profiles.rows.shape[0]
    leads = queries >= 0 if allowed is None else np.isin(queries, allowed)
    ones = np.ones(leads.sum(), np.float32)
    itself = Pairs(np.append(0, leads.cumsum()), queries[leads].astype(np.int32), ones, size)
    length = checked_length(n, len(queries), size)
    others = profiles.nearest_to(rows, itself, length, n_threads, allowed)
    indices = np.insert(others.items, 0, queries, axis=1)
    scores = np.insert(others.scores, 0, 1, axis=1)
    indices[~leads, :-1] = others.items[~leads]
    scores[~leads, :-1] = others.scores[~leads]
    indices[~leads, -1] = -1
    return Lists(indices[:, :n], scores[:, :n])


def completed(
    lists: Lists, allowed: np.ndarray | None, n: int, score: float, own: np.ndarray | None = None
) -> Lists:
    """The lists, with their empty places given to the ``allowed`` indices that they lack, at that score.

    No list gets its ``own`` index.
    """
    if allowed is None:
        return lists
    width = min(n, len(allowed))
    filled = _padded(Lists(lists.items[:, :width], lists.scores[:, :width]), width)
    for row in np.flatnonzero((filled.items < 0).any(axis=1)):
        lacking = np.setdiff1d(allowed, np.append(filled.items[row], -1 if own is None else own[row]))
        empty = np.flatnonzero(filled.items[row] < 0)[: len(lacking)]
        filled.items[row, empty] = lacking[: len(empty)]
        filled.scores[row, empty] = score
    return filled


def _padded(lists: Lists, n: int) -> Lists:
    """A copy of the lists that is n wide."""
    n_lists, width = lists.items.shape
    padded = Lists.empty(n_lists, n)
    padded.items[:, :width] = lists.items
    padded.scores[:, :width] = lists.scores
    return padded


def as_ranking(lists: Lists, n: int, asked: ArrayLike) -> Ranking:
    """Lists as ``implicit`` returns them: exactly n wide, and vectors if one number was ``asked`` for."""
    indices, scores = _padded(lists, n)
    scores[indices < 0] = LOWEST_SCORE
    if np.ndim(asked) == 0:
        return indices[0], scores[0]
    return indices, scores
