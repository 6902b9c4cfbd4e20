"""Delimited text: its separator, its quoting, and its rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from tallyrec.errors import OptionNeededError, SettingsError
from tallyrec.io.options import Layout
from tallyrec.io.sources.foreign import refuse_foreign
from tallyrec.io.sources.headers import MAX_TITLE_ROWS, Line, count_filled, count_names
from tallyrec.io.sources.quote_guard import MAX_FIELD_LENGTH, swallowed_rows
from tallyrec.io.sources.text_table import TextTable
from tallyrec.io.table import SAMPLE_ROWS, Column, Input, RawTable
from tallyrec.messages import option, shown

# Each separator and its name. A tie goes to the earlier: a comma is likelier to stand inside a field.
_SEPARATORS = {"\t": "tab", "::": "'::'", ";": "semicolon", "|": "'|'", ",": "comma", " ": "space"}
_ALIASES = {"\\t": "\t", "tab": "\t", "space": " "}
_NO_SEPARATOR = "\x1e"  # separates nothing, for files of one column
_PLACEHOLDER = "\x1f"  # for a separator of several characters, which the csv module does not take
_DECLARATION = re.compile(r'"?sep=(.)"?\s*', re.I)  # Excel's, on a line of its own
BULK_BYTES = 1 << 21  # below this, loading its kernels takes longer than it saves


class DelimitedTable(TextTable):
    """A CSV file, or text with any other separator."""

    suffixes = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")

    @classmethod
    def takes(cls, input_: Input) -> bool:
        return input_.is_file

    def __init__(self, input_: Input) -> None:
        super().__init__(input_)
        refuse_foreign(input_)
        layout = input_.layout
        csv.field_size_limit(max(csv.field_size_limit(), MAX_FIELD_LENGTH))  # there is one for all readers
        head = list(islice(input_.lines(), layout.skip, layout.skip + 2 * SAMPLE_ROWS))
        first_line = head[0] if head else ""
        declaration = _DECLARATION.fullmatch(first_line)
        self._declaration_line = layout.skip + 1 if declaration else None
        if layout.sep is not None:
            self.sep = _checked_separator(layout.sep)
        elif declaration:
            self.sep = declaration[1]
        else:
            self.sep = _detect_separator(head, layout)
        # Programs that write commas or semicolons quote as the standard says. Others often quote nothing,
        # so unless the caller or a quoted first cell says otherwise, their stray quotes are plain text.
        self._allows_stray_quotes = (
            layout.quotes is None and self.sep not in ",;" and not first_line.startswith('"')
        )
        self.assume_point = self.sep not in ";\t"  # which are usual where the decimal mark is a comma
        separated = f"{_SEPARATORS.get(self.sep, shown(self.sep))}-separated text"
        self._read_head("one column" if self.sep == _NO_SEPARATOR else separated, layout)

    def columns(self, positions: Mapping[str, int]) -> dict[str, Column]:
        if self.input.path.stat().st_size >= BULK_BYTES:
            from tallyrec.io.sources.bulk import bulk_columns  # Numba is slow to import

            if (columns := bulk_columns(self, self.sep, positions)) is not None:
                return columns
        return super().columns(positions)

    def continues(self, earlier: RawTable) -> bool:
        if self.has_header or not earlier.has_header or not isinstance(earlier, DelimitedTable):
            return False
        return (self.sep, len(self.names)) == (earlier.sep, len(earlier.names))

    def lines(self) -> Iterator[Line]:
        sep = self.sep
        has_quoting = self.input.layout.quotes is not False
        lines = enumerate(self.input.lines(), 1)
        for number, line in lines:
            if number == self._declaration_line:
                continue
            if has_quoting and '"' in line:
                yield from self._quoted_lines(number, line, lines)
            elif sep == " ":
                yield number, line.split()
            else:
                yield number, line.rstrip("\r\n").split(sep)

    def _quoted_lines(self, number: int, line: str, following: Iterator[tuple[int, str]]) -> Iterator[Line]:
        """The row that starts on a line with a quote, and may go on over the ``following`` lines.

        If the quote turns out to be stray, each line that was consumed is a row of its own.
        """
        consumed = [line]

        def lines() -> Iterator[str]:
            yield line
            for _, text in following:
                consumed.append(text)
                yield text

        cells = _parse_row(lines(), self.sep)
        if cells is None and any('" ' in text for text in consumed):  # perhaps spaces follow a closing quote
            spaces = re.compile(rf'(?<!")((?:"")*") +(?={re.escape(self.sep)}|\r|$)')
            cells = _parse_row((spaces.sub(r"\1", text) for text in consumed), self.sep)
        if cells is not None and (
            self.input.layout.quotes or not swallowed_rows(len(cells), consumed, self.sep)
        ):
            yield number, cells
        elif self._allows_stray_quotes:
            yield number, _split(line, self.sep)
            for later_number, text in enumerate(consumed[1:], number + 1):
                yield later_number, _parse_row([text], self.sep) or _split(text, self.sep)
        elif cells is not None:
            raise OptionNeededError(
                f"{self.origin}, lines {number} to {number + len(consumed) - 1}: either one row with a line "
                f"break in quotes, or several rows with stray quotes.",
                f"Say which with {option('quotes', True)} or {option('quotes', False)}.",
                ["quotes"],
            )
        else:
            is_too_long = sum(map(len, consumed)) > MAX_FIELD_LENGTH
            end = f"within the limit of {MAX_FIELD_LENGTH:,} characters" if is_too_long else "at its end"
            raise OptionNeededError(
                f"{self.origin}, line {number}: a quote opens a field and does not close {end}, in "
                f"{shown(line.strip())}.",
                "Double the quotes inside a quoted field, or take all quotes as text with "
                f"{option('quotes', False)}.",
                ["quotes"],
            )


def _split(line: str, sep: str) -> list[str]:
    """A line's cells, with any quotes as plain text."""
    return line.rstrip("\r\n").split(sep)


def _parse_row(lines: Iterable[str], sep: str) -> list[str] | None:
    """The first row by the CSV standard, or None if its quotes break that."""
    if len(sep) > 1:
        cells = _parse_row((line.replace(sep, _PLACEHOLDER) for line in lines), _PLACEHOLDER)
        return None if cells is None else [cell.replace(_PLACEHOLDER, sep) for cell in cells]
    if sep == " ":
        lines = (line.rstrip() + "\n" for line in lines)
    try:
        return next(csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=True), [])
    except csv.Error:
        return None


def _checked_separator(sep: str) -> str:
    """The separator that the caller gave, itself or by name."""
    if not isinstance(sep, str) or not sep or re.search(r'["\r\n]', sep):
        raise SettingsError(f"{option('sep')} must be a separator such as ';' or tab, not {shown(sep)}.")
    return _ALIASES.get(sep.lower(), sep)


class _Score(NamedTuple):
    """How well a separator splits a file's first lines. A greater tuple is better."""

    n_names: int  # known column names in the row that has most
    consistency: float  # the share of rows that have the usual width
    width: int  # the usual number of fields


def _detect_separator(head: Sequence[str], layout: Layout) -> str:
    """The separator that reveals a header, or else splits the most rows into the same number of fields."""
    if layout.is_list:  # its separator has to split every line, which a comment would prevent
        head = [line for line in head if not line.startswith("# ")]
    scores = {sep: score for sep in _SEPARATORS if (score := _score(head, sep, layout))}
    candidates = {sep: score for sep, score in scores.items() if sep != " "}  # a space is the last resort
    with_header = [sep for sep, score in candidates.items() if score.n_names >= 2]
    if with_header:
        return max(with_header, key=lambda sep: scores[sep])
    if layout.is_list:
        return _most_consistent(_separators_of_list(candidates, head))
    consistent = {sep: score for sep, score in candidates.items() if score.consistency >= 0.5}
    return _most_consistent(consistent or scores)


def _score(head: Sequence[str], sep: str, layout: Layout) -> _Score | None:
    """None if the separator splits no row."""
    if not any(sep in line for line in head) or (sep == " " and layout.is_list):
        return None
    rows = _split_leniently(head, sep)
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not widths:
        return None
    width, count = widths.most_common(1)[0]
    n_names = max(
        (count_names(cells, layout) for cells in rows[:MAX_TITLE_ROWS] if len(cells) > 1), default=0
    )
    return _Score(n_names, count / len(rows), width)


def _separators_of_list(scores: Mapping[str, _Score], head: Sequence[str]) -> dict[str, _Score]:
    """A list may be one column of names that hold commas, so it takes more to believe in a separator."""
    believable = {sep: score for sep, score in scores.items() if score.consistency == 1}
    if "," in believable and not believable[","].n_names and any(", " in line for line in head):
        del believable[","]
    return believable


def _most_consistent(scores: Mapping[str, _Score]) -> str:
    if not scores:
        return _NO_SEPARATOR
    best = max(scores, key=lambda sep: scores[sep].consistency)
    if best == "|" and "," in scores:  # in "a,x|y,1" the bar is inside a field
        comma = scores[","]
        if comma.consistency == scores[best].consistency and comma.width > scores[best].width:
            return ","
    return best


def _split_leniently(head: Sequence[str], sep: str) -> list[list[str]]:
    """The rows that a separator would give, forgiving any quoting."""
    lines = (line[:10_000].replace(sep, _PLACEHOLDER) for line in head)
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(filter(count_filled, csv.reader(lines, delimiter=_PLACEHOLDER, skipinitialspace=True)))
    return rows
