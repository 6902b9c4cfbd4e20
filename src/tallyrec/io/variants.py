"""Products and their variants, as shops export them.

Shopify and Google give the variants of one product a handle or a group id. WooCommerce gives each variant a
parent. The log shows whether the products or the variants are the items.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from tallyrec.data.features import FALSE_WORDS, TRUE_WORDS, FeatureColumn, FeatureKind
from tallyrec.data.id_text import id_text
from tallyrec.io.columns import features as named
from tallyrec.io.columns.names import normalized_name
from tallyrec.io.feature_cells import plain_cell
from tallyrec.io.feature_ids import Known
from tallyrec.io.table import ABSENT

Columns: TypeAlias = dict[str, list[object]]


class ItemRows(NamedTuple):
    """A table's rows, each with the id that it describes. Several may have one id."""

    ids: list[object]
    columns: Columns
    n_without_id: int  # the rows that were left out, and belong to no product


def item_rows(columns: Columns, id_name: str, known: Known) -> ItemRows:
    """The rows of a table, where variants have their product's cells or else its id."""
    columns = dict(columns)
    keys = {name: _texts(cells) for name, cells in columns.items() if named.is_key(name, known.side)}
    ids = _completed_ids(columns, id_name, known)
    parents = _parents(keys, len(ids))
    if named.is_parent(id_name) or not (parents >= 0).any():
        products = _first_siblings(keys, id_name, len(ids))
        inherited = [name for name in columns if _is_the_products(name, columns[name], products)]
    else:
        products = np.where(parents >= 0, parents, np.arange(len(ids)))
        inherited = [name for name in columns if name not in keys and not named.is_quantity(name)]
        ids = _at_the_level_of_the_log(ids, parents, known)
    is_variant = products != np.arange(len(ids))
    for name in inherited:
        cells = columns[name] = list(columns[name])
        for row in np.flatnonzero(is_variant).tolist():
            cells[row] = cells[row] if plain_cell(cells[row]) else cells[products[row]]
    if any(map(named.is_group, keys)) and (title := next(filter(named.is_title, inherited), None)):
        # A variant that comes without its product's row says nothing of the product.
        for row in [row for row, text in enumerate(_texts(columns[title])) if not text]:
            for name in inherited:
                columns[name][row] = columns[name][row] if plain_cell(columns[name][row]) else ABSENT
    if id_name in inherited and named.is_title(id_name):
        ids = _with_options(columns, id_name, known)
    has_id = np.array(list(map(bool, _texts(ids))), bool)
    is_alone = np.bincount(products, minlength=len(ids))[products] == 1
    order = np.argsort(is_variant, kind="stable")  # so that a product's own row is its first
    kept = order[has_id[order]].tolist()
    features = {name: [cells[row] for row in kept] for name, cells in columns.items() if name != id_name}
    return ItemRows([ids[row] for row in kept], features, int(np.count_nonzero(~has_id & is_alone)))


def _with_options(columns: Columns, title: str, known: Known) -> list[object]:
    """The titles, or where the log has them so, as Shopify's orders do: "Green Tea - Small / Loose"."""
    options = [
        _texts(cells)
        for name, cells in columns.items()
        if re.fullmatch(r"option\dvalue", normalized_name(name))
    ]
    rows = zip(_texts(columns[title]), *options, strict=True)
    full = [f"{text} - {' / '.join(filter(None, values))}" for text, *values in rows]
    return [
        one if is_known else other
        for one, other, is_known in zip(full, columns[title], known.marks(full), strict=True)
    ]


def _completed_ids(columns: Columns, id_name: str, known: Known) -> list[object]:
    """Each row's id. Where that is blank, another column may have it, as for a product without a SKU."""
    ids = known.unmarked(columns[id_name])
    blank = [row for row, text in enumerate(_texts(ids)) if not text]
    is_shared = named.is_group(id_name) or named.is_parent(id_name)  # a product without variants has none
    others = [name for name in columns if name != id_name and named.id_rank(name, known.side) is not None]
    if not blank or not others:
        return ids
    cells = {name: known.unmarked([columns[name][row] for row in blank]) for name in others}
    marks = {name: known.marks(cells[name]) for name in others}
    best = max(others, key=lambda name: np.count_nonzero(marks[name]))
    for row, cell, is_known in zip(blank, cells[best], marks[best].tolist(), strict=True):
        if is_shared or (is_known and not id_text(cell).isdecimal()):  # numbers match by chance
            ids[row] = cell
    return ids


def _parents(keys: Mapping[str, list[str]], n_rows: int) -> np.ndarray:
    """Each variant's product row, which it gives by SKU, by id or as ``id:12``. -1 for other rows."""
    parent = next(filter(named.is_parent, keys), None)
    if parent is None:
        return np.full(n_rows, -1)
    row_of: dict[str, int] = {}
    # Where a text is both an id and a SKU, parent_id means the id and parent the SKU.
    for name in sorted(keys, key=lambda name: named.ends_in_key(name) == named.ends_in_key(parent)):
        rows = {text: row for row, text in enumerate(keys[name]) if text and name != parent}
        row_of |= rows | {f"{normalized_name(name)}:{text}": row for text, row in rows.items()}
    parents = np.array([row_of.get(text, -1) for text in keys[parent]], np.int64)
    return np.where(parents == np.arange(n_rows), -1, parents)


def _first_siblings(keys: Mapping[str, list[str]], id_name: str, n_rows: int) -> np.ndarray:
    """For each row, the first row that has the same handle, group or product id."""
    shared = [name for name in keys if named.is_group(name) or named.is_parent(name)]
    if any(map(named.names_variants, keys)):
        shared += filter(named.is_product_id, keys)
    if not shared or id_name in shared:
        return np.arange(n_rows)
    first: dict[str, int] = {}
    groups = enumerate(keys[shared[0]])
    return np.array([first.setdefault(group, row) if group else row for row, group in groups], np.int64)


def _is_the_products(name: str, cells: Sequence[object], products: np.ndarray) -> bool:
    """Whether a column describes whole products: variants leave it blank more often than they vary it."""
    variants = np.flatnonzero(products != np.arange(len(products))).tolist()
    filled = [row for row in variants if plain_cell(cells[row])]
    n_varied = sum(plain_cell(cells[row]) != plain_cell(cells[products[row]]) for row in filled)
    return not named.is_variants_own(name) and n_varied <= len(variants) - len(filled)


def _at_the_level_of_the_log(ids: list[object], parents: np.ndarray, known: Known) -> list[object]:
    """The ids, where variants take that of their product if the log has only the product.

    If it has only the variants, the product's row has no id. A product that the log lacks goes with the most.
    """
    variants = np.flatnonzero(parents >= 0)
    is_known = known.marks(ids)
    has_variants = np.bincount(parents[variants], minlength=len(ids)) > 0
    has_known_variants = np.bincount(parents[variants[is_known[variants]]], minlength=len(ids)) > 0
    is_whole = has_variants & is_known & ~has_known_variants
    is_split = has_known_variants & ~is_known
    is_new = has_variants & ~is_known & ~has_known_variants
    lead = np.count_nonzero(is_whole) - np.count_nonzero(is_split)
    is_whole |= is_new & (lead > 0)
    is_split |= is_new & (lead < 0)
    ids = [None if split else id_ for id_, split in zip(ids, is_split.tolist(), strict=True)]
    for row in variants[is_whole[parents[variants]]].tolist():
        ids[row] = ids[parents[row]]
    return ids


def repeated_rows(indices: np.ndarray, columns: Columns) -> dict[int, list[int]]:
    """For each index that has several rows, those that are no copy of an earlier one."""
    rows_of: defaultdict[int, dict[tuple[object, ...], int]] = defaultdict(dict)
    for row in np.flatnonzero(np.bincount(indices)[indices] > 1).tolist():
        content = tuple(plain_cell(cells[row]) for cells in columns.values())
        rows_of[int(indices[row])].setdefault(content, row)
    return {index: list(rows.values()) for index, rows in rows_of.items() if len(rows) > 1}


def merged(
    name: str, column: FeatureColumn, first_rows: np.ndarray, repeats: Mapping[int, list[int]]
) -> FeatureColumn:
    """A column with one cell for each item, given each item's first row and the rows of some.

    A product has the first title, the lowest price, the sum of the stock, and every colour of its variants.
    """
    result = column.take(first_rows)
    if result.is_given is not None and column.is_given is not None:
        result.is_given[list(repeats)] = [column.is_given[rows].any() for rows in repeats.values()]
    values = {index: filled_cells(column, rows) for index, rows in repeats.items()}
    values = {index: cells for index, cells in values.items() if cells}
    if column.kind.is_numeric:
        is_flag = np.isin(column.cells[~np.isnan(column.cells)], (0, 1)).all()
        combine = np.sum if named.is_quantity(name) else np.max if is_flag else np.min
        result.cells[list(values)] = [combine(np.array(cells)) for cells in values.values()]
    elif column.kind is not FeatureKind.LIST and not _needs_lists(name, column, values):
        for index, cells in values.items():
            result.cells[index] = next(
                (cell for cell in cells if str(cell).casefold() in TRUE_WORDS), cells[0]
            )
    else:
        result, lists = result.as_list(), column.as_list().cells
        for index in values:
            result.cells[index] = tuple(dict.fromkeys(chain.from_iterable(lists[repeats[index]])))
    return result


def _needs_lists(name: str, column: FeatureColumn, values: Mapping[int, list[object]]) -> bool:
    """Whether an item has several values of a column that is neither prose nor a flag."""
    words = {cell.casefold() for cell in column.cells.tolist()}
    is_flag = words <= {"", *TRUE_WORDS, *FALSE_WORDS}
    return not is_flag and not named.is_prose(name) and any(len(set(cells)) > 1 for cells in values.values())


def filled_cells(column: FeatureColumn, rows: list[int]) -> list[object]:
    """The cells at these rows that are not blank."""
    cells = column.cells[rows]
    return cells[~np.isnan(cells)].tolist() if column.kind.is_numeric else list(filter(None, cells.tolist()))


def _texts(cells: Sequence[object]) -> list[str]:
    return list(map(id_text, cells))
