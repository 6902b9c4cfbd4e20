"""Item features as a model file holds them."""

from itertools import chain, pairwise

import numpy as np

from tallyrec.data.features import FeatureColumn, FeatureKind, ItemFeatures
from tallyrec.data.vocabulary import Vocabulary, pack_text, unpack_text
from tallyrec.storage.arrays import Arrays, State, checked, prefixed, unprefixed


def features_state(features: ItemFeatures) -> State:
    """The table as a header and arrays. Arrays go by a column's position, since a name may be any text."""
    arrays = prefixed("items", features.items.to_arrays())
    columns = []
    for position, (name, column) in enumerate(features.columns.items()):
        columns.append({"name": name, "kind": column.kind.value, "separator": column.separator})
        arrays |= prefixed(str(position), _column_arrays(column))
    return State({"columns": columns, "name_column": features.name_column}, arrays)


def checked_features(state: State) -> ItemFeatures:
    """Undo `features_state`."""
    items = Vocabulary.from_arrays(unprefixed("items", state.arrays))
    columns = {}
    for position, header in enumerate(state.entry("columns", list)):
        part = State(header, unprefixed(str(position), state.arrays))
        columns[part.entry("name", str)] = _checked_column(part, len(items))
    name_column = None if state.header["name_column"] is None else state.entry("name_column", str)
    if name_column is not None and columns[name_column].kind not in (FeatureKind.TEXT, FeatureKind.CATEGORY):
        raise ValueError("the feature that names the items is not text")
    return ItemFeatures(items, columns, name_column)


def _column_arrays(column: FeatureColumn) -> Arrays:
    if column.kind.is_numeric:
        return {"numbers": column.cells}
    if column.kind is not FeatureKind.LIST:
        return prefixed("text", pack_text(column.cells))
    lengths = np.fromiter(map(len, column.cells), np.int64)
    return {"lengths": lengths} | prefixed("text", pack_text(chain.from_iterable(column.cells)))


def _checked_column(state: State, n_items: int) -> FeatureColumn:
    kind = FeatureKind(state.entry("kind", str))
    cells = state.arrays["numbers"] if kind.is_numeric else unpack_text(unprefixed("text", state.arrays))
    if kind.is_numeric and (cells.dtype != np.float64 or np.isinf(cells).any()):
        raise ValueError("a feature's numbers are not finite float64")
    if kind is FeatureKind.LIST:
        lengths = checked(state.arrays, "lengths", np.int64, (n_items,), high=len(cells))
        if lengths.sum() != len(cells):
            raise ValueError("a feature's lists do not match their entries")
        bounds = pairwise([0, *np.cumsum(lengths).tolist()])
        cells = np.fromiter((tuple(cells[start:stop]) for start, stop in bounds), object)
    separator = state.entry("separator", str)
    if cells.shape != (n_items,) or not separator:
        raise ValueError("a feature lacks its separator, or a cell for each item")
    return FeatureColumn(kind, cells, separator)
