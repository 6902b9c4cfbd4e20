"""From tables to a log, in four steps: fetch the columns, parse their numbers, check the rows, and sum them.

A cluster runs the same steps on its workers, each on a file or on a part of one.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from tallyrec.data.dataset import DatasetT
from tallyrec.data.event_weights import EventWeights
from tallyrec.data.source import Source
from tallyrec.data.vocabulary import id_text
from tallyrec.errors import SettingsError
from tallyrec.io.categorical import Categorical, as_categorical
from tallyrec.io.cells import Kind, check_kind, count_text
from tallyrec.io.columns.edges import EndMatcher
from tallyrec.io.columns.logs import LogMatcher
from tallyrec.io.columns.names import roles_named
from tallyrec.io.event_types import check_and_weigh, checked_weights
from tallyrec.io.number_texts import NumberTexts, parse_together
from tallyrec.io.options import CellFormat, Layout, ReadOptions
from tallyrec.io.partitions import ConstantColumn, has_user_folder, match_with_folders
from tallyrec.io.roles import ID_ROLES, NEWCOMER, NUMBER_ROLES, ROLES
from tallyrec.io.row_rules import EXTRA_ROW_REASONS, ExtraRows, IdColumn, extra_rows_of_pairs
from tallyrec.io.rows import Rows, sum_edges, sum_rows
from tallyrec.io.sources.paths import Paths
from tallyrec.io.sources.registry import files_of, open_table, open_tables
from tallyrec.io.table import Column, RawTable
from tallyrec.io.types import Frame
from tallyrec.messages import option, shown
from tallyrec.numerics.thread_limit import limited_threads
from tallyrec.settings import whole

logger = logging.getLogger(__name__)

_ONE_USER = ConstantColumn("", NEWCOMER)  # of a history that names none


class LogColumns(NamedTuple):
    """The columns of one table of a log: fetched, but not yet parsed or checked."""

    table: RawTable
    positions: Mapping[str, int]  # by role, of the table's own columns
    constants: Mapping[str, ConstantColumn]  # by role, the columns that lie outside the table
    columns: dict[str, Column]  # by role, of both kinds
    weights: EventWeights | None
    notes: tuple[str, ...] = ()  # on how the columns got their roles

    @property
    def names(self) -> dict[str, str]:
        """The name of each role's column or folder."""
        names = {role: self.table.names[position] for role, position in self.positions.items()}
        names |= {role: constant.name for role, constant in self.constants.items() if constant.name}
        return {role: names[role] for role in ROLES if role in names}

    def copy(self) -> "LogColumns":
        """The same columns, for `checked_rows` to use up while these stay whole."""
        return self._replace(columns=dict(self.columns))

    def locate(self, row: int, role: str) -> tuple[str, object]:
        """Where a row's cell of a role is, in words, and what it holds."""
        if role in self.constants:
            name, cell = self.constants[role]
            return f"{self.table.subject}, in the folder for {shown(name)}", cell
        return self.table.locate(row, self.positions[role])


def number_texts(log: LogColumns) -> dict[str, NumberTexts]:
    """The distinct texts of a table's counts and times, by role.

    Of counts that are parsed already, the first cells still show the other files how they are written.
    """
    table = log.table
    found = {}
    for role in [role for role in NUMBER_ROLES if role in log.columns]:
        column = log.columns[role]
        if not isinstance(column, Categorical):
            texts = table.first_cells(log.positions[role]) if role == "value" and not table.is_typed else []
        elif role == "value":
            if any(isinstance(cell, timedelta | np.timedelta64) for cell in column.categories):
                check_kind(Kind.DURATION, role, table.describe_column(log.positions[role]))  # says the unit
            texts = list(map(count_text, column.categories))
        else:
            texts = list(map(id_text, column.categories))
        found[role] = NumberTexts(texts, table.subject, log.names[role], table.assume_point)
    return found


def checked_rows(log: LogColumns, parsed: Mapping[str, np.ndarray], drop_invalid: bool) -> Rows:
    """A table's checked rows, given the numbers for its `number_texts`. ``log`` gives up its columns."""
    table = log.table
    names = log.names
    ignored = tuple(name for at, name in enumerate(table.names) if name and at not in log.positions.values())
    rows = Rows(Source(table.origin, table.form, names, ignored, notes=log.notes))
    rows.dropped["note"] = table.n_notes
    # Only `rows` holds on to a column, so that dropping rows frees it.
    for role in [role for role in ROLES if role in log.columns]:
        if role in NUMBER_ROLES:
            rows.arrays[role] = _per_row(log.columns.pop(role), parsed[role])
        elif role != "event":
            rows.ids[role], rows.arrays[role] = as_categorical(log.columns.pop(role)).as_ids()
    extra = _extra_rows(log, rows)
    if "value" not in rows.arrays:
        rows.arrays["value"] = np.ones(len(rows.arrays["user"]), np.float32)
    if log.weights is not None and "event" in log.columns:
        types = as_categorical(log.columns.pop("event"))
        check_and_weigh(rows, types, log.weights, log.locate, drop_invalid, extra)
    else:
        rows.check(log.locate, drop_invalid, extra)
    return rows


def _per_row(column: Column, parsed: np.ndarray) -> np.ndarray:
    """A column of counts or times as numbers, if it is not so already."""
    return column.per_row(parsed, np.nan) if isinstance(column, Categorical) else column


def _extra_rows(log: LogColumns, rows: Rows) -> ExtraRows:
    """The rows that hold no data. Only the table's own columns can show that."""
    own = log.positions
    ids = [IdColumn(log.names[role], rows.ids[role], rows.arrays[role]) for role in ID_ROLES if role in own]
    numbers = {role: rows.arrays[role] for role in NUMBER_ROLES if role in own}
    return extra_rows_of_pairs(log.table, ids, numbers) if ids else {}


class LogReader:
    """Reads any number of tables with one set of options, which it checks first."""

    def __init__(self, options: ReadOptions) -> None:
        self._chosen = options.chosen_columns()
        self._weights = checked_weights(options.event, options.weights)
        self.cell_format = CellFormat(options.decimal, options.date_order)
        self.drop_invalid = options.drop_invalid
        self.n_threads = None if options.n_threads is None else whole(1, 1024)("n_threads", options.n_threads)
        self._layout = options.layout()

    def read(self, cls: type[DatasetT], paths: Paths) -> DatasetT:
        """The log in some files, or in whatever else a source takes."""
        if hasattr(paths, "columns"):
            for name in ("sep", "header", "skip", "quotes", "sheet"):
                if getattr(self._layout, name) != getattr(Layout, name):
                    raise SettingsError(
                        f"{option(name)} applies only to files, and this is a table in memory."
                    )
        with limited_threads(self.n_threads):
            return self._sum(cls, self._joined_rows(files_of(paths) or [paths]), is_brief=False)

    def read_frame(self, cls: type[DatasetT], frame: Frame) -> DatasetT:
        """The log in a table in memory."""
        return self._sum(cls, self._joined_rows([frame]), is_brief=True)

    def read_history(
        self, cls: type[DatasetT], given: object, is_id: Callable[[str], bool] | None
    ) -> DatasetT | None:
        """A log, or a table without users that is one person's history. None if it has no rows."""
        layout = replace(self._layout, is_list=True, is_id=is_id, ids_in_index=("item",))
        with open_tables(given, layout) as tables:
            checked = self._checked([self._fetch_history(table) for table in tables if table.n_rows != 0])
        if not any(len(rows.arrays["item"]) for rows in checked):
            return None
        return self._sum(cls, checked, is_brief=not tables[0].input.is_file)

    def fetch(self, given: object, span: tuple[int, int] | None = None) -> LogColumns:
        """The columns of one file, or of a ``span`` of a Parquet file's rows, as a worker reads them."""
        with limited_threads(self.n_threads), open_table(given, replace(self._layout, span=span)) as table:
            return self._fetch_log(table, table)

    def _joined_rows(self, inputs: Sequence[object]) -> list[Rows]:
        """The checked rows of each table, read as they would be if the tables were one."""
        logs = []
        with ExitStack() as opened:
            heading = None  # the last table that continues no other
            for given in inputs:
                table = opened.enter_context(open_table(given, self._layout))
                if heading is not None and table.continues(heading):
                    table.names = heading.names
                else:
                    heading = table
                logs.append(self._fetch_log(table, heading))
            return self._checked(logs)

    def _fetch_log(self, table: RawTable, heading: RawTable) -> LogColumns:
        """A table's columns, with the roles that they have in ``heading``."""
        matcher = LogMatcher(heading)
        chosen = EndMatcher(heading).with_ends(self._chosen) if self._layout.edges else self._chosen
        positions, folders = match_with_folders(matcher, table, chosen, self._weights)
        return self._fetch(table, positions, folders)._replace(notes=tuple(matcher.notes))

    def _fetch_history(self, table: RawTable) -> LogColumns:
        """A file may be a bare list of items. A frame's columns are named as a log's are."""
        matcher = LogMatcher(table)
        positions = None
        if table.input.is_file and not has_user_folder(table):
            positions = matcher.for_history(self._chosen["time"] is None, self._weights)
        elif not table.input.is_file and "user" not in roles_named(table.names, by_words=True):
            chosen = {**self._chosen, "user": matcher.add_column("user") + 1}
            positions = matcher.for_log(chosen, self._weights)
            del positions["user"]
        if positions is None:
            return self._fetch_log(table, table)._replace(notes=())
        return self._fetch(table, positions, {"user": _ONE_USER})

    def _fetch(
        self, table: RawTable, positions: Mapping[str, int], constants: Mapping[str, ConstantColumn]
    ) -> LogColumns:
        columns = table.columns(positions or {"item": 0})  # if folders hold all, a column counts the rows
        first = next(iter(columns.values()))
        n_rows = len(first.codes if isinstance(first, Categorical) else first)
        columns |= {role: constant.repeated(n_rows, table.is_typed) for role, constant in constants.items()}
        return LogColumns(table, positions, constants, columns, self._weights)

    def _checked(self, logs: Sequence[LogColumns]) -> list[Rows]:
        parsed = parse_together(list(map(number_texts, logs)), self.cell_format)
        return [checked_rows(log, own, self.drop_invalid) for log, own in zip(logs, parsed, strict=True)]

    def _sum(self, cls: type[DatasetT], tables: Sequence[Rows], is_brief: bool) -> DatasetT:
        """Sum the rows, and log how they were read. A brief notice has only what was assumed or left out."""
        data = (sum_edges if self._layout.edges else sum_rows)(cls, tables)
        assert data.source is not None
        is_brief = is_brief and data.source.dropped.keys().isdisjoint(EXTRA_ROW_REASONS)
        for notice in data.source.notes if is_brief else [data.source.describe()]:
            logger.info("%s", notice)
        return data
