"""The package's own `Table` of NumPy arrays, which needs no frame library."""

from typing import cast

import numpy as np

from tallyrec.data.table import Table
from tallyrec.io.categorical import Categorical
from tallyrec.io.cells import Kind, array_cells, as_float32
from tallyrec.io.sources.in_memory import InMemoryTable
from tallyrec.io.table import Column, Input
from tallyrec.io.times import numeric_times

_KINDS = {"b": Kind.BOOLEAN, "M": Kind.MOMENT, "m": Kind.DURATION} | dict.fromkeys("iuf", Kind.NUMBER)
_SECOND = np.timedelta64(1, "s")


class ArrayTable(InMemoryTable):
    """A `Table`."""

    @classmethod
    def takes(cls, input_: Input) -> bool:
        return isinstance(input_.given, Table)

    def __init__(self, input_: Input) -> None:
        super().__init__(input_, "table")
        table = cast(Table, input_.given)
        self.names = table.columns
        self.n_rows = len(table)
        self._arrays = [table[name] for name in table.columns]

    def _cells(self, position: int, rows: slice) -> list[object]:
        return array_cells(self._arrays[position][rows])

    def _kind(self, position: int) -> Kind:
        array = self._arrays[position]
        return Kind.NESTED if array.ndim > 1 else _KINDS.get(array.dtype.kind, Kind.OTHER)

    def _converted(self, position: int, role: str, kind: Kind) -> Column | None:
        array = self._arrays[position]
        if kind is Kind.OTHER:
            return None
        if role == "value":
            return as_float32(array / _SECOND if kind is Kind.DURATION else array)
        if role == "time" and kind is Kind.MOMENT:
            return (array.astype("datetime64[us]") - np.datetime64(0, "us")) / _SECOND
        if role == "time":
            return numeric_times(array.astype(np.float64))
        return Categorical.of_array(array)
