"""Whatever a caller passes as data, as `Interactions`."""

import os
from dataclasses import replace
from typing import TypeAlias

from tallyrec.data.dataset import Dataset
from tallyrec.data.graph import as_graph
from tallyrec.io.interactions import Interactions
from tallyrec.io.later_logs import refuse_other_columns
from tallyrec.io.logs import LogReader
from tallyrec.io.options import ReadOptions
from tallyrec.io.scan import Scan
from tallyrec.io.types import SparseMatrix, TableLike

DataLike: TypeAlias = Dataset | Scan | TableLike | SparseMatrix


def as_interactions(data: DataLike) -> Interactions:
    """Interactions as they are, or made from a data set, a sparse matrix, a table, a file or a scan."""
    return _read(data, data.options if isinstance(data, Scan) else ReadOptions(), None)


def as_more_of(
    known: Dataset, data: DataLike, *, with_columns: bool = False, options: ReadOptions | None = None
) -> Interactions:
    """New or test data, read with the columns and options of the ``known`` data, and as edges for a graph.

    ``with_columns`` reads its event columns too. Any ``options``, and those of a scan, come first.
    """
    options = options or (data.options if isinstance(data, Scan) else ReadOptions())
    columns = known.event_columns if with_columns else {}
    unset = {name: column.source for name, column in columns.items() if not vars(options).get(name)}
    options = ReadOptions.among({**vars(options), **unset, "edges": options.edges or known.is_graph})
    if isinstance(data, Dataset):
        refuse_other_columns(data, known.reading)
    log = _read(data, options, known)
    return as_graph(replace(log, returned=None)) if known.is_graph else log


def read_again(data: DataLike, log: Dataset, value: str) -> Interactions | None:
    """The ``data`` that gave a ``log``, with a column of money as its values. None without columns."""
    if isinstance(data, Dataset | SparseMatrix) or (isinstance(data, str) and data == "-"):
        return None
    options = data.options if isinstance(data, Scan) else ReadOptions()
    weights = log.event_weights and {name: float(weight > 0) for name, weight in log.event_weights.items()}
    columns = {role: name for role, name in log.reading.columns.items() if role in ("user", "item", "time")}
    changes = {"value": value, "value_kind": "count", "weights": weights, "drop_invalid": True}
    return _read(data, ReadOptions.among(vars(options) | columns | changes), None, of_money=True)


def _read(
    data: DataLike, options: ReadOptions, known: Dataset | None, of_money: bool = False
) -> Interactions:
    if isinstance(data, Interactions):
        return data
    if isinstance(data, Dataset):
        return Interactions(**vars(data))
    if isinstance(data, SparseMatrix):
        return Interactions.from_matrix(data)
    reader = LogReader(options, known, of_money)
    if isinstance(data, Scan):
        return data._read_with(reader)
    if isinstance(data, str | os.PathLike):
        return reader.read(Interactions, data)
    return reader.read_frame(Interactions, data)
