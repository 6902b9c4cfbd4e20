"""A spreadsheet's sheet as a table. The cells' text shows its layout, and its counts keep their types."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, TypeAlias

from tallyrec.data.id_text import id_text
from tallyrec.errors import DataError, OptionNeededError
from tallyrec.io.categorical import CategoricalBuilder
from tallyrec.io.options import Layout
from tallyrec.io.sources.headers import MAX_TITLE_ROWS, Line, count_names
from tallyrec.io.sources.text_table import TextTable
from tallyrec.io.table import Column, Input
from tallyrec.messages import listed, option, shown

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

_Grid: TypeAlias = Sequence[Sequence[object]]  # a sheet's cells, by row
_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # ZIP, and the container of .xls
_TYPED_EXACTLY_BELOW = 1e15  # a spreadsheet keeps 15 digits of a number
_HELD_EXACTLY_BELOW = 2**53  # as a float64
_YEAR_LAST = re.compile(r"\s*\d\d?[-/.]\d\d?[-/.]\d\d")  # the start of a date such as 13/01/2024


class SheetTable(TextTable):
    """One sheet of an Excel or OpenDocument workbook."""

    suffixes = (".xlsx", ".xls", ".ods")
    unit = "row"

    @classmethod
    def takes(cls, input_: Input) -> bool:
        return input_.signature.startswith(_SIGNATURES)

    def __init__(self, input_: Input) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        super().__init__(input_)
        try:
            with input_.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                name, self._cells = _chosen_sheet(book, self.origin, input_.layout)
        except CalamineError as error:
            raise DataError(
                f"{self.origin} cannot be read as a workbook: {error}.",
                "If it is an archive, unpack it; if it has a password, save a copy without.",
            ) from None
        self._read_head(f"the sheet {shown(name)}", input_.layout)

    def lines(self) -> Iterator[Line]:
        skip = self.input.layout.skip
        for number, cells in enumerate(self._cells[skip:], skip + 1):
            yield number, list(map(id_text, cells))

    def columns(self, positions: Mapping[str, int]) -> dict[str, Column]:
        rows = [self._cells[number - 1] for number, _ in self._records()]
        columns: dict[str, Column] = {}
        for role, position in positions.items():
            cells = [row[position] for row in rows]
            where = self.describe_column(position)
            if role == "time":
                _refuse_swapped_dates(cells, where)
            elif role != "value":
                _refuse_changed_ids(cells, where)
            builder = CategoricalBuilder(where)
            builder.add(cells if role == "value" else list(map(id_text, cells)))
            columns[role] = builder.build()
        return columns


def _refuse_changed_ids(cells: Sequence[object], where: str) -> None:
    """A spreadsheet keeps 15 digits of a number, and takes ids such as 3-1 and MAR1 for dates."""
    long = [cell for cell in cells if isinstance(cell, float) and abs(cell) >= _TYPED_EXACTLY_BELOW]
    dates = [cell for cell in cells if isinstance(cell, date)]
    if long and (all(cell % 10 == 0 for cell in long) or max(map(abs, long)) >= _HELD_EXACTLY_BELOW):
        fault = f"number cells such as {id_text(max(long, key=abs))}, which are too large to be exact"
    elif dates and any(cell != "" and not isinstance(cell, date) for cell in cells):
        fault = f"date cells such as {id_text(dates[0])} among its ids, as a spreadsheet makes of 3-1"
    else:
        return
    raise DataError(f"{where} has {fault}, so different ids may have merged.", "Store the ids as text.")


def _refuse_swapped_dates(cells: Sequence[object], where: str) -> None:
    """A spreadsheet that expects the other order swaps day and month if it can, and else keeps the text."""
    dates = [cell for cell in cells if isinstance(cell, date)]
    swappable = next((cell for cell in dates if cell.day != cell.month), None)
    if swappable is None or any(cell.day > 12 for cell in dates):
        return
    text = next((cell for cell in cells if isinstance(cell, str) and _YEAR_LAST.match(cell)), None)
    if text is not None:
        raise DataError(
            f"{where} has text such as {shown(text)} beside date cells such as {id_text(swappable)}, none of "
            "them past the 12th. The spreadsheet has probably swapped their day and month.",
            "Read the file that it was made from, or write all dates in one way.",
        )


def _chosen_sheet(book: "CalamineWorkbook", origin: str, layout: Layout) -> tuple[str, _Grid]:
    """The name and cells of the sheet asked for, or else the only one with cells or with a usual header."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if layout.sheet is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        names = [sheet.name for sheet in sheets if sheet.name.casefold() == str(layout.sheet).casefold()]
    if not names:
        raise DataError(f"{origin} has no sheet {shown(layout.sheet)}. It has {listed(book.sheet_names)}.")
    cells = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    names = [name for name in names if cells[name]] or names[:1]
    names = [name for name in names if _has_header(cells[name], layout)] or names
    if len(names) > 1:
        raise OptionNeededError(
            f"{origin} has data on the sheets {listed(names)}.",
            f"Choose one with {option('sheet')}.",
            ["sheet"],
        )
    return names[0], cells[names[0]]


def _has_header(cells: _Grid, layout: Layout) -> bool:
    return any(count_names(list(map(id_text, row)), layout) >= 2 for row in cells[:MAX_TITLE_ROWS])
