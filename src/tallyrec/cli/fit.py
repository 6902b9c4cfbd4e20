"""``tallyrec fit``"""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import tallyrec
from tallyrec.cli.console import notice
from tallyrec.cli.options import ClusterOptions, ModelOptions
from tallyrec.cli.output import check_output
from tallyrec.cli.reading import DataFile, FeaturesFile, NamesFile, ReadOptions, UserFeaturesFile
from tallyrec.errors import SettingsError
from tallyrec.messages import counted_all

if TYPE_CHECKING:
    from distributed import Client

    from tallyrec.io.inputs import DataLike
    from tallyrec.models.base import AnyModel


def fit(
    file: DataFile,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    names: NamesFile = None,
    item_features: FeaturesFile = None,
    user_features: UserFeaturesFile = None,
    options: ModelOptions,
    horizon: Annotated[
        float | None,
        typer.Option(
            metavar="DAYS",
            help="For AutoPF, the days ahead to predict.  [default: chosen from the log]",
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
    check_output(output, local_log, names, item_features, user_features)
    check_output(checkpoint_file, local_log, names, item_features, user_features)
    if checkpoint_file.resolve() == output.resolve():
        raise SettingsError("The checkpoint and the model need different files.")

    from tallyrec.data.dataset import Dataset
    from tallyrec.data.event_rows import BASKET
    from tallyrec.io.databases.address import Address
    from tallyrec.storage.atomic import discard

    options.check(horizon=horizon)
    with cluster.client(options.threads) as client:
        data: DataLike
        if client is None or Address.of(file):
            features = customers = None
            data = reading.read_with_features(file, item_features, names, user_features)
        else:
            features, customers = reading.features(item_features), reading.user_features(user_features)
            data = reading.scan(file, names)
        model = options.build(options.model is None and _has_times(data, client), horizon=horizon)
        rows = data.untimed_rows if isinstance(data, Dataset) and not data.is_graph else None
        if options.model is None and rows and BASKET in rows.columns:
            notice("For what comes next in a basket, with probabilities, fit with --model auto.")
        fit_and_report(
            model,
            data,
            item_features=features,
            user_features=customers,
            checkpoint=checkpoint_file,
            checkpoint_every=checkpoint_every,
            resume=resume,
            client=client,
        )
    model.save(output)
    if checkpoint is None:
        discard(checkpoint_file)
    notice(f"Saved the model to {output}.")


def _has_times(data: "DataLike", client: "Client | None") -> bool:
    """Whether a log has times. A worker looks at a scan's files, which need not be visible here."""
    from tallyrec.io.inputs import as_interactions
    from tallyrec.io.scan import Scan, has_times

    if client is not None and isinstance(data, Scan):
        return bool(client.submit(has_times, data, pure=False).result())
    return as_interactions(data).events is not None


def fit_and_report(
    model: "AnyModel",
    data: "DataLike",
    *,
    item_features: "tallyrec.FeatureTable | None" = None,
    user_features: "tallyrec.FeatureTable | None" = None,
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
        user_features=user_features,
        progress=sys.stderr.isatty(),
        checkpoint=checkpoint,
        checkpoint_every=checkpoint_every,
        resume=resume,
        client=client,
    )
    seconds = time.perf_counter() - start
    size = counted_all(sizes(fitted(model).data))
    notice(f"Fitted {type(model).__name__} to {size} in {seconds:.1f} s.")
