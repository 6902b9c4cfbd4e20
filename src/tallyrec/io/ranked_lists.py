"""Lists that another system made: a table with a user, an item and perhaps a rank or a score in each row."""

import logging
from numbers import Real
from typing import NamedTuple

import numpy as np

from tallyrec.data.id_text import id_text
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError
from tallyrec.io.categorical import as_categorical
from tallyrec.io.columns.logs import LogMatcher
from tallyrec.io.columns.names import normalized_name
from tallyrec.io.numbers import parse_numbers
from tallyrec.io.options import Layout
from tallyrec.io.row_rules import data_rows, extra_rows_of_pairs, id_columns
from tallyrec.io.rows import without_unused
from tallyrec.io.sources.registry import open_tables
from tallyrec.io.table import Column, RawTable
from tallyrec.io.types import TableLike
from tallyrec.messages import listed, shown

logger = logging.getLogger(__name__)


# The columns that can order a list, the surest first, each with the sign that puts the best entry lowest.
_ORDER_SIGNS = {"rank": 1, "position": 1, "score": -1, "probability": -1, "prediction": -1}


class RankedEntries(NamedTuple):
    """The rows of all lists, by ascending user and then best first."""

    users: Vocabulary
    items: Vocabulary
    user_indices: np.ndarray
    item_indices: np.ndarray


def read_ranked_lists(lists: TableLike, encoding: str | None = None) -> RankedEntries:
    """Read a table, a frame or one file. Entries that tie stay in the order in which they are listed."""
    return _read(lists, encoding, by_fold=False)[0]


def read_lists_by_fold(lists: TableLike, encoding: str | None = None) -> dict[int, RankedEntries]:
    """The same for each number in a column ``fold``. Without that column, all are for fold 0."""
    return _read(lists, encoding, by_fold=True)


def _read(lists: TableLike, encoding: str | None, by_fold: bool) -> dict[int, RankedEntries]:
    with open_tables(lists, Layout(encoding=encoding, noun="table of lists")) as (table, *others):
        if others:
            raise DataError(f"{lists} stands for several files.", "Give the lists in one.")
        positions, order = _match_columns(table)
        names = list(map(normalized_name, table.names))
        columns = table.columns(
            positions | ({"fold": names.index("fold")} if by_fold and "fold" in names else {})
        )
    users, items = id_columns(table, positions, columns)
    keys = np.zeros(len(users.indices))
    if order is not None:
        keys = _ORDER_SIGNS[order] * _numbers(columns["order"], f"{table.subject}, column {shown(order)},")
    extra = extra_rows_of_pairs(table, [users, items], {"order": keys} if order else {})
    is_data = data_rows(table, extra, len(keys))
    if not is_data.any():
        raise DataError(f"{table.subject} has no rows.")
    folds = _numbers(columns["fold"], table.subject) if "fold" in columns else np.zeros(len(keys))
    faults = {"user": users.indices < 0, "item": items.indices < 0, order: np.isnan(keys)}
    for what, lacking in (
        faults | {"fold": ~np.isfinite(folds) | (folds < 0) | (folds != folds.round())}
    ).items():
        lacking &= is_data
        if lacking.any():
            raise DataError(
                f"{table.subject} has no valid {what} in row {lacking.argmax() + 1:,} of its entries."
            )
    logger.info("Each list is taken in the order of its %s.", f"{order}s" if order else "rows")
    rows = np.lexsort((keys, users.indices))
    rows = rows[is_data[rows]]

    def entries(own: np.ndarray) -> RankedEntries:
        user_ids, user_indices = without_unused(users.ids, users.indices[own])
        item_ids, item_indices = without_unused(items.ids, items.indices[own])
        return RankedEntries(user_ids, item_ids, user_indices, item_indices)

    return {int(fold): entries(rows[folds[rows] == fold]) for fold in np.unique(folds[rows])}


def _match_columns(table: RawTable) -> tuple[dict[str, int], str | None]:
    """The positions of the user, the item and any "order", and which of `_ORDER_SIGNS` that is."""
    if not table.has_header and len(table.names) > 2:
        raise DataError(
            f"{table.subject} has no header, so a rank cannot be told from a score.",
            "Start it with user,item,rank or user,item,score.",
        )
    by_plain_name = {normalized_name(name): name for name in table.names}
    order = next((name for name in _ORDER_SIGNS if name in by_plain_name), None)
    try:
        positions = LogMatcher(table).for_log(
            {"value": by_plain_name.get(order or "", "none"), "time": "none"}
        )
    except DataError:
        raise DataError(
            f"{table.subject} needs the columns user and item, and may have rank or score. "
            f"It has {listed(table.names)}."
        ) from None
    if order is not None:
        positions["order"] = positions.pop("value")  # a count would be rounded to float32
    return positions, order


def _numbers(column: Column, where: str) -> np.ndarray:
    """Each row's number, or NaN."""
    column = as_categorical(column)
    cells = np.fromiter(column.categories, object)
    is_number = np.array([isinstance(cell, Real | np.bool_) for cell in cells], bool)
    numbers = np.empty(len(cells))
    numbers[is_number] = cells[is_number]
    numbers[~is_number] = parse_numbers(list(map(id_text, cells[~is_number])), None, where)
    return column.per_row(numbers, np.nan)
