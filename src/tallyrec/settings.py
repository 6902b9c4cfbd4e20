"""The settings that every model has, and how a family declares its own with the values that they accept."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from tallyrec.errors import SettingsError
from tallyrec.numerics.thread_limit import allowed_threads

MAX_FACTORS = 2**14

_NO_NUMBERS = (bool, np.timedelta64)  # both count as integers

Value = TypeVar("Value")
SettingsT = TypeVar("SettingsT", bound="Settings")

Check = Callable[[str, object], Value]
"""Takes a name and a value. Returns the value as a plain Python one, or raises `SettingsError`."""


def setting(default: object, check: Check[object], *, positional: bool = False, saved: bool = True) -> Any:
    """Declare a field of a settings class.

    A setting whose default is None also accepts None, which means "choose it from the data".
    One that is not ``saved``, such as a callback, stays out of the fitted model and its file.
    """

    def check_unless_none(name: str, value: object) -> object:
        return None if value is None and default is None else check(name, value)

    metadata = {"check": check_unless_none, "saved": saved}
    return field(default=default, kw_only=not positional, metadata=metadata)


def plain(value: object) -> object:
    """A NumPy number, truth value or text as Python's own, whose arithmetic cannot overflow."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0 and value.dtype.kind in "biufU":
        return value.item()
    return value


def whole(low: int, high: int) -> Check[int]:
    """A check for an integer from ``low`` to ``high``."""

    def check(name: str, value: object) -> int:
        value = plain(value)
        if isinstance(value, _NO_NUMBERS) or not isinstance(value, Integral) or not low <= int(value) <= high:
            raise SettingsError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
        return int(value)

    return check


def between(low: float, high: float) -> Check[float]:
    """A check for a number from ``low`` to ``high``."""

    def check(name: str, value: object) -> float:
        value = plain(value)
        if isinstance(value, _NO_NUMBERS) or not isinstance(value, Real) or not low <= float(value) <= high:
            raise SettingsError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
        return float(value)

    return check


def one_of(*choices: str | bool) -> Check[str | bool]:
    """A check for one of a few words or truth values."""

    def check(name: str, value: object) -> str | bool:
        value = plain(value)
        if not isinstance(value, str | bool) or value not in choices:
            raise SettingsError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
        return value

    return check


def function(name: str, value: Value) -> Value:
    """The check for something that can be called."""
    if not callable(value):
        raise SettingsError(f"{name} must be a function, not {value!r}.")
    return value


flag = one_of(True, False)
seed_number = whole(0, 2**63 - 1)
thread_number = whole(1, 1024)


@dataclass(eq=False, repr=False)
class Settings:
    """What every model can be told. A family subclasses this, and its public class inherits the fields."""

    n_factors: int = setting(20, whole(1, MAX_FACTORS), positional=True)
    seed: int = setting(0, seed_number)
    n_threads: int | None = setting(None, thread_number)
    half_life: float | None = setting(None, between(1e-6, 1e9))  # days

    def __post_init__(self) -> None:
        for declared in fields(self):
            setattr(self, declared.name, plain(getattr(self, declared.name)))
        saved_values(self)
        self._check_combination()

    def _check_combination(self) -> None:
        """Refuse settings that are valid alone but not together."""

    def _inner_model(self, name: str) -> "Settings | None":
        """The model that the setting ``name`` holds or describes, if any."""
        return None


def saved_values(settings: Settings) -> dict[str, object]:
    """Check every setting, and return those that a model file keeps, as plain Python values."""
    values = {}
    for declared in fields(settings):
        value = declared.metadata["check"](declared.name, getattr(settings, declared.name))
        if declared.metadata["saved"]:
            values[declared.name] = value
    return values


def copy_as(kind: type[SettingsT], settings: Settings) -> SettingsT:
    """A new ``kind`` of object with the same saved settings."""
    build: Callable[..., SettingsT] = kind
    return build(**saved_values(settings))


def thread_count(settings: Settings) -> int:
    """The threads that a model with these settings works on."""
    return allowed_threads(settings.n_threads)
