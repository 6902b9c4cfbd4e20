"""The Typer app, with every command in the order that ``--help`` lists them."""

from collections.abc import Callable
from typing import Annotated

import typer
from typer.core import TyperGroup

from tallyrec.cli.backtest import backtest
from tallyrec.cli.compare import compare
from tallyrec.cli.demo import demo
from tallyrec.cli.evaluate import evaluate
from tallyrec.cli.explain import explain
from tallyrec.cli.fit import fit
from tallyrec.cli.forecast import forecast
from tallyrec.cli.inspect import inspect
from tallyrec.cli.live import monitor
from tallyrec.cli.options import with_option_groups
from tallyrec.cli.publish import export, report, serve
from tallyrec.cli.queries import query_command
from tallyrec.cli.threads import with_threads
from tallyrec.cli.update import update
from tallyrec.messages import without_passwords
from tallyrec.query.methods import requests_by

_BEFORE_QUERIES = (demo, inspect, fit)
_AFTER_QUERIES = (explain, update, backtest, evaluate, compare, forecast, report, export, serve, monitor)


class _Commands(TyperGroup):
    """Keeps a password out of the message about a mistake in the usage, which quotes the arguments."""

    def invoke(self, ctx: typer.Context) -> object:  # type: ignore[override]
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := vars(error).get("message"), str):
                vars(error)["message"] = without_passwords(message)
            raise


def make_app() -> typer.Typer:
    """The app, with a command for each that the table of queries names."""
    app = typer.Typer(
        cls=_Commands,
        callback=_root,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    commands: dict[str, Callable[..., None]] = {command.__name__: command for command in _BEFORE_QUERIES}
    commands |= {name: query_command(requests) for name, requests in requests_by("command").items()}
    commands |= {command.__name__: command for command in _AFTER_QUERIES}
    for name, command in commands.items():
        app.command(name)(with_threads(with_option_groups(command)))
    return app


def _show_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print("tallyrec", version("tallyrec"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Recommendations from a log of plays, purchases or clicks. Start with: tallyrec demo"""
