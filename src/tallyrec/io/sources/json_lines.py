"""JSON Lines, and a JSON array of the same records, as a table of text."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain, islice
from typing import TypeAlias, cast

from tallyrec.errors import DataError
from tallyrec.io.cells import count_text
from tallyrec.io.columns.names import roles_named
from tallyrec.io.table import ABSENT, KEY_ROWS, Column, Input, RawTable, Row
from tallyrec.io.text import format_suffix
from tallyrec.messages import shown

_Json: TypeAlias = "dict[str, _Json] | list[_Json] | str | bool | None"  # numbers are decoded as text

_JSON_START = re.compile(r'\{\s*("|$)|\[\s*(\{|$)')


class _Fraction(str):
    """The digits of a JSON number whose point is a decimal mark, whatever the file's texts use."""

    __slots__ = ()


# Numbers keep their digits, since they may be ids.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=_Fraction, parse_constant=str)


class JsonTable(RawTable):
    """A file of JSON objects, whose keys are the columns."""

    suffixes = (".json", ".jsonl", ".ndjson")
    is_typed = False

    @classmethod
    def takes(cls, input_: Input) -> bool:
        if not input_.first_line or input_.layout.sep is not None:
            return False
        return format_suffix(input_.path) in cls.suffixes or bool(_JSON_START.match(input_.first_line))

    def __init__(self, input_: Input) -> None:
        super().__init__(input_)
        self._is_array = input_.first_line.startswith("[")
        self._unit = "record" if self._is_array else "line"
        self.form = "a JSON array" if self._is_array else "JSON Lines"
        head = [record for _, record in islice(self._objects(), KEY_ROWS)]
        # Keys that differ only in case or spacing are one column, unless a record has both.
        shapes = dict.fromkeys(map(tuple, head))
        twins = {key for keys in shapes for key, n in Counter(map(_folded, keys)).items() if n > 1}
        columns: dict[str, str] = {}  # each key as it is matched -> its first spelling
        for key in chain(*shapes):
            columns.setdefault(key if _folded(key) in twins else _folded(key), key)
        self.names = list(columns.values()) or [""]
        self._positions = {key: position for position, key in enumerate(columns)}
        self._positions |= {key: position for position, key in enumerate(self.names)}
        self.nested_names = {key for record in head for key, cell in record.items() if isinstance(cell, list)}

    def _records(self) -> Iterator[tuple[int, list[object]]]:
        """Each record's number and its row."""
        for number, record in self._objects():
            row: list[object] = [ABSENT] * len(self.names)
            for key, cell in record.items():
                position = self._positions.get(key if key in self._positions else _folded(key))
                if position is None and roles_named([key]):
                    raise self._key_error(number, f"the key {shown(key)} is not in earlier records")
                if position is not None:
                    if row[position] is not ABSENT:
                        raise self._key_error(number, "a key is there twice")
                    row[position] = cell
            yield number, row

    def rows(self) -> Iterator[Row]:
        return (row for _, row in self._records())

    def locate(self, row: int, position: int) -> tuple[str, object]:
        number, cells = next(islice(self._records(), row, None))
        return self._place(f"{self._unit} {number}", position), cells[position]

    def columns(self, positions: Mapping[str, int]) -> dict[str, Column]:
        rows = self._rows_with_counts(positions["value"]) if "value" in positions else self.rows()
        return self._encode(rows, positions, positions)

    def _rows_with_counts(self, position: int) -> Iterator[Row]:
        """The rows, with the JSON numbers among the counts respelled so that no decimal mark changes them."""
        for _, cells in self._records():
            if isinstance(cell := cells[position], _Fraction):
                cells[position] = _unmarked(cell)
            yield cells

    def _key_error(self, number: int, fault: str) -> DataError:
        return DataError(f"{self.origin}, {self._unit} {number}: {fault}. Give every record the same keys.")

    def _objects(self) -> Iterator[tuple[int, dict[str, object]]]:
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

    def _cells(self, record: _Json, number: int) -> dict[str, object]:
        """A record's cells by key. In a list of ids, a record may be a bare id."""
        if isinstance(record, dict):
            return dict(_flattened(record, "", self.input.layout.is_catalogue))
        if isinstance(record, str) and self.input.layout.is_list:
            return {"id": record}
        raise DataError(
            f"{self.origin}, {self._unit} {number}: expected an object such as "
            f'{{"user": "ana", "item": "tea"}}, found {shown(record)}.'
        )


def _folded(key: str) -> str:
    return key.strip().casefold()


@lru_cache(maxsize=1 << 12)
def _unmarked(fraction: str) -> str:
    """A JSON number as a text that reads the same with either decimal mark."""
    return count_text(float(fraction))


def _flattened(record: dict[str, _Json], prefix: str, is_catalogue: bool) -> Iterator[tuple[str, object]]:
    """Each key with its cell, as text or a list. Nested keys are joined with a dot."""
    for key, cell in record.items():
        if isinstance(cell, dict):
            yield from _flattened(cell, f"{prefix}{key}.", is_catalogue)
        elif isinstance(cell, str):
            yield prefix + key, cell
        elif cell is None:
            yield prefix + key, ""
        elif isinstance(cell, bool):
            yield prefix + key, json.dumps(cell)
        elif is_catalogue:
            entries = [entry for entry in cell if isinstance(entry, str)]
            yield prefix + key, json.dumps(entries, ensure_ascii=False)
        else:
            yield prefix + key, cell
