"""A search for a model's best settings, on validation pairs."""

import logging
from collections.abc import Callable, Mapping
from typing import TypeAlias

from tallyrec.evaluation.accuracy import judge
from tallyrec.evaluation.estimators import Estimator, with_settings
from tallyrec.evaluation.holdout import HoldOut

logger = logging.getLogger(__name__)

SettingValues: TypeAlias = dict[str, object]

_UNTRIED = -1.0  # the score of settings past the budget, which is below any nDCG


def best_changes(model: Estimator, validation: HoldOut, k: int, n_trials: int) -> SettingValues:
    """The settings in which the best of ``n_trials`` further fits differs from ``model``.

    This is coordinate ascent on nDCG@k, over the grid of values that the model declares.
    """
    scores: dict[str, float] = {}

    def score(settings: SettingValues) -> float:
        key = describe_settings(settings)
        if key not in scores and len(scores) <= n_trials:
            trial = with_settings(model, settings).fit(validation.train)
            scores[key] = judge(trial, validation, [k]).overall[f"ndcg@{k}"]
            logger.info("%s with %s: validation nDCG %.4f.", type(model).__name__, key, scores[key])
        return scores.get(key, _UNTRIED)

    own = model.get_params()
    best = {name: own[name] for name in model._search_space}
    score(best)
    previous = None
    while best != previous:
        previous = best
        for name, grid in model._search_space.items():
            best = _climb(best, name, grid, score)
    return {name: value for name, value in best.items() if value != own[name]}


def describe_settings(settings: Mapping[str, object]) -> str:
    """Settings as one line, such as "n_factors=50 alpha=3.0"."""
    return " ".join(f"{name}={value}" for name, value in settings.items())


def _climb(
    start: SettingValues, name: str, grid: tuple[object, ...], score: Callable[[SettingValues], float]
) -> SettingValues:
    """Step one setting up its grid while the score rises. If the first step does not help, step down."""
    if start[name] in grid:
        position = grid.index(start[name])
        directions = [grid[position + 1 :], grid[:position][::-1]]
    else:
        directions = [grid]
    best = start
    for values in directions:
        for value in values:
            trial = best | {name: value}
            if score(trial) <= score(best):
                break
            best = trial
        if best != start:
            break
    return best
