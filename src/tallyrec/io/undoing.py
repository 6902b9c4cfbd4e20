"""The columns that no option names and that say a row is no purchase: its type, its status or a flag."""

import re
from collections.abc import Callable, Collection
from enum import IntEnum

import numpy as np

from tallyrec.data.actions import known_meaning
from tallyrec.data.vocabulary import id_text
from tallyrec.io.categorical import Categorical
from tallyrec.io.columns.contents import mostly
from tallyrec.io.columns.names import EVENT_NAMES, normalized_name
from tallyrec.io.numbers import looks_like_number, parse_number
from tallyrec.io.table import RawTable
from tallyrec.io.times import looks_like_date


class Mark(IntEnum):
    """What a cell says of its row. Of several, the highest holds."""

    NONE = 0
    VOID = 1  # the row is an order that was cancelled or refunded
    RETURN = 2  # the row takes back an earlier one


_SUBJECT = "(order|line|lineitem|orderitem|transaction|txn|invoice|sale|sales|document|doc|entry|row|record)"
_TYPE_NAME = re.compile(f"{_SUBJECT}?(type|kind)|operation|transaction")
_STATUS_NAME = re.compile(
    f"({_SUBJECT}|financial|payment|fulfil?lment|item|post|delivery|booking)(status|state)|status"
)
_ORDER_STATUS_NAME = re.compile("(order|financial|payment)(status|state)")
_VOID_STATUS = re.compile(
    "(wc|order|payment|fully)?(cancell?ed|cancel|refunded|refund|returned|void|voided|failed|declined|"
    "rejected|reversed|chargeback|chargedback|restocked|fraud)(by[a-z]+)?"
)
_VOID_FLAG_NAME = re.compile(
    f"(is|was)?{_SUBJECT}?(cancell?ed|refunded|returned|voided)(flag|at|on|date)?|isvoid|cancel(lation)?date"
)
_RETURN_FLAG_NAME = re.compile("is(return|refund|cancellation)|(return|refund)(flag)?")
_QUANTITY_NAME = re.compile(f"({_SUBJECT}|item|product)?(quantity|qty|units)")
_LOAN_NAME = re.compile("loan|borrow|rental|^rent|patron|^due|checkedout")  # whose returns cancel nothing
_TRUE = re.compile(r"true|t|yes|y|x|1(\.0)?", re.I)


def type_column(table: RawTable, taken: Collection[int]) -> int | None:
    """The position of the column of event types, in a log that is read without weights."""
    found = []
    for position, name in _free_columns(table, taken):
        is_named = bool(re.fullmatch("|".join(EVENT_NAMES), name))
        if not (is_named or _TYPE_NAME.fullmatch(name) or not table.has_header):
            continue
        cells = list(filter(None, table.first_cells(position)))
        is_short = all(len(cell) < 40 and cell[0] not in "{[" for cell in cells)
        are_known = mostly(lambda cell: known_meaning(cell) is not None, cells)
        # Under a vague name, or none, "shopping bag" may be a kind of product.
        is_sure = are_known and any(map(_is_plain_type, cells))
        if is_short and (is_sure or (is_named and cells and not mostly(looks_like_number, cells))):
            found.append((not is_sure, not is_named, position))
    return min(found)[-1] if found else None


def marking_columns(table: RawTable, taken: Collection[int]) -> list[int]:
    """The positions of the statuses and flags, and of any quantity that is not the log's value."""
    if not table.has_header or any(_LOAN_NAME.search(normalized_name(name)) for name in table.names):
        return []
    return [
        position
        for position, name in _free_columns(table, taken)
        if _rule(name) and not any(cell[:1] in ("{", "[") for cell in table.first_cells(position))
        if table.first_cells(position)
    ]


def marks_of(name: str, column: Categorical) -> np.ndarray:
    """The `Mark` that one of the `marking_columns` gives each row."""
    rule = _rule(normalized_name(name))
    assert rule is not None
    return column.per_row(np.array([rule(id_text(cell)) for cell in column.categories], np.int8), Mark.NONE)


def is_order_status(name: str) -> bool:
    """Whether a column is about a whole order, and so may be filled in on its first line only."""
    return _ORDER_STATUS_NAME.fullmatch(normalized_name(name)) is not None


def _free_columns(table: RawTable, taken: Collection[int]) -> list[tuple[int, str]]:
    return [(at, normalized_name(name)) for at, name in enumerate(table.names) if at not in taken]


def _is_plain_type(cell: str) -> bool:
    plain = "purchased?|buy|sales?|order|invoice|refund|return|view|pageview|pv|click|like|addtocart|cart"
    return re.fullmatch(plain, normalized_name(cell)) is not None


def _rule(name: str) -> Callable[[str], Mark] | None:
    """How the cells of a column with this normalized name mark their rows."""
    if _STATUS_NAME.fullmatch(name):
        return lambda cell: Mark.VOID if _VOID_STATUS.fullmatch(normalized_name(cell)) else Mark.NONE
    if _VOID_FLAG_NAME.fullmatch(name):
        return lambda cell: Mark.VOID if _TRUE.fullmatch(cell) or _is_set_date(cell) else Mark.NONE
    if _RETURN_FLAG_NAME.fullmatch(name):
        return lambda cell: Mark.RETURN if _TRUE.fullmatch(cell) else Mark.NONE
    if _QUANTITY_NAME.fullmatch(name):
        return lambda cell: Mark.RETURN if parse_number(cell.replace(",", "."), ".") < 0 else Mark.NONE
    return None


def _is_set_date(cell: str) -> bool:
    """Whether a cell holds a date, and not one that stands for never."""
    return looks_like_date(cell) and not re.search("0001|1899|1900|1970|2099|9999", cell[:10])
