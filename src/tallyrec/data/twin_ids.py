"""Twin ids: two spellings of one whole number, such as ``12`` and ``12.0``, or ``0007`` and ``7``.

pandas adds the fraction once a column has a gap, and a spreadsheet drops the zeros. Twins are one id unless
the ids around them show that the spelling matters: ``2.0`` is a version if there is a ``2.1``, and a table
that has both ``007`` and ``7`` tells them apart.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Self

_ZERO_FRACTION = r"[.,](?:00?|0{4,})"  # 1.000 may be a thousand
_WHOLE = re.compile(rf"(-?[0-9]+)(?:{_ZERO_FRACTION})?")
_RESPELLED = re.compile(rf"\n(0[0-9]+|-?[0-9]+{_ZERO_FRACTION})(?=\n)")
_DECIMAL = re.compile(r"\n-?[0-9]+\.0*[1-9][0-9]*\n")
_SHORTENED = re.compile(r"\n([1-9][.,][0-9]+[Ee]\+[0-9]{2})(?=\n)")
_MIN_LOST_PADDINGS = 3  # so many pairs such as 007 and 7 in one table are no chance


def without_fraction(text: str) -> str:
    """``012`` for ``012.0``. An id that is no whole number stays as it is."""
    match = _WHOLE.fullmatch(text)
    return text if match is None else match[1]


def plain_spelling(text: str) -> str | None:
    """``12`` for ``12``, ``012`` or ``12.0``. None for an id that is no whole number."""
    match = _WHOLE.fullmatch(text)
    return None if match is None else match[1].lstrip("0") or "0"


class Spellings(NamedTuple):
    """How a set of ids spells whole numbers."""

    of_number: dict[str, list[str]]  # by plain spelling, the ids of each number that has any other spelling
    has_decimals: bool  # some id is like 2.1

    @classmethod
    def among(cls, texts: Collection[str]) -> Self:
        """The spellings of distinct ids."""
        lines = as_lines(texts)
        respelled = _RESPELLED.findall(lines) if "\n0" in lines or "." in lines or "," in lines else []
        present = set(texts) if respelled else set()
        of_number = defaultdict(list)
        for text in filter(present.__contains__, respelled):
            of_number[without_fraction(text).lstrip("0") or "0"].append(text)
        for plain in of_number.keys() & present:
            of_number[plain].append(plain)
        return cls(dict(of_number), "." in lines and _DECIMAL.search(lines) is not None)

    def twin_of(self, text: str, given: "Spellings") -> str | None:
        """The one spelling that these ids could have for ``text``, which is one of the ``given`` ids."""
        plain = plain_spelling(text)
        if plain is None:
            return None
        twin, *others = self.of_number.get(plain, [plain])
        if others or len(set(map(without_fraction, given.of_number.get(plain, ())))) > 1:
            return None
        is_version = (self.has_decimals or given.has_decimals) and not _have_like_fractions([text, twin])
        return None if is_version else twin

    def twins(self) -> list[list[str]]:
        """The groups of ids that could each be one id."""
        groups = [group for group in self.of_number.values() if len(group) > 1]
        return list(filter(_have_like_fractions, groups)) if self.has_decimals else groups


def twins_in_column(texts: Sequence[str]) -> dict[str, str]:
    """For each id of one column that is another's twin, the spelling that stays."""
    lines = as_lines(texts)
    if "." not in lines and "," not in lines and ("\n0" not in lines or len(set(map(len, texts))) == 1):
        return {}
    groups = Spellings.among(texts).twins()
    paddings = [set(map(without_fraction, group)) for group in groups]
    widths = [max(map(len, padding)) for padding in paddings if len(padding) > 1]
    has_lost_zeros = len(widths) >= _MIN_LOST_PADDINGS and len(set(widths)) == 1
    kept = {}
    for group, padding in zip(groups, paddings, strict=True):
        for text in group:
            kept[text] = max(padding, key=len) if has_lost_zeros else without_fraction(text)
    return {text: spelling for text, spelling in kept.items() if text != spelling}


def shortened(texts: Iterable[str]) -> list[str]:
    """The ids like ``1.23457E+11``: long numbers that a spreadsheet has rounded, and so perhaps merged."""
    lines = as_lines(texts)
    return _SHORTENED.findall(lines) if "+" in lines else []


def _have_like_fractions(texts: Iterable[str]) -> bool:
    """Whether whole numbers differ only in their leading zeros."""
    return len({text.lstrip("0") for text in texts}) == 1


def as_lines(texts: Iterable[str]) -> str:
    """The ids between line breaks, as one string, which is many times quicker to search than each id."""
    return "\n".join(["", *texts, ""])
