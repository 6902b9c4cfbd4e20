"""From tables to a log, in four steps: fetch the columns, parse their numbers, check the rows, and sum them.

A cluster runs the same steps on its workers, each on a file or on a part of one.
"""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallyrec.data.dataset import Dataset, DatasetT
from tallyrec.data.reading import Reading
from tallyrec.data.source import Source
from tallyrec.data.values import ValueKind, kind_named
from tallyrec.errors import DataError, SettingsError
from tallyrec.io import later_logs
from tallyrec.io.categorical import Categorical
from tallyrec.io.columns.edges import EndMatcher
from tallyrec.io.columns.logs import LogMatcher
from tallyrec.io.columns.names import roles_named
from tallyrec.io.event_types import checked_weights
from tallyrec.io.log_columns import LogColumns, checked_rows, number_texts
from tallyrec.io.options import CellFormat, Layout, ReadOptions, says_none
from tallyrec.io.partitions import ConstantColumn, has_user_folder, match_with_folders
from tallyrec.io.roles import ID_ROLES, NEWCOMER, ROLES
from tallyrec.io.row_rules import EXTRA_ROW_REASONS
from tallyrec.io.rows import GUEST, RETURNED, Rows
from tallyrec.io.sources.paths import Paths
from tallyrec.io.sources.registry import files_of
from tallyrec.io.summing import sum_edges, sum_rows
from tallyrec.io.table import RawTable
from tallyrec.io.types import Frame
from tallyrec.io.undoing import is_of_loans, marking_columns, type_column
from tallyrec.messages import option
from tallyrec.numerics.thread_limit import limited_threads
from tallyrec.settings import flag, whole

logger = logging.getLogger(__name__)

_ONE_USER = ConstantColumn("", NEWCOMER)  # of a history that names none
_NOTED_REASONS = (*EXTRA_ROW_REASONS, GUEST, RETURNED)  # for which a frame gets a notice too


class _Match(NamedTuple):
    """The columns of a table that have a role."""

    positions: Mapping[str, int]
    constants: Mapping[str, ConstantColumn]  # the columns that lie outside the table
    notes: tuple[str, ...] = ()  # on how the columns got their roles
    is_history: bool = False


class LogReader:
    """Reads any number of tables with one set of options, which it checks first.

    For more of some ``known`` data, its columns and options serve where none are given. A reader
    ``of_money`` takes no blank value for 1.
    """

    def __init__(self, options: ReadOptions, known: Dataset | None = None, of_money: bool = False) -> None:
        self._known = known
        self._of_money = of_money
        self._earlier = Reading() if known is None else known.reading
        if known is not None and known.users.has("0"):
            self._earlier = replace(known.reading, zero_is_guest=False)
        self._chosen = options.chosen_columns()
        if self._earlier.options.get("event") == "none" and options.event is None and options.weights is None:
            self._chosen["event"] = False
        self._weights = checked_weights(self._chosen["event"], options.weights)
        if self._earlier.weights and not says_none(self._chosen["event"]):
            self._weights = self._earlier.weights.overlaid(self._weights or {})
        self._kind = options.stated_kind()
        self._kept_options = later_logs.kept_options(options)
        self.cell_format = CellFormat(options.decimal, options.date_order)
        self.drop_invalid = options.drop_invalid or "drop_invalid" in self._earlier.options
        self._literal_ids = bool(
            flag("literal_ids", options.literal_ids) or "literal_ids" in self._earlier.options
        )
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
        self, cls: type[DatasetT], given: object, is_id: Callable[[str], bool] | None, now: float | None
    ) -> DatasetT | None:
        """A log, or a table without users that is one person's history. None if no event stands."""
        layout = replace(self._layout, is_list=True, is_id=is_id, ids_in_index=("item",))
        files: Sequence[object] = files_of(given) if isinstance(given, str | os.PathLike) else []
        with ExitStack() as opened:
            tables = [opened.enter_context(self._open(each, layout)) for each in files or [given]]
            checked = self._checked([self._fetch_history(table) for table in tables if table.n_rows != 0])
        if not any(len(rows.arrays["item"]) or rows.source.fault for rows in checked):
            return None
        for fault, _ in filter(None, (rows.source.fault for rows in checked)):
            advice = " A stranger's rows take any id that the model lacks." if "user id" in fault else ""
            raise DataError(fault, f"Correct it.{advice}")
        if len(files) == 1 and (only := checked[0]).source.columns.keys() == {"item"}:
            only.arrays["time"] = np.arange(len(only.arrays["item"]), dtype=float)
            only.source = replace(only.source, is_list=True)
        for rows in checked if now is not None else ():
            if "event" in rows.arrays:  # only timed events keep their types
                rows.arrays.setdefault("time", np.full(len(rows.arrays["item"]), now))
        history = self._sum(cls, checked, is_brief=not files)
        return history if history.n_pairs else None

    def fetch(self, given: object, span: tuple[int, int] | None = None) -> LogColumns:
        """The columns of one file, or of a ``span`` of a Parquet file's rows, as a worker reads them."""
        with limited_threads(self.n_threads), self._open(given, replace(self._layout, span=span)) as table:
            return self._fetch(table, self._match(table, table))

    def roles(self, given: object) -> set[str]:
        """The roles that have a column in one file, of which only the first rows are read."""
        with self._open(given, self._layout) as table:
            match = self._match(table, table)
        return {*match.positions, *match.constants}

    def _open(self, given: object, layout: Layout) -> AbstractContextManager[RawTable]:
        return later_logs.open_as_earlier(given, layout, self._earlier)

    def _joined_rows(self, inputs: Sequence[object]) -> list[Rows]:
        """The checked rows of each table, read as they would be if the tables were one."""
        logs = []
        with ExitStack() as opened:
            heading = None  # the last table that neither continues nor repeats the header of another
            for given in inputs:
                table = opened.enter_context(self._open(given, self._layout))
                if heading is not None and table.continues(heading):
                    table.names = heading.names
                elif heading is None or not table.has_header or table.names != heading.names:
                    heading = table
                logs.append(self._fetch(table, self._match(table, heading), heading))
            return self._checked(logs)

    def _match(self, table: RawTable, heading: RawTable) -> _Match:
        """The roles that a log's columns have in ``heading``."""
        matcher = LogMatcher(heading)
        chosen = later_logs.choices_as_earlier(heading, self._chosen, self._earlier)
        if self._layout.edges:
            chosen = dict(EndMatcher(heading).with_ends(chosen))
        positions, folders = match_with_folders(matcher, table, chosen, self._weights)
        for role in later_logs.guessed_among_ignored(heading, positions, chosen, self._earlier):
            column = heading.names[positions.pop(role)]
            if role in ID_ROLES:
                raise later_logs.other_column_error(table.subject, role, column, self._earlier)
        if self._weights is None:
            matcher.notes += matcher.advice_on_types(type_column(heading, positions.values()))
        return _Match(positions, folders, tuple(matcher.notes))

    def _fetch_history(self, table: RawTable) -> LogColumns:
        """A file may be a bare list of items. Other columns are named as a log's are. Nobody is a guest."""
        matcher = LogMatcher(table)
        chosen = later_logs.choices_as_earlier(table, self._chosen, self._earlier)
        positions = None
        is_of_several = chosen["user"] is not None or has_user_folder(table)
        if not is_of_several and table.input.is_file and chosen["item"] is None:
            positions = matcher.for_history(chosen["time"] is None, self._weights)
            if positions and says_none(chosen["value"]):
                positions.pop("value", None)
        elif not is_of_several and "user" not in roles_named(table.names, by_words=True):
            positions = matcher.for_log({**chosen, "user": matcher.add_column("user") + 1}, self._weights)
            del positions["user"]
        if positions is None:
            return self._fetch(table, self._match(table, table)._replace(notes=(), is_history=True))
        return self._fetch(table, _Match(positions, {"user": _ONE_USER}, is_history=True))

    def _fetch(self, table: RawTable, match: _Match, heading: RawTable | None = None) -> LogColumns:
        """The columns that have a role, and any others that tell which rows undo."""
        positions = dict(match.positions)
        if not says_none(self._chosen["event"]):
            heading = heading or table
            is_unnamed = self._weights is None and "event" not in positions
            if is_unnamed and (types := type_column(heading, positions.values())) is not None:
                positions["event"] = types
            positions |= {f"mark{at}": at for at in marking_columns(heading, positions.values())}
        users_are_baskets = "basket" in positions and positions["basket"] == positions.get("user")
        fetched = {role: at for role, at in positions.items() if role != "basket" or not users_are_baskets}
        columns = table.columns(fetched or {"item": 0})  # if folders hold all, a column counts the rows
        if users_are_baskets:
            columns["basket"] = columns["user"]
        first = next(iter(columns.values()))
        n_rows = len(first.codes if isinstance(first, Categorical) else first)
        columns |= {role: each.repeated(n_rows, table.is_typed) for role, each in match.constants.items()}
        return LogColumns(
            table,
            self._source(table, match, positions.get("event")),
            positions,
            match.constants,
            columns,
            self._weights,
            literal_ids=self._literal_ids or match.is_history,
            is_graph=self._layout.edges,
            is_of_loans=is_of_loans(heading or table),
            is_of_money=self._of_money,
            known_items=None if self._known is None else self._known.items,
        )

    def _source(self, table: RawTable, match: _Match, types: int | None) -> Source:
        """What is known of a table before its rows are read. ``types`` is the place of its event types."""
        names = {role: table.names[position] for role, position in match.positions.items()}
        names |= {role: constant.name for role, constant in match.constants.items() if constant.name}
        used = {*match.positions.values(), types}
        return Source(
            table.origin,
            table.form,
            columns={role: names[role] for role in ROLES if role in names},
            ignored=tuple(name for at, name in enumerate(table.names) if name and at not in used),
            notes=match.notes,
            options=self._kept_options,
            value_kind=self._value_kind(names),
            zero_is_guest=self._earlier.zero_is_guest,
        )

    def _value_kind(self, names: Mapping[str, str]) -> ValueKind:
        """What the values measure: as the caller says, as in the earlier log, or as their name says."""
        if "value" not in names or self._layout.edges:
            return ValueKind.COUNT
        named = kind_named(names["value"])
        kind = named if self._known is None else self._earlier.value_kind
        is_other_column = names["value"] != self._earlier.columns.get("value")
        if kind is ValueKind.RATING and is_other_column and named is not ValueKind.UNSTATED:
            kind = named
        kind = self._kind or kind
        is_weighted = "event" in names and self._weights is not None
        return ValueKind.COUNT if kind is ValueKind.RATING and is_weighted else kind

    def _checked(self, logs: Sequence[LogColumns]) -> list[Rows]:
        parsed = later_logs.parse_as_earlier(list(map(number_texts, logs)), self.cell_format, self._earlier)
        return [checked_rows(log, own, self.drop_invalid) for log, own in zip(logs, parsed, strict=True)]

    def _sum(self, cls: type[DatasetT], tables: Sequence[Rows], is_brief: bool) -> DatasetT:
        """Sum the rows, and log how they were read. A brief notice has only what was assumed or left out."""
        is_update = self._known is not None
        data = sum_edges(cls, tables) if self._layout.edges else sum_rows(cls, tables, is_update=is_update)
        assert data.source is not None
        is_brief = is_brief and data.source.dropped.keys().isdisjoint(_NOTED_REASONS)
        for notice in data.source.notes if is_brief else [data.source.describe()]:
            logger.info("%s", notice)
        return data
