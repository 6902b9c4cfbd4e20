"""AutoPF's formulas: evidence and weights in, probabilities out. docs/auto.md writes them down."""

import numpy as np
from scipy.special import expit

from tallyrec.models.auto.kernels import shares as kernels
from tallyrec.models.auto.snapshot import Evidence
from tallyrec.models.auto.trend import ITEM_FEATURES, NEXT_SHARE, Trend
from tallyrec.models.auto.weights import N_SLOPE_TRAITS, SLOPED_FEATURES, Weights
from tallyrec.numerics.layout import round_up

_N_SLOPES = len(SLOPED_FEATURES)
_NO_ITEM = -1e30  # the score of padding


class Predictor:
    """Weights applied to the items of one moment. Rows of items come padded to whole vectors."""

    def __init__(self, trend: Trend, weights: Weights) -> None:
        self.weights = weights
        self.item_features = trend.features(weights.mixture)
        self._is_old = trend.is_old
        self._n_old = int(trend.is_old.sum())
        n_items = len(self.item_features)
        log_next = self.item_features[:, NEXT_SHARE]
        self._items = np.zeros((4, round_up(n_items)), np.float32)
        self._items[0] = _NO_ITEM
        self._items[0, :n_items] = _dot(self.item_features, weights.ranking[-len(ITEM_FEATURES) :])
        self._items[1, :n_items] = log_next
        self._items[2, :n_items] = self._n_old / (np.exp(log_next) + 1)
        self._items[3, :n_items] = trend.is_old

        # Whatever depends on the user alone is one linear map of their traits.
        by_trait = np.zeros((_N_SLOPES + 2, weights.traits.shape[1]))
        interactions = weights.ranking[2 : -len(ITEM_FEATURES)]
        by_trait[:_N_SLOPES, :N_SLOPE_TRAITS] = interactions.reshape(_N_SLOPES, N_SLOPE_TRAITS)
        by_trait[_N_SLOPES:] = weights.new[3:-1], weights.activity[:-1]
        self._by_trait = by_trait
        self._constants = np.array([*weights.ranking[:2], 0, weights.new[-1], weights.activity[-1]])
        self._knots = weights.knots.astype(np.float32)
        self._share_slopes = weights.new[:3].astype(np.float32)

    def probabilities(self, evidence: Evidence, with_repeats: bool) -> np.ndarray:
        """(people, padded items). Without ``with_repeats``, people's own items are scored as if new."""
        terms = self._user_terms(evidence)
        rows = self._log_shares(evidence, terms)
        if not with_repeats:
            return self._calibrated(rows, terms)
        people = evidence.histories.pair_users()
        logits = (
            _dot(self.repeat_features(evidence, rows), self.weights.repeats[:-1]) + self.weights.repeats[-1]
        )
        rows = self._calibrated(rows, terms)
        rows[people, evidence.histories.indices] = terms[-1][people] * expit(np.maximum(logits, -60))
        return rows

    def log_shares(self, evidence: Evidence) -> np.ndarray:
        """(people, padded items): each item's share of a person's next new items."""
        return self._log_shares(evidence, self._user_terms(evidence))

    def calibrated(self, log_shares: np.ndarray, evidence: Evidence) -> np.ndarray:
        """Turn rows of log shares into the probabilities of new items, in place."""
        return self._calibrated(log_shares, self._user_terms(evidence))

    def trend_log_shares(self) -> np.ndarray:
        """(items,): the shares for someone of unknown taste."""
        scores = _dot(self.item_features, self.weights.trend)
        return np.asarray(scores - np.logaddexp.reduce(scores[self._is_old]))

    def ranking_features(self, evidence: Evidence, people: np.ndarray, items: np.ndarray) -> np.ndarray:
        """(cells, RANKING_NAMES): the terms of which `log_shares` takes a softmax."""
        taste = self._positive_shares(evidence.taste, people, items)
        linked = np.where(self._is_old[items], self._positive_shares(evidence.linked, people, items), taste)
        sloped = [
            np.log(self._n_old * taste + np.float32(kernels.TASTE_FLOOR)),
            np.log(0.5 + 0.5 * linked * self._items[2, items]),
            self._items[1, items],
        ]
        traits = self.weights.centred(evidence.traits)[people, :N_SLOPE_TRAITS]
        interactions = [feature[:, None] * traits for feature in sloped]
        return np.column_stack([*sloped[:2], *interactions, self.item_features[items]])

    def repeat_features(self, evidence: Evidence, log_shares: np.ndarray) -> np.ndarray:
        """(pairs of the histories, REPEAT_NAMES less the intercept)."""
        histories = evidence.histories
        people = histories.pair_users()
        return np.column_stack(
            [
                log_shares[people, histories.indices],
                evidence.occasions.habits(histories),
                self.item_features[histories.indices],
                self.weights.centred(evidence.traits)[people],
            ]
        )

    def _user_terms(self, evidence: Evidence) -> np.ndarray:
        """(5, people): the three slopes, the offset of new items, and the chance of being active."""
        terms = np.empty((len(self._constants), len(evidence.traits)), np.float32)
        kernels.user_terms(evidence.traits, self.weights.traits, self._by_trait, self._constants, terms)
        return terms

    def _log_shares(self, evidence: Evidence, terms: np.ndarray) -> np.ndarray:
        histories = evidence.histories
        rows = np.empty((histories.n_users, self._items.shape[1]), np.float32)
        scratch = np.zeros((3, rows.shape[1]), np.float32)
        kernels.log_shares(
            evidence.taste,
            evidence.linked,
            self._items,
            self._n_old,
            terms[:_N_SLOPES],
            histories.indptr,
            histories.indices,
            rows,
            scratch,
        )
        return rows

    def _positive_shares(self, rows: np.ndarray, people: np.ndarray, items: np.ndarray) -> np.ndarray:
        positive = np.maximum(rows, 0)
        totals = (positive * self._is_old).sum(axis=1) + np.float32(1e-30)
        return np.asarray(positive[people, items] / totals[people])

    def _calibrated(self, rows: np.ndarray, terms: np.ndarray) -> np.ndarray:
        kernels.calibrate(rows, self._knots, self._share_slopes, terms[-2], terms[-1])
        return rows


def share_segments(log_shares: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """(cells, 3): the parts of each log share that the three slopes of the calibration multiply."""
    low = np.minimum(log_shares - knots[0], 0)
    high = np.maximum(log_shares - knots[1], 0)
    return np.column_stack([low, log_shares - knots[1] - low - high, high]).astype(np.float32)


def _dot(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Inner products over the last axis. Unlike BLAS's, their rounding does not depend on the batch."""
    return np.asarray(np.einsum("...k,...k->...", features, weights))
