"""``tallyrec compare``"""

import sys
from collections.abc import Iterable
from typing import Annotated

import typer
from typer.models import OptionInfo

import tallyrec
from tallyrec.cli.evaluate import At, Horizon, Repeats, share_or_file
from tallyrec.cli.options import HalfLife, ListLength, Seed, ThreadCount
from tallyrec.cli.output import Output
from tallyrec.cli.reading import DataFile, FeaturesFile, ReadOptions
from tallyrec.errors import SettingsError
from tallyrec.models.registry import COMPARED_MODELS


def models_option(default: Iterable[str]) -> OptionInfo:
    """The flag that names several models."""
    text = f"May be repeated.  [default: {','.join(default)}]"
    return typer.Option("--models", "--model", metavar="NAME,...", help=text)


def compare(
    file: DataFile,
    *,
    models: Annotated[list[str] | None, models_option(COMPARED_MODELS)] = None,
    test: Annotated[str, typer.Option(metavar="SHARE", help="The share to hold out.")] = "0.2",
    by: Annotated[str, typer.Option(metavar="random|time|user|item", help="What to hold out.")] = "random",
    at: At = None,
    horizon: Horizon = None,
    repeats: Repeats = False,
    k: ListLength = 10,
    search: Annotated[
        int,
        typer.Option(
            min=0, metavar="N", help="Try up to N other settings of each model on validation pairs."
        ),
    ] = 0,
    half_life: HalfLife = None,
    item_features: FeaturesFile = None,
    seed: Seed = 0,
    threads: ThreadCount = None,
    output: Output,
    reading: ReadOptions,
) -> None:
    """Score several models on one split, beside simple baselines and ALS."""
    share = share_or_file(test)
    if isinstance(share, str):
        raise SettingsError(f"--test takes a share such as 0.2 or 20%, not {test!r}.")
    output.check(file, item_features)

    table = tallyrec.compare(
        reading.read_with_features(file, item_features),
        model_names(models or COMPARED_MODELS),
        test=share,
        by=by.lower(),
        at=at,
        horizon=horizon,
        repeats=repeats,
        half_life=half_life,
        k=k,
        seed=seed,
        search=search,
        n_threads=threads,
        progress=sys.stderr.isatty(),
    )
    output.write([table])


def model_names(arguments: Iterable[str]) -> list[str]:
    """The distinct names, in lower case, from arguments that may each list several."""
    names = " ".join(arguments).replace(",", " ").lower().split()
    return list(dict.fromkeys(names))
