"""Phrases that the data layer's messages share."""

from collections.abc import Sequence
from typing import Any


def option(name: str, example: Any = None) -> str:
    """An option as both the command line and the library spell it."""
    flag = name.replace("_", "-")
    if example is None:
        return f"--{flag} ({name}= in Python)"
    if isinstance(example, bool):
        return f"--{flag if example else 'no-' + flag} ({name}={example} in Python)"
    typed = example if str(example).replace("-", "").isalnum() else repr(example)
    return f"--{flag} {typed} ({name}={example!r} in Python)"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shown(value: Any) -> str:
    """A cell for a message: quoted, short, and with control codes escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Sequence[Any], most: int = 12) -> str:
    return ", ".join(map(shown, values[:most])) + (", ..." if len(values) > most else "")
