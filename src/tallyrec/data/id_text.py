"""The canonical spelling of an id, whatever type it comes in."""

import math
import operator
import re
import unicodedata
from decimal import Decimal
from itertools import groupby

import numpy as np

_NUL_PADDING = re.compile(r"(?<![\0\s])[\0\s]+\Z")  # as fixed-width exports leave
_SURROGATE = re.compile(r"[\ud800-\udfff]")  # half of a character, which UTF-8 cannot hold
_MAX_PLAIN_RUN = 32
_LONG_RUN = re.compile(rf"[^\w\x00-\x7f]{{{_MAX_PLAIN_RUN},}}")  # of characters that may be combining marks


def id_text(value: object) -> str:
    """The canonical spelling of an id: composed (NFC), stripped, and "" when it is missing.

    What UTF-8 cannot hold, a stray byte or half of a character, is spelled with a backslash.
    """
    if isinstance(value, str):
        return _escaped(normalised(value))
    if isinstance(value, float | np.floating | Decimal):
        if math.isnan(value):
            return ""
        return str(int(value)) if math.isfinite(value) and value == int(value) else str(value)
    if isinstance(value, bytes | bytearray):
        return id_text(value.decode(errors="backslashreplace"))
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    return id_text(str(value))


def normalised(text: str) -> str:
    """Composed (NFC), without spaces or padding at the ends."""
    if len(text) >= _MAX_PLAIN_RUN and not text.isascii():
        text = _LONG_RUN.sub(_in_canonical_order, text)
    text = unicodedata.normalize("NFC", text).strip()
    return text if "\0" not in text else _NUL_PADDING.sub("", text)


def _in_canonical_order(run: re.Match[str]) -> str:
    """Decomposed, with the combining marks sorted. `unicodedata` takes quadratic time to sort them."""
    decomposed = "".join([unicodedata.normalize("NFD", character) for character in run[0]])
    stretches = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(stretch, key=unicodedata.combining)) for _, stretch in stretches)


def _escaped(text: str) -> str:
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return normalised(text.encode(errors="backslashreplace").decode())


def are_canonical(values: list[str]) -> bool:
    """A quick test of whether these are ascending, distinct strings that `id_text` would not change."""
    if set(map(type, values)) != {str} or not values[0] or not all(map(operator.lt, values, values[1:])):
        return False
    joined = "\n".join(values)
    return (
        list(map(str.strip, values)) == values
        and "\0" not in joined
        and (joined.isascii() or not _SURROGATE.search(joined))
        and unicodedata.is_normalized("NFC", joined)
    )
