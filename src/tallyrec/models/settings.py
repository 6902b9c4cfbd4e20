"""Declaring a model's settings together with the values they accept."""

from collections.abc import Callable
from dataclasses import field
from numbers import Integral, Real
from typing import Any

import numpy as np

from tallyrec.errors import SettingsError

Check = Callable[[str, Any], Any]  # takes a name and a value; returns the value as a plain Python one


def setting(default: Any, check: Check, *, positional: bool = False) -> Any:
    """A dataclass field. One whose default is None also accepts None, which means "choose for me"."""

    def check_unless_open(name: str, value: Any) -> Any:
        return None if value is None and default is None else check(name, value)

    return field(default=default, kw_only=not positional, metadata={"check": check_unless_open})


def whole(least: int, most: int) -> Check:
    def check(name: str, value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
            raise SettingsError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}.")
        return int(value)

    return check


def between(least: float, most: float) -> Check:
    def check(name: str, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
            raise SettingsError(f"{name} must be a number from {least:g} to {most:g}, not {value!r}.")
        return float(value)

    return check


def one_of(*choices: str | bool) -> Check:
    def check(name: str, value: Any) -> str | bool:
        plain = value.item() if isinstance(value, np.generic) else value
        if not isinstance(plain, str | bool) or plain not in choices:
            raise SettingsError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
        return plain

    return check


def function(name: str, value: Any) -> Any:
    if not callable(value):
        raise SettingsError(f"{name} must be a function, not {value!r}.")
    return value


flag = one_of(True, False)
seed_number = whole(0, 2**63 - 1)
