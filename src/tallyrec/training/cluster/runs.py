"""A scan's rows on the workers: regrouped into runs of users, and summed there as one machine sums them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from tallyrec.data.event_rows import EVENT_TYPE, EventColumn
from tallyrec.data.events import Events, check_sums, current_ratings, occurring, sum_pairs
from tallyrec.data.overlaps import repeated_rows
from tallyrec.data.pairs import Pairs
from tallyrec.data.recency import decayed
from tallyrec.data.recent import cutoff, newest_times
from tallyrec.data.returns import settled
from tallyrec.data.values import ValueKind
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.io.rows import Rows
from tallyrec.training.cluster.transfers import Parcel
from tallyrec.training.cluster.worker_state import Block
from tallyrec.training.cluster.workers import Opaque


class Numbering(NamedTuple):
    """What a worker needs to turn a partition's rows into those of the whole log."""

    users: Vocabulary
    items: Vocabulary
    types: EventColumn | None  # without rows
    edges: list[int]  # the first user of each run, and then their number
    is_timed: bool
    n_files: int
    value_kind: ValueKind

    def columns(self) -> dict[str, np.dtype]:
        """The columns that are shuffled, which are no more than this log needs."""
        columns = {"run": "int16", "user": "int32", "item": "int32", "value": "float32"}
        if self.is_timed:
            columns["time"] = "float64"
        if self.is_timed and self.n_files > 1:
            columns["file"] = np.min_scalar_type(self.n_files).name
        if self.types is not None:
            columns[EVENT_TYPE] = np.min_scalar_type(len(self.types.vocabulary)).name
        return {name: np.dtype(dtype) for name, dtype in columns.items()}


class Run(NamedTuple):
    """The rows of a run of users, by their indices in the `Numbering`."""

    pairs: Pairs  # with a row for each user of the run
    first_user: int
    events: Events | None  # that stand, if they have times
    counting: Events | None  # those that the pairs are the sums of: all but outdated ratings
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


class FinalIds(NamedTuple):
    """The fit's index for each id of the `Numbering`. It is -1 if the id's events have all been returned."""

    users: np.ndarray
    items: np.ndarray
    n_items: int


def numbered(rows: Rows, sent: Opaque[Numbering], file: int) -> pd.DataFrame:
    """A partition's rows by their indices in the whole log, each with the run that it belongs to."""
    numbering = sent.content
    ids = {"user": numbering.users, "item": numbering.items}
    if numbering.types is not None:
        ids[EVENT_TYPE] = numbering.types.vocabulary
    arrays = dict(rows.arrays)
    for role, vocabulary in ids.items():
        arrays[role] = vocabulary.indices(rows.ids[role].ids).astype(np.int32)[arrays[role]]
    arrays["run"] = np.searchsorted(numbering.edges, arrays["user"], side="right") - 1
    arrays["file"] = np.broadcast_to(file, len(arrays["user"]))
    return pd.DataFrame({name: arrays[name].astype(dtype) for name, dtype in numbering.columns().items()})


def summed(frame: pd.DataFrame, sent: Opaque[Numbering], origin: str, first: int, stop: int) -> Opaque[Run]:
    """The run of the users from ``first`` to ``stop``, whose rows the shuffle has brought together."""
    numbering = sent.content
    users, items, values = (frame[name].to_numpy() for name in ("user", "item", "value"))
    times = frame["time"].to_numpy() if numbering.is_timed else np.broadcast_to(0.0, len(frame))
    rows = Events(users, items, values, times)
    if numbering.types is not None:
        types = replace(numbering.types, indices=frame[EVENT_TYPE].to_numpy(np.int32))
        rows = replace(rows, columns={EVENT_TYPE: types})
    if "file" in frame:
        files = frame["file"].to_numpy()
        rows = rows.where(np.argsort(files, kind="stable"))
        rows = rows.where(~repeated_rows(rows, np.bincount(files).tolist()))
    events, is_returned = settled(rows)
    counting = events
    if numbering.value_kind is ValueKind.RATING:
        counting = current_ratings(events, (stop, len(numbering.items)))
    shape = stop - first, len(numbering.items)
    pairs = sum_pairs(counting.users - first, counting.items, counting.values, shape)
    check_sums(pairs, numbering.users.ids[first:stop], numbering.items.ids, origin)
    run = Run(pairs, first, events, counting, rows.where(is_returned), len(frame) - len(rows), len(events))
    return Opaque(run if numbering.is_timed else run._replace(events=None, counting=None))


def counts(held: Opaque[Run]) -> Counts:
    run = held.content
    has_item = occurring(run.pairs.indices, run.pairs.n_items)
    return Counts(run.pairs.user_degrees() > 0, has_item, run.pairs.n_pairs, run.n_repeated, run.n_events)


def returned(held: Opaque[Run]) -> Parcel:
    return Parcel(held.content.returned)


def own_newest_times(held: Opaque[Run], n_kept: int) -> np.ndarray:
    """All that `joint_cutoff` needs of one run."""
    assert held.content.events is not None
    return newest_times([held.content.events.times], n_kept + 1)


def joint_cutoff(n_kept: int, *times: np.ndarray) -> float:
    return cutoff(times, n_kept)


def events_after(held: Opaque[Run], sent: Opaque[FinalIds], since: float) -> Parcel:
    """The run's events after a time, by the fit's indices."""
    assert held.content.events is not None
    events = held.content.events.where(held.content.events.times > since)
    return Parcel(
        replace(events, users=sent.content.users[events.users], items=sent.content.items[events.items])
    )


def unweighted_values(held: Opaque[Run]) -> Parcel:
    return Parcel(held.content.pairs.values)


def block(
    held: Opaque[Run], sent: Opaque[FinalIds], half_life: float | None, now: float | None
) -> Opaque[Block]:
    """The run's pairs by the fit's indices, which are in the same order, and weighted by any half-life."""
    run, ids = held.content, sent.content
    pairs, events = run.pairs, run.counting
    if half_life is not None and events is not None and now is not None:
        values = decayed(events.values, now - events.times, half_life)
        pairs = sum_pairs(events.users - run.first_user, events.items, values, pairs.shape)
    users = ids.users[run.first_user : run.first_user + pairs.n_users]
    indptr = np.append(0, pairs.indptr[1:][users >= 0])
    return Opaque(
        Block(Pairs(indptr, ids.items[pairs.indices], pairs.values, ids.n_items), int(users[users >= 0][0]))
    )
