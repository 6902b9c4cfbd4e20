"""Features of items or users, from any source of tables, matched to the ids of a log or a model."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import chain, compress
from typing import NamedTuple, TypeAlias

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.features import FeatureColumn, FeatureKind, Features
from tallyrec.data.id_text import id_text
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError, LimitError, OptionNeededError
from tallyrec.io.columns import features as named
from tallyrec.io.feature_cells import as_text, plain_cell, text_column
from tallyrec.io.feature_ids import IdMatcher, Known
from tallyrec.io.feature_numbers import NumberReader
from tallyrec.io.options import CellFormat, Layout
from tallyrec.io.row_rules import data_rows, extra_rows_of_items
from tallyrec.io.sources.registry import open_tables
from tallyrec.io.table import ABSENT, RawTable
from tallyrec.io.types import TableLike
from tallyrec.io.variants import Columns, ItemRows, filled_cells, item_rows, merged, repeated_rows
from tallyrec.messages import (
    as_keyword,
    counted,
    current_option_style,
    listed,
    option,
    shown,
    without_passwords,
)

logger = logging.getLogger(__name__)

FeatureSource: TypeAlias = (
    TableLike | Mapping[str, object] | Mapping[int, object] | Sequence[Mapping[str, object]]
)
"""A file or a table; a dict of columns; or a dict for each item, in a list or by id."""

MAX_COLUMNS = 2000
_MAX_NAME_LENGTH = 100  # characters of the median description, if descriptions are to serve as names
_ROW_NUMBERS = re.compile(r"|Unnamed: \d+|__index_level_\d+__")  # what pandas calls an index that it saved
_OPTIONS = {"id_column", "encoding", "decimal", "date_order", "table", "query"}
_KIND_WORDS = {
    FeatureKind.CATEGORY: "categories",
    FeatureKind.LIST: "lists",
    FeatureKind.TEXT: "text",
    FeatureKind.NUMBER: "numbers",
    FeatureKind.DATE: "dates",
}


@dataclass(frozen=True, eq=False, repr=False)
class FeatureTable:
    """A table of features, with the options that it is read by.

    Pass it wherever ``item_features`` or ``user_features`` is taken.
    Most tables need no option, and can be passed as they are.

    Parameters
    ----------
    source
        A file, a database, a frame or a dict with a row for each item, or for each user.
    id_column
        The column of ids, by its name or its number from 1. By default it is the one that matches the log.
    encoding, decimal, date_order, table, query
        As in `read`.

    Examples
    --------
    >>> items = {"code": ["T1", "P1"], "slug": ["tea", "pot"], "price": ["4,500", "20"]}
    >>> priced = model.updated(item_features=tallyrec.FeatureTable(items, id_column="slug", decimal=","))
    >>> priced.recommend("ana", keep_seen=True, where={"price": 4.5})["item"].tolist()
    ['tea']
    """

    source: FeatureSource
    _: KW_ONLY
    id_column: str | int | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    table: str | None = None
    query: str | None = None

    def __repr__(self) -> str:
        return without_passwords(f"FeatureTable({vars(self)})")


FeaturesLike: TypeAlias = FeatureSource | FeatureTable


class _Cells(NamedTuple):
    """The rows of a table of features, as its source holds them."""

    origin: str
    id_name: str
    rows: ItemRows
    has_header: bool
    assume_point: bool  # 1.234 is a fraction unless its column shows otherwise


def read_features(
    given: FeaturesLike, data: Dataset, side: str = "item", must_match: bool = True
) -> Features:
    """Read features that are meant for the items or the users of ``data``, and log how each column was taken.

    A column that its features already have is taken as it was before. Without ``must_match`` they are a
    passing change, which may be all about new ids and gets no notice.
    """
    table = given if isinstance(given, FeatureTable) else FeatureTable(given)
    ids, earlier = (
        (data.users, data.user_table.features) if side == "user" else (data.items, data.item_table.features)
    )
    known = Known(side, ids if earlier is None else ids.joined(earlier.vocabulary), earlier)
    try:
        raw = _read_cells(table, known)
        features = _features(raw, CellFormat(table.decimal, table.date_order), known)
        if must_match:
            _check_match(raw, features, known)
    except OptionNeededError as error:
        if current_option_style() is not as_keyword or not error.options & _OPTIONS:
            raise
        remedy = f"{error.remedy} That is a keyword of tallyrec.FeatureTable, which takes the table's place."
        raise OptionNeededError(error.finding, remedy, error.options) from None
    logger.log(logging.INFO if must_match else logging.DEBUG, "%s", _notice(raw, features, ids))
    return features


def _read_cells(given: FeatureTable, known: Known) -> _Cells:
    """The rows of one table, or of all files of a folder or a pattern."""
    names = [given.id_column, *named.COMMON_NAMES]
    if known.earlier is not None:
        names += [known.earlier.id_column, *known.earlier.columns]
    layout = Layout(
        encoding=given.encoding,
        table=given.table,
        query=given.query,
        chosen_names=tuple(name for name in names if isinstance(name, str) and not name.isdecimal()),
        is_catalogue=True,
        is_id=known.ids.has,
        noun=f"table of {known.side} features",
    )
    with open_tables(given.source, layout) as tables:
        alike = defaultdict(list)
        for table in tables:
            alike[tuple(table.names)].append(table)
        parts = [_cells_of(group, given.id_column, known) for group in alike.values()]
    if len(tables) == 1:
        return parts[0]
    columns = {
        name: [cell for part in parts for cell in part.rows.columns.get(name, [ABSENT] * len(part.rows.ids))]
        for name in dict.fromkeys(name for part in parts for name in part.rows.columns)
    }
    ids = [id_ for part in parts for id_ in part.rows.ids]
    rows = ItemRows(ids, columns, sum(part.rows.n_without_id for part in parts))
    assume_point = all(table.assume_point for table in tables)
    return parts[0]._replace(origin=str(given.source), rows=rows, assume_point=assume_point)


def _cells_of(tables: Sequence[RawTable], id_column: str | int | None, known: Known) -> _Cells:
    """The cells in the rows of data of tables that have the same columns."""
    first = tables[0]
    if not first.names:
        raise DataError(f"{first.subject} is empty.")
    if len(first.names) > MAX_COLUMNS:
        raise LimitError(
            f"{first.subject} has {len(first.names):,} columns, and the limit is {MAX_COLUMNS:,}.",
            "Put flags into one column of lists, such as a|b.",
        )
    by_table = [list(table.rows()) for table in tables]
    id_position = IdMatcher(first, list(chain.from_iterable(by_table)), known).position(id_column)
    id_name = first.names[id_position]
    rows: list[Sequence[object]] = []
    for table, own in zip(tables, by_table, strict=True):
        extra = extra_rows_of_items(table, id_position, [id_text(row[id_position]) for row in own], own)
        rows += compress(own, data_rows(table, extra, len(own)).tolist())
    columns: Columns = {}
    for position, name in enumerate(first.names):
        if position == id_position or (name != id_name and not _ROW_NUMBERS.fullmatch(name)):
            if name in columns:
                raise DataError(f"{first.subject} has two columns called {shown(name)}.", "Rename one.")
            columns[name] = [row[position] for row in rows]
    if any(isinstance(id_, list | dict | np.ndarray) for id_ in columns[id_name]):
        raise DataError(f"{first.subject} has lists in {shown(id_name)}. Give each id a row of its own.")
    return _Cells(
        first.subject, id_name, item_rows(columns, id_name, known), first.has_header, first.assume_point
    )


def _features(raw: _Cells, cell_format: CellFormat, known: Known) -> Features:
    """Each column in its kind, with one cell for each id."""
    if not raw.rows.ids:
        raise DataError(f"{raw.origin} has no row with an id in {shown(raw.id_name)}.")
    if raw.rows.n_without_id:
        logger.warning("%s: skipped %s without an id.", raw.origin, counted(raw.rows.n_without_id, "row"))
    ids, indices = Vocabulary.encode(raw.rows.ids)
    ids, new_indices = ids.without_twins()
    indices = indices if new_indices is None else new_indices[indices]
    columns = _columns(raw, cell_format, {} if known.earlier is None else known.earlier.columns)
    if not columns:
        raise DataError(f"{raw.origin} has no features beside the ids in {shown(raw.id_name)}.")
    repeats = repeated_rows(indices, raw.rows.columns)
    _refuse_conflicts(
        raw, columns, {str(ids.ids[index]): rows for index, rows in repeats.items()}, known.side
    )
    first_rows = np.unique(indices, return_index=True)[1]
    columns = {name: merged(name, column, first_rows, repeats) for name, column in columns.items()}
    name_column = _name_column(raw, columns, known.earlier) if known.side == "item" else None
    return Features(ids, columns, name_column, known.side, raw.id_name)


def _columns(
    raw: _Cells, cell_format: CellFormat, earlier: Mapping[str, FeatureColumn]
) -> dict[str, FeatureColumn]:
    """A cell for each row, under the earlier names. A column that is new and blank is left out."""
    numbers = NumberReader(raw.origin, raw.rows.ids, raw.rows.columns, cell_format, raw.assume_point)
    earlier_names = {name.casefold(): name for name in earlier if name not in raw.rows.columns}
    columns = {}
    for heading, given in raw.rows.columns.items():
        name = heading if heading in earlier else earlier_names.pop(heading.casefold(), heading)
        like = earlier.get(name)
        cells = list(map(plain_cell, given))
        if like is None and not any(cells):
            continue
        may_be_numeric = like is not None or all(isinstance(cell, str) for cell in cells)
        column = numbers.column(heading, list(map(as_text, cells)), like) if may_be_numeric else None
        is_given = np.array([cell is not ABSENT for cell in given])
        columns[name] = replace(
            column or text_column(name, cells, like), is_given=None if is_given.all() else is_given
        )
    return columns


def _refuse_conflicts(
    raw: _Cells, columns: Mapping[str, FeatureColumn], repeats: Mapping[str, list[int]], side: str
) -> None:
    """Refuse rows of one id that disagree, unless they are its variants or each gives one of its tags."""
    if named.is_group(raw.id_name) or named.is_parent(raw.id_name):
        return
    telling = {name for name in columns if named.is_key(name, side) or named.names_variants(name)}
    conflicts = {}
    for id_, rows in repeats.items():
        if any(len(set(map(str, columns[name].cells[rows]))) > 1 for name in telling):
            continue
        differing = (name for name, column in columns.items() if len(set(filled_cells(column, rows))) > 1)
        if name := next((name for name in differing if not named.is_tag(name)), None):
            conflicts[id_] = name
    if conflicts:
        id_, name = next(iter(conflicts.items()))
        given = next(
            cells for heading, cells in raw.rows.columns.items() if heading.casefold() == name.casefold()
        )
        one, *_, other = filter(None, dict.fromkeys(as_text(plain_cell(given[row])) for row in repeats[id_]))
        raise DataError(
            f"{raw.origin} has rows that disagree for {counted(len(conflicts), side)}: "
            f"{listed(list(conflicts), 5)}. For {shown(id_)}, {shown(name)} is both {shown(one)} and "
            f"{shown(other)}. Keep one row for each {side}, with several values as a|b."
        )


def _name_column(raw: _Cells, columns: Mapping[str, FeatureColumn], earlier: Features | None) -> str | None:
    """The column of titles, or else of short descriptions. Without a header it is the first of text."""
    texts = [name for name, column in columns.items() if column.kind is FeatureKind.TEXT]
    if title := next(filter(named.is_title, texts), None):
        return title
    if named.is_title(raw.id_name):
        return None
    for name in texts:
        if named.is_description(name) or (name == "2" and not raw.has_header):
            cells = columns[name].cells.tolist()
            if earlier is not None and name in earlier.columns:
                cells += earlier.columns[name].cells.tolist()
            if any(cells) and np.median([len(cell) for cell in cells if cell]) <= _MAX_NAME_LENGTH:
                return name
    return None


def _check_match(raw: _Cells, features: Features, known: Known) -> None:
    """Refuse a table that has nothing in common with the data or the earlier features."""
    if (features.vocabulary.indices(known.ids.ids) >= 0).any():
        return
    if known.earlier is None:
        raise OptionNeededError(
            f"{raw.origin} matches no {known.side}: the ids in {shown(raw.id_name)} are like "
            f"{listed(features.vocabulary.ids[:3].tolist())}, and the data's are like "
            f"{listed(known.ids.ids[:3].tolist())}.",
            f"If another column has the ids, name it with {option('id_column')}.",
            ["id_column"],
        )
    if known.earlier.columns.keys().isdisjoint(features.columns):
        raise DataError(
            f"{raw.origin} shares no {known.side} and no column with the earlier features.",
            f"Name its columns as the earlier ones: {listed(list(known.earlier.columns))}.",
        )


def _notice(raw: _Cells, features: Features, ids: Vocabulary) -> str:
    """How the table was read, in words."""
    names_by_words = defaultdict(list)
    for kind, words in _KIND_WORDS.items():
        for name, column in features.columns.items():
            if column.kind is kind:
                names_by_words[f"{words} in {column.unit}" if column.unit else words].append(name)
    taken = [f"{listed(names, 40)} as {words}" for words, names in names_by_words.items()]
    n_ids, n_rows = len(features.vocabulary), len(raw.rows.ids)
    n_new = int(np.count_nonzero(ids.indices(features.vocabulary.ids) < 0))
    in_rows = f" in {n_rows:,} rows" if n_rows > n_ids else ""
    notice = (
        f"{raw.origin} describes {counted(n_ids, features.side)} by {shown(raw.id_name)}{in_rows}, "
        f"{n_new:,} of them not yet in the data. Took {'; '.join(taken)}."
    )
    kept = set(map(str.casefold, features.columns))
    blank = [name for name in raw.rows.columns if name.casefold() not in kept]
    return f"{notice} Left out as blank: {listed(blank)}." if blank else notice
