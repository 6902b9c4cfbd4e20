"""Learning the coefficients: what was known at the start of a window, against what happened in it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from tallyrec.data.pairs import Pairs
from tallyrec.models.auto.coefficients import (
    LOGISTIC_REGRESSIONS,
    N_BINS,
    ByName,
    Coefficients,
    named,
    vector,
)
from tallyrec.models.auto.features import SHARE_SEGMENTS, Evidence, Features
from tallyrec.models.auto.kernels.shares import SEEN_WEIGHT
from tallyrec.models.auto.predictor import Predictor, share_segments
from tallyrec.models.auto.signals.weights import Weights
from tallyrec.models.auto.windows import Window
from tallyrec.numerics.regression import (
    Prior,
    fit_adjustment,
    fit_logistic,
    fit_softmax,
    log_softmax,
    sampled_ranks,
)
from tallyrec.numerics.threads import Threads, spans

# Only a sample of the window is scored, so the cost has a ceiling.
_MAX_USERS = 3000
_MIN_USERS = 300
_MAX_SCORES = 10**8
_SCORES_A_PAIR = 400  # what a pair of a history costs
_MAX_ACTIVITY_USERS = 200_000
_MAX_CELLS = 300_000  # items not taken, over all users
_MAX_CELLS_A_USER = 300
_FLAT_SHARE = 0.2  # of those cells, drawn whatever the item's score

_PROMINENT_RANKS = 60  # an item at this place counts half in the ranking
_RANKING_PRECISION = 100.0
_LOGISTIC_PRECISION = 10.0
_POOLED_PRECISION = 200.0
_ADJUSTMENT_PRECISION = 1.0
_MIN_SLOPE = 0.2  # the calibration must keep the order, and weights their direction
_WEIGHTS = {f"{Weights.name}: {each.name}" for each in (*Weights.ITEM_FEATURES, *Weights.PAIR_FEATURES)}
_FIXED = 1e12  # a precision that holds a coefficient at its prior's centre
_KNOT_RANKS = (100, 10)  # the calibration bends where the average list has these lengths


class _Cells(NamedTuple):
    """A sample of pairs of a user and an item. All that were taken are in it."""

    users: np.ndarray
    features: np.ndarray
    taken: np.ndarray
    sample_weights: np.ndarray  # one over the chance of being drawn


class _Sample(NamedTuple):
    """The cells of the active users, each of whom is scored only once."""

    new: _Cells  # with the ranking's terms
    own: _Cells  # the same for pairs of their histories
    repeats: _Cells  # those pairs again, with the terms of the repeats. Their share is still to be filled in


def learn(
    usual: Coefficients,
    window: Window,
    features: Features,
    seed: int,
    threads: Threads,
    is_pooled: bool = False,
) -> Coefficients:
    """The coefficients that best predict the window, under priors at the ``usual`` ones.

    The ``features`` are those of the window's past. If the usual coefficients of repeats ``is_pooled`` from
    several windows, this one moves them little.
    """
    snapshot = features.snapshot
    new = window.taken.where(~window.taken.are_in(snapshot.pairs))
    learner = _Learner(features, window, seed, threads)
    launch_ratio = _n_launch_pairs(window) / (new.n_pairs + 1)
    coefficients = learner.with_user_ranges(replace(usual, launch_ratio=launch_ratio))
    sample = learner.sample(coefficients)
    if window.clock is not None:
        coefficients = learner.with_cold_start(coefficients, new)
        coefficients = learner.with_ranking(coefficients, sample)
        coefficients = learner.with_activity(coefficients)
    coefficients = learner.with_calibration(
        coefficients, sample, _POOLED_PRECISION if is_pooled else _LOGISTIC_PRECISION
    )
    return coefficients if snapshot.undone is None else learner.with_adjustments(coefficients)


class _Learner:
    """Each public method learns some of the coefficients. Their values before it are the prior's centre."""

    def __init__(self, features: Features, window: Window, seed: int, threads: Threads) -> None:
        self._features = features
        self._names = features.names
        self._snapshot = features.snapshot
        self._window = window
        self._seed = seed
        self._threads = threads
        self._rng = np.random.default_rng([seed, 0])
        pairs = self._snapshot.pairs
        user_cost = pairs.n_items + _SCORES_A_PAIR * pairs.n_pairs // pairs.n_users
        n_users = int(np.clip(_MAX_SCORES // user_cost, _MIN_USERS, _MAX_USERS))
        self._users, self._user_weights = self._active_users(n_users)
        self._cells_a_user = min(_MAX_CELLS / len(self._users), _MAX_CELLS_A_USER)
        self._user_features = features.of_users(self._snapshot.everyone())

    def with_user_ranges(self, coefficients: Coefficients) -> Coefficients:
        """The range of each user feature, and its mean among the active users."""
        names, values = self._names.users, self._user_features
        return replace(
            coefficients,
            user_least=named(names, values.min(axis=0)),
            user_mean=named(names, values[self._users].mean(axis=0, dtype=float)),
            user_greatest=named(names, values.max(axis=0)),
        )

    def with_cold_start(self, coefficients: Coefficients, new: Pairs) -> Coefficients:
        """The items' shares of the window's ``new`` pairs, whoever took them."""
        one_group = np.zeros(new.n_items, np.int64)
        prior = _prior(coefficients.cold_start, self._names.items, self._precisions(self._names.items))
        learned = fit_softmax(self._features.of_items, one_group, _votes(new), np.ones(new.n_items), prior)
        return replace(coefficients, cold_start=named(self._names.items, learned))

    def sample(self, coefficients: Coefficients) -> _Sample:
        """New items are drawn by the shares that these coefficients give them, and own items evenly."""
        predictor = Predictor(self._features, coefficients)
        repeat_chance = min(1.0, _MAX_CELLS / self._snapshot.pairs.user_degrees()[self._users].sum())

        def of_block(users: np.ndarray, evidence: Evidence, rng: np.random.Generator) -> list[_Cells]:
            histories = evidence.people.histories
            log_shares = predictor.log_shares(evidence)
            people, items, taken, inverse = self._draw_new(users, log_shares, rng)
            again = histories.are_in(self._window.taken.take(users))
            drawn = again | (rng.random(len(again)) < repeat_chance)
            owners, again = histories.pair_users()[drawn], again[drawn]
            terms = predictor.ranking_features(
                evidence, np.append(people, owners), np.append(items, histories.indices[drawn])
            )
            own = _Cells(users[owners], terms[len(people) :], again, np.where(again, 1, 1 / repeat_chance))
            described = predictor.repeat_features(*evidence[:2], np.zeros(len(drawn), np.float32))
            repeats = own._replace(features=described[drawn])
            return [_Cells(users[people], terms[: len(people)], taken, inverse), own, repeats]

        return _Sample(*self._sampled(of_block, stream=1))

    def with_ranking(self, coefficients: Coefficients, sample: _Sample) -> Coefficients:
        """The order of a user's new items. The higher the usual ranking puts an item, the more it counts.

        Without that, the thousands of items that no list shows would set the order of the first ten.
        """
        cells, names = sample.new, self._names.ranking
        usual_scores = cells.features @ vector(coefficients.ranking, names).astype(np.float32)
        prominences = 1 / (
            1 + sampled_ranks(usual_scores, cells.users, cells.sample_weights) / _PROMINENT_RANKS
        )
        n_taken = np.bincount(cells.users, cells.taken)[cells.users]
        chosen = prominences * cells.taken / np.sqrt(np.maximum(n_taken, 1))
        fit = partial(fit_softmax, cells.features, cells.users, chosen, prominences * cells.sample_weights)
        learned = _with_floors(fit, coefficients.ranking, names, self._precisions(names))
        return replace(coefficients, ranking=named(names, learned))

    def with_activity(self, coefficients: Coefficients) -> Coefficients:
        """The probability that a user has any event in the window."""
        users = self._some(np.arange(self._snapshot.pairs.n_users), _MAX_ACTIVITY_USERS)
        features = Predictor(self._features, coefficients).centred(self._user_features[users])
        cells = _Cells(users, features, self._window.active[users], np.ones(len(users)))
        return self._with_logistic(coefficients, "activity", cells)

    def with_calibration(
        self, coefficients: Coefficients, sample: _Sample, repeats_precision: float
    ) -> Coefficients:
        """The probabilities of an active user's new items and repeats, given their shares."""
        predictor = Predictor(self._features, coefficients)
        new_shares, sample.repeats.features[:, 0] = _log_shares(
            sample, vector(coefficients.ranking, self._names.ranking)
        )
        new, own = (
            cells._replace(sample_weights=cells.sample_weights * self._user_weights[cells.users])
            for cells in (sample.new._replace(features=new_shares), sample.repeats)
        )
        if self._window.clock is not None:
            coefficients = self._with_logistic(coefficients, "repeats", own, repeats_precision)
        if len(new.users) == 0:  # everyone has everything
            return coefficients
        knots = self._knots(new)
        user_features = predictor.centred(self._user_features[new.users])
        new = new._replace(features=np.column_stack([share_segments(new.features, knots), user_features]))
        return self._with_logistic(replace(coefficients, knots=knots), "new", new)

    def with_adjustments(self, coefficients: Coefficients) -> Coefficients:
        """How the odds of the adjusted pairs differ from what all the other coefficients give them."""
        predictor = Predictor(self._features, replace(coefficients, adjustments={}))

        def sample(users: np.ndarray, evidence: Evidence, rng: np.random.Generator) -> list[_Cells]:
            people, items, values = self._features.adjustments(evidence.people)
            activities = predictor.user_terms(evidence.user_features)[-1][people]
            log_odds = predictor.log_odds(predictor.probabilities(evidence, True)[people, items], activities)
            taken = self._window.taken.take(users)
            came = np.isin(people * taken.n_items + items, taken.cells(taken.n_items))
            return [
                _Cells(
                    users[people],
                    np.column_stack([log_odds, values]),
                    came,
                    self._user_weights[users[people]],
                )
            ]

        (cells,) = self._sampled(sample, stream=3)
        prior = _prior(coefficients.adjustments, self._names.adjustments, _ADJUSTMENT_PRECISION)
        learned = fit_adjustment(
            cells.features[:, 1:], cells.features[:, 0], cells.taken, cells.sample_weights, prior
        )
        return replace(coefficients, adjustments=named(self._names.adjustments, learned))

    def _active_users(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """A sample of them, and how many each user stands for. Those who reach a rare goal come first."""
        active, weights = self._window.active, np.ones(self._snapshot.pairs.n_users)
        if self._window.types.goal is None:
            return self._some(np.flatnonzero(active), count), weights
        has_goal = self._window.taken.user_degrees() > 0
        reached, others = np.flatnonzero(has_goal), np.flatnonzero(active & ~has_goal)
        first = self._some(reached, max(count // 2, count - len(others)))
        second = self._some(others, count - len(first))
        weights[second] = len(others) / max(len(second), 1) * (len(first) + 1) / (len(reached) + 1)
        return np.union1d(first, second), weights

    def _with_logistic(
        self,
        coefficients: Coefficients,
        regression: str,
        cells: _Cells,
        precision: float = _LOGISTIC_PRECISION,
    ) -> Coefficients:
        """One of the `LOGISTIC_REGRESSIONS`, and its reliability."""
        names = getattr(self._names, regression)
        learned = _logistic(cells, getattr(coefficients, regression), names, precision)
        reliability = coefficients.reliability.copy()
        reliability[LOGISTIC_REGRESSIONS.index(regression)] = _reliability(cells, learned)
        changes = {regression: named(names, learned)}
        return replace(coefficients, reliability=reliability, **changes)  # type: ignore[arg-type]

    def _precisions(self, names: list[str]) -> np.ndarray:
        """Those of the priors of some terms of the ranking."""
        known = self._names.features
        return _RANKING_PRECISION * np.array([known[name].firmness if name in known else 1 for name in names])

    def _knots(self, cells: _Cells) -> np.ndarray:
        order = np.argsort(-cells.features)
        ranks = np.cumsum(cells.sample_weights[order]) / self._user_weights[self._users].sum()
        return np.asarray(np.interp(_KNOT_RANKS, ranks, cells.features[order]))

    def _draw_new(
        self, users: np.ndarray, log_shares: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Draw unseen items by their shares. Returns people, items, which were taken, and sample weights."""
        histories = self._snapshot.pairs.take(users)
        taken = self._window.taken.take(users)
        chances = np.exp(np.maximum(log_shares[:, : histories.n_items], -40))
        chances *= np.float32(self._cells_a_user * (1 - _FLAT_SHARE))
        chances += np.float32(self._cells_a_user * _FLAT_SHARE / histories.n_items)
        chances[taken.pair_users(), taken.indices] = np.inf
        chances[histories.pair_users(), histories.indices] = 0
        cells = np.flatnonzero(rng.random(chances.shape, np.float32) < chances)
        drawn = chances.ravel()[cells]
        people, items = np.divmod(cells, histories.n_items)
        return people, items, np.isinf(drawn), 1 / np.minimum(drawn, 1)

    def _sampled(
        self, sample: Callable[[np.ndarray, Evidence, np.random.Generator], list[_Cells]], stream: int
    ) -> list[_Cells]:
        """Call ``sample`` on each block of the users, and join each of its results over the blocks."""

        def of_block(span: tuple[int, int]) -> list[_Cells]:
            users = self._users[slice(*span)]
            rng = np.random.default_rng([self._seed, stream, span[0]])
            return sample(users, self._features.evidence(self._snapshot.training_users(users)), rng)

        blocks = self._threads.map(of_block, spans(len(self._users), 2 * self._snapshot.block_users))
        return [_Cells(*map(np.concatenate, zip(*cells, strict=True))) for cells in zip(*blocks, strict=True)]

    def _some(self, users: np.ndarray, count: int) -> np.ndarray:
        return users if len(users) <= count else np.sort(self._rng.choice(users, count, replace=False))


def _n_launch_pairs(window: Window) -> int:
    """The window's pairs whose user has a past, and whose item has none."""
    past, later = window.past, window.later
    is_known_user = past.users.indices(later.users.ids) >= 0
    is_launch = past.items.indices(later.items.ids) < 0
    return int(np.count_nonzero(is_known_user[later.pairs.pair_users()] & is_launch[later.pairs.indices]))


def _log_shares(sample: _Sample, ranking: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Those of the new cells and of the own ones. The sum in each user's softmax is estimated from them."""
    new, own, _ = sample
    scores = np.concatenate([cells.features @ ranking.astype(np.float32) for cells in (new, own)])
    weights = np.append(new.sample_weights, SEEN_WEIGHT * own.sample_weights)
    shares = log_softmax(scores, np.append(new.users, own.users), weights)
    return shares[: len(new.users)], shares[len(new.users) :]


def _votes(new: Pairs) -> np.ndarray:
    """(items,): each item's users, where a user counts as the square root of their number of new items."""
    return np.bincount(new.indices, new.user_degrees()[new.pair_users()] ** -0.5, new.n_items)


def _prior(means: ByName, names: list[str], precision: float | np.ndarray) -> Prior:
    return Prior(vector(means, names), np.full(len(names), precision))


def _logistic(cells: _Cells, means: ByName, names: list[str], precision: float) -> np.ndarray:
    slopes = names[:-1]  # `fit_logistic` sets the prior of the intercept
    return _with_floors(
        partial(fit_logistic, cells.features, cells.taken, cells.sample_weights), means, slopes, precision
    )


def _with_floors(
    fit: Callable[[Prior], np.ndarray], means: ByName, names: list[str], precision: float | np.ndarray
) -> np.ndarray:
    """A regression in which the share's segments and the caller's weights keep at least `_MIN_SLOPE`."""
    prior = _prior(means, names, precision)
    has_floor = np.array([name in SHARE_SEGMENTS or name in _WEIGHTS for name in names], bool)
    while True:
        learned = fit(prior)
        too_flat = has_floor & (learned[: len(names)] < _MIN_SLOPE) & (prior.precisions < _FIXED)
        if not too_flat.any():
            return learned
        prior.means[too_flat] = _MIN_SLOPE
        prior.precisions[too_flat] = _FIXED


def _reliability(cells: _Cells, learned: np.ndarray) -> np.ndarray:
    """(N_BINS, 3): a regression's cases, expected hits and hits, in bins that each expect equally many."""
    probabilities = expit(cells.features @ learned[:-1] + learned[-1])
    order = np.argsort(probabilities)
    expected = cells.sample_weights * probabilities
    running = np.cumsum(expected[order])
    bins = np.minimum(N_BINS * running / max(running[-1], 1e-300), N_BINS - 1).astype(int)
    columns = (cells.sample_weights, expected, cells.sample_weights * cells.taken)
    return np.column_stack([np.bincount(bins, column[order], N_BINS) for column in columns])
