"""The rows that exports add to their data: empty ones, repeated headers and totals.

A band or a product may be called Total, so a total needs two of three signs: the word, a gap where every
row of data has an id or a description, and the sum of the rows above it.
"""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from tallyrec.data.id_text import id_text
from tallyrec.data.source import describe_dropped
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError
from tallyrec.io.categorical import as_categorical
from tallyrec.io.cells import count_text
from tallyrec.io.columns.names import NAME_ENDINGS, normalized_name, roles_named
from tallyrec.io.numbers import parse_number
from tallyrec.io.roles import ID_ROLES
from tallyrec.io.table import Column, RawTable, Row
from tallyrec.io.units import amount_in, is_currency

logger = logging.getLogger(__name__)

EXTRA_ROW_REASONS = ("empty", "header", "total")
ExtraRows: TypeAlias = dict[str, np.ndarray]
"""A mask of the rows for each of those reasons. A reason without rows may be absent."""

_TOTAL_WORDS = ("total", "totals", "totale", "totaal", "sum", "summe", "gesamt", "gesamtergebnis")
_WORD = rf"\W*((grand|sub) ?)?({'|'.join(_TOTAL_WORDS)})"
_BARE_TOTAL = re.compile(rf"{_WORD}\W*", re.I)
TOTAL = re.compile(rf"{_WORD}( [a-z ]{{1,20}})?\W*", re.I)  # also "Total sales", and the film "Total Recall"
_RULES = "-=_*~`:+| \u2013\u2014\u2500"
_LETTER = re.compile(r"[^\W\d_]")


class IdColumn(NamedTuple):
    """A table's users or items."""

    name: str
    ids: Vocabulary
    indices: np.ndarray  # for each row, with -1 for a missing id

    def text_at(self, row: int) -> str:
        """A row's id as text, or "" if it is missing."""
        index = self.indices[row]
        return str(self.ids.ids[index]) if index >= 0 else ""

    def texts(self) -> np.ndarray:
        """`text_at` for every row."""
        return np.append(self.ids.texts(), "")[self.indices]


def id_columns(
    table: RawTable, positions: Mapping[str, int], columns: Mapping[str, Column]
) -> list[IdColumn]:
    """The users and the items among a table's fetched columns."""
    return [
        IdColumn(table.names[positions[role]], *as_categorical(columns[role]).as_ids()) for role in ID_ROLES
    ]


def extra_rows_of_pairs(
    table: RawTable, columns: Sequence[IdColumn], numbers: Mapping[str, np.ndarray]
) -> ExtraRows:
    """The extra rows of a log or of users' lists, given one or two columns of ids and any numbers by role.

    Only the counts are summed, and only where people laid out the table. Among a program's typed rows, one
    with all its ids is data whatever its count.
    """
    has_no_id = reduce(np.logical_and, [column.indices < 0 for column in columns])
    has_no_number = reduce(np.logical_and, map(np.isnan, numbers.values()), np.ones_like(has_no_id))
    empty = has_no_id & has_no_number
    if empty.all():
        return {"empty": empty}
    header = _header_rows(table, columns, has_no_number & ~empty)
    has_word = np.zeros_like(empty)
    for column in columns:
        if column.ids.is_text and (indices := _totals_among(column.ids.ids.tolist())):
            has_word |= np.isin(column.indices, indices)
    rows = np.flatnonzero((has_word | has_no_id) & ~empty & ~header)
    total = np.zeros_like(empty)
    total[rows] = has_word[rows] & np.any([column.indices[rows] < 0 for column in columns], axis=0)
    if len(rows) and "value" in numbers and not table.is_typed:
        labels = {
            row: next(filter(TOTAL.fullmatch, (column.text_at(row) for column in columns)), "")
            for row in rows.tolist()
        }
        total[_summing_rows(labels, numbers["value"], empty, header)] = True
    return {"empty": empty, "header": header, "total": total}


def extra_rows_of_items(table: RawTable, position: int, ids: Sequence[str], rows: Iterable[Row]) -> ExtraRows:
    """The extra rows of a catalogue or a list, given each row's id. A row with a known id is always data.

    The table's ``rows`` are read only if an id is in doubt.
    """
    is_known = table.input.layout.is_id or (lambda id_: False)
    like_header = [
        row for row in _ids_like_header(table, table.names[position], ids) if not is_known(ids[row])
    ]
    with_word = [row for row in _totals_among(ids) if not is_known(ids[row])]
    without_id = [row for row, id_ in enumerate(ids) if not id_]
    if not (like_header or with_word or without_id):
        return {}

    cells = list(rows)
    empty, header, total = np.zeros((3, len(ids)), bool)
    empty[without_id] = [not any(map(id_text, cells[row])) for row in without_id]
    header[like_header] = [_is_header_of_items(cells[row], table.names) for row in like_header]
    labels = {row: ids[row] for row in with_word + without_id if not empty[row] and not header[row]}
    ordinary = [row for row in np.flatnonzero(~empty & ~header).tolist() if row not in labels]

    def beside_id(row: int) -> Row:
        return [*cells[row][:position], *cells[row][position + 1 :]]

    def has_text(row: int) -> bool:
        return any(map(_is_text, beside_id(row)))

    undescribed = [row for row, label in labels.items() if _BARE_TOTAL.fullmatch(label) and not has_text(row)]
    total[undescribed] = bool(undescribed and ordinary) and all(map(has_text, ordinary))
    # Adding up every row is slow. One label amid the rows of one table is no total even if it is a sum.
    is_repeated = len(set(labels.values())) < len(labels)
    if labels and (is_repeated or header.any() or max(labels) > max(ordinary, default=0)):
        amounts = np.array([_amount(beside_id(row)) for row in range(len(ids))])
        total[_summing_rows(labels, amounts, empty, header)] = True
    return {"empty": empty, "header": header, "total": total}


def data_rows(table: RawTable, extra: ExtraRows, n_rows: int) -> np.ndarray:
    """A mask of the rows that are not extra. A notice counts the headers and totals."""
    counts = {reason: int(mask.sum()) for reason, mask in extra.items() if reason != "empty" and mask.any()}
    if counts:
        logger.info("%s: left out the rows that hold no data (%s).", table.subject, describe_dropped(counts))
    return ~reduce(np.logical_or, extra.values(), np.zeros(n_rows, bool))


def _may_repeat_header(table: RawTable, names: Sequence[str]) -> bool:
    """Whether a row that spells these names is a header. A frame's columns a and b may well hold a and b."""
    if not table.is_typed:
        return table.has_header
    return table.has_header and all(roles_named([name], by_words=True) for name in names)


def _end_like_header(ids: Sequence[str], name: str) -> np.ndarray:
    """Mark the ids that end as a column's name or a ruled line does. This quick test leaves few."""
    endings = (*NAME_ENDINGS, *_RULES, name[-3:].lower() or "|")
    return np.array([id_.lower().endswith(endings) for id_ in ids], bool)


def _is_respelled(cell: str, name: str) -> bool:
    """Whether a cell is a column's name, or another name for its role."""
    return normalized_name(cell) == normalized_name(name) or bool(_roles_of(cell) & _roles_of(name))


def _ids_like_header(table: RawTable, name: str, ids: Sequence[str]) -> list[int]:
    """The rows whose id is a ruled line, or names its column."""
    rows = np.flatnonzero(_end_like_header(ids, name)).tolist() if _may_repeat_header(table, [name]) else []
    return [row for row in rows if is_ruled([ids[row]] * 2) or _is_respelled(ids[row], name)]


def _is_header_of_items(row: Row, names: Sequence[str]) -> bool:
    cells = list(map(id_text, row))
    return is_ruled(cells) or (all(map(_is_respelled, cells, names)) if names[1:] else _spell(cells, names))


def _spell(cells: Sequence[str], names: Sequence[str]) -> bool:
    """Whether cells are these names. One name alone must match exactly, but for a byte-order mark."""
    if len(names) == 1:
        return cells[0].strip('\ufeff"') == names[0]
    return list(map(normalized_name, cells)) == list(map(normalized_name, names))


def _header_rows(table: RawTable, columns: Sequence[IdColumn], is_suspect: np.ndarray) -> np.ndarray:
    """Among some rows, mark the ruled lines and the headers in any spelling, as joined files have them."""
    for column in columns:
        if not column.ids.is_text or not is_suspect.any():
            return np.zeros_like(is_suspect)
        is_alike = _end_like_header(column.ids.ids.tolist(), column.name)
        is_suspect = is_suspect & np.append(is_alike, column is not columns[0])[column.indices]
    names = [column.name for column in columns]
    own = names if _may_repeat_header(table, names) else []
    mask = np.zeros_like(is_suspect)
    is_swapped = {}  # for each row that names the ids otherwise than the header does
    for row in np.flatnonzero(is_suspect).tolist():
        cells = [column.text_at(row) for column in columns]
        if is_ruled(cells) or _spell(cells, own):
            mask[row] = True
        elif _names_ids(*cells) or _names_ids(*cells[::-1]) or _spell(cells[::-1], own):
            mask[row] = True
            is_swapped[row] = not _names_ids(*cells)
    # A customer called Customer may buy a Book. The names in a header are in no row of data.
    rows = np.array(list(is_swapped), int)
    for column in columns if is_swapped else ():
        mask[rows[np.isin(column.indices[rows], column.indices[~mask])]] = False
    if any(is_swapped[row] for row in rows[mask[rows]].tolist()):
        raise DataError(
            f"{table.subject} repeats its header with the user and the item swapped.",
            "Put each table in a file of its own.",
        )
    return mask


def is_ruled(cells: Sequence[str]) -> bool:
    """Whether a row is a ruled line, such as Markdown has below a header. One dash alone may be an id."""
    filled = list(filter(None, map(str.strip, cells)))
    return all(not cell.strip(_RULES) for cell in filled) and (len(filled) > 1 or len("".join(filled)) > 2)


def _names_ids(user: str, item: str = "") -> bool:
    """Whether two cells name a user's column and an item's."""
    return "user" in _roles_of(user) and "item" in _roles_of(item)


@lru_cache(maxsize=1 << 12)
def _roles_of(cell: str) -> set[str]:
    return roles_named([cell], by_words=True)


def _totals_among(ids: Sequence[str]) -> list[int]:
    """The positions of the ids that are a word for a total. Most tables have none, which one search shows."""
    joined = " ".join(ids).lower()
    if not any(word in joined for word in _TOTAL_WORDS):
        return []
    return [index for index, text in enumerate(ids) if TOTAL.fullmatch(text)]


def _is_text(cell: object) -> bool:
    """Whether a cell describes an item in words, or in a list."""
    if isinstance(cell, str):
        return _LETTER.search(_without_currency(cell)) is not None
    return isinstance(cell, list | tuple | set | np.ndarray) and len(cell) > 0


def _amount(cells: Row) -> float:
    """A row's numbers added up, so that all columns are summed as one. NaN if that is not above 0."""
    amount = sum(_number_in(count_text(cell)) for cell in cells if not _is_text(cell))
    return amount if amount > 0 else math.nan


@lru_cache(maxsize=1 << 12)
def _number_in(text: str) -> float:
    """The number that a cell spells with either decimal mark, or 0."""
    numbers = (parse_number(_without_currency(text).strip("% "), mark) for mark in ".,")
    return next(filter(math.isfinite, numbers), 0.0)


def _without_currency(text: str) -> str:
    amount = amount_in(text)
    return amount.number if amount and is_currency(amount.unit) else text


def _summing_rows(
    labels: Mapping[int, str], amounts: np.ndarray, empty: np.ndarray, header: np.ndarray
) -> list[int]:
    """Of the rows in ``labels``, which have the word for a total or no id, those that sum the data above.

    Amid the data a sum may be chance, so there it counts only if that label's rows are several and all sums.
    """
    # The data since the last labelled row, since the last header, and since the top: its sum and its rows.
    sums = np.zeros(3)
    lengths = np.zeros(3, int)
    n_summed: dict[int, int] = {}  # for each labelled row, how many rows add up to its amount, or 0
    trailing: list[int] = []  # the labelled rows since the last data
    closing: set[int] = set()  # those that no data follows before the next header or the end
    start = 0
    for row in [*sorted([*labels, *np.flatnonzero(header).tolist()]), len(amounts)]:
        length = row - start - int(np.count_nonzero(empty[start:row]))
        if length:
            trailing = []
        lengths += length
        sums += np.nansum(amounts[start:row], dtype=np.float64)
        start = row + 1
        if row in labels:
            n_summed[row] = int(lengths[np.abs(sums - amounts[row]) <= 1e-6 * sums].max(initial=0))
            trailing.append(row)
            sums[0] = lengths[0] = 0
        else:
            closing.update(trailing)
            sums[:2] = lengths[:2] = 0
    n_rows = Counter(labels.values())
    n_sums = Counter(label for row, label in labels.items() if n_summed[row])
    return [
        row
        for row, label in labels.items()
        if (row in closing and n_summed[row] > 1) or n_sums[label] == n_rows[label] > 1
    ]
