"""Phrases that errors and notices share, and how they name an option.

The library names an option as a keyword. The command line installs a style of its own, which names flags.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

OptionStyle = Callable[[str, object], str]
"""Takes a keyword and an example of its value, or None, and returns the text that a message shows."""

_PASSWORD = re.compile(
    r"(:/+[^\s:/]{0,200}:)\S{0,500}(?=@)|(\b(?:\w{0,3}password|passwd|pwd) ?= ?)('[^']{0,500}'|[^\s&;]+)",
    re.I,
)
_MAX_EXAMINED = 1000  # characters of a value, of which a message shows only the first few


def as_keyword(name: str, example: object) -> str:
    """An option as a Python caller writes it."""
    return f"{name}=" if example is None else f"{name}={example!r}"


_style: ContextVar[OptionStyle] = ContextVar("option_style", default=as_keyword)


def option(name: str, example: object = None) -> str:
    """The keyword ``name``, with an example of its value if one is given, as the caller would write it."""
    return _style.get()(name, example)


def current_option_style() -> OptionStyle:
    """The style in force, to hand on to a worker."""
    return _style.get()


@contextmanager
def option_style(style: OptionStyle) -> Iterator[None]:
    """Make `option` use ``style`` within the block."""
    token = _style.set(style)
    try:
        yield
    finally:
        _style.reset(token)


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as "1 user" or "1,200 users"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def counted_all(numbers: Mapping[str, int]) -> str:
    """Two or more numbers by their nouns, such as "3 users, 1 item and 5 pairs"."""
    *others, last = (counted(number, noun) for noun, number in numbers.items())
    return f"{', '.join(others)} and {last}"


def without_passwords(text: str) -> str:
    """Text in which no address shows its password."""
    return _PASSWORD.sub(lambda found: f"{found[1] or found[2]}***", text)


def shown(value: object) -> str:
    """A user's value for a message: quoted, short, and with control codes escaped."""
    text = without_passwords(str(value)[:_MAX_EXAMINED])
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Sequence[object], limit: int = 12) -> str:
    """The first ``limit`` values, each as `shown` gives it."""
    return ", ".join(map(shown, values[:limit])) + (", ..." if len(values) > limit else "")
