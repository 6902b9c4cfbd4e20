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
    latest, fit_time = header["latest_time"], header.get("fit_time")
    is_summed = header["events"] is None and file.child("settings").header.get("half_life") is None
    if is_summed and isinstance(latest, float) and isinstance(fit_time, float):
        header["latest_time"] = min(latest, fit_time)  # or a mistyped year would hold up every update
    absent = dict.fromkeys(["recent", "returned", "guests", "untimed_updates"])
    tables = {name: {**file.entry(name, dict), "id_column": None} for name in ("user_table", "item_table")}
    return State(header | absent | tables | {"reading": _NO_READING}, file.arrays)
