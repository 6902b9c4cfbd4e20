"""What format 4 keeps of a model's events, so that an update can tell which of its rows are new."""

from tallyrec.storage.arrays import State


def migrated(file: State) -> State:
    """The file with this part in the layout of format 4."""
    return file.with_entries(returned=None)
