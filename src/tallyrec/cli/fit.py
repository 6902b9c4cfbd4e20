"""``tallyrec fit``"""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tallyrec.cli.console import notice
from tallyrec.cli.options import ClusterOptions, ModelOptions
from tallyrec.cli.output import check_output
from tallyrec.cli.reading import DataFile, FeaturesFile, NamesFile, ReadOptions
from tallyrec.errors import SettingsError
from tallyrec.messages import counted_all

if TYPE_CHECKING:
    from distributed import Client

    from tallyrec.io.features import FeatureFile
    from tallyrec.io.inputs import DataLike
    from tallyrec.models.base import AnyModel


def fit(
    file: DataFile,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    names: NamesFile = None,
    item_features: FeaturesFile = None,
    options: ModelOptions,
    horizon: Annotated[
        float | None,
        typer.Option(
            metavar="DAYS",
            help="With --model auto, the days ahead to predict.  [default: chosen from the log]",
        ),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the checkpoint of a stopped fit.")
    ] = False,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where the fit saves its state.  [default: MODEL.checkpoint]"),
    ] = None,
    checkpoint_every: Annotated[
        float | None,
        typer.Option(min=0, metavar="SECONDS", help="Time between checkpoints.  [default: about 60]"),
    ] = None,
    cluster: ClusterOptions,
    reading: ReadOptions,
) -> None:
    """Fit a model to a log and save it."""
    checkpoint_file = checkpoint or Path(f"{output}.checkpoint")
    local_log = None if cluster.scheduler else file  # a remote cluster's files need not be visible here
    check_output(output, local_log, names, item_features)
    check_output(checkpoint_file, local_log, names, item_features)
    if checkpoint_file.resolve() == output.resolve():
        raise SettingsError("The checkpoint and the model need different files.")

    from tallyrec.storage.atomic import discard

    model = options.build(horizon=horizon)
    with cluster.client(options.threads) as client:
        features = None if client is None else reading.features(item_features)
        fit_and_report(
            model,
            reading.scan(file, names) if client else reading.read_with_features(file, item_features, names),
            item_features=features,
            checkpoint=checkpoint_file,
            checkpoint_every=checkpoint_every,
            resume=resume,
            client=client,
        )
    model.save(output)
    if checkpoint is None:
        discard(checkpoint_file)
    notice(f"Saved the model to {output}.")
    if options.model is None:
        notice(_other_model_hint(model))


def _other_model_hint(model: "AnyModel") -> str:
    """What to try after the default model, which depends on whether its log had times."""
    from tallyrec.data.dataset import latest_time
    from tallyrec.query.fitted import fitted

    if fitted(model).data.item_table.features is not None:
        return (
            f"{type(model).__name__} keeps the item features and does not learn from them. To list items "
            "that have no events, use --model ensemble, or --model auto for a log with times."
        )
    if latest_time(fitted(model).data) is None:
        return "When accuracy matters more than fit time and readable factors, use --model ensemble."
    return (
        "This log has times. To predict what each user takes next, from trend and habit as well as taste, "
        "use --model auto. tallyrec backtest shows which does better here."
    )


def fit_and_report(
    model: "AnyModel",
    data: "DataLike",
    *,
    item_features: "FeatureFile | None" = None,
    checkpoint: Path | None = None,
    checkpoint_every: float | None = None,
    resume: bool = False,
    client: "Client | None" = None,
) -> None:
    """Fit a model, with a progress bar on a terminal, then give the data's size and the time taken."""
    from tallyrec.data.dataset import sizes
    from tallyrec.query.fitted import fitted

    start = time.perf_counter()
    model.fit(
        data,
        item_features=item_features,
        progress=sys.stderr.isatty(),
        checkpoint=checkpoint,
        checkpoint_every=checkpoint_every,
        resume=resume,
        client=client,
    )
    seconds = time.perf_counter() - start
    size = counted_all(sizes(fitted(model).data))
    notice(f"Fitted {type(model).__name__} to {size} in {seconds:.1f} s.")
