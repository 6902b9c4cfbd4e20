"""From formats 1 and 2 to format 3."""

from tallyrec.storage.arrays import State
from tallyrec.storage.migrations.format_3 import auto, data, taste_models


def model(file: State) -> State:
    """A model file's content in the layout of format 3."""
    file = data.migrated(State({"fit_time": None, **file.header}, file.arrays))
    return _with_migrated_fit(file, "posterior")


def checkpoint(file: State) -> State:
    """A checkpoint's content in the layout of format 3."""
    return _with_migrated_fit(file, "run")


def _with_migrated_fit(file: State, child: str) -> State:
    """Migrate the settings, and a model's "posterior" or a checkpoint's "run"."""
    name = file.entry("model", str)
    settings = {"half_life": None, **file.entry("settings", dict)}
    family = auto if name == "auto" else taste_models
    migrate = family.scorer if child == "posterior" else family.trainer
    file = file.with_child(child, migrate(name, settings, file.child(child)))
    return file.with_entries(settings=family.settings(name, settings))
