"""Standard output for results, standard error for notices."""

import io
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import typer

import tallyrec
from tallyrec.errors import TallyrecError
from tallyrec.messages import without_passwords

_PAGE_ROWS = 1000  # Rich lays a table out whole, so a long one is drawn in pages


def notice(message: str) -> None:
    """Tell the user something that is not a result."""
    from tallyrec.data.table import printable

    print(*map(printable, without_passwords(message).split("\n")), sep="\n", file=sys.stderr)


def warn(message: str) -> None:
    """Tell the user that something may be wrong."""
    notice(f"Warning: {message}")


class _NoticeHandler(logging.Handler):
    """Shows each log record as a notice."""

    def emit(self, record: logging.LogRecord) -> None:
        (warn if record.levelno >= logging.WARNING else notice)(record.getMessage())


@contextmanager
def showing_notices() -> Iterator[None]:
    """Show the library's INFO and WARNING records as notices."""
    logger = logging.getLogger("tallyrec")
    handler = _NoticeHandler(logging.INFO)
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


@contextmanager
def standard_output() -> Iterator[TextIO]:
    """Standard output, as UTF-8 in a pipe. The command ends quietly if its reader goes away."""
    stream = sys.stdout
    if isinstance(stream, io.TextIOWrapper):
        encoding = stream.encoding if stream.isatty() else "utf-8"
        stream.reconfigure(encoding=encoding, errors="backslashreplace", newline="")
    try:
        yield stream
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Python flushes once more at exit
        if isinstance(error, BrokenPipeError):
            raise typer.Exit from None
        raise TallyrecError(f"Cannot write the results: {error.strerror or error}.") from error


def draw_table(table: "tallyrec.Table", stream: TextIO) -> None:
    """Lay a table out for reading. Cells are plain text, whatever markup or control codes they hold."""
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    from tallyrec.data.table import printable

    for first in range(0, max(len(table), 1), _PAGE_ROWS):
        page = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for name in table.columns:
            is_number = table[name].dtype.kind in "iuf"
            page.add_column(Text(printable(name)), justify="right" if is_number else "left", overflow="fold")
        columns = [table[name][first : first + _PAGE_ROWS] for name in table.columns]
        for row in zip(*columns, strict=True):
            page.add_row(*(Text("" if cell is None or cell != cell else printable(cell)) for cell in row))
        console = Console(file=stream)
        with console.capture() as drawn:  # Rich would turn a closed pipe into a failure
            console.print(page)
        stream.write(drawn.get())
