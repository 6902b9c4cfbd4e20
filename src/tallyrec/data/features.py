"""A table of features: the caller's own cells by user or item id, whether or not the id has events."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError
from tallyrec.messages import shown

TRUE_WORDS = ("true", "yes", "y", "t", "1")
FALSE_WORDS = ("false", "no", "n", "f", "0")


class FeatureKind(StrEnum):
    """How a column is taken."""

    CATEGORY = "category"
    LIST = "list"
    TEXT = "text"
    NUMBER = "number"
    DATE = "date"

    @property
    def is_numeric(self) -> bool:
        return self in (FeatureKind.NUMBER, FeatureKind.DATE)


@dataclass(frozen=True, eq=False)
class FeatureColumn:
    """One feature of every id.

    The cells of numbers, and of dates as seconds since 1970, are float64 with NaN for a blank. Those of a
    list are tuples of strings. Any others are strings, with "" for a blank.
    """

    kind: FeatureKind
    cells: np.ndarray
    separator: str = "|"  # between a list's entries, for reading later rows

    @property
    def is_status(self) -> bool:
        """Whether it holds what changes from day to day, as stock and prices do: numbers, dates or flags."""
        if self.kind is not FeatureKind.CATEGORY:
            return self.kind.is_numeric
        return all(cell.casefold() in ("", *TRUE_WORDS, *FALSE_WORDS) for cell in set(self.cells.tolist()))

    def take(self, rows: np.ndarray) -> "FeatureColumn":
        """The cells at these rows, with a blank for -1."""
        blank = np.empty(1, self.cells.dtype)
        blank[0] = np.nan if self.kind.is_numeric else () if self.kind is FeatureKind.LIST else ""
        return replace(self, cells=np.concatenate([self.cells, blank])[rows])


@dataclass(frozen=True, eq=False)
class Features:
    """Named columns with a row for each id."""

    vocabulary: Vocabulary
    columns: Mapping[str, FeatureColumn]
    name_column: str | None = None  # the column that can also name the ids
    side: str = "item"  # or "user"

    def where(self, keep: np.ndarray) -> "Features":
        """The rows marked in ``keep``."""
        columns = {name: column.take(np.flatnonzero(keep)) for name, column in self.columns.items()}
        return replace(self, vocabulary=self.vocabulary.take(keep), columns=columns)

    def names(self, rows: np.ndarray) -> np.ndarray | None:
        """The names at these rows, with "" for -1, or None if no column gives names."""
        return None if self.name_column is None else self.columns[self.name_column].take(rows).cells

    def differs_only_in_status(self, other: "Features | None") -> bool:
        """Whether both have the same rows and columns, and the same cells in all but `is_status` columns."""
        if (
            other is None
            or self.vocabulary != other.vocabulary
            or self.columns.keys() != other.columns.keys()
        ):
            return False
        return all(
            column.is_status or np.array_equal(column.cells, other.columns[name].cells)
            for name, column in self.columns.items()
        )

    def updated(self, new: "Features") -> "Features":
        """This table with the rows of ``new`` added or put in place. Other columns keep their cells."""
        ids = self.vocabulary.joined(new.vocabulary)
        old_rows = self.vocabulary.indices(ids.ids)
        new_rows = new.vocabulary.indices(ids.ids)
        columns = {name: column.take(old_rows) for name, column in self.columns.items()}
        for name, column in new.columns.items():
            taken = column.take(new_rows)
            if name in columns:
                taken = self._overlaid(name, columns[name], taken, new_rows >= 0)
            columns[name] = taken
        return Features(ids, columns, self.name_column or new.name_column, self.side)

    def _overlaid(
        self, name: str, old: FeatureColumn, new: FeatureColumn, is_new: np.ndarray
    ) -> FeatureColumn:
        """The old column with the new one's cells in the marked rows."""
        if old.kind != new.kind and {old.kind, new.kind} != {FeatureKind.CATEGORY, FeatureKind.TEXT}:
            raise DataError(
                f"The {self.side} feature {shown(name)} was taken as a {old.kind}, and the new rows have it "
                f"as a {new.kind}. Pass their table as {self.side}_features, which reads it as the earlier "
                "one was read."
            )
        return replace(old, cells=np.where(is_new, new.cells, old.cells))
