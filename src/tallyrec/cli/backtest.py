"""``tallyrec backtest``"""

import sys
from typing import Annotated

import typer

import tallyrec
from tallyrec.cli.compare import model_names, models_option
from tallyrec.cli.options import ListLength, Seed, ThreadCount
from tallyrec.cli.output import Output
from tallyrec.cli.reading import DataFile, FeaturesFile, ReadOptions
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
    seed: Seed = 0,
    threads: ThreadCount = None,
    output: Output,
    reading: ReadOptions,
) -> None:
    """Fit on the past and score on what came next, beside popularity, trend, habit and ALS."""
    output.check(file, item_features)

    table = tallyrec.backtest(
        reading.read_with_features(file, item_features),
        model_names(models or BACKTESTED_MODELS),
        horizon=horizon,
        folds=folds,
        k=k,
        per_fold=per_fold,
        seed=seed,
        n_threads=threads,
        progress=sys.stderr.isatty(),
    )
    output.write([table])
