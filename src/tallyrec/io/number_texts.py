"""The counts and times of several files, parsed together so that one text means one thing in all of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tallyrec.io.cells import as_float32
from tallyrec.io.numbers import parse_numbers
from tallyrec.io.options import CellFormat
from tallyrec.io.times import parse_times
from tallyrec.messages import counted, shown


class NumberTexts(NamedTuple):
    """The distinct texts in one table's column of counts or times."""

    texts: list[str]
    origin: str
    name: str  # the column's
    assume_point: bool


def parse_together(
    files: Sequence[Mapping[str, NumberTexts]], cell_format: CellFormat
) -> list[dict[str, np.ndarray]]:
    """For each file and role, the number that each text stands for, or NaN.

    Files with semicolons or tabs, where a decimal comma is usual, share a decimal mark only with each other.
    """
    groups: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
    for number, by_role in enumerate(files):
        for role, column in by_role.items():
            groups[role, role == "value" and column.assume_point].append(number)
    parsed: list[dict[str, np.ndarray]] = [{} for _ in files]
    for (role, _), members in groups.items():
        columns = [files[number][role] for number in members]
        if len(columns) == 1:
            parsed[members[0]][role] = _parse(columns[0].texts, role, columns, cell_format)
            continue
        texts = list(dict.fromkeys(text for column in columns for text in column.texts))
        numbers = _parse(texts, role, columns, cell_format)
        position_of = dict(zip(texts, range(len(texts)), strict=True))
        for number, column in zip(members, columns, strict=True):
            parsed[number][role] = numbers[np.fromiter(map(position_of.get, column.texts), np.intp)]
    return parsed


def _parse(
    texts: list[str], role: str, columns: Sequence[NumberTexts], cell_format: CellFormat
) -> np.ndarray:
    first, *others = columns
    files = f"{first.origin} and {counted(len(others), 'other file')}" if others else first.origin
    where = f"{files}, column {shown(first.name)},"
    if role == "time":
        return parse_times(texts, cell_format.date_order, where)
    return as_float32(parse_numbers(texts, cell_format.decimal, where, first.assume_point))
