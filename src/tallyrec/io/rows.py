"""The checks and the sum that the rows of a log go through, whether a table or a matrix held them."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import SupportsInt, TypeAlias

import numpy as np

from tallyrec.data.dataset import DatasetT, with_rows
from tallyrec.data.event_rows import EventColumn, EventRows
from tallyrec.data.events import MAX_VALUE, Events, check_sums, occurring, renumbered, sum_pairs
from tallyrec.data.graph import as_graph
from tallyrec.data.source import Source, describe_dropped
from tallyrec.data.vocabulary import Vocabulary, id_text
from tallyrec.errors import DataError, OptionNeededError
from tallyrec.io.roles import ID_ROLES, NUMBER_ROLES, ROLES
from tallyrec.io.times import EARLIEST_EPOCH
from tallyrec.messages import counted, option, shown

logger = logging.getLogger(__name__)

Locate: TypeAlias = Callable[[int, str], tuple[str, object]]
"""Given a row's number from 0 and a role: where that cell is, in words, and what it holds."""

# What R, pandas, databases, spreadsheets and analytics tools write for a missing value.
_MISSING_MARKS = r"NA|N/A|n/a|#N/A|<NA>|NaN|nan|NULL|null|(null)|\N|None|undefined|(not set)".split("|")  # noqa: SIM905


@dataclass(eq=False)
class Rows:
    """One table's rows as arrays. Until `check`, a missing id is -1 and a bad value or time is NaN."""

    source: Source
    ids: dict[str, Vocabulary] = field(default_factory=dict)  # by role: the users, items and other labels
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # by role: indices into `ids`, or numbers
    dropped: Counter[str] = field(default_factory=Counter)  # reason -> rows

    @property
    def users(self) -> Vocabulary:
        """The ids that ``arrays["user"]`` indexes."""
        return self.ids["user"]

    @property
    def items(self) -> Vocabulary:
        """The ids that ``arrays["item"]`` indexes."""
        return self.ids["item"]

    def check(self, locate: Locate, drop_invalid: bool, skipped: Mapping[str, np.ndarray]) -> None:
        """Refuse or drop the invalid rows; drop zeros and the rows in ``skipped``, a mask for each reason."""
        keep = np.ones(len(self.arrays["user"]), bool)
        for reason, mask in skipped.items():
            self._drop(keep, mask, reason)
        invalid = np.zeros_like(keep)
        for role, array in self.arrays.items():
            invalid |= _is_invalid(role, array)
        invalid &= keep
        if invalid.any() and not drop_invalid:
            raise self._invalid_row_error(invalid, locate)
        self._drop(keep, invalid, "invalid")
        self._drop(keep, self.arrays["value"] == 0, "zero")
        if not keep.all():
            for role in self.arrays:
                self.arrays[role] = self.arrays[role][keep]

    def _drop(self, keep: np.ndarray, mask: np.ndarray, reason: str) -> None:
        """Clear the rows of ``mask`` in ``keep``. Each is counted under the first reason that drops it."""
        if mask.any():
            self.dropped[reason] += int(np.count_nonzero(keep & mask))
            keep &= ~mask

    def _invalid_row_error(self, invalid: np.ndarray, locate: Locate) -> DataError:
        """The error that points at the first invalid cell."""
        row = int(invalid.argmax())
        role = next(role for role, array in self.arrays.items() if _is_invalid(role, array[row]))
        where, cell = locate(row, role)
        invalid_rows = counted(int(np.count_nonzero(invalid)), "invalid row")
        remedy = f"Correct it, or drop the {invalid_rows} with {option('drop_invalid', True)}"
        if role == "time":
            remedy += f", or read no times with {option('time', 'none')}"
        if role == "value" and "event" in self.arrays:
            remedy += f", or count each row by its weight alone with {option('value', 'none')}"
        fault = f"{where}: {_describe_fault(role, cell, self.arrays[role][row])}."
        doubts = [note for note in self.source.notes if option(role) in note]  # about the column's role
        return OptionNeededError(fault, " ".join([f"{remedy}.", *doubts]), ["drop_invalid"])


def _is_invalid(role: str, array: np.ndarray) -> np.ndarray:
    if role == "value":
        return ~((array >= 0) & (array <= MAX_VALUE))
    if role == "time":
        return np.isnan(array)
    return array < 0


def _describe_fault(role: str, cell: object, parsed: float) -> str:
    """What is wrong with an invalid cell, given the number that it was parsed to."""
    if role not in NUMBER_ROLES:
        return f"the {ROLES[role]}{' id' if role in ID_ROLES else ''} is missing"
    if role == "time":
        return f"{shown(cell)} is not a time" if id_text(cell) else "the time is missing"
    if parsed < 0:
        return f"the count {shown(cell)} is negative"
    if MAX_VALUE < parsed < np.inf:
        return f"the count {shown(cell)} is above the limit of {MAX_VALUE:g}"
    is_blank = cell is None or str(cell) in ("", "<NA>")
    return "the count is missing" if is_blank else f"{shown(cell)} is not a finite count"


def joint_source(sources: list[Source]) -> Source:
    """One source for several files, which must agree on whether there are counts and times."""
    for role in ROLES:
        having = [source.origin for source in sources if role in source.columns]
        lacking = [source.origin for source in sources if role not in source.columns]
        if having and lacking and role not in ID_ROLES:
            raise OptionNeededError(
                f"{having[-1]} has {'an' if role == 'event' else 'a'} {role} column and {lacking[-1]} "
                "has none.",
                f"Give the files the same columns, or read both without it: {option(role, 'none')}.",
                [role],
            )
    n_files = len({source.origin for source in sources})
    if n_files == 1:
        return sources[0]
    forms = " and ".join(dict.fromkeys(source.form for source in sources))
    return replace(sources[0], origin=f"{n_files:,} files from {sources[0].origin} on", form=forms)


def sum_rows(cls: type[DatasetT], tables: Sequence[Rows], keep_unused_ids: bool = False) -> DatasetT:
    """Join checked tables and sum them into a ``cls``. The tables give up their arrays, to save memory."""
    source = joint_source([table.source for table in tables])
    dropped = dict(sum((table.dropped for table in tables), Counter()))
    joined = {role: _join_ids(tables, role, keep_unused_ids) for role in tables[0].ids}
    values = _pop_joined(tables, "value")
    if len(values) == 0 and not keep_unused_ids:
        raise no_interactions(source.origin, dropped)
    for role, (ids, indices) in joined.items():
        warn_of_missing_marks(source.origin, role, ids, partial(_count_rows, indices))
    users, user_indices = joined.pop("user")
    items, item_indices = joined.pop("item")
    pairs = sum_pairs(user_indices, item_indices, values, (len(users), len(items)))
    check_sums(pairs, users.ids, items.ids, source.origin)

    columns = {role: EventColumn(*joined[role], source.columns[role]) for role in joined}
    rows = EventRows(user_indices, item_indices, columns=columns)
    if "time" in source.columns:
        rows = Events(user_indices, item_indices, values, _pop_joined(tables, "time"), columns=columns)
        warn_of_small_times(source.origin, rows.times.max(initial=-np.inf))
    source = replace(source, used=pairs.n_pairs, merged=len(values) - pairs.n_pairs, dropped=dropped)
    return with_rows(cls(users, items, pairs, source=source, event_weights=source.weights), rows)


def _count_rows(indices: np.ndarray, index: int) -> int:
    return int(np.count_nonzero(indices == index))


def sum_edges(cls: type[DatasetT], tables: Sequence[Rows], keep_unused_ids: bool = False) -> DatasetT:
    """As `sum_rows`, for rows that join two nodes. A row is *used* when it starts an edge."""
    for rows in tables:
        _drop_self_loops(rows)
    n_rows = sum(len(rows.arrays["user"]) for rows in tables)
    graph = as_graph(sum_rows(cls, tables, keep_unused_ids))
    assert graph.source is not None
    n_edges = graph.n_pairs // 2
    return replace(graph, source=replace(graph.source, used=n_edges, merged=n_rows - n_edges))


def _drop_self_loops(rows: Rows) -> None:
    is_loop = rows.items.indices(rows.users.ids)[rows.arrays["user"]] == rows.arrays["item"]
    if is_loop.any():
        rows.dropped["self-loop"] += int(is_loop.sum())
        rows.arrays = {role: array[~is_loop] for role, array in rows.arrays.items()}


def warn_of_small_times(origin: str, latest: float) -> None:
    """Warn if the times seem to be days, weeks or steps, which are read as seconds."""
    if 0 <= latest < EARLIEST_EPOCH:
        logger.warning(
            "The times of %s end at %s, and were read as seconds since 1970. Their order holds, but a "
            "half-life, a horizon or a trend in days will be wrong. If they count days, multiply them by "
            "86,400 or write dates; or read no times with %s.",
            origin,
            f"{latest:,.10g}",
            option("time", "none"),
        )


def warn_of_missing_marks(
    origin: str, role: str, ids: Vocabulary, count_rows: Callable[[int], SupportsInt]
) -> None:
    """Warn of each id that may stand for a missing one. ``count_rows`` takes the id's index."""
    for mark, index in zip(_MISSING_MARKS, ids.indices(_MISSING_MARKS).tolist(), strict=True):
        if index >= 0:
            logger.warning(
                "The %s %s has %s in %s, and is read as one %s. If it means that the %s is missing, "
                "remove those rows.",
                role,
                shown(mark),
                counted(int(count_rows(index)), "row"),
                origin,
                role,
                role,
            )


def no_interactions(origin: str, dropped: Mapping[str, int]) -> DataError:
    """The error for a log of which no row is left."""
    detail = f"every row was dropped ({describe_dropped(dropped)})" if dropped else "it has no rows"
    return DataError(f"{origin} holds no interactions: {detail}.")


def _pop_joined(tables: Sequence[Rows], role: str) -> np.ndarray:
    """Take a role's arrays out of the tables, and join them. A single array is not copied."""
    arrays = [table.arrays.pop(role) for table in tables]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _join_ids(tables: Sequence[Rows], role: str, keep_unused: bool) -> tuple[Vocabulary, np.ndarray]:
    """One vocabulary for a role in all tables, and every row's index in it."""
    joint, *others = [table.ids[role] for table in tables]
    if others:
        joint = joint.union(*others)
        for table in tables:
            table.arrays[role][:] = joint.indices(table.ids[role].ids).astype(np.int32)[table.arrays[role]]
    indices = _pop_joined(tables, role)
    return (joint, indices) if keep_unused else without_unused(joint, indices)


def without_unused(ids: Vocabulary, indices: np.ndarray) -> tuple[Vocabulary, np.ndarray]:
    """The ids that some row has, and every row's index among them."""
    used = occurring(indices, len(ids))
    return ids.take(used), renumbered(indices, used)
