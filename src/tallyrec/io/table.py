"""The protocol behind which every source of tables stands: a file format, a frame, a database.

A source is a subclass of `RawTable`, listed in `tallyrec.io.sources.registry`. It knows nothing of users and
items: `tallyrec.io.columns` gives its columns their roles, and `tallyrec.io.row_rules` judges its rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import ClassVar, TypeAlias

import numpy as np

from tallyrec.data.id_text import id_text
from tallyrec.errors import DataError
from tallyrec.io.categorical import CHUNK_ROWS, Categorical, CategoricalBuilder
from tallyrec.io.options import Layout
from tallyrec.io.text import text_lines
from tallyrec.messages import shown

SAMPLE_ROWS = 200  # the rows from which a table's layout and its columns' roles are judged
KEY_ROWS = 10_000  # the columns of records are the keys of this many


class _Absent(str):
    __slots__ = ()


ABSENT = _Absent()
"""The blank cell of a record that lacks the key. An update of features tells it from a null by identity."""

Row: TypeAlias = Sequence[object]

Column: TypeAlias = Categorical | np.ndarray
"""A column's cells, or the float32 counts or float64 seconds that they stand for, with NaN for a fault."""


@dataclass(frozen=True)
class Input:
    """One thing that a caller wants read: a file, or an object such as a frame or a URL."""

    given: object  # a file is always a Path
    layout: Layout
    origin: str = ""  # what messages call a file

    @property
    def is_file(self) -> bool:
        """Whether it has a `path`."""
        return isinstance(self.given, Path)

    @property
    def path(self) -> Path:
        """Where a file's bytes are. Those of a pipe are in a temporary copy."""
        assert isinstance(self.given, Path)
        return self.given

    @cached_property
    def signature(self) -> bytes:
        """A file's first 16 bytes, which tell binary formats apart. Empty for an object."""
        if not self.is_file:
            return b""
        with self.path.open("rb") as file:
            return file.read(16)

    @cached_property
    def first_line(self) -> str:
        """A text file's first line that is not blank, stripped. Empty for any other input."""
        with suppress(DataError):
            return next(filter(None, map(str.strip, self.lines())), "") if self.is_file else ""
        return ""

    def lines(self) -> Iterator[str]:
        """A text file's lines, unpacked and decoded."""
        return text_lines(self.path, self.origin, self.layout)


class RawTable(ABC):
    """A table as its source holds it. A subclass is built from an `Input`.

    It has to supply `takes`, `rows` and three attributes. The rest follows from the rows, and a source
    overrides what it can do faster or say better.

    Attributes
    ----------
    origin, form
        The input and its format in words, as in "Read *orders.parquet* as *Parquet*".
    names
        The columns' names, or their numbers from 1 if there is no header.
    """

    form: str
    names: list[str]
    suffixes: ClassVar[tuple[str, ...]] = ()  # the endings by which its files are found in a folder
    has_header = True
    is_typed = True  # a program wrote its cells, with types. People lay out text files and sheets
    assume_point = True  # the text 1.234 is a fraction unless its column shows otherwise
    n_rows: int | None = None  # if that is known without reading them
    nested_names: Collection[str] = ()  # the columns whose cells are lists or dicts
    item_list = ""  # the name of a list whose entries became rows. It starts the names of their columns
    n_notes = 0  # the comments and row counts that the last pass over the rows left out

    def __init__(self, input_: Input) -> None:
        self.input = input_
        self.origin = input_.origin

    @classmethod
    @abstractmethod
    def takes(cls, input_: Input) -> bool:
        """Whether this is the source for an input."""

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """Every row below the header, from the first on each call. A missing cell is None or blank."""

    def columns(self, positions: Mapping[str, int]) -> dict[str, Column]:
        """The column at each role's position. Only the roles "value" and "time" may come as numbers."""
        return self._encode(self.rows(), positions, positions)

    def select(self, positions: Sequence[int]) -> Iterator[Row]:
        """Every row's cells at some positions."""
        return ([row[at] for at in positions] for row in self.rows())

    @cached_property
    def sample(self) -> Sequence[Row]:
        """The first rows."""
        return list(islice(self.rows(), SAMPLE_ROWS))

    def first_cells(self, position: int) -> list[str]:
        """A column's first cells, as stripped text. Lists and records have none."""
        if self.names[position] in self.nested_names:
            return []
        return [id_text(row[position]) for row in self.sample]

    def is_blank(self, position: int) -> bool:
        """Whether a column has nothing in any row."""
        return not any(id_text(cell) for (cell,) in self.select([position]))

    def continues(self, earlier: "RawTable") -> bool:
        """Whether this table has no header and fits under an earlier one's, as a split file's parts do."""
        return False

    @property
    def subject(self) -> str:
        """The origin as a sentence starts with it."""
        return self.origin

    def describe_column(self, position: int) -> str:
        """A column in words, as a sentence starts with it."""
        return f"{self.subject}: the column {shown(self.names[position])}"

    def locate(self, row: int, position: int) -> tuple[str, object]:
        """Where a cell is, in words, and what it holds. ``row`` counts from 0."""
        return self._place(f"row {row + 1}", position), next(islice(self.rows(), row, None))[position]

    def _place(self, row: str, position: int) -> str:
        return f"{self.subject}, {row}, column {shown(self.names[position])}"

    def _encode(
        self, rows: Iterator[Row], positions: Mapping[str, int], places: Mapping[str, int]
    ) -> dict[str, Column]:
        """Columns from one pass over rows that have their cells at ``places``, a chunk at a time."""
        builders = {role: CategoricalBuilder(self.describe_column(at)) for role, at in positions.items()}
        # Rows are held as tuples, which the garbage collector stops tracking, as it never does lists.
        # The extra 0 makes itemgetter return a tuple even for one position.
        tuples = map(itemgetter(*places.values(), 0), rows)
        while chunk := list(islice(tuples, CHUNK_ROWS)):
            for index, builder in enumerate(builders.values()):
                builder.add(list(map(itemgetter(index), chunk)))
        return {role: builder.build() for role, builder in builders.items()}
