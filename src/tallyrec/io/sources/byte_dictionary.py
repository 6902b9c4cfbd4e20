"""The distinct fields of one column of a large text file, kept as bytes until the end."""

import threading
from typing import NamedTuple

import numpy as np

from tallyrec.io.categorical import Categorical
from tallyrec.numerics import fields


class Fields(NamedTuple):
    """One column of a chunk of rows."""

    text: bytes  # with `fields.PADDING`
    spans: np.ndarray
    is_quoted: bool  # whether two quotes within a field stand for one


class ByteDictionary:
    """Threads may `encode` at once. The codes of the `column` do not depend on their order."""

    def __init__(self) -> None:
        self._table = np.zeros((1024, 2), np.uint64)
        self._store = np.zeros(1024, np.uint64)
        self._sizes = np.zeros(2, np.int64)
        self._lock = threading.Lock()

    def encode(self, column: Fields) -> np.ndarray:
        """A provisional code for each field, or -1 for an empty one."""
        text, spans, _ = _without_doubled_quotes(column) if column.is_quoted else column
        words = np.ndarray(len(text) - 7, np.uint64, text, strides=1)
        hashes, codes = np.empty(len(spans), np.uint64), np.empty(len(spans), np.int32)
        fields.hash_fields(words, spans, hashes)
        with self._lock:
            self._make_room(len(spans), 2 * len(spans) + len(text) // 8)
            fields.encode(words, spans, hashes, self._table, self._store, self._sizes, codes)
        return codes

    def column(self, chunks: list[np.ndarray]) -> Categorical:
        """The column of all these codes, with its categories in ascending order."""
        entries = self._table[self._table[:, 0] != 0, 1].astype(np.int64)
        entries = entries[np.argsort(self._store[entries + 1].byteswap())]  # by their first eight bytes
        lengths, codes = np.divmod(self._store[entries].astype(np.int64), 2**32)
        stored = self._store[: self._sizes[1]].tobytes()
        spans = zip((8 * entries + 8).tolist(), (8 * entries + 8 + lengths).tolist(), strict=True)
        cells = np.array([stored[start:stop].decode() for start, stop in spans], object)
        order = np.argsort(cells, kind="stable")  # which is quick for cells that are nearly in order
        places = np.full(len(cells) + 1, -1, np.int32)
        places[codes[order]] = np.arange(len(cells))
        return Categorical(cells[order], np.concatenate([places.take(each) for each in chunks]))

    def _make_room(self, n_entries: int, n_words: int) -> None:
        n_slots = 3 * int(self._sizes[0] + n_entries) // 2
        if n_slots > len(self._table):
            old, self._table = self._table, np.zeros((2 ** n_slots.bit_length(), 2), np.uint64)
            fields.move_slots(old, self._table)
        if self._sizes[1] + n_words > len(self._store):
            self._store = np.append(self._store, np.zeros(len(self._store) + n_words, np.uint64))


def _without_doubled_quotes(column: Fields) -> Fields:
    """The same fields in a text in which each pair of quotes within them is one."""
    if b'""' not in column.text:
        return column
    text = np.frombuffer(column.text, np.uint8)
    quotes = np.flatnonzero(text == fields.QUOTE)
    closing, opening = quotes[1:-1:2], quotes[2::2]
    doubles = opening[opening == closing + 1]
    spans = (column.spans - np.searchsorted(doubles, column.spans)).astype(np.int32)
    return Fields(np.delete(text, doubles).tobytes(), spans, False)
