"""Whatever a caller passes as data, as `Interactions`."""

import os
from dataclasses import replace
from typing import TypeAlias

from tallyrec.data.dataset import Dataset, LaterReading, later_reading
from tallyrec.data.graph import as_graph
from tallyrec.io.interactions import Interactions
from tallyrec.io.logs import LogReader
from tallyrec.io.options import ReadOptions
from tallyrec.io.scan import Scan
from tallyrec.io.types import SparseMatrix, TableLike

DataLike: TypeAlias = Dataset | Scan | TableLike | SparseMatrix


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
    if isinstance(data, Interactions):
        return data
    if isinstance(data, Dataset):
        return Interactions(**vars(data))
    if isinstance(data, Scan):
        return replace(data, options=_with_defaults(data.options, reading)).read()
    if isinstance(data, SparseMatrix):
        return Interactions.from_matrix(data)
    reader = LogReader(_with_defaults(ReadOptions(), reading))
    if isinstance(data, str | os.PathLike):
        return reader.read(Interactions, data)
    return reader.read_frame(Interactions, data)


def _with_defaults(options: ReadOptions, reading: LaterReading) -> ReadOptions:
    """The options, with those of ``reading`` where they have none of their own."""
    defaults = {"weights": reading.weights, **reading.columns}
    unset = {name: default for name, default in defaults.items() if getattr(options, name) is None}
    return ReadOptions.among({**vars(options), **unset, "edges": options.edges or reading.edges})
