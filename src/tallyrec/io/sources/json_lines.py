"""JSON Lines, and a JSON array of the same records, as a table of text."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import TypeAlias, cast

from tallyrec.errors import DataError
from tallyrec.io.cells import count_text
from tallyrec.io.columns.names import roles_named
from tallyrec.io.sources.headers import Line
from tallyrec.io.sources.text_table import TextTable
from tallyrec.io.table import Column, Input, Row
from tallyrec.io.text import format_suffix
from tallyrec.messages import shown

_Json: TypeAlias = "dict[str, _Json] | list[_Json] | str | bool | None"  # numbers are decoded as text

_JSON_START = re.compile(r'\{\s*("|$)|\[\s*(\{|$)')
_KEY_RECORDS = 10_000  # the columns are the keys of this many records


class _Fraction(str):
    """The digits of a JSON number whose point is a decimal mark, whatever the file's texts use."""

    __slots__ = ()


# Numbers keep their digits, since they may be ids.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=_Fraction, parse_constant=str)


class JsonTable(TextTable):
    """A file of JSON objects, whose keys are the columns."""

    suffixes = (".json", ".jsonl", ".ndjson")

    @classmethod
    def takes(cls, input_: Input) -> bool:
        if not input_.first_line or input_.layout.sep is not None:
            return False
        return format_suffix(input_.path) in cls.suffixes or bool(_JSON_START.match(input_.first_line))

    def __init__(self, input_: Input) -> None:
        super().__init__(input_)
        self._is_array = input_.first_line.startswith("[")
        self.unit = "record" if self._is_array else "line"
        format_name = "a JSON array" if self._is_array else "JSON Lines"
        self._read_head(format_name, replace(input_.layout, header=True))
        self.form = format_name  # with no word of a header, which the file does not have

    def _lines(self) -> Iterator[Line]:
        """A header of the keys, then the records. Keys that differ only in case or spacing are one column."""
        columns: dict[str, str] = {}  # normalized key -> its first spelling
        for _, record in islice(self._objects(), _KEY_RECORDS):
            for key in record:
                columns.setdefault(key.strip().casefold(), key)
        yield 0, list(columns.values())
        for number, record in self._objects():
            cells = {key.strip().casefold(): cell for key, cell in record.items()}
            late = [key for key in cells.keys() - columns.keys() if roles_named([key])]
            if late:
                raise self._key_error(number, f"the key {shown(late[0])} is not in earlier records")
            if len(cells) < len(record):
                raise self._key_error(number, "a key is there twice")
            yield number, [cells.get(key, "") for key in columns]

    def columns(self, positions: Mapping[str, int]) -> dict[str, Column]:
        if "value" not in positions:
            return super().columns(positions)
        return self._encode(self._rows_with_counts(positions["value"]), positions)

    def _rows_with_counts(self, position: int) -> Iterator[Row]:
        """The rows, with the JSON numbers among the counts respelled so that no decimal mark changes them."""
        for _, cells in self._records():
            if isinstance(cells[position], _Fraction):
                cells[position] = _unmarked(cells[position])
            yield cells

    def _key_error(self, number: int, fault: str) -> DataError:
        return DataError(f"{self.origin}, {self.unit} {number}: {fault}. Give every record the same keys.")

    def _objects(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each record's number and its cells by key."""
        lines = self.input.lines()
        if self._is_array:
            records = cast(list[_Json], self._decoded("".join(lines), 1))
            for number, record in enumerate(records, 1):
                yield number, self._cells(record, number)
            return
        for number, line in enumerate(lines, 1):
            if line.strip():
                yield number, self._cells(self._decoded(line.strip(), number), number)

    def _decoded(self, text: str, first_line: int) -> _Json:
        try:
            return _DECODER.decode(text)
        except json.JSONDecodeError as error:
            raise DataError(
                f"{self.origin}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}, "
                f"at character {error.colno}). Write one whole object on each line, or one array of them."
            ) from None
        except RecursionError:
            raise DataError(f"{self.origin}, line {first_line}: the JSON is nested too deeply.") from None

    def _cells(self, record: _Json, number: int) -> dict[str, str]:
        """A record's cells by key. In a list of ids, a record may be a bare id."""
        if isinstance(record, dict):
            return dict(_flattened(record, "", self.input.layout.is_catalogue))
        if isinstance(record, str) and self.input.layout.is_list:
            return {"id": record}
        raise DataError(
            f"{self.origin}, {self.unit} {number}: expected an object such as "
            f'{{"user": "ana", "item": "tea"}}, found {shown(record)}.'
        )


@lru_cache(maxsize=1 << 12)
def _unmarked(fraction: str) -> str:
    """A JSON number as a text that reads the same with either decimal mark."""
    return count_text(float(fraction))


def _flattened(record: dict[str, _Json], prefix: str, keeps_lists: bool) -> Iterator[tuple[str, str]]:
    """Each key with its cell as text. Nested keys are joined with a dot, and any lists stay JSON."""
    for key, cell in record.items():
        if isinstance(cell, dict):
            yield from _flattened(cell, f"{prefix}{key}.", keeps_lists)
        elif isinstance(cell, str):
            yield prefix + key, cell
        elif cell is None:
            yield prefix + key, ""
        elif isinstance(cell, bool):
            yield prefix + key, json.dumps(cell)
        elif keeps_lists:
            entries = [entry for entry in cell if isinstance(entry, str)]
            yield prefix + key, json.dumps(entries, ensure_ascii=False)
