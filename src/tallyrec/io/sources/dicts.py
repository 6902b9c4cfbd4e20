"""Item features in dicts: a dict of columns, or a dict for each item, in a list or by its id."""

from collections.abc import Collection, Mapping, Sequence, Set
from typing import cast

import numpy as np

from tallyrec.errors import DataError
from tallyrec.io.cells import array_cells
from tallyrec.io.sources.in_memory import InMemoryTable
from tallyrec.io.table import ABSENT, Input
from tallyrec.messages import shown

DICT_FORMS = (
    "Give a file, a frame, columns such as {'item': ['tea'], 'tags': ['green|hot']}, "
    "or rows such as {'tea': {'tags': 'green|hot'}}."
)


class DictTable(InMemoryTable):
    """Dicts as a table. A key that a row lacks is `ABSENT`."""

    @classmethod
    def takes(cls, input_: Input) -> bool:
        given = input_.given
        are_rows = isinstance(given, list | tuple) and all(isinstance(row, Mapping) for row in given)
        return input_.layout.is_catalogue and (are_rows or isinstance(given, Mapping))

    def __init__(self, input_: Input) -> None:
        super().__init__(input_, "table")
        given = input_.given
        self.names = []
        self._columns: list[list[object]] = []
        if not isinstance(given, Mapping):
            self._add_rows(cast(Sequence[Mapping[object, object]], given))
        elif given and all(isinstance(row, Mapping) for row in given.values()):
            self._add_column("the keys", list(given))
            self._add_rows(list(given.values()))
            self.has_header = False  # so the first column is the ids, whatever the others are called
        else:
            for name, column in given.items():
                self._add_column(name, column)
        self.n_rows = len(self._columns[0]) if self._columns else 0

    def _add_rows(self, rows: Sequence[Mapping[object, object]]) -> None:
        for key in dict.fromkeys(key for row in rows for key in row):
            self._add_column(str(key), [row.get(key, ABSENT) for row in rows])

    def _add_column(self, name: object, column: object) -> None:
        if not isinstance(name, str) or isinstance(column, str | Set) or not isinstance(column, Collection):
            raise DataError(f"{self.subject} has no column of cells under {shown(name)}.", DICT_FORMS)
        if self._columns and len(column) != len(self._columns[0]):
            raise DataError(
                f"{self.subject} has columns of unequal length, such as {shown(name)}.", DICT_FORMS
            )
        self.names.append(name)
        self._columns.append(array_cells(column) if isinstance(column, np.ndarray) else list(column))

    def _cells(self, position: int, rows: slice) -> list[object]:
        return self._columns[position][rows]
