"""``tallyrec evaluate``"""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import tallyrec
from tallyrec.cli.console import notice
from tallyrec.cli.fit import fit_and_report
from tallyrec.cli.options import JsonFlag, ModelOptions, goal_types
from tallyrec.cli.output import Output, write_json
from tallyrec.cli.reading import FeaturesFile, ReadOptions, feature_file, is_model_file, side_file
from tallyrec.errors import SettingsError

if TYPE_CHECKING:
    from tallyrec.data.dataset import Dataset
    from tallyrec.data.goals import Goal
    from tallyrec.models.base import AnyModel

At = Annotated[str | None, typer.Option(metavar="DATE", help="With --by time, the last moment to train on.")]
Horizon = Annotated[
    float | None,
    typer.Option(metavar="DAYS", help="With --by time, the days to test on: after --at, or the log's last."),
]
Repeats = Annotated[
    bool, typer.Option("--repeats", help="Also list, and count, the items that a user had before.")
]


def evaluate(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A log, a data set's name, or a saved model.")],
    test_file: Annotated[
        str | None, typer.Argument(metavar="TEST", help="A log to test on; the same as --test FILE.")
    ] = None,
    *,
    test: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE|FILE", help="The share to hold out, or a log to test on.  [default: 0.2]"
        ),
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="random|time|user|item", help="What to hold out.  [default: time for AutoPF, else random]"
        ),
    ] = None,
    at: At = None,
    horizon: Horizon = None,
    repeats: Repeats = False,
    item_features: FeaturesFile = None,
    lists: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Score this table of user, item and rank, in place of a model."),
    ] = None,
    k: Annotated[
        list[int] | None,
        typer.Option("-k", min=1, metavar="K", help="Length of the lists. May be repeated.  [default: 10]"),
    ] = None,
    graded: Annotated[bool, typer.Option("--graded", help="Use the test values as nDCG's gains.")] = False,
    drop_seen: Annotated[
        bool, typer.Option("--drop-seen", help="Leave out test pairs that are also in the training data.")
    ] = False,
    as_json: JsonFlag = False,
    output: Output,
    options: ModelOptions,
    reading: ReadOptions,
) -> None:
    """Score a model, or another system's lists, on held-out data, beside simple baselines."""
    if test_file is not None and test is not None:
        raise SettingsError("Give either a TEST file or --test, not both.")
    if as_json and output.output is not None:
        raise SettingsError("--json prints to standard output. Leave out -o, or redirect it with >.")
    held_out = test_file or share_or_file(test or "0.2")
    test_log = held_out if isinstance(held_out, str) else None
    for flag, value in {"--by": by, "--at": at, "--horizon": horizon}.items():
        if test_log is not None and value is not None:
            raise SettingsError(f"{flag} says how to split FILE, and with a test file nothing is split.")
    if lists is not None and _sets_up_a_model(replace(options, goal=None)):
        raise SettingsError(
            "--lists takes the place of a model, so of the model options only --seed applies, and --threads."
        )
    output.check(file, test_log, lists, item_features)

    from tallyrec.evaluation.accuracy import judge, list_lengths
    from tallyrec.evaluation.baselines import TimeBaselines, baselines_for
    from tallyrec.evaluation.given_lists import GivenLists
    from tallyrec.evaluation.holdout import line_up
    from tallyrec.io.ranked_lists import read_ranked_lists
    from tallyrec.query.fitted import fitted

    entries = None
    if lists is not None:
        with side_file("Give the lists the header user,item,rank."):
            entries = read_ranked_lists(lists, reading.encoding)
    by = by and by.lower()
    if by == "item" and lists is None and item_features is None:
        raise SettingsError(
            "--by item holds out items whole, and only features can rank them. Add --item-features."
        )
    model = None
    is_fitted = Path(file).suffix.lower() == ".tally" or is_model_file(file)
    if is_fitted:
        model = _load_fitted(file, test_log, options)
        if item_features is not None:
            with feature_file():
                model = model.updated(item_features=reading.features(item_features))
        data = fitted(model).data
    else:
        options.check()
        data = reading.read_with_features(file, item_features)
        if lists is None:
            model = options.build(data.events is not None)
    if by == "item" and model is not None:
        _check_lists_new_items(model)
    goal = _goal(model, is_fitted, data, options)
    if isinstance(held_out, str):
        train = data
        test_data = reading.read_more(held_out, data)
    else:
        by = by or _usual_split(model, data)
        keeps_viewed = goal is not None and by == "time" and not repeats  # since a viewed item is still new
        drop_seen |= keeps_viewed
        train, test_data = tallyrec.split(
            data, held_out, options.seed, by, at=at, horizon=horizon, repeats=repeats or keeps_viewed
        )
    hold_out = line_up(
        train,
        test_data,
        drop_seen=drop_seen,
        repeats=repeats,
        seed=options.seed,
        graded=graded,
        allow_unknown_items=lists is not None,
        goal=goal,
    )
    days = horizon or _days_of_future(train, test_data)

    lengths = list_lengths(k or 10)
    counts = hold_out.counts()
    if entries is not None:
        name = "lists"
        given = GivenLists(entries, hold_out, lengths[-1])
        scores = judge(given, hold_out, lengths, graded).overall
        counts |= given.faults
    else:
        assert model is not None
        name = type(model).__name__.lower()
        if not is_fitted:
            if model.get_params().get("horizon", 0) is None:
                model.set_params(horizon=days)
            fit_and_report(model, train)
        scores = judge(model, hold_out, lengths, graded).overall
    timed = None if days is None else TimeBaselines(train, days, lengths[-1], goal=goal)
    baselines = {
        label: judge(ranker, hold_out, lengths, graded).overall
        for label, ranker in baselines_for(hold_out, timed, options.seed).items()
    }
    notice(hold_out.describe())
    if as_json:
        write_json({"model": name, **scores, **counts, **baselines})
    else:
        output.write([side_by_side({name: scores, **baselines})])


def _goal(model: "AnyModel | None", is_fitted: bool, data: "Dataset", options: ModelOptions) -> "Goal | None":
    """The goal to judge on. A model that is yet to be fitted is given it."""
    from tallyrec.data.goals import goal_of
    from tallyrec.evaluation.estimators import goal_setting, has_goal_setting, shared_goal
    from tallyrec.query.fitted import fitted

    if model is None:
        return goal_of(data, goal_types(options.goal)) if options.goal else None
    if is_fitted or not has_goal_setting(model):
        return fitted(model).goal if is_fitted else None
    goal = shared_goal(data, [model])
    model.set_params(goal=goal_setting(goal))
    return goal


def _usual_split(model: "AnyModel | None", data: "Dataset") -> str:
    """By time for a model that predicts the future, which pairs from all over the past would misjudge."""
    predicts_future = model is not None and "horizon" in model.get_params()
    if not (predicts_future and data.events and data.events.times.min() < data.events.times.max()):
        return "random"
    notice("Holding out the latest events. To hold out pairs at random, use --by random.")
    return "time"


def _check_lists_new_items(model: "AnyModel") -> None:
    """Refuse a split by item on which the model could only score 0."""
    from tallyrec.evaluation.new_items import models_for_new_items

    if not model._lists_new_items():
        raise SettingsError(
            f"{type(model).__name__} cannot list the items that --by item holds out. "
            f"Use --model {' or --model '.join(models_for_new_items())}."
        )


def _days_of_future(train: "Dataset", test: "Dataset") -> float | None:
    """How far the test set reaches past the training data, if both have times and all of it is later."""
    from tallyrec.data.present import beginning
    from tallyrec.evaluation.splitting import days_ahead

    if (
        train.events
        and test.events
        and beginning(test.events.users, test.events.times) > train.events.present
    ):
        return days_ahead(train, test)
    return None


def side_by_side(results: Mapping[str, Mapping[str, float]]) -> "tallyrec.Table":
    """A row for each metric and a column for each ranker."""
    import numpy as np

    metrics = list(next(iter(results.values())))
    columns = {name: np.array([scores[metric] for metric in metrics]) for name, scores in results.items()}
    return tallyrec.Table({"metric": np.array(metrics), **columns})


def share_or_file(text: str) -> float | str:
    """The share that ``--test`` gives as 0.2 or 20%. Other text, or an existing file's name, is a log."""
    if os.path.isfile(text):  # noqa: PTH113 (Path.is_file raises for a long name)
        return text
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        return text
    return number / 100 if text.endswith("%") else number


def _sets_up_a_model(options: ModelOptions) -> bool:
    """Whether any model option but the seed and the threads was given."""
    return (
        replace(options, seed=0, threads=None, settings=options.settings or None, goal=options.goal or None)
        != ModelOptions()
    )


def _load_fitted(file: str, test_log: str | None, options: ModelOptions) -> "AnyModel":
    """Open a saved model, refusing the options that only make sense for a fresh fit."""
    if test_log is None:
        raise SettingsError(
            f"{file} is a fitted model, so it needs data that it has not seen: add --test FILE. "
            "Or give the log in its place, to split it and fit afresh."
        )
    if _sets_up_a_model(options):
        raise SettingsError(
            f"{file} is already fitted, so of the model options only --seed applies, and --threads."
        )
    return tallyrec.load(file)
