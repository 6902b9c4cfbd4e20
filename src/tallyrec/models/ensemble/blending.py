"""Choosing the blend's weights and penalty, on validation pairs that the tuning chains did not see."""

from dataclasses import replace

import numpy as np

from tallyrec.data.dataset import Dataset, pairs_with_own_items
from tallyrec.data.pairs import Pairs
from tallyrec.models.ensemble.members import LINKS_PENALTY, damped, fit_links, for_neighbours
from tallyrec.models.ensemble.plan import N_SIZES, Plan
from tallyrec.models.ensemble.scorer import N_TERMS, Blend, EnsembleScorer
from tallyrec.models.ensemble.shares import ChainShares
from tallyrec.models.ensemble.user_knn import UserKnnMember
from tallyrec.models.link_solver import THOROUGH
from tallyrec.numerics.threads import Threads, spans
from tallyrec.training.validation import stream_key, validation_split

_DEFAULT_NEIGHBOUR_WEIGHT = 1.4

_MAX_VALIDATION_USERS = 3000
_MIN_VALIDATION_PAIRS = 1000  # with fewer, the default blend is the better guess
_N_CANDIDATES = 100  # for each user, the items that any blend could plausibly list
_NDCG_CUTOFF = 30

_PENALTIES = tuple(step / 20 for step in range(-2, 15))
_WEIGHT_MULTIPLIERS = (0.25, 0.5, 2.0, 4.0)
_TUNING_EFFORT = THOROUGH._replace(max_exact_items=2048)
_N_ROUNDS = 2
_USER_KNN_WEIGHTS = (0.25, 0.5, 1.0)
_MIN_USER_KNN_GAIN = 1.01  # user kNN slows every query, so it joins only if it raises nDCG this much


def default_blend(plan: Plan) -> Blend:
    """Equal weights for the sizes of chain, and the plan's neighbour weight and penalty where it has them."""
    size_weights = (1 / N_SIZES,) * N_SIZES
    neighbour_weight = _DEFAULT_NEIGHBOUR_WEIGHT if plan.neighbour_weight is None else plan.neighbour_weight
    penalty = LINKS_PENALTY if plan.popularity_penalty is None else plan.popularity_penalty
    return Blend((*size_weights, neighbour_weight), penalty)


def validation_mask(plan: Plan, data: Dataset) -> np.ndarray | None:
    """Mark a tenth of some users' `pairs_with_own_items`. None if they are too few to use."""
    user_share = min(1.0, _MAX_VALIDATION_USERS / np.count_nonzero(data.pairs.user_degrees()))
    split = validation_split(data, user_share, 0.1, stream_key(plan.seed, 0))
    mask = split.held_out(pairs_with_own_items(data), np.arange(data.n_users))
    return None if mask.sum() < _MIN_VALIDATION_PAIRS else mask


def best_blend(
    plan: Plan, chains: list[ChainShares], train: Pairs, validation: Pairs, threads: Threads
) -> Blend:
    """Tune what the plan leaves open by coordinate ascent on nDCG. The ``chains`` saw only ``train``."""
    default = default_blend(plan)
    scorer = EnsembleScorer(
        plan, chains, default, fit_links(plan, train, threads, _TUNING_EFFORT), train, train
    )
    candidates = _Candidates(scorer, validation, threads)
    n_tuned_terms = N_TERMS if plan.neighbour_weight is None else N_SIZES
    best = default
    for _ in range(_N_ROUNDS):
        if plan.popularity_penalty is None:
            best = max([replace(best, penalty=penalty) for penalty in _PENALTIES], key=candidates.total_ndcg)
        for term in range(n_tuned_terms):
            trials = [_scaled(best, term, multiplier) for multiplier in _WEIGHT_MULTIPLIERS]
            best = max([best, *trials], key=candidates.total_ndcg)
    # The best weights fit the noise of few pairs and chains, so they move only halfway, in logarithms.
    best = _normalized(np.sqrt(np.multiply(default.weights, best.weights)), best.penalty)
    if plan.neighbour_weight is not None:
        return best
    trials = [replace(best, user_knn_weight=weight) for weight in _USER_KNN_WEIGHTS]
    with_user_knn = max(trials, key=candidates.total_ndcg)
    is_better = candidates.total_ndcg(with_user_knn) >= _MIN_USER_KNN_GAIN * candidates.total_ndcg(best)
    return with_user_knn if is_better else best


class _Candidates:
    """Each validation user's top items under the default blend, which any other blend can quickly rerank."""

    def __init__(self, scorer: EnsembleScorer, validation: Pairs, threads: Threads) -> None:
        self._default = scorer.blend
        train = scorer.pairs
        users = np.flatnonzero(validation.user_degrees())
        log_degrees = np.log1p(train.item_degrees(), dtype=np.float32)
        n_candidates = min(_N_CANDIDATES, train.n_items)
        user_knn = UserKnnMember(train, self._default.penalty)

        def select(span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """For some users' candidates: their log degrees, each term's scores, and which are held out."""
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
            return log_degrees[items], np.ascontiguousarray(scores[:, rows, items]), is_hit[rows, items]

        blocks = threads.map(select, spans(len(users), scorer.block_users))
        candidate_log_degrees, term_scores, is_hit = zip(*blocks, strict=True)
        self._log_degrees = np.concatenate(candidate_log_degrees)  # (users, candidates)
        self._term_scores = np.concatenate(term_scores, axis=1)  # (terms + 1, users, candidates)
        self._hit_users, self._hit_columns = np.nonzero(np.concatenate(is_hit))
        ideal_by_length = np.cumsum(1 / np.log2(np.arange(_NDCG_CUTOFF) + 2))
        ideal_lengths = np.minimum(validation.user_degrees()[users], _NDCG_CUTOFF)
        self._ideal_gains = ideal_by_length[ideal_lengths - 1]  # (users,)

    def total_ndcg(self, blend: Blend) -> float:
        """The sum of the users' nDCG when ``blend`` ranks their candidates."""
        ratios = np.divide(blend.weights, np.maximum(self._default.weights, 1e-30))
        multipliers = np.append(ratios, blend.user_knn_weight).astype(np.float32)
        scores = np.tensordot(multipliers, self._term_scores, 1)
        scores *= np.exp((self._default.penalty - blend.penalty) * self._log_degrees)
        hit_scores = scores[self._hit_users, self._hit_columns]
        ranks = (scores[self._hit_users] > hit_scores[:, None]).sum(axis=1)
        gains = np.where(ranks < _NDCG_CUTOFF, 1 / np.log2(ranks + 2), 0.0)
        return float(np.sum(gains / self._ideal_gains[self._hit_users]))


def _scaled(blend: Blend, term: int, multiplier: float) -> Blend:
    """The blend with one term's weight multiplied."""
    weights = np.array(blend.weights)
    weights[term] *= multiplier
    return _normalized(weights, blend.penalty)


def _normalized(weights: np.ndarray, penalty: float) -> Blend:
    """A blend in which the weights of the sizes of chain add up to 1."""
    size_weights = weights[:N_SIZES] / weights[:N_SIZES].sum()
    return Blend((*size_weights.tolist(), float(weights[N_SIZES])), penalty)
