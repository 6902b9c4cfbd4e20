"""Items, and lists of users, as people give them on the command line: typed or in a file."""

from collections import defaultdict
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING

import tallyrec
from tallyrec.cli.console import notice
from tallyrec.cli.reading import side_file
from tallyrec.errors import DataError, SettingsError, UnknownIdError
from tallyrec.messages import counted, listed, shown

if TYPE_CHECKING:
    import numpy as np

    from tallyrec.data.dataset import Dataset


def resolve_items(labels: list[str], data: "Dataset") -> list[str]:
    """The ids of items given by id or by name. An unknown item is refused, with the names nearest to it."""
    ids = resolve_names(labels, data)
    for label, index in zip(labels, data.items.indices(ids), strict=True):
        if index < 0:
            close = _close_names(label, data)
            hint = f" Did you mean {listed(close, 5)}?" if close else ""
            raise UnknownIdError(f"The model has no item {shown(label)}.{hint}")
    return ids


@dataclass(frozen=True)
class SideFiles:
    """Reads the files that come with a query. They may give the items of a model's ``data`` by name."""

    data: "Dataset"
    encoding: str | None
    decimal: str | None

    def filter(self, path: str, keyword: str, owner: str, noun: str) -> "np.ndarray | dict[str, np.ndarray]":
        """The known ids that a file lists: for all lists, or for each ``owner`` if it has that column.

        ``keyword`` is allow or deny. ``noun`` says whether they are items or users. A notice counts
        the unknown ones.
        """
        import numpy as np

        from tallyrec.io.databases.address import Address
        from tallyrec.io.lists import read_own_ids

        data = self.data
        known = data.users if noun == "user" else data.items
        remedy = f"Give the list one {noun} on each line, under the header {noun}."
        with side_file(remedy):
            is_id = known.has if noun == "user" else partial(_is_item, data)
            owners, labels = read_own_ids(path, owner, encoding=self.encoding, is_id=is_id)
        path = address.shown if (address := Address.of(path)) else path
        indices = known.indices(labels if noun == "user" else resolve_names(labels, data))
        unknown = list(dict.fromkeys(filter(None, compress(labels, indices < 0))))
        ignored = f"; ignoring {len(unknown):,} not in the model: {listed(unknown, 5)}" if unknown else ""
        if owners is None and not labels and keyword == "allow":
            raise DataError(
                f"{path} lists no {noun}, so every list would be empty.", "To allow all, leave out --allow."
            )
        if owners is None:
            notice(f"Read {path} as a list of {counted(len(labels), noun)}{ignored}.")
            return known.ids[indices[indices >= 0]]
        own: dict[str, list[int]] = defaultdict(list)
        for id_, index in zip(
            owners if owner == "user" else resolve_names(owners, data), indices.tolist(), strict=True
        ):
            own[id_] += [index] if index >= 0 else []
        notice(f"Read {path} as {counted(len(own), 'list')} of {noun}s, one for each {owner}{ignored}.")
        return {id_: known.ids[np.array(rows, np.int64)] for id_, rows in own.items()}

    def history(self, path: str) -> "tallyrec.Interactions | dict[str, float]":
        """The histories in a file, with item names turned into ids. No rows give an empty mapping."""
        from tallyrec.io.reading import read_history

        data = self.data
        with_times = data.events is not None
        remedy = "Give the file the header item, or item,count, or user,item,count."
        if with_times:
            remedy += " A column time may follow, with dates such as 2024-01-31."
        with side_file(remedy, "decimal"):
            log = read_history(
                path,
                encoding=self.encoding,
                decimal=self.decimal,
                with_times=with_times,
                now=data.last_time,
                weights=data.event_weights,
                is_id=partial(_is_item, data),
            )
        return {} if log is None else _with_item_ids(log, data)

    def candidates(self, path: str) -> "tallyrec.Interactions":
        """The users and items of a table, with item names turned into ids."""
        with side_file("Give the file the header user,item."):
            log = tallyrec.read(path, value="none", time="none", event="none", encoding=self.encoding)
        return _with_item_ids(log, self.data)


def _is_item(data: "Dataset", label: str) -> bool:
    """Whether a label is an item's id or, exactly, its name."""
    return data.items.has(label) or (data.names is not None and label in data.names)


def _close_names(label: str, data: "Dataset") -> list[str]:
    """The item names that contain ``label``, or failing that, those spelt much like it."""
    names = [] if data.names is None else data.names.tolist()
    containing = [name for name in names if label.casefold() in name.casefold()]
    return containing or get_close_matches(label, names)


def _with_item_ids(log: "tallyrec.Interactions", data: "Dataset") -> "tallyrec.Interactions":
    """``log`` with the names of ``data``'s items replaced by ids. An item given both ways is summed."""
    from tallyrec.data.dataset import with_only_columns, with_rows
    from tallyrec.data.events import sum_pairs
    from tallyrec.data.vocabulary import Vocabulary

    log = with_only_columns(log, ())
    items, new_indices = Vocabulary.encode(resolve_names(log.items.texts().tolist(), data))
    shape = (log.n_users, len(items))
    pairs = sum_pairs(log.pairs.pair_users(), new_indices[log.pairs.indices], log.pairs.values, shape)
    rows = log.rows and replace(log.rows, items=new_indices[log.rows.items])
    return with_rows(replace(log, items=items, pairs=pairs), rows)


def resolve_names(labels: list[str], data: "Dataset") -> list[str]:
    """Replace each label that is no id but one item's name, exactly or else in another letter case."""
    from tallyrec.data.id_text import id_text

    ids = list(labels)
    unknown = (data.items.indices(labels) < 0).nonzero()[0]
    names = data.names
    if names is None or len(unknown) == 0:
        return ids
    indices_by_name = defaultdict(list)
    for index, name in enumerate(names):
        indices_by_name[name.casefold()].append(index)
    for position in unknown:
        label = id_text(labels[position])
        in_any_case = indices_by_name.get(label.casefold(), [])
        exact = [index for index in in_any_case if names[index] == label]
        matches = data.items.ids[exact or in_any_case].tolist()
        if len(matches) > 1:
            raise SettingsError(
                f"Several items are named {shown(label)}. Give an id instead: {listed(matches)}."
            )
        ids[position] = str(matches[0]) if matches else label
    return ids
