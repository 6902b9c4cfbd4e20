"""Fit on the past and score on what came next, over rolling folds, beside the baselines."""

import logging
from collections.abc import Iterable, Mapping
from typing import TypeAlias, cast

import numpy as np

from tallyrec.data.goals import GoalLike
from tallyrec.data.horizon import default_horizon
from tallyrec.data.splits import timed_events
from tallyrec.data.table import Table
from tallyrec.errors import SettingsError
from tallyrec.evaluation.baselines import TIME_BASELINES
from tallyrec.evaluation.contest import Contest
from tallyrec.evaluation.estimators import ModelOrName, ModelsLike, labelled_estimators, shared_goal
from tallyrec.evaluation.findings import Backtest
from tallyrec.evaluation.holdout import warn_of_contexts
from tallyrec.evaluation.outsiders import Outsider, OutsiderLike, Recommender, is_outsider
from tallyrec.evaluation.pooling import Pooled
from tallyrec.evaluation.revenue import Revenue
from tallyrec.evaluation.splitting import check_horizon
from tallyrec.io.features import FeaturesLike
from tallyrec.io.inputs import DataLike, as_interactions
from tallyrec.messages import option
from tallyrec.models.registry import BACKTESTED_MODELS
from tallyrec.settings import seed_number, whole

logger = logging.getLogger(__name__)

_Contender: TypeAlias = ModelOrName | OutsiderLike
ContendersLike: TypeAlias = _Contender | Iterable[_Contender] | Mapping[str, _Contender]


def backtest(
    log: DataLike,
    models: ContendersLike = BACKTESTED_MODELS,
    horizon: float | None = None,
    folds: int = 3,
    k: int = 10,
    *,
    per_fold: bool = False,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool = False,
    item_features: FeaturesLike | None = None,
    goal: GoalLike | None = None,
    price: str | None = None,
) -> Table:
    """Fit models on the past and score them on the days that followed, at several cuts in time.

    Popularity, trend and habit are scored beside them, and ALS if implicit is installed. On what comes next
    in a visit, the baselines are co-occurrence, sequential rules and habit. Whether each model beats the best
    baseline is logged to ``tallyrec`` at the level INFO. For a page, give the result to `write_report`.

    Parameters
    ----------
    log
        Anything that ``fit`` takes, with times.
    models
        Names such as ``"hpf"`` or models with their settings, or a mapping from labels to either. Models are
        copied, not changed. One whose ``horizon`` is None gets that of the backtest.

        Another system may be among them. An object needs ``fit(log)``, which gets `Interactions`, and
        ``recommend(users, n)``, which returns a table of users and items, or each user's items. implicit's
        models work as they are. Lists, as a table or a file, must have been made from the events before their
        window. Without a column ``fold`` they are for fold 0, and only that is run.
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
    goal
        The event types that count as hits, as in `AutoPF`. By default it is the goal that the models have,
        or else the log's purchases. What comes next in a visit is always any event.
    price
        A column of the log or of the item table, by which the revenue in the hits is added up. A price is
        that of one unit, and any other column of the log is its row's total.

    Returns
    -------
    Table
        For each ``target`` and ``model``, best first: ``ndcg``, the ``low`` and ``high`` ends of its 95%
        bootstrap interval over users, ``precision``, ``recall``, and the number of judged ``users``. The
        targets are ``"new"`` items, ``"repeats"``, ``"all"`` in one list, and what comes ``"next"`` in
        a visit. One that the log has no case of is left out. With a ``price`` there is also ``revenue``.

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
    own, outsiders = _parted(models)
    estimators = labelled_estimators(own, seed, n_threads, TIME_BASELINES)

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
    aim = shared_goal(data, estimators.values(), goal)
    revenue = None if price is None else Revenue.of(str(price), data, log, aim)
    contest = Contest(estimators, horizon, k, aim, outsiders, revenue, progress)
    findings = contest.findings(data, n_folds, seed)
    for each in findings.targets:
        for verdict in each.verdicts(findings.models):
            logger.info("%s", verdict)

    blocks = [("all", _columns(each, revenue)) for each in findings.targets]
    for each in findings.targets if per_fold else ():
        blocks += [(str(fold), _columns(part, revenue)) for fold, part in each.by_fold().items()]
    columns = {name: np.concatenate([block[name] for _, block in blocks]) for name in blocks[0][1]}
    fold_names = np.array([name for name, block in blocks for _ in block["model"]])
    return Backtest({"fold": fold_names, **columns} if per_fold else columns, findings)


def _parted(models: ContendersLike) -> tuple[ModelsLike, dict[str, Outsider]]:
    """Our own models as they were given, and the other systems by label."""
    if isinstance(models, Mapping):
        labelled = {str(label): each for label, each in models.items() if is_outsider(each, True)}
        own: object = {label: each for label, each in models.items() if str(label) not in labelled}
    else:
        is_one = isinstance(models, str) or is_outsider(models, False) or not isinstance(models, Iterable)
        given = [models] if is_one else list(cast(Iterable[object], models))
        own = [each for each in given if not is_outsider(each, False)]
        others = [each for each in given if is_outsider(each, False)]
        labelled = {
            type(each).__name__.lower() if isinstance(each, Recommender) else "lists": each for each in others
        }
        if len(labelled) < len(others):
            raise SettingsError("Several contenders would have one label. Give a mapping of labels to them.")
    return cast(ModelsLike, own), {
        label: Outsider(label, cast(OutsiderLike, each)) for label, each in labelled.items()
    }


def _columns(pooled: Pooled, revenue: Revenue | None) -> dict[str, np.ndarray]:
    """The rows of one target. Visits have no revenue."""
    if revenue is None:
        return pooled.columns()
    earned = [
        sum(each.figures[label].revenue if each.figures else np.nan for each in pooled.results)
        for label in pooled.ranked
    ]
    return pooled.columns() | {"revenue": np.array(earned)}
