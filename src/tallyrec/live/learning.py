"""Learning the traffic's say in what comes next, from a sample of the events as they arrive.

An event is asked about before it is counted, so each example is a true prediction.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from tallyrec.data.event_rows import run_starts
from tallyrec.data.questions import N_WANTED, USUAL_GIVEN, Questions, given_items
from tallyrec.data.visits import MAX_GAP
from tallyrec.live.next_items import USUAL_BLEND, Blend, LiveNext
from tallyrec.numerics.regression import Prior, fit_softmax

_N_EXAMPLES = 2500  # the latest, which are kept
_RATE = 0.3  # examples for each event
_MAX_PACE = 2  # examples for each second of the log's time, which bounds the work under heavy traffic
_MAX_AT_ONCE = 32
_START_SHARE = 0.15  # of the first events of visits, which are asked about
_PRECISION = 15.0
_STRENGTHS = (0.0, 0.15, 0.3, 0.6, 1.0)  # by which the coefficients may be multiplied
_DISCOUNTS = 1 / np.log2(np.arange(N_WANTED) + 2)
_SCALE_STEPS = 8
_POWERS = (0.0, 0.5, 1.0)
_PRIOR_HITS = 5  # that the scale is taken to have had right
_MIN_FRESH, _FRESH_SHARE = 10, 0.1  # the examples that must be new for the blend to be learned again


@dataclass(eq=False)
class _Example:
    items: np.ndarray
    rates: np.ndarray
    features: np.ndarray
    came: np.ndarray
    last_time: float  # of the visit so far
    n_wanted: int
    rankings: np.ndarray  # (strengths, N_WANTED): its best places, by coefficients that knew nothing of it


class Learner:
    """It outlives a model, since its features name no item."""

    def __init__(self) -> None:
        self.blend = USUAL_BLEND
        self._examples: deque[_Example] = deque(maxlen=_N_EXAMPLES)
        self._waiting: dict[int, list[_Example]] = {}  # by user, for the rest of their visit
        self._coefficients = USUAL_BLEND.coefficients  # at full strength
        self._credit = 0.0
        self._now = -np.inf
        self._n_fresh = 0
        self._rng = np.random.default_rng(0)

    def take_over(self, other: "Learner") -> None:
        """Go on from what was learned with an earlier model, if that is more."""
        if len(other._examples) > len(self._examples):
            self._examples, self.blend = other._examples.copy(), other.blend
            self._coefficients = other._coefficients

    def observe(self, rows: np.ndarray) -> np.ndarray:
        """Note the answers among new rows. Returns the rows of the users to ask about, by user and time."""
        for user, item, time in rows[["user", "item", "time"]].tolist() if self._waiting else ():
            if (examples := self._waiting.get(user)) is None:
                continue
            examples[:] = [
                each for each in examples if time - each.last_time <= MAX_GAP and each.n_wanted < N_WANTED
            ]
            for example in examples:
                example.came |= example.items == item
                example.last_time, example.n_wanted = time, example.n_wanted + 1
            if not examples:
                del self._waiting[user]
        now = max(self._now, float(rows["time"].max(initial=0)))
        self._credit = min(self._credit + min(_RATE * len(rows), _MAX_PACE * (now - self._now)), _MAX_AT_ONCE)
        self._now = now
        if self._credit < 1:
            return rows[:0]
        users = self._rng.permutation(np.unique(rows["user"]))[: 3 * int(self._credit)]
        rows = self._rng.permutation(rows[np.isin(rows["user"], users)])
        return rows[np.lexsort((rows["time"], rows["user"]))]

    def learn(self, rows: np.ndarray, predictor: LiveNext, n_items: int) -> None:
        """Cut each user's rows at random, and ask for the rest. ``predictor`` must not know the rows yet."""
        owns = np.split(rows, np.flatnonzero(run_starts(rows["user"]))[1:])
        owns = [own[: 1 + np.append(np.diff(own["time"]) > MAX_GAP, True).argmax()] for own in owns]
        cuts = [int(self._rng.integers(min(len(own), USUAL_GIVEN + 1))) for own in owns]
        lines = np.concatenate([own[:cut] for own, cut in zip(owns, cuts, strict=True)])
        given = given_items(
            np.repeat(np.arange(len(owns)), cuts), lines["item"], lines["time"], (len(owns), n_items)
        )
        times = np.array([own["time"][max(cut - 1, 0)] for own, cut in zip(owns, cuts, strict=True)])
        nowhere = np.zeros(len(owns), np.int64)
        users = np.array([own["user"][0] for own in owns])
        times = times if predictor.visits.is_timed else times * np.nan
        questions = predictor.questions(
            users, Questions(predictor.visits, nowhere, nowhere, given, nowhere, times, given)
        )
        is_asked = (questions.given.user_degrees() > 0) | (self._rng.random(len(owns)) < _START_SHARE)
        asked = self._rng.permutation(np.flatnonzero(is_asked))[: int(self._credit)]
        self._credit -= max(len(asked), 1)
        if len(asked) == 0:
            return
        cells, _, features = predictor.describe(questions.take(asked))
        for number, row in enumerate(asked.tolist()):
            own, wanted = slice(*cells.indptr[number : number + 2]), owns[row][cuts[row] :][:N_WANTED]
            items = cells.indices[own].copy()
            came = np.isin(items, wanted["item"])
            rates, own_features = cells.values[own].copy(), features[own].copy()
            scores = np.log(rates) + np.outer(_STRENGTHS, own_features @ self._coefficients)
            rankings = np.argsort(-scores, axis=1)[:, :N_WANTED].copy()
            example = _Example(items, rates, own_features, came, wanted["time"][-1], len(wanted), rankings)
            self._examples.append(example)
            self._waiting.setdefault(int(users[row]), []).append(example)
        while len(self._waiting) > _N_EXAMPLES:
            del self._waiting[next(iter(self._waiting))]
        self._n_fresh += len(asked)
        if self._n_fresh >= max(_MIN_FRESH, _FRESH_SHARE * len(self._examples)):
            self.blend, self._n_fresh = self._fitted(), 0

    def _fitted(self) -> Blend:
        """A softmax over each example's candidates, with the model's rates as offsets."""
        answered = [each for each in self._examples if each.came.any()]
        if not answered:
            return self.blend
        groups = np.repeat(np.arange(len(answered)), [len(each.items) for each in answered])
        chosen = np.concatenate([each.came / np.sqrt(each.came.sum()) for each in answered])
        features, rates = (
            np.concatenate([getattr(each, name) for each in answered]) for name in ("features", "rates")
        )
        usual = USUAL_BLEND.coefficients.astype(float)
        coefficients = fit_softmax(
            features, groups, chosen, rates, Prior(usual, np.full(len(usual), _PRECISION))
        )
        self._coefficients = coefficients.astype(np.float32)
        return self._calibrated(self._coefficients * _proven_strength(answered))

    def _calibrated(self, coefficients: np.ndarray) -> Blend:
        """The likeliest blend in which the examples' best items expect the hits that they had."""
        shares, came = np.zeros((2, len(self._examples), N_WANTED))
        for row, each in enumerate(self._examples):
            rates = each.rates * np.exp(np.minimum(each.features @ coefficients, 50), dtype=float)
            best = np.argsort(-rates)[:N_WANTED]
            shares[row, : len(best)], came[row, : len(best)] = rates[best] / rates.sum(), each.came[best]
        totals = np.array([each.rates.sum() for each in self._examples], float)
        blends = {}
        for power in _POWERS:
            rates, scale = shares * totals[:, None] ** power, 1.0
            for _ in range(_SCALE_STEPS):
                scale *= (came.sum() + _PRIOR_HITS) / (_PRIOR_HITS * scale - np.expm1(-scale * rates).sum())
            rates = scale * rates + 1e-12
            likelihood = np.where(came, np.log(-np.expm1(-rates)), -rates).sum()
            blends[likelihood + _PRIOR_HITS * power] = Blend(coefficients, scale, power)
        return blends[max(blends)]


def _proven_strength(examples: list[_Example]) -> float:
    """The strength whose lists have gained most nDCG over the model's own, less one standard error."""
    gains = np.array([each.came[each.rankings] @ _DISCOUNTS[: each.rankings.shape[1]] for each in examples])
    gains /= _DISCOUNTS.cumsum()[[each.n_wanted - 1 for each in examples]][:, None]
    gains -= gains[:, :1]
    return _STRENGTHS[int((gains.mean(axis=0) - gains.std(axis=0) / np.sqrt(len(gains))).argmax())]
