"""The list of sources, and the way from whatever a caller gives to an open table."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tallyrec.errors import DataError, SettingsError
from tallyrec.io.databases.address import is_database_text
from tallyrec.io.options import Layout
from tallyrec.io.sources.arrays import ArrayTable
from tallyrec.io.sources.databases import ColumnarTable, SqlTable
from tallyrec.io.sources.delimited import DelimitedTable
from tallyrec.io.sources.dicts import DICT_FORMS, DictTable
from tallyrec.io.sources.frames import FrameTable
from tallyrec.io.sources.json_lines import JsonTable
from tallyrec.io.sources.matrices import MatrixTable
from tallyrec.io.sources.nested import unnested
from tallyrec.io.sources.parquet import ParquetTable
from tallyrec.io.sources.paths import STDIN, Paths, expand_paths, rereadable
from tallyrec.io.sources.workbook import SheetTable
from tallyrec.io.table import Input, RawTable
from tallyrec.messages import option

SOURCES: list[type[RawTable]] = [
    ColumnarTable,
    SqlTable,
    ArrayTable,
    DictTable,
    FrameTable,
    ParquetTable,
    MatrixTable,
    SheetTable,
    JsonTable,
    DelimitedTable,
]
"""The first source that takes an input opens it. The last takes any file, so a new one goes in front."""


def files_of(paths: Paths) -> list[Path]:
    """The files that paths, folders and patterns stand for. There are none for a frame or a URL."""
    if not isinstance(paths, os.PathLike) and _source_of(Input(paths, Layout())):
        return []
    if isinstance(paths, list | tuple) and (
        hasattr(paths, "drivername") or any(map(is_database_text, paths))
    ):
        raise SettingsError("Give one database, with its address as text. A query can join several tables.")
    return expand_paths(paths, [suffix for source in reversed(SOURCES) for suffix in source.suffixes])


@contextmanager
def open_tables(given: object, layout: Layout) -> Iterator[list[RawTable]]:
    """The tables of one argument: of each file of a path, a folder or a pattern, or else of the object."""
    files: Sequence[object] = files_of(given) if isinstance(given, str | os.PathLike) else []
    with ExitStack() as opened:
        yield [opened.enter_context(open_table(each, layout)) for each in files or [given]]


@contextmanager
def open_table(given: object, layout: Layout) -> Iterator[RawTable]:
    """The table in a file, which is given as a `Path`, or in any other object that a source takes."""
    if not isinstance(given, Path):
        yield _table_of(Input(given, layout))
        return
    origin = "standard input" if given == STDIN else str(given)
    try:
        with rereadable(given) as path:
            yield _table_of(Input(path, layout, origin))
    except OSError as error:
        raise DataError(f"{origin} cannot be read: {error.strerror or error}.") from None


def _source_of(input_: Input) -> type[RawTable] | None:
    return next((source for source in SOURCES if source.takes(input_)), None)


def _table_of(input_: Input) -> RawTable:
    layout = input_.layout
    if (layout.table is not None or layout.query is not None) and not SqlTable.takes(input_):
        raise SettingsError(
            f"{option('table')} and {option('query')} are for a database, "
            f"and {input_.origin or 'this'} is none."
        )
    if source := _source_of(input_):
        return unnested(source(input_))
    kind = type(input_.given).__name__
    if input_.layout.is_catalogue:
        raise DataError(f"Features cannot be read from this {kind}.", DICT_FORMS)
    raise DataError(
        f"Expected a pandas, Polars or Arrow table, not {kind}.",
        "Read a file with tallyrec.read, and pass an array of users by items as "
        "scipy.sparse.csr_array(array).",
    )
