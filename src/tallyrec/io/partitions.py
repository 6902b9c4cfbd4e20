"""Columns that Hive, Spark and pandas keep in the names of folders: ``logs/date=2024-01-01/part.parquet``.

Such a column has one cell for a whole file. It plays a role that the caller gives it, or else one for which
the file has no column of its own.
"""

import re
from collections.abc import Mapping
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from tallyrec.data.event_weights import EventWeights
from tallyrec.io.categorical import Categorical
from tallyrec.io.columns.logs import LogMatcher
from tallyrec.io.columns.names import EVENT_NAMES, GUESSED_ROLES, normalized_name, roles_named
from tallyrec.io.options import ColumnChoice
from tallyrec.io.roles import ID_ROLES, NUMBER_ROLES
from tallyrec.io.table import RawTable

_FOLDER = re.compile(r"([^=]+)=([^=]*)")
_NULL = "__HIVE_DEFAULT_PARTITION__"
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DATE_PARTS = ("year", "month", "day", "hour")


class ConstantColumn(NamedTuple):
    """A column with one cell for a whole table, such as the two sides of a folder's name."""

    name: str
    cell: str

    def repeated(self, n_rows: int, is_typed: bool) -> Categorical:
        """The cell in every row. Beside typed columns, a whole number is an integer."""
        is_integer = is_typed and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", self.cell)
        return Categorical([int(self.cell) if is_integer else self.cell], np.zeros(n_rows, np.int32))


def match_with_folders(
    matcher: LogMatcher,
    table: RawTable,
    chosen: Mapping[str, ColumnChoice],
    weights: EventWeights | None,
) -> tuple[dict[str, int], dict[str, ConstantColumn]]:
    """By role, the positions of the file's own columns, and the folders that play the other roles."""
    folders = _folder_columns(table)
    taken = _chosen_folders(folders, table.names, chosen)
    unchosen = [role for role in (*GUESSED_ROLES, "event") if chosen.get(role) is None]
    folders = [folder for folder in folders if folder not in taken.values()]

    # The matcher insists on these roles, so it has to hear of their folders first.
    for role in (*ID_ROLES, "event") if weights is not None else ID_ROLES:
        folder = _usual_folder(folders, role)
        if folder and role in unchosen and not _has_own(table, role, folder):
            taken[role] = folder
    numbers = {role: matcher.add_column(f"{folder.name}=") + 1 for role, folder in taken.items()}
    positions = matcher.for_log({**chosen, **numbers}, weights)

    for role in NUMBER_ROLES:
        folder = _usual_folder(folders, role)
        if folder and role in unchosen and role not in positions:
            taken[role] = folder
    return {role: position for role, position in positions.items() if role not in taken}, taken


def column_names(table: RawTable) -> list[str]:
    """The names of a table's own columns, and of those in the folders above it."""
    return [*table.names, *(folder.name for folder in _folder_columns(table))]


def has_user_folder(table: RawTable) -> bool:
    """Whether a folder above a file names its user."""
    return _usual_folder(_folder_columns(table), "user") is not None


def _folder_columns(table: RawTable) -> list[ConstantColumn]:
    """The columns of the unbroken run of such folders above a file, the outermost first."""
    found: list[ConstantColumn] = []
    for folder in table.input.path.absolute().parents if table.input.is_file else ():
        match = _FOLDER.fullmatch(folder.name)
        if match is None:
            break
        found.insert(0, ConstantColumn(unquote(match[1]), "" if match[2] == _NULL else unquote(match[2])))
    return found


def _chosen_folders(
    folders: list[ConstantColumn], names: list[str], chosen: Mapping[str, ColumnChoice]
) -> dict[str, ConstantColumn]:
    """By role, the folders that the caller chose and that are not among the file's ``names``."""
    by_name = {normalized_name(folder.name): folder for folder in folders}
    for name in names:
        by_name.pop(normalized_name(name), None)
    wanted = {role: normalized_name(choice) for role, choice in chosen.items() if isinstance(choice, str)}
    return {role: by_name[name] for role, name in wanted.items() if name in by_name}


def _usual_folder(folders: list[ConstantColumn], role: str) -> ConstantColumn | None:
    """The folder whose name is usual for a role."""
    if role == "time":
        return _time(folders)
    return next((folder for folder in folders if _is_named(role, [folder.name])), None)


def _is_named(role: str, names: list[str]) -> bool:
    if role == "event":
        return any(re.fullmatch("|".join(EVENT_NAMES), normalized_name(name)) for name in names)
    return role in roles_named(names, by_words=True)


def _has_own(table: RawTable, role: str, folder: ConstantColumn) -> bool:
    """Whether the file has a column for a role. Without a header, that is one which repeats the folder."""
    if table.has_header:
        return _is_named(role, table.names)
    positions = range(len(table.names))
    if role in ID_ROLES:
        positions = positions[ID_ROLES.index(role) :][:1]
    return any(set(table.first_cells(position)) == {folder.cell} for position in positions)


def _time(folders: list[ConstantColumn]) -> ConstantColumn | None:
    """A time in one folder's name, or in several: a year and a month or a whole date, and what follows."""
    by_name = {folder.name.casefold(): folder for folder in folders if folder.cell.isdecimal()}
    parts = [by_name[name] for name in takewhile(by_name.__contains__, _DATE_PARTS)]
    whole = [
        folder
        for folder in folders
        if _ISO_DATE.match(folder.cell)
        or ("time" in roles_named([folder.name], by_words=True) and not re.fullmatch(r"\d\d?", folder.cell))
    ]
    if whole and "hour" in by_name and _ISO_DATE.fullmatch(whole[-1].cell):
        name, date = whole[-1]
        return ConstantColumn(f"{name}/{by_name['hour'].name}", f"{date}T{by_name['hour'].cell:0>2}")
    if whole:
        return whole[-1]
    if len(parts) < 2:
        return None
    cells = [part.cell for part in parts]
    year, month, day, hour = [*cells, *("", "", "1", "0")[len(cells) :]]
    return ConstantColumn("/".join(part.name for part in parts), f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}")
