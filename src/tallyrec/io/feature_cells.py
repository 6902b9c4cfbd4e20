"""A column of features that holds no numbers or dates, as categories, lists or text."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain
from typing import TypeAlias

import numpy as np

from tallyrec.data.features import FeatureColumn, FeatureKind
from tallyrec.data.id_text import id_text
from tallyrec.data.vocabulary import text_array
from tallyrec.io.columns import features as named
from tallyrec.io.numbers import looks_like_number

Cell: TypeAlias = str | tuple[str, ...]
"""A cell as text, or the entries of one that held a list."""

_BRACKETED = re.compile(r"""\[\s*((['"]).*\2|[\d, ]*)\s*\]""", re.S)  # a list as Python or JSON prints it
_BRACKETED_ENTRY = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|(\d+)""")
_SEPARATORS = {"|": re.compile(r"\|"), ";": re.compile("[|;]"), ",": re.compile(r"\||(?<!\\),")}
_PUNCTUATION = re.compile("[,;]")
_ONE_PHRASE = re.compile("[&>]| and ", re.I)  # as in "Food, Beverages & Tobacco"
_MIN_LIST_SHARE = 0.3  # of the cells, that hold the separator
_MAX_ENTRY_WORDS = 3  # on average, between commas or semicolons


def plain_cell(cell: object) -> Cell:
    """A cell of any type as text, or as its distinct entries if it is a list."""
    if isinstance(cell, str):
        return id_text(cell)
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, set | frozenset):
        return tuple(sorted(_distinct(map(id_text, cell))))
    if isinstance(cell, Mapping):
        return _distinct(f"{key}: {id_text(value)}" for key, value in cell.items() if id_text(value))
    if isinstance(cell, list | tuple | np.ndarray):
        return _distinct(map(id_text, cell))
    return id_text(cell)


def as_text(cell: Cell) -> str:
    """A cell as one text."""
    return cell if isinstance(cell, str) else "|".join(cell)


def text_column(name: str, cells: Sequence[Cell], like: FeatureColumn | None) -> FeatureColumn:
    """A column, taken ``like`` an earlier one or else as its name and cells suggest.

    Categories become lists as soon as one cell holds several.
    """
    kind, separator = _guess(name, cells) if like is None else (like.kind, like.separator)
    if kind is FeatureKind.TEXT and (named.is_prose(name) or not named.is_classification(name)):
        return FeatureColumn(kind, text_array(map(as_text, cells)))
    entries_of = {cell: _entries(cell, separator) for cell in set(cells)}
    if punctuated := [cell for cell in entries_of if _may_list_values(cell, entries_of[cell])]:
        earlier = () if like is None else like.as_list().cells
        values = set(map(str.casefold, chain(*entries_of.values(), *earlier)))
        is_classification = named.is_classification(name)
        entries_of |= {cell: _listed_values(as_text(cell), values, is_classification) for cell in punctuated}
    if kind is FeatureKind.LIST or any(len(entries) > 1 for entries in entries_of.values()):
        return FeatureColumn(FeatureKind.LIST, np.fromiter(map(entries_of.get, cells), object), separator)
    return FeatureColumn(kind, text_array(as_text(entries_of[cell]) for cell in cells))


def _guess(name: str, cells: Sequence[Cell]) -> tuple[FeatureKind, str]:
    """A column's kind, and the separator that it has if it is a list."""
    texts = [cell for cell in cells if cell and isinstance(cell, str)]
    if any(isinstance(cell, tuple) for cell in cells) or all(map(_BRACKETED.fullmatch, texts)):
        return FeatureKind.LIST, "|"
    if named.is_prose(name):
        return FeatureKind.TEXT, "|"
    for separator in _SEPARATORS:
        if _separates(separator, name, texts):
            return FeatureKind.LIST, separator
    distinct = set(texts)
    n_phrases = sum(" " in text or not text.isascii() for text in distinct)
    if 2 * len(distinct) > len(texts) and 2 * n_phrases > len(distinct):
        return FeatureKind.TEXT, "|"
    return FeatureKind.LIST if named.is_plural(name) else FeatureKind.CATEGORY, "|"


def _separates(separator: str, name: str, texts: Sequence[str]) -> bool:
    """Whether a mark parts the entries of lists. What the commas of prose part is seldom repeated."""
    n_marked = sum(separator in text for text in texts)
    if n_marked and named.is_plural(name):
        return True
    if n_marked < _MIN_LIST_SHARE * len(texts):
        return False
    if separator == "|":
        return True
    if any(" > " in text for text in texts):  # paths in a taxonomy, whose names may have commas
        return False
    entries = [entry for text in set(texts) for entry in _entries(text, separator)]
    n_words = sum(len(entry.split()) for entry in entries)
    return 2 * len(set(entries)) <= len(entries) and n_words <= _MAX_ENTRY_WORDS * len(entries)


def _entries(cell: Cell, separator: str) -> tuple[str, ...]:
    """A cell's entries. A bar always parts them, and a comma after a backslash never does."""
    if isinstance(cell, tuple):
        return cell
    if _BRACKETED.fullmatch(cell):
        return _distinct("".join(groups).strip() for groups in _BRACKETED_ENTRY.findall(cell))
    return _distinct(entry.strip().replace("\\,", ",") for entry in _SEPARATORS[separator].split(cell))


def _may_list_values(cell: Cell, entries: tuple[str, ...]) -> bool:
    """Whether a cell is still in one piece, and has a comma or a semicolon."""
    return entries == (cell,) and _PUNCTUATION.search(entries[0]) is not None


def _listed_values(text: str, values: Container[str], is_classification: bool) -> tuple[str, ...]:
    """The entries of "tea, tools" or "Acme, Inc.", given the column's ``values`` without their case.

    The whole text stays one of them, so nothing is lost if it was one name after all.
    """
    parts = _distinct(map(str.strip, _PUNCTUATION.split(text)))
    are_values = [part.casefold() in values for part in parts]
    if is_classification:
        is_list = any(are_values) or not _ONE_PHRASE.search(text)
    else:
        is_list = all(are_values) and not looks_like_number(text)
    return (*parts, text) if is_list else (text,)


def _distinct(entries: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(None, dict.fromkeys(entries)))
