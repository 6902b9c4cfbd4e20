"""Brings a file of an earlier format to today's layout as it is read, so that other code knows one format.

The modules here get unchecked content. For a bad one they may raise KeyError, TypeError or ValueError.
"""

from tallyrec.storage.archive import FORMAT_VERSION, format_of
from tallyrec.storage.arrays import State
from tallyrec.storage.migrations import auto, data, taste_models


def migrated_model(file: State) -> State:
    """The content of a model file in today's layout."""
    if format_of(file) == FORMAT_VERSION:
        return file
    file = data.migrated(State({"fit_time": None, **file.header}, file.arrays))
    return _with_migrated_fit(file, "posterior")


def migrated_checkpoint(file: State) -> State:
    """The content of a checkpoint in today's layout. The digest of its data is the same in every format."""
    return file if format_of(file) == FORMAT_VERSION else _with_migrated_fit(file, "run")


def _with_migrated_fit(file: State, child: str) -> State:
    """Migrate the settings, and a model's "posterior" or a checkpoint's "run"."""
    model = file.entry("model", str)
    settings = {"half_life": None, **file.entry("settings", dict)}
    family = auto if model == "auto" else taste_models
    migrate = family.scorer if child == "posterior" else family.trainer
    file = file.with_child(child, migrate(model, settings, file.child(child)))
    return file.with_entries(settings=family.settings(model, settings), format=FORMAT_VERSION)
