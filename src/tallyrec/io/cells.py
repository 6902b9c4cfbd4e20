"""What each type of cell means as an id, a count and a time, for Parquet files, frames and workbooks.

A source says of which `Kind` a column is, and `check_kind` refuses the roles that make no sense for it. Cells
that are Python objects, perhaps of mixed types, become text and are parsed as a text file's are.
"""

import logging
import math
from datetime import timedelta
from decimal import Decimal
from enum import Enum
from typing import SupportsFloat, cast

import numpy as np

from tallyrec.data.id_text import id_text
from tallyrec.errors import DataError, OptionNeededError
from tallyrec.io.categorical import nested_cells_error
from tallyrec.io.roles import ROLES
from tallyrec.messages import option

logger = logging.getLogger(__name__)


class Kind(Enum):
    """A column's type, with what messages call its cells."""

    NUMBER = "numbers"
    BOOLEAN = "true and false"
    MOMENT = "dates"
    CLOCK = "times of day without a date"
    DURATION = "durations"
    PERIOD = "pandas periods"  # which Parquet holds as bare numbers
    NESTED = "lists or records"
    OTHER = "text"  # also bytes, UUIDs and mixed types, which are taken cell by cell


_REFUSED = {
    "id": (Kind.DURATION,),
    "value": (Kind.MOMENT, Kind.CLOCK),
    "time": (Kind.BOOLEAN, Kind.CLOCK, Kind.DURATION),
}


def check_kind(kind: Kind, role: str, where: str) -> None:
    """Refuse a column that cannot play its role, and say in what unit durations count."""
    if kind is Kind.NESTED:
        raise nested_cells_error(where)
    if kind is Kind.PERIOD:
        raise DataError(f"{where} holds {kind.value}.", "Convert them with .dt.to_timestamp() before saving.")
    if role in ROLES and kind in _REFUSED.get(role, _REFUSED["id"]):
        noun = {"value": "counts", "time": "times"}.get(role, "ids")
        remedy = f"Choose another column with {option(role)}"
        if noun != "ids":
            remedy += f", or read none with {option(role, 'none')}"
        raise OptionNeededError(f"{where} holds {kind.value}, which cannot be {noun}.", f"{remedy}.", [role])
    if kind is Kind.DURATION and role == "value":
        logger.info("%s holds durations, which count in seconds.", where)


def count_text(cell: object) -> str:
    """A cell as the text of a count. A number reads the same with either decimal mark: 1.234 is 1234e-3."""
    if isinstance(cell, str | bytes):
        return id_text(cell)
    count = _typed_count(cell)
    if not math.isfinite(count):
        return ""
    is_negative, digits, exponent = Decimal(repr(count)).as_tuple()
    return f"{'-' * is_negative}{''.join(map(str, digits))}e{exponent}"


def _typed_count(cell: object) -> float:
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, np.timedelta64):
        return float(cell / np.timedelta64(1, "s"))
    if isinstance(cell, np.datetime64 | complex):
        return math.nan
    try:
        return float(cast(SupportsFloat, cell))
    except (TypeError, ValueError, OverflowError):
        return math.nan


def array_cells(array: np.ndarray) -> list[object]:
    """An array's cells. Floats and dates stay NumPy's, since Python's would gain digits or be numbers."""
    return list(array) if array.dtype.kind in "Mf" else array.tolist()


def as_float32(values: np.ndarray) -> np.ndarray:
    """Counts as they are stored. One that overflows becomes infinite, for `Rows.check` to refuse."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
