"""``tallyrec forecast``"""

from collections.abc import Sequence
from typing import Annotated, Protocol, runtime_checkable

import typer

import tallyrec
from tallyrec.cli.console import notice
from tallyrec.cli.options import ModelFile, models_that_are
from tallyrec.cli.output import Output
from tallyrec.errors import SettingsError

_Forecast = tuple["tallyrec.Table", list[str]]


@runtime_checkable
class Forecasting(Protocol):
    """A model whose catalogue grows with its users."""

    def predictive_degrees(self, *, seed: int) -> "tallyrec.Table":
        """How many users and items have each range of degrees, observed and predicted."""

    def _forecast(self, horizons: Sequence[int], seed: int, method: str) -> _Forecast:
        """The new items that each number of further users will bring, and lines of caution about them."""

    def _forecast_users(self, horizons: Sequence[int], seed: int, method: str) -> _Forecast:
        """The same for the new users that each number of further items will bring."""


def forecast(
    model_file: ModelFile,
    counts: Annotated[
        list[int] | None, typer.Argument(metavar="[M]...", min=0, help="The same as --users.")
    ] = None,
    *,
    users: Annotated[
        list[int] | None,
        typer.Option(
            "--users", "-m", min=0, metavar="M", help="More users. May be repeated.  [default: as many again]"
        ),
    ] = None,
    items: Annotated[
        list[int] | None,
        typer.Option(min=0, metavar="N", help="Forecast new users from more items instead. May be repeated."),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="rare: from the items of at most ten users. full: from the chains, if they pass a backtest.",
        ),
    ] = "rare",
    degrees: Annotated[
        bool, typer.Option("--degrees", help="Compare observed and predicted degrees instead.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, metavar="S", help="Seed of the predictive draws.")] = 0,
    output: Output,
) -> None:
    """Forecast how many unseen items more users will bring, or the reverse."""
    output.check(model_file)
    if items and (counts or users):
        raise SettingsError("Give either --users, to forecast new items, or --items, to forecast new users.")

    model = tallyrec.load(model_file)
    if not isinstance(model, Forecasting):
        raise SettingsError(
            f"{model_file} holds {type(model).__name__}, whose catalogue is fixed.",
            f"Fit with --model {models_that_are(Forecasting)}.",
        )
    if degrees:
        output.write([model.predictive_degrees(seed=seed)])
        return
    if items:
        table, cautions = model._forecast_users(items, seed, method)
    else:
        horizons = [*(counts or []), *(users or [])] or [len(model.user_ids)]
        table, cautions = model._forecast(horizons, seed, method)
    output.write([table])
    for line in cautions:
        notice(line)
    notice("Check the fit with --degrees.")
