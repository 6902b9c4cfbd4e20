"""A check that a delimited file leaves a parser no choice, so that any two parsers find the same cells.

The fast path takes every quote for one that opens or closes a field. `DelimitedTable` refuses, or reads
otherwise, a quote that never closes, two stray quotes that swallow rows, and bytes that are not UTF-8.
"""

import codecs
from collections.abc import Generator, Sequence
from typing import BinaryIO

import numpy as np

MAX_FIELD_LENGTH = 1 << 24  # characters within one pair of quotes
_CHUNK_BYTES = 1 << 20  # small enough for the processor's cache, and large enough to keep threads busy
_QUOTE = ord('"')
_LINE_FEED = ord("\n")


def swallowed_rows(width: int, lines: Sequence[str], sep: str) -> bool:
    """Whether two stray quotes made one row of lines that are each a whole row."""
    are_whole = all(line.count(sep) == width - 1 for line in lines if line.strip())
    return len(lines) > 1 and width > 1 and are_whole


def whole_rows(file: BinaryIO, sep: str, quotes: bool | None) -> Generator[tuple[bytes, bool], None, None]:
    """Chunks that end with a row, and whether each may have quoted fields."""
    if file.read(3) != codecs.BOM_UTF8:
        file.seek(0)
    while chunk := file.read(_CHUNK_BYTES) + file.readline():
        is_quoted = quotes is not False and _may_quote(chunk, sep)
        yield (chunk + _rest_of_quote(chunk, file) if is_quoted else chunk), is_quoted


def is_beyond_doubt(chunk: bytes, is_quoted: bool, sep: str, width: int, quotes: bool | None) -> bool:
    """Whether some `whole_rows` are UTF-8, with standard quoting."""
    return _is_utf8(chunk) and (not is_quoted or _has_standard_quotes(chunk, sep, width, quotes))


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
    n_quotes = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == _QUOTE))
    while n_quotes % 2 and len(rest) < MAX_FIELD_LENGTH and (line := file.readline(MAX_FIELD_LENGTH)):
        rest += line
        n_quotes += line.count(b'"')
    return bytes(rest)


def _has_standard_quotes(chunk: bytes, sep: str, width: int, quotes: bool | None) -> bool:
    if len(sep.encode()) > 1:
        return False
    padded = b"\n" + chunk + b"\n"
    text = np.frombuffer(padded, np.uint8)
    is_quote = text == _QUOTE
    is_sep = text == ord(sep)
    is_break = (text == _LINE_FEED) | (text == ord("\r"))
    is_inside = _odd_so_far(is_quote)  # from an opening quote up to its closing one
    is_bare = ~(is_inside | is_quote | is_sep | is_break)
    touches_quote = (is_bare[:-1] & is_quote[1:]) | (is_quote[:-1] & is_bare[1:])
    if is_inside[-1] or touches_quote.any():
        return False
    inner_breaks = np.flatnonzero(is_break & is_inside)
    if len(inner_breaks) and not quotes:
        row_ends = np.flatnonzero(is_break & ~is_inside)
        for row in np.unique(row_ends.searchsorted(inner_breaks)).tolist():
            lines = padded[row_ends[row - 1] + 1 : row_ends[row]].splitlines()
            if swallowed_rows(width, [line.decode(errors="replace") for line in lines], sep):
                return False
    return True


def _odd_so_far(marks: np.ndarray) -> np.ndarray:
    """As ``np.logical_xor.accumulate``, but eight marks at a time."""
    bits = np.packbits(marks)
    for shift in (1, 2, 4):
        bits ^= bits >> shift
    bits[1:] ^= np.bitwise_xor.accumulate(bits[:-1] & 1) * np.uint8(255)
    return np.unpackbits(bits, count=len(marks)).view(bool)
