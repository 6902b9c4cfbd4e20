"""The columns of one table of a log, and the steps that turn them into checked rows."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from tallyrec.data.event_rows import BASKET, run_firsts, run_starts
from tallyrec.data.event_weights import EventWeights
from tallyrec.data.id_text import id_text
from tallyrec.data.source import Source
from tallyrec.data.values import UNRATED, ValueKind, held_ratings
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError, OptionNeededError
from tallyrec.io.categorical import Categorical, as_categorical
from tallyrec.io.cells import Kind, check_kind, count_text
from tallyrec.io.event_types import add_types, count_looks, weigh, weightless_rows
from tallyrec.io.later_logs import evident_format
from tallyrec.io.missing_ids import MISSING_MARKS
from tallyrec.io.number_texts import NumberTexts
from tallyrec.io.partitions import ConstantColumn
from tallyrec.io.roles import ID_ROLES, NUMBER_ROLES, ROLES
from tallyrec.io.row_rules import ExtraRows, IdColumn, extra_rows_of_pairs
from tallyrec.io.rows import GUEST, RETURNED, Rows
from tallyrec.io.table import Column, RawTable
from tallyrec.io.times import event_times
from tallyrec.io.undoing import Mark, is_about_lines, is_order_status, marks_of
from tallyrec.messages import listed, option, shown

_SMALL_TIME = 20_000  # seconds. Larger numbers are read as dates, or may well be seconds since a start
_MAX_UNDONE = 0.75  # of a first log's rows
_FEW_ROWS = 20
_MAX_SHARED = 0.1  # of the baskets' ids, past which they are taken to start again for each user or day


class LogColumns(NamedTuple):
    """The columns of one table of a log: fetched, but not yet parsed or checked."""

    table: RawTable
    source: Source  # without its counts of rows
    positions: Mapping[str, int]  # of the table's own columns, by role. Marking columns have other keys
    constants: Mapping[str, ConstantColumn]  # by role, the columns that lie outside the table
    columns: dict[str, Column]  # of both kinds
    weights: EventWeights | None
    literal_ids: bool  # whether no id stands for a guest or for an empty cell
    is_graph: bool
    is_of_loans: bool  # where bringing an item back cancels nothing
    is_of_money: bool  # whether the values are prices, of which a blank one is unknown
    known_items: Vocabulary | None  # those of the model that the log is for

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
        found[role] = NumberTexts(texts, table.subject, log.source.columns[role], table.assume_point)
    return found


def checked_rows(log: LogColumns, parsed: Mapping[str, np.ndarray], drop_invalid: bool) -> Rows:
    """A table's checked rows, given the numbers for its `number_texts`. ``log`` gives up its columns."""
    are_ratings = log.source.value_kind is ValueKind.RATING and "value" in log.columns
    is_unrated = _blank_rows(log.columns["value"]) if are_ratings else None
    has_blank_ones = (
        "event" in log.columns and "value" in log.columns and not log.is_of_money
    )  # as views have
    is_one = _blank_rows(log.columns["value"]) if has_blank_ones else None
    rows = _parsed_rows(log, parsed)
    skipped = _extra_rows(log, rows)
    if is_one is not None:
        rows.arrays["value"] = np.where(is_one, np.float32(1), rows.arrays["value"])
    first_lines = _complete_orders(rows) if BASKET in rows.arrays else None
    if rows.has_guests:
        _refuse_grouped_report(log, rows, skipped)
        skipped[GUEST] = rows.guest_rows()
    for role in () if log.literal_ids else ID_ROLES:
        rows.clear_unusable(role, log.known_items)
    if is_unrated is not None:
        rows.arrays["value"] = np.where(is_unrated, UNRATED, held_ratings(rows.arrays["value"]))
    if "value" not in rows.arrays:
        rows.arrays["value"] = np.ones(len(rows.arrays["user"]), np.float32)
    if "event" in log.columns:
        types = as_categorical(log.columns.pop("event"))
        add_types(rows, types, log.weights)
        if log.source.value_kind is ValueKind.QUANTITY:
            count_looks(rows)
        if log.weights is not None:
            skipped["zero weight"] = weightless_rows(rows, types, log.weights, log.locate, skipped)
        del types
    _add_marks(log, rows, first_lines)
    if rows.has_guests and not are_ratings:
        others = [mask for reason, mask in skipped.items() if reason != GUEST]
        rows.guests = rows.of_baskets(skipped[GUEST] & ~np.any(others, axis=0))
    for guests in rows.guests:
        guests.check(log.locate, True, {})
        _undo(log, guests, are_ratings)
    rows.check(log.locate, drop_invalid, skipped, has_returns=not log.is_graph)
    if rows.arrays.keys() & {"event", "mark"}:
        _undo(log, rows, are_ratings)
    return rows


def _parsed_rows(log: LogColumns, parsed: Mapping[str, np.ndarray]) -> Rows:
    """The ids and the numbers. Only the result holds on to a column, so that dropping rows frees it."""
    rows = Rows(log.source, has_guests=not (log.literal_ids or log.is_graph))
    rows.dropped["note"] = log.table.n_notes
    for role in [role for role in ROLES if role in log.columns and role != "event"]:
        column = log.columns.pop(role)
        if role not in NUMBER_ROLES:
            rows.ids[role], rows.arrays[role] = as_categorical(column).as_ids()
        elif isinstance(column, Categorical):
            rows.arrays[role] = column.per_row(parsed[role], np.nan)
            options = {**evident_format(role, column, parsed[role]), **rows.source.options}
            rows.source = replace(rows.source, options=options)
        else:
            rows.arrays[role] = column
    if "time" in rows.arrays:
        rows.arrays["time"] = event_times(rows.arrays["time"], log.source.columns["time"])
        if 0 < np.fmax.reduce(rows.arrays["time"], initial=0) < _SMALL_TIME:
            note = "The times are small numbers, taken for seconds. If they are days, call their column day."
            rows.source = replace(rows.source, notes=(*rows.source.notes, note))
    return rows


def _blank_rows(column: Column) -> np.ndarray:
    """Mark the cells that are empty, or that say so."""
    if not isinstance(column, Categorical):
        return np.asarray(np.isnan(column))
    is_blank = [id_text(cell) in ("", *MISSING_MARKS) for cell in column.categories]
    return column.per_row(np.array(is_blank, bool), True)


def _complete_orders(rows: Rows) -> np.ndarray:
    """Give the lines of an order or a session its user and its time, where they have none.

    Returns each row's first line. Where an id serves several users, an order is a run of lines.
    """
    rows.clear_unusable(BASKET, None)
    baskets, users = rows.arrays[BASKET], rows.arrays["user"]
    users = np.where(rows.guest_rows(), np.int32(-1), users) if rows.has_guests else users
    first_lines = run_firsts(run_starts(baskets) | (baskets < 0) | ((users >= 0) & run_starts(users)))
    is_shared = _shared_baskets(baskets, users, len(rows.ids[BASKET]))
    if not is_shared.all():
        firsts = np.full(len(is_shared), len(baskets))
        np.minimum.at(firsts, baskets, first_lines)
        first_lines = np.where(is_shared[baskets], first_lines, firsts[baskets])
    if users.min(initial=0) < 0:
        owners = _of_orders(np.maximum, users, first_lines)
        rows.arrays["user"] = np.where(owners < 0, rows.arrays["user"], owners)
    if "time" in rows.arrays and np.isnan(times := rows.arrays["time"]).any():
        rows.arrays["time"] = np.where(np.isnan(times), _of_orders(np.fmin, times, first_lines), times)
    rows.fill_blanks(BASKET)
    return first_lines


def _shared_baskets(baskets: np.ndarray, users: np.ndarray, n_baskets: int) -> np.ndarray:
    """Mark the ids of several users, and the blank in the last place. If they are many, all ids may be."""
    baskets, users = baskets[users >= 0], users[users >= 0]
    owners = np.full(n_baskets + 1, -1, np.int32)
    owners[baskets] = users
    is_shared = np.zeros(n_baskets + 1, bool)
    is_shared[baskets[owners[baskets] != users]] = is_shared[-1] = True
    return is_shared | (np.count_nonzero(is_shared[:-1]) > _MAX_SHARED * np.count_nonzero(owners[:-1] >= 0))


def _of_orders(choose: np.ufunc, cells: np.ndarray, first_lines: np.ndarray) -> np.ndarray:
    """For each row, the cell that ``choose`` prefers among those of its order."""
    chosen = cells.copy()
    choose.at(chosen, first_lines, cells)
    return np.asarray(chosen[first_lines])


def _refuse_grouped_report(log: LogColumns, rows: Rows, extra: ExtraRows) -> None:
    """Refuse a table that names each user once, above blanks. Those rows are theirs, and no guests'."""
    if BASKET in rows.arrays or log.known_items is not None or rows.arrays["user"].min(initial=0) >= 0:
        return
    users = rows.arrays["user"][~np.any([np.zeros(len(rows.arrays["user"]), bool), *extra.values()], axis=0)]
    named = users[users >= 0]
    if 1 < len(named) < len(users) / 2 and users[0] >= 0 and len(np.unique(named)) == len(named):
        raise DataError(
            f"{log.table.subject} names each user once, above rows without one, as merged cells and grouped "
            "reports do.",
            "Fill in the user on every row. If those rows are guests', write guest there.",
        )


def _add_marks(log: LogColumns, rows: Rows, first_lines: np.ndarray | None) -> None:
    """Give the rows the highest `Mark` of their statuses and flags, if any row has one.

    Shopify leaves an order's cells blank after its first line, so the other lines take that one's marks.
    Without baskets, an order is the lines of one user and time.
    """
    keys = [key for key in log.columns if key not in ROLES]
    columns = {log.table.names[log.positions[key]]: as_categorical(log.columns.pop(key)) for key in keys}
    status = next(filter(is_order_status, columns), None)
    if first_lines is None and status is not None and "time" in rows.arrays:
        is_first = run_starts(rows.arrays["user"], rows.arrays["time"]) | ~_blank_rows(columns[status])
        first_lines = run_firsts(is_first)
    if first_lines is not None and status is not None:
        has_status = _of_orders(np.maximum, ~_blank_rows(columns[status]), first_lines)
        if 2 * np.count_nonzero(has_status) < len(has_status):  # only exceptions are marked, line by line
            first_lines = None
    for name, column in columns.items():
        marks = marks_of(name, column, rows.arrays["value"], log.is_of_loans)
        if not marks.any():
            continue
        if status is not None and first_lines is not None and not is_about_lines(name):
            marks = np.where(_blank_rows(column), _of_orders(np.maximum, marks, first_lines), marks)
        if log.known_items is None and np.count_nonzero(marks) > max(_MAX_UNDONE * len(marks), _FEW_ROWS):
            raise OptionNeededError(
                f"{log.table.subject}: {shown(name)} marks {np.mean(marks > 0):.0%} of the rows as returned "
                "or cancelled, which is unlikely.",
                f"If they are loans that came back, count them with {option('event', 'none')}.",
                ["event"],
            )
        rows.arrays["mark"] = np.maximum(marks, rows.arrays.get("mark", marks))
        _note(rows, name, f"{shown(name)} marks returns or cancelled orders")


def _undo(log: LogColumns, rows: Rows, are_ratings: bool) -> None:
    """Weigh the checked rows, and turn those that undo others into returns. A rating stands regardless."""
    if log.is_of_loans and log.weights is None and "event" in rows.arrays:
        is_back = np.array(["return" in name for name in rows.ids["event"].texts()])[rows.arrays["event"]]
        rows.dropped[RETURNED] += int(is_back.sum())
        rows.keep(~is_back)
    marks = rows.arrays.pop("mark", np.zeros(len(rows.arrays["user"]), np.int8))
    if "event" in rows.arrays:
        undoes = weigh(rows, log.weights)
        marks[undoes] = Mark.RETURN
        if undoes.any() and log.weights is None:
            types = listed(rows.ids["event"].take(rows.arrays["event"][undoes]).ids.tolist(), 4)
            name = log.table.names[log.positions["event"]]
            _note(rows, name, f"In {shown(name)}, earlier events are undone by {types}")
    if are_ratings:
        marks[rows.arrays["value"] != UNRATED] = Mark.NONE
    rows.undo(marks == Mark.RETURN, marks == Mark.VOID)


def _note(rows: Rows, column: str, finding: str) -> None:
    """Say what a column without a role did."""
    note = f"{finding}; {option('event', 'none')} counts every row."
    ignored = tuple(name for name in rows.source.ignored if name != column)
    rows.source = replace(rows.source, ignored=ignored, notes=(*rows.source.notes, note))


def _extra_rows(log: LogColumns, rows: Rows) -> ExtraRows:
    """The rows that hold no data. Only the table's own columns can show that."""
    own = log.positions
    ids = [
        IdColumn(log.source.columns[role], rows.ids[role], rows.arrays[role])
        for role in ID_ROLES
        if role in own
    ]
    numbers = {role: rows.arrays[role] for role in NUMBER_ROLES if role in own}
    return extra_rows_of_pairs(log.table, ids, numbers) if ids else {}
