"""What the first cells of a column say about its role. Cells are stripped text."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise

from tallyrec.data.event_weights import EventWeights
from tallyrec.io.columns.names import words_of
from tallyrec.io.missing_ids import MISSING_MARKS
from tallyrec.io.numbers import looks_like_number
from tallyrec.io.times import looks_like_date, looks_like_epoch

_COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d\d){0,3}")
_CODE = re.compile(r"\d{7,}|0\d+")
_NUMBERS = re.compile(r"\d+( \d+)*")
_BRACKETED = re.compile(r"""\[\s*(["'{].*["'}]|[\d, ]*)\s*\]""", re.S)  # as JSON and Python write a list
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
    """Whether most cells that are not blank are counts, if ``role`` is "value", or else moments in time."""
    if role == "value":
        return mostly(looks_like_number, cells)
    return mostly(
        lambda cell: looks_like_date(cell) or looks_like_epoch(cell) or is_numbered_time(cell), cells
    )


def count_ids(cells: Sequence[str]) -> int:
    """How many cells are neither blank nor a mark for a missing id."""
    return sum(cell not in ("", *MISSING_MARKS) for cell in cells)


def are_counts(cells: Sequence[str]) -> bool:
    """Whether the cells are numbers or blank."""
    return all(map(looks_like_number, filter(None, cells)))


def are_dates(cells: Sequence[str]) -> bool:
    """Whether the cells are dates that nobody would use as ids."""
    return mostly(lambda cell: bool(_SURE_SIGN_OF_DATE.search(cell)) and looks_like_date(cell), cells)


def is_numbered_time(cell: str) -> bool:
    """Whether a cell is an epoch time or a date such as 20240105, which a long id can also resemble."""
    return not cell.startswith("0") and (looks_like_epoch(cell) or bool(_COMPACT_DATE.fullmatch(cell)))


def are_codes(cells: Sequence[str], items: Sequence[str]) -> bool:
    """Whether numbers are too long for counts, start with zeros, or follow the item as its price does."""
    if mostly(lambda cell: bool(_CODE.fullmatch(cell)), cells) or (len(cells) > 20 and set(cells) == {"0"}):
        return True
    n_rows = Counter(items)
    repeated = [(item, cell) for item, cell in zip(items, cells, strict=False) if n_rows[item] > 1]
    by_item = dict(repeated)
    is_telling = len(repeated) - len(by_item) >= 10 and len(set(by_item.values())) > 5  # as no rating is
    return is_telling and len(set(repeated)) == len(by_item)


def are_line_numbers(cells: Sequence[str]) -> bool:
    """Whether each cell is 1, or one more than the cell above it."""
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 19]
    return len(numbers) == len(cells) and all(number in (1, above + 1) for above, number in pairwise(numbers))


def are_stars(cells: Sequence[str]) -> bool:
    """Whether the cells are whole or half numbers up to 10."""
    return any(cells) and all(re.fullmatch(r"((10|\d)([.,][05]0?)?)?", cell) for cell in cells)


def are_mean_ratings(cells: Sequence[str], items: Sequence[str]) -> bool:
    """Whether ratings are finer than half stars, and the same in all the rows of each item that recurs."""
    is_fine = any(re.fullmatch(r"\d[.,]\d+", cell) and not are_stars([cell]) for cell in cells)
    return is_fine and len(set(zip(items, cells, strict=False))) == len(set(items)) < 0.9 * len(items)


def are_thumbs(cells: Sequence[str]) -> bool:
    """Whether the cells are votes for and against."""
    return any(cells) and {cell.lower() for cell in cells} <= {"1", "0", "-1", "true", "false", ""}


def are_lists(cells: Sequence[str], are_expected: bool) -> bool:
    """Whether cells hold several ids each. Unless lists ``are_expected``, their ids have to recur."""
    if mostly(lambda cell: bool(_BRACKETED.fullmatch(cell)), cells):
        return True
    lists = [
        cell.split() if _NUMBERS.fullmatch(cell) else re.split(r" *[|;,] *", cell) for cell in set(cells)
    ]
    ids = [id_ for entries in lists for id_ in entries]
    if len(ids) < 1.5 * len(lists) or not ids:
        return False
    is_varied = len(set(map(len, lists))) > 1
    are_numbers = all(map(_NUMBERS.fullmatch, cells))
    return are_expected or (is_varied and (are_numbers or len(ids) > max(2 * len(set(ids)), 20)))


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
