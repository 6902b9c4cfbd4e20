"""From the caller's ids to a model's indices, and from a context's id to the fit that answers within it."""

import os
import re
from collections.abc import Collection, Iterable, Sized
from dataclasses import replace
from typing import cast

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.id_text import id_text
from tallyrec.data.table import Table
from tallyrec.data.vocabulary import Id, Ids, Vocabulary
from tallyrec.errors import DataError, LimitError, SettingsError, UnknownIdError
from tallyrec.families import offering
from tallyrec.io.databases.address import is_database_text
from tallyrec.messages import listed, option, shown
from tallyrec.query.capabilities import HasContexts
from tallyrec.query.fitted import Fitted
from tallyrec.query.notes import Notes

MAX_ID_LENGTH = 1000  # characters, unless the model itself holds longer ids
_MAX_EXPANSION = 4  # of a composed character, when it is spelled as a letter and its marks
_MAX_EXAMINED = 100  # unknown ids, for whether they are several ids in one
_FILE_ENDINGS = (".csv", ".tsv", ".txt", ".dat", ".json", ".jsonl", ".parquet", ".xlsx", ".gz", ".zip")
_IDS_NOT_FILE = "Read the ids from it and pass them as a list."


def id_list(ids: Ids) -> np.ndarray:
    """One id or many as a vector, each as it was given. A table may have only one column."""
    if type(ids) is np.ndarray:
        return ids.reshape(-1)
    if hasattr(ids, "columns"):
        if len(cast(Sized, ids.columns)) != 1:
            raise DataError("Expected ids, not a whole table. Pass one column, such as table['item'].")
        if isinstance(ids, Table):
            return ids[ids.columns[0]]
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        ids = [ids]
    return np.asarray(ids).reshape(-1) if hasattr(ids, "__array__") else np.fromiter(ids, object)


def refuse_file(vocabulary: Vocabulary, ids: object, remedy: str = _IDS_NOT_FILE) -> None:
    """Refuse a file's name in the place of ids, where it would pass for one unknown id."""
    if not isinstance(ids, str | os.PathLike):
        return
    name = os.fspath(ids)
    if vocabulary.indices(name)[0] >= 0:
        return
    exists = os.path.isfile(name)  # noqa: PTH113 (Path.is_file raises for a long name)
    is_place = exists or isinstance(ids, os.PathLike) or is_database_text(ids)
    if is_place or name.lower().endswith(_FILE_ENDINGS):
        raise DataError(
            f"{shown(name)} is no id of the model, and looks like a file. {remedy} "
            "If it is meant as an id, put it in a list."
        )


def known_indices(vocabulary: Vocabulary, ids: Ids, kind: str, remedy: str = "") -> np.ndarray:
    """The indices of ids that must all be known. ``kind`` is "user" or "item", for the error."""
    if isinstance(ids, os.PathLike):
        remedy = _IDS_NOT_FILE
    ids = id_list(ids)
    indices = find(vocabulary, ids)
    if np.count_nonzero(indices < 0):
        unknown = ids[indices < 0]
        others = f" and {len(unknown) - 3:,} more" if len(unknown) > 3 else ""
        finding = f"The model has no {kind} {listed(list(map(id_text, unknown[:3])))}{others}."
        raise UnknownIdError(finding, remedy)
    return indices


def known_or_all(vocabulary: Vocabulary, ids: Ids | None, kind: str) -> np.ndarray:
    """The same, where None stands for every id."""
    return np.arange(len(vocabulary)) if ids is None else known_indices(vocabulary, ids, kind)


def find(vocabulary: Vocabulary, ids: np.ndarray) -> np.ndarray:
    """The index of each id of an `id_list`, or -1. As a list, Python integers take the quick way."""
    if ids.dtype.kind not in "OSUT":
        return vocabulary.indices(ids)
    values = ids.tolist()
    for value in values:
        if isinstance(value, str | bytes) and len(value) > MAX_ID_LENGTH:
            _refuse_long(vocabulary, value)
    return vocabulary.indices(values)


def _refuse_long(vocabulary: Vocabulary, id_: str | bytes) -> None:
    """Refuse a long id, unless it could be a spelling of one of the model's."""
    limit = max(MAX_ID_LENGTH, _MAX_EXPANSION * vocabulary.longest)
    if len(id_) > limit:
        raise LimitError(f"The id {shown(id_[:61])} has {len(id_):,} characters, and the limit is {limit:,}.")


def pair_indices(data: Dataset, users: Ids, items: Ids) -> tuple[np.ndarray, np.ndarray]:
    """Two index arrays of equal length. A single id pairs with every id of the other side."""
    rows = known_indices(data.users, users, "user")
    columns = known_indices(data.items, items, "item")
    if len(rows) != len(columns) and 1 not in (len(rows), len(columns)):
        raise DataError(f"There are {len(rows):,} users and {len(columns):,} items. Give one of each a pair.")
    rows, columns = np.broadcast_arrays(rows, columns)
    return rows, columns


def filter_indices(vocabulary: Vocabulary, ids: np.ndarray, keyword: str, notes: Notes) -> np.ndarray:
    """`find` for a filter. Unknown ids pass in silence, so whatever is no id, or several, must be caught."""
    indices = find(vocabulary, ids)
    unknown = ids[indices < 0].tolist()
    for entry_type in set(map(type, unknown)):
        if issubclass(entry_type, Collection) and not issubclass(entry_type, str | bytes):
            raise DataError(
                f"{option(keyword)} takes ids, not pairs, lists or records. "
                "To give each list ids of its own, pass a mapping or a table."
            )
    if unknown and all(isinstance(id_, bool | np.bool_) for id_ in unknown):
        raise DataError(
            f"{option(keyword)} has true and false, which are no ids of the model. "
            "Give the ids that the mask selects."
        )
    notes.add_unknown(unknown)
    for id_ in unknown[:_MAX_EXAMINED]:
        parts = re.findall(r"""[^,;|\[\]"']+""", id_)[:3] if isinstance(id_, str) else []
        is_joined = 2 * sum(map(vocabulary.has, parts)) >= len(parts) > 0
        if is_joined or (len(parts) == 1 and _are_known(vocabulary, parts[0].split())):
            raise DataError(
                f"{option(keyword)} has {shown(id_)}, which is no id of the model. "
                "Give several ids one by one, not joined in one text."
            )
    return indices


def _are_known(vocabulary: Vocabulary, ids: list[str]) -> bool:
    return len(ids) > 1 and all(map(vocabulary.has, ids[:3]))


def in_context(fit: Fitted, context: Id | None) -> Fitted:
    """The same fit with the scores of one context. None leaves them summed over all."""
    if context is None:
        return fit
    contexts = fit.data.contexts
    if contexts is None:
        raise SettingsError(
            f"This model has no contexts. Leave out {option('context')}, or fit {offering('context')} "
            "to a log that was read with a column of contexts."
        )
    if isinstance(context, Iterable) and not isinstance(context, str | bytes):
        raise SettingsError(f"{option('context')} takes one id. Ask for each context in a call of its own.")
    remedy = "Leave it out for the sum over all contexts."
    (index,) = known_indices(contexts.vocabulary, [context], "context", remedy)
    return replace(fit, scorer=HasContexts.required(fit.scorer).in_context(int(index)))
