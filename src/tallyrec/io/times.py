"""Times as people write them, turned into seconds since 1970 in UTC.

DuckDB's casts read only dates that start with the year, and its CSV sniffer picks an order for 01/02/2024
without a word. Its ``strptime`` takes exact formats, of which the combinations of order, separator, clock
and zone make thousands. So other dates are parsed here, and an order that is in doubt is refused.
"""

import math
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from functools import lru_cache, partial

import numpy as np

from tallyrec.errors import OptionNeededError
from tallyrec.io.categorical import Categorical
from tallyrec.io.numbers import parse_number
from tallyrec.messages import option, shown

DATE_ORDERS = ("dmy", "mdy", "ymd")
EARLIEST_EPOCH = 1e8  # seconds, in 1973. A smaller number is hardly meant as a time since 1970

_SECONDS_A_DAY = 86_400
_EPOCH = date(1970, 1, 1)
_SPREADSHEET_EPOCH = 25_569  # 1970-01-01 as a spreadsheet's day number
_MAX_SHARED_NUMBERS = 100_000  # more distinct numbers than this are no dates
_LAST_DAY = 253_402_214_400  # 9999-12-31
_POSSIBLE = (-6.8e9, 7.2e9)  # 1754 to 2198. Outside lie 0001-01-01, SQL Server's 1753 and 9999-12-31
# Where spreadsheets and Unix start to count, and the last days that people and 32 bits write for "never".
_PLACEHOLDERS = ("1899-12-31", "1900-01-01", "1904-01-01", "1970-01-01", "2038-01-19", "2099-12-31")
_UNITS = {"hour": 3600, "day": _SECONDS_A_DAY, "week": 7 * _SECONDS_A_DAY}
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_CLOCK = re.compile(
    r"(?:^|[\s,t_]+|\s+at\s+|(?<=\d{4}):)"  # what parts it from the date
    r"(\d{1,2}):(\d\d|\d(?=:))(?::(\d\d?(?:[.,]\d+)?))?"  # hour, minute, second
    r"\s*(?:([ap])\.?m\.?)?"  # am or pm
    r"\s*(?:z|utc|gmt)?\s*(?:([+-])(\d\d):?(\d\d)?)?"  # the offset from UTC
    r"(?(5)(?: [a-z]{3,5}| \(.*\))?)"  # the zone's name, which adds nothing to an offset
    r"( \d{4})?$"  # the year, where C's ctime puts it
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
_ORDINAL_SUFFIX = re.compile(r"(?<=\d)(st|nd|rd|th)\b")
_NUMBER_IN_MILLIONS = re.compile(r"\d{1,3}([.,\s]\d{3}){2}")  # 1.002.003 has three parts, like a date


def looks_like_date(text: str) -> bool:
    """Whether ``text`` is a date in any order of day, month and year."""
    return any(not math.isnan(_parse_datetime(text, order)) for order in DATE_ORDERS)


def looks_like_epoch(text: str) -> bool:
    """Whether ``text`` is seconds, or thousandths of them and so on, from 1980 to 2100."""
    value = parse_number(text, ".")
    return any(3.15e8 <= value / unit <= 4.1e9 for unit in (1, 1e3, 1e6, 1e9))


def numeric_times(numbers: np.ndarray) -> np.ndarray | Categorical:
    """A column of numbers as seconds, or left for `parse_times` if an option or other files bear on them."""
    if ((numbers >= 1e4) & (numbers < EARLIEST_EPOCH)).any():
        distinct = np.unique(numbers)
        if len(distinct) <= _MAX_SHARED_NUMBERS:
            return Categorical(distinct, distinct.searchsorted(numbers).astype(np.int32))
    return _seconds_from_numbers(numbers)


def _seconds_from_numbers(numbers: np.ndarray) -> np.ndarray:
    """Tell by their size whether numbers are one of the `_CALENDARS`, or epoch times and in what unit.

    Where most are dates, the others are faults and become NaN. Small numbers, such as steps or weeks,
    pass as seconds and so keep their order.
    """
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    least, greatest = np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=-np.inf)
    for low, high, convert, min_share in _CALENDARS:
        if greatest < low or least >= high or not ((numbers >= low) & (numbers < high)).any():
            continue
        distinct = np.unique(numbers)  # with at most one NaN, at the end
        in_range = (distinct >= low) & (distinct < high)
        seconds = np.full(len(distinct), np.nan)
        seconds[in_range] = convert(distinct[in_range])
        if np.count_nonzero(~np.isnan(seconds)) >= min_share * np.count_nonzero(~np.isnan(distinct)):
            return seconds[distinct.searchsorted(numbers)]
    # As seconds, 1e11 would be the year 5138. The last day of 9999 stays, to be named as unset.
    while max(greatest, -least) >= 1e11:
        is_last_day = (numbers >= _LAST_DAY) & (numbers <= _LAST_DAY + _SECONDS_A_DAY)
        np.divide(numbers, 1000, out=numbers, where=(np.abs(numbers) >= 1e11) & ~is_last_day)
        least, greatest = least / 1000, greatest / 1000
    return numbers


def _from_spreadsheet_days(days: np.ndarray) -> np.ndarray:
    return np.round((days - _SPREADSHEET_EPOCH) * _SECONDS_A_DAY, 3)


def _from_digits(numbers: np.ndarray, before: str = "", after: str = "") -> np.ndarray:
    """Numbers that spell YYYYMMDDhhmmss, or the start of it, between ``before`` and ``after``."""
    spelled = (f"{before}{int(number)}{after}".ljust(14, "0") for number in numbers.tolist())
    return np.array([_parse_iso(f"{digits[:8]}T{digits[8:14]}.{digits[14:]}0") for digits in spelled])


# Each way to write a date as a number: its range, its conversion, and the share of a column's distinct
# numbers that must fit. The share is above what a counter or an epoch time reaches by chance.
_CALENDARS = (
    (20_000, 80_000, _from_spreadsheet_days, 0.9),  # 1954 to 2119
    (1970_01, 2100_01, partial(_from_digits, after="01"), 0.9),
    (1900_01_01, 2100_01_01, _from_digits, 0.5),
    (1990_01_01_00, 2100_01_01_00, _from_digits, 0.6),  # as epoch seconds, 2033 to 2036
    (21_01_01_0000, 40_01_01_0000, partial(_from_digits, before="20"), 0.6),  # as epoch seconds, from 2036
    (1900_01_01_0000, 2100_01_01_0000, _from_digits, 0.5),  # as epoch milliseconds, 1976
    (21_01_01_000000, 40_01_01_000000, partial(_from_digits, before="20"), 0.6),
    (1900_01_01_000000, 2100_01_01_000000, _from_digits, 0.5),
    (1900_01_01_000000_000, 2100_01_01_000000_000, _from_digits, 0.5),
    (1.26e16, 1.42e16, lambda microseconds: microseconds / 1e6 - 11_644_473_600, 0.9),  # Chrome's, from 1601
    (1.26e17, 1.42e17, lambda ticks: ticks / 1e7 - 11_644_473_600, 0.9),  # Windows' file times
    (6.31e17, 6.46e17, lambda ticks: ticks / 1e7 - 62_135_596_800, 0.9),  # .NET's, from the year 1
)


def parse_times(texts: Sequence[str], date_order: str | None, where: str) -> np.ndarray:
    """Parse a column's distinct texts, with NaN for those that are no times.

    Each is tried as a number, then as ISO 8601, then as any other date. ``where`` names the column in errors.
    """
    numbers = np.array([parse_number(text.replace(",", "."), ".") for text in texts], np.float64)
    seconds = _seconds_from_numbers(numbers)
    if np.array_equal(seconds, numbers, equal_nan=True) and (dates := _punctuated(texts)):
        return _parse_in_best_order(dates, date_order, where)
    unparsed = np.flatnonzero(np.isnan(numbers)).tolist()
    seconds[unparsed] = [_parse_iso(texts[index]) for index in unparsed]
    unparsed = np.flatnonzero(np.isnan(seconds)).tolist()
    seconds[unparsed] = _parse_in_best_order([texts[index] for index in unparsed], date_order, where)
    return seconds


def _punctuated(texts: Sequence[str]) -> list[str] | None:
    """Texts such as 240131 and 31012024 with dashes between their parts, if nearly all are such dates."""

    def dashed(text: str) -> str:
        return re.sub(r"^(\d\d?)(\d\d)((19|20)?\d\d)$", r"\1-\2-\3", text) if len(text) > 4 else text

    first = [text for text in texts[:200] if text.isdecimal()]
    n_dates = sum(looks_like_date(dashed(text)) for text in first)
    return list(map(dashed, texts)) if first and n_dates >= 0.9 * len(first) else None


def event_times(seconds: np.ndarray, name: str) -> np.ndarray:
    """A log's parsed times, with -inf for each that stands for an unset time.

    Small numbers count in the unit that the column's ``name`` gives, as ``day`` and ``week_no`` do.
    """
    least, greatest = np.fmin.reduce(seconds, initial=np.inf), np.fmax.reduce(seconds, initial=-np.inf)
    unit = re.match(f"({'|'.join(_UNITS)})", name.lower())
    if unit and least >= 0 and greatest < 20_000:
        return seconds * _UNITS[unit[1]]
    is_unset = np.zeros(len(seconds), bool)
    if least < _POSSIBLE[0] or greatest > _POSSIBLE[1]:
        is_unset = (seconds < _POSSIBLE[0]) | (seconds > _POSSIBLE[1])
    # A placeholder may be in any zone. It is a true time if other events lie within three years of it.
    for placeholder in map(_parse_iso, _PLACEHOLDERS):
        if least - 2 * _SECONDS_A_DAY <= placeholder <= greatest + 2 * _SECONDS_A_DAY:
            distance = np.abs(seconds - placeholder)
            is_placeholder = distance < 2 * _SECONDS_A_DAY
            if (
                EARLIEST_EPOCH
                < np.fmin.reduce(distance[~is_placeholder & ~is_unset], initial=np.inf)
                < np.inf
            ):
                is_unset |= is_placeholder
    return np.where(is_unset, -np.inf, seconds) if is_unset.any() else seconds


def describe_time_fault(cell: str, parsed: float) -> str:
    """What is wrong with a cell for which `event_times` has no finite time."""
    if parsed == -math.inf or re.fullmatch(r"0[-0/:.TZ ]*", cell):
        return f"{shown(cell)} is an unset time, or too far off to be a true one"
    return f"{shown(cell)} is not a time" if cell else "the time is missing"


def _parse_iso(text: str) -> float:
    """ISO 8601, in UTC unless it has an offset. NaN for anything else."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return math.nan
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _parse_in_best_order(texts: Sequence[str], date_order: str | None, where: str) -> np.ndarray:
    """Parse dates in the order of day, month and year that fits most of them. Refuse a tie that matters."""
    orders = DATE_ORDERS if date_order is None else (date_order,)
    seconds = {
        order: np.array([_parse_datetime(text, order) for text in texts], np.float64) for order in orders
    }
    n_parsed = {order: int(np.count_nonzero(~np.isnan(seconds[order]))) for order in orders}
    best, *tied = [order for order in orders if n_parsed[order] == max(n_parsed.values())]
    for other in tied:
        only_best = np.flatnonzero(~np.isnan(seconds[best]) & np.isnan(seconds[other]))
        if len(only_best):
            only_other = np.flatnonzero(np.isnan(seconds[best]) & ~np.isnan(seconds[other]))
            raise OptionNeededError(
                f"{where} mixes two orders of day and month, as in {shown(texts[only_best[0]])} and "
                f"{shown(texts[only_other[0]])}.",
                f"Write all dates in one order, or give the right one with {option('date_order')}.",
                ["date_order"],
            )
        differing = np.flatnonzero(~np.isnan(seconds[best]) & (seconds[best] != seconds[other]))
        if len(differing):
            raise OptionNeededError(
                f"{where} has dates such as {shown(texts[differing[0]])}, whose day and month could "
                f"be swapped.",
                f"Give their order with {option('date_order', best)} or {option('date_order', other)}.",
                ["date_order"],
            )
    return seconds[best]


def _parse_datetime(text: str, order: str) -> float:
    """A date, with or without a time of day. NaN if it is none."""
    text = text.strip().lower()
    clock = _CLOCK.search(text)
    if clock is None:
        return _parse_date(text, order)
    hour, minute, second, meridiem, offset_sign, offset_hours, offset_minutes, year = clock.groups("")
    hours = int(hour)
    minutes = int(minute)
    seconds = float(second.replace(",", ".") or 0)
    if hours > (12 if meridiem else 24) or minutes > 59 or seconds >= 61:
        return math.nan
    if meridiem:
        hours %= 12
    if meridiem == "p":
        hours += 12
    offset = int(offset_hours or 0) * 60 + int(offset_minutes or 0)
    if offset_sign == "-":
        offset = -offset
    midnight = _parse_date(text[: clock.start()] + year, order)
    return midnight + (hours * 60 + minutes - offset) * 60 + seconds


@lru_cache(maxsize=1 << 14)
def _parse_date(text: str, order: str) -> float:
    """The midnight that starts a date in lower case. NaN if it is none."""
    text = _ORDINAL_SUFFIX.sub("", _WEEKDAY.sub("", text))
    parts = re.split(r"[-/.,\s]+", text.rstrip("."))
    if len(parts) != 3 or _NUMBER_IN_MILLIONS.fullmatch(text):
        return math.nan
    fields = dict(zip(_evident_order(parts, order), parts, strict=True))
    if len(fields["y"]) not in (2, 4) or len(fields["d"]) > 2:
        return math.nan
    try:
        day = date(_year_number(fields["y"]), _month_number(fields["m"]), int(fields["d"]))
    except (ValueError, OverflowError):
        return math.nan
    return float((day - _EPOCH).days * _SECONDS_A_DAY)


def _evident_order(parts: Sequence[str], order: str) -> str:
    """The given order, unless a four-digit year or a month's name says otherwise."""
    first, second, third = parts
    if len(first) == 4 and first.isdecimal():
        return "ymd"
    if first.isalpha():
        return "mdy"
    if second.isalpha() or (order == "ymd" and len(third) == 4 and first == second):
        return "dmy"
    return order


def _year_number(text: str) -> int:
    """Two digits stand for 1969 to 2068, as in POSIX."""
    year = int(text)
    if len(text) == 4:
        return year
    return year + (2000 if year < 69 else 1900)


def _month_number(text: str) -> int:
    """A month from its number, or from three or more letters of its English name."""
    for number, name in enumerate(_MONTHS, 1):
        if len(text) >= 3 and name.startswith(text):
            return number
    return int(text)
