"""The ids that name nobody or nothing: a guest's, and those that programs write for an empty cell."""

import numpy as np

from tallyrec.data.twin_ids import shortened
from tallyrec.data.vocabulary import Vocabulary

# What R, pandas, databases, spreadsheets and analytics tools write. Na, Nan and Null are people's names.
MISSING_MARKS = (
    *("NA", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN", "None", "NONE"),
    *("NULL", "null", "(null)", "<null>", "[NULL]", "\\N", "<nil>", "undefined"),
    *("(not set)", "(none)", "(blank)", "(empty)", "00000000-0000-0000-0000-000000000000"),
)
_GUEST_WORDS = (
    *(
        "guest",
        "guest user",
        "guest customer",
        "guest checkout",
        "guest order",
        "walk in",
        "walk in customer",
    ),
    *("anonymous", "anonymous user", "anonymous customer", "anon", "unknown", "unknown user", "unregistered"),
    *("not logged in", "no customer", "cash customer", "none", "n/a", "[deleted]", "-", "--", "?"),
)
_GUEST_IDS = (
    {*MISSING_MARKS}
    | {
        case.replace(" ", space)
        for word in _GUEST_WORDS
        for case in (word, word.upper(), word.title(), word.capitalize())
        for space in (" ", "_", "-", "")
    }
    | {"Walk-in Customer", "Walk-in customer", "walk-in customer", "Walk-In Customer"}
)

_MIN_USERS = 10  # among fewer, one may well have most of the rows
_ZERO_LEAD = 5  # times the rows of the next user, from which the user 0 is the guests
_LONE_ZERO_LEAD = 2  # the same where there is no user 1, so that the ids do not count from 0


def guest_indices(users: Vocabulary, zero_is_guest: bool | None) -> np.ndarray:
    """The indices of the ids that stand for guests. -1 does unless other ids are negative too."""
    marks = ["0"] if zero_is_guest else []
    if users.is_text:
        first, stop = np.searchsorted(users.ids, ["-0", "-:"])
        n_negative = stop - first
    else:
        n_negative = np.count_nonzero(users.ids < 0)
    if n_negative == 1:
        marks.append("-1")
    return _found(users, [*marks, *_GUEST_IDS] if users.is_text else marks)


def unusable_indices(ids: Vocabulary) -> np.ndarray:
    """The indices of the ids that mark an empty cell, or that a spreadsheet has rounded."""
    return _found(ids, [*MISSING_MARKS, *shortened(ids.ids.tolist())] if ids.is_text else [])


def is_zero_the_guests(users: Vocabulary, user_rows: np.ndarray) -> bool | None:
    """Whether the user 0 has so many rows that it stands for guests, as in WooCommerce. None if it has none.

    ``user_rows`` has each user's number of rows in the whole log.
    """
    zero, one = users.indices(["0", "1"])
    if zero < 0 or user_rows[zero] == 0:
        return None
    others = np.delete(user_rows, zero)
    lead = _ZERO_LEAD if one >= 0 else _LONE_ZERO_LEAD
    return bool(np.count_nonzero(others) >= _MIN_USERS and user_rows[zero] > lead * others.max())


def _found(ids: Vocabulary, marks: list[str]) -> np.ndarray:
    """The indices of the marks that are ids. One at a time, they are found without a dict of all ids."""
    indices = np.array([ids.indices([mark])[0] for mark in marks], np.int64)
    return indices[indices >= 0]
