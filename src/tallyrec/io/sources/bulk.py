"""The fast path through a large delimited file.

It has no rules of its own. It serves only a file whose fields are beyond doubt, and any other goes line by
line through `DelimitedTable`, which either makes sense of it or names the fault. It converts only numbers
and times of the plainest spelling, and leaves a column with any other as text.
"""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from tallyrec.io.numbers import looks_like_number, needs_point
from tallyrec.io.roles import ID_ROLES
from tallyrec.io.sources.byte_dictionary import ByteDictionary, Fields
from tallyrec.io.sources.quote_guard import is_beyond_doubt, whole_rows
from tallyrec.io.sources.text_table import TextTable
from tallyrec.io.table import Column
from tallyrec.io.text import UNPACKING_ERRORS, unpacked
from tallyrec.io.times import numeric_times
from tallyrec.numerics import fields
from tallyrec.numerics.thread_limit import allowed_threads
from tallyrec.numerics.threads import Threads, stop_if_abandoned

_MAX_THREADS = 8
_MAX_BYTES = 2**30  # of a chunk, whose places are 32-bit
_ENDING = b"\n" + bytes(fields.PADDING)

_Reader = Callable[[Fields], np.ndarray]


class _DoubtError(Exception):
    """The file has to be read line by line."""


def bulk_columns(table: TextTable, sep: str, positions: Mapping[str, int]) -> dict[str, Column] | None:
    """The column at each role's position, or None if the file has to be read line by line."""
    if not _suits_bulk(table, sep) or positions.keys().isdisjoint(ID_ROLES):
        return None
    try:
        with unpacked(table.input.path) as path:
            columns = _fetch(path, table, sep, positions, {"value", "time"})
            unusual = {role: at for role, at in positions.items() if role not in columns}
            columns |= _fetch(path, table, sep, unusual, set()) if unusual else {}
    except (_DoubtError, *UNPACKING_ERRORS):
        return None
    return {role: columns[role] for role in positions}


def _suits_bulk(table: TextTable, sep: str) -> bool:
    """Whether the file is UTF-8, has several columns and no titles, and is not aligned with spaces."""
    encoding = (table.input.layout.encoding or "utf-8").lower()
    return (
        table.first_line == 1
        and len(table.names) > 1
        and sep != " "
        and sep[0] != "\0"
        and len(sep.encode()) < fields.PADDING
        and re.fullmatch(r"utf[-_]?8([-_]sig)?", encoding) is not None
    )


def _fetch(
    path: Path, table: TextTable, sep: str, positions: Mapping[str, int], number_roles: set[str]
) -> dict[str, Column]:
    """One pass over the file. A column of numbers with any unusual cell is left out."""
    dictionaries = {role: ByteDictionary() for role in positions.keys() - number_roles}
    readers: dict[str, _Reader] = {role: each.encode for role, each in dictionaries.items()}
    for role in positions.keys() & number_roles:
        readers[role] = _number_reader(role, table.first_cells(positions[role]), table.input.layout.decimal)
    placed = [(positions[role], reader) for role, reader in readers.items()]
    parts = dict(zip(readers, _read_chunks(path, table, sep, placed), strict=True))

    def joined(role: str) -> Column | None:
        if role in dictionaries:
            return dictionaries[role].column(parts.pop(role))
        if np.isinf(numbers := np.concatenate(parts.pop(role))).any():
            return None
        is_numeric_time = role == "time" and _starts_with_number(table.first_cells(positions[role]))
        return numeric_times(numbers) if is_numeric_time else numbers

    with Threads(min(allowed_threads(), 2)) as threads:
        columns = zip(readers, threads.map(joined, readers), strict=True)
    return {role: column for role, column in columns if column is not None}


def _read_chunks(
    path: Path, table: TextTable, sep: str, readers: Sequence[tuple[int, _Reader]]
) -> list[list[np.ndarray]]:
    """What each reader makes of the column at its position, chunk by chunk."""
    quotes, width = table.input.layout.quotes, len(table.names)
    results: dict[int, list[np.ndarray]] = {}
    lock = threading.Lock()
    with path.open("rb") as file, Threads(min(allowed_threads(), _MAX_THREADS)) as threads:
        chunks = whole_rows(file, sep, quotes)
        numbered = enumerate(chunks)

        def work(_: int) -> None:
            while True:
                stop_if_abandoned()
                with lock:
                    number, (chunk, is_quoted) = next(numbered, (-1, (b"", False)))
                if number < 0:
                    return
                text = chunk + _ENDING
                is_plain = len(chunk) <= _MAX_BYTES and is_beyond_doubt(chunk, is_quoted, sep, width, quotes)
                if not is_plain or (spans := _spans(text, is_quoted, sep, width)) is None:
                    with lock:
                        chunks.close()  # which ends the other threads too
                    raise _DoubtError
                spans = spans[:, int(table.has_header and number == 0) :]
                results[number] = [reader(Fields(text, spans[at], is_quoted)) for at, reader in readers]

        threads.map(work, range(threads.count))
    return [[results[number][place] for number in range(len(results))] for place in range(len(readers))]


def _spans(text: bytes, is_quoted: bool, sep: str, width: int) -> np.ndarray | None:
    """(columns, rows, 2): where each field starts and ends. None if a row has another width."""
    separator = np.frombuffer(sep.encode(), np.uint8)
    spans = np.empty((width, len(text) // width + 1, 2), np.int32)
    n_rows = fields.split(
        np.frombuffer(text, np.uint8), is_quoted, separator, np.empty(len(text), np.int32), spans
    )
    return None if n_rows < 0 else spans[:, :n_rows]


def _number_reader(role: str, first_cells: Sequence[str], decimal: str | None) -> _Reader:
    """It takes counts or times that are spelled as the first cells are."""
    if role == "time":
        return partial(_numbers, np.float64, True, not _starts_with_number(first_cells))
    has_point = any(map(needs_point, first_cells)) if decimal is None else decimal == "."
    return partial(_numbers, np.float32, has_point, False)


def _numbers(dtype: type, allows_point: bool, are_times: bool, column: Fields) -> np.ndarray:
    numbers: np.ndarray = np.empty(len(column.spans), dtype)
    fields.read_numbers(np.frombuffer(column.text, np.uint8), column.spans, allows_point, are_times, numbers)
    return numbers


def _starts_with_number(cells: Sequence[str]) -> bool:
    return any(map(looks_like_number, cells[:1]))
