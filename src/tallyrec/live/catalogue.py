"""Changes to the item table, such as stock and prices, as a store keeps them."""

from collections.abc import Iterable, Mapping

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.features import FeatureColumn, FeatureKind
from tallyrec.data.pairs import Pairs
from tallyrec.data.side_table import SideTable
from tallyrec.data.vocabulary import Vocabulary, text_array
from tallyrec.io.features import FeaturesLike, read_features
from tallyrec.live.store import Change

ItemRows = dict[str, dict[str, object]]
"""Some cells of each item, by its id."""


def checked_rows(given: FeaturesLike, data: Dataset) -> list[dict[str, object]]:
    """A table of items, read as the ``data``'s own is, as records that JSON can hold."""
    features = read_features(given, data, must_match=False)
    if data.item_table.features is not None:
        data.item_table.features.updated(features)  # which refuses a column of another kind
    rows: list[dict[str, object]] = [
        {"item": id_, "cells": {}} for id_ in features.vocabulary.texts().tolist()
    ]
    for name, column in features.columns.items():
        for place, (row, cell) in enumerate(zip(rows, storable_cells(column), strict=True)):
            if column.is_given is None or column.is_given[place]:
                row["cells"][name] = cell  # type: ignore[index]
    return rows


def merged_rows(changes: Iterable[Change]) -> ItemRows:
    """The latest cells of each item."""
    rows: ItemRows = {}
    for change in changes:
        for row in change.content:
            assert isinstance(row, Mapping)
            rows.setdefault(row["item"], {}).update(row["cells"])
    return rows


def with_rows(table: SideTable, items: Vocabulary, rows: ItemRows) -> SideTable:
    """The table of ``items``, with these cells in place."""
    nobody = Vocabulary(text_array([]))
    data = Dataset(nobody, items, Pairs.empty(0, len(items)), item_table=table)
    return table.with_features(items, read_features(rows, data, must_match=False))


def storable_cells(column: FeatureColumn, rows: slice = slice(None)) -> list[object]:
    """Cells that are read back as they are."""
    cells = column.cells[rows].tolist()
    if column.kind is FeatureKind.LIST:
        return list(map(list, cells))
    if not column.kind.is_numeric:
        return list(cells)
    if column.kind is FeatureKind.DATE:
        return [None if cell != cell else str(np.datetime64(round(cell), "s")) for cell in cells]
    return [None if cell != cell else f"{cell!r} {column.unit}" if column.unit else cell for cell in cells]
