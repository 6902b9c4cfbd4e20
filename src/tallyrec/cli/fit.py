"""``tallyrec fit``"""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tallyrec.cli.console import notice
from tallyrec.cli.options import ModelOptions
from tallyrec.cli.output import check_output
from tallyrec.cli.reading import DataFile, NamesFile, Reading

if TYPE_CHECKING:
    from tallyrec.data.interactions import Interactions
    from tallyrec.models.base import Model


def fit(
    file: DataFile,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    names: NamesFile = None,
    options: ModelOptions,
    reading: Reading,
) -> None:
    """Fit a model to a log and save it."""
    check_output(output, file, names)
    model = options.build()
    fit_and_report(model, reading.read(file, names))
    model.save(output)
    notice(f"Saved the model to {output}.")
    if options.model is None:
        notice("When accuracy matters more than fit time and readable factors, use --model ensemble.")


def fit_and_report(model: "Model", data: "Interactions") -> None:
    from tallyrec.data.wording import counted

    start = time.perf_counter()
    model.fit(data, progress=sys.stderr.isatty())
    notice(
        f"Fitted {type(model).__name__} to {counted(data.n_users, 'user')}, {counted(data.n_items, 'item')} "
        f"and {counted(data.n_pairs, 'pair')} in {time.perf_counter() - start:.1f} s."
    )
