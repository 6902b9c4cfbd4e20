"""What a comparison fits: building it from names, labelling, copying and warming it up."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from importlib.util import find_spec
from typing import TypeAlias, TypeGuard, cast

from tallyrec.data.dataset import Dataset
from tallyrec.data.goals import ANY, Goal, GoalLike, goal_of
from tallyrec.data.graph import as_graph
from tallyrec.errors import SettingsError
from tallyrec.evaluation.als import ALS
from tallyrec.evaluation.rankers import POPULARITY
from tallyrec.evaluation.simulation import timed_listening_log
from tallyrec.models.base import AnyModel, Model
from tallyrec.models.registry import model_class

logger = logging.getLogger(__name__)

Estimator: TypeAlias = AnyModel | ALS
"""Has ``get_params``, and a ``fit`` whose result `judge` can score."""

ModelOrName: TypeAlias = AnyModel | str
ModelsLike: TypeAlias = ModelOrName | Iterable[ModelOrName] | Mapping[str, ModelOrName]


def labelled_estimators(
    models: ModelsLike, seed: int, n_threads: int | None, baselines: Collection[str]
) -> dict[str, Estimator]:
    """The models by label, and ALS if ``implicit`` is installed.

    ``seed`` and ``n_threads`` go to those that are given by name. Names among the ``baselines``, which
    are scored anyway, are passed over.
    """

    def build(model: ModelOrName) -> Estimator:
        if isinstance(model, Model):
            return model
        if not isinstance(model, str):
            raise SettingsError(f"Give models or their names, not {model!r}.")
        kind: Callable[..., Estimator] = ALS if model.lower() == "als" else model_class(model)
        return kind(seed=seed, n_threads=n_threads)

    if isinstance(models, Mapping):
        if POPULARITY in models:
            raise SettingsError(f"The label {POPULARITY!r} belongs to the baseline. Choose another.")
        estimators = {str(label): build(model) for label, model in models.items()}
    else:
        given = [models] if isinstance(models, str) or not isinstance(models, Iterable) else models
        estimators = _by_default_label(
            [build(model) for model in given if str(model).lower() not in baselines]
        )

    if find_spec("implicit") is None:
        logger.info("Install the extra 'compare' to see implicit's ALS beside these.")
    elif "als" not in estimators:
        estimators["als"] = build("als")
    return estimators


def free_label(baseline: str, estimators: Collection[str]) -> str:
    """A baseline's name, lengthened if the caller gave that label to a model."""
    return f"{baseline} baseline" if baseline in estimators else baseline


def with_settings(model: Estimator, changes: Mapping[str, object]) -> Estimator:
    """An unfitted copy of a model, with some settings changed."""
    kind: Callable[..., Estimator] = type(model)
    return kind(**{**model.get_params(deep=False), **changes})


def with_defaults(model: Estimator, **defaults: object) -> Estimator:
    """An unfitted copy of a model, in which these values fill those of its settings that are None."""
    unset = {name for name, value in model.get_params(deep=False).items() if value is None}
    return with_settings(model, {name: value for name, value in defaults.items() if name in unset})


def warm_up(model: Estimator) -> None:
    """Fit a tiny copy of the model to toy data, so that compiling and loading kernels is not timed."""
    switched_off = {
        name: None for name in ("half_life", "horizon", "goal", "callback") if name in model.get_params()
    }
    toy = with_settings(model, {**switched_off, **model._toy_settings})
    log = timed_listening_log(n_listeners=60, n_artists=60, n_weeks=16)
    model_logger = logging.getLogger("tallyrec.models")
    level = model_logger.level
    model_logger.setLevel(logging.ERROR)  # warnings about the toy would mislead
    try:
        toy.fit(as_graph(log) if isinstance(toy, Model) and toy._needs_graph else log)
    finally:
        model_logger.setLevel(level)


def _by_default_label(models: list[Estimator]) -> dict[str, Estimator]:
    """Label each model by its class, or by its class and settings where several share a class."""
    class_counts = Counter(map(type, models))
    labelled = {}
    for model in models:
        label = type(model).__name__.lower() if class_counts[type(model)] == 1 else repr(model)
        labelled[label] = model
    return labelled


def shared_goal(data: Dataset, models: Iterable[object], given: GoalLike | None = None) -> Goal | None:
    """The goal that all are judged on: the one given, or the one that all which can have one agree on."""
    own = [each.get_params()["goal"] for each in models if has_goal_setting(each)]
    if given is None and own and all(each == own[0] for each in own):
        given = cast(GoalLike | None, own[0])
    return goal_of(data, given)


def has_goal_setting(model: object) -> TypeGuard[AnyModel]:
    """Whether a model can be told what to predict."""
    return isinstance(model, Model) and "goal" in model.get_params(deep=False)


def goal_setting(goal: Goal | None) -> GoalLike:
    """The setting that gives a model this goal, whichever part of the log it is fitted to."""
    return ANY if goal is None else list(goal.types)
