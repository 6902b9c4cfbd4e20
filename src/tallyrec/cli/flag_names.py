"""How the library's messages name an option when they come from a command: as the flag to type."""

from functools import cache

import typer.main

from tallyrec.cli.commands import make_app
from tallyrec.cli.options import flag_for, has_setting
from tallyrec.models.registry import MODELS


def as_flag(name: str, example: object, command: str = "fit") -> str:
    """The library's keyword ``name``, with an example of its value or None, as this command takes it."""
    flag = flag_for(name)
    has_flag = flag in _flags_of(command) | _flags_of("fit")
    if not has_flag and any(has_setting(model, name) for model in MODELS):
        return f"--set {name}={_setting_text(example)}"
    if example is None or example is True:
        return flag
    if example is False:
        return "--no-" + flag.removeprefix("--")
    return f"{flag} {_shell_word(example)}"


@cache
def _flags_of(command: str) -> frozenset[str]:
    """The flags of one command. Another's may share a setting's name, and mean something else."""
    parameters = typer.main.get_group(make_app()).commands[command].params
    return frozenset(flag for parameter in parameters for flag in parameter.opts)


def _setting_text(example: object) -> str:
    """A value as ``--set`` takes it."""
    if example is None:
        return "VALUE"
    return str(example).lower() if isinstance(example, bool) else str(example)


def _shell_word(example: object) -> str:
    """A value as it is typed, with punctuation in quotes."""
    text = str(example)
    return text if text.replace("-", "").isalnum() else repr(example)
