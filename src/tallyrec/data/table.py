"""The small table that results come back in."""

import html
import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, overload

import numpy as np
from numpy.typing import ArrayLike

from tallyrec.errors import TallyrecError

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

_MAX_ROWS_SHOWN = 40
_ROWS_SHOWN_AT_EACH_END = 10  # of a longer table
# Control codes, line separators, and the marks that reorder text on the screen.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    """A value as one line of text that cannot act on a terminal."""
    if isinstance(value, float | np.floating):
        return f"{value:.6g}"
    return _UNPRINTABLE.sub(lambda code: code[0].encode("unicode_escape").decode(), str(value))


class Table:
    """Named columns of equal length: the form in which recommendations and other results come back.

    ``table["item"]`` is a NumPy array, ``len(table)`` counts rows, and ``"name" in table`` asks for a column.
    Iteration gives each row as a dict, as does ``table[0]``, and a slice or a mask gives a smaller table.
    Tables are equal if their columns are. A table prints aligned, and as HTML in a notebook. It is accepted
    wherever a data frame is. To sort or join, convert it to one.

    Parameters
    ----------
    columns
        Each column's name and its cells.

    Examples
    --------
    >>> table = tallyrec.Table({"item": ["tea", "cups"], "rank": [1, 2]})
    >>> table
    item  rank
    tea      1
    cups     2
    (2 rows)
    >>> table["rank"]
    array([1, 2])
    >>> [str(row["item"]) for row in table[table["rank"] > 1]]
    ['cups']
    >>> model.recommend("ana").columns
    ['user', 'item', 'rank', 'score']
    """

    def __init__(self, columns: Mapping[str, ArrayLike]) -> None:
        self._columns = {name: np.asarray(column) for name, column in columns.items()}
        lengths = {name: len(column) for name, column in self._columns.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The columns differ in length: {lengths}")

    @property
    def columns(self) -> list[str]:
        """The names of the columns, in order."""
        return list(self._columns)

    def keys(self) -> list[str]:
        """The names of the columns, so that ``dict(table)`` maps each to its array.

        Examples
        --------
        >>> dict(tallyrec.Table({"rank": [1, 2]}))
        {'rank': array([1, 2])}
        """
        return self.columns

    @overload
    def __getitem__(self, key: str) -> np.ndarray: ...
    @overload
    def __getitem__(self, key: int) -> dict[str, object]: ...
    @overload
    def __getitem__(self, key: slice | np.ndarray | list[str]) -> "Table": ...

    def __getitem__(self, key: object) -> "np.ndarray | dict[str, object] | Table":
        if isinstance(key, int | np.integer):
            row = range(len(self))[key]
            return {name: column[row] for name, column in self._columns.items()}
        if isinstance(key, list) and key and all(isinstance(name, str) for name in key):
            return Table({name: self[name] for name in key})
        if isinstance(key, slice | np.ndarray | list):
            return Table({name: column[key] for name, column in self._columns.items()})
        if not isinstance(key, str) or key not in self:
            raise KeyError(f"The table has no column {key!r}; its columns are {', '.join(self._columns)}")
        return self._columns[key]

    def __iter__(self) -> Iterator[dict[str, object]]:
        for cells in zip(*self._columns.values(), strict=True):
            yield dict(zip(self._columns, cells, strict=True))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Table):
            return NotImplemented
        if self.columns != other.columns or len(self) != len(other):
            return False
        return all(_have_same_cells(self[name], other[name]) for name in self._columns)

    def __hash__(self) -> int:
        return hash((*self._columns, len(self)))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Arrow's protocol, through which ``pyarrow.table`` and ``polars.DataFrame`` take a table."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._columns

    def __len__(self) -> int:
        return len(next(iter(self._columns.values()), ()))

    def __repr__(self) -> str:
        lines = [self._shown_names(), *self._shown_rows()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        pads = [str.rjust if column.dtype.kind in "iuf" else str.ljust for column in self._columns.values()]
        text = [
            "  ".join(pad(cell, width) for cell, pad, width in zip(line, pads, widths, strict=True)).rstrip()
            for line in lines
        ]
        return "\n".join([*text, self._footer()])

    def _repr_html_(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        head = row("th", self._shown_names())
        body = "".join(row("td", cells) for cells in self._shown_rows())
        # The classes keep a notebook from typesetting "Ke$ha ... A$AP" as mathematics.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<thead>{head}</thead><tbody>{body}</tbody></table><p>{self._footer()}</p>"
        )

    def to_pandas(self) -> "pandas.DataFrame":
        """A copy as a pandas data frame. The package pandas must be installed.

        Examples
        --------
        >>> model.recommend("ana", n=2).to_pandas().shape
        (2, 4)
        """
        return optional_package("pandas", "to_pandas").DataFrame(self._portable_columns())

    def to_polars(self) -> "polars.DataFrame":
        """A copy as a Polars data frame. The package polars must be installed.

        Examples
        --------
        >>> model.recommend("ana", n=2).to_polars().shape
        (2, 4)
        """
        return optional_package("polars", "to_polars").DataFrame(self._typed_columns())

    def to_arrow(self) -> "pyarrow.Table":
        """A copy as a PyArrow table. The package pyarrow must be installed.

        Examples
        --------
        >>> model.recommend("ana", n=2).to_arrow().shape
        (2, 4)
        """
        return optional_package("pyarrow", "to_arrow").table(self._typed_columns())

    def _portable_columns(self) -> dict[str, np.ndarray | list[object]]:
        """Text goes as lists, from which every frame library infers its own string type."""
        return {
            name: column.tolist() if column.dtype.kind in "OT" else column.copy()
            for name, column in self._columns.items()
        }

    def _typed_columns(self) -> dict[str, np.ndarray | list[object]]:
        """`_portable_columns` for libraries in which a column has one type."""
        return {
            name: _of_one_type(cells) if isinstance(cells, list) else cells
            for name, cells in self._portable_columns().items()
        }

    def _shown_names(self) -> list[str]:
        return [printable(name) for name in self._columns]

    def _shown_rows(self) -> list[list[str]]:
        """The cells to print: every row, or the two ends of a long table."""

        def cells(rows: range) -> list[list[str]]:
            return [[printable(column[row]) for column in self._columns.values()] for row in rows]

        rows = range(len(self))
        if len(rows) <= _MAX_ROWS_SHOWN:
            return cells(rows)
        head = cells(rows[:_ROWS_SHOWN_AT_EACH_END])
        tail = cells(rows[-_ROWS_SHOWN_AT_EACH_END:])
        return [*head, ["..."] * len(self._columns), *tail]

    def _footer(self) -> str:
        return "(1 row)" if len(self) == 1 else f"({len(self):,} rows)"


def _of_one_type(cells: list[object]) -> list[object]:
    """The cells as text if any is text, as when integer ids stand above ``(prior)``."""
    types = set(map(type, cells)) - {type(None)}
    if str in types and len(types) > 1:
        return [None if cell is None else str(cell) for cell in cells]
    return cells


def _have_same_cells(left: np.ndarray, right: np.ndarray) -> bool:
    """Whether two columns of one length agree. A gap, which is unequal to itself, agrees with a gap."""
    return bool(((left == right) | ((left != left) & (right != right))).all())


def optional_package(package: str, method: str) -> ModuleType:
    """Import the optional package that a method needs, or say how to install it."""
    try:
        return import_module(package)
    except ImportError as error:
        raise TallyrecError(f"{method}() needs {package}. Install it with: pip install {package}") from error


def plain_cells(column: np.ndarray) -> list[object]:
    """Python values, with None for NaN.

    A float32 goes by its shortest spelling, or 0.1 would be written 0.10000000149.
    """
    if column.dtype == np.float32:
        column = column.astype(str).astype(float)
    if column.dtype.kind == "f" and np.isnan(column).any():
        return [None if cell != cell else cell for cell in column.tolist()]
    return (column.astype("datetime64[us]") if column.dtype.kind == "M" else column).tolist()
