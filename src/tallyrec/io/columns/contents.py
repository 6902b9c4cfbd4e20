"""What the first cells of a column say about its role. Cells are stripped text."""

import re
from collections.abc import Callable, Sequence

from tallyrec.data.event_weights import EventWeights
from tallyrec.io.columns.names import words_of
from tallyrec.io.numbers import looks_like_number
from tallyrec.io.times import looks_like_date, looks_like_epoch

_COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{6})?")
_SURE_SIGN_OF_DATE = re.compile(r"(19|20)\d\d|/|:")  # 10-11-12 may well be an id
_DAY_OR_CLOCK = re.compile(r"([0-2]?\d|3[01])(\.0)?|\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?", re.I)
_WEEKDAY = re.compile(r"(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?", re.I)
_EVENT_TYPE = re.compile(
    r"((page|product|item|detail) ?)?"
    r"(view|click|purchased?|buy|order|transaction|like|share|play|skip|impression|checkout|bookmark)(ed)?"
    r"( (item|product))?|(add(ed)? ?to ?|remove ?from ?)?(cart|basket|wishlist)|pv|fav|favou?rite"
)


def mostly(test: Callable[[str], bool], cells: Sequence[str]) -> bool:
    """Whether more than half of the cells that are not blank pass a test."""
    filled = list(filter(None, cells))
    return 2 * sum(map(test, filled)) > len(filled)


def suit(role: str, cells: Sequence[str]) -> bool:
    """Whether every cell is a count, if ``role`` is "value", or else a moment in time."""
    if not cells:
        return False
    if role == "value":
        return all(looks_like_number(cell) and not cell.startswith("-") for cell in cells)
    return all(
        looks_like_date(cell) or looks_like_epoch(cell) or _COMPACT_DATE.fullmatch(cell) for cell in cells
    )


def are_counts(cells: Sequence[str]) -> bool:
    """Whether the cells are numbers or blank."""
    return all(map(looks_like_number, filter(None, cells)))


def are_dates(cells: Sequence[str]) -> bool:
    """Whether the cells are dates that nobody would use as ids."""
    return mostly(lambda cell: bool(_SURE_SIGN_OF_DATE.search(cell)) and looks_like_date(cell), cells)


def are_numbered_times(cells: Sequence[str]) -> bool:
    """Whether the cells are all epoch times or dates such as 20240105, which long ids can also resemble."""
    return suit("time", cells) and all(cell.isdecimal() and not cell.startswith("0") for cell in cells)


def are_date_parts(cells: Sequence[str], has_calendar: bool) -> bool:
    """Whether the cells are weekdays or, beside a month or a year, days of the month or clock times."""
    filled = list(filter(None, cells))
    pattern = _DAY_OR_CLOCK if has_calendar else _WEEKDAY
    return bool(filled) and all(pattern.fullmatch(cell) or _WEEKDAY.fullmatch(cell) for cell in filled)


def are_event_types(cells: Sequence[str], weights: EventWeights | None) -> bool:
    """Whether the cells are types that have ``weights`` or, without any, words such as view and purchase."""
    if weights is None:
        return mostly(lambda cell: bool(_EVENT_TYPE.fullmatch(" ".join(words_of(cell[:40])))), cells)
    return mostly(lambda cell: cell in weights and not looks_like_number(cell), cells)
