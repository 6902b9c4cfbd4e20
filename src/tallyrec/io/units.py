"""Numbers with a currency or a unit: $4.50, 4,50 EUR, 500 g, 12 pages."""

import math
import re
from typing import NamedTuple

from tallyrec.io.numbers import looks_like_number

_SIGNS = {"$": "usd", "us$": "usd", "€": "eur", "£": "gbp", "¥": "jpy", "円": "jpy", "₹": "inr", "r$": "brl"}
_CURRENCY = re.compile(
    r"usd|eur|gbp|jpy|inr|brl|cad|aud|nzd|chf|sek|nok|dkk|pln|czk|huf|ron|try|rub|cny|hkd|sgd|krw|mxn|zar|aed|"
    r"kr|zł|kč|rs|fr|[a-z]{1,2}\$|[₩₽₺₪₫₱฿元]"
)
# Units that convert into each other, with their sizes.
_FAMILIES = (
    {"mg": 0.001, "g": 1, "kg": 1000, "oz": 28.349523125, "lb": 453.59237},
    {"ml": 1, "cl": 10, "l": 1000},
    {"mm": 1, "cm": 10, "m": 1000, "km": 1e6, "in": 25.4, "ft": 304.8},
    {"min": 1, "minute": 1, "h": 60, "hour": 60, "day": 1440, "week": 10_080},
    {"mb": 1, "gb": 1e3, "tb": 1e6},
    {"pc": 1, "piece": 1},
    {"%": 1},
)
_FAMILY_OF = {unit: family for family in _FAMILIES for unit in family}
_NO_UNITS = ("G", "M")  # 5G is a network, and 3M a brand
_PARTS = re.compile(r"([-+]?)(\D{0,5}?)([-+]?[.,]?\d(?:.{0,30}\d)?)(?:[.,]-)?(\D{0,20})")
_SPACED_WORD = re.compile(r"\s+[^\W\d_]+\.?")


class Amount(NamedTuple):
    """A number as it is written, and its unit in lower case, or ""."""

    number: str
    unit: str = ""


def amount_in(text: str) -> Amount | None:
    """The amount that a text spells, if it does. Any word after a space may be a unit."""
    if looks_like_number(text):
        return Amount(text)
    if text.endswith("+") and text[:-1].isdecimal():  # the top of a scale, as in 3+ children
        return Amount(text[:-1])
    parts = _PARTS.fullmatch(text)
    if parts is None or not looks_like_number(parts[1] + parts[3]):
        return None
    sign, before, number, after = parts.groups()
    currency, unit = _unit(before), _unit(after)
    if currency and not is_currency(currency):
        return None
    is_known = unit in _FAMILY_OF and after not in _NO_UNITS
    if unit and not (is_known or is_currency(unit) or _SPACED_WORD.fullmatch(after)):
        return None
    return Amount(sign + number, unit or currency)


def is_currency(unit: str) -> bool:
    """Whether the unit of an `Amount` is money."""
    return _CURRENCY.fullmatch(unit) is not None


def converted(number: float, unit: str, wanted: str) -> float:
    """A number in the ``wanted`` unit, or NaN if its own is not of that kind. A bare number has any unit."""
    if unit in ("", wanted):
        return number
    family = _FAMILY_OF.get(unit, {})
    if wanted not in family:
        return math.nan
    return float(f"{number * family[unit] / family[wanted]:.12g}")  # so that 1.1 kg equals 1100 g


def _unit(text: str) -> str:
    unit = text.strip().rstrip(".").casefold()
    return _SIGNS.get(unit) or (unit.removesuffix("s") if len(unit) > 2 else unit)
