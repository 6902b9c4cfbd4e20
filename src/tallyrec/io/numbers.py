"""Counts as people write them: 1234.5, 1,234.5, 1.234,5 or 1 234,5."""

import math
import re
from collections.abc import Sequence

import numpy as np

from tallyrec.errors import OptionNeededError
from tallyrec.messages import option, shown

_SPACERS = " _\u00a0\u202f\u2009'\u2019"
# Each of these tables is keyed by the decimal mark.
_THOUSANDS_MARKS = {".": "," + _SPACERS, ",": "." + _SPACERS}
_PATTERNS = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{thousands}]\d{{2,3}})*[{thousands}]\d{{3}})([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][+-]?\d+)?"
    )
    for mark, thousands in _THOUSANDS_MARKS.items()
}
_BOOKED_NEGATIVE = re.compile(r"^(?:\((.+)\)|(.+)-|[\u2212\u2013](.+))$")  # (5), 5- and a typeset minus
_TRUTHS = {"true": "1", "false": "0"}
_TO_PYTHON = {mark: str.maketrans(mark, ".", thousands) for mark, thousands in _THOUSANDS_MARKS.items()}


def parse_number(text: str, decimal: str) -> float:
    """The number that ``text`` spells with this decimal mark, or NaN."""
    text = text.strip()
    return float(text.translate(_TO_PYTHON[decimal])) if _PATTERNS[decimal].fullmatch(text) else math.nan


def looks_like_number(text: str) -> bool:
    """Whether ``text`` is a number with either decimal mark."""
    return any(pattern.fullmatch(text.strip()) for pattern in _PATTERNS.values())


def needs_point(text: str) -> bool:
    """Whether ``text`` is a number only with a decimal point, as 2.5 is and 2.500 is not."""
    return not math.isnan(parse_number(text, ".")) and math.isnan(parse_number(text, ","))


def parse_numbers(
    texts: Sequence[str], decimal: str | None, where: str, assume_point: bool = True
) -> np.ndarray:
    """Parse a column's distinct texts, with NaN for those that are no numbers.

    Without ``decimal``, the column itself has to show which mark it uses. ``assume_point`` takes 1.234 for a
    fraction when nothing says otherwise. ``where`` names the column in errors.
    """
    if decimal is not None:
        return _parse_all(texts, decimal)
    with_point = _parse_all(texts, ".")
    with_comma = _parse_all(texts, ",")
    only_point = np.flatnonzero(~np.isnan(with_point) & np.isnan(with_comma))
    only_comma = np.flatnonzero(np.isnan(with_point) & ~np.isnan(with_comma))
    remedy = f"Give the decimal mark with {option('decimal', '.')} or {option('decimal', ',')}."
    if len(only_point) and len(only_comma):
        examples = f"{shown(texts[only_point[0]])} and {shown(texts[only_comma[0]])}"
        raise OptionNeededError(
            f"{where} mixes decimal points and commas, as in {examples}.", remedy, ["decimal"]
        )
    if len(only_point):
        return with_point
    if len(only_comma):
        return with_comma
    for ambiguous in np.flatnonzero(~np.isnan(with_point) & (with_point != with_comma)).tolist():
        text = texts[ambiguous]
        if "," in text or not assume_point:
            low, high = sorted([with_point[ambiguous], with_comma[ambiguous]])
            raise OptionNeededError(
                f"{where} has {shown(text)}, which could be {low:g} or {high:g}.", remedy, ["decimal"]
            )
    return with_point


def _parse_all(texts: Sequence[str], decimal: str) -> np.ndarray:
    numbers = np.array([parse_number(text, decimal) for text in texts], np.float64)
    for at in np.flatnonzero(np.isnan(numbers)).tolist():
        text = texts[at].strip().casefold()
        numbers[at] = parse_number(_TRUTHS.get(text) or _BOOKED_NEGATIVE.sub(r"-\1\2\3", text), decimal)
    return numbers
