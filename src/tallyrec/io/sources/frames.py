"""A pandas, Polars or Arrow table, through Narwhals. That is slow to import, so only a frame imports it."""

from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from tallyrec.data.id_text import id_text
from tallyrec.errors import DataError
from tallyrec.io.categorical import Categorical
from tallyrec.io.cells import Kind, as_float32
from tallyrec.io.columns.names import roles_named
from tallyrec.io.sources.in_memory import InMemoryTable
from tallyrec.io.table import SAMPLE_ROWS, Column, Input
from tallyrec.io.times import numeric_times

if TYPE_CHECKING:
    import narwhals
    import pandas

# Narwhals' parameter is the frame library's own type.
_DataFrame: TypeAlias = "narwhals.DataFrame[Any]"
_Series: TypeAlias = "narwhals.Series[Any]"

_KINDS = {
    "Boolean": Kind.BOOLEAN,
    "Date": Kind.MOMENT,
    "Datetime": Kind.MOMENT,
    "Time": Kind.CLOCK,
    "Duration": Kind.DURATION,
}


class FrameTable(InMemoryTable):
    """A frame of any library, collected if it is lazy."""

    @classmethod
    def takes(cls, input_: Input) -> bool:
        return hasattr(input_.given, "collect") or hasattr(input_.given, "columns")  # a lazy one would warn

    def __init__(self, input_: Input) -> None:
        import narwhals as nw

        super().__init__(input_, "frame")
        frame = _eager(input_.given)
        self.names = list(map(str, frame.columns))  # pandas also allows numbers
        self.n_rows = len(frame)
        self._series = list(frame.iter_columns())
        if (index := nw.maybe_get_index(frame)) is not None:
            for level in self._wanted_levels(index):
                position = 0 if input_.layout.is_catalogue else len(self.names)
                self.names.insert(position, str(level.name))
                self._series.insert(position, nw.from_native(level.to_series(), series_only=True))
        self.nested_names = [name for at, name in enumerate(self.names) if self._is_nested(at)]

    def _is_nested(self, position: int) -> bool:
        """pandas has no type for lists and dicts, so there the first cells tell."""
        series = self._series[position]
        if _type_name(series) != "Object":
            return self._kind(position) is Kind.NESTED
        return any(isinstance(cell, list | dict | np.ndarray) for cell in series[:SAMPLE_ROWS].to_list())

    def _wanted_levels(self, index: "pandas.Index") -> list["pandas.Index"]:
        """The levels of a pandas index that count as columns.

        In a catalogue that is an index with a name. Elsewhere it is any ids that no column holds, as after
        ``groupby``.
        """
        layout = self.input.layout
        if layout.is_catalogue:
            return [] if index.name is None or str(index.name) in self.names else [index]
        levels = [(level, name) for level, name in enumerate(index.names) if isinstance(name, str)]
        if not levels:
            return []
        lacking = set(layout.ids_in_index) - roles_named(self.names, by_words=True)
        return [
            index.get_level_values(at) for at, name in levels if lacking & roles_named([name], by_words=True)
        ]

    def _cells(self, position: int, rows: slice) -> list[object]:
        series = self._series[position][rows]
        # As Python's floats, narrower ones would gain digits: 0.1 would be 0.10000000149.
        return list(series.to_numpy()) if _type_name(series) == "Float32" else series.to_list()

    def first_cells(self, position: int) -> list[str]:
        if self.names[position] in self.nested_names or self._kind(position) is Kind.DURATION:
            return []
        series = self._series[position][:SAMPLE_ROWS]
        if _type_name(series) == "Datetime" and series.implementation.is_pyarrow():
            series = series.dt.date()  # Arrow does not give nanoseconds to Python
        return list(map(id_text, series.to_list()))

    def _kind(self, position: int) -> Kind:
        dtype = self._series[position].dtype
        if dtype.is_numeric():
            return Kind.NUMBER
        return Kind.NESTED if dtype.is_nested() else _KINDS.get(type(dtype).__name__, Kind.OTHER)

    def _converted(self, position: int, role: str, kind: Kind) -> Column | None:
        series = self._series[position]
        if role == "value" and kind is Kind.DURATION:
            return as_float32(series.to_numpy() / np.timedelta64(1, "s"))
        if role == "value":
            return None if kind is Kind.OTHER else as_float32(_floats(series))
        if role == "time" and kind is Kind.NUMBER:
            return numeric_times(_floats(series))
        if role == "time":
            return _floats(series.dt.timestamp("us")) / 1e6 if _type_name(series) == "Datetime" else None
        if kind is not Kind.NUMBER:
            return None
        # NumPy would round integers that have gaps or more than 64 bits.
        is_exact = series.dtype.is_integer() and "128" not in _type_name(series) and not series.null_count()
        return Categorical.of_array(series.to_numpy()) if is_exact or series.dtype.is_float() else None


def _eager(native: object) -> _DataFrame:
    import narwhals as nw

    try:
        frame = cast(object, nw.from_native(native, pass_through=True))
    except nw.exceptions.DuplicateError as error:
        raise DataError("The frame's columns cannot be told apart.", str(error)) from None
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise DataError(f"Expected a pandas, Polars or Arrow table, not {type(native).__name__}.")
    return frame


def _type_name(series: _Series) -> str:
    return type(series.dtype).__name__


def _floats(series: _Series) -> np.ndarray:
    """Numbers with NaN for null. NumPy rounds integers past 2**53, which Arrow refuses to cast."""
    import narwhals as nw

    if series.dtype in (nw.Int64, nw.UInt64):
        floats = series.fill_null(0).to_numpy().astype(np.float64)
        floats[series.is_null().to_numpy()] = np.nan
        return floats
    numbers = series.cast(nw.Float64).fill_null(np.nan)
    return np.asarray(numbers.to_numpy(), np.float64)
