"""How the record of a fit's log bears on a later table: an update, a test set or a history.

A table that has the fit's columns is read with the fit's options. Any other is read as a first log is.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.id_text import id_text
from tallyrec.data.reading import Reading
from tallyrec.errors import DataError, OptionNeededError
from tallyrec.io.categorical import Categorical
from tallyrec.io.cells import count_text
from tallyrec.io.columns.names import GUESSED_ROLES, normalized_name, roles_named
from tallyrec.io.number_texts import NumberTexts, parse_together
from tallyrec.io.numbers import parse_numbers
from tallyrec.io.options import CellFormat, ColumnChoice, Layout, ReadOptions, says_none
from tallyrec.io.partitions import column_names
from tallyrec.io.roles import ID_ROLES, NUMBER_ROLES
from tallyrec.io.sources.registry import open_table
from tallyrec.io.table import SAMPLE_ROWS, RawTable
from tallyrec.io.times import DATE_ORDERS, parse_times
from tallyrec.messages import option, shown

_LAYOUT_OPTIONS = ("sep", "header", "skip", "quotes", "sheet", "encoding")


def kept_options(options: ReadOptions) -> dict[str, str | int | bool]:
    """The options that were given and that a later log needs too."""
    names = (*_LAYOUT_OPTIONS, "decimal", "date_order", "drop_invalid", "literal_ids")
    given = {name: getattr(options, name) for name in names}
    kept = {name: setting for name, setting in given.items() if setting != getattr(ReadOptions, name)}
    chosen = {role: choice for role, choice in options.chosen_columns().items() if choice is not None}
    return kept | {role: "none" if says_none(choice) else str(choice) for role, choice in chosen.items()}


def evident_format(role: str, column: Categorical, parsed: np.ndarray) -> dict[str, str]:
    """The decimal mark or the order of dates that a column's cells show. One day's file may show neither."""
    step = 1 + len(parsed) // SAMPLE_ROWS
    cells = column.categories[::step]
    if role == "value":
        name, texts = "decimal", list(map(count_text, cells))
        readings = {mark: parse_numbers(texts, mark, "").astype(np.float32) for mark in ".,"}
    else:
        name, texts = "date_order", list(map(id_text, cells))
        readings = {order: parse_times(texts, order, "") for order in DATE_ORDERS}
    fitting = [
        key for key, numbers in readings.items() if np.array_equal(numbers, parsed[::step], equal_nan=True)
    ]
    return {name: fitting[0]} if len(fitting) == 1 else {}


def parse_as_earlier(
    files: Sequence[Mapping[str, NumberTexts]], given: CellFormat, earlier: Reading
) -> list[dict[str, np.ndarray]]:
    """`parse_together` with the fit's decimal mark and order of dates, unless the cells show another."""
    kept = {name: str(earlier.options[name]) for name in vars(given).keys() & earlier.options.keys()}
    as_fitted = CellFormat(given.decimal or kept.get("decimal"), given.date_order or kept.get("date_order"))
    parsed = parse_together(files, as_fitted)
    for role in NUMBER_ROLES if as_fitted != given else ():
        if n_faults := _n_unparsed(parsed, role):
            with suppress(OptionNeededError):
                afresh = parse_together([{role: each[role]} if role in each else {} for each in files], given)
                if _n_unparsed(afresh, role) < n_faults:
                    parsed = [old | new for old, new in zip(parsed, afresh, strict=True)]
    return parsed


def _n_unparsed(parsed: Sequence[Mapping[str, np.ndarray]], role: str) -> int:
    return sum(int(np.isnan(each[role]).sum()) for each in parsed if role in each)


@contextmanager
def open_as_earlier(given: object, layout: Layout, earlier: Reading) -> Iterator[RawTable]:
    """A table, with the fit's separator, encoding and the like if those give it the fit's columns."""
    if _has_header(earlier):
        names = [name for role, name in earlier.columns.items() if role in GUESSED_ROLES]
        layout = replace(layout, chosen_names=(*layout.chosen_names, *names))
        if layout.chosen_item is None and "item" in earlier.options:
            layout = replace(layout, chosen_item=earlier.columns.get("item"))
    as_fitted = _fitted_layout(given, layout, earlier)
    with ExitStack() as opened:
        if as_fitted == layout or (isinstance(given, Path) and not given.is_file()):  # a pipe opens once
            yield opened.enter_context(open_table(given, as_fitted))
            return
        tables = []
        errors = []
        for each in (as_fitted, layout):
            try:
                tables.append(opened.enter_context(open_table(given, each)))
            except DataError as error:
                errors.append(error)
        if not tables:
            raise errors[0]
        first, last = tables[0], tables[-1]
        is_plain = not _has_header(earlier) and last.has_header and set(ID_ROLES) <= roles_named(last.names)
        yield first if "item" in _fitted_columns(first, earlier) and not is_plain else last


def _fitted_layout(given: object, layout: Layout, earlier: Reading) -> Layout:
    """The layout with the fit's options where it has none."""
    if not isinstance(given, Path):
        return layout
    kept = {
        name: earlier.options[name]
        for name in _LAYOUT_OPTIONS
        if name in earlier.options and getattr(layout, name) == getattr(Layout, name)
    }
    return Layout(**{**vars(layout), **kept})


def _has_header(earlier: Reading) -> bool:
    return "1" not in (*earlier.ignored, *earlier.columns.values())


def _fitted_columns(table: RawTable, earlier: Reading) -> dict[str, str]:
    """By role, the fit's columns that a table has. Without a header it must have just as many columns."""
    numbers = set(filter(str.isdecimal, [*earlier.columns.values(), *earlier.ignored]))
    if table.has_header != _has_header(earlier) or (not table.has_header and set(table.names) != numbers):
        return {}
    names = set(map(normalized_name, column_names(table)))
    columns = earlier.columns
    return {
        role: columns[role]
        for role in (*GUESSED_ROLES, "basket")
        if role in columns and normalized_name(columns[role]) in names
    }


def choices_as_earlier(
    table: RawTable, chosen: Mapping[str, ColumnChoice], earlier: Reading
) -> dict[str, ColumnChoice]:
    """The caller's choices of columns, and the fit's for the roles and the columns that those leave."""
    numbered = {str(number): name for number, name in enumerate(table.names, 1)}
    taken = {normalized_name(numbered.get(str(choice), str(choice))) for choice in chosen.values() if choice}
    fitted = _fitted_columns(table, earlier)
    kept: dict[str, ColumnChoice] = {
        role: name for role, name in fitted.items() if normalized_name(name) not in taken
    }
    kept |= {role: False for role in (*NUMBER_ROLES, "basket") if earlier.options.get(role) == "none"}
    return {role: kept.get(role) if choice is None else choice for role, choice in chosen.items()}


def guessed_among_ignored(
    table: RawTable, positions: Mapping[str, int], chosen: Mapping[str, ColumnChoice], earlier: Reading
) -> list[str]:
    """The roles that were given by a guess to a column that the fit's log had too, and did not use."""
    ignored = set(map(normalized_name, earlier.ignored)) if table.has_header else set()
    return [
        role
        for role, position in positions.items()
        if role in GUESSED_ROLES
        and chosen.get(role) is None
        and normalized_name(table.names[position]) in ignored
    ]


def refuse_other_columns(log: Dataset, earlier: Reading) -> None:
    """Refuse a log that was read alone, if a guess took a column that the fit passed over."""
    for role in (*ID_ROLES, "value"):
        column = log.reading.columns.get(role, "")
        if role not in log.reading.options and column in earlier.ignored and _has_header(earlier):
            raise other_column_error(log.source.origin if log.source else "The log", role, column, earlier)


def other_column_error(origin: str, role: str, column: str, earlier: Reading) -> OptionNeededError:
    """The error for a log in which a role would go to another column than it did in the model's."""
    fitted = earlier.columns.get(role, "none")
    return OptionNeededError(
        f"{origin} would take its {role}s from {shown(column)}, but the model's log had that column too, and "
        f"was read with {option(role, fitted)}.",
        f"Give it the same columns and options, or confirm the change with {option(role, column)}.",
        [role],
    )
