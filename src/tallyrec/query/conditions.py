"""``where`` and ``at_most``: the rules that read the columns of the item table."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import TypeAlias

import numpy as np

from tallyrec.data.column_index import ColumnIndex, folded
from tallyrec.data.dataset import Dataset
from tallyrec.data.features import FALSE_WORDS, TRUE_WORDS, FeatureKind
from tallyrec.data.traffic import DAY
from tallyrec.data.twin_ids import without_fraction
from tallyrec.data.vocabulary import id_text
from tallyrec.errors import SettingsError
from tallyrec.io.units import amount_in, converted
from tallyrec.messages import listed, option, shown
from tallyrec.query.arguments import AtMost, Where
from tallyrec.query.ids import id_list
from tallyrec.query.notes import Notes
from tallyrec.query.rules import Caps

_Span: TypeAlias = tuple[int, int]  # the codes from the first up to the second

_WHOLE_DAY = re.compile(r"\d{4}-?\d\d-?\d\d")
_MAX_CAP = 2**31 - 1
_MAX_COMPARED = 4000  # characters of a column's values, in the search for what a typo meant
_MAX_TYPO_LENGTH = 40


def matching(data: Dataset, where: Where, notes: Notes) -> np.ndarray:
    """Mark the items that have, in every column, one of its wanted values."""
    _check_mapping("where", where, "{'category': ['tea', 'cups']}")
    passes = np.ones(data.n_items, bool)
    for name, wanted in where.items():
        column = _column(data, "where", name)
        spans: set[_Span] = set()
        absent = []
        for value in _values(wanted):
            found = _spans(name, column, value)
            spans.update(found)
            if not found:
                absent.append(value)
        if absent:
            hint = _hint(column, absent[0])
            notes.notices.append(f"No item has {listed(absent, 5)} in the column {shown(name)}.{hint}")
        has_one = np.zeros(data.n_items, bool)
        reached = 0
        for first, stop in sorted(spans):  # ranges may overlap, and no code is visited twice
            has_one[column.items_with(max(first, reached), stop)] = True
            reached = max(reached, stop)
        passes &= has_one
    return passes


def caps_of(data: Dataset, at_most: AtMost) -> Caps | None:
    """The caps, with each value of each column as a group. None if there are none."""
    _check_mapping("at_most", at_most, "{'brand': 2}")
    parts = []
    for name, cap in at_most.items():
        column = _column(data, "at_most", name)
        if isinstance(cap, bool) or not isinstance(cap, int | np.integer) or cap < 1:
            raise SettingsError(
                f"{option('at_most')} takes a whole number of 1 or more for {shown(name)}, not {shown(cap)}."
            )
        limits = np.full(column.n_codes, min(int(cap), _MAX_CAP), np.int32)
        parts.append(Caps(column.item_starts[None], column.codes, limits))
    return Caps.joined(parts) if parts else None


def _check_mapping(keyword: str, given: object, example: str) -> None:
    if not isinstance(given, Mapping):
        raise SettingsError(f"{option(keyword)} takes a mapping such as {example}, not {shown(given)}.")


def _values(wanted: object) -> Iterable[object]:
    """The alternatives of one condition."""
    if not isinstance(wanted, Iterable) or _is_single(wanted):
        return [wanted]
    return id_list(wanted) if hasattr(wanted, "columns") else wanted


def _is_single(value: object) -> bool:
    return isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0


def _column(data: Dataset, keyword: str, name: str) -> ColumnIndex:
    """The column of that name, exactly or else in another letter case."""
    features = data.item_table.features
    if features is None:
        raise SettingsError(
            f"{option(keyword)} reads the model's item table, and it has none. "
            f"Add one with {option('item_features')}, in a fit or an update."
        )
    if name not in features.columns:
        alike = [each for each in features.columns if each.casefold() == str(name).casefold()]
        if len(alike) != 1:
            raise SettingsError(
                f"{option(keyword)} names the column {shown(name)}, which the item table does not have. "
                f"It has {listed(list(features.columns), 40)}."
            )
        name = alike[0]
    return data.item_table.index(name)


def _spans(name: str, column: ColumnIndex, value: object) -> list[_Span]:
    """The codes that one value or range matches."""
    if isinstance(value, Iterable) and not _is_single(value):
        raise SettingsError(f"{option('where')} has a list within the list for {shown(name)}.")
    if not isinstance(value, Mapping) and not id_text(value):
        raise SettingsError(f"{option('where')} has a blank for {shown(name)}, which no item can match.")
    if column.kind.is_numeric:
        low, high = _bounds(name, column, value)
        first = int(column.numbers.searchsorted(low))
        stop = int(column.numbers.searchsorted(high, "right"))
        return [(first, stop)] if first < stop else []
    if isinstance(value, Mapping):
        raise SettingsError(
            f"A range needs numbers or dates, and the column {shown(name)} was taken as a {column.kind}."
        )
    codes = map(column.code_of.get, _spellings(column, folded(id_text(value))))
    return [(code, code + 1) for code in codes if code is not None]


def _spellings(column: ColumnIndex, text: str) -> Iterable[str]:
    """The cells that stand for a value: yes for true, and 7.0 for 7."""
    for words in (TRUE_WORDS, FALSE_WORDS):
        if text == words[0] or (
            text in words and all(cell in TRUE_WORDS + FALSE_WORDS for cell in column.code_of)
        ):
            return words
    return (text,) if text in column.code_of else (without_fraction(text), f"{text}.0")


def _bounds(name: str, column: ColumnIndex, value: object) -> tuple[float, float]:
    """The lowest and the highest number that a value or a range takes in."""
    if isinstance(value, str) and value.count("..") == 1:
        ends = zip(("min", "max"), value.split(".."), strict=True)
        value = {key: end for key, end in ends if end.strip()}
    if not isinstance(value, Mapping):
        return _extent(name, column, value)
    if not value or any(key not in ("min", "max") for key in value):
        raise SettingsError(f"A range for {shown(name)} takes min, max or both, not {shown(dict(value))}.")
    low = -math.inf if value.get("min") is None else _extent(name, column, value["min"])[0]
    high = math.inf if value.get("max") is None else _extent(name, column, value["max"])[1]
    if low > high:
        raise SettingsError(
            f"The range of {shown(name)} is reversed: from {shown(value['min'])} to {shown(value['max'])}."
        )
    return low, high


def _extent(name: str, column: ColumnIndex, value: object) -> tuple[float, float]:
    """A number twice, or the first and the last moment of a date."""
    text = id_text(value)
    if column.kind is FeatureKind.DATE:
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(text)
            start = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
            return start, math.nextafter(start + DAY, start) if _WHOLE_DAY.fullmatch(text) else start
        raise SettingsError(
            f"The column {shown(name)} holds dates. Give one like 2024-01-31, not {shown(value)}."
        )
    with suppress(ValueError):
        if not math.isnan(number := float(text)):
            return number, number
    if (amount := amount_in(text)) and amount.unit:  # as the table spells it, such as 500 g
        with suppress(ValueError):
            if not math.isnan(number := converted(float(amount.number), amount.unit, column.unit)):
                return number, number
    word = text.casefold()
    if word in TRUE_WORDS + FALSE_WORDS and column.n_codes <= 2 and set(column.numbers.tolist()) <= {0, 1}:
        return float(word in TRUE_WORDS), float(word in TRUE_WORDS)
    numbers = f"numbers in {column.unit}" if column.unit else "numbers"
    raise SettingsError(
        f"The column {shown(name)} holds {numbers}. Give a number or a range, not {shown(value)}."
    )


def _hint(column: ColumnIndex, value: object) -> str:
    """What may have been meant by a value that no item has."""
    if column.kind.is_numeric:
        is_range = isinstance(value, Mapping) or ".." in id_text(value)
        return "" if is_range else " A value matches exactly. For a range, give 'MIN..MAX'."
    text = folded(id_text(value))
    parts = re.split("[,;|]", text, maxsplit=3)
    if len(parts) > 1 and parts[0].strip() in column.code_of:
        return " Give several values one by one, not joined in one text."
    if text.count("..") == 1:
        return f" A range needs numbers or dates, and the column was taken as a {column.kind}."
    is_small = column.n_codes <= _MAX_COMPARED and sum(map(len, column.code_of)) <= _MAX_COMPARED
    close = get_close_matches(text, column.code_of, 1) if is_small and len(text) <= _MAX_TYPO_LENGTH else []
    return f" Did you mean {shown(close[0])}?" if close else ""
