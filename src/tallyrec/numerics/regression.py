"""Softmax and logistic regression under a Gaussian prior, by Newton's method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

_MAX_STEPS = 30
_TOLERANCE = 0.05  # of the log posterior's expected gain from one more step
_MAX_HALVINGS = 20
_INTERCEPT_PRECISION = 0.1

_Derivatives = Callable[[], tuple[np.ndarray, np.ndarray]]
_Loss = Callable[[np.ndarray], tuple[float, _Derivatives]]
"""Gives the loss at some coefficients, and a function for its gradient and Hessian there."""


class Prior(NamedTuple):
    """Independent Gaussians, which hold the coefficients near their usual values where the data is thin."""

    means: np.ndarray
    precisions: np.ndarray


def fit_softmax(
    features: np.ndarray, groups: np.ndarray, chosen: np.ndarray, sample_weights: np.ndarray, prior: Prior
) -> np.ndarray:
    """The coefficients of a choice among each group's rows of ``features`` (rows, coefficients).

    ``groups`` ascends. ``chosen`` says how often each row was chosen, and ``sample_weights`` how many rows
    of its group it stands for.
    """
    if not chosen.any():
        return prior.means
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    lengths = np.diff(starts, append=len(groups))
    n_choices = np.add.reduceat(chosen, starts, dtype=np.float64)
    columns = np.ascontiguousarray(features.T, np.float32)
    observed = features[chosen > 0].T.astype(np.float64) @ chosen[chosen > 0]
    log_weights = np.log(sample_weights, dtype=np.float32)

    def loss(coefficients: np.ndarray) -> tuple[float, _Derivatives]:
        scores = coefficients.astype(np.float32) @ columns + log_weights
        peaks = np.maximum.reduceat(scores, starts)
        odds = np.exp(np.maximum(scores - np.repeat(peaks, lengths), -40))
        sums = np.add.reduceat(odds, starts, dtype=np.float64)

        def derivatives() -> tuple[np.ndarray, np.ndarray]:
            weighted = columns * (odds * np.repeat((n_choices / sums).astype(np.float32), lengths))
            expected = np.add.reduceat(weighted, starts, axis=1).astype(np.float64)
            hessian = weighted @ columns.T - (expected / np.maximum(n_choices, 1e-30)) @ expected.T
            return expected.sum(axis=1) - observed, hessian

        return float(n_choices @ (peaks + np.log(sums)) - observed @ coefficients), derivatives

    return _minimize(loss, prior)


def fit_logistic(
    features: np.ndarray, outcomes: np.ndarray, sample_weights: np.ndarray, prior: Prior
) -> np.ndarray:
    """The coefficients of ``features`` (rows, coefficients), and last an intercept with a wide prior."""
    total = sample_weights.sum(dtype=np.float64)
    centres = (sample_weights.astype(np.float32) @ features) / np.float32(max(total, 1e-30))
    columns = np.ones((features.shape[1] + 1, len(features)), np.float32)
    np.subtract(features.T, centres[:, None], out=columns[:-1])
    n_true = sample_weights[outcomes].astype(np.float32).sum(dtype=np.float64)
    base_logit = np.log((n_true + 0.5) / (max(total - n_true, 0) + 0.5))
    prior = Prior(np.append(prior.means, base_logit), np.append(prior.precisions, _INTERCEPT_PRECISION))
    coefficients = _minimize(_logistic_loss(columns, outcomes, sample_weights.astype(np.float32)), prior)
    return np.append(coefficients[:-1], coefficients[-1] - coefficients[:-1] @ centres)


def fit_adjustment(
    features: np.ndarray, log_odds: np.ndarray, outcomes: np.ndarray, sample_weights: np.ndarray, prior: Prior
) -> np.ndarray:
    """The coefficients of ``features`` that are added to given ``log_odds``, without an intercept."""
    weights = sample_weights.astype(np.float32)
    return _minimize(_logistic_loss(features.T, outcomes, weights, log_odds.astype(np.float32)), prior)


def log_softmax(scores: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The log softmax within each of the ``rows``. Cells count in its sum by their ``weights``."""
    peaks = np.full(rows.max(initial=0) + 1, -np.inf, np.float32)
    np.maximum.at(peaks, rows, np.where(weights > 0, scores, -np.inf))
    relative = scores - np.where(np.isfinite(peaks), peaks, 0)[rows]
    sums = np.bincount(rows, weights * np.exp(np.minimum(relative, 0)))
    return np.asarray(relative - np.log(np.maximum(sums, 1e-30))[rows], np.float32)


def sampled_ranks(scores: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The summed ``weights`` of the cells that score higher within each of the ascending ``rows``."""
    spread = float(scores.max(initial=0) - scores.min(initial=0)) + 1
    order = np.argsort(rows * spread - scores)
    before = np.cumsum(weights[order], dtype=float) - weights[order]
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    ranks = np.empty(len(order))
    ranks[order] = before - np.repeat(before[starts], np.diff(starts, append=len(rows)))
    return ranks


def _logistic_loss(
    columns: np.ndarray, outcomes: np.ndarray, sample_weights: np.ndarray, offsets: np.ndarray | float = 0.0
) -> _Loss:
    signs = np.where(outcomes, np.float32(-1), np.float32(1))

    def loss(coefficients: np.ndarray) -> tuple[float, _Derivatives]:
        margins = signs * (coefficients.astype(np.float32) @ columns + offsets)
        losses = np.maximum(margins, 0) + np.log1p(np.exp(-np.minimum(np.abs(margins), 40)))

        def derivatives() -> tuple[np.ndarray, np.ndarray]:
            errors = expit(np.maximum(margins, -40))
            curvatures = sample_weights * errors * (1 - errors)
            return columns @ (sample_weights * signs * errors), (columns * curvatures) @ columns.T

        return float((sample_weights * losses).sum(dtype=np.float64)), derivatives

    return loss


def _minimize(loss: _Loss, prior: Prior) -> np.ndarray:
    """Newton's method, halving any step that does not lower the penalized loss."""

    def penalized(coefficients: np.ndarray) -> tuple[float, _Derivatives]:
        value, derivatives = loss(coefficients)
        return value + 0.5 * float(prior.precisions @ (coefficients - prior.means) ** 2), derivatives

    best = prior.means
    value, derivatives = penalized(best)
    for _ in range(_MAX_STEPS):
        gradient, hessian = derivatives()
        gradient = gradient + prior.precisions * (best - prior.means)
        step = np.linalg.solve(hessian + np.diag(prior.precisions), gradient)
        if gradient @ step < 2 * _TOLERANCE:
            return np.asarray(best - step) if gradient @ step > 0 else best
        for _ in range(_MAX_HALVINGS):
            new_value, derivatives = penalized(best - step)
            if new_value < value:
                break
            step /= 2
        else:
            break
        best = best - step
        value = new_value
    return best
