"""What callers may pass as a table or a matrix, without importing the libraries that make them."""

import os
from typing import Protocol, TypeAlias, runtime_checkable


class Frame(Protocol):
    """A pandas, Polars or Arrow table."""

    @property
    def columns(self) -> object: ...


TableLike: TypeAlias = str | os.PathLike[str] | Frame
"""A file, a folder, a pattern, or a table in memory."""


@runtime_checkable
class SparseMatrix(Protocol):
    """A SciPy sparse matrix or array."""

    def tocoo(self) -> object: ...
