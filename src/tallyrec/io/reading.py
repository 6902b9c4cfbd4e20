"""Interactions from files and frames."""

from collections.abc import Callable
from os import PathLike
from typing import cast

from tallyrec.data.dataset import Dataset
from tallyrec.data.event_weights import EventWeights
from tallyrec.io.interactions import Interactions, NamesLike
from tallyrec.io.lists import read_names
from tallyrec.io.logs import LogReader
from tallyrec.io.options import ColumnChoice, ReadOptions, WeightsLike
from tallyrec.io.sources.paths import Paths
from tallyrec.io.types import Frame, TableLike


def read(
    paths: Paths | Frame,
    *,
    user: ColumnChoice = None,
    item: ColumnChoice = None,
    value: ColumnChoice = None,
    value_kind: str | None = None,
    time: ColumnChoice = None,
    event: ColumnChoice = None,
    weights: WeightsLike | None = None,
    context: ColumnChoice = None,
    basket: ColumnChoice = None,
    names: NamesLike | None = None,
    edges: bool = False,
    sep: str | None = None,
    header: bool | None = None,
    skip: int = 0,
    quotes: bool | None = None,
    sheet: str | None = None,
    table: str | None = None,
    query: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    drop_invalid: bool = False,
    literal_ids: bool = False,
    n_threads: int | None = None,
) -> Interactions:
    """Read a log from delimited text, Parquet, JSON Lines, a spreadsheet or a database, and sum its pairs.

    Returns cancel purchases, and guests' orders are left out. Most files need no option. Where a file
    could be read in two ways, the error names the option.

    Parameters
    ----------
    paths
        A file, a folder, a pattern such as ``"logs/*.csv"``, a list of those, ``"-"`` for standard input,
        a frame, or a SQLAlchemy URL. A SQLite or DuckDB file is known by its content.
    user, item, value, time
        A column's name, or its number from 1. ``"none"`` reads no value, so each row counts 1, or no time.
    value_kind
        What the values measure, where their column's name does not say: ``"count"``, ``"quantity"`` or
        ``"rating"``.
    event, weights
        The column of event types, and a weight for each type, such as ``{"view": 1, "purchase": 5}``. A row
        counts its weight times its count. A weight of 0 drops a type, and a type without one is refused.
        Types that undo others, such as refunds, need none.
    context
        The column of contexts, such as a tag or a time of day, from which `PowerLawMF` learns.
    basket
        The column of each row's order or session, or ``"none"``. Without users, each basket is one.
    names
        Item names, as `Interactions.with_names` takes them. A file is read with ``encoding`` too.
    edges
        Read each row as an edge of an undirected graph, as `Interactions.from_edges` does.
    sep, header, skip
        The separator, whether there is a header, and the number of lines to pass over first.
    quotes
        False takes quotes as plain text.
    sheet
        The name of a workbook's sheet.
    table, query
        The name of a database's table or view, or the SQL of a SELECT. A lone table needs neither.
    encoding
        UTF-8 unless given.
    decimal
        The decimal mark of the counts: ``"."`` or ``","``.
    date_order
        The order within dates: ``"dmy"``, ``"mdy"`` or ``"ymd"``.
    drop_invalid
        Drop and count the rows with a missing item or a bad count or time, rather than refuse them.
    literal_ids
        Take ids such as ``NA``, ``guest`` and ``0`` as they are written. A blank user is then invalid.
    n_threads
        The most threads that reading and summing use. By default, one for each processor.

    Examples
    --------
    >>> tallyrec.read("plays.csv")
    Interactions(6 users, 6 items, 14 pairs, with times)
    >>> tallyrec.read("plays.csv", value="none", time="none").source.columns
    {'user': 'user', 'item': 'item'}
    """
    reader = LogReader(ReadOptions.among(locals()))
    names = load_names(names, encoding)  # first, so that a fault in them costs no wait for the log
    data = reader.read(Interactions, cast(Paths, paths))
    return data if names is None else data.with_names(names)


def load_names(names: NamesLike | None, encoding: str | None) -> NamesLike | None:
    """Names in memory: those of a file are read, and any others stay as they are."""
    return read_names(names, encoding=encoding) if isinstance(names, str | PathLike) else names


def read_history(
    given: TableLike,
    known: Dataset | None = None,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    with_times: bool = False,
    now: float | None = None,
    weights: EventWeights | None = None,
    is_id: Callable[[str], bool] | None = None,
) -> Interactions | None:
    """A list of items, a table of items and counts, or a log of several users. None if it has no rows.

    It is read with the columns and options of the ``known`` data. A column of times is ignored unless
    ``with_times`` is set. ``is_id`` tells the known items, so that a first line such as ``Book`` is no
    header. Events that have types and no times happen ``now``, if that is given.
    """
    options = ReadOptions(
        time=None if with_times else "none", weights=weights, encoding=encoding, decimal=decimal
    )
    return LogReader(options, known).read_history(Interactions, given, is_id, now if with_times else None)
