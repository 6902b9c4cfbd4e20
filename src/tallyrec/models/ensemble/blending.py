"""Choosing the blend's weights and penalty, on validation pairs that the tuning chains did not see."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from tallyrec.data.dataset import Dataset, pairs_with_own_items
from tallyrec.data.pairs import Pairs
from tallyrec.models.ensemble.blend import N_TERMS, USUAL_LENGTH, Blend
from tallyrec.models.ensemble.members import LINKS_PENALTY, damped, fit_links, for_neighbours
from tallyrec.models.ensemble.plan import N_SIZES, Plan
from tallyrec.models.ensemble.scorer import EnsembleScorer
from tallyrec.models.ensemble.shares import ChainShares
from tallyrec.models.ensemble.user_knn import UserKnnMember
from tallyrec.models.link_solver import THOROUGH
from tallyrec.numerics.threads import Threads, spans
from tallyrec.training.validation import stream_key, validation_split

_DEFAULT_NEIGHBOUR_WEIGHT = 1.4
_SATURATION = 1 / 3  # a factor that has three of a history's pairs counts half, before the scaling

_MAX_VALIDATION_USERS = 3000
_MIN_VALIDATION_PAIRS = 1000  # with fewer, the default blend is the better guess
_N_CANDIDATES = 100  # for each user, the items that any blend could plausibly list

_TUNING_EFFORT = THOROUGH._replace(max_exact_items=2048)
_MIN_USER_KNN_WEIGHT = 0.2  # user kNN slows every query, so it joins only if it earns this much
_MAX_ITERATIONS = 30
# A pair that is held out at random often comes from the same visit as others of its history, which flatters
# the links and user kNN. What users take later is found more often with these shares of their tuned weights.
_LINKS_SHARE = 0.5
_USER_KNN_SHARE = 0.7

# The tuned numbers: the logarithm of a multiple of each term's default weight, and then these.
_USER_KNN, _PENALTY, _LENGTH_POWER, _LOG_SHARPNESS = range(N_TERMS, N_TERMS + 4)
_PRIOR_MEANS = np.array([0.0] * N_TERMS + [np.log(0.1), 0.0, 0.5, np.log(2)])
_PRIOR_SPREADS = np.array([0.3] * N_SIZES + [0.7, 0.7, 1.0, 0.1, 0.4, 0.4])


def default_blend(plan: Plan) -> Blend:
    """Equal weights for the sizes of chain, and for the links' terms, with whatever the plan fixes."""
    size_weights = (1 / N_SIZES,) * N_SIZES
    neighbour_weight = _DEFAULT_NEIGHBOUR_WEIGHT if plan.neighbour_weight is None else plan.neighbour_weight
    penalty = LINKS_PENALTY if plan.popularity_penalty is None else plan.popularity_penalty
    weights = (*size_weights, neighbour_weight / 2, neighbour_weight / 2)
    return Blend(weights, penalty, saturation=_SATURATION if neighbour_weight else 0.0)


def validation_mask(plan: Plan, data: Dataset) -> np.ndarray | None:
    """Mark a tenth of some users' `pairs_with_own_items`. None if they are too few to use."""
    user_share = min(1.0, _MAX_VALIDATION_USERS / np.count_nonzero(data.pairs.user_degrees()))
    split = validation_split(data, user_share, 0.1, stream_key(plan.seed, 0))
    mask = split.held_out(pairs_with_own_items(data), np.arange(data.n_users))
    return None if mask.sum() < _MIN_VALIDATION_PAIRS else mask


def best_blend(
    plan: Plan, chains: list[ChainShares], train: Pairs, validation: Pairs, threads: Threads
) -> Blend:
    """The most probable values of what the plan leaves open. The ``chains`` saw only ``train``."""
    default = default_blend(plan)
    scorer = EnsembleScorer(
        plan, chains, default, fit_links(plan, train, threads, _TUNING_EFFORT), train, train
    )
    candidates = _candidates(scorer, validation, threads)
    if len(candidates.hits) == 0:
        return default
    no_user_knn = {_USER_KNN: -50.0}
    fixed = {} if plan.popularity_penalty is None else {_PENALTY: 0.0}
    if plan.neighbour_weight is not None:
        fixed |= no_user_knn | dict.fromkeys([*range(N_SIZES, N_TERMS), _LENGTH_POWER], 0.0)
    point = candidates.most_probable(fixed, _PRIOR_MEANS)
    user_knn_weight = candidates.user_knn_weight(point)
    if user_knn_weight < _MIN_USER_KNN_WEIGHT:
        point, user_knn_weight = candidates.most_probable(fixed | no_user_knn, point), 0.0

    weights = default.weights * np.exp(point[:N_TERMS])
    of_chains = weights[:N_SIZES].sum()
    weights[:N_SIZES] /= of_chains
    if plan.neighbour_weight is None:
        at_usual_length = (USUAL_LENGTH / candidates.usual_length) ** point[_LENGTH_POWER]
        weights[N_SIZES:] *= _LINKS_SHARE * at_usual_length / of_chains
    user_knn_weight *= _USER_KNN_SHARE
    penalty = default.penalty + float(point[_PENALTY])
    length_power = float(point[_LENGTH_POWER])
    return Blend(tuple(weights.tolist()), penalty, user_knn_weight, length_power, default.saturation)


@dataclass(frozen=True)
class _Candidates:
    """Each validation user's top items under the default blend, which any other blend can quickly rerank.

    A user is taken to choose among them in proportion to a power of their scores, the sharpness. A *point* is
    an array of the tuned numbers. Only users who have a validation pair among their candidates are kept.
    """

    terms: np.ndarray  # (N_TERMS + 1, users, candidates), with user kNN last
    hits: np.ndarray  # (users, candidates). A user's n validation pairs weigh 1 / √n each
    log_degrees: np.ndarray  # (users, candidates)
    lengths: np.ndarray  # (users,), of the histories

    @property
    def usual_length(self) -> float:
        return float(np.exp(np.log(self.lengths).mean()))

    def most_probable(self, fixed: dict[int, float], start: np.ndarray) -> np.ndarray:
        """The point of the highest posterior density, among those with the ``fixed`` coordinates."""
        point = start.copy()
        point[list(fixed)] = list(fixed.values())
        free = np.setdiff1d(np.arange(len(point)), list(fixed))

        def loss(deviations: np.ndarray) -> tuple[float, np.ndarray]:
            point[free] = _PRIOR_MEANS[free] + _PRIOR_SPREADS[free] * deviations
            likelihood, gradient = self.log_likelihood(point)
            return deviations @ deviations / 2 - likelihood, deviations - (_PRIOR_SPREADS * gradient)[free]

        first = ((point - _PRIOR_MEANS) / _PRIOR_SPREADS)[free]
        bounds = [(-6, 6)] * len(free)
        best = minimize(
            loss, first, jac=True, bounds=bounds, options={"maxiter": _MAX_ITERATIONS, "ftol": 1e-6}
        )
        point[free] = _PRIOR_MEANS[free] + _PRIOR_SPREADS[free] * best.x
        return point

    def log_likelihood(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """That of the validation pairs, and its gradient."""
        multipliers = self._multipliers(point)
        scores = np.einsum("tu,tuc->uc", multipliers, self.terms) + np.float32(1e-20)
        log_scores = np.log(scores) - np.float32(point[_PENALTY]) * self.log_degrees
        log_scores -= log_scores.max(axis=1, keepdims=True)
        sharpness = np.float32(np.exp(point[_LOG_SHARPNESS]))
        chances = np.exp(sharpness * log_scores)
        totals = chances.sum(axis=1)
        n_hits = self.hits.sum(axis=1)
        likelihood = sharpness * np.sum(self.hits * log_scores, dtype=float) - np.sum(
            n_hits * np.log(totals), dtype=float
        )

        residuals = self.hits - chances * (n_hits / totals)[:, None]
        by_term = sharpness * multipliers * np.einsum("uc,tuc->tu", residuals / scores, self.terms)
        gradient = np.empty(len(point))
        gradient[: N_TERMS + 1] = by_term.sum(axis=1)
        gradient[_PENALTY] = -sharpness * np.sum(residuals * self.log_degrees)
        gradient[_LENGTH_POWER] = np.sum(by_term[N_SIZES:] * np.log(self.lengths / self.usual_length))
        gradient[_LOG_SHARPNESS] = sharpness * np.sum(residuals * log_scores)
        return float(likelihood), gradient

    def user_knn_weight(self, point: np.ndarray) -> float:
        """The votes' norm over that of the rest, for the median user. Under the default blend it is 1."""
        multipliers = self._multipliers(point)
        rest = np.einsum("tu,tuc->uc", multipliers[:N_TERMS], self.terms[:N_TERMS])
        default = self.terms[:N_TERMS].sum(axis=0)
        growth = np.linalg.norm(rest, axis=1) / np.linalg.norm(default, axis=1)
        return float(np.median(multipliers[_USER_KNN] / growth))

    def _multipliers(self, point: np.ndarray) -> np.ndarray:
        """Of each term for each user, (N_TERMS + 1, users)."""
        multipliers = np.exp(point[: N_TERMS + 1, None]).repeat(len(self.lengths), axis=1)
        multipliers[N_SIZES:] *= (self.lengths / self.usual_length) ** point[_LENGTH_POWER]
        return multipliers.astype(np.float32)


def _candidates(scorer: EnsembleScorer, validation: Pairs, threads: Threads) -> _Candidates:
    train = scorer.pairs
    users = np.flatnonzero(validation.user_degrees())
    n_candidates = min(_N_CANDIDATES, train.n_items)
    user_knn = UserKnnMember(train, scorer.blend.penalty)

    def select(span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Some users' candidates, each term's scores for them, and which are held out."""
        block = users[slice(*span)]
        histories = train.take(block)
        scores = scorer.term_scores(histories)
        linked = for_neighbours(scorer.plan, damped(histories))
        votes = user_knn.scores(linked, scores.sum(axis=0), 1.0)
        scores = np.concatenate([scores, votes[None]])
        scores[:, histories.pair_users(), histories.indices] = 0
        blended = scores.sum(axis=0)
        items = np.argpartition(-blended, n_candidates - 1, axis=1)[:, :n_candidates]
        relevant = validation.take(block)
        is_hit = np.zeros(blended.shape, bool)
        is_hit[relevant.pair_users(), relevant.indices] = True
        rows = np.arange(len(block))[:, None]
        return items.copy(), np.ascontiguousarray(scores[:, rows, items]), is_hit[rows, items]

    items, terms, is_hit = zip(*threads.map(select, spans(len(users), scorer.block_users)), strict=True)
    all_terms = np.concatenate(terms, axis=1)
    # No blend gives a chance to an item that every term scores 0.
    hits = np.concatenate(is_hit) & all_terms[:N_TERMS].any(axis=0)
    kept = hits.any(axis=1)
    return _Candidates(
        np.ascontiguousarray(all_terms[:, kept]),
        (hits / np.sqrt(validation.user_degrees()[users, None]))[kept].astype(np.float32),
        np.log1p(train.item_degrees(), dtype=np.float32)[np.concatenate(items)[kept]],
        np.maximum(train.user_degrees()[users[kept]], 1),
    )
