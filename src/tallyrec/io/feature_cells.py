"""How a column of item features is taken: as categories, lists, text, numbers or dates."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from tallyrec.data.features import FeatureColumn, FeatureKind
from tallyrec.data.vocabulary import id_text, text_array
from tallyrec.errors import DataError
from tallyrec.io.cells import count_text
from tallyrec.io.columns.names import KEY, USUAL_NAMES, normalized_name, words_of
from tallyrec.io.numbers import looks_like_number, parse_numbers
from tallyrec.io.options import CellFormat
from tallyrec.io.times import looks_like_date, parse_times
from tallyrec.messages import shown

logger = logging.getLogger(__name__)

Cell: TypeAlias = str | tuple[str, ...]
"""A cell as text, or the entries of one that held a list."""

_SHEET_ERROR = r"#(div/0|value|ref|num|null)!|#name\?"
_NO_VALUE = re.compile(rf"|-+|\?|#?n/?a|nan|nat|null|none|unknown|\\n|[+-]?inf(inity)?|{_SHEET_ERROR}", re.I)
_UNIT = re.compile(r"^[$€£¥₹]\s*|\s*[$€£¥₹%]$")
_LEADING_ZERO = re.compile(r"0\d+")
_BRACKETED = re.compile(r"""\[\s*((['"]).*\2|[\d, ]*)\s*\]""", re.S)  # a list as Python or JSON prints it
_BRACKETED_ENTRY = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|(\d+)""")
_PROSE_NAME = re.compile("|".join([*USUAL_NAMES["name"], "summary|abstract|overview|synopsis|text|body"]))
_LIST_NAME = re.compile(r".*(tags|genres|categories|keywords|labels|topics)")
_CODE_WORD = re.compile(f"{KEY}|category|subcategory|genre|brand|type|kind|class|group|department|aisle")
_MIN_LIST_SHARE = 0.3  # of the cells, that hold the separator
_MAX_ENTRY_WORDS = 3  # on average, between commas or semicolons


def plain_cell(cell: object) -> Cell:
    """A cell of any type as text, or as its distinct entries if it is a list."""
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, set | frozenset):
        return tuple(sorted(_distinct(map(id_text, cell))))
    if isinstance(cell, Mapping):
        return _distinct(f"{key}: {id_text(value)}" for key, value in cell.items() if id_text(value))
    if isinstance(cell, list | tuple | np.ndarray):
        return _distinct(map(id_text, cell))
    return id_text(cell)


def feature_column(
    name: str,
    raw: Sequence[object],
    cell_format: CellFormat,
    where: str,
    like: FeatureColumn | None,
    assume_point: bool,
) -> FeatureColumn | None:
    """A column, taken ``like`` an earlier one or else as its name and cells suggest.

    None if it is new and blank. ``assume_point`` is as in `parse_numbers`.
    """
    cells = list(map(plain_cell, raw))
    if like is None and not any(cells):
        return None
    kind, separator = _guess(name, cells) if like is None else (like.kind, like.separator)
    if kind is FeatureKind.LIST:
        return FeatureColumn(
            kind, np.fromiter((_entries(cell, separator) for cell in cells), object), separator
        )
    texts = [cell if isinstance(cell, str) else separator.join(cell) for cell in cells]
    if kind.is_numeric:
        try:
            return FeatureColumn(kind, _numbers(raw, texts, kind, cell_format, where, assume_point))
        except DataError as error:
            if like is not None:
                raise
            logger.warning("%s Meanwhile the column is taken as categories.", error)
            kind = FeatureKind.CATEGORY  # as 1,200 and 3/4/2024 are, which could be read in two ways
    return FeatureColumn(kind, text_array(texts))


def _guess(name: str, cells: Sequence[Cell]) -> tuple[FeatureKind, str]:
    """A column's kind, and the separator that it has if it is a list."""
    texts = [cell for cell in cells if cell and isinstance(cell, str)]
    if any(isinstance(cell, tuple) for cell in cells) or all(map(_BRACKETED.fullmatch, texts)):
        return FeatureKind.LIST, "|"
    if _PROSE_NAME.fullmatch(normalized_name(name)):
        return FeatureKind.TEXT, "|"
    distinct = set(texts)
    values = [text for text in distinct if not _NO_VALUE.fullmatch(text)]
    if values and all(looks_like_number(_UNIT.sub("", text)) for text in values):
        is_code = _CODE_WORD.fullmatch("".join(words_of(name)[-1:])) or any(
            map(_LEADING_ZERO.fullmatch, values)
        )
        return FeatureKind.CATEGORY if is_code else FeatureKind.NUMBER, "|"
    if values and all(map(looks_like_date, values)):
        return FeatureKind.DATE, "|"
    for separator in "|;,":
        if _separates(separator, name, texts):
            return FeatureKind.LIST, separator
    n_phrases = sum(" " in text or not text.isascii() for text in distinct)
    if 2 * len(distinct) > len(texts) and 2 * n_phrases > len(distinct):
        return FeatureKind.TEXT, "|"
    is_list = _LIST_NAME.fullmatch(normalized_name(name)) or any("|" in text for text in distinct)
    return FeatureKind.LIST if is_list else FeatureKind.CATEGORY, "|"


def _separates(separator: str, name: str, texts: Sequence[str]) -> bool:
    """Whether a mark parts the entries of lists. What the commas of prose part is seldom repeated."""
    n_marked = sum(separator in text for text in texts)
    if n_marked and _LIST_NAME.fullmatch(normalized_name(name)):
        return True
    if n_marked < _MIN_LIST_SHARE * len(texts):
        return False
    if separator == "|":
        return True
    entries = [entry for text in set(texts) for entry in _entries(text, separator)]
    n_words = sum(len(entry.split()) for entry in entries)
    return 2 * len(set(entries)) <= len(entries) and n_words <= _MAX_ENTRY_WORDS * len(entries)


def _entries(cell: Cell, separator: str) -> tuple[str, ...]:
    if isinstance(cell, tuple):
        return cell
    if _BRACKETED.fullmatch(cell):
        return _distinct("".join(groups).strip() for groups in _BRACKETED_ENTRY.findall(cell))
    return _distinct(map(str.strip, cell.split(separator)))


def _distinct(entries: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(None, dict.fromkeys(entries)))


def _numbers(
    raw: Sequence[object],
    texts: Sequence[str],
    kind: FeatureKind,
    cell_format: CellFormat,
    where: str,
    assume_point: bool,
) -> np.ndarray:
    """Numbers or dates as float64, with NaN for a blank. Any other cell is refused."""
    spelled = ["" if _NO_VALUE.fullmatch(text) else text for text in texts]
    if kind is FeatureKind.NUMBER:  # a typed number reads the same with either decimal mark
        spelled = [
            _UNIT.sub("", text) if isinstance(cell, str) or not text else count_text(cell) or text
            for cell, text in zip(raw, spelled, strict=True)
        ]
    distinct = list(_distinct(spelled))
    if not distinct:
        return np.full(len(texts), np.nan)
    if kind is FeatureKind.NUMBER:
        numbers = parse_numbers(distinct, cell_format.decimal, where, assume_point)
    else:
        numbers = parse_times(distinct, cell_format.date_order, where)
    if not np.isfinite(numbers).all():
        wrong = distinct[int(np.isfinite(numbers).argmin())]
        raise DataError(f"{where} has {shown(wrong)}, which is not a {kind} as the earlier rows' cells are.")
    number_of = dict(zip(distinct, numbers.tolist(), strict=True))
    return np.array([number_of.get(text, np.nan) for text in spelled], np.float64)
