"""One step from format 3 to format 4."""

from tallyrec.storage.arrays import State


def migrated(file: State) -> State:
    """The file with this part in the layout of format 4."""
    return file
