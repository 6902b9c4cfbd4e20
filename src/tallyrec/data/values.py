"""What the values of a log measure, and how its ratings are held."""

import re
from enum import Enum

import numpy as np

from tallyrec.data.pairs import Pairs

# Pairs and events hold only positive values. So a rating r of 0 or less is held as (1 - r) times this step.
_STEP = 2.0**-60
_LEAST_POSITIVE_RATING = 2.0**-20

UNRATED = np.float32(2.0**-70)
"""The held value of a row whose rating is blank."""


class ValueKind(Enum):
    """What a log's values measure."""

    COUNT = "count"  # in one unit for all items, as plays and clicks are
    QUANTITY = "quantity"  # in each item's own unit, as grams, money and seconds watched are
    RATING = "rating"
    UNSTATED = "unstated"  # the column's name does not say, so the values themselves decide


# The first pattern that the name or one of its words matches decides, so that "rating count" is no rating.
_WORDS = (
    (ValueKind.COUNT, "(play|listen|click|view|visit|stream|scrobble|checkin|download)(s|counts?|cnt)"),
    (ValueKind.UNSTATED, "counts?|cnt|n|num|number"),
    (ValueKind.RATING, r"\w*ratings?|rated|stars?|overall|review|grade|liked?|thumbs?(up)?|vote"),
    (
        ValueKind.QUANTITY,
        r"\w*(quantity|qty|amount|price|duration|playtime|watchtime)|quantities|units?|pieces|pcs|volume|"
        "g|grams?|kg|kilos?|kilograms?|oz|lbs?|ml|(milli)?lit(re|er)s?|gallons?|"
        "spend|spent|paid|cost|revenue|sales|subtotal|turnover|gmv|usd|eur|gbp|cents|dollars|"
        r"time|dwell|ms|secs?|mins?|hrs|(milli)?seconds\w*|minutes\w*|hours\w*",
    ),
)


def kind_named(column: str) -> ValueKind:
    """The kind of value that a column of this name holds."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", column)]
    for kind, pattern in _WORDS:
        if any(re.fullmatch(pattern, word) for word in [*words, "".join(words)]):
            return kind
    return ValueKind.UNSTATED


def held_ratings(ratings: np.ndarray) -> np.ndarray:
    """Ratings as positive values, in which those above 0 stay as they are. NaN stays NaN."""
    return np.where(ratings < _LEAST_POSITIVE_RATING, (1 - ratings) * _STEP, ratings).astype(np.float32)


def given_ratings(values: np.ndarray) -> np.ndarray:
    """Undo `held_ratings`. `UNRATED` becomes NaN, and so does a sum of it."""
    ratings = values.astype(np.float32)
    is_small = values < _LEAST_POSITIVE_RATING
    ratings[is_small] = np.where(values[is_small] < _STEP / 2, np.nan, 1 - values[is_small] / _STEP)
    return ratings


def rated_pairs(
    users: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    shape: tuple[int, int],
    times: np.ndarray | None = None,
) -> Pairs:
    """Each pair's one held rating: its latest, or its lowest where the times do not tell.

    Unlike a sum, that does not turn several low ratings into a high one, and no order of the rows changes it.
    A pair is `UNRATED` only if all its rows are.
    """
    cells = users.astype(np.int64) * shape[1] + items
    ages = () if times is None else (-times,)
    order = np.lexsort((given_ratings(values), *ages, values < _STEP / 2, cells))
    firsts = order[np.diff(cells[order], prepend=-1) > 0]
    return Pairs.from_triples(users[firsts], items[firsts], values[firsts], shape)
