"""A column of features as numbers or dates, which may have units and a rare cell that is neither."""

import logging
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from tallyrec.data.features import FeatureColumn, FeatureKind
from tallyrec.errors import DataError, OptionNeededError
from tallyrec.io.cells import count_text
from tallyrec.io.columns import features as named
from tallyrec.io.numbers import parse_number, parse_numbers
from tallyrec.io.options import CellFormat
from tallyrec.io.times import looks_like_date, parse_times
from tallyrec.io.units import Amount, amount_in, converted, is_currency
from tallyrec.messages import counted, shown

logger = logging.getLogger(__name__)

_SHEET_ERROR = r"#(div/0|value|ref|num|null)!|#name\?"
_UNSET_DATE = "0000-00-00( 00:00:00)?"
_NO_VALUE = re.compile(
    rf"|[-\u2013\u2014]+|\?|#?n/?a|nan|nat|null|none|unknown|\\n|[+-]?inf(inity)?|{_SHEET_ERROR}|{_UNSET_DATE}",
    re.I,
)
_LEADING_ZERO = re.compile(r"0\d+")
_SURE_DATE = re.compile(r"(19|20)\d\d|[/:a-z]", re.I)  # 1.2.3 may be a version
_FRACTION = re.compile(r"-?\d+([.,])\d\d?")
_POINT_CURRENCIES = ("usd", "gbp", "jpy", "inr")  # in which 1,200 is over a thousand
_RARE = 0.1  # of the filled cells
_RARE_IN_MEASURE = 1 / 3  # where the column's name, such as price, promises numbers


@dataclass(frozen=True)
class NumberReader:
    """Reads the numeric columns of one table. A decimal mark that one leaves open, the others may show."""

    origin: str
    ids: Sequence[object]
    table: Mapping[str, Sequence[object]]
    cell_format: CellFormat
    assume_point: bool  # as in `parse_numbers`

    def column(self, name: str, texts: Sequence[str], like: FeatureColumn | None) -> FeatureColumn | None:
        """A column as numbers or dates, or None if it is neither. An odd cell is blank, and is named.

        ``texts`` are its cells as text. With an earlier column to be ``like``, many odd cells are refused.
        """
        kind = _likely_kind(name, texts) if like is None else like.kind
        if kind is None or not kind.is_numeric:
            return None
        where = f"{self.origin}: the column {shown(name)}"
        texts = ["" if _NO_VALUE.fullmatch(text) else text for text in texts]
        if kind is FeatureKind.NUMBER:
            spelled = list(map(_with_either_mark, self.table[name], texts))
            value_of, unit = self._numbers(Counter(filter(None, spelled)), like.unit if like else "", where)
        else:
            spelled, unit = texts, ""
            value_of = self._dates(list(dict.fromkeys(filter(None, texts))), where)
        values = np.array([value_of.get(text, math.nan) for text in spelled], np.float64)
        is_missing = ~np.isfinite(values)
        values[is_missing] = math.nan
        odd = [row for row in np.flatnonzero(is_missing).tolist() if texts[row]]
        column = FeatureColumn(kind, values, unit=unit)
        examples = ", ".join(f"{shown(texts[row])} for {shown(self.ids[row])}" for row in odd[:5])
        finding = f"{where} has {counted(len(odd), 'cell')} without a {column.description}: {examples}."
        if len(odd) > _allowed_share(name) * sum(map(bool, texts)):
            if like is None:
                return None
            raise DataError(finding, f"The earlier table has a {column.description} there.")
        if odd:
            logger.warning("%s Such cells are taken as blank.", finding)
        return column

    def _numbers(self, counts: Counter[str], unit: str, where: str) -> tuple[dict[str, float], str]:
        """The number of each text that has one, and their unit: the given one, or else the commonest."""
        amounts = {text: amount for text in counts if (amount := amount_in(text))}
        unit = unit or _common_unit(amounts, counts)
        amounts = {text: each for text, each in amounts.items() if converted(1, each.unit, unit) > 0}
        if len({each.unit for each in amounts.values()} - {""}) > 1:  # a bare 2 between 500 g and 1 kg
            amounts = {text: each for text, each in amounts.items() if each.unit}
        digits = [each.number for each in amounts.values()]
        try:
            numbers = parse_numbers(digits, self.cell_format.decimal, where, self.assume_point)
        except OptionNeededError:
            if (mark := self._decimal_mark(digits, unit)) is None:
                raise
            numbers = parse_numbers(digits, mark, where)
        return {
            text: converted(number, each.unit, unit)
            for (text, each), number in zip(amounts.items(), numbers.tolist(), strict=True)
        }, unit

    def _decimal_mark(self, digits: Sequence[str], unit: str) -> str | None:
        """The mark that nearly all of a column's numbers need, or else that the table's measures show."""
        fitting = ([mark for mark in ".," if not math.isnan(parse_number(text, mark))] for text in digits)
        if needed := [marks[0] for marks in fitting if len(marks) == 1]:
            return _prevailing(needed)
        measures = (cell for name, cells in self.table.items() if named.is_measure(name) for cell in cells)
        amounts = filter(None, (amount_in(cell.strip()) for cell in measures if isinstance(cell, str)))
        marks = [found[1] for each in amounts if (found := _FRACTION.fullmatch(each.number))]
        has_commas = any("," in text for text in digits)
        return _prevailing(marks) or ("." if has_commas and unit in _POINT_CURRENCIES else None)

    def _dates(self, texts: list[str], where: str) -> dict[str, float]:
        """The seconds of each text that is a date. A number is one only in a column of numbers."""
        dates = list(filter(looks_like_date, texts)) or texts
        try:
            seconds = parse_times(dates, self.cell_format.date_order, where)
        except OptionNeededError:
            if any(map(_SURE_DATE.search, dates)):
                raise
            return {}
        return dict(zip(dates, seconds.tolist(), strict=True))


def _likely_kind(name: str, texts: Sequence[str]) -> FeatureKind | None:
    """The kind of nearly all of a column's cells. Codes are no numbers."""
    values = [text for text in dict.fromkeys(texts) if not _NO_VALUE.fullmatch(text)]
    if not values or named.is_prose(name) or named.is_plural(name):
        return None
    counts = Counter(texts)
    allowed = _allowed_share(name) * sum(map(counts.__getitem__, values))

    def nearly_all(fit: Callable[[str], object]) -> bool:
        return all(n_odd <= allowed for n_odd in accumulate(counts[text] for text in values if not fit(text)))

    if nearly_all(amount_in):
        has_zeros = any(map(_LEADING_ZERO.fullmatch, values)) and not named.is_measure(name)
        return None if has_zeros or named.is_code(name) else FeatureKind.NUMBER
    return FeatureKind.DATE if nearly_all(looks_like_date) else None


def _allowed_share(name: str) -> float:
    """The share of odd cells that a numeric column may have."""
    if named.is_measure(name):
        return _RARE_IN_MEASURE
    return 0 if named.mixes_words_and_numbers(name) else _RARE


def _with_either_mark(cell: object, text: str) -> str:
    """A cell's text, where a typed number is spelled so that it reads the same with either decimal mark."""
    return text if isinstance(cell, str) or not text else count_text(cell) or text


def _common_unit(amounts: Mapping[str, Amount], counts: Counter[str]) -> str:
    """The unit of most cells that have one. Among bare numbers, a rare one counts only if it is money."""
    units: Counter[str] = Counter()
    for text, amount in amounts.items():
        units[amount.unit] += counts[text]
    n_bare = units.pop("", 0)
    unit = max(sorted(units), key=units.__getitem__, default="")
    return unit if is_currency(unit) or units[unit] > _RARE * n_bare else ""


def _prevailing(signs: Sequence[str]) -> str | None:
    """The sign that all but a rare few are."""
    return next((sign for sign, n in Counter(signs).items() if n >= (1 - _RARE) * len(signs)), None)
