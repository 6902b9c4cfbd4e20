"""What delimited text and spreadsheets share: rows of text cells, below any titles and a header."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter

from tallyrec.errors import DataError, OptionNeededError
from tallyrec.io.columns.headerless import USER_LISTS
from tallyrec.io.options import Layout
from tallyrec.io.row_rules import TOTAL, is_ruled
from tallyrec.io.sources.headers import Line, count_filled, find_header, header_names, numbered_names
from tallyrec.io.table import SAMPLE_ROWS, RawTable, Row
from tallyrec.messages import counted, listed, option

# A line that is no record: a count of rows, a total, a comment, or the end-of-file mark of DOS.
_NOTE = re.compile(r"\(?(total:? )?\d+ (row|record)s?( \w+)?[.)]?|total:? [\d.,]+|#( .*|\W*)|\x1a", re.I)


class TextTable(RawTable):
    """A table of text cells. A subclass supplies the lines, and calls `_read_head` once it can."""

    is_typed = False
    unit = "line"  # what messages call a row of the file

    def _read_head(self, format_name: str, layout: Layout) -> None:
        """Find the titles, the header and the columns' names in the first lines."""
        filled_lines = (
            (number, cells) for number, cells in self.lines() if count_filled(cells) and not is_ruled(cells)
        )
        head = list(islice(filled_lines, SAMPLE_ROWS))
        if not head and not layout.is_list:
            raise DataError(f"{self.origin} is empty.")
        n_titles, self.has_header = find_header(head, layout)
        self.first_line = head[n_titles][0] if head else 1  # the first below the titles
        body = [cells for _, cells in head[n_titles:]]
        if self.has_header:
            header = body.pop(0)
            self.names = header_names(header, body)
        else:
            self.names = numbered_names(body)
        if not (layout.is_list or layout.is_catalogue):
            self._refuse_lists(body)
        self.sample = [cells for cells in body if len(cells) == len(self.names)]
        self.form = f"{format_name}, {'with a' if self.has_header else 'without a'} header"
        if n_titles:
            self.form += f" below {counted(n_titles, 'title ' + self.unit)}"

    def _refuse_lists(self, body: list[list[str]]) -> None:
        """Refuse rows that vary in length as no table's do, unless a header names their columns."""
        lengths = Counter(n for n in map(count_filled, body) if n > 1)
        is_varied = max(lengths, default=0) > 2 and max(lengths.values()) < 0.7 * lengths.total()
        is_ragged = len({len(cells) for cells in body if count_filled(cells) > 1}) > 1 or len(lengths) > 3
        if is_varied and is_ragged and (not self.has_header or count_filled(self.names) == 2):
            raise DataError(
                f"{self.origin} has {self.unit}s of {min(lengths)} to {max(lengths)} fields.", USER_LISTS
            )

    @abstractmethod
    def lines(self) -> Iterator[Line]:
        """Every row of the file, from the start on each call."""

    def _records(self) -> Iterator[Line]:
        """Every row below the header, with its number. One with too many or too few fields is an error."""
        width = len(self.names)
        start = self.first_line + 1 if self.has_header else self.first_line
        self.n_notes = 0
        for line in self.lines():
            number, cells = line
            if number < start:
                continue
            if len(cells) == width:
                yield line
            elif not count_filled(cells):
                continue
            elif is_ruled(cells) or (count_filled(cells) == 1 and _NOTE.fullmatch(cells[0].strip())):
                self.n_notes += 1
            elif len(cells) < width and TOTAL.fullmatch(cells[0]):
                yield number, cells[:1] + [""] * (width - 1)
            else:
                raise self._ragged_row_error(number, cells)

    def _ragged_row_error(self, number: int, cells: list[str]) -> DataError:
        remedy = (
            "Quote a field that holds the separator" if len(cells) > len(self.names) else "Complete the row"
        )
        if number == self.first_line:
            remedy += f", or pass over a title with {option('skip', number)}"
        return OptionNeededError(
            f"{self.origin}, {self.unit} {number}: found {counted(len(cells), 'field')} where "
            f"{'the header has' if self.has_header else 'other rows have'} {len(self.names)}: "
            f"{listed(cells, 6)}.",
            f"{remedy}." if self.has_header else f"{remedy}. {USER_LISTS}",
            ["skip"] if number == self.first_line else [],
        )

    def rows(self) -> Iterator[Row]:
        return map(itemgetter(1), self._records())

    def locate(self, row: int, position: int) -> tuple[str, object]:
        number, cells = next(islice(self._records(), row, None))
        return self._place(f"{self.unit} {number}", position), cells[position].strip()
