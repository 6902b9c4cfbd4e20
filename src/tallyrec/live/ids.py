"""A model's ids, followed by those that have come since. No index changes as more come."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tallyrec.data.id_text import id_text
from tallyrec.data.vocabulary import RawIds, Vocabulary, as_id_array, integer_array, text_array


class Growing:
    """An array that is appended to in constant time. A part that has been handed out never changes."""

    def __init__(self, initial: np.ndarray) -> None:
        self._buffer = initial
        self.values = initial

    def extend(self, more: np.ndarray) -> None:
        start, stop = len(self.values), len(self.values) + len(more)
        if stop > len(self._buffer):
            self._buffer = np.empty((stop + stop // 4 + 64, *more.shape[1:]), self._buffer.dtype)
            self._buffer[:start] = self.values
        if len(more):
            self._buffer[start:stop] = more
            self.values = self._buffer[:stop]


class IdBook:
    """Numbers the ids of one side as they arrive."""

    def __init__(self, fitted: Vocabulary) -> None:
        self.fitted = fitted
        self.added: dict[str, int] = {}
        self.hidden: frozenset[int] = frozenset()  # removed. An id that comes back gets a new index
        self._ids = Growing(fitted.ids if len(fitted) else np.empty(0, np.int64))
        self._frozen: LiveIds | None = None

    def __len__(self) -> int:
        return len(self._ids.values)

    def numbered(self, texts: Sequence[str]) -> np.ndarray:
        """Each id's index, which is made if need be."""
        distinct = list(dict.fromkeys(texts))
        index_of = dict(zip(distinct, self.frozen().indices(distinct).tolist(), strict=True))
        if new := [text for text, index in index_of.items() if index < 0]:
            index_of |= zip(new, range(len(self), len(self) + len(new)), strict=True)
            self._add(new)
            self.added |= {text: index_of[text] for text in new}
        return np.fromiter(map(index_of.__getitem__, texts), np.int32, len(texts))

    def hide(self, indices: Sequence[int]) -> None:
        self.hidden |= set(indices)
        self._frozen = None

    def frozen(self) -> "LiveIds":
        """The ids so far."""
        if self._frozen is None:
            self._frozen = LiveIds(self._ids.values, self)
        return self._frozen

    def _add(self, texts: list[str]) -> None:
        """Integers stay integers until an id is something else."""
        known = self._ids.values
        numbers = None if known.dtype == object else integer_array(texts)
        if known.dtype != object and (numbers is None or numbers.dtype != known.dtype):
            self._ids, numbers = Growing(text_array(map(str, known.tolist()))), None
        self._ids.extend(text_array(texts) if numbers is None else numbers)
        self._frozen = None


class LiveIds(Vocabulary):
    """A vocabulary for looking ids up. Unlike any other, it does not ascend."""

    def __init__(self, ids: np.ndarray, book: IdBook) -> None:
        super().__init__(ids)
        self._fitted, self._added, self.hidden = book.fitted, book.added, book.hidden

    @cached_property
    def longest(self) -> int:
        return self._fitted.longest

    def indices(self, ids: RawIds, *, warn: bool = False) -> np.ndarray:
        raw = as_id_array(ids)
        indices = self._fitted.indices(raw)
        if self.hidden:
            indices[[index in self.hidden for index in indices.tolist()]] = -1
        if self._added and -1 in indices:
            unknown = np.flatnonzero(indices < 0)
            found = (self._added.get(id_text(id_), -1) for id_ in raw[unknown].tolist())
            indices[unknown] = [
                index if index < len(self) and index not in self.hidden else -1 for index in found
            ]
        return indices
