"""Item features from any source of tables."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.features import FeatureColumn, FeatureKind, Features
from tallyrec.data.vocabulary import Vocabulary, id_text
from tallyrec.errors import DataError, LimitError
from tallyrec.io.columns.lists import ListMatcher
from tallyrec.io.columns.names import USUAL_NAMES, normalized_name
from tallyrec.io.feature_cells import feature_column, plain_cell
from tallyrec.io.options import CellFormat, Layout
from tallyrec.io.row_rules import data_rows, extra_rows_of_items
from tallyrec.io.sources.registry import open_tables
from tallyrec.io.table import RawTable
from tallyrec.io.types import TableLike
from tallyrec.messages import counted, listed, shown

logger = logging.getLogger(__name__)


class FeatureFile(NamedTuple):
    """A file of item features, with the options that it is read by."""

    path: str | os.PathLike[str]
    encoding: str | None = None
    cell_format: CellFormat = CellFormat()


FeaturesLike: TypeAlias = (
    TableLike | FeatureFile | Mapping[str, object] | Mapping[int, object] | Sequence[Mapping[str, object]]
)
"""A file or a table; a dict of columns; or a dict for each item, in a list or by id."""

MAX_COLUMNS = 2000
_ROW_NUMBERS = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # what pandas calls an index that it saved
_KIND_WORDS = {
    FeatureKind.CATEGORY: "categories",
    FeatureKind.LIST: "lists",
    FeatureKind.TEXT: "text",
    FeatureKind.NUMBER: "numbers",
    FeatureKind.DATE: "dates",
}


class _Catalogue(NamedTuple):
    """The cells of a table of item features, as its source holds them."""

    origin: str
    id_name: str
    ids: list[object]
    columns: dict[str, list[object]]
    assume_point: bool = True  # 1.234 is a fraction unless its column shows otherwise


def read_features(source: FeaturesLike, data: Dataset) -> Features:
    """Read features that are meant for ``data``, and log how each column was taken.

    A column that its features already have is taken as it was before.
    """
    given, encoding, cell_format = source if isinstance(source, FeatureFile) else (source, None, CellFormat())
    layout = Layout(encoding=encoding, is_catalogue=True, is_id=data.items.has, noun="table of item features")
    raw = _read_cells(given, layout)
    earlier = data.item_table.features
    known = {} if earlier is None else earlier.columns
    if raw.id_name.casefold() in map(str.casefold, known):
        raise DataError(
            f"{raw.origin} has no column of ids: {shown(raw.id_name)} is one of the earlier features. "
            "Put the ids in a column called item."
        )
    items, rows = _distinct_rows(raw)
    earlier_names = {name.casefold(): name for name in known if name not in raw.columns}
    columns: dict[str, FeatureColumn] = {}
    blank = []
    for heading, cells in raw.columns.items():
        name = heading if heading in known else earlier_names.pop(heading.casefold(), heading)
        where = f"{raw.origin}: the column {shown(heading)}"
        distinct = [cells[row] for row in rows.tolist()]
        column = feature_column(name, distinct, cell_format, where, known.get(name), raw.assume_point)
        if column is None:
            blank.append(name)
        else:
            columns[name] = column
    if not columns:
        raise DataError(f"{raw.origin} has no features beside the ids in {shown(raw.id_name)}.")
    features = Features(items, columns, _name_column(columns))
    n_matched = int(np.count_nonzero(items.indices(data.items.ids) >= 0))
    if n_matched == 0 and earlier is None:
        raise DataError(
            f"{raw.origin} matches no item: the ids in {shown(raw.id_name)} are like "
            f"{listed(items.ids[:3].tolist())}, and the data's are like "
            f"{listed(data.items.ids[:3].tolist())}."
        )
    logger.info("%s", _notice(raw, features, blank, n_matched))
    is_unrelated = n_matched == 0 and known.keys().isdisjoint(columns)
    if earlier is not None and is_unrelated and (items.indices(earlier.vocabulary.ids) < 0).all():
        logger.warning(
            "%s shares no item and no column with the earlier features, so nothing relates its items to the "
            "rest. Name its columns as the earlier ones: %s.",
            raw.origin,
            listed(list(known)),
        )
    return features


def _read_cells(given: object, layout: Layout) -> _Catalogue:
    """The rows of one table, or of all files of a folder or a pattern."""
    with open_tables(given, layout) as tables:
        parts = list(map(_cells_of, tables))
    if len(parts) == 1:
        return parts[0]
    names = dict.fromkeys(name for part in parts for name in part.columns)
    columns = {
        name: [cell for part in parts for cell in part.columns.get(name, [None] * len(part.ids))]
        for name in names
    }
    ids = [id_ for part in parts for id_ in part.ids]
    return _Catalogue(str(given), parts[0].id_name, ids, columns, all(part.assume_point for part in parts))


def _cells_of(table: RawTable) -> _Catalogue:
    """The cells in a table's rows of data."""
    if not table.names:
        raise DataError(f"{table.subject} is empty.")
    if len(table.names) > MAX_COLUMNS:
        raise LimitError(
            f"{table.subject} has {len(table.names):,} columns, and the limit is {MAX_COLUMNS:,}.",
            "Put flags into one column of lists, such as a|b.",
        )
    id_position = ListMatcher(table).for_features()
    rows = list(table.rows())
    extra = extra_rows_of_items(table, id_position, [id_text(row[id_position]) for row in rows], rows)
    rows = list(compress(rows, data_rows(table, extra, len(rows)).tolist()))
    columns: dict[str, list[object]] = {}
    for position, name in enumerate(table.names):
        if name in columns:
            raise DataError(f"{table.subject} has two columns called {shown(name)}.", "Rename one.")
        if position != id_position and not _ROW_NUMBERS.fullmatch(name):
            columns[name] = [row[position] for row in rows]
    ids = [row[id_position] for row in rows]
    return _Catalogue(table.subject, table.names[id_position], ids, columns, table.assume_point)


def _distinct_rows(raw: _Catalogue) -> tuple[Vocabulary, np.ndarray]:
    """The items, and each one's row. An item may have several rows only if they agree."""
    if any(isinstance(id_, list | dict | np.ndarray) for id_ in raw.ids):
        raise DataError(f"{raw.origin} has lists in {shown(raw.id_name)}. Give each item a row of its own.")
    items, indices = Vocabulary.encode(raw.ids)
    if len(items) == 0:
        raise DataError(f"{raw.origin} has no row with an id in {shown(raw.id_name)}.")
    with_id = np.flatnonzero(indices >= 0)
    if len(with_id) < len(indices):
        logger.warning(
            "%s: skipped %s without an id.", raw.origin, counted(len(indices) - len(with_id), "row")
        )
    first_rows = with_id[np.unique(indices[with_id], return_index=True)[1]]
    repeats = np.setdiff1d(with_id, first_rows)
    conflicts: dict[str, str] = {}  # an id -> how its rows differ
    for row, first in zip(repeats.tolist(), first_rows[indices[repeats]].tolist(), strict=True):
        for name, cells in raw.columns.items():
            one, other = plain_cell(cells[first]), plain_cell(cells[row])
            if one != other:
                difference = f"{shown(name)} is both {shown(one)} and {shown(other)}"
                conflicts.setdefault(id_text(raw.ids[row]), difference)
    if conflicts:
        ids = list(conflicts)
        raise DataError(
            f"{raw.origin} has rows that disagree for {counted(len(ids), 'item')}: {listed(ids, 5)}. For "
            f"{shown(ids[0])}, {conflicts[ids[0]]}. Keep one row for each item, with several values as a|b."
        )
    return items, first_rows


def _name_column(columns: dict[str, FeatureColumn]) -> str | None:
    """The column of text that is called a name or a title."""
    texts = [name for name, column in columns.items() if column.kind is FeatureKind.TEXT]
    return next((name for name in texts if re.fullmatch(USUAL_NAMES["name"][0], normalized_name(name))), None)


def _notice(raw: _Catalogue, features: Features, blank: list[str], n_matched: int) -> str:
    """How the table was read, in words."""
    taken = []
    for kind, words in _KIND_WORDS.items():
        if names := [name for name, column in features.columns.items() if column.kind is kind]:
            taken.append(f"{listed(names, 40)} as {words}")
    n_items = len(features.vocabulary)
    notice = (
        f"{raw.origin} describes {counted(n_items, 'item')} by {shown(raw.id_name)}, "
        f"{n_items - n_matched:,} of them not yet in the data. Took {'; '.join(taken)}."
    )
    return f"{notice} Left out as blank: {listed(blank)}." if blank else notice
