"""A saved sparse matrix, from SciPy's ``save_npz`` or in Matrix Market's format."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping

import numpy as np

from tallyrec.errors import DataError, LimitError
from tallyrec.io.categorical import Categorical
from tallyrec.io.cells import as_float32
from tallyrec.io.table import Column, Input, RawTable, Row


class MatrixTable(RawTable):
    """A row for each entry. The matrix's row and column numbers from 0 are the ids, as in `from_matrix`."""

    @classmethod
    def takes(cls, input_: Input) -> bool:
        return _is_npz(input_) or input_.first_line.lower().startswith("%%matrixmarket")

    def __init__(self, input_: Input) -> None:
        super().__init__(input_)
        if input_.layout.is_catalogue:
            raise DataError(f"{self.origin} is a matrix.", "Item features need a table with a column of ids.")
        format_name = "a SciPy sparse matrix" if _is_npz(input_) else "Matrix Market"
        self.form = f"{format_name}, with rows and columns numbered from 0"
        self.names = ["user", "item", "count"]
        try:
            self._arrays = _entries(input_)
        except (ValueError, KeyError, EOFError, OverflowError, zipfile.BadZipFile, zlib.error) as error:
            raise DataError(
                f"{self.origin} cannot be read as {format_name}: {str(error).rstrip('.')}.",
                "Write it with scipy.sparse.save_npz or scipy.io.mmwrite.",
            ) from None
        except MemoryError:
            raise LimitError(f"{self.origin} declares more entries than the memory holds.") from None

    def rows(self) -> Iterator[Row]:
        return zip(*self._arrays, strict=True)

    def columns(self, positions: Mapping[str, int]) -> dict[str, Column]:
        return {
            role: as_float32(self._arrays[at]) if role == "value" else Categorical.of_array(self._arrays[at])
            for role, at in positions.items()
        }

    def locate(self, row: int, position: int) -> tuple[str, object]:
        users, items, _ = self._arrays
        return self._place(f"entry ({users[row]}, {items[row]})", position), self._arrays[position][row]


def _is_npz(input_: Input) -> bool:
    """Whether a file is a ZIP archive of NumPy's. A workbook is a ZIP archive too."""
    if not input_.signature.startswith(b"PK\x03\x04"):
        return False
    try:
        with zipfile.ZipFile(input_.path) as archive:
            return any(name.endswith(".npy") for name in archive.namelist())
    except zipfile.BadZipFile:
        return False


def _entries(input_: Input) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each entry's row, column and value."""
    from scipy import io, sparse  # slow to import

    matrix = sparse.load_npz(input_.path) if _is_npz(input_) else io.mmread(input_.path)
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # converting trusts the indices
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError("it does not hold real numbers, users by items")
    entries = sparse.coo_array(matrix)
    return entries.row, entries.col, entries.data
