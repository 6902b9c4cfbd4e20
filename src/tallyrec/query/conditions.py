"""Which rows of the table of items, or of users, meet a condition on one of its columns."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import Self, TypeAlias

import numpy as np

from tallyrec.data.column_index import ColumnIndex, folded
from tallyrec.data.dataset import Dataset
from tallyrec.data.features import FALSE_WORDS, TRUE_WORDS, FeatureKind
from tallyrec.data.id_text import id_text
from tallyrec.data.traffic import DAY
from tallyrec.data.twin_ids import without_fraction
from tallyrec.errors import LimitError, SettingsError
from tallyrec.io.units import amount_in, converted
from tallyrec.messages import listed, option, shown
from tallyrec.query.ids import id_list
from tallyrec.query.notes import Notes

_Span: TypeAlias = tuple[int, int]  # the codes from the first up to the second

_WHOLE_DAY = re.compile(r"\d{4}-?\d\d-?\d\d")
_RANGE_KEYS = ("min", "max")
_KEYS = ("any", "all", "not", *_RANGE_KEYS)
MAX_VALUES = 10_000  # of one column, in a rule that takes them one by one
_MAX_COMPARED = 4000  # characters of a column's values, in the search for what a typo meant
_MAX_TYPO_LENGTH = 40


@dataclass(frozen=True)
class RuleColumn:
    """A column that a rule names."""

    keyword: str  # the rule
    side: str  # "item" or "user"
    name: str  # as the rule spells it
    index: ColumnIndex
    notes: Notes

    @classmethod
    def named(cls, name: str, keyword: str, data: Dataset, side: str, notes: Notes) -> Self:
        """The column of that name, exactly or else in another letter case."""
        table = data.user_table if side == "user" else data.item_table
        if table.features is None:
            raise SettingsError(
                f"{option(keyword)} reads the model's {side} table, and it has none. "
                f"Add one with {option(f'{side}_features')}, in a fit or an update."
            )
        names = list(table.features.columns)
        alike = (
            [name] if name in names else [each for each in names if each.casefold() == str(name).casefold()]
        )
        if len(alike) != 1:
            raise SettingsError(
                f"{option(keyword)} names the column {shown(name)}, which the {side} table does not have. "
                f"It has {listed(names, 40)}."
            )
        return cls(keyword, side, name, table.index(alike[0]), notes)

    def meeting(self, condition: object) -> np.ndarray:
        """Mark the rows that meet a condition. Of a mapping's keys, all must hold."""
        if not isinstance(condition, Mapping):
            return self.having_any(_values(condition))
        if not condition or any(key not in _KEYS for key in condition):
            raise SettingsError(
                f"A condition on {shown(self.name)} takes any, all, not, min or max, "
                f"not {shown(dict(condition))}."
            )
        ends = {key: condition[key] for key in _RANGE_KEYS if key in condition}
        marks = self.having_any([ends]) if ends else np.ones(self.index.n_items, bool)
        if "any" in condition:
            marks &= self.having_any(_values(condition["any"]))
        if "not" in condition:
            marks &= ~self.having_any(_values(condition["not"]))
        if "all" in condition:
            marks &= self._having_all(list(_values(condition["all"])))
        return marks

    def having_any(self, values: Iterable[object]) -> np.ndarray:
        """Mark the rows that have one of these values or ranges."""
        marks = np.zeros(self.index.n_items, bool)
        reached = 0
        spans = {span for found in self.spans_of(values) for span in found}
        for first, stop in sorted(spans):  # ranges may overlap, and no code is visited twice
            marks[self.index.items_with(max(first, reached), stop)] = True
            reached = max(reached, stop)
        return marks

    def rows_in(self, spans: list[_Span]) -> np.ndarray:
        """The rows that have the codes of one value."""
        found = [self.index.items_with(*span) for span in spans]
        return found[0] if len(found) == 1 else np.unique(np.concatenate([np.empty(0, np.int64), *found]))

    def spans_of(self, values: Iterable[object]) -> list[list[_Span]]:
        """The codes that each value or range matches. Those that match none are noted."""
        values = list(values)
        spans = [self._spans(value) for value in values]
        if absent := [value for value, found in zip(values, spans, strict=True) if not found]:
            hint = _hint(self.index, absent[0])
            self.notes.notices.append(
                f"No {self.side} has {listed(absent, 5)} in the column {shown(self.name)}.{hint}"
            )
        return spans

    def _having_all(self, values: list[object]) -> np.ndarray:
        if len(values) > MAX_VALUES:
            raise LimitError(
                f"all has {len(values):,} values for {shown(self.name)}. The limit is {MAX_VALUES:,}."
            )
        n_had = np.zeros(self.index.n_items, np.int32)
        for spans in self.spans_of(values):
            n_had[self.rows_in(spans)] += 1
        return np.asarray(n_had == len(values))

    def _spans(self, value: object) -> list[_Span]:
        name, column = self.name, self.index
        if isinstance(value, Iterable) and not _is_single(value):
            raise SettingsError(f"{option(self.keyword)} has a list within the list for {shown(name)}.")
        if not isinstance(value, Mapping) and not id_text(value):
            raise SettingsError(
                f"{option(self.keyword)} has a blank for {shown(name)}, which no {self.side} can match."
            )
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


def _values(wanted: object) -> Iterable[object]:
    """The alternatives of one condition."""
    if not isinstance(wanted, Iterable) or _is_single(wanted):
        return [wanted]
    return id_list(wanted) if hasattr(wanted, "columns") else wanted


def _is_single(value: object) -> bool:
    return isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0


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
        ends = zip(_RANGE_KEYS, value.split(".."), strict=True)
        value = {key: end for key, end in ends if end.strip()}
    if not isinstance(value, Mapping):
        return _extent(name, column, value)
    if not value or any(key not in _RANGE_KEYS for key in value):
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
