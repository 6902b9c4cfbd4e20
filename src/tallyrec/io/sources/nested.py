"""Records within cells, as JSON, Parquet and frames hold them, made into a flat table.

A record's keys become columns, joined with a dot. A list of items, as in an order or an event of GA4, gives a
row for each item.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeAlias

import numpy as np

from tallyrec.data.id_text import id_text
from tallyrec.errors import OptionNeededError
from tallyrec.io.columns.names import ITEM_ID_NAME, ITEM_LIST_NAME, normalized_name, roles_named
from tallyrec.io.table import KEY_ROWS, SAMPLE_ROWS, Column, RawTable, Row
from tallyrec.messages import listed, option, shown

Keys: TypeAlias = tuple[str, ...]
"""The way to a cell through records within records."""
_Record: TypeAlias = Mapping[Keys, object]


def leaves(cell: object, keys: Keys = ()) -> Iterator[tuple[Keys, object]]:
    """The cell itself or, if it is a record, every cell within it."""
    if isinstance(cell, dict):
        for key, inner in cell.items():
            yield from leaves(inner, (*keys, str(key)))
    else:
        yield keys, cell


def unnested(table: RawTable) -> RawTable:
    """A table with its records and its list of items laid flat, or the table itself if it needs neither."""
    layout = table.input.layout
    if layout.is_catalogue or not table.nested_names:
        return table
    flat_names = [name for name in table.names if name not in table.nested_names]
    chooses_inside = any(name.partition(".")[0] in table.nested_names for name in layout.chosen_names)
    if table.is_typed and not chooses_inside and roles_named(flat_names, by_words=True) >= {"user", "item"}:
        return table
    # The first rows of the whole file decide, so that the columns are the same in each span.
    whole = type(table)(replace(table.input, layout=replace(layout, span=None))) if layout.span else table
    rows = islice(whole.select(range(len(table.names))), KEY_ROWS)
    records = [dict(leaves(dict(zip(table.names, row, strict=True)))) for row in rows]
    items = _item_list(table, records)
    if items or any(len(keys) > 1 for record in records for keys in record):
        return _FlatTable(table, whole, records, items)
    return table


def _entries(cell: object) -> Sequence[object]:
    """A list's entries. Any other cell has none."""
    return list(cell) if isinstance(cell, list | np.ndarray) else []


def _item_list(table: RawTable, records: Sequence[_Record]) -> Keys:
    """The keys of the list that holds the items, or () if there is none or the item stands beside it."""
    lists = {keys: entries for record in records for keys in record if (entries := _entries(record[keys]))}
    if (choice := table.input.layout.chosen_item) is not None:
        return next((keys for keys in lists if f"{choice}.".startswith(f"{'.'.join(keys)}.")), ())
    named = [keys for keys in lists if re.fullmatch(ITEM_LIST_NAME, normalized_name(keys[-1].split(".")[-1]))]
    found = named or [
        keys
        for keys, (entry, *_) in lists.items()
        if any(_names_item(inner) for inner, _ in leaves(entry))  # as in "basket": [{"sku": "tea"}]
    ]
    ids = [keys for keys in set().union(*records) if keys not in lists and _names_item(keys)]
    beside = [record for record in records if any(_entries(record.get(keys)) for keys in found)]
    if any(id_text(record.get(keys)) for record in beside for keys in ids):
        return ()
    if len(found) > 1:
        raise OptionNeededError(
            f"{table.subject} has lists of items under {listed(['.'.join(keys) for keys in found])}.",
            f"Choose with {option('item')}. A key within a list follows a dot, as in items.item_id.",
            ["item"],
        )
    return found[0] if found else ()


def _names_item(keys: Keys) -> bool:
    return re.fullmatch(ITEM_ID_NAME, normalized_name(".".join(keys))) is not None


def _cell_at(cell: object, keys: Keys) -> object:
    for key in keys:
        cell = cell.get(key) if isinstance(cell, dict) else None
    return cell


class _FlatTable(RawTable):
    """The cells of ``table``'s records, and then those of the entries in the list at ``items``.

    A record without items, such as a page view, gives an empty row.
    """

    def __init__(self, table: RawTable, whole: RawTable, records: Sequence[_Record], items: Keys) -> None:
        super().__init__(table.input)
        self._table = table
        self._items = items
        self.origin, self.form, self.is_typed = table.origin, table.form, table.is_typed
        outer = dict.fromkeys(keys for record in records for keys in record)
        parents = {keys[:length] for keys in outer for length in range(len(keys))}  # which a null may hide
        self._outer = [keys for keys in outer if keys != items and keys not in parents]
        entries = (entry for record in records for entry in _entries(record.get(items)))
        self._inner = list(dict.fromkeys(keys for entry in entries for keys, _ in leaves(entry)))
        self.names = [".".join(keys) for keys in (*self._outer, *(items + keys for keys in self._inner))]
        self.item_list = ".".join(items)
        if items:
            self.form += f", with a row for each entry of {shown(self.item_list)}"
        # Segment writes a view's one product as properties.sku, and an order's as properties.products.sku.
        prefix = "".join(self.item_list.rpartition(".")[:2])
        outer_by_name = {".".join(keys): keys for keys in self._outer}
        self._beside = {keys: outer_by_name.get(prefix + ".".join(keys)) for keys in self._inner if keys}
        self._lone_items = [twin for keys, twin in self._beside.items() if twin and _names_item(keys)]
        rows = (row for _, row in self._numbered_rows(whole, range(len(self.names))) if row)
        self.sample = list(islice(rows, SAMPLE_ROWS))

    @classmethod
    def takes(cls, input_: object) -> bool:
        return False  # `unnested` builds it around another source

    @property
    def subject(self) -> str:
        return self._table.subject

    def rows(self) -> Iterator[Row]:
        return self.select(range(len(self.names)))

    def select(self, positions: Sequence[int]) -> Iterator[Row]:
        empty = [None] * len(positions)
        return (row or empty for _, row in self._numbered_rows(self._table, positions))

    def columns(self, positions: Mapping[str, int]) -> dict[str, Column]:
        selected = {role: at for at, role in enumerate(positions)}
        return self._encode(self.select(list(positions.values())), positions, selected)

    def locate(self, row: int, position: int) -> tuple[str, object]:
        record, cells = next(islice(self._numbered_rows(self._table, [position]), row, None))
        column = (self._outer[position] if position < len(self._outer) else self._items)[0]
        where, _ = self._table.locate(record, self._table.names.index(column))
        return where.replace(shown(column), shown(self.names[position])), cells[0] if cells else None

    def _numbered_rows(self, table: RawTable, positions: Sequence[int]) -> Iterator[tuple[int, Row]]:
        """Each row's cells at some positions, after the number of its record. An empty row has no cells."""
        wanted = [(at >= len(self._outer), [*self._outer, *self._inner][at]) for at in positions]
        ways = [self._beside.get(keys) if is_inner else keys for is_inner, keys in wanted]
        names = list({keys[0] for keys in (*ways, self._items, *self._lone_items) if keys})
        # An item without a quantity is one item, as GA4 and Segment define it.
        ones = [at for at, (is_inner, keys) in enumerate(wanted) if is_inner and keys == ("quantity",)]
        for number, cells in enumerate(table.select(list(map(table.names.index, names)))):
            record = dict(zip(names, cells, strict=True))
            around = [_cell_at(record, keys) if keys else None for keys in ways]
            rows = [
                [
                    _cell_at(entry, keys) if is_inner else around[at]
                    for at, (is_inner, keys) in enumerate(wanted)
                ]
                for entry in _entries(_cell_at(record, self._items))
            ]
            if not rows and (
                not self._items or any(id_text(_cell_at(record, keys)) for keys in self._lone_items)
            ):
                rows = [around]
            for row in rows:
                for at in ones:
                    row[at] = row[at] if id_text(row[at]) else 1
                yield number, row
            if not rows:
                yield number, ()
