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
    unit: str = ""  # of numbers, such as "usd" or "kg"
    is_given: np.ndarray | None = None  # in rows that were just read, false where a record lacks the key

    @property
    def description(self) -> str:
        """The kind and any unit, such as "number in kg"."""
        return f"{self.kind} in {self.unit}" if self.unit else self.kind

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
        is_given = None if self.is_given is None else np.append(self.is_given, False)[rows]
        return replace(self, cells=np.concatenate([self.cells, blank])[rows], is_given=is_given)

    def as_list(self) -> "FeatureColumn":
        """Categories or text as lists of one entry."""
        if self.kind is FeatureKind.LIST:
            return self
        cells = np.fromiter(((cell,) if cell else () for cell in self.cells.tolist()), object)
        return replace(self, kind=FeatureKind.LIST, cells=cells)


@dataclass(frozen=True, eq=False)
class Features:
    """Named columns with a row for each id."""

    vocabulary: Vocabulary
    columns: Mapping[str, FeatureColumn]
    name_column: str | None = None  # the column that can also name the ids
    side: str = "item"  # or "user"
    id_column: str | None = None  # the heading of the ids, for reading later rows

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
        """This table with the cells of ``new`` added or put in place. A cell that it lacks stays."""
        ids = self.vocabulary.joined(new.vocabulary)
        old_rows = self.vocabulary.indices(ids.ids)
        new_rows = new.vocabulary.indices(ids.ids)
        columns = {name: column.take(old_rows) for name, column in self.columns.items()}
        for name, column in new.columns.items():
            taken = column.take(new_rows)
            if name in columns:
                is_new = new_rows >= 0 if taken.is_given is None else taken.is_given
                taken = self._overlaid(name, columns[name], taken, is_new)
            columns[name] = taken
        offered = filter(None, [self.name_column, new.name_column])
        naming = [name for name in offered if columns[name].kind is not FeatureKind.LIST]
        name_column = min(naming, key=lambda name: "desc" in name.casefold(), default=None)  # a title first
        return Features(ids, columns, name_column, self.side, self.id_column or new.id_column)

    def _overlaid(
        self, name: str, old: FeatureColumn, new: FeatureColumn, is_new: np.ndarray
    ) -> FeatureColumn:
        """The old column with the new one's cells in the marked rows. Categories may become lists."""
        is_numeric = old.kind.is_numeric or new.kind.is_numeric
        if (is_numeric and old.kind != new.kind) or len({old.unit, new.unit} - {""}) > 1:
            raise DataError(
                f"The {self.side} feature {shown(name)} was taken as a {old.description}, and the new rows "
                f"have it as a {new.description}. Pass their table as {self.side}_features, which reads it "
                "as the earlier one was read."
            )
        if FeatureKind.LIST in (old.kind, new.kind):
            old, new = old.as_list(), new.as_list()
        is_given = None if old.is_given is None else old.is_given | is_new
        cells = np.where(is_new, new.cells, old.cells)
        return replace(old, cells=cells, unit=old.unit or new.unit, is_given=is_given)
