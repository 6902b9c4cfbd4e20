"""A column of the item table, arranged to find the items that have a value."""

import unicodedata
from dataclasses import dataclass
from itertools import chain

import numpy as np

from tallyrec.data.features import FeatureColumn, FeatureKind


def folded(text: str) -> str:
    """A value as rules compare it: without letter case, no-break spaces or full-width forms."""
    return unicodedata.normalize("NFKC", text).casefold()


@dataclass(frozen=True, eq=False)
class ColumnIndex:
    """The distinct values of a column, numbered by codes. A blank has no code, and a list has several."""

    kind: FeatureKind
    unit: str
    numbers: np.ndarray  # ascending: the value of each code, in a column of numbers or dates
    code_of: dict[str, int]  # the code of each text without its letter case, in any other column
    item_starts: np.ndarray  # int64, (items + 1,): where each item's codes begin in `codes`
    codes: np.ndarray  # int32
    code_starts: np.ndarray  # (codes + 1,): where each code's items begin in `items`
    items: np.ndarray

    @classmethod
    def of(cls, column: FeatureColumn) -> "ColumnIndex":
        """Index a column that has a cell for each item."""
        numbers = np.empty(0)
        code_of: dict[str, int] = {}
        if column.kind.is_numeric:
            lengths = ~np.isnan(column.cells)
            numbers, codes = np.unique(column.cells[lengths], return_inverse=True)
        else:
            cells = column.cells.tolist()
            if column.kind is FeatureKind.LIST:
                entries = [tuple(dict.fromkeys(map(folded, cell))) for cell in cells]
            else:
                entries = [(folded(cell),) if cell else () for cell in cells]
            lengths = np.fromiter(map(len, entries), np.int64, len(entries))
            texts = chain.from_iterable(entries)
            codes = np.fromiter((code_of.setdefault(text, len(code_of)) for text in texts), np.int32)
        items = np.repeat(np.arange(len(lengths)), lengths)[np.argsort(codes, kind="stable")]
        code_starts = _starts(np.bincount(codes))
        codes = codes.astype(np.int32)
        return cls(column.kind, column.unit, numbers, code_of, _starts(lengths), codes, code_starts, items)

    @property
    def n_items(self) -> int:
        return len(self.item_starts) - 1

    @property
    def n_codes(self) -> int:
        return len(self.code_starts) - 1

    def items_with(self, first: int, stop: int) -> np.ndarray:
        """The items that have any of the codes from ``first`` up to ``stop``."""
        return self.items[self.code_starts[first] : self.code_starts[stop]]


def _starts(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
