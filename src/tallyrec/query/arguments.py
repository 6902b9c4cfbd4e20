"""The forms in which Python callers give the arguments of a query."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from tallyrec.data.vocabulary import Ids
from tallyrec.io.inputs import DataLike
from tallyrec.io.interactions import Interactions
from tallyrec.io.types import Frame, SparseMatrix

# The keys of these mappings are ids. `Any` lets in a dict[str, ...] and a dict[int, ...] alike.

FilterLike: TypeAlias = Ids | Mapping[Any, Ids | None] | Frame | Interactions
"""Ids for every list, or a mapping or a table that gives each list its own."""

Boost: TypeAlias = Mapping[Any, float | Mapping[Any, float]]
"""A positive factor for each of some ids, and for some columns a factor for each of some values."""

Where: TypeAlias = Mapping[str, object]
"""For each column a value, a range such as ``{"min": 5, "max": 20}``, or a list of those.

A mapping may also have those under the keys "any", "all" and "not".
"""

AtMost: TypeAlias = Mapping[str, int]
"""For each column, how many items of one list may share a value."""

AtLeast: TypeAlias = Mapping[str, Mapping[Any, int]]
"""For each column, the places to reserve for some of its values."""

HistoryLike: TypeAlias = (
    Mapping[Any, float]
    | Ids
    | Iterable[Mapping[str, object]]
    | Interactions
    | os.PathLike[str]
    | Frame
    | SparseMatrix
    | None
)
"""A mapping of item to count, some items or records of them, a table or file, or a log of several users."""

CandidatesLike: TypeAlias = Mapping[Any, Ids] | DataLike
"""A mapping of user to items, or a table of users and items whose other columns are ignored."""
