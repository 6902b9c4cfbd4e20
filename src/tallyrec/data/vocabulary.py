"""The link between the user's own ids and the indices of a matrix."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import cached_property
from itertools import pairwise, repeat
from typing import TypeAlias, cast

import numpy as np

from tallyrec.data.id_text import are_canonical, id_text, normalised
from tallyrec.data.twin_ids import Spellings, plain_spelling, twins_in_column, without_fraction
from tallyrec.errors import DataError, LimitError
from tallyrec.messages import shown

Id: TypeAlias = str | int | float | bytes | np.generic
Ids: TypeAlias = Id | Iterable[Id]
"""One id, or any collection of them."""

RawIds: TypeAlias = Id | Iterable[object]
"""Ids as a table holds them: of any type, and perhaps with gaps."""

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")  # as Python prints one, so never "007" or "+7"
MAX_IDS = 2**31 - 1  # an index is an int32
_MAX_BISECTED = 64  # up to this many text ids are found by bisection, which needs no dict built first
_CHUNK = 1 << 22  # integer ids encoded at a time


class Vocabulary:
    """Distinct ids in ascending order; an id's position is its index.

    ``ids`` holds 64-bit integers, or ``str`` objects in code point order. Build one from raw ids with
    `of` or `encode`: the constructor trusts its argument.
    """

    def __init__(self, ids: np.ndarray) -> None:
        if len(ids) > MAX_IDS:
            raise LimitError(
                f"There are {len(ids):,} distinct ids of one kind, and the limit is {MAX_IDS:,}."
            )
        self.ids = ids.view()
        self.ids.flags.writeable = False

    @classmethod
    def of(cls, ids: RawIds) -> "Vocabulary":
        """The vocabulary of any ids, repeated or not. Missing ones are left out."""
        return cls.encode(ids)[0]

    @classmethod
    def encode(cls, ids: RawIds) -> tuple["Vocabulary", np.ndarray]:
        """The vocabulary of ``ids``, and each one's int32 index in it: -1 where it is missing or blank.

        Whole numbers give integer ids. If any id is something else, all become text.
        """
        raw = as_id_array(ids)
        if raw.dtype.kind in "iu":
            return cls._encode_integers(raw)
        values = raw.tolist()
        if are_canonical(values):
            return cls(text_array(values)), np.arange(len(values), dtype=np.int32)
        texts = list(map(id_text, values))
        distinct = list(filter(None, dict.fromkeys(texts)))  # in their order, which is often sorted
        refuse_rounded(values, raw.dtype)
        _refuse_merged_bytes(values, texts)
        integers = None
        if all(_is_number(value) for value, text in zip(values, texts, strict=True) if text):
            integers = integer_array(distinct)
        ordered = text_array(sorted(distinct)) if integers is None else np.sort(integers)
        index_of = {str(id_): index for index, id_ in enumerate(ordered.tolist())}
        return cls(ordered), np.fromiter(map(index_of.get, texts, repeat(-1)), np.int32, len(texts))

    @classmethod
    def _encode_integers(cls, raw: np.ndarray) -> tuple["Vocabulary", np.ndarray]:
        """`encode` for integers. It works a chunk at a time, so a long column is never copied whole."""
        chunks = [slice(start, start + _CHUNK) for start in range(0, max(len(raw), 1), _CHUNK)]
        distinct = _distinct(np.concatenate([_distinct(raw[chunk]) for chunk in chunks]))
        codes = np.empty(len(raw), np.int32)
        is_dense = len(raw) > 0 and int(distinct[0]) >= 0 and int(distinct[-1]) < 4 * len(raw)
        if is_dense:
            lookup = np.empty(int(distinct[-1]) + 1, np.int32)
            lookup[distinct] = np.arange(len(distinct))
            for chunk in chunks:
                codes[chunk] = lookup[raw[chunk]]
        else:
            for chunk in chunks:
                codes[chunk] = np.searchsorted(distinct, raw[chunk])
        needs_unsigned = len(raw) > 0 and int(distinct[-1]) >= 2**63
        return cls(distinct.astype(np.uint64 if needs_unsigned else np.int64)), codes

    def __len__(self) -> int:
        return len(self.ids)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vocabulary):
            return NotImplemented
        return self is other or (self.ids.dtype == other.ids.dtype and np.array_equal(self.ids, other.ids))

    def __repr__(self) -> str:
        first_ids = ", ".join(map(repr, self.ids[:3].tolist()))
        more = ", ..." if len(self) > 3 else ""
        return f"Vocabulary({len(self):,} ids: {first_ids}{more})"

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return Vocabulary, (self.ids,)

    @property
    def is_text(self) -> bool:
        """Whether the ids are strings rather than integers."""
        return self.ids.dtype == object

    @cached_property
    def longest(self) -> int:
        """The number of characters in the longest text id."""
        return max(map(len, self.ids.tolist()), default=0) if self.is_text else 0

    def texts(self) -> np.ndarray:
        """Every id as text, in index order."""
        return self.ids if self.is_text else text_array(map(str, self.ids.tolist()))

    def has(self, id_: str) -> bool:
        """Whether an id, or its twin, is here."""
        return bool(self.indices([id_])[0] >= 0)

    def indices(self, ids: RawIds, *, warn: bool = False) -> np.ndarray:
        """The int64 index of each id, or -1. 42 finds "42" and the reverse.

        An id that is not here finds its twin, as 7 finds "007" or "7.0", unless either side has both.
        """
        raw = as_id_array(ids)
        indices = self._indices(raw)
        if (not self.is_text and raw.dtype.kind in "iu") or -1 not in indices:
            return indices
        unknown = np.flatnonzero(indices < 0)
        texts = list(map(id_text, raw[unknown].tolist()))
        if any(map(plain_spelling, texts)):
            given = Spellings.among(set(map(id_text, raw.tolist())))
            indices[unknown] = self._indices(
                as_id_array([self._spellings.twin_of(text, given) for text in texts])
            )
        return indices

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings.among(self.ids.tolist() if self.is_text else [])

    def without_twins(self) -> tuple["Vocabulary", np.ndarray | None]:
        """One column's ids with each set of twins as one, and the new index of each, if any has changed."""
        kept = twins_in_column(self.ids.tolist()) if self.is_text else {}
        if not kept:
            return self, None
        return Vocabulary.encode([kept.get(text, text) for text in self.ids.tolist()])

    def _indices(self, raw: np.ndarray) -> np.ndarray:
        if len(self) == 0:
            return np.full(len(raw), -1, np.int64)
        if self.is_text:
            return self._text_indices(list(map(id_text, raw.tolist())))
        return self._integer_indices(raw)

    def _integer_indices(self, raw: np.ndarray) -> np.ndarray:
        """`indices` among integer ids. Whatever their type cannot hold is unknown."""
        if len(raw) == 1:  # as in a server's request, for which the array calls below are slow
            text = id_text(raw.tolist()[0])
            return np.array([self._bisect(int(text)) if _INTEGER.fullmatch(text) else -1], np.int64)
        limits = np.iinfo(self.ids.dtype)
        low = limits.min
        high = limits.max
        if raw.dtype.kind in "iu":
            usable = (raw >= low) & (raw <= high)
            wanted = raw.astype(self.ids.dtype, copy=False)
        else:
            numbers = [int(text) if _INTEGER.fullmatch(text) else None for text in map(id_text, raw.tolist())]
            usable = np.array([n is not None and low <= n <= high for n in numbers], bool)
            wanted = np.array([n if ok else 0 for n, ok in zip(numbers, usable, strict=True)], self.ids.dtype)
        nearest = np.minimum(np.searchsorted(self.ids, wanted), len(self) - 1)
        return np.where(usable & (self.ids[nearest] == wanted), nearest, -1).astype(np.int64, copy=False)

    def _text_indices(self, texts: list[str]) -> np.ndarray:
        """`indices` among text ids."""
        if len(texts) > _MAX_BISECTED:
            return np.fromiter(map(self._index_of.get, texts, repeat(-1)), np.int64, len(texts))
        return np.array([self._bisect(text) for text in texts], np.int64)

    def _bisect(self, id_: str | int) -> int:
        index = bisect_left(range(len(self.ids)), id_, key=self.ids.item)
        return index if index < len(self.ids) and self.ids.item(index) == id_ else -1

    @cached_property
    def _index_of(self) -> dict[str, int]:
        # Threads that race here build equal dicts, and either will do.
        return {text: index for index, text in enumerate(self.ids.tolist())}

    def spelled(self, ids: np.ndarray, indices: np.ndarray) -> np.ndarray:
        """``ids`` as this vocabulary spells them, given their `indices`.

        If some are unknown, all become text, unless this holds integers and each is exactly an integer.
        """
        if not (indices < 0).any():
            return self.ids[indices]
        texts = text_array(id_text(id_) for id_ in ids)
        numbers = None if self.is_text else integer_array(texts.tolist())
        return texts if numbers is None else numbers

    def union(self, *others: "Vocabulary") -> "Vocabulary":
        """The ids of all. Integers stay integers unless they meet text.

        Twins take the first vocabulary's spelling, unless one vocabulary has several of them.
        """
        parts = [each for each in (self, *others) if len(each)] or [self]
        joint = _of_arrays([each.ids for each in parts])
        groups = joint._spellings.twins() if len(parts) > 1 else []
        if not groups:
            return joint
        twins = text_array(text for group in groups for text in group)
        numbers = np.repeat(np.arange(len(groups)), list(map(len, groups)))
        first_holder = np.full(len(twins), len(parts))
        are_apart = np.zeros(len(groups), bool)
        for place, part in enumerate(parts):
            is_held = part._indices(twins) >= 0
            first_holder[is_held] = np.minimum(first_holder[is_held], place)
            are_apart |= np.bincount(numbers, is_held) > 1
        earliest = np.minimum.reduceat(first_holder, np.searchsorted(numbers, np.arange(len(groups))))
        later = twins[(first_holder > earliest[numbers]) & ~are_apart[numbers]]
        return Vocabulary(np.delete(joint.ids, joint._indices(later)))

    def joined(self, new: "Vocabulary") -> "Vocabulary":
        """These ids and ``new`` ones. Integers stay integers when the new ones are numbers read as text."""
        unknown = new.ids[self.indices(new.ids) < 0]
        if new.is_text and not self.is_text and not new._spellings.has_decimals:
            numbers = integer_array(list(map(without_fraction, unknown.tolist())))
            unknown = unknown if numbers is None else numbers
        return _of_arrays([ids for ids in (self.ids, unknown) if len(ids)] or [self.ids])

    def take(self, indices: np.ndarray) -> "Vocabulary":
        """The ids at ``indices``, or under a boolean mask, as a vocabulary and so in ascending order."""
        keep = np.zeros(len(self), bool)
        keep[indices] = True
        return Vocabulary(self.ids[keep])

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Numeric arrays from which `from_arrays` builds an equal vocabulary."""
        return pack_text(self.ids) if self.is_text else {"integers": np.array(self.ids)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Vocabulary":
        """Undo `to_arrays`. Raises ValueError for arrays that it could not have written."""
        if set(arrays) == {"integers"}:
            ids = np.array(arrays["integers"])
            if ids.ndim != 1 or ids.dtype not in (np.int64, np.uint64):
                raise ValueError("the ids are not a vector of 64-bit integers")
        else:
            ids = unpack_text(arrays)
            if any(not text or text != normalised(text) for text in ids):
                raise ValueError("an id is blank or not normalised")
        if not np.all(ids[:-1] < ids[1:]):
            raise ValueError("the ids are not distinct and ascending")
        return cls(ids)


def text_array(strings: Iterable[str]) -> np.ndarray:
    """A vector of ``str`` objects, which unlike a fixed-width array pads nothing."""
    return np.fromiter(strings, object)


def pack_text(strings: Iterable[str]) -> dict[str, np.ndarray]:
    """Strings as their joined UTF-8 bytes and the offsets between them."""
    encoded = [text.encode(errors="surrogatepass") for text in strings]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return {"utf8": np.frombuffer(b"".join(encoded), np.uint8).copy(), "offsets": offsets}


def unpack_text(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """Undo `pack_text`. Raises ValueError for arrays that it could not have written."""
    if set(arrays) != {"utf8", "offsets"}:
        raise ValueError(f"expected the arrays offsets and utf8, found {sorted(arrays)}")
    utf8 = arrays["utf8"]
    offsets = arrays["offsets"]
    if (utf8.dtype, utf8.ndim, offsets.dtype, offsets.ndim) != (np.uint8, 1, np.int64, 1):
        raise ValueError("the text arrays have the wrong type or shape")
    if len(offsets) == 0 or offsets[0] != 0 or offsets[-1] != len(utf8) or np.any(offsets[1:] < offsets[:-1]):
        raise ValueError("the text offsets do not match the text")
    joined = utf8.tobytes()
    return text_array(joined[a:b].decode(errors="surrogatepass") for a, b in pairwise(offsets.tolist()))


def _of_arrays(arrays: list[np.ndarray]) -> Vocabulary:
    """The vocabulary of several arrays of ids, of any types."""
    if len({ids.dtype for ids in arrays}) > 1:
        arrays = [ids.astype(object) for ids in arrays]
    return Vocabulary.of(np.concatenate(arrays))


def as_id_array(ids: RawIds) -> np.ndarray:
    """One id or many as a vector, without NumPy's rounding of big integers or merging of mixed types."""
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        ids = [ids]
    if hasattr(ids, "__array__"):
        array = np.asarray(ids).reshape(-1)
        return array.astype(str) if array.dtype.kind in "mM" else array
    values = list(ids)
    if set(map(type, values)) == {int}:
        integers = cast(list[int], values)
        if min(integers) >= -(2**63) and max(integers) < 2**63:
            return np.array(integers, np.int64)
    return np.fromiter(values, object, len(values))


def _distinct(numbers: np.ndarray) -> np.ndarray:
    """Sorted distinct integers, several times quicker than the hashing in ``np.unique``."""
    ordered = np.sort(numbers)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number | Decimal) and not isinstance(value, bool)


def integer_array(texts: list[str]) -> np.ndarray | None:
    """The texts as 64-bit integers, if all are."""
    if not all(map(_INTEGER.fullmatch, texts)):
        return None
    numbers = list(map(int, texts))
    low = min(numbers, default=0)
    high = max(numbers, default=0)
    if low >= -(2**63) and high < 2**63:
        return np.array(numbers, np.int64)
    return np.array(numbers, np.uint64) if low >= 0 and high < 2**64 else None


def _refuse_merged_bytes(values: list[object], texts: list[str]) -> None:
    """Refuse binary keys that lose their identity as text, where bytes at the ends pass for padding."""
    text_of = {value: text for value, text in zip(values, texts, strict=True) if isinstance(value, bytes)}
    binary = next((value for value, text in text_of.items() if "\0" in text or not _is_utf8(value)), None)
    if binary is not None and len(set(filter(None, text_of.values()))) < sum(map(bool, text_of)):
        raise DataError(
            f"The ids are binary, such as {shown(binary.hex())} in hexadecimal, and some would merge as "
            "text. Convert them to hexadecimal or to integers."
        )


def _is_utf8(value: bytes) -> bool:
    return value.decode(errors="ignore").encode() == value


def refuse_rounded(values: Iterable[object], dtype: np.dtype) -> None:
    """Refuse a float so large that it may stand for several whole numbers."""
    exact_below = 2.0 ** (np.finfo(dtype if dtype.kind == "f" else np.float64).nmant + 1)
    for value in values:
        if isinstance(value, float) and abs(value) >= exact_below:
            raise DataError(
                f"The id {value!r} is a floating-point number too large to be exact, so different ids may "
                "have merged. Load the ids as integers or text."
            )
