"""Every model by name. A family is imported on first use, so that listing the names stays quick."""

from importlib import import_module
from typing import TYPE_CHECKING

from tallyrec.errors import SettingsError
from tallyrec.families import MODELS

if TYPE_CHECKING:
    from tallyrec.models.base import AnyModel

TIMED_MODEL = "auto"  # the default for a log with times
UNTIMED_MODEL = "ensemble"  # and for one without
COMPARED_MODELS = ("fasthnbf", "hpf", "ensemble")  # by default
BACKTESTED_MODELS = ("auto", "fasthnbf")  # by default


def model_class(name: str) -> "type[AnyModel]":
    """A model by its name on the command line, or by its class's name, in any letter case."""
    for key, (folder, class_name, _) in MODELS.items():
        if name.lower() in (key, class_name.lower()):
            kind: type[AnyModel] = getattr(import_module(f"{__package__}.{folder}.model"), class_name)
            return kind
    raise SettingsError(f"There is no model {name!r}. Choose one of {', '.join(MODELS)}.")
