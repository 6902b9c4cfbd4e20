"""The rows of a database. They are streamed once into a temporary file, which later passes read.

So the query runs once, all passes see one state of the database, and no transaction stays open.
"""

import pickle
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tallyrec.errors import DataError, needing_extra
from tallyrec.io.databases.address import DUCKDB, POSTGRESQL, Address, is_database_text
from tallyrec.io.databases.connections import (
    Catalog,
    DuckCatalog,
    duckdb_connection,
    reporting,
    selection,
    sql_connection,
)
from tallyrec.io.engine import connected
from tallyrec.io.sources.parquet import ParquetTable
from tallyrec.io.table import KEY_ROWS, Input, RawTable, Row

if TYPE_CHECKING:
    from psycopg import Column

_FORMS = {"sqlite": "SQLite", POSTGRESQL: "PostgreSQL", DUCKDB: "DuckDB", "mysql": "MySQL"}
_PLAIN_TYPES = {"bool", "int2", "int4", "int8", "float4", "float8", "text", "varchar", "bytea", "interval"}
_PLAIN_TYPES |= {"date", "time", "timestamp", "timestamptz"}  # of PostgreSQL, which Arrow has too


class SqlTable(RawTable):
    """The rows of any database that SQLAlchemy reaches."""

    n_rows: int

    @classmethod
    def takes(cls, input_: Input) -> bool:
        return _address(input_) is not None

    def __init__(self, input_: Input) -> None:
        super().__init__(input_)
        address, self._path = _opened(self, input_)
        self.n_rows = self._n_batches = 0
        chosen = address.rows_chosen(input_.layout.table, input_.layout.query)
        with sql_connection(address, True) as connection, self._path.open("wb") as file:
            sql, self._subject = selection(address, Catalog(connection), *chosen)
            streaming = connection.execution_options(yield_per=KEY_ROWS, no_parameters=True)
            result = streaming.exec_driver_sql(sql)
            if not result.returns_rows:
                raise DataError(f"{self._subject} is no SELECT.")
            self.names = list(result.keys())
            for batch in result.partitions(KEY_ROWS):
                pickle.dump(list(map(tuple, batch)), file)
                self.n_rows += len(batch)
                self._n_batches += 1
        self.origin = _within_sentence(self._subject)

    @property
    def subject(self) -> str:
        return self._subject

    def rows(self) -> Iterator[Row]:
        with self._path.open("rb") as file:
            for _ in range(self._n_batches):
                yield from pickle.load(file)


class ColumnarTable(ParquetTable):
    """The rows of PostgreSQL or of a DuckDB file. They reach a Parquet file as whole columns."""

    suffixes = ()  # type: ignore[assignment]

    @classmethod
    def takes(cls, input_: Input) -> bool:
        address = _address(input_)
        return address is not None and address.kind in (POSTGRESQL, DUCKDB)

    def __init__(self, input_: Input) -> None:
        address, path = _opened(self, input_)
        chosen = address.rows_chosen(input_.layout.table, input_.layout.query)
        fetch = _fetch_duckdb if address.kind == DUCKDB else _fetch_postgresql
        self._subject, names = fetch(address, *chosen, path)
        super().__init__(Input(path, input_.layout, _within_sentence(self._subject)))
        self.nested_names = [names[self.names.index(name)] for name in self.nested_names]
        self.names = names

    @property
    def subject(self) -> str:
        return self._subject


def _address(input_: Input) -> Address | None:
    """Text that is a plain path is left to become a file first, as for any other source."""
    return Address.of(input_.given) if input_.is_file or is_database_text(input_.given) else None


def _opened(table: RawTable, input_: Input) -> tuple[Address, Path]:
    """The input's database, and a private file that goes when the ``table`` does."""
    address = Address.of(input_.given)
    assert address is not None
    table.form = f"{_FORMS.get(address.kind, address.kind)} rows"
    folder = tempfile.mkdtemp(prefix="tallyrec-")
    weakref.finalize(table, shutil.rmtree, folder, ignore_errors=True)
    return address, Path(folder, "rows")


def _within_sentence(subject: str) -> str:
    return subject[0].lower() + subject[1:]


def _fetch_duckdb(
    address: Address, table: str | None, query: str | None, path: Path
) -> tuple[str, list[str]]:
    """Write the rows to ``path``. Returns what to call them, and their columns' names."""
    with duckdb_connection(address, True) as connection:
        sql, subject = selection(address, DuckCatalog(connection), table, query)
        rows = connection.sql(f"SELECT * FROM ({sql}\n)")
        cells = [
            f"#{at + 1}{'::VARCHAR' * ('HUGEINT' in str(kind))} AS c{at}"
            for at, kind in enumerate(rows.types)
        ]
        rows.project(", ".join(cells)).write_parquet(str(path), compression="uncompressed")
        return subject, rows.columns


def _fetch_postgresql(
    address: Address, table: str | None, query: str | None, path: Path
) -> tuple[str, list[str]]:
    """The same by PostgreSQL's binary COPY, which ADBC turns into Arrow's columns."""
    import duckdb

    with needing_extra("postgres", "PostgreSQL"):
        import adbc_driver_manager as adbc
        import adbc_driver_postgresql
        from psycopg.conninfo import make_conninfo

    with sql_connection(address, True) as connection:
        sql, subject = selection(address, Catalog(connection), table, query)
        driver = connection.connection.driver_connection
        assert driver is not None
        columns = driver.execute(f"SELECT * FROM ({sql}\n) AS chosen LIMIT 0").description
        settings = make_conninfo(
            driver.info.dsn, password=driver.info.password or None, client_encoding="utf8"
        )
    cells = ", ".join(f"c{at}{_cast(column)} AS c{at}" for at, column in enumerate(columns))
    aliases = ", ".join(f"c{at}" for at in range(len(columns)))
    with (
        reporting(address, "read", adbc.Error, duckdb.Error),
        adbc_driver_postgresql.connect(settings) as database,
        adbc.AdbcConnection(database) as link,
        adbc.AdbcStatement(link) as statement,
        connected(address.shown) as engine,
    ):
        statement.set_sql_query("BEGIN READ ONLY")
        statement.execute_update()
        statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(2**21)})
        statement.set_sql_query(f"SELECT {cells} FROM ({sql}\n) AS chosen({aliases})")
        engine.from_arrow(statement.execute_query()[0]).write_parquet(str(path), compression="uncompressed")
    return subject, [column.name for column in columns]


def _cast(column: "Column") -> str:
    """The SQL that makes text of a type that Arrow lacks, such as a UUID or an enum."""
    from psycopg.postgres import types

    known = types.get(column.type_code)
    if known is not None and column.type_code == known.array_oid:
        return "::text[]"
    if known is not None and known.name in _PLAIN_TYPES:
        return ""
    return "::numeric::text" if known is not None and known.name == "money" else "::text"
