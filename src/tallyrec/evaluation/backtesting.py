"""Fit on the past and score on what came next, over rolling folds, beside the baselines."""

import logging
import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.horizon import default_horizon
from tallyrec.data.splits import timed_events
from tallyrec.data.table import Table
from tallyrec.evaluation.accuracy import Accuracy, judge
from tallyrec.evaluation.als import ALS
from tallyrec.evaluation.baselines import TIME_BASELINES, TimeBaselines
from tallyrec.evaluation.estimators import (
    Estimator,
    ModelsLike,
    free_label,
    labelled_estimators,
    with_defaults,
)
from tallyrec.evaluation.folds import Fold, rolling_folds
from tallyrec.evaluation.holdout import Target, warn_of_contexts
from tallyrec.evaluation.pooling import FoldResult, Pooled
from tallyrec.evaluation.splitting import check_horizon
from tallyrec.io.features import FeaturesLike
from tallyrec.io.inputs import DataLike, as_interactions
from tallyrec.messages import option
from tallyrec.models.base import Model
from tallyrec.models.registry import BACKTESTED_MODELS
from tallyrec.settings import seed_number, whole

logger = logging.getLogger(__name__)


def backtest(
    log: DataLike,
    models: ModelsLike = BACKTESTED_MODELS,
    horizon: float | None = None,
    folds: int = 3,
    k: int = 10,
    *,
    per_fold: bool = False,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool = False,
    item_features: FeaturesLike | None = None,
) -> Table:
    """Fit models on the past and score them on the days that followed, at several cuts in time.

    Popularity, trend and habit are scored beside them, and ALS if implicit is installed. On what comes next
    in a visit, the baselines are co-occurrence, sequential rules and habit. Whether each model beats the best
    baseline is logged to ``tallyrec`` at the level INFO.

    Parameters
    ----------
    log
        Anything that ``fit`` takes, with times.
    models
        Names such as ``"hpf"`` or models with their settings, or a mapping from labels to either. Models are
        copied, not changed. One whose ``horizon`` is None gets that of the backtest.
    horizon
        The days in each test window. By default it is chosen from the log's span and its users' rhythm.
    folds
        The number of windows. Fold 0 ends with the log, and each further fold one horizon earlier. A short
        log gets fewer.
    k
        The length of the lists.
    per_fold
        Add the rows of each fold, and a column ``fold`` that holds its number as text, or ``"all"``.
    seed
        Seeds the bootstrap, and the models that are given by name.
    n_threads
        The threads of the models that are given by name.
    progress
        Show a bar for each fit on standard error.
    item_features
        A file or table with a row for each item. A fold gets the rows of the items that have a past.

    Returns
    -------
    Table
        For each ``target`` and ``model``, best first: ``ndcg``, the ``low`` and ``high`` ends of its 95%
        bootstrap interval over users, ``precision``, ``recall``, and the number of judged ``users``. The
        targets are ``"new"`` items, ``"repeats"``, ``"all"`` in one list, and what comes ``"next"`` in
        a visit. One that the log has no case of is left out.

    Examples
    --------
    >>> table = tallyrec.backtest(log, {"small": tallyrec.HPF(n_factors=2)}, horizon=5, folds=2, k=3)
    >>> table.columns
    ['target', 'model', 'ndcg', 'low', 'high', 'precision', 'recall', 'users']
    >>> table["target"][table["model"] == "small"].tolist()
    ['new']
    """
    n_folds = whole(1, 10**4)("folds", folds)
    k = whole(1, 2**31)("k", k)
    seed = seed_number("seed", seed)
    if horizon is not None:
        horizon = check_horizon("horizon", horizon)
    estimators = labelled_estimators(models, seed, n_threads, TIME_BASELINES)
    data = as_interactions(log)
    warn_of_contexts(data)
    if item_features is not None:
        data = data.with_item_features(item_features)
    events = timed_events(data)
    if horizon is None:
        horizon = default_horizon(events)
        logger.info(
            "Chose a horizon of %g days from the log. Set another with %s.", horizon, option("horizon")
        )

    results = judge_folds(data, estimators, horizon, n_folds, k, progress)
    if not results[Target.ALL]:
        logger.info("No user came back in these windows, so only visits are judged.")
    elif not results[Target.REPEATS]:
        logger.info("Nobody took an item again in these windows, so repeats are not reported.")
        del results[Target.ALL]
    elif not results[Target.NEW]:
        logger.info("Nobody took a new item in these windows.")

    pooled = [Pooled(target, found, k, seed) for target, found in results.items() if found]
    model_labels = [label for label, model in estimators.items() if not isinstance(model, ALS)]
    for each in pooled:
        for verdict in each.verdicts(model_labels):
            logger.info("%s", verdict)
    blocks = [("all", each.columns()) for each in pooled]
    if per_fold:
        blocks += [
            (str(result.fold), Pooled(target, [result], k, seed).columns())
            for target, found in results.items()
            for result in found
        ]
    columns = {name: np.concatenate([block[name] for _, block in blocks]) for name in blocks[0][1]}
    fold_names = np.array([name for name, block in blocks for _ in block["model"]])
    return Table({"fold": fold_names, **columns} if per_fold else columns)


def judge_folds(
    log: Dataset,
    estimators: Mapping[str, Estimator],
    horizon: float,
    n_folds: int,
    k: int,
    progress: bool,
) -> dict[Target, list[FoldResult]]:
    """How the estimators and the baselines did on each target, in each fold with a user to judge."""
    results: dict[Target, list[FoldResult]] = {target: [] for target in Target}
    for fold in rolling_folds(log, horizon, n_folds):
        for target, accuracies in _judge_fold(fold, estimators, horizon, k, progress).items():
            if target is Target.NEXT and fold.visits:
                users = fold.visits.users
            else:
                users = log.users.indices(fold.past.users.ids[fold.hold_outs[target].users])
            results[target].append(FoldResult(fold.number, users, accuracies))
    return results


def _judge_fold(
    fold: Fold, estimators: Mapping[str, Estimator], horizon: float, k: int, progress: bool
) -> dict[Target, dict[str, Accuracy]]:
    """Fit everything on one fold's past, and score it on each target, by label."""
    baselines = TimeBaselines(fold.past, horizon, k, log_level=logging.DEBUG)
    accuracies = {
        target: {
            free_label(name, estimators): judge(ranker, hold_out, [k])
            for name, ranker in baselines.rankers(target).items()
        }
        for target, hold_out in fold.hold_outs.items()
    }
    if fold.visits:
        found = fold.visits.judge_baselines(fold.past, horizon, k)
        accuracies[Target.NEXT] = {free_label(name, estimators): each for name, each in found.items()}
    for label, model in estimators.items():
        started = time.perf_counter()
        for variant, targets in _variants(model, baselines, list(fold.hold_outs)):
            ranker = variant.fit(fold.past, progress=progress)
            for target in targets:
                accuracies[target][label] = judge(ranker, fold.hold_outs[target], [k])
            if fold.visits and isinstance(ranker, Model):
                accuracies[Target.NEXT][label] = fold.visits.judge(ranker, k)
        logger.info("Fitted and scored %s in %.1f s.", label, time.perf_counter() - started)
    return accuracies


def _variants(
    model: Estimator, baselines: TimeBaselines, targets: list[Target]
) -> list[tuple[Estimator, list[Target]]]:
    """The copies of a model to fit, each with the targets that it serves. Only ALS is tuned for each."""
    if not isinstance(model, ALS):
        return [(with_defaults(model, horizon=baselines.horizon), targets)]
    served: dict[float, list[Target]] = {}
    for target in targets:
        served.setdefault(baselines.als_half_life(model, target), []).append(target)
    return [(replace(model, half_life=days), its_targets) for days, its_targets in served.items()]
