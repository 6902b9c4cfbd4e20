"""What format 4 keeps of a model's events, so that an update can tell which of its rows are new."""

from tallyrec.storage.arrays import State

_NO_READING = {"columns": {}, "ignored": [], "options": {}, "value_kind": "count", "zero_is_guest": None}


def migrated(file: State) -> State:
    """The file without its digests of batches. It has kept no recent events, and no returns."""
    header = {name: entry for name, entry in file.header.items() if name != "batches"}
    absent = dict.fromkeys(["recent", "returned", "untimed_updates"])
    return State(header | absent | {"reading": _NO_READING}, file.arrays)
