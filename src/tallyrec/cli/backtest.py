"""``tallyrec backtest``"""

import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

import tallyrec
from tallyrec.cli.compare import model_names, models_option
from tallyrec.cli.console import notice
from tallyrec.cli.options import GoalOption, ListLength, Seed, ThreadCount, goal_types
from tallyrec.cli.output import Output, check_output
from tallyrec.cli.reading import DataFile, FeaturesFile, NamesFile, ReadOptions
from tallyrec.errors import SettingsError, needing_extra
from tallyrec.models.registry import BACKTESTED_MODELS


def backtest(
    file: DataFile,
    *,
    models: Annotated[list[str] | None, models_option(BACKTESTED_MODELS)] = None,
    horizon: Annotated[
        float | None,
        typer.Option(metavar="DAYS", help="Length of each test window.  [default: chosen from the log]"),
    ] = None,
    folds: Annotated[
        int, typer.Option(min=1, metavar="N", help="Number of windows, back from the end of the log.")
    ] = 3,
    k: ListLength = 10,
    per_fold: Annotated[bool, typer.Option("--per-fold", help="Add the figures of each fold.")] = False,
    item_features: FeaturesFile = None,
    names: NamesFile = None,
    goal: GoalOption = None,
    price: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Add up the revenue in the hits, by this column of the log or the items."
        ),
    ] = None,
    lists: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]FILE",
            help="Another system's lists, with a column fold unless they are for fold 0. May be repeated.",
        ),
    ] = None,
    seed: Seed = 0,
    threads: ThreadCount = None,
    output: Output,
    reading: ReadOptions,
) -> None:
    """Fit on the past and score on what came next, beside popularity, trend, habit and ALS.

    With -o page.html, write the verdicts, plots and sample lists as a page.
    """
    labelled = dict(map(_labelled, lists or []))
    if len(labelled) < len(lists or []):
        raise SettingsError(
            "Several files of lists have one name. Give each its own, as in --lists old=FILE."
        )
    inputs = file, item_features, names, *labelled.values()
    page = output.output if str(output.output).lower().endswith((".html", ".htm")) else None
    if page is None or output.to_table is not None:
        output.check(*inputs)
    else:
        check_output(Path(page), *inputs)
        with needing_extra("report", "A page"):
            import_module("tallyrec.report.backtest")

    from tallyrec.evaluation.baselines import TIME_BASELINES

    chosen = model_names(models or BACKTESTED_MODELS)
    features = reading.features(item_features)
    # A price among the log's own columns takes a second reading.
    log = reading.scan(file, names) if price else reading.read_with_features(file, item_features, names)
    table = tallyrec.backtest(
        log,
        {name: name for name in chosen if name not in TIME_BASELINES} | labelled if labelled else chosen,
        horizon=horizon,
        folds=folds,
        k=k,
        per_fold=per_fold,
        seed=seed,
        n_threads=threads,
        progress=sys.stderr.isatty(),
        item_features=features if price else None,
        goal=goal_types(goal),
        price=price,
    )
    if page is None:
        output.write([table])
    else:
        tallyrec.write_report(table, page)
        notice(f"Wrote {page}.")


def _labelled(text: str) -> tuple[str, str]:
    """The label and the place of one ``--lists``. A file without a label goes by its name."""
    given = re.fullmatch(r"([\w .-]+)=(.+)", text, re.S)
    label, place = (
        given.groups() if given else ("lists" if "?" in text or "://" in text else Path(text).stem, text)
    )
    return label, place if "." in place or "/" in place else f"./{place}"
