"""A Parquet file as a table. Its columns keep their types, which mean what `io.cells` says."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tallyrec.errors import DataError
from tallyrec.io.categorical import Categorical
from tallyrec.io.cells import Kind, check_kind
from tallyrec.io.engine import Relation, connected, path_literal
from tallyrec.io.options import Layout
from tallyrec.io.roles import NUMBER_ROLES
from tallyrec.io.sources.arrow_schema import duration_columns, period_columns
from tallyrec.io.table import KEY_ROWS, SAMPLE_ROWS, Column, Input, RawTable, Row
from tallyrec.io.times import numeric_times

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT")
_EXACT_IN_NUMPY = (*_INTEGERS, "FLOAT", "DOUBLE", "BOOLEAN")
_KINDS = {  # by how a type's name starts; the first that matches counts
    (*_INTEGERS, "FLOAT", "DOUBLE", "DECIMAL"): Kind.NUMBER,
    ("BOOLEAN",): Kind.BOOLEAN,
    ("TIMESTAMP", "DATE"): Kind.MOMENT,
    ("TIME",): Kind.CLOCK,
    ("INTERVAL",): Kind.DURATION,
    ("STRUCT", "MAP", "UNION", "VARIANT"): Kind.NESTED,
}


def parquet_rows(path: Path) -> int | None:
    """The number of rows, if the file is Parquet."""
    input_ = Input(path, Layout(), str(path))
    return ParquetTable(input_).n_rows if ParquetTable.takes(input_) else None


def _read_sql(path: str) -> str:
    return f"read_parquet({path}, hive_partitioning = false)"


def _column_names(tree: Sequence[tuple[str, int | None]]) -> list[str]:
    """The top names of a schema, which lists its tree depth first. DuckDB renames User if it follows user."""
    names = []
    n_inner = 0  # the fields still to come within the last column
    for name, n_children in tree[1:]:
        if n_inner:
            n_inner -= 1
        else:
            names.append(name)
        n_inner += n_children or 0
    return names


class ParquetTable(RawTable):
    """The rows of a Parquet file, or the ``span`` of them that its layout gives."""

    suffixes = (".parquet", ".pq")
    form = "Parquet"
    n_rows: int

    @classmethod
    def takes(cls, input_: Input) -> bool:
        return input_.signature.startswith(b"PAR1")

    def __init__(self, input_: Input) -> None:
        super().__init__(input_)
        with self._connected() as (connection, path):
            schema = connection.execute(f"DESCRIBE SELECT * FROM {_read_sql(path)}").fetchall()
            self.n_rows = connection.execute(f"SELECT count(*) FROM {_read_sql(path)}").fetchall()[0][0]
            query = f"SELECT key::VARCHAR, value FROM parquet_kv_metadata({path})"
            metadata = dict(connection.execute(query).fetchall())
            tree = connection.execute(f"SELECT name, num_children FROM parquet_schema({path})").fetchall()
        try:
            self._ticks_a_second = duration_columns(metadata.get("ARROW:schema"))
            self._periods = period_columns(metadata.get("pandas"))
        except ValueError:
            raise DataError(f"{self.origin} cannot be read as Parquet: its metadata is damaged.") from None
        self._span: tuple[int, int] = input_.layout.span or (0, self.n_rows)
        self.names = _column_names(tree)
        self._types: list[str] = [column[1] for column in schema]
        self.nested_names = [name for at, name in enumerate(self.names) if self._kind(at) is Kind.NESTED]

    @cached_property
    def sample(self) -> Sequence[Row]:
        """The file's first rows as text, whatever the span, so that the columns mean the same in all."""
        cells = ", ".join(
            "''" if self._kind(position) is Kind.NESTED else f"coalesce(#{position + 1}::VARCHAR, '')"
            for position in range(len(self._types))
        )
        with self._connected() as (connection, path):
            return connection.execute(f"SELECT {cells} FROM {_read_sql(path)} LIMIT {SAMPLE_ROWS}").fetchall()

    def rows(self) -> Iterator[Row]:
        return self.select(range(len(self.names)))

    def select(self, positions: Sequence[int]) -> Iterator[Row]:
        """The cells are numbers, lists, dicts, and text for all else."""
        selected = list(map(self._cell_sql, positions))
        in_json = [sql.endswith("JSON") for sql in selected]
        with self._view() as view:
            result = view.connection.execute(f"SELECT {', '.join(selected)} FROM file")
            while rows := result.fetchmany(KEY_ROWS):
                for row in rows:
                    yield [
                        json.loads(cell) if cell and is_json else cell
                        for cell, is_json in zip(row, in_json, strict=True)
                    ]

    def _cell_sql(self, position: int) -> str:
        sql_type = self._types[position]
        if self._kind(position) is Kind.NESTED and not self.input.layout.is_catalogue:
            return f"c{position}::JSON"
        if sql_type.endswith("]"):
            return f"c{position}::VARCHAR[]"
        if self._kind(position) is Kind.NUMBER and sql_type != "FLOAT":
            return f"c{position}"
        return f"c{position}::VARCHAR" + "::DOUBLE" * (sql_type == "FLOAT")

    def columns(self, positions: Mapping[str, int]) -> dict[str, Column]:
        for role, position in positions.items():
            check_kind(self._kind(position), role, self.describe_column(position))
        with self._view() as view:
            return {
                role: self._numbers(view, role, at) if role in NUMBER_ROLES else self._categorical(view, at)
                for role, at in positions.items()
            }

    def is_blank(self, position: int) -> bool:
        """In the whole file, whatever the span."""
        with self._connected() as (connection, path):
            query = (
                f"SELECT 1 FROM {_read_sql(path)} WHERE #{position + 1}::VARCHAR NOT IN ('', 'nan') LIMIT 1"
            )
            return not connection.execute(query).fetchall()

    def locate(self, row: int, position: int) -> tuple[str, object]:
        file_row = self._span[0] + row
        with self._view() as view:
            query = f"SELECT c{position}::VARCHAR FROM file WHERE n = {file_row}"
            cell = view.connection.execute(query).fetchall()[0][0]
        return self._place(f"row {file_row + 1}", position), cell or ""

    def _kind(self, position: int) -> Kind:
        sql_type = self._types[position]
        if sql_type.endswith("]"):
            return Kind.NESTED
        if self.names[position] in self._periods:
            return Kind.PERIOD
        if position in self._ticks_a_second and sql_type in _INTEGERS:
            return Kind.DURATION
        return next((kind for starts, kind in _KINDS.items() if sql_type.startswith(starts)), Kind.OTHER)

    @contextmanager
    def _connected(self) -> Iterator[tuple["DuckDBPyConnection", str]]:
        """A connection, and the file's path in SQL."""
        import duckdb

        try:
            with connected(self.origin) as connection, path_literal(self.input.path) as path:
                yield connection, path
        except duckdb.Error as error:
            raise DataError(
                f"{self.origin} cannot be read as Parquet: {str(error).splitlines()[0]}"
            ) from None

    @contextmanager
    def _view(self) -> Iterator[Relation]:
        """The span as the view ``file``, with the columns c0, c1 and so on, and the row number n."""
        # Renamed at the source, where a column called file_row_number would hide DuckDB's own.
        columns = ", ".join(f"c{position}" for position in range(len(self.names)))
        with self._connected() as (connection, path):
            connection.execute(
                f"CREATE VIEW file AS SELECT {columns}, file_row_number AS n "
                f"FROM {_read_sql(path)} AS t({columns}) "
                f"WHERE file_row_number >= {self._span[0]} AND file_row_number < {self._span[1]}"
            )
            yield Relation(connection, "file", "n", self._span[0])

    def _categorical(self, view: Relation, position: int) -> Categorical:
        """A column as the numbers or bytes that a frame would hold, and otherwise as text."""
        sql_type = self._types[position]
        column = f"c{position}"
        if sql_type in _EXACT_IN_NUMPY:
            return view.categorical(column)
        if sql_type == "BLOB":
            blobs = view.categorical(column)
            return Categorical(list(map(bytes, np.asarray(blobs.categories))), blobs.codes)
        texts = view.categorical(f"{column}::VARCHAR")
        if sql_type.startswith("DECIMAL"):
            return Categorical([Decimal(str(text)) for text in texts.categories], texts.codes)
        return texts

    def _numbers(self, view: Relation, role: str, position: int) -> Column:
        """A column of values or times: as numbers if its type allows, and otherwise as text to parse."""
        kind = self._kind(position)
        column = f"c{position}"
        if kind is Kind.MOMENT:
            in_microseconds = "::TIMESTAMPTZ" if self._types[position] == "TIMESTAMPTZ_NS" else ""
            return view.floats(f"epoch_us({column}{in_microseconds}) / 1e6", np.float64)
        if kind is Kind.DURATION and self._types[position] == "INTERVAL":
            return view.floats(f"epoch({column})", np.float32)
        if kind is Kind.DURATION:
            return view.floats(f"{column} / {self._ticks_a_second[position]}", np.float32)
        if kind is Kind.OTHER:
            return self._categorical(view, position)
        if role == "time":
            return numeric_times(view.floats(f"{column}::DOUBLE", np.float64))
        return view.floats(f"try_cast({column} AS FLOAT)", np.float32)
