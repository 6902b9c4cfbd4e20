"""The table of a data set's users or items, as a model file holds it."""

from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from tallyrec.data.features import FeatureColumn, FeatureKind, Features
from tallyrec.data.side_table import SideTable
from tallyrec.data.vocabulary import Vocabulary, pack_text, unpack_text
from tallyrec.storage.arrays import Arrays, State, checked, prefixed, unprefixed


def table_state(table: SideTable) -> State:
    """The names and the features."""
    header = {"features": None, "id_column": None if table.features is None else table.features.id_column}
    state = State(header, {} if table.names is None else prefixed("names", pack_text(table.names)))
    return state if table.features is None else state.with_child("features", features_state(table.features))


def checked_table(state: State, ids: Vocabulary, side: str) -> SideTable:
    """Undo `table_state`, for the ``side`` "user" or "item"."""
    packed_names = unprefixed("names", state.arrays)
    names = unpack_text(packed_names) if packed_names else None
    if names is not None and len(names) != len(ids):
        raise ValueError(f"there are {len(names):,} names for {len(ids):,} {side}s")
    if state.header["features"] is None:
        return SideTable(names)
    features = _checked_features(state.child("features"), side)
    if state.header["id_column"] is not None:
        features = replace(features, id_column=state.entry("id_column", str))
    return SideTable(names, features, features.vocabulary.indices(ids.ids))


def features_state(features: Features) -> State:
    """The table as a header and arrays. Arrays go by a column's position, since a name may be any text."""
    arrays = prefixed(f"{features.side}s", features.vocabulary.to_arrays())
    columns = []
    for position, (name, column) in enumerate(features.columns.items()):
        header = {"name": name, "kind": column.kind.value, "separator": column.separator}
        columns.append(header | {"unit": column.unit} if column.unit else header)
        arrays |= prefixed(str(position), _column_arrays(column))
    return State({"columns": columns, "name_column": features.name_column}, arrays)


def _checked_features(state: State, side: str) -> Features:
    ids = Vocabulary.from_arrays(unprefixed(f"{side}s", state.arrays))
    columns = {}
    for position, header in enumerate(state.entry("columns", list)):
        column = State(header, unprefixed(str(position), state.arrays))
        columns[column.entry("name", str)] = _checked_column(column, len(ids))
    name_column = None if state.header["name_column"] is None else state.entry("name_column", str)
    if name_column is not None and columns[name_column].kind not in (FeatureKind.TEXT, FeatureKind.CATEGORY):
        raise ValueError(f"the feature that names the {side}s is not text")
    return Features(ids, columns, name_column, side)


def _column_arrays(column: FeatureColumn) -> Arrays:
    if column.kind.is_numeric:
        return {"numbers": column.cells}
    if column.kind is not FeatureKind.LIST:
        return prefixed("text", pack_text(column.cells))
    lengths = np.fromiter(map(len, column.cells), np.int64)
    return {"lengths": lengths} | prefixed("text", pack_text(chain.from_iterable(column.cells)))


def _checked_column(state: State, n_rows: int) -> FeatureColumn:
    kind = FeatureKind(state.entry("kind", str))
    cells = state.arrays["numbers"] if kind.is_numeric else unpack_text(unprefixed("text", state.arrays))
    if kind.is_numeric and (cells.dtype != np.float64 or np.isinf(cells).any()):
        raise ValueError("a feature's numbers are not finite float64")
    if kind is FeatureKind.LIST:
        lengths = checked(state.arrays, "lengths", np.int64, (n_rows,), high=len(cells))
        if lengths.sum() != len(cells):
            raise ValueError("a feature's lists do not match their entries")
        bounds = pairwise([0, *np.cumsum(lengths).tolist()])
        cells = np.fromiter((tuple(cells[start:stop]) for start, stop in bounds), object)
    separator = state.entry("separator", str)
    if cells.shape != (n_rows,) or not separator:
        raise ValueError("a feature lacks its separator, or a cell for each id")
    return FeatureColumn(kind, cells, separator, state.entry("unit", str) if "unit" in state.header else "")
