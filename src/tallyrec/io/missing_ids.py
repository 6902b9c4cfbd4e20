"""The ids that name nobody or nothing: a guest's, and those that programs write for an empty cell."""

import re

import numpy as np

from tallyrec.data.twin_ids import as_lines, shortened
from tallyrec.data.vocabulary import Vocabulary

# What R, pandas, databases, spreadsheets and analytics tools write. Na, Nan and Null are people's names.
MISSING_MARKS = (
    *("NA", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN", "None", "NONE"),
    *("NULL", "null", "(null)", "<null>", "[NULL]", "\\N", "<nil>", "undefined"),
    *("(not set)", "(none)", "(blank)", "(empty)", "00000000-0000-0000-0000-000000000000"),
)
_POSSIBLE_NAMES = {"NA", "NAN", "None", "NONE"}  # of a band, a book or a wine
_MISSING = re.compile(rf"\n({'|'.join(map(re.escape, MISSING_MARKS))})(?=\n)")
_GUEST = re.compile(
    r"\n((?:guest|anonymous|unknown|unregistered|walk[ _-]?in)(?:[ _-]?(?:user|customer|checkout|order))?|"
    r"(?:no|cash)[ _-]?customer|not[ _-]?logged[ _-]?in|anon|none|\[deleted\]|--?|\?)(?=\n)",
    re.IGNORECASE,
)
_SAMPLED_IDS = 200

_MIN_USERS = 10  # among fewer, one may well have most of the rows
_ZERO_LEAD = 5  # times the rows of the next user, from which the user 0 is the guests
_LONE_ZERO_LEAD = 2  # the same where there is no user 1, so that the ids do not count from 0


def guest_indices(users: Vocabulary, zero_is_guest: bool | None) -> np.ndarray:
    """The indices of the ids that stand for guests. -1 does unless other ids are negative too."""
    marks = ["0"] if zero_is_guest else []
    if users.is_text:
        lines = as_lines(users.ids.tolist())
        marks += _GUEST.findall(lines) + _missing_marks(users, lines)
        first, stop = np.searchsorted(users.ids, ["-0", "-:"])
        n_negative = stop - first
    else:
        n_negative = np.count_nonzero(users.ids < 0)
    return _found(users, [*marks, "-1"] if n_negative == 1 else marks)


def unusable_indices(ids: Vocabulary, rows: np.ndarray, known: Vocabulary | None) -> np.ndarray:
    """The indices of the ids that mark an empty cell, or that a spreadsheet has rounded.

    Among names, None or NA is a name too if a model knows it, or unless it has the most ``rows`` of all.
    """
    if not ids.is_text:
        return np.empty(0, np.int64)
    marks = _missing_marks(ids, as_lines(ids.ids.tolist()))
    marks = [mark for mark in marks if mark not in _POSSIBLE_NAMES or not (known and known.has(mark))]
    if _POSSIBLE_NAMES.intersection(marks) and _are_mostly(ids, r"\D+"):
        counts = np.bincount(rows[rows >= 0], minlength=len(ids))
        is_name = counts[ids.indices(marks)] <= np.delete(counts, ids.indices(marks)).max()
        marks = [
            mark for mark, ok in zip(marks, is_name, strict=True) if not ok or mark not in _POSSIBLE_NAMES
        ]
    return _found(ids, marks + shortened(ids.ids.tolist()))


def is_zero_the_guests(users: Vocabulary, user_rows: np.ndarray) -> bool:
    """Whether the user 0 has so many rows that it stands for guests, as in WooCommerce.

    ``user_rows`` has each user's number of rows in the whole log.
    """
    zero, one = users.indices(["0", "1"])
    if zero < 0:
        return False
    others = np.delete(user_rows, zero)
    lead = _ZERO_LEAD if one >= 0 else _LONE_ZERO_LEAD
    return bool(np.count_nonzero(others) >= _MIN_USERS and user_rows[zero] > lead * others.max())


def _missing_marks(ids: Vocabulary, lines: str) -> list[str]:
    """The `MISSING_MARKS` among the ids. Beside codes such as DE and US, NA is one more."""
    return [mark for mark in _MISSING.findall(lines) if mark != "NA" or not _are_mostly(ids, "[A-Z]{2}")]


def _are_mostly(ids: Vocabulary, pattern: str) -> bool:
    """Whether most of the ids that are no marks have a pattern."""
    texts = [text for text in ids.ids[:: 1 + len(ids) // _SAMPLED_IDS] if text not in MISSING_MARKS]
    return 2 * sum(re.fullmatch(pattern, text) is not None for text in texts) > len(texts)


def _found(ids: Vocabulary, marks: list[str]) -> np.ndarray:
    indices = ids.indices(marks)
    return indices[indices >= 0]
