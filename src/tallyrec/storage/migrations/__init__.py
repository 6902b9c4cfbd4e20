"""Brings a file of an earlier format to today's layout as it is read, so that other code knows one format.

Each package here takes a file to the format that it is named for. Its modules get unchecked content, and for
a bad one they may raise KeyError, TypeError or ValueError.
"""

from tallyrec.storage.archive import FORMAT_VERSION, format_of
from tallyrec.storage.arrays import State
from tallyrec.storage.migrations import format_3, format_4, format_5, format_6, format_7

_STEPS = {3: format_3, 4: format_4, 5: format_5, 6: format_6, 7: format_7}


def migrated_model(file: State) -> State:
    """The content of a model file in today's layout."""
    for version, step in _STEPS.items():
        if format_of(file) < version:
            file = step.model(file)
    return file.with_entries(format=FORMAT_VERSION)


def migrated_checkpoint(file: State) -> State:
    """The content of a checkpoint in today's layout. The digest of its data is the same in every format."""
    for version, step in _STEPS.items():
        if format_of(file) < version:
            file = step.checkpoint(file)
    return file.with_entries(format=FORMAT_VERSION)
