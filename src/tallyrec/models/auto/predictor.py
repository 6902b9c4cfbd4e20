"""AutoPF's formulas, which turn features and coefficients into probabilities.

A pair's probability is P(the user is active) times P(they take the item, if active). A softmax, the
*ranking*, gives each item its share of the user's new items. One logistic regression turns that share into
the probability of a new item, and another gives that of a repeat. `Launches` gain by their features.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, logsumexp

from tallyrec.data.pairs import Pairs, pairs_at
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.models.auto.coefficients import Coefficients, vector
from tallyrec.models.auto.features import INTERCEPT, SHARE_SEGMENTS, Evidence, Features, product_name
from tallyrec.models.auto.kernels import shares as kernels
from tallyrec.models.auto.launches import Launches
from tallyrec.models.auto.snapshot import People
from tallyrec.numerics.layout import padded
from tallyrec.query.taste import LazyRows

_NO_ITEM = -1e30  # the score of padding


class CellShares(NamedTuple):
    """The softmax for only some cells."""

    cells: Pairs  # with their log shares as values
    log_sums: np.ndarray  # (people,)
    user_features: np.ndarray
    taste: LazyRows


class Predictor:
    """Coefficients applied to the features of one snapshot. Rows of items come padded to whole vectors."""

    def __init__(
        self, features: Features, coefficients: Coefficients, launches: Launches | None = None
    ) -> None:
        self.features = features
        self.coefficients = coefficients
        self.launches = launches if launches and len(launches.items) else None
        names = features.names
        self._is_old = features.snapshot.popularity.is_old
        self._unsold = np.flatnonzero(~self._is_old)
        self.scalings = _scalings(features)
        self._items = _item_terms(features, vector(coefficients.ranking, names.items))
        self._repeats = vector(coefficients.repeats, names.repeats)
        self._adjustments = vector(coefficients.adjustments, names.adjustments)
        self._knots = coefficients.knots.astype(np.float32)
        self._share_slopes = vector(coefficients.new, SHARE_SEGMENTS).astype(np.float32)
        ranges = coefficients.user_least, coefficients.user_mean, coefficients.user_greatest
        self._user_ranges = np.array([vector(each, names.users) for each in ranges])

        # Whatever depends on the user alone is one linear map of their features: see `user_terms`.
        slopes = [
            vector(coefficients.ranking, [product_name(feature, user) for user in names.users])
            for feature in names.sloped
        ]
        logistic = coefficients.new, coefficients.activity
        self._user_map = np.array([*slopes, *(vector(each, names.users) for each in logistic)])
        self._user_constants = np.zeros(len(self._user_map))
        self._user_constants[: len(names.scores)] = vector(coefficients.ranking, names.scores)
        self._user_constants[-2:] = [each.get(INTERCEPT, 0.0) for each in logistic]

    def probabilities(
        self, evidence: Evidence, with_repeats: bool, estimated: np.ndarray | None = None
    ) -> np.ndarray:
        """(people, padded items). Without ``with_repeats``, people's own items are scored as if new.

        Any ``estimated`` log sums of the people's softmax take the place of the exact ones.
        """
        people, user_features, _ = evidence
        terms = self.user_terms(user_features)
        rows, log_sums = self._log_shares(evidence, terms)
        if estimated is not None:
            rows += (log_sums - estimated)[:, None]
            log_sums = estimated
        own = people.histories.pair_users(), people.histories.indices
        own_shares = rows[own] if with_repeats else None
        self._calibrate(rows, terms)
        if self.launches:
            shares = self._launch_shares(evidence)
            owners = np.arange(len(rows))[:, None]
            self._add_launches(rows, self._launch_scores(shares, terms, owners) - log_sums[:, None], terms)
        if own_shares is not None:
            rows[own] = self._repeat_probabilities(people, user_features, own_shares, terms)
        if self._adjustments.any():
            owners, items, values = self.features.adjustments(people)
            rows[owners, items] = self._adjusted(rows[owners, items], terms[-1][owners], values)
        return rows

    def cell_probabilities(
        self, people: People, terms: np.ndarray, softmax: CellShares, with_repeats: bool
    ) -> np.ndarray:
        """The same for some cells, which hold all own and all adjusted pairs. ``terms`` are `user_terms`."""
        cells, log_sums, user_features, taste = softmax
        owners, keys = cells.pair_users(), cells.cells(cells.n_items)
        own = np.searchsorted(keys, people.histories.cells(cells.n_items))
        probabilities = self._calibrated_cells(cells.values, terms, owners)
        if self.launches:
            probabilities *= self._is_old[cells.indices]
            places = self._launch_places[cells.indices]
            places[own] = -1
            launches = Pairs(cells.indptr, places, cells.values, len(self.launches.items)).where(places >= 0)
            owners = launches.pair_users()
            guesses = taste.guesses.at(launches) if taste.guesses else np.zeros(len(owners), np.float32)
            log_shares = self._launch_scores(guesses / taste.totals[owners], terms, owners) - log_sums[owners]
            gains = (
                self._calibrated_cells(log_shares, terms, owners) * self.launches.weights[launches.indices]
            )
            probabilities[places >= 0] += gains * (1 - probabilities[places >= 0])
        if with_repeats:
            probabilities[own] = self._repeat_probabilities(people, user_features, cells.values[own], terms)
        if self._adjustments.any():
            owners, items, values = self.features.adjustments(people)
            places = np.searchsorted(keys, owners * cells.n_items + items)
            probabilities[places] = self._adjusted(probabilities[places], terms[-1][owners], values)
        return probabilities

    def adjusted_cells(self, people: People) -> Pairs:
        """The pairs whose odds `Features.adjustments` change."""
        shape = people.histories.shape
        if not self._adjustments.any():
            return Pairs.empty(*shape)
        owners, items, _ = self.features.adjustments(people)
        return pairs_at(owners * shape[1] + items, shape)

    def best_launches(self, guesses: SparseScores, n: int) -> SparseScores:
        """About the likeliest n of each person's launches, as items, from estimates of their taste scores."""
        assert self.launches is not None
        best = guesses._replace(values=guesses.values * self.launches.weights[guesses.indices]).largest(n)
        return best._replace(indices=self.launches.items[best.indices], n_items=len(self._is_old))

    def terms_by_item(self) -> np.ndarray:
        """The ``item_terms`` of `kernels.cell_scores`."""
        is_old, base, sloped = self._items
        return np.column_stack([is_old, base, *self.scalings.item_scales, *sloped])

    def usual_item_scores(self) -> np.ndarray:
        """(items,): what the item features add to the average user's ranking."""
        return self._items.base[: len(self._is_old)]

    def usual_slopes(self) -> np.ndarray:
        """(scores,): their slopes in that ranking."""
        return self._user_constants[: len(self.features.names.scores)]

    @staticmethod
    def log_odds(probabilities: np.ndarray, activities: np.ndarray) -> np.ndarray:
        """Those of some pairs, given that their users are active."""
        return np.asarray(logit(np.clip(probabilities / np.maximum(activities, 1e-30), 1e-30, 1 - 1e-6)))

    def probabilities_without_taste(
        self, user_features: np.ndarray, seen: np.ndarray, by_trend: bool
    ) -> np.ndarray:
        """(items,): of new items, for one person of unknown taste, who has the ``seen`` items."""
        popularity = self.features.snapshot.popularity
        if by_trend:
            coefficients = vector(self.coefficients.cold_start, self.features.names.items)
            scores, usual = _dot(self.features.of_items, coefficients), self._usual_features @ coefficients
        else:
            scores, usual = (
                popularity.log_of_every_item(popularity.all_time_shares),
                -np.log(popularity.n_old),
            )
        weights = self._is_old.astype(float)
        weights[seen] *= kernels.SEEN_WEIGHT
        log_sum = logsumexp(scores, b=weights)
        terms = self.user_terms(user_features)
        rows = self._calibrate(padded(scores[None] - log_sum), terms)
        if self.launches:
            self._add_launches(rows, np.full((1, len(self.launches.items)), usual - log_sum), terms)
        return rows[0, : len(scores)]

    def log_shares(self, evidence: Evidence) -> np.ndarray:
        """(people, padded items): each item's share of a person's next new items."""
        return self._log_shares(evidence, self.user_terms(evidence.user_features))[0]

    def centred(self, user_features: np.ndarray) -> np.ndarray:
        """User features less the window's mean, clipped to its range so that nothing is extrapolated."""
        least, mean, greatest = self._user_ranges
        return np.asarray(np.minimum(np.maximum(user_features, least), greatest) - mean, np.float32)

    def ranking_features(self, evidence: Evidence, people: np.ndarray, items: np.ndarray) -> np.ndarray:
        """(cells, terms of the ranking): the terms of which `log_shares` takes a softmax."""
        names = self.features.names
        shares = [np.maximum(rows[people, items], 0) / self._totals(rows)[people] for rows in evidence.scores]
        scores = [
            np.log(total * own * item_scales[items] + floor)
            for own, total, floor, item_scales in zip(shares, *self.scalings, strict=True)
        ]
        item_features = self.features.of_items[items]
        sloped = [*scores, *item_features.T[names.interacting_items]]
        user_features = self.centred(evidence.user_features).take(names.interacting_users, axis=1)[people]
        return np.column_stack([*scores, *(each[:, None] * user_features for each in sloped), item_features])

    def repeat_features(
        self, people: People, user_features: np.ndarray, log_shares: np.ndarray
    ) -> np.ndarray:
        """(pairs of the histories, terms of the repeats less the intercept), from those pairs' log shares."""
        return np.column_stack(
            [
                log_shares,
                self.features.of_pairs(people),
                self.features.of_items[people.histories.indices],
                self.centred(user_features)[people.histories.pair_users()],
            ]
        )

    def user_terms(self, user_features: np.ndarray) -> np.ndarray:
        """(terms, people): the ranking's slopes, the offset of new items, and the chance of being active."""
        terms = np.empty((len(self._user_map), len(user_features)), np.float32)
        kernels.user_terms(user_features, self._user_ranges, self._user_map, self._user_constants, terms)
        return terms

    def _log_shares(self, evidence: Evidence, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log shares, and what the softmax subtracted from each person's scores to make them."""
        rows = np.empty(evidence.scores.shape[1:], np.float32)
        scratch, log_sums = np.empty_like(self._items.is_old), np.empty(len(rows), np.float32)
        kernels.ranking_scores(evidence.scores, self.scalings, self._items, terms, rows)
        kernels.log_softmax(
            rows, self._items.is_old, evidence.people.histories.compressed(), scratch, log_sums
        )
        return rows, log_sums

    def _calibrate(self, log_shares: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """Turn rows of log shares into the probabilities of new items, in place, by their `user_terms`."""
        kernels.calibrate(log_shares, self._knots, self._share_slopes, terms[-2], terms[-1])
        return log_shares

    def _calibrated_cells(self, log_shares: np.ndarray, terms: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """`_calibrate` for the log shares of single cells."""
        logits = terms[-2][owners] + _dot(share_segments(log_shares, self._knots), self._share_slopes)
        return np.asarray(terms[-1][owners] * expit(np.maximum(logits, -60)), np.float32)

    def _repeat_probabilities(
        self, people: People, user_features: np.ndarray, log_shares: np.ndarray, terms: np.ndarray
    ) -> np.ndarray:
        logits = _dot(self.repeat_features(people, user_features, log_shares), self._repeats[:-1])
        chances = expit(np.maximum(logits + self._repeats[-1], -60))
        return np.asarray(terms[-1][people.histories.pair_users()] * chances)

    def _adjusted(self, probabilities: np.ndarray, activities: np.ndarray, values: np.ndarray) -> np.ndarray:
        logits = self.log_odds(probabilities, activities) + _dot(values, self._adjustments)
        return np.asarray(activities * expit(np.maximum(logits, -60)))

    def _launch_shares(self, evidence: Evidence) -> np.ndarray:
        """(people, launches): their taste scores by features, over the sum of the person's taste scores."""
        assert self.launches is not None
        taste = evidence.scores[0, :, : len(self._is_old)]
        return np.asarray(self.launches.guesses(evidence.people, taste) / self._totals(taste)[:, None])

    def _launch_scores(self, shares: np.ndarray, terms: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """The ranking's scores for the usual item, if it had these ``shares`` of the owners' every score."""
        names = self.features.names
        slopes = np.ascontiguousarray(terms[len(names.scores) : -2].T)
        by_person = _dot(slopes, self._usual_features[names.interacting_items]) + self._usual_base
        scores, shares = by_person.astype(np.float32)[owners], np.maximum(shares, 0)
        for slope, total, floor in zip(terms, self._usual_totals, self.scalings.floors, strict=False):
            scores = scores + slope[owners] * np.log(total * shares + floor)
        return np.asarray(scores)

    def _add_launches(self, rows: np.ndarray, log_shares: np.ndarray, terms: np.ndarray) -> None:
        """Add a second chance to the probabilities, from (people, launches) ``log_shares`` by features."""
        assert self.launches is not None
        items = self.launches.items
        gains = self._calibrate(padded(log_shares), terms)[:, : len(items)] * self.launches.weights
        rows[:, self._unsold] = 0
        rows[:, items] += gains * (1 - rows[:, items])

    @cached_property
    def _usual_features(self) -> np.ndarray:
        """(item features,): the usual item's, which are the logarithms of the old items' mean figures."""
        return np.asarray(np.log(np.exp(self.features.of_items[self._is_old], dtype=float).mean(axis=0)))

    @cached_property
    def _usual_base(self) -> float:
        return float(self._usual_features @ vector(self.coefficients.ranking, self.features.names.items))

    @cached_property
    def _launch_places(self) -> np.ndarray:
        """(items,): each one's place among the launches, or -1."""
        assert self.launches is not None
        places = np.full(len(self._is_old), -1, np.int32)
        places[self.launches.items] = np.arange(len(self.launches.items))
        return places

    @cached_property
    def _usual_totals(self) -> np.ndarray:
        """(scores,): each scaling's total times the usual item's scale, which is one over a mean."""
        item_scales = self.scalings.item_scales[:, np.flatnonzero(self._is_old)]
        return np.asarray(self.scalings.totals / (1 / item_scales).mean(axis=1, dtype=float), np.float32)

    def _totals(self, rows: np.ndarray) -> np.ndarray:
        """(people,): the sum of the positive scores of the old items."""
        positive = np.maximum(rows[:, : len(self._is_old)], 0)
        return np.asarray((positive * self._is_old).sum(axis=1) + np.float32(1e-30))


def share_segments(log_shares: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """(cells, 3): the pieces of each log share that the three slopes of the calibration multiply."""
    low = np.minimum(log_shares - knots[0], 0)
    high = np.maximum(log_shares - knots[1], 0)
    return np.column_stack([low, log_shares - knots[1] - low - high, high]).astype(np.float32)


def _scalings(features: Features) -> kernels.Scalings:
    scalings = [signal.scaling() for signal in features.signals for _ in signal.SCORES]
    n_items = features.snapshot.pairs.n_items
    return kernels.Scalings(
        np.array([each.total for each in scalings], np.float32),
        np.array([each.floor for each in scalings], np.float32),
        padded(np.array([np.broadcast_to(each.item_scales, n_items) for each in scalings])),
    )


def _item_terms(features: Features, item_coefficients: np.ndarray) -> kernels.ItemTerms:
    n_items = features.snapshot.pairs.n_items
    (is_old,) = padded(features.snapshot.popularity.is_old[None])
    base = np.full_like(is_old, _NO_ITEM)
    base[:n_items] = _dot(features.of_items, item_coefficients)
    return kernels.ItemTerms(is_old, base, padded(features.of_items.T[features.names.interacting_items]))


def _dot(features: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Inner products over the last axis. Unlike BLAS's, their rounding does not depend on the batch."""
    return np.asarray(np.einsum("...k,...k->...", features, coefficients))
