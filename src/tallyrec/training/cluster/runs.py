"""A scan's rows on the workers: regrouped into runs of users, and summed there as one machine sums them."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallyrec.data.dataset import Dataset, with_ids, with_only_columns, with_rows
from tallyrec.data.event_rows import EventRows
from tallyrec.data.events import Events, check_sums, occurring
from tallyrec.data.merging import for_model, with_summed_events
from tallyrec.data.overlaps import repeated_rows
from tallyrec.data.recent import cutoff, newest_times
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.returns import settled
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.io.roles import ID_ROLES
from tallyrec.io.rows import Rows, without_unused
from tallyrec.io.summing import events_of, guest_rows, joined_tables, pairs_of
from tallyrec.training.blocks import first_user, index_ids, pairs_block
from tallyrec.training.cluster.transfers import Parcel
from tallyrec.training.cluster.workers import Opaque


class Numbering(NamedTuple):
    """What a worker needs to turn a partition's rows into those of the whole log."""

    users: Vocabulary
    items: Vocabulary
    edges: list[int]  # the first user of each run, and then their number
    files: list[int]  # the file that each partition is of


class Run(NamedTuple):
    """The rows of a run of users, by their indices in the `Numbering`."""

    block: Dataset
    returned: Events  # every row of each pair that has a return
    n_repeated: int  # rows that another file has too
    n_events: int


class Counts(NamedTuple):
    """What the client learns of a `Run`."""

    has_user: np.ndarray  # marks the run's users that have a pair
    has_item: np.ndarray
    n_pairs: int
    n_repeated: int
    n_events: int
    no_rows: EventRows | None  # but their columns


class FinalIds(NamedTuple):
    """The fit's index for each id of the `Numbering`. It is -1 if the id's events have all been returned."""

    users: np.ndarray
    items: np.ndarray
    n_items: int
    columns: Collection[str]  # that the fit takes


def pieces(rows: Rows, sent: Opaque[Numbering]) -> Opaque[list[Rows]]:
    """A partition's rows for each run. Users and items have their indices in the whole log, and no ids."""
    numbering = sent.content
    arrays = dict(rows.arrays)
    for role, ids in (("user", numbering.users), ("item", numbering.items)):
        arrays[role] = ids.indices(rows.ids[role].ids).astype(np.int32)[arrays[role]]
    runs = np.searchsorted(numbering.edges, arrays["user"], side="right") - 1

    def of_run(number: int) -> Rows:
        places = np.flatnonzero(runs == number)
        piece = Rows(rows.source, arrays={role: array[places] for role, array in arrays.items()})
        for role in [role for role in rows.ids if role not in ID_ROLES]:
            piece.ids[role], piece.arrays[role] = without_unused(rows.ids[role], piece.arrays[role])
        return piece

    return Opaque([of_run(number) for number in range(len(numbering.edges) - 1)])


def piece(all_pieces: Opaque[list[Rows]], number: int) -> Rows:
    return all_pieces.content[number]


def summed(sent: Opaque[Numbering], number: int, *own_pieces: Rows) -> Opaque[Run]:
    """A run, from its piece of each partition."""
    numbering = sent.content
    first, stop = numbering.edges[number : number + 2]
    sizes = [len(each.arrays["user"]) for each in own_pieces]
    table = joined_tables(list(map(_copied, own_pieces)))
    rows, is_timed = events_of(table), "time" in table.arrays
    if is_timed and numbering.files[-1] > 0:
        rows = rows.where(~repeated_rows(rows, np.bincount(numbering.files, sizes).astype(int).tolist()))
    events, is_returned = settled(rows)
    events = replace(events, users=events.users - np.int32(first)).compacted()
    pairs = pairs_of(events, (stop - first, len(numbering.items)), table.source, is_timed)
    check_sums(pairs, numbering.users.ids[first:stop], numbering.items.ids, table.source.origin)
    block = with_rows(pairs_block(pairs, first), events if is_timed else events.without_times())
    return Opaque(Run(block, rows.where(is_returned).compacted(), sum(sizes) - len(rows), len(events)))


def counts(held: Opaque[Run]) -> Counts:
    run = held.content
    pairs, rows = run.block.pairs, run.block.rows
    has_item = occurring(pairs.indices, pairs.n_items)
    no_rows = rows and rows.where(np.empty(0, int)).compacted()
    return Counts(pairs.user_degrees() > 0, has_item, pairs.n_pairs, run.n_repeated, run.n_events, no_rows)


def returned(held: Opaque[Run]) -> Parcel:
    return Parcel(held.content.returned)


def guests_of(rows: Rows) -> Opaque[list[Rows]]:
    return Opaque(rows.guests)


def joint_guests(*tables: Opaque[list[Rows]]) -> Parcel:
    """The rows of all partitions' guests."""
    return Parcel(guest_rows([_copied(rows) for table in tables for rows in table.content]))


def renumbered(held: Opaque[Run], sent: Opaque[FinalIds]) -> Opaque[Dataset]:
    """The run as a block of the fit's data."""
    block, ids = held.content.block, sent.content
    places = ids.users[block.users.ids]
    kept = places[places >= 0]
    users = Renumbering(block.users, index_ids(kept[0], kept[-1] + 1), np.maximum(places - kept[0], -1))
    items = Renumbering(block.items, index_ids(0, ids.n_items), ids.items)
    return Opaque(with_ids(with_only_columns(block, ids.columns), users, items))


def own_newest_times(block: Opaque[Dataset], n_kept: int) -> np.ndarray:
    """All that `joint_cutoff` needs of one block."""
    assert block.content.events is not None
    return newest_times([block.content.events.times], n_kept + 1)


def joint_cutoff(n_kept: int, *times: np.ndarray) -> float:
    return cutoff(times, n_kept)


def events_after(block: Opaque[Dataset], since: float) -> Parcel:
    """The block's events after a time, by the indices in the whole log."""
    assert block.content.events is not None
    events = block.content.events.where(block.content.events.times > since).compacted()
    return Parcel(replace(events, users=events.users + np.int32(first_user(block.content))))


def prepared(
    block: Opaque[Dataset], outline: Opaque[Dataset], half_life: float | None, keep_events: bool
) -> Opaque[Dataset]:
    """The block in its ``outline``, as `merging.for_model` leaves it."""
    own = block.content
    data = replace(outline.content, pairs=own.pairs, events=own.events, untimed_rows=own.untimed_rows)
    if data.events is None or keep_events:
        return Opaque(for_model(data, half_life, keep_events))
    return Opaque(with_summed_events(data, half_life))


def _copied(rows: Rows) -> Rows:
    """A table that may give up its arrays, and leaves the original whole in case the task is run again."""
    return replace(rows, ids=dict(rows.ids), arrays=dict(rows.arrays))
