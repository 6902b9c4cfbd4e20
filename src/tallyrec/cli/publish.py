"""``tallyrec report``, ``export`` and ``serve``: a model handed to people and to other programs."""

from pathlib import Path
from typing import Annotated

import typer

import tallyrec
from tallyrec.cli.console import notice
from tallyrec.cli.options import ModelFile, ThreadCount
from tallyrec.cli.output import check_output


def report(
    model_file: ModelFile,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The HTML file to write.")],
    folds: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="For AutoPF, the windows to measure it on. Each takes a fit."),
    ] = 1,
) -> None:
    """Write one self-contained page about a model."""
    check_output(output, model_file)

    tallyrec.write_report(tallyrec.load(model_file), output, folds=folds)
    notice(f"Wrote {output}.")


def export(
    model_file: ModelFile,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="PATH", help="A folder for two files, or one .parquet file."),
    ],
    rank: Annotated[
        int | None,
        typer.Option(min=1, metavar="R", help="Columns, if the scores must be compressed.  [default: 256]"),
    ] = None,
) -> None:
    """Write ids and factors to Parquet, for a vector index."""
    from tallyrec.query.export import exported_files

    model = tallyrec.load(model_file)
    files = exported_files(output)
    for file in files:
        check_output(file, model_file)
    overlap = model.export(output, rank=rank)
    notice(
        f"Wrote {' and '.join(map(str, files))}. With each user's seen items left out, the largest inner "
        f"products overlap the exact top 10 by {overlap:.1%}."
    )


def serve(
    model_file: ModelFile,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token in TALLYREC_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free port.")] = 8000,
    threads: ThreadCount = None,
    workers: Annotated[
        int, typer.Option(min=1, max=256, metavar="N", help="Processes, each with a copy of the model.")
    ] = 1,
    access_log: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Add a line of JSON for each request. - is standard output."),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Take events, refit with them, and show a console.")
    ] = False,
    store: Annotated[
        str | None, typer.Option(metavar="FILE|URL", help="SQLite or PostgreSQL.  [default: MODEL.live.db]")
    ] = None,
    refit_every: Annotated[
        str | None, typer.Option(metavar="TIME", help="Such as 30m, 1d or never.  [default: 6h]")
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="MODEL|popular", help="Give half of the users its lists, and compare."),
    ] = None,
    item_features: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A catalogue for a new store. MODEL need not exist then."),
    ] = None,
) -> None:
    """Answer HTTP requests from a model, and follow its file."""
    tallyrec.serve(
        model_file,
        host=host,
        port=port,
        n_threads=threads,
        workers=workers,
        access_log=access_log,
        live=live,
        store=store,
        refit_every=refit_every,
        against=against,
        item_features=item_features,
    )
