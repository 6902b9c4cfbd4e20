"""What the tables in memory share: they are held by column, and their rows count from 0."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence

from tallyrec.data.id_text import id_text
from tallyrec.io.categorical import CHUNK_ROWS, CategoricalBuilder
from tallyrec.io.cells import Kind, check_kind
from tallyrec.io.table import KEY_ROWS, SAMPLE_ROWS, Column, Input, RawTable, Row
from tallyrec.messages import shown


class InMemoryTable(RawTable):
    """A subclass supplies each column's cells, and converts whole columns where their type allows."""

    form = "a table"
    n_rows: int

    def __init__(self, input_: Input, noun: str) -> None:
        super().__init__(input_)
        self._noun = input_.layout.noun or noun
        self.origin = f"the {self._noun}"

    @abstractmethod
    def _cells(self, position: int, rows: slice) -> list[object]:
        """Some of a column's cells."""

    def _kind(self, position: int) -> Kind:
        return Kind.OTHER

    def _converted(self, position: int, role: str, kind: Kind) -> Column | None:
        """A column for a role, or None if it has to be read cell by cell."""
        return None

    def rows(self) -> Iterator[Row]:
        return self.select(range(len(self.names)))

    def select(self, positions: Sequence[int]) -> Iterator[Row]:
        for first in range(0, self.n_rows, KEY_ROWS):
            yield from zip(
                *(self._cells(at, slice(first, first + KEY_ROWS)) for at in positions), strict=True
            )

    def columns(self, positions: Mapping[str, int]) -> dict[str, Column]:
        return {role: self._column(position, role) for role, position in positions.items()}

    def _column(self, position: int, role: str) -> Column:
        kind = self._kind(position)
        check_kind(kind, role, self.describe_column(position))
        if (column := self._converted(position, role, kind)) is not None:
            return column
        builder = CategoricalBuilder(self.describe_column(position))
        for first in range(0, self.n_rows, CHUNK_ROWS):
            builder.add(self._cells(position, slice(first, first + CHUNK_ROWS)))
        return builder.build()

    def first_cells(self, position: int) -> list[str]:
        return list(map(id_text, self._cells(position, slice(SAMPLE_ROWS))))

    @property
    def subject(self) -> str:
        return f"The {self._noun}"

    def locate(self, row: int, position: int) -> tuple[str, object]:
        (cell,) = self._cells(position, slice(row, row + 1))
        return f"{self.subject}, column {shown(self.names[position])}, row {row} (from 0)", cell
