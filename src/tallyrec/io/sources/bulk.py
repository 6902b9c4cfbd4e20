"""The fast path through a large delimited file.

It has no rules of its own. It serves only a file whose fields are beyond doubt, and any other goes line by
line through `DelimitedTable`, which either makes sense of it or names the fault. It converts only numbers
and times of the plainest spelling, and leaves a column with any other as text.
"""

import re
from collections.abc import Mapping, Sequence

import duckdb
import numpy as np

from tallyrec.io.categorical import Categorical
from tallyrec.io.engine import Relation, connected, literal, path_literal
from tallyrec.io.numbers import looks_like_number, needs_point
from tallyrec.io.roles import ID_ROLES
from tallyrec.io.sources.hashed_ids import hashed_ids
from tallyrec.io.sources.quote_guard import count_separators
from tallyrec.io.sources.text_table import TextTable
from tallyrec.io.table import Column
from tallyrec.io.text import UNPACKING_ERRORS, unpacked
from tallyrec.io.times import numeric_times

_NUMBER_TYPES = {"value": np.float32, "time": np.float64}
_WHOLE = " *[0-9]+"
_DECIMAL = _WHOLE + r"(\.[0-9]+)?([eE][+-]?[0-9][0-9]?)?"
_DATE = "[12][0-9]{3}-[0-9]{2}-[0-9]{2}"
_CLOCK = "[T ]([01][0-9]|2[0-3]):[0-5][0-9]"
_SECONDS = r":[0-5][0-9](\.[0-9]{1,9})?"
_ZONE = "(Z| UTC|[+-](0[0-9]|1[0-4])(:?[0-5][0-9])?)"
_YEAR_1000 = -3.061e10  # seconds. Below it lie short years, and the mark of an unusual cell


def bulk_columns(table: TextTable, sep: str, positions: Mapping[str, int]) -> dict[str, Column] | None:
    """The column at each role's position, or None if the file has to be read line by line."""
    if not _suits_duckdb(table, sep) or positions.keys().isdisjoint(ID_ROLES):
        return None
    width = len(table.names)
    try:
        with unpacked(table.input.path) as path:
            n_separators = count_separators(path, sep, width, table.input.layout.quotes)
            if n_separators is None:
                return None
            with connected(table.origin) as connection, path_literal(path) as path_sql:
                columns, n_rows = _fetch(connection, _read_csv_sql(path_sql, table, sep), table, positions)
    except (duckdb.Error, *UNPACKING_ERRORS):
        return None
    return columns if n_separators == (n_rows + table.has_header) * (width - 1) else None


def _suits_duckdb(table: TextTable, sep: str) -> bool:
    """Whether the file is UTF-8, has several columns and no titles, and is not aligned with spaces."""
    encoding = (table.input.layout.encoding or "utf-8").lower()
    return (
        table.first_line == 1
        and len(table.names) > 1
        and sep != " "
        and sep.isascii()
        and re.fullmatch(r"utf[-_]?8([-_]sig)?", encoding) is not None
    )


def _fetch(
    connection: duckdb.DuckDBPyConnection, source: str, table: TextTable, positions: Mapping[str, int]
) -> tuple[dict[str, Column], int]:
    """Parse the file into a table of id hashes and numbers. Returns its columns and its number of rows.

    Other labels are kept as text, and so are ids whose hashes collide, and numbers with any unusual cell.
    """
    names = {role: f"c{position}" for role, position in positions.items()}
    distinct = hashed_ids(connection, source, {role: names[role] for role in ID_ROLES if role in names})
    hashed = {role: ids for role, ids in distinct.items() if not ids.has_collision}
    expressions = {name: f"hash({name})" if role in hashed else name for role, name in names.items()}
    for role in _NUMBER_TYPES.keys() & names.keys():
        name = names[role]
        number = _parsing_sql(role, name, table.first_cells(positions[role]), table.input.layout.decimal)
        # An unusual cell is marked as -inf.
        expressions[name] = f"CASE WHEN {name} NOT NULL THEN coalesce({number}, '-inf') END"
    parsed = Relation.create(connection, "parsed", source, expressions)

    columns: dict[str, Column] = {}
    for role, name in names.items():
        if role in hashed:
            columns[role] = Categorical(hashed[role].ids, parsed.array(name, np.int32, hashed[role].codes))
        elif role not in _NUMBER_TYPES:
            columns[role] = parsed.categorical(name)
        elif ((numbers := parsed.floats(name, _NUMBER_TYPES[role])) < _YEAR_1000).any():
            texts = Relation.create(connection, f"{role}_texts", source, {name: name})
            columns[role] = texts.categorical(name)
        elif role == "time" and _starts_with_number(table.first_cells(positions[role])):
            columns[role] = numeric_times(numbers)
        else:
            columns[role] = numbers
    return columns, parsed.n_rows


def _parsing_sql(role: str, column: str, first_cells: Sequence[str], decimal: str | None) -> str:
    """A count or a time where it is spelled plainly and as the first cells are, and otherwise null."""
    if role == "value":
        has_point = any(map(needs_point, first_cells)) if decimal is None else decimal == "."
        return _number_sql(column, _DECIMAL if has_point else _WHOLE) + "::FLOAT"
    if _starts_with_number(first_cells):
        return _number_sql(column, _DECIMAL)
    return _iso_time_sql(column, first_cells[0] if first_cells else "")


def _starts_with_number(cells: Sequence[str]) -> bool:
    return any(map(looks_like_number, cells[:1]))


def _read_csv_sql(path: str, table: TextTable, sep: str) -> str:
    """The file as text columns c0, c1 and so on. The sniffer is off: it drops rows and merges 007 with 7."""
    types = ", ".join(f"'c{position}': 'VARCHAR'" for position in range(len(table.names)))
    quote = literal("" if table.input.layout.quotes is False else '"')
    return (
        f"read_csv({path}, columns = {{{types}}}, delim = {literal(sep)}, "
        f"quote = {quote}, escape = {quote}, header = {table.has_header}, compression = 'none', "
        "auto_detect = false, strict_mode = true, hive_partitioning = false)"
    )


def _matches_sql(column: str, pattern: str) -> str:
    """Whether the whole cell fits the pattern. Groups that capture would slow the match."""
    return f"regexp_matches({column}, '^{pattern.replace('(', '(?:')}$')"


def _number_sql(column: str, pattern: str) -> str:
    """The number where it is one digit or fits ``pattern``, and otherwise null. A bare cast takes 12_34."""
    is_plain = f"strlen({column}) = 1 OR {_matches_sql(column, pattern)}"
    return f"(CASE WHEN {is_plain} THEN try_cast({column} AS DOUBLE) END)"


def _iso_time_sql(column: str, example: str) -> str:
    """The time where it is plain ISO 8601, and otherwise null. A bare cast guesses at zones such as BST."""
    in_utc = _matches_sql(column, f"{_DATE}({_CLOCK}({_SECONDS}Z?)?)?")
    with_zone = _matches_sql(column, _DATE + _CLOCK + _SECONDS + _ZONE)
    any_plain = (
        f"CASE WHEN {in_utc} THEN epoch_us(try_cast({column} AS TIMESTAMP)) "
        f"WHEN {with_zone} THEN epoch_us(try_cast({column} AS TIMESTAMPTZ)) END"
    )
    usual = re.fullmatch(_DATE + r"([T ])\d\d:\d\d:\d\d(Z?)", example)
    if usual is None:
        return f"{any_plain} / 1e6"
    exact = f"try_strptime({column}, '%Y-%m-%d{usual[1]}%H:%M:%S{usual[2]}')"  # twice as quick as a pattern
    return (
        f"coalesce(CASE WHEN strlen({column}) = {len(example)} THEN epoch_us({exact}) END, {any_plain}) / 1e6"
    )
