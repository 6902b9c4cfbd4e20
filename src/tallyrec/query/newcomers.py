"""Lists for users who have a row in the user table and no events.

Such a user gets the lift of their segment, which is the users who share their value in one column. A column
is used only if its lifts make better lists for users who were left out of their count.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tallyrec.data.column_index import ColumnIndex
from tallyrec.data.dataset import Dataset
from tallyrec.data.events import sum_pairs
from tallyrec.data.features import FeatureColumn, FeatureKind
from tallyrec.data.pairs import Pairs
from tallyrec.data.vocabulary import Vocabulary

_RECENT_SHARE = 0.25  # of the events, which are counted
_N_ITEMS = 1000  # the best for a stranger, which alone get lifts
_MAX_USERS = 20_000  # in the validation
_MAX_COLUMNS = 50
_MAX_SEGMENTS = 100
_N_BINS = 5  # of a column of numbers or dates
_MIN_USERS = 40
_PRIOR_PAIRS = 5.0  # that each item is taken to have in a segment, at a lift of 1
_LIST_LENGTH = 10
_MIN_STANDARD_ERRORS = 3.5  # of the gain, which allows for trying many columns


@dataclass(frozen=True, eq=False)
class Segments:
    """One column's segments, and how much more each takes of some items than everyone does."""

    column: str
    ids: Vocabulary  # of the user table
    of_rows: np.ndarray  # each of those ids' segment, or -1
    items: np.ndarray
    lifts: np.ndarray  # (segments + 1, those items). The last row is for no segment

    @classmethod
    def validated(cls, data: Dataset, usual_scores: np.ndarray) -> Self | None:
        """The column with the surest gain, if any has one. ``usual_scores`` are those for a stranger."""
        features = data.user_table.features
        if features is None:
            return None
        items = np.sort(np.argsort(-usual_scores, kind="stable")[:_N_ITEMS])
        taken = _recent_pairs(data).binary().to_scipy()[:, items]
        users = np.flatnonzero((np.diff(taken.indptr) > 0) & (data.user_table.feature_rows >= 0))
        users = np.random.default_rng(0).permutation(users)
        if len(users) < _MIN_USERS:
            return None
        pairs, rows = Pairs.from_scipy(taken[users]), data.user_table.feature_rows[users]
        sample = pairs.block(0, min(len(users), _MAX_USERS))
        usable = {name: each for name, each in features.columns.items() if each.kind is not FeatureKind.LIST}
        segments = {name: _segments(usable[name], rows) for name in list(usable)[:_MAX_COLUMNS]}
        gains = {name: _gain(sample, own[rows[: sample.n_users]]) for name, own in segments.items()}
        best = max(gains, key=lambda name: gains[name], default=None)
        if best is None or gains[best] < _MIN_STANDARD_ERRORS:
            return None
        return cls(best, features.vocabulary, segments[best], items, _lifts(pairs, segments[best][rows]))

    def of(self, ids: np.ndarray) -> np.ndarray:
        """Each user's segment, or -1."""
        return np.asarray(np.append(self.of_rows, -1)[self.ids.indices(ids)])

    def scores(self, usual_scores: np.ndarray, segments: np.ndarray) -> np.ndarray:
        """(segments, items). A score is a share or a probability, so a lift multiplies its rate."""
        rows = np.tile(usual_scores, (len(segments), 1))
        rates = -np.log1p(-np.minimum(usual_scores[self.items], 1 - 1e-6))
        rows[np.ix_(segments >= 0, self.items)] = -np.expm1(-rates * self.lifts[segments[segments >= 0]])
        return rows


def _recent_pairs(data: Dataset) -> Pairs:
    if not data.events:
        return data.pairs
    recent = data.events.with_only(()).where(
        data.events.times >= np.quantile(data.events.times, 1 - _RECENT_SHARE)
    )
    return sum_pairs(recent.users, recent.items, recent.values, data.pairs.shape)


def _segments(column: FeatureColumn, counted_rows: np.ndarray) -> np.ndarray:
    """Each row's segment: its bin, or its value if that is among the commonest in the counted rows."""
    index = ColumnIndex.of(column)
    codes = np.full(len(column.cells), -1)
    codes[np.diff(index.item_starts) > 0] = index.codes
    if column.kind.is_numeric and index.n_codes > _MAX_SEGMENTS // _N_BINS:
        edges = np.quantile(index.codes, np.arange(1, _N_BINS) / _N_BINS)
        return np.where(codes < 0, -1, np.searchsorted(edges, codes))
    counts = np.bincount(codes[counted_rows] + 1, minlength=index.n_codes + 1)[1:]
    commonest = np.argsort(-counts, kind="stable")[:_MAX_SEGMENTS]
    places = np.full(index.n_codes + 1, -1)
    places[commonest] = np.arange(len(commonest))
    return np.asarray(places[codes])


def _lifts(pairs: Pairs, segments: np.ndarray) -> np.ndarray:
    """Each segment's count of each item over the one that its size would give, shrunk towards 1."""
    counts = np.zeros((_MAX_SEGMENTS + 1, pairs.n_items))
    np.add.at(counts, (segments[pairs.pair_users()], pairs.indices), 1)
    expected = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / max(pairs.n_pairs, 1)
    lifts = (counts + _PRIOR_PAIRS) / (expected + _PRIOR_PAIRS)
    lifts[-1] = 1
    return np.asarray(lifts, np.float32)


def _gain(pairs: Pairs, segments: np.ndarray) -> float:
    """The gain in users' discounted hits, in standard errors.

    Each half of the users gets the other half's best sellers, with its lifts and without them.
    """
    gains = []
    for own, others in ((slice(0, None, 2), slice(1, None, 2)), (slice(1, None, 2), slice(0, None, 2))):
        users = np.arange(pairs.n_users)
        counted = pairs.take(users[others])
        scores = counted.item_degrees() * _lifts(counted, segments[others])
        ranks = np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1)
        worths = (ranks < _LIST_LENGTH) / np.log2(ranks + 2)
        tested = pairs.take(users[own])
        owners = tested.pair_users()
        changes = worths[segments[own][owners], tested.indices] - worths[-1, tested.indices]
        gains.append(np.bincount(owners, changes) / np.minimum(tested.user_degrees(), _LIST_LENGTH))
    by_user = np.concatenate(gains)
    return float(by_user.mean() * np.sqrt(len(by_user)) / (by_user.std() + 1e-12))
