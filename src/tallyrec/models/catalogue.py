"""The models by name, and opening a model file."""

import os

from tallyrec.errors import ModelFileError, SettingsError
from tallyrec.models.archive import read_archive
from tallyrec.models.base import Model
from tallyrec.models.ensemble import EnsemblePF
from tallyrec.models.powerlaw import PowerLawMF
from tallyrec.models.variational import HNBF, HPF, NBF, FastHNBF

MODELS: dict[str, type[Model]] = {
    model._name: model for model in (FastHNBF, HNBF, NBF, HPF, PowerLawMF, EnsemblePF)
}


def model_named(name: str) -> type[Model]:
    """A model by its name on the command line, or by its class's name in any case."""
    for key, model in MODELS.items():
        if name.lower() in (key, model.__name__.lower()):
            return model
    raise SettingsError(f"There is no model {name!r}. Choose one of {', '.join(MODELS)}.")


def load(path: str | os.PathLike[str]) -> Model:
    """Open a file written by a model's ``save``. Nothing in it is run as code."""
    header, arrays = read_archive(path, "model")
    if not isinstance(name := header.get("model"), str) or name not in MODELS:
        raise ModelFileError(f"{path} holds a model {name!r} that this release lacks: upgrade tallyrec.")
    try:
        return MODELS[name]._unpack(header, arrays)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelFileError(f"{path} is not a consistent model file: {error}") from error
