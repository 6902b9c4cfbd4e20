"""A check that a delimited file leaves a parser no choice, so that any two parsers find the same cells.

DuckDB forgives what `DelimitedTable` refuses or reads otherwise: it drops the rows after a quote that never
closes, lets two stray quotes swallow rows, and passes over extra empty fields and bytes that are not UTF-8.
"""

import codecs
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

MAX_FIELD_LENGTH = 1 << 24  # characters within one pair of quotes
_CHUNK_BYTES = 1 << 18  # small enough for the processor's cache
_QUOTE = ord('"')
_LINE_FEED = ord("\n")


def swallowed_rows(width: int, lines: Sequence[str], sep: str) -> bool:
    """Whether two stray quotes made one row of lines that are each a whole row."""
    are_whole = all(line.count(sep) == width - 1 for line in lines if line.strip())
    return len(lines) > 1 and width > 1 and are_whole


def count_separators(path: Path, sep: str, width: int, quotes: bool | None) -> int | None:
    """The number of separators between fields, or None unless the text is UTF-8 with standard quoting."""
    total = 0
    with path.open("rb") as file:
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        while chunk := file.read(_CHUNK_BYTES) + file.readline(MAX_FIELD_LENGTH):
            if quotes is not False and _may_quote(chunk, sep):
                chunk += _rest_of_quote(chunk, file)
                count = _count_outside_quotes(chunk, sep, width, quotes)
            else:
                count = _count(chunk, sep)
            if count is None or not _is_utf8(chunk):
                return None
            total += count
    return total


def _count(chunk: bytes, sep: str) -> int:
    if len(sep) > 1:
        return chunk.count(sep.encode())
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(sep)))


def _is_utf8(chunk: bytes) -> bool:
    try:
        return chunk.isascii() or bool(chunk.decode())
    except UnicodeDecodeError:
        return False


def _may_quote(chunk: bytes, sep: str) -> bool:
    """Whether a quote could open a field, unlike the one in 12" vinyl."""
    if b'"' not in chunk:
        return False
    return chunk.startswith(b'"') or any(f'{before}"'.encode() in chunk for before in (sep, *"\n\r "))


def _rest_of_quote(chunk: bytes, file: BinaryIO) -> bytes:
    """The further lines of a row that ``chunk`` leaves inside quotes."""
    rest = bytearray()
    n_quotes = _count(chunk, '"')
    while n_quotes % 2 and len(rest) < MAX_FIELD_LENGTH and (line := file.readline(MAX_FIELD_LENGTH)):
        rest += line
        n_quotes += line.count(b'"')
    return bytes(rest)


def _count_outside_quotes(chunk: bytes, sep: str, width: int, quotes: bool | None) -> int | None:
    """`count_separators` for whole rows, some with quotes."""
    if len(sep) > 1:
        return None
    padded = b"\n" + chunk + b"\n"
    text = np.frombuffer(padded, np.uint8)
    is_quote = text == _QUOTE
    is_sep = text == ord(sep)
    is_break = (text == _LINE_FEED) | (text == ord("\r"))
    is_inside = _odd_so_far(is_quote)  # from an opening quote up to its closing one
    is_bare = ~(is_inside | is_quote | is_sep | is_break)
    touches_quote = (is_bare[:-1] & is_quote[1:]) | (is_quote[:-1] & is_bare[1:])
    if is_inside[-1] or touches_quote.any():
        return None
    inner_breaks = np.flatnonzero(is_break & is_inside)
    if len(inner_breaks) and not quotes:
        row_ends = np.flatnonzero(is_break & ~is_inside)
        for row in np.unique(row_ends.searchsorted(inner_breaks)).tolist():
            lines = padded[row_ends[row - 1] + 1 : row_ends[row]].splitlines()
            if swallowed_rows(width, [line.decode(errors="replace") for line in lines], sep):
                return None
    return int(np.count_nonzero(is_sep & ~is_inside))


def _odd_so_far(marks: np.ndarray) -> np.ndarray:
    """As ``np.logical_xor.accumulate``, but eight marks at a time."""
    bits = np.packbits(marks)
    for shift in (1, 2, 4):
        bits ^= bits >> shift
    bits[1:] ^= np.bitwise_xor.accumulate(bits[:-1] & 1) * np.uint8(255)
    return np.unpackbits(bits, count=len(marks)).view(bool)
