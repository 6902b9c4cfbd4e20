"""The ``tallyrec`` command.

Commands import the library inside their functions, so that ``--help`` loads no NumPy, Numba or DuckDB.
"""

import sys
from functools import partial

from tallyrec.cli.commands import make_app
from tallyrec.cli.console import notice, showing_notices
from tallyrec.cli.flag_names import as_flag
from tallyrec.errors import TallyrecError
from tallyrec.messages import option_style
from tallyrec.numerics.interrupts import repeating_lost_interrupts

__all__ = ["main", "make_app"]


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. A user's mistake is one message, without a traceback."""
    words = sys.argv[1:] if arguments is None else arguments
    style = partial(as_flag, command=next((word for word in words if not word.startswith("-")), "fit"))
    try:
        with repeating_lost_interrupts(), showing_notices(), option_style(style):
            make_app()(
                arguments, prog_name="tallyrec", windows_expand_args=False
            )  # the reader expands patterns
    except KeyboardInterrupt:
        sys.exit(130)
    except (TallyrecError, OSError) as error:
        notice(f"Error: {error}")
        sys.exit(1)
    except MemoryError:
        notice("Error: out of memory. Try fewer --factors, a smaller -n or -k, or less data.")
        sys.exit(1)
