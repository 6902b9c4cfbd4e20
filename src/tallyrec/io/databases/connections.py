"""Connections to databases, whose errors become ours and never hold a password."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

from tallyrec.errors import DatabaseError, DataError, TallyrecError, needing_extra
from tallyrec.io.databases.address import POSTGRESQL, SQLITE, Address
from tallyrec.io.engine import connected, literal
from tallyrec.messages import listed, option, shown

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection
    from sqlalchemy import Connection, Engine

# So that a server which has vanished gives an error within half a minute.
_POSTGRESQL_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
_BUSY_SECONDS = 60  # that SQLite waits for another connection's lock


class TableName(NamedTuple):
    """A table, in the default schema unless it has one."""

    name: str
    schema: str | None = None

    @classmethod
    def of(cls, text: str, schemas: Sequence[str]) -> "TableName":
        """A dot parts a schema from the name, if there is such a schema."""
        schema, _, name = text.partition(".")
        found = next((each for each in schemas if schema in (each, each.upper(), each.title())), None)
        return cls(name, found) if name and found else cls(text)

    @property
    def mark(self) -> str:
        """What a table that tallyrec wrote carries. A copy under another name has the wrong one."""
        return f"written_by_tallyrec_{sha256(self.name.lower().encode()).hexdigest()[:12]}"

    def quoted(self, quote: Callable[[str], str]) -> str:
        return ".".join(map(quote, filter(None, [self.schema, self.name])))


class Catalog:
    """The tables and views of a database, through SQLAlchemy."""

    def __init__(self, connection: "Connection") -> None:
        from sqlalchemy import inspect

        self.inspector = inspect(connection)
        self._dialect = connection.dialect

    def quote(self, name: str) -> str:
        """A name as SQL that is sent without parameters has it."""
        quoted: str = self._dialect.identifier_preparer.quote_identifier(name)
        return quoted.replace("%%", "%") if "format" in self._dialect.paramstyle else quoted

    def schemas(self) -> list[str]:
        return self.inspector.get_schema_names()

    def names(self, schema: str | None = None) -> list[str]:
        names = self.inspector.get_table_names(schema) + self.inspector.get_view_names(schema)
        if self._dialect.name == POSTGRESQL:
            names += self.inspector.get_materialized_view_names(
                schema
            ) + self.inspector.get_foreign_table_names(schema)  # type: ignore[attr-defined]
        return sorted(names)

    def is_ours(self, table: TableName) -> bool:
        """Whether tallyrec wrote a table. The mark is a constraint's name, which goes when the table does."""
        try:
            return any(each["name"] == table.mark for each in self.inspector.get_check_constraints(*table))
        except NotImplementedError:
            return False


class DuckCatalog:
    """The same for a DuckDB file, where the mark is the table's comment."""

    def __init__(self, connection: "DuckDBPyConnection") -> None:
        self._rows: list[tuple[str, str, str | None]] = connection.execute(
            "SELECT table_schema, table_name, table_comment FROM information_schema.tables "
            "WHERE table_catalog = current_database()"
        ).fetchall()
        self._schemas: list[tuple[str]] = connection.execute(
            "SELECT schema_name FROM information_schema.schemata WHERE catalog_name = current_database()"
        ).fetchall()

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def schemas(self) -> list[str]:
        return [schema for (schema,) in self._schemas]

    def names(self, schema: str | None = None) -> list[str]:
        return sorted(name for own, name, _ in self._rows if own == (schema or "main"))

    def is_ours(self, table: TableName) -> bool:
        return (table.schema or "main", table.name, table.mark) in self._rows


def existing(catalog: Catalog | DuckCatalog, text: str) -> tuple[TableName, bool]:
    """The table that a name means, exactly or else in another letter case, and whether it exists."""
    table = TableName(text) if text in catalog.names() else TableName.of(text, catalog.schemas())
    names = catalog.names(table.schema)
    alike = (
        [table.name]
        if table.name in names
        else [each for each in names if each.lower() == table.name.lower()]
    )
    return (table._replace(name=alike[0]), True) if alike else (table, False)


def selection(
    address: Address, catalog: Catalog | DuckCatalog, table: str | None, query: str | None
) -> tuple[str, str]:
    """The SQL that gives the chosen rows, and what messages call them. A lone table needs no naming."""
    if query is not None:
        return query, f"The query of {address.shown}"
    if table is None:
        names = catalog.names()
        names = (
            [name for name in names if not catalog.is_ours(TableName(name))]
            if 1 < len(names) <= 20
            else names
        )
        if len(names) != 1:
            raise DataError(
                f"{address.shown} has {f'the tables {listed(names, 30)}' if names else 'no table'}.",
                f"End the address in ?table=NAME. For the log itself, {option('table')} or "
                f"{option('query')} will do too.",
            )
        (table,) = names
    found, exists = existing(catalog, table)
    if not exists:
        names = catalog.names(found.schema)
        raise DataError(f"{address.shown} has no table {shown(table)}. It has {listed(names, 30) or 'none'}.")
    return f"SELECT * FROM {found.quoted(catalog.quote)}", f"The table {shown(found.name)} of {address.shown}"


@contextmanager
def reporting(address: Address, verb: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn errors of these kinds into one that says what could not be done, such as "read"."""
    try:
        yield
    except TallyrecError:
        raise
    except kinds as error:
        reason = " ".join(str(getattr(error, "orig", None) or error).strip().split("\n")[0].split())
        for secret in address.secrets:
            reason = reason.replace(secret, "***")
        raise DatabaseError(f"Cannot {verb} {address.shown}: {reason.rstrip('.')}.") from None


def new_engine(address: Address, is_read_only: bool, is_pooled: bool = False) -> "Engine":
    """An engine that keeps connections only if it ``is_pooled``. SQLite's begins no transaction itself."""
    from sqlalchemy import NullPool, QueuePool, create_engine, make_url
    from sqlalchemy.exc import ArgumentError

    pool = QueuePool if is_pooled else NullPool

    if address.kind == SQLITE:
        assert address.path is not None
        uri = f"{address.path.absolute().as_uri()}?mode={'ro' if is_read_only else 'rwc'}"

        def connect() -> sqlite3.Connection:
            return sqlite3.connect(
                uri, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )

        return create_engine("sqlite://", creator=connect, poolclass=pool)
    try:
        url = make_url(address.url)
    except (ArgumentError, ValueError):
        raise DatabaseError(
            f"That is no valid address of a {address.kind} database.",
            f"Write it as {address.kind}://USER:PASSWORD@HOST:PORT/DATABASE.",
        ) from None
    if address.kind == POSTGRESQL:
        with needing_extra("postgres", "PostgreSQL"):
            url = url.update_query_dict(_POSTGRESQL_DEFAULTS | dict(url.query))
            return create_engine(url, poolclass=pool, pool_pre_ping=is_pooled)
    try:
        return create_engine(url, poolclass=pool)
    except (ArgumentError, ImportError) as error:
        raise DatabaseError(
            f"{address.shown} needs a driver for SQLAlchemy that is not installed: {error}."
        ) from None


@contextmanager
def sql_connection(address: Address, is_read_only: bool) -> Iterator["Connection"]:
    """A connection through SQLAlchemy. Whatever is not committed within the block is rolled back."""
    from sqlalchemy.exc import SQLAlchemyError

    _require_file(address, is_read_only)
    engine = new_engine(address, is_read_only)
    kinds = SQLAlchemyError, engine.dialect.loaded_dbapi.Error, UnicodeError
    with reporting(address, "read" if is_read_only else "write to", *kinds), engine.connect() as connection:
        yield connection


@contextmanager
def duckdb_connection(address: Address, is_read_only: bool) -> Iterator["DuckDBPyConnection"]:
    """A connection whose default database is a DuckDB file."""
    import duckdb

    _require_file(address, is_read_only)
    assert address.path is not None
    with (
        reporting(address, "read" if is_read_only else "write to", duckdb.Error),
        connected(address.shown) as connection,
    ):
        options = "TYPE duckdb" + ", READ_ONLY" * is_read_only
        connection.execute(f"ATTACH {literal(str(address.path.absolute()))} AS given ({options}); USE given")
        yield connection


def _require_file(address: Address, is_read_only: bool) -> None:
    if is_read_only and address.path is not None and not address.path.exists():
        raise DataError(f"There is no file {address.path}.")
