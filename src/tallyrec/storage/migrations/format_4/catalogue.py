"""Format 4 records which column of a table of features held the ids."""

from tallyrec.storage.arrays import State


def migrated(file: State) -> State:
    """The file with tables whose column of ids is unknown."""
    return file.with_entries(
        **{name: {**file.entry(name, dict), "id_column": None} for name in ("user_table", "item_table")}
    )
