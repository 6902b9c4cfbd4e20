"""Ids that were floating-point numbers on their way to text.

pandas writes 12 as ``12.0`` once its column has a gap, and a spreadsheet writes a long number as
``1.23457E+11``. Such an id stays as it is, since ``2`` and ``2.0`` may be two versions, and gets a warning.
"""

import logging
import re
from collections.abc import Iterable

from tallyrec.messages import shown

logger = logging.getLogger(__name__)

_WHOLE = re.compile(r"(-?[0-9]+)([.,]0+)?")
_ZERO_FRACTION = re.compile(r"\n(-?[0-9]+[.,]0+)(?=\n)")
_SHORTENED = re.compile(r"\n([1-9][.,][0-9]+[Ee]\+[0-9]{2})(?=\n)")


def other_spelling(text: str) -> str:
    """``12`` for ``12.0`` and the reverse, or "" for an id that is no whole number."""
    match = _WHOLE.fullmatch(text)
    if match is None:
        return ""
    return match[1] if match[2] else f"{text}.0"


def with_zero_fraction(texts: Iterable[str]) -> list[str]:
    """The ids that are like ``12.0``."""
    lines = _as_lines(texts)
    return _ZERO_FRACTION.findall(lines) if "." in lines or "," in lines else []


def two_spellings(one: str, other: str) -> str:
    """The notice that two ids differ only in how they spell a number."""
    return (
        f"{shown(one)} and {shown(other)} are different ids. If they should be one, write the ids without "
        "decimals: a program adds them when it holds ids as floating-point numbers."
    )


def warn_of_shortened(texts: Iterable[str]) -> None:
    """Warn if an id is like ``1.23457E+11``."""
    lines = _as_lines(texts)
    if "+" in lines and (match := _SHORTENED.search(lines)):
        logger.warning(
            "The id %s looks like a long number that a spreadsheet has shortened, so different ids may "
            "have merged. Export the ids as text.",
            shown(match[1]),
        )


def _as_lines(texts: Iterable[str]) -> str:
    """One string, which is many times quicker to search than each id."""
    return "\n".join(["", *texts, ""])
