"""From the checked rows of several tables to one data set."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tallyrec.data.dataset import DatasetT, with_rows
from tallyrec.data.event_rows import BASKET, OPTIONAL_COLUMNS, EventColumn
from tallyrec.data.events import Events, check_sums, sum_pairs
from tallyrec.data.graph import as_graph
from tallyrec.data.overlaps import repeated_rows
from tallyrec.data.pairs import Pairs
from tallyrec.data.raw_rows import RawRows
from tallyrec.data.returns import of_returned_pairs, remaining
from tallyrec.data.source import Source
from tallyrec.data.values import ValueKind, rated_pairs
from tallyrec.errors import OptionNeededError
from tallyrec.io.missing_ids import is_zero_the_guests
from tallyrec.io.roles import ID_ROLES
from tallyrec.io.rows import GUEST, Rows, accounted, joint_source, no_interactions, without_unused
from tallyrec.messages import counted, option


def sum_rows(
    cls: type[DatasetT], tables: Sequence[Rows], keep_unused_ids: bool = False, is_update: bool = False
) -> DatasetT:
    """Join checked tables, settle their returns and sum them. They give up their arrays, to save memory.

    A log with nothing but returns has no pair, and still serves as an update. So does one with nothing but
    guests, if it ``is_update``.
    """
    file_sizes = [len(table.arrays["user"]) for table in tables]
    rows = joined_tables(tables)
    n_rows = len(rows.arrays["user"])
    is_timed = "time" in rows.arrays
    if is_timed and len(tables) > 1:
        rows.keep(~repeated_rows(events_of(rows), file_sizes))
    n_repeated = n_rows - len(rows.arrays["user"])
    if rows.has_guests and rows.source.zero_is_guest is None and rows.users.has("0"):
        rows = _with_zero_settled(rows)
        n_rows = n_repeated + len(rows.arrays["user"])
    returned = _settle(rows)
    if n_rows == 0 and not keep_unused_ids and not (is_update and rows.dropped[GUEST]):
        if rows.guests:
            basket = rows.source.columns[BASKET]
            raise OptionNeededError(
                f"{rows.source.origin} has only guests' rows.",
                f"To take each basket for a user, read it with {option('user', basket)}.",
                ["user"],
            )
        raise no_interactions(rows.source.origin, +rows.dropped)

    for role in () if keep_unused_ids else rows.ids:
        rows.ids[role], rows.arrays[role] = without_unused(rows.ids[role], rows.arrays[role])
    events = events_of(rows)
    source = replace(rows.source, dropped=rows.dropped)
    pairs = pairs_of(events, (len(rows.users), len(rows.items)), source, is_timed)
    check_sums(pairs, rows.users.ids, rows.items.ids, source.origin)
    source = accounted(source, n_rows, n_repeated, len(events), pairs.n_pairs)
    guests = guest_rows(rows.guests)
    source = noting_guests(source, guests)
    data = cls(rows.users, rows.items, pairs, source=source, reading=source.reading, returned=returned)
    data = replace(data, guests=guests)
    return with_rows(data, events if is_timed else events.without_times())


def sum_edges(cls: type[DatasetT], tables: Sequence[Rows], keep_unused_ids: bool = False) -> DatasetT:
    """As `sum_rows`, for rows that join two nodes. A row is *used* when it starts an edge."""
    for rows in tables:
        is_loop = rows.items.indices(rows.users.ids)[rows.arrays["user"]] == rows.arrays["item"]
        rows.dropped["self-loop"] += int(is_loop.sum())
        rows.keep(~is_loop)
    graph = as_graph(replace(sum_rows(cls, tables, keep_unused_ids), returned=None))
    assert graph.source is not None
    n_rows = graph.source.used + graph.source.merged
    n_edges = graph.n_pairs // 2
    return replace(graph, source=replace(graph.source, used=n_edges, merged=n_rows - n_edges))


def pairs_of(events: Events, shape: tuple[int, int], source: Source, is_timed: bool) -> Pairs:
    """The sum of each pair's events. Of ratings without times, which no event keeps, it has one."""
    add = rated_pairs if source.value_kind is ValueKind.RATING and not is_timed else sum_pairs
    return add(events.users, events.items, events.values, shape)


def noting_guests(source: Source, guests: RawRows | None) -> Source:
    """The source with a note on any guests' baskets."""
    if guests is None:
        return source
    note = f"Guests' rows still count as {counted(len(guests.users), 'basket')} of nobody's."
    return replace(source, notes=(*source.notes, note))


def joined_tables(tables: Sequence[Rows]) -> Rows:
    """The rows of all tables, with one vocabulary for each role. A single table's arrays are not copied."""
    source = joint_source([replace(table.source, dropped=table.dropped) for table in tables])
    rows = Rows(source, has_guests=tables[0].has_guests)
    rows.dropped.update(source.dropped)
    rows.guests = [guests for table in tables for guests in table.guests]
    for role in {role for table in tables for role in table.ids if role in OPTIONAL_COLUMNS}:
        for table in tables:
            table.fill_blanks(role)
    for role in tables[0].ids:
        first, *others = [table.ids[role] for table in tables]
        rows.ids[role] = first.union(*others) if others else first
        for table in tables if others else ():
            places = rows.ids[role].indices(table.ids[role].ids).astype(np.int32)
            table.arrays[role] = places[table.arrays[role]]
    for role in list(tables[0].arrays):
        arrays = [table.arrays.pop(role) for table in tables]
        rows.arrays[role] = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    return rows


def events_of(rows: Rows) -> Events:
    """The rows as they are. Those without times all have the time 0."""
    arrays = rows.arrays
    columns = {
        role: EventColumn(ids, arrays[role], rows.source.columns.get(role, ""))
        for role, ids in rows.ids.items()
        if role not in ID_ROLES
    }
    times = arrays.get("time", np.broadcast_to(0.0, len(arrays["user"])))
    return Events(arrays["user"], arrays["item"], arrays["value"], times, columns=columns)


def guest_rows(tables: Sequence[Rows]) -> RawRows | None:
    """The distinct rows of guests' baskets. One whose event type has no weight is left out."""
    if not tables:
        return None
    rows = joined_tables(tables)
    raw = RawRows(rows.users, rows.items, events_of(rows))
    return raw.where(np.isfinite(raw.rows.values)).distinct() or None


def _with_zero_settled(rows: Rows) -> Rows:
    """The rows without those of the user 0, if they are those of guests."""
    user_rows = np.zeros(len(rows.users), np.int64)
    np.add.at(user_rows, rows.arrays["user"], 1)  # bincount would copy the indices to 64 bits
    return rows.without_user_zero() if is_zero_the_guests(rows.users, user_rows) else rows


def _settle(rows: Rows) -> RawRows | None:
    """Take the returns off the purchases. Returns all the rows of the pairs that had one, as they were."""
    is_open = of_returned_pairs(rows.arrays["user"], rows.arrays["item"], rows.arrays["value"])
    if not is_open.any():
        return None
    returned = RawRows(rows.users, rows.items, events_of(rows)).where(is_open)
    rows.arrays["value"] = rows.arrays["value"].copy()
    rows.arrays["value"][is_open] = remaining(returned.rows)
    rows.keep(rows.arrays["value"] > 0)
    return returned
