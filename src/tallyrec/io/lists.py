"""Item names and lists of ids, from any source of tables."""

import os
from collections.abc import Callable

import numpy as np

from tallyrec.data.vocabulary import id_text, text_array
from tallyrec.errors import DataError
from tallyrec.io.categorical import as_categorical
from tallyrec.io.columns.lists import ListMatcher
from tallyrec.io.columns.logs import LogMatcher
from tallyrec.io.columns.names import roles_named
from tallyrec.io.options import Layout
from tallyrec.io.row_rules import data_rows, extra_rows_of_items, extra_rows_of_pairs, id_columns
from tallyrec.io.sources.registry import open_tables
from tallyrec.io.table import Column, RawTable
from tallyrec.io.types import TableLike


def read_names(given: TableLike, *, encoding: str | None = None) -> dict[str, str]:
    """Each item id's name, both as text. Of two names for one id, the first counts.

    Names go only to items that the data has, so a total or a repeated header among them does no harm.
    """
    names: dict[str, str] = {}
    with open_tables(given, Layout(encoding=encoding, ids_in_index=(), noun="table of names")) as tables:
        for table in tables:
            columns = table.columns(ListMatcher(table).for_names())
            for id_, name in zip(_texts(columns["item"]), _texts(columns["name"]), strict=True):
                if id_ and name:
                    names.setdefault(id_, name)
    if not names and isinstance(given, str | os.PathLike):
        raise DataError(f"{table.subject} holds no names.")
    if not names and any(_texts(columns["name"])):
        raise DataError(f"{table.subject} has no id beside any of its names.")
    return names


def read_ids(
    given: TableLike,
    *,
    role: str = "item",
    encoding: str | None = None,
    is_id: Callable[[str], bool] | None = None,
) -> list[str]:
    """The distinct ids of a list, as text and in its order: one on each line, or a table's column.

    ``role`` is ``"item"`` or ``"user"``, and picks the column by its usual names. The list may be empty.
    ``is_id`` tells the known ids, so that a first line such as ``Book`` is not lost as a header.
    """
    with open_tables(given, Layout(encoding=encoding, is_list=True, is_id=is_id)) as tables:
        return _distinct([id_ for table in tables for id_ in _listed_ids(table, role)])


def read_own_ids(
    given: TableLike, owner: str, *, encoding: str | None = None, is_id: Callable[[str], bool] | None = None
) -> tuple[list[str] | None, list[str]]:
    """Each row's owner and id, or None and what `read_ids` gives if there is no ``owner`` column.

    The ``owner`` is ``"user"`` or ``"query"`` for a list of items, and ``"item"`` for a list of users.
    """
    role = "user" if owner == "item" else "item"
    owners: list[str] = []
    ids: list[str] = []
    with open_tables(given, Layout(encoding=encoding, is_list=True, is_id=is_id)) as tables:
        for table in tables:
            named = roles_named(table.names, by_words=True) | ({"query"} & set(table.names))
            if len(table.names) > 1 and {owner, role} <= named:
                users, items = _listed_pairs(table, user="query" if owner == "query" else None)
                owners += items if owner == "item" else users
                ids += users if owner == "item" else items
            else:
                ids += _listed_ids(table, role)
    if not owners:
        return None, _distinct(ids)
    if len(owners) != len(ids) or not all(owners):
        raise DataError(
            f"Some rows of {given} have no {owner}.", "Give each row one, or leave that column out."
        )
    return owners, ids


def _listed_ids(table: RawTable, role: str) -> list[str]:
    """The id in each row of data."""
    position = ListMatcher(table).for_ids(role)
    ids = _texts(table.columns({role: position})[role])
    extra = extra_rows_of_items(table, position, ids.tolist(), table.rows())
    return ids[data_rows(table, extra, len(ids))].tolist()


def _listed_pairs(table: RawTable, user: str | None) -> list[list[str]]:
    """The user in each row of data, and the item. ``user`` names the users' column if it is unusual."""
    positions = LogMatcher(table).for_log({"user": user, "value": "none", "time": "none", "event": "none"})
    columns = id_columns(table, positions, table.columns(positions))
    is_data = data_rows(table, extra_rows_of_pairs(table, columns, {}), len(columns[0].indices))
    return [column.texts()[is_data].tolist() for column in columns]


def _texts(column: Column) -> np.ndarray:
    """Each row's cell as text. A null, whose code is -1, gets the "" at the end."""
    categories, codes = as_categorical(column)
    return text_array([*map(id_text, categories), ""])[codes]


def _distinct(ids: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, ids)))
