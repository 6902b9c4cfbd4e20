"""From format 3 to format 4."""

from tallyrec.storage.arrays import State
from tallyrec.storage.migrations.format_4 import auto, data


def model(file: State) -> State:
    """A model file's content in the layout of format 4."""
    file = data.migrated(file)
    if file.header["model"] != "auto":
        return file
    return file.with_child("posterior", auto.scorer(file.child("posterior")))


def checkpoint(file: State) -> State:
    """A checkpoint's content in the layout of format 4."""
    if file.header["model"] != "auto":
        return file
    return file.with_child("run", auto.trainer(file.child("run")))
