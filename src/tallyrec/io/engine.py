"""DuckDB, which does the work on each row of Parquet files."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from tallyrec.errors import LimitError
from tallyrec.io.categorical import Categorical
from tallyrec.numerics.thread_limit import allowed_threads

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# DuckDB needs memory for each thread. Past its limit it works from a temporary folder.
_MAX_THREADS = 16
_MEGABYTES_A_THREAD = 250
_MIN_MEGABYTES = 1000
_BATCH_ROWS = 1 << 21  # rows fetched at a time


def literal(text: str) -> str:
    """Text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


@contextmanager
def path_literal(path: Path) -> Iterator[str]:
    """A path as an SQL string that DuckDB takes as it is, and never for a pattern or an address."""
    path = path.absolute()
    if "\\" not in path.as_posix() and str(path).isprintable():
        yield literal(glob.escape(str(path)))
        return
    # DuckDB takes only UTF-8, and its patterns take a backslash for a slash.
    with TemporaryDirectory(prefix="tallyrec-") as folder:
        link = Path(folder, "link")
        link.symlink_to(path)
        yield literal(str(link))


@contextmanager
def connected(origin: str) -> Iterator["DuckDBPyConnection"]:
    """A private database that downloads no extension and prints nothing. Errors name ``origin``."""
    import duckdb  # slow to import, and most inputs do not need it

    n_threads = min(allowed_threads(), _MAX_THREADS)
    with (
        TemporaryDirectory(prefix="tallyrec-") as folder,
        duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "threads": n_threads,
                "memory_limit": f"{max(_MIN_MEGABYTES, n_threads * _MEGABYTES_A_THREAD)}MB",
                "temp_directory": folder,
            }
        ) as connection,
    ):
        connection.execute("SET GLOBAL TimeZone = 'UTC'")
        connection.execute("SET enable_progress_bar = false")
        try:
            yield connection
        except RuntimeError as error:
            if "interrupted" in str(error):  # which is how DuckDB reports Ctrl-C
                raise KeyboardInterrupt from None
            raise
        except duckdb.OutOfMemoryException as error:
            raise LimitError(
                f"{origin} is too large for the memory or the temporary folder: {error}"
            ) from None


class Relation:
    """A DuckDB table or view whose columns are fetched into NumPy in row order, a batch at a time.

    Its column ``row_number`` numbers the rows from ``first_row``.
    """

    def __init__(
        self, connection: "DuckDBPyConnection", name: str, row_number: str, first_row: int = 0
    ) -> None:
        self.connection = connection
        self._name = name
        self._row_number = f"cells.{row_number}"
        self._first_row = first_row
        self.n_rows: int = connection.execute(f"SELECT count(*) FROM {name}").fetchall()[0][0]

    def _batches(self, length: int) -> Iterator[tuple[int, str]]:
        """Each batch's offset from the first row, and the SQL condition that selects it."""
        for offset in range(0, self.n_rows, length):
            start = self._first_row + offset
            yield offset, f"{self._row_number} >= {start} AND {self._row_number} < {start + length}"

    def floats(self, expression: str, dtype: type) -> np.ndarray:
        """A numeric expression for every row, with NaN for null."""
        result: np.ndarray = np.empty(self.n_rows, dtype)
        for offset, condition in self._batches(_BATCH_ROWS):
            query = (
                f"SELECT coalesce({expression}, 'nan') AS cell FROM {self._name} AS cells WHERE {condition}"
            )
            cells = self.connection.sql(query).fetchnumpy()["cell"]
            result[offset:][: len(cells)] = cells
        return result

    def categorical(self, expression: str) -> Categorical:
        """An expression for every row, of which only the distinct values become Python objects."""
        self.connection.execute(
            "CREATE OR REPLACE TABLE codes AS "
            "SELECT category, (row_number() OVER (ORDER BY category) - 1)::INTEGER AS code "
            f"FROM (SELECT DISTINCT {expression} AS category FROM {self._name}) WHERE category IS NOT NULL"
        )
        codes = np.full(self.n_rows, -1, np.int32)
        # Larger batches, since each join builds its hash table anew. A join keeps no order, so each row
        # brings its number within the batch.
        for offset, condition in self._batches(4 * _BATCH_ROWS):
            batch = self.connection.execute(
                f"SELECT ({self._row_number} - {self._first_row + offset})::INTEGER AS batch_row, code "
                f"FROM {self._name} AS cells JOIN codes ON {expression} = category WHERE {condition}"
            ).fetchnumpy()
            codes[offset:][batch["batch_row"]] = batch["code"]
        found = self.connection.execute("SELECT category FROM codes ORDER BY code").fetchnumpy()
        return Categorical(np.asarray(found["category"]), codes)
