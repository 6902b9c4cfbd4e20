"""The ``tallyrec`` command.

Commands import the library inside their functions, so that ``--help`` loads no NumPy, Numba or DuckDB.
"""

import sys
from typing import Annotated

import typer

import tallyrec
from tallyrec.cli import (
    compare,
    demo,
    evaluate,
    explain,
    fit,
    forecast,
    inspect,
    publish,
    recommend,
    similar,
    update,
)
from tallyrec.cli.console import notice, showing_notices
from tallyrec.cli.options import with_option_groups

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _command in (
    demo.demo,
    inspect.inspect,
    fit.fit,
    recommend.recommend,
    similar.similar,
    explain.explain,
    update.update,
    evaluate.evaluate,
    compare.compare,
    forecast.forecast,
    publish.report,
    publish.export,
    publish.serve,
):
    app.command()(with_option_groups(_command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tallyrec {tallyrec.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Recommendations from a log of plays, purchases or clicks. Start with: tallyrec demo"""


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. A user's mistake is one message, without a traceback."""
    try:
        with showing_notices():
            app(arguments, prog_name="tallyrec")
    except KeyboardInterrupt:
        sys.exit(130)
    except (tallyrec.TallyrecError, OSError) as error:
        notice(f"Error: {error}")
        sys.exit(1)
    except MemoryError:
        notice("Error: out of memory. Try fewer --factors, a smaller -n or -k, or less data.")
        sys.exit(1)
