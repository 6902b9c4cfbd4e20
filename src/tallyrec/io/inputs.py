"""Whatever a caller passes as data, as `Interactions`."""

import os
from dataclasses import replace
from typing import TypeAlias, TypedDict, cast

from tallyrec.data.dataset import Dataset, LaterReading, later_reading
from tallyrec.data.graph import as_graph
from tallyrec.io.interactions import Interactions
from tallyrec.io.reading import read
from tallyrec.io.scan import Scan
from tallyrec.io.types import Frame, SparseMatrix

DataLike: TypeAlias = Dataset | Scan | str | os.PathLike[str] | Frame | SparseMatrix


class _ColumnOptions(TypedDict, total=False):
    """The reader's options that name an event column."""

    context: str


def as_interactions(data: DataLike) -> Interactions:
    """Interactions as they are, or made from a data set, a sparse matrix, a table, a file or a scan."""
    return _read(data, LaterReading(weights=None, edges=False, columns={}))


def as_more_of(known: Dataset, data: DataLike, *, with_columns: bool = False) -> Interactions:
    """New or test data, read as the ``known`` data was: with its event weights, and as edges for a graph.

    ``with_columns`` reads its event columns too.
    """
    reading = later_reading(known)
    log = _read(data, reading if with_columns else reading._replace(columns={}))
    return as_graph(log) if reading.edges else log


def _read(data: DataLike, reading: LaterReading) -> Interactions:
    weights, edges = reading.weights, reading.edges
    columns = cast(_ColumnOptions, reading.columns)
    if isinstance(data, Interactions):
        return data
    if isinstance(data, Dataset):
        return Interactions(**vars(data))
    if isinstance(data, Scan):
        own = data.options
        unset = cast(
            _ColumnOptions, {name: column for name, column in columns.items() if getattr(own, name) is None}
        )
        options = replace(own, weights=weights) if own.weights is None else own
        return replace(data, options=replace(options, edges=edges or own.edges, **unset)).read()
    if hasattr(data, "tocoo"):
        return Interactions.from_matrix(cast(SparseMatrix, data))
    if isinstance(data, str | os.PathLike):
        return read(data, weights=weights, edges=edges, **columns)
    if edges:
        return Interactions.from_edges(data, weights=weights)
    return Interactions.from_frame(data, weights=weights, **columns)
