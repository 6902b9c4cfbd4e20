"""Several models on one split, beside the baselines."""

import logging
import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from tallyrec.data.table import Table
from tallyrec.errors import DataError
from tallyrec.evaluation.accuracy import Accuracy, judge
from tallyrec.evaluation.als import ALS
from tallyrec.evaluation.baselines import TIME_BASELINES, TimeBaselines, baselines_for
from tallyrec.evaluation.bootstrap import interval, resampled_means
from tallyrec.evaluation.estimators import (
    Estimator,
    ModelsLike,
    free_label,
    goal_setting,
    has_goal_setting,
    labelled_estimators,
    shared_goal,
    warm_up,
    with_defaults,
    with_settings,
)
from tallyrec.evaluation.holdout import HoldOut, line_up
from tallyrec.evaluation.new_items import NEW_ITEM_BASELINES
from tallyrec.evaluation.rankers import POPULARITY
from tallyrec.evaluation.search import best_changes, describe_settings
from tallyrec.evaluation.splitting import Moment, days_ahead, split
from tallyrec.io.features import FeaturesLike
from tallyrec.io.inputs import DataLike, as_interactions
from tallyrec.messages import option
from tallyrec.models.registry import COMPARED_MODELS
from tallyrec.settings import between, whole

logger = logging.getLogger(__name__)

_METRICS = ("ndcg", "precision", "recall")  # the first orders the models


@dataclass(frozen=True, eq=False)
class _Result:
    """How one model did."""

    label: str
    accuracy: Accuracy
    fit_seconds: float = 0.0
    changed_settings: str = ""


def compare(
    data: DataLike,
    models: ModelsLike = COMPARED_MODELS,
    *,
    test: float = 0.2,
    by: str = "random",
    k: int = 10,
    seed: int = 0,
    search: int = 0,
    n_threads: int | None = None,
    progress: bool = False,
    at: Moment | None = None,
    horizon: float | None = None,
    repeats: bool = False,
    half_life: float | None = None,
    item_features: FeaturesLike | None = None,
) -> Table:
    """Fit models on one split, and score them beside popularity and, if implicit is installed, its ALS.

    A split by time adds the baselines trend and habit. Their half-lives, and that of ALS, are chosen on the
    window before the cut. A model whose ``horizon`` is None gets the length of the test window. A split by
    item has the baselines tf-idf and random instead, and leaves out the models that cannot list new items.
    If AutoPF is among the models, all are judged on its goal.

    Parameters
    ----------
    data, test, by, at, horizon, repeats
        As in `split`.
    models
        Names such as ``"hpf"`` or models with their settings, or a mapping from labels to either. Models are
        copied, not changed.
    k
        The length of the lists.
    seed
        Seeds the split, the bootstrap, and the models that are given by name.
    search
        Try up to this many other settings of each model, on a validation split of the training side.
    n_threads
        The threads of the models that are given by name.
    progress
        Show a bar for each fit on standard error.
    half_life
        The half-life in days of ALS, and of every model that does not set its own.
    item_features
        A file or table with a row for each item, which every model's fit gets.

    Returns
    -------
    Table
        For each ``metric`` and ``model``, best first: its ``value``, the ``low`` and ``high`` ends of a 95%
        bootstrap interval over users, ``fit_seconds``, and the ``settings`` that the search changed.

    Examples
    --------
    >>> table = tallyrec.compare(log, {"small": tallyrec.HPF(n_factors=2)}, k=3)
    >>> table.columns
    ['metric', 'model', 'value', 'low', 'high', 'fit_seconds']
    >>> table["metric"][table["model"] == "small"].tolist()
    ['ndcg@3', 'precision@3', 'recall@3']
    """
    k = whole(1, 2**31)("k", k)
    n_trials = whole(0, 10**4)("search", search)
    if half_life is not None:
        half_life = between(1e-6, 1e9)("half_life", half_life)
    baseline_names = {"time": TIME_BASELINES, "item": NEW_ITEM_BASELINES}.get(str(by), (POPULARITY,))
    estimators = labelled_estimators(models, seed, n_threads, baseline_names)
    if item_features is not None:
        data = as_interactions(data).with_item_features(item_features)
    data = as_interactions(data)
    goal = shared_goal(data, estimators.values()) if any(map(has_goal_setting, estimators.values())) else None
    keeps_viewed = goal is not None and by == "time" and not repeats  # since a viewed item is still new
    lined_up = partial(line_up, repeats=repeats, drop_seen=keeps_viewed, seed=seed, goal=goal)
    train, held_out = split(data, test, seed, by, at=at, horizon=horizon, repeats=repeats or keeps_viewed)
    hold_out = lined_up(train, held_out, allow_unknown_items=by == "item")
    if by == "item":
        estimators = _listing_new_items(estimators, hold_out)
    logger.info("%s", hold_out.describe())
    timed = (
        TimeBaselines(train, horizon or days_ahead(train, held_out), k, goal=goal) if by == "time" else None
    )
    days = timed.horizon if timed else None
    validation = None
    if n_trials:
        inner_horizon = None if at is None and horizon is None else days
        inner_train, inner_test = split(
            train, test, seed, by, horizon=inner_horizon, repeats=repeats or keeps_viewed
        )
        validation = lined_up(inner_train, inner_test)

    results = [
        _Result(free_label(name, estimators), judge(ranker, hold_out, [k]))
        for name, ranker in baselines_for(hold_out, timed, seed).items()
    ]
    for label, given in estimators.items():
        model = with_defaults(given, half_life=half_life, horizon=days, goal=goal_setting(goal))
        if timed and isinstance(model, ALS) and model.half_life is None:
            model = with_settings(model, {"half_life": timed.als_half_life(model, hold_out.target)})
        changes = best_changes(model, validation, k, n_trials) if validation else {}
        warm_up(model)
        started = time.perf_counter()
        fitted_model = with_settings(model, changes).fit(train, progress=progress)
        seconds = round(time.perf_counter() - started, 2)
        logger.info("Fitted %s in %.1f s.", label, seconds)
        accuracy = judge(fitted_model, hold_out, [k])
        results.append(_Result(label, accuracy, seconds, describe_settings(changes)))
    return _results_table(results, k, seed, searched=n_trials > 0)


def _listing_new_items(estimators: dict[str, Estimator], hold_out: HoldOut) -> dict[str, Estimator]:
    """The estimators that can score above 0 on a split by item."""
    if hold_out.new_items is None:
        raise DataError(
            f"{option('by', 'item')} holds out items whole, and only features can rank them. "
            f"Give {option('item_features')} that describe the log's items."
        )
    able: dict[str, Estimator] = {
        label: model
        for label, model in estimators.items()
        if not isinstance(model, ALS) and model._lists_new_items()
    }
    if unable := [label for label in estimators if label not in able]:
        logger.info("Left out %s, which cannot list items without events.", ", ".join(unable))
    return able


def _results_table(results: list[_Result], k: int, seed: int, searched: bool) -> Table:
    """A row for each metric and model, best model first. Also logs the best model's lead over the next."""
    metrics = [f"{name}@{k}" for name in _METRICS]
    ranked = sorted(results, key=lambda result: -result.accuracy.overall[metrics[0]])
    per_user = np.array([result.accuracy.per_user[metric] for metric in metrics for result in ranked])
    resampled = resampled_means(per_user, seed)
    # On new items, habit is trend under another name, and so is no runner-up to it.
    second = next((row for row in range(1, len(ranked)) if (per_user[row] != per_user[0]).any()), None)
    if second is not None:
        logger.info(
            "%s leads %s by %.4f in nDCG (95%% interval, on the same users: %.4f to %.4f).",
            ranked[0].label,
            ranked[second].label,
            per_user[0].mean() - per_user[second].mean(),
            *interval(resampled[:, 0] - resampled[:, second]),
        )
    low, high = interval(resampled)
    columns = {
        "metric": np.repeat(metrics, len(ranked)),
        "model": np.tile([result.label for result in ranked], len(metrics)),
        "value": per_user.mean(axis=1),
        "low": low,
        "high": high,
        "fit_seconds": np.tile([result.fit_seconds for result in ranked], len(metrics)),
    }
    if searched:
        columns["settings"] = np.tile([result.changed_settings for result in ranked], len(metrics))
    return Table(columns)
