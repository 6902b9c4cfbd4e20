"""Replaced by `LogReader`, `read_matrix` and `read_names`."""
# mypy: ignore-errors

from dataclasses import asdict

from tallyrec.data.table import Table
from tallyrec.errors import DataError
from tallyrec.io.columns.edges import EndMatcher
from tallyrec.io.columns.names import roles_named
from tallyrec.io.lists import read_names
from tallyrec.io.logs import LogReader
from tallyrec.io.matrices import _checked_entries as matrix_rows
from tallyrec.io.options import Layout, ReadOptions
from tallyrec.io.roles import NEWCOMER
from tallyrec.io.sources.frames import _eager
from tallyrec.io.sources.registry import open_table


def frame_rows(frame, chosen, cell_format, drop_invalid, weights=None):
    options = ReadOptions(**chosen, **asdict(cell_format), drop_invalid=drop_invalid, weights=weights)
    return LogReader(options)._joined_rows([frame])[0]


def frame_ends(frame, chosen):
    with open_table(frame, Layout()) as table:
        return frame, EndMatcher(table).with_ends(chosen)


def frame_history(native):
    import narwhals as nw

    frame = native if isinstance(native, Table) else _eager(native)
    if len(frame) == 0:
        return None
    if "user" in roles_named(list(map(str, frame.columns)), by_words=True):
        return native
    if isinstance(frame, Table):
        return Table({**frame, "user": [NEWCOMER] * len(frame)})
    return frame.with_columns(user=nw.lit(NEWCOMER)).to_native()


def frame_names(frame):
    return list(read_names(frame).items())


def adjacency_rows(matrix, drop_invalid):
    rows = matrix_rows(matrix, drop_invalid)
    if rows.users != rows.items:
        raise DataError(f"An adjacency matrix is square, and this has shape {matrix.shape}.")
    return rows
