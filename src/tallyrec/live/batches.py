"""A batch of events as records, from whatever form a caller has it in."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import TypeAlias, cast

import numpy as np

from tallyrec.data.actions import UNTYPED
from tallyrec.data.dataset import Dataset
from tallyrec.data.event_rows import BASKET, EVENT_TYPE
from tallyrec.data.liking import has_values
from tallyrec.data.recent import LONG_AGO
from tallyrec.data.signed_rows import signed_rows
from tallyrec.data.values import ValueKind, given_ratings
from tallyrec.errors import DataError
from tallyrec.io.event_types import type_weights
from tallyrec.io.inputs import DataLike, as_more_of
from tallyrec.io.options import Layout
from tallyrec.io.sources.registry import open_tables
from tallyrec.io.table import RawTable
from tallyrec.messages import listed

EventsLike: TypeAlias = Iterable[Mapping[str, object]] | Mapping[str, object] | DataLike
"""Records, one record, or a log in any form that ``fit`` takes."""


def records_of(given: EventsLike, data: Dataset, fields: Mapping[str, str]) -> Sequence[object]:
    """A table with ids of events, or a frame of just the ``fields``, goes row by row. Any other is a log."""
    is_file = isinstance(given, str | os.PathLike)
    if isinstance(given, Mapping):
        if not any(isinstance(cell, list | tuple | np.ndarray) for cell in given.values()):
            return [given] if given else []
    elif hasattr(given, "columns"):
        if len(cast(Sequence[object], given)) == 0:
            return []
    elif isinstance(given, Iterable) and not is_file and not hasattr(given, "tocoo"):
        return list(given)
    with ExitStack() as opened:
        tables: list[RawTable] = []
        if is_file or isinstance(given, Mapping) or hasattr(given, "columns"):
            with suppress(DataError):  # which the log's reader, with the model's options, may not meet
                tables = opened.enter_context(
                    open_tables(given, Layout(is_catalogue=isinstance(given, Mapping)))
                )
        if tables and all(_goes_by_row(table, data, fields, is_file) for table in tables):
            return [
                dict(zip(map(str.lower, table.names), row, strict=True))
                for table in tables
                for row in table.rows()
            ]
    return list(_of_log(as_more_of(data, cast(DataLike, given))))


def _goes_by_row(table: RawTable, data: Dataset, fields: Mapping[str, str], is_file: bool) -> bool:
    roles = {name: fields.get(name.lower()) for name in table.names}
    ids = [name for name, role in roles.items() if role in ("id", "list_id")]
    unknown = [name for name, role in roles.items() if role is None]
    if unknown and set(ids) - set(data.reading.ignored):
        raise DataError(
            f"The events have the column {listed(ids)}, and so may have only the fields of an event, unlike "
            f"{listed(unknown)}.",
            "Rename those or leave them out.",
        )
    return not unknown and {"user", "item"} <= set(roles.values()) and bool(ids or not is_file)


def _of_log(log: Dataset) -> Iterator[dict[str, object]]:
    """A log's rows and returns, without the weights that reading gave them."""
    raw = signed_rows(log)
    rows = raw.rows
    values = given_ratings(rows.values) if log.value_kind is ValueKind.RATING else rows.values
    columns = {"user": raw.users.ids[rows.users], "item": raw.items.ids[rows.items]}
    for name in rows.columns.keys() & {EVENT_TYPE, BASKET}:
        texts = rows.columns[name].vocabulary.texts()
        columns[name] = np.where(texts == UNTYPED, "", texts)[rows.columns[name].indices]
    if (types := rows.columns.get(EVENT_TYPE)) is not None:
        values = (
            values
            / np.nan_to_num(np.abs(type_weights(types.vocabulary, log.event_weights)), nan=1)[types.indices]
        )
    if has_values(log) or (values != 1).any():
        columns["value"] = values
    if rows.times.max(initial=LONG_AGO) > LONG_AGO:
        columns["time"] = rows.times
    for cells in zip(*(column.tolist() for column in columns.values()), strict=True):
        yield dict(zip(columns, cells, strict=True))
