"""The member that scores items with few events or none. It works from the other members' scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from tallyrec.data.dataset import Dataset
from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import SparseScores, union
from tallyrec.models.ensemble.content_neighbours import N_KEPT, ContentNeighbours, TokenSpace
from tallyrec.models.ensemble.members import damped
from tallyrec.numerics.threads import Threads, spans
from tallyrec.query.taste import LazyGuesses, LazyRows, content_weights, usual_degree
from tallyrec.storage.arrays import Arrays, checked, prefixed

# An item of the history is worth this many times the mean of the user's best scores for other items.
_OWN_WORTH = 5.0
_N_BEST = 30
_N_LAZY_SOURCES = 300

# A longer history holds more neighbours and has surer scores for the other items, so its sums count less.
_LENGTH_DAMPING = 0.35
_USUAL_LENGTH = 20
_MIN_LENGTH = 5

_N_TRIAL_ITEMS = 512
_N_TRIAL_USERS = 512
_TRIAL_BLOCK_USERS = 16
_USUAL_SCALE = 0.3
_USUAL_SCALE_WEIGHT = 10.0  # in trial pairs that score as high as their user's best
_MIN_SCALE = 0.01
_MAX_SCALE = 3.0

_N_HISTORY_SOURCES = 3
_N_LOADING_SOURCES = 8
_FEATURES_WORTH = 3  # in pairs, when items are compared

WarmScores = Callable[[Pairs], np.ndarray]
"""Gives histories their rows of scores, before any content."""

WarmParts = Callable[[Pairs, int], tuple[np.ndarray, float]]
"""Splits one of those scores into the parts of the history's pairs, and the prior's."""


@dataclass(frozen=True, eq=False)
class ContentMember:
    """An item with few users gains the weighted sum of its content neighbours' scores.

    The gain fades as the item gets users. So its first few only add to its scores.
    """

    items: np.ndarray  # int32, ascending
    neighbours: ContentNeighbours  # whose weights include the scale
    degrees: np.ndarray  # of all items

    @classmethod
    def fit(cls, data: Dataset, warm_scores: WarmScores, threads: Threads) -> Self | None:
        """None unless some item with few pairs shares a token with another that has pairs."""
        degrees = data.pairs.item_degrees()
        items = np.flatnonzero(content_weights(degrees)).astype(np.int32)
        if len(items) == 0 or (tokens := data.item_table.tokens) is None:
            return None
        space = TokenSpace(tokens, degrees)
        sources, weights = space.neighbours(items, threads)
        found = (weights[:, :_N_HISTORY_SOURCES] > 0).any(axis=1)
        if not found.any():
            return None
        scale = np.float32(trial_scale(space, data.pairs, warm_scores, threads))
        neighbours = ContentNeighbours(sources[found], weights[found] * scale)
        return cls(items[found], neighbours, degrees)

    @classmethod
    def restore(cls, arrays: Arrays, degrees: np.ndarray) -> Self | None:
        """Undo `arrays` for items of these ``degrees``, checking everything. None if there are none."""
        if not any(name.startswith("content.") for name in arrays):
            return None
        last_item = len(degrees) - 1
        items = checked(arrays, "content.items", np.int32, (None,), high=last_item)
        sources = checked(arrays, "content.sources", np.int32, (len(items), N_KEPT), high=last_item)
        weights = checked(arrays, "content.weights", np.float32, sources.shape, low=-1e6, high=1e6)
        if len(items) == 0 or np.any(np.diff(items) <= 0):
            raise ValueError("content.items is empty, or not in ascending order")
        return cls(items, ContentNeighbours(sources, weights), degrees)

    def arrays(self) -> Arrays:
        """The named arrays of a file."""
        return prefixed("content", {"items": self.items, **self.neighbours._asdict()})

    def only_of(self, items: np.ndarray) -> Self:
        """The member for those of its items that are among ``items``."""
        kept = np.isin(self.items, items)
        neighbours = ContentNeighbours(self.neighbours.sources[kept], self.neighbours.weights[kept])
        return type(self)(self.items[kept], neighbours, self.degrees)

    def warm_histories(self, histories: Pairs) -> Pairs:
        """The histories with each item that has no pairs replaced by its main neighbours."""
        if not self._are_replaced(histories.indices).any():
            return histories
        pairs, items, values = self._replacements(histories)
        return Pairs.from_triples(histories.pair_users()[pairs], items, values, histories.shape)

    def guesses(self, histories: Pairs, warm_scores: np.ndarray) -> np.ndarray:
        """(histories, these items): their scores by features alone. The histories are `warm_histories`."""
        return np.asarray(self.neighbours.sums(_worths(histories, warm_scores)[0]) * _dampings(histories))

    def lazy_guesser(self, items: np.ndarray) -> Callable[[Pairs, LazyRows], LazyGuesses]:
        """`guesses` for some ascending items. The estimates count only a history's best neighbours."""
        own = self.only_of(items)
        places = np.searchsorted(items, own.items).repeat(N_KEPT)
        sources, weights = (each.ravel() for each in own.neighbours)
        by_place = Pairs.from_triples(places, sources, weights, (len(items), len(self.degrees)))
        by_source = by_place.transposed()

        def guesses(histories: Pairs, rows: LazyRows) -> LazyGuesses:
            others = rows.estimates.largest(_N_LAZY_SOURCES, histories).to_pairs()
            best = SparseScores.of(others, rows.at(others)).largest(_N_BEST)
            levels = np.bincount(best.rows(), best.values, others.n_users) / np.diff(best.indptr).clip(min=1)
            own_worths = _OWN_WORTH * levels[histories.pair_users()] * damped(histories).values
            dampings = _dampings(histories)[:, 0]

            def worths_at(cells: Pairs) -> SparseScores:
                of_own = SparseScores.of(histories, own_worths + 1e-30).at(cells)
                worths = np.where(of_own > 0, of_own, rows.at(cells))
                return SparseScores.of(cells, worths * dampings.repeat(cells.user_degrees()))

            def at(cells: Pairs) -> np.ndarray:
                terms = by_place.take(cells.indices)
                needed = SparseScores(terms.indptr[cells.indptr], terms.indices, terms.values, terms.n_items)
                products = worths_at(union([needed])).at(needed) * terms.values
                return np.bincount(terms.pair_users(), products, cells.n_pairs).astype(np.float32)

            return LazyGuesses(worths_at(union([others, histories])).times(by_source), at)

        return guesses

    def add_scores(self, histories: Pairs, scores: np.ndarray) -> None:
        """Add to this member's columns of ``scores`` from the others. The histories are `warm_histories`."""
        scores[:, self.items] += self._fading * self.guesses(histories, scores)

    def contributions(
        self, history: Pairs, item: int, warm_scores: WarmScores, warm_parts: WarmParts
    ) -> tuple[np.ndarray, float]:
        """The parts of any item's score. An item of the history gets the parts of those that replace it."""
        warm = self.warm_histories(history)
        parts, prior_part = warm_parts(warm, item)
        if item in self.items:
            gained_parts, gained_prior_part = self._member_parts(warm, item, warm_scores, warm_parts)
            parts, prior_part = parts + gained_parts, prior_part + gained_prior_part
        pairs, items, values = self._replacements(history)
        places = np.searchsorted(warm.indices, items)
        return np.bincount(pairs, parts[places] * (values / warm.values[places]), history.n_pairs), prior_part

    @cached_property
    def _fading(self) -> np.ndarray:
        return content_weights(self.degrees)[self.items]

    def _are_replaced(self, items: np.ndarray) -> np.ndarray:
        places = np.minimum(np.searchsorted(self.items, items), len(self.items) - 1)
        return np.asarray((self.items[places] == items) & (self.degrees[items] == 0))

    def _replacements(self, histories: Pairs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What each pair becomes, as the numbers of pairs, with items and their values."""
        is_replaced = self._are_replaced(histories.indices)
        kept, replaced = np.flatnonzero(~is_replaced), np.flatnonzero(is_replaced)
        sources, shares = self.neighbours.main(
            np.searchsorted(self.items, histories.indices[replaced]), _N_HISTORY_SOURCES
        )
        values = shares * histories.values[replaced, None]
        rows, columns = np.nonzero(values)
        return (
            np.append(kept, replaced[rows]),
            np.append(histories.indices[kept], sources[rows, columns]),
            np.append(histories.values[kept], values[rows, columns]),
        )

    def _member_parts(
        self, history: Pairs, item: int, warm_scores: WarmScores, warm_parts: WarmParts
    ) -> tuple[np.ndarray, float]:
        """The parts of an item's gain. A neighbour outside the history passes on its own parts."""
        place = np.searchsorted(self.items, item)
        worths = _worths(history, warm_scores(history))[0][0]
        parts = np.zeros(history.n_pairs)
        prior_part = 0.0
        for source, weight in zip(
            self.neighbours.sources[place], self.neighbours.weights[place], strict=True
        ):
            if (is_own := history.indices == source).any():
                parts[is_own] += weight * worths[source]
            elif weight != 0:
                source_parts, source_prior_part = warm_parts(history, int(source))
                parts += weight * source_parts
                prior_part += weight * source_prior_part
        factor = _dampings(history).item() * float(self._fading[place])
        return factor * parts, factor * prior_part

    def filled_loadings(self, loadings: csr_array) -> csr_array:
        """Give each item the pairs that its features are worth, split as its main neighbours' pairs are."""
        sources, weights = self.neighbours.main(np.arange(len(self.items)), _N_LOADING_SOURCES)
        weights *= _FEATURES_WORTH * self._fading[:, None] / np.maximum(loadings.sum(axis=1), 1e-9)[sources]
        cells = np.repeat(self.items, _N_LOADING_SOURCES), sources.ravel()
        mixtures = csr_array((weights.ravel(), cells), shape=(loadings.shape[0],) * 2)
        return csr_array(loadings + mixtures @ loadings)

    def filled_degrees(self, degrees: np.ndarray) -> np.ndarray:
        """The items' ``degrees``, with what their features are worth for this member's."""
        filled = degrees.astype(np.float64)
        filled[self.items] += _FEATURES_WORTH * self._fading
        return filled


def trial_scale(space: TokenSpace, pairs: Pairs, warm_scores: WarmScores, threads: Threads) -> float:
    """The factor that makes a sum over neighbours the expected score of the item, had it events.

    Some items with events are scored from their features alone. The factor is the least-squares slope from
    those scores to their real ones, so features that say little get a small one.
    """
    rng = np.random.default_rng(0)
    degrees = pairs.item_degrees()
    is_described = (degrees > 0) & (space.vectors.user_degrees() > 0)
    items = rng.permutation(np.flatnonzero(is_described))[:_N_TRIAL_ITEMS]
    users = rng.permutation(np.flatnonzero(pairs.user_degrees()))[:_N_TRIAL_USERS]
    neighbours = space.neighbours(items, threads)
    trust = np.minimum(degrees[items] / usual_degree(degrees), 1)  # a launch's real scores are still low

    def moments(span: tuple[int, int]) -> tuple[float, float]:
        histories = pairs.take(users[slice(*span)])
        worths, levels = _worths(histories, warm_scores(histories))
        units = np.divide(1, levels, out=np.zeros(len(levels)), where=levels > 0)[:, None]
        is_new = histories.to_scipy()[:, items].toarray() == 0
        guessed = neighbours.sums(worths) * _dampings(histories) * units * is_new
        return float(np.sum(trust * guessed * worths[:, items] * units)), float(np.sum(trust * guessed**2))

    crossed, squared = np.sum(threads.map(moments, spans(len(users), _TRIAL_BLOCK_USERS)), axis=0)
    slope = (crossed + _USUAL_SCALE_WEIGHT * _USUAL_SCALE) / (squared + _USUAL_SCALE_WEIGHT)
    return float(np.clip(slope, _MIN_SCALE, _MAX_SCALE))


def _dampings(histories: Pairs) -> np.ndarray:
    """(histories, 1): what each one's sums over neighbours are multiplied by."""
    lengths = np.maximum(histories.user_degrees(), _MIN_LENGTH)[:, None]
    return np.asarray((lengths / _USUAL_LENGTH) ** -_LENGTH_DAMPING, np.float32)


def _worths(histories: Pairs, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A copy of ``scores`` in which each history's own items have their worth, and each row's level.

    The level is the mean of the best scores outside the history, of as many as are positive.
    """
    own = histories.pair_users(), histories.indices
    worths = scores.copy()
    worths[own] = 0
    n_best = min(_N_BEST, worths.shape[1])
    best = np.sort(np.partition(worths, -n_best, axis=1)[:, -n_best:].clip(min=0), axis=1)
    levels = np.cumsum(best, axis=1, dtype=np.float64)[:, -1] / np.maximum(np.count_nonzero(best, axis=1), 1)
    levels = np.where(levels > 0, levels, np.abs(scores).max(axis=1))  # for someone who has all the rest
    worths[own] = _OWN_WORTH * levels[own[0]] * damped(histories).values
    return worths, levels
