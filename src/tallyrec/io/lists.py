"""Item names and lists of ids, from any source of tables."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from tallyrec.data.id_text import id_text
from tallyrec.data.vocabulary import Vocabulary, text_array
from tallyrec.errors import DataError
from tallyrec.io.categorical import as_categorical
from tallyrec.io.columns.features import is_group
from tallyrec.io.columns.lists import ListMatcher, matching
from tallyrec.io.columns.logs import LogMatcher
from tallyrec.io.columns.names import roles_named
from tallyrec.io.options import Layout
from tallyrec.io.row_rules import data_rows, extra_rows_of_items, extra_rows_of_pairs, id_columns
from tallyrec.io.sources.registry import open_tables
from tallyrec.io.table import Column, RawTable
from tallyrec.io.types import TableLike


class Names(dict[str, str]):
    """Each item id's name, both as text. A table with several columns of ids gives `alternatives`."""

    alternatives: Sequence[dict[str, str]] = ()

    def for_items(self, items: Vocabulary) -> dict[str, str]:
        """The names by the first column of ids that matches these items."""
        choices = [self, *self.alternatives]
        found = matching([int((items.indices(list(each)) >= 0).sum()) for each in choices])
        return choices[found[0]] if found else self


def read_names(given: TableLike, *, encoding: str | None = None) -> Names:
    """A table's names. Of two for one id, the first counts, and a variant has that of its product.

    Names go only to items that the data has, so a total or a repeated header among them does no harm.
    """
    by_column: defaultdict[int, dict[str, str]] = defaultdict(dict)
    with open_tables(given, Layout(encoding=encoding, ids_in_index=(), noun="table of names")) as tables:
        for table in tables:
            at, keys = ListMatcher(table).for_names()
            columns = table.columns({f"column {position}": position for position in (at, *keys)})
            texts, *key_columns = (_texts(columns[f"column {position}"]).tolist() for position in (at, *keys))
            for position, ids in zip(keys, key_columns, strict=True):
                if is_group(table.names[position]):
                    firsts = _by_id(ids, texts)
                    texts = [text or firsts.get(id_, "") for id_, text in zip(ids, texts, strict=True)]
            for place, ids in enumerate(key_columns):
                by_column[place] = _by_id(ids, texts) | by_column[place]
    if not any(by_column.values()) and isinstance(given, str | os.PathLike):
        raise DataError(f"{table.subject} holds no names.")
    if not any(by_column.values()) and any(texts):
        raise DataError(f"{table.subject} has no id beside any of its names.")
    first, *others = list(filter(None, by_column.values())) or [{}]
    names = Names(first)
    names.alternatives = others
    return names


def _by_id(ids: Sequence[str], texts: Sequence[str]) -> dict[str, str]:
    """Each id's first text that is not blank."""
    return {id_: text for id_, text in zip(ids[::-1], texts[::-1], strict=True) if id_ and text}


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
    has_owners = False
    with open_tables(given, Layout(encoding=encoding, is_list=True, is_id=is_id)) as tables:
        for table in tables:
            named = roles_named(table.names, by_words=True) | ({"query"} & set(table.names))
            if len(table.names) > 1 and {owner, role} <= named:
                has_owners = True
                users, items = _listed_pairs(table, user="query" if owner == "query" else None)
                owners += items if owner == "item" else users
                ids += users if owner == "item" else items
            else:
                ids += _listed_ids(table, role)
    if not has_owners:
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
