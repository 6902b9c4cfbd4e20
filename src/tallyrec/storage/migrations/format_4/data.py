"""A model's data, which before format 4 kept neither its rows of returns nor how it was read."""

from tallyrec.storage.arrays import State

_NO_READING: dict[str, object] = {
    "columns": {},
    "ignored": [],
    "options": {},
    "value_kind": "count",
    "zero_is_guest": None,
}


def migrated(file: State) -> State:
    """The file without its digests of batches. Its tables' columns of ids are unknown."""
    header = {name: entry for name, entry in file.header.items() if name != "batches"}
    absent = dict.fromkeys(["recent", "returned", "untimed_updates"])
    tables = {name: {**file.entry(name, dict), "id_column": None} for name in ("user_table", "item_table")}
    return State(header | absent | tables | {"reading": _NO_READING}, file.arrays)
