"""AutoPF's formulas, which turn features and coefficients into probabilities.

A pair's probability is P(the user is active) times P(they take the item, if active). A softmax, the
*ranking*, gives each item its share of the user's new items. One logistic regression turns that share into
the probability of a new item, and another gives that of a repeat.
"""

import numpy as np
from scipy.special import expit

from tallyrec.models.auto.coefficients import Coefficients, vector
from tallyrec.models.auto.features import INTERCEPT, SHARE_SEGMENTS, Evidence, Features, product_name
from tallyrec.models.auto.kernels import shares as kernels
from tallyrec.numerics.layout import padded

_NO_ITEM = -1e30  # the score of padding


class Predictor:
    """Coefficients applied to the features of one snapshot. Rows of items come padded to whole vectors."""

    def __init__(self, features: Features, coefficients: Coefficients) -> None:
        self.features = features
        self.coefficients = coefficients
        names = features.names
        self._is_old = features.snapshot.popularity.is_old
        self._scalings = _scalings(features)
        self._items = _item_terms(features, vector(coefficients.ranking, names.items))
        self._repeats = vector(coefficients.repeats, names.repeats)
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

    def probabilities(self, evidence: Evidence, with_repeats: bool) -> np.ndarray:
        """(people, padded items). Without ``with_repeats``, people's own items are scored as if new."""
        terms = self.user_terms(evidence)
        rows = self._log_shares(evidence, terms)
        if not with_repeats:
            return self.calibrated(rows, terms)
        histories = evidence.people.histories
        owners = histories.pair_users()
        logits = _dot(self.repeat_features(evidence, rows), self._repeats[:-1]) + self._repeats[-1]
        rows = self.calibrated(rows, terms)
        rows[owners, histories.indices] = terms[-1][owners] * expit(np.maximum(logits, -60))
        return rows

    def log_shares(self, evidence: Evidence) -> np.ndarray:
        """(people, padded items): each item's share of a person's next new items."""
        return self._log_shares(evidence, self.user_terms(evidence))

    def calibrated(self, log_shares: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """Turn rows of log shares into the probabilities of new items, in place, by their `user_terms`."""
        kernels.calibrate(log_shares, self._knots, self._share_slopes, terms[-2], terms[-1])
        return log_shares

    def cold_start_log_shares(self) -> np.ndarray:
        """(items,): the shares for someone of unknown taste."""
        scores = _dot(self.features.of_items, vector(self.coefficients.cold_start, self.features.names.items))
        return np.asarray(scores - np.logaddexp.reduce(scores[self._is_old]))

    def centred(self, user_features: np.ndarray) -> np.ndarray:
        """User features less the window's mean, clipped to its range so that nothing is extrapolated."""
        least, mean, greatest = self._user_ranges
        return np.asarray(np.minimum(np.maximum(user_features, least), greatest) - mean, np.float32)

    def ranking_features(self, evidence: Evidence, people: np.ndarray, items: np.ndarray) -> np.ndarray:
        """(cells, terms of the ranking): the terms of which `log_shares` takes a softmax."""
        names = self.features.names
        shares = [self._shares_of_cells(rows, people, items) for rows in evidence.scores]
        scores = [
            np.log(total * np.where(self._is_old[items], own, shares[0]) * item_scales[items] + floor)
            for own, total, floor, item_scales in zip(shares, *self._scalings, strict=True)
        ]
        item_features = self.features.of_items[items]
        sloped = [*scores, *item_features.T[names.interacting_items]]
        user_features = self.centred(evidence.user_features).take(names.interacting_users, axis=1)[people]
        return np.column_stack([*scores, *(each[:, None] * user_features for each in sloped), item_features])

    def repeat_features(self, evidence: Evidence, log_shares: np.ndarray) -> np.ndarray:
        """(pairs of the histories, terms of the repeats less the intercept)."""
        histories = evidence.people.histories
        owners = histories.pair_users()
        return np.column_stack(
            [
                log_shares[owners, histories.indices],
                self.features.of_pairs(evidence.people),
                self.features.of_items[histories.indices],
                self.centred(evidence.user_features)[owners],
            ]
        )

    def user_terms(self, evidence: Evidence) -> np.ndarray:
        """(terms, people): the ranking's slopes, the offset of new items, and the chance of being active."""
        terms = np.empty((len(self._user_map), len(evidence.user_features)), np.float32)
        kernels.user_terms(
            evidence.user_features, self._user_ranges, self._user_map, self._user_constants, terms
        )
        return terms

    def _log_shares(self, evidence: Evidence, terms: np.ndarray) -> np.ndarray:
        rows = np.empty(evidence.scores.shape[1:], np.float32)
        scratch = np.empty_like(self._items.is_old)
        kernels.ranking_scores(evidence.scores, self._scalings, self._items, terms, rows)
        kernels.log_softmax(rows, self._items.is_old, evidence.people.histories.compressed(), scratch)
        return rows

    def _shares_of_cells(self, rows: np.ndarray, people: np.ndarray, items: np.ndarray) -> np.ndarray:
        positive = np.maximum(rows[:, : len(self._is_old)], 0)
        totals = (positive * self._is_old).sum(axis=1) + np.float32(1e-30)
        return np.asarray(positive[people, items] / totals[people])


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
