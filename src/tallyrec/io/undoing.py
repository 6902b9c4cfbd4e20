"""The columns that no option names and that say a row is no purchase: its type, its status or a flag."""

import re
from collections.abc import Callable, Collection
from enum import IntEnum

import numpy as np

from tallyrec.data.actions import known_meaning
from tallyrec.data.id_text import id_text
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
_SURE_TYPE_NAME = re.compile("(order|transaction|txn|document)(type|kind)")
_STATUS_NAME = re.compile(
    f"({_SUBJECT}|financial|payment|fulfil?lment|item|post|delivery|booking|return|refund)(status|state)|status"
)
_ORDER_STATUS_NAME = re.compile("(order|financial|payment)(status|state)")
_VOID_STATUS = re.compile(
    "(wc|order|payment|fully)?(cancel|refund|void|fraud|(cancell?ed|refunded|returned|voided|failed|declined|"
    "rejected|reversed|chargeback|chargedback|restocked)(?!.*(part|attempt|delivery)).*)"
)
_UNDONE = "(cancell?ed|refunded|returned|voided)"
_VOID_FLAG_NAME = re.compile(
    f"(is|was|date)?{_SUBJECT}?{_UNDONE}(flag|at|on|date)?|isvoid|cancel(lation)?date"
)
_RETURN_FLAG_NAME = re.compile("is(return|refund|cancellation)|(return|refund)(flag)?")
_AMOUNT_NAME = re.compile(f"({_SUBJECT}|item|product|net)?(quantity|qty|units|amount)")
_UNDONE_AMOUNT_NAME = re.compile(f"(quantity|qty|units){_UNDONE}|{_UNDONE}(quantity|qty|units)")
_LOAN_NAME = re.compile("loan|borrow|rental|^rent|patron|^len[td]|checkedout")
_LOAN_DATE_NAME = re.compile("(date)?(due|issued?|checkout)(date|on|at)?")  # which an invoice has too
_SALE_NAME = re.compile("price|amount|total|quantity|qty|sku|invoice")
_LOAN_CELL = re.compile("borrow(ed)?|overdue|issued?|onloan|checkedout|checkout")
_MAX_UNITS = 10_000  # a larger number under a name such as returned is a date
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
        is_sure = (are_known and any(map(_is_plain_type, cells))) or (
            table.has_header and any(map(_is_plain_return, cells))
        )
        is_named = is_named or bool(_SURE_TYPE_NAME.fullmatch(name))
        if is_short and (is_sure or (is_named and cells and not mostly(looks_like_number, cells))):
            found.append((not is_sure, not is_named, position))
    return min(found)[-1] if found else None


def is_of_loans(table: RawTable) -> bool:
    """Whether a log is a library's or a rental's, where bringing an item back cancels nothing."""
    names = dict(_free_columns(table, ())) if table.has_header else {}
    if any(map(_LOAN_NAME.search, names.values())):
        return True
    if any(map(_SALE_NAME.search, names.values())):
        return False
    pattern = "|".join([*EVENT_NAMES, _TYPE_NAME.pattern, _STATUS_NAME.pattern])
    columns = [table.first_cells(at) for at, name in names.items() if re.fullmatch(pattern, name)]
    cells = {normalized_name(cell[:40]) for column in columns for cell in column}
    is_shops = any(re.search("refund|purchas|cart|view|paid", cell) for cell in cells)
    return not is_shops and any(
        [*map(_LOAN_DATE_NAME.fullmatch, names.values()), *map(_LOAN_CELL.fullmatch, cells)]
    )


def marking_columns(table: RawTable, taken: Collection[int]) -> list[int]:
    """The positions of the statuses and flags, and of any amount that is not the log's value."""
    if not table.has_header:
        return []
    return [
        position
        for position, name in _free_columns(table, taken)
        if _rule(name) and not any(cell[:1] in ("{", "[") for cell in table.first_cells(position))
        if table.first_cells(position)
    ]


def marks_of(name: str, column: Categorical, values: np.ndarray, is_of_loans: bool) -> np.ndarray:
    """The `Mark` that one of the `marking_columns` gives each of the rows that have these ``values``."""
    name, cells = normalized_name(name), list(map(id_text, column.categories))
    if is_of_loans and "return" in name:
        return np.zeros(len(values), np.int8)
    is_flag = _VOID_FLAG_NAME.fullmatch(name)
    amounts = np.array([_number(cell) for cell in cells] if is_flag or is_about_lines(name) else [])
    if _UNDONE_AMOUNT_NAME.fullmatch(name) or (is_flag and ((amounts > 1) & (amounts < _MAX_UNITS)).any()):
        return np.where(column.per_row(amounts, 0) >= values, Mark.VOID, Mark.NONE).astype(np.int8)
    rule = _rule(name)
    assert rule is not None
    marks = [Mark.NONE if is_of_loans and "return" in cell.casefold() else rule(cell) for cell in cells]
    return column.per_row(np.array(marks, np.int8), Mark.NONE)


def is_about_lines(name: str) -> bool:
    """Whether a marking column holds each line's own amount, so that a blank says nothing of its order."""
    return any(each.fullmatch(normalized_name(name)) for each in (_AMOUNT_NAME, _UNDONE_AMOUNT_NAME))


def is_order_status(name: str) -> bool:
    """Whether a column is about a whole order, and so may be filled in on its first line only."""
    return _ORDER_STATUS_NAME.fullmatch(normalized_name(name)) is not None


def _free_columns(table: RawTable, taken: Collection[int]) -> list[tuple[int, str]]:
    return [(at, normalized_name(name)) for at, name in enumerate(table.names) if at not in taken]


def _is_plain_type(cell: str) -> bool:
    plain = (
        "purchased?|buy|sales?|sold|order|invoice|payment|charge|view|pageview|pv|click|like|addtocart|cart"
    )
    return re.fullmatch(plain, normalized_name(cell)) is not None or _is_plain_return(cell)


def _is_plain_return(cell: str) -> bool:
    return re.fullmatch("(refund|return)(ed)?", normalized_name(cell)) is not None


def _number(cell: str) -> float:
    return parse_number(cell.replace(",", "."), ".")


def _rule(name: str) -> Callable[[str], Mark] | None:
    """How the cells of a column with this normalized name mark their rows."""
    if _STATUS_NAME.fullmatch(name):
        return lambda cell: Mark.VOID if _VOID_STATUS.fullmatch(normalized_name(cell)) else Mark.NONE
    if _VOID_FLAG_NAME.fullmatch(name):
        return lambda cell: Mark.VOID if _TRUE.fullmatch(cell) or _is_set_date(cell) else Mark.NONE
    if _RETURN_FLAG_NAME.fullmatch(name):
        return lambda cell: Mark.RETURN if _TRUE.fullmatch(cell) else Mark.NONE
    if is_about_lines(name):
        return lambda cell: (
            Mark.RETURN if re.match(r"\D{0,4}[-(\u2212]\D{0,4}[.,0]*[1-9]", cell) else Mark.NONE
        )
    return None


def _is_set_date(cell: str) -> bool:
    """Whether a cell holds a date, and not one that stands for never."""
    return looks_like_date(cell) and not re.search("0001|1899|1900|1970|2099|9999", cell[:10])
