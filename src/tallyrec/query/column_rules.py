"""The rules that read the columns of a table: ``where``, ``at_most``, ``at_least``, ``same`` and boosts."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import cast

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.questions import ranges
from tallyrec.errors import LimitError, SettingsError
from tallyrec.messages import option, shown
from tallyrec.query.arguments import AtLeast, AtMost, Where
from tallyrec.query.conditions import MAX_VALUES, RuleColumn
from tallyrec.query.notes import Notes
from tallyrec.query.rules import Caps, Quotas

MAX_BOOST = 1e100  # past any ratio of two float32 scores, so a larger one orders alike
MAX_QUOTAS = 60
MAX_PAGES = 1000  # with quotas, since each page takes a pass of its own
_MAX_CAP = 2**31 - 1


@dataclass(frozen=True)
class ColumnRules:
    """Turns rules on the table of one ``side``, "item" or "user", into arrays."""

    data: Dataset
    side: str
    notes: Notes

    @property
    def _size(self) -> int:
        return self.data.n_users if self.side == "user" else self.data.n_items

    def matching(self, where: Where, keyword: str = "where") -> np.ndarray:
        """Mark the rows that meet the condition on every column."""
        _check_mapping(keyword, where, "{'category': ['tea', 'cups']}")
        passes = np.ones(self._size, bool)
        for name, condition in where.items():
            passes &= self._column(name, keyword).meeting(condition)
        return passes

    def caps(self, at_most: AtMost) -> Caps | None:
        """The caps, with each value of each column as a group. None if there are none."""
        _check_mapping("at_most", at_most, "{'brand': 2}")
        parts = []
        for name, cap in at_most.items():
            column = self._column(name, "at_most").index
            limit = min(_checked_count("at_most", name, cap, 1), _MAX_CAP)
            parts.append(
                Caps(column.item_starts[None], column.codes, np.full(column.n_codes, limit, np.int32))
            )
        return Caps.joined(parts) if parts else None

    def quotas(self, at_least: AtLeast, page_length: int, offset: int) -> Quotas | None:
        """The places to reserve on each page. None if there are none."""
        example = "{'brand': {'Acme': 2}}"
        _check_mapping("at_least", at_least, example)
        bits = np.zeros(self._size, np.int64)
        counts: list[int] = []
        for name, by_value in at_least.items():
            _check_mapping("at_least", by_value, example)
            if len(counts) + len(by_value) > MAX_QUOTAS:
                raise LimitError(f"{option('at_least')} takes at most {MAX_QUOTAS} values.")
            column = self._column(name, "at_least")
            for (value, count), spans in zip(by_value.items(), column.spans_of(by_value), strict=True):
                bits[column.rows_in(spans)] |= 1 << len(counts)
                counts.append(_checked_count("at_least", value, count, 0))
        if not any(counts):
            return None
        if sum(counts) > page_length:
            raise SettingsError(
                f"{option('at_least')} reserves {sum(counts):,} places, and {option('n')} is {page_length:,}."
            )
        if offset % page_length:
            raise SettingsError(
                f"{option('at_least')} holds on each page, so {option('offset')} must be a multiple of "
                f"{option('n')}."
            )
        if offset // page_length >= MAX_PAGES:
            raise LimitError(f"With {option('at_least')}, a list has at most {MAX_PAGES:,} pages.")
        return Quotas(bits, np.array(counts, np.int64), min(page_length, self._size))

    def apply_boosts(self, name: str, by_value: Mapping[object, object], boosts: np.ndarray) -> None:
        """Multiply each row of ``boosts`` by the factors of the values that it has in one column."""
        if len(by_value) > MAX_VALUES:
            raise LimitError(f"{option('boost')} takes at most {MAX_VALUES:,} values of {shown(name)}.")
        column = self._column(name, "boost")
        for (value, factor), spans in zip(by_value.items(), column.spans_of(by_value), strict=True):
            rows = column.rows_in(spans)
            boosts[rows] = np.clip(boosts[rows] * checked_factor(value, factor), 1 / MAX_BOOST, MAX_BOOST)

    def sharing(self, same: str | Iterable[str], queries: np.ndarray) -> Callable[[slice], np.ndarray] | None:
        """The function that marks, for a block of ``queries``, the rows that share their values."""
        if isinstance(same, Mapping) or not isinstance(same, Iterable):
            raise SettingsError(
                f"{option('same')} takes the name of a column, or several, not {shown(same)}."
            )
        names = [same] if isinstance(same, str) else list(same)
        columns = [self._column(name, "same").index for name in names]
        for name, column in zip(names, columns, strict=True):
            if (column.item_starts[queries] == column.item_starts[queries + 1]).any():
                self.notes.notices.append(f"An item with a blank in {shown(name)} shares it with no other.")

        def marks_of(block: slice) -> np.ndarray:
            own = queries[block]
            marks = np.ones((len(own), self._size), bool)
            for column in columns:
                starts = column.item_starts[own]
                rows, entries = ranges(starts, column.item_starts[own + 1] - starts)
                shares = np.zeros_like(marks)
                for row, code in zip(rows.tolist(), column.codes[entries].tolist(), strict=True):
                    shares[row, column.items_with(code, code + 1)] = True
                marks &= shares
            return marks

        return marks_of if columns else None

    def _column(self, name: str, keyword: str) -> RuleColumn:
        return RuleColumn.named(name, keyword, self.data, self.side, self.notes)


def checked_factor(boosted: object, factor: object) -> float:
    """The boost of an id or of a value."""
    if isinstance(factor, Decimal) and factor.is_finite():
        factor = float(factor)
    is_number = isinstance(factor, float | int | Real) and not isinstance(factor, bool)
    if not is_number or not 0 < cast(float, factor) < math.inf:
        found = f"the text {shown(factor)}" if isinstance(factor, str) else shown(factor)
        raise SettingsError(f"The boost of {shown(boosted)} must be a positive, finite number, not {found}.")
    exact = factor.item() if isinstance(factor, np.generic) else factor
    return float(max(1 / MAX_BOOST, min(cast(float, exact), MAX_BOOST)))


def _check_mapping(keyword: str, given: object, example: str) -> None:
    if not isinstance(given, Mapping):
        raise SettingsError(f"{option(keyword)} takes a mapping such as {example}, not {shown(given)}.")


def _checked_count(keyword: str, counted: object, count: object, least: int) -> int:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < least:
        raise SettingsError(
            f"{option(keyword)} takes a whole number of {least} or more for {shown(counted)}, "
            f"not {shown(count)}."
        )
    return int(count)
