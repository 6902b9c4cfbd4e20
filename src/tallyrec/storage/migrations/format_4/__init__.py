"""From format 3 to format 4."""

from tallyrec.storage.arrays import State
from tallyrec.storage.migrations.format_4 import catalogue, chances, clock, events, values


def model(file: State) -> State:
    """A model file's content in the layout of format 4."""
    for step in (events, catalogue, values, clock, chances):
        file = step.migrated(file)
    return file


def checkpoint(file: State) -> State:
    """A checkpoint's content in the layout of format 4."""
    for step in (values, clock, chances):
        file = step.migrated(file)
    return file
