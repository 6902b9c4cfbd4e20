"""A column as its distinct cells and a code for each row, so that each distinct cell is parsed once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError

CHUNK_ROWS = 1 << 16  # rows that are Python objects at one time


class Categorical(NamedTuple):
    """A dictionary-encoded column."""

    categories: Sequence[object] | np.ndarray  # the distinct cells
    codes: np.ndarray  # each row's position in categories, or -1 for a null

    @classmethod
    def of_array(cls, array: np.ndarray) -> "Categorical":
        """Encode an array of numbers or dates."""
        if array.dtype.kind in "iu":
            vocabulary, codes = Vocabulary.encode(array)  # which is quicker, and copies no whole column
            return cls(vocabulary.ids, codes)
        categories, codes = np.unique(array, return_inverse=True)
        return cls(categories, codes.astype(np.int32))

    def per_row(self, results: np.ndarray, missing: float) -> np.ndarray:
        """Given a result for each category, the result for each row. A null gets ``missing``."""
        return np.append(results, np.array(missing, results.dtype))[self.codes]

    def as_ids(self) -> tuple[Vocabulary, np.ndarray]:
        """The vocabulary of the cells, and each row's index in it, or -1 where the id is missing."""
        vocabulary, indices = Vocabulary.encode(self.categories)
        vocabulary, places = vocabulary.without_twins()
        if places is not None:
            indices = np.append(places, np.int32(-1))[indices]
        if np.array_equal(indices, np.arange(len(indices), dtype=np.int32)):
            return vocabulary, self.codes
        return vocabulary, self.per_row(indices, -1)


def as_categorical(column: Categorical | np.ndarray) -> Categorical:
    """A column of labels, which no source gives as numbers."""
    assert isinstance(column, Categorical)
    return column


def nested_cells_error(where: str) -> DataError:
    """The error for a column whose cells are not single values."""
    finding = f"{where} holds lists or records, such as several items in one cell."
    return DataError(finding, "Give each a row of its own.")


class CategoricalBuilder:
    """Encodes a column a chunk of rows at a time. ``where`` names the column in errors."""

    def __init__(self, where: str) -> None:
        self._where = where
        self._code_of: dict[object, int] = {}
        self._chunks = [np.empty(0, np.int32)]

    def add(self, cells: Sequence[object]) -> None:
        """Append rows."""
        code_of = self._code_of
        try:
            unseen = [cell for cell in dict.fromkeys(cells) if cell not in code_of]
        except TypeError:  # a cell is not hashable
            raise nested_cells_error(self._where) from None
        code_of.update(zip(unseen, range(len(code_of), len(code_of) + len(unseen)), strict=True))
        self._chunks.append(np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells)))

    def build(self) -> Categorical:
        """The column of all rows so far."""
        return Categorical(list(self._code_of), np.concatenate(self._chunks))
