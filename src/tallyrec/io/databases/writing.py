"""A result as a table of a database, written in one transaction."""

import json
import os
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from tallyrec.data.table import Table, plain_cells
from tallyrec.errors import DatabaseError, SettingsError
from tallyrec.io.databases.address import DUCKDB, POSTGRESQL, SQLITE, Address
from tallyrec.io.databases.connections import (
    Catalog,
    DuckCatalog,
    TableName,
    duckdb_connection,
    existing,
    sql_connection,
)
from tallyrec.messages import option, shown

if TYPE_CHECKING:
    import sqlalchemy

_BATCH_ROWS = 20_000
_MAX_NAME_BYTES = 63  # PostgreSQL cuts a longer name in silence
_TYPES = {"b": "BOOLEAN", "i": "BIGINT", "u": "BIGINT", "f": "DOUBLE", "M": "TIMESTAMP"}  # by NumPy's kind
_TEXT = "TEXT"


def write_table(
    table: Table | Iterable[Table], database: str | os.PathLike[str], to_table: str, *, replace: bool = False
) -> int:
    """Write a result to a database in one transaction, so that readers see the old rows or all the new.

    Parameters
    ----------
    table
        A result, or several with the same columns, which are written as they come.
    database
        A SQLAlchemy URL, or a SQLite or DuckDB file. A new file's name ends in .db, .sqlite or .duckdb.
    to_table
        The table's name, or ``schema.name``. If tallyrec wrote it before with the same columns, only its rows
        are replaced, and so its indexes, grants and views stay.
    replace
        Also replace a table that tallyrec did not write.

    Returns
    -------
    int
        The number of rows written.

    Examples
    --------
    >>> tallyrec.write_table(model.recommend(n=2), "shop.db", "recommendations")
    12
    """
    address = _address(database, to_table)
    blocks = iter([table] if hasattr(table, "columns") else table)
    first = next(blocks, None)
    if not isinstance(first, Table):
        raise SettingsError(f"write_table takes a tallyrec.Table, or several, not {type(first).__name__}.")
    types = {name: _type_of(first[name]) for name in first.columns}
    batches = _batches(chain([first], blocks), types)  # type: ignore[arg-type]
    return (_write_duckdb if address.kind == DUCKDB else _write_sql)(
        address, to_table, replace, types, batches
    )


def check_table(database: str | os.PathLike[str], to_table: str, replace: bool) -> None:
    """Refuse, before any work is done, a database out of reach or a table that may not be replaced."""
    address = _address(database, to_table)
    if address.path is not None and not address.path.exists():
        return
    if address.kind == DUCKDB:
        with duckdb_connection(address, True) as duck:
            _target(address, DuckCatalog(duck), to_table, replace)
    else:
        with sql_connection(address, False) as connection:
            _target(address, Catalog(connection), to_table, replace)


def _address(database: str | os.PathLike[str], name: str) -> Address:
    if not isinstance(database, str | os.PathLike):
        raise SettingsError(f"Give the database as text or a path, not as {type(database).__name__}.")
    address = Address.to_write(database)
    if address is None:
        raise SettingsError(
            f"{shown(database)} is no database. Give a URL such as postgresql://host/shop, or a SQLite or "
            "DuckDB file."
        )
    if address.table or address.query:
        raise SettingsError(f"Name the table to write with {option('to_table')}, and not in the address.")
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise SettingsError(f"{option('to_table')} must be a table's name, not {shown(name)}.")
    return address


def _target(
    address: Address, catalog: Catalog | DuckCatalog, name: str, replace: bool
) -> tuple[TableName, bool]:
    """The table to write, and whether it exists. Someone else's is refused."""
    table, exists = existing(catalog, name)
    if "." in table.name and not exists:
        raise DatabaseError(f"{address.shown} has no schema {shown(table.name.partition('.')[0])}.")
    if len(table.name.encode()) > _MAX_NAME_BYTES:
        raise SettingsError(f"A table's name has at most {_MAX_NAME_BYTES} bytes, unlike {shown(name)}.")
    if exists and not (replace or catalog.is_ours(table)):
        raise DatabaseError(
            f"{address.shown} has a table {shown(table.name)} that tallyrec did not write.",
            f"Choose another name, or have it dropped with {option('replace', True)}.",
        )
    return table, exists


def _type_of(column: np.ndarray) -> str:
    return _TEXT if column.dtype == np.uint64 else _TYPES.get(column.dtype.kind, _TEXT)


def _batches(blocks: Iterable[Table], types: dict[str, str]) -> Iterator[Table]:
    for block in blocks:
        if block.columns != list(types):
            raise SettingsError("The tables to write differ in their columns.")
        yield from (block[first : first + _BATCH_ROWS] for first in range(0, len(block), _BATCH_ROWS))


def _cells(batch: Table, types: dict[str, str]) -> list[list[object]]:
    """Each column's Python values. NaN becomes NULL."""
    return [
        [
            None if cell is None or cell != cell else str(cell) if kind == _TEXT else cell
            for cell in plain_cells(batch[name])
        ]
        for name, kind in types.items()
    ]


def _write_sql(
    address: Address, name: str, replace: bool, types: dict[str, str], batches: Iterable[Table]
) -> int:
    with sql_connection(address, False) as connection:
        _wait_for_other_writers(connection, name)
        catalog = Catalog(connection)
        target, exists = _target(address, catalog, name, replace)
        table = _declared(target, types)
        if exists and catalog.is_ours(target) and _has_columns(catalog, table):
            connection.execute(table.delete())
        else:
            if exists and address.kind not in (SQLITE, POSTGRESQL, "mssql"):
                raise DatabaseError(
                    f"{address.shown} cannot replace the columns of {shown(name)} within a transaction.",
                    "Drop the table first, or choose another name.",
                )
            if exists:
                table.drop(connection)
            table.create(connection)
        n_rows = 0
        for batch in batches:
            _insert(connection, table, target.quoted(catalog.quote), zip(*_cells(batch, types), strict=True))
            n_rows += len(batch)
        connection.commit()
    return n_rows


def _wait_for_other_writers(connection: "sqlalchemy.Connection", name: str) -> None:
    """Begin the transaction. Two that overlapped would each delete only the old rows, and leave both sets."""
    from sqlalchemy import func, select

    if connection.dialect.name == SQLITE:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    elif connection.dialect.name == POSTGRESQL:
        key = TableName(name.rpartition(".")[2]).mark
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(key))))


def _declared(target: TableName, types: dict[str, str]) -> "sqlalchemy.Table":
    import sqlalchemy as sql

    kinds = {
        "BOOLEAN": sql.Boolean,
        "BIGINT": sql.BigInteger,
        "DOUBLE": sql.Double,
        "TIMESTAMP": sql.DateTime,
    }
    columns: list[sql.Column[object]] = [
        sql.Column(name, kinds.get(kind, sql.Text), quote=True) for name, kind in types.items()
    ]
    mark = sql.CheckConstraint("1 = 1", name=target.mark)
    return sql.Table(target.name, sql.MetaData(), *columns, mark, schema=target.schema, quote=True)


def _has_columns(catalog: Catalog, table: "sqlalchemy.Table") -> bool:
    """Whether the stored table has just these columns, in this order."""
    stored = {each["name"]: each["type"] for each in catalog.inspector.get_columns(table.name, table.schema)}
    return list(stored) == table.columns.keys() and all(
        stored[each.name].python_type is each.type.python_type for each in table.columns
    )


def _insert(
    connection: "sqlalchemy.Connection",
    table: "sqlalchemy.Table",
    quoted: str,
    rows: Iterable[tuple[object, ...]],
) -> None:
    """PostgreSQL takes the rows by COPY, and any other database as bound values."""
    names = table.columns.keys()
    if connection.dialect.name != POSTGRESQL:
        connection.execute(table.insert(), [dict(zip(names, row, strict=True)) for row in rows])
        return
    driver = connection.connection.driver_connection
    assert driver is not None
    with driver.cursor() as cursor, cursor.copy(f"COPY {quoted} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def _write_duckdb(
    address: Address, name: str, replace: bool, types: dict[str, str], batches: Iterable[Table]
) -> int:
    with duckdb_connection(address, False) as connection:
        connection.begin()
        catalog = DuckCatalog(connection)
        target, _ = _target(address, catalog, name, replace)
        quoted = target.quoted(catalog.quote)
        columns = ", ".join(f"{catalog.quote(column)} {kind}" for column, kind in types.items())
        connection.execute(
            f"CREATE OR REPLACE TABLE {quoted} ({columns}); COMMENT ON TABLE {quoted} IS '{target.mark}'"
        )
        n_rows = 0
        for batch in batches:
            lists = ", ".join(f"unnest(from_json(?, '[\"{kind}\"]'))" for kind in types.values())
            texts = [json.dumps(cells, default=str) for cells in _cells(batch, types)]
            connection.execute(f"INSERT INTO {quoted} SELECT {lists}", texts)
            n_rows += len(batch)
        connection.commit()
    return n_rows
