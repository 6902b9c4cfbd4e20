"""A model's training data joined with newer events."""

import logging
from dataclasses import replace

import numpy as np

from tallyrec.data.dataset import Dataset, DatasetT, latest_time, with_only_columns, with_rows
from tallyrec.data.event_rows import EventRows
from tallyrec.data.event_weights import joined_weights
from tallyrec.data.events import Events, check_sums, places_in, sum_pairs
from tallyrec.data.graph import refuse_graph_for
from tallyrec.data.pairs import Pairs
from tallyrec.data.recency import aged, events_by_day, unweighted_values, warn_of_leap, weighted
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.replays import digests, not_yet_taken
from tallyrec.errors import DataError
from tallyrec.messages import option, shown

logger = logging.getLogger(__name__)


def new_events(old: Dataset, batch: DatasetT, allow_replay: bool) -> DatasetT | None:
    """What an update of ``old`` takes from ``batch``, or None if it has taken every event already."""
    for name in batch.event_columns.keys() - old.event_columns.keys():
        logger.warning("The model was fitted without %ss, so it ignores the new data's.", name)
    refuse_graph_for(old, batch)
    return batch if allow_replay else not_yet_taken(old, batch)


def merged(old: DatasetT, new: Dataset, half_life: float | None) -> DatasetT:
    """The counts of both, weighted as of the latest event in either. ``old`` is weighted already.

    The result has times and event columns only where ``old`` has them.
    """
    batches = old.batches.followed_by(digests(new))
    old_time = latest_time(old)
    if old.events is not None and old_time is not None and new.events is None:
        new = _happening_at(with_only_columns(new, old.event_columns), old_time)
    now = max((time for time in (old_time, latest_time(new)) if time is not None), default=None)
    new_counts = new.pairs.values
    new = weighted(new, half_life, now)
    old_values = old.pairs.values
    if half_life is not None and new.events and now is not None and old_time is not None:
        warn_of_leap(events_by_day(new.events.times), half_life, old_time)
        old_values = aged(old, now - old_time, half_life)

    users, items = old.users.joined(new.users), old.items.joined(new.items)
    old_users, new_users = Renumbering.between(old.users, users), Renumbering.between(new.users, users)
    old_items, new_items = Renumbering.between(old.items, items), Renumbering.between(new.items, items)

    def summed(old_values: np.ndarray, new_values: np.ndarray) -> Pairs:
        return sum_pairs(
            np.concatenate([old_users.of(old.pairs.pair_users()), new_users.of(new.pairs.pair_users())]),
            np.concatenate([old_items.of(old.pairs.indices), new_items.of(new.pairs.indices)]),
            np.concatenate([old_values, new_values]),
            (len(users), len(items)),
        )

    pairs = summed(old_values, new.pairs.values)
    check_sums(pairs, users.ids, items.ids, "With the new events")
    _refuse_missing_columns(old, new)
    rows = None
    if old.rows is not None and new.rows is not None:
        rows = old.rows.moved(old_users, old_items).followed_by(new.rows.moved(new_users, new_items))
    joined = replace(
        old,
        users=users,
        items=items,
        pairs=pairs,
        user_table=old.user_table.joined(old_users, new.user_table, new_users),
        item_table=old.item_table.joined(old_items, new.item_table, new_items),
        source=None,
        last_time=now,
        event_weights=joined_weights(old.event_weights, new.event_weights),
        batches=batches,
        unweighted=None,
    )
    joined = with_rows(joined, rows)
    if half_life is None or joined.events is not None:
        return weighted(joined, half_life, now)  # exactly, from each event's own age
    return replace(joined, unweighted=summed(unweighted_values(old), new_counts))


def with_tables_of(old: DatasetT, new: Dataset) -> DatasetT:
    """``old`` with nothing of ``new`` but its features, and the names that it gives to the old ids."""
    users, items = Renumbering.between(new.users, old.users), Renumbering.between(new.items, old.items)
    return replace(
        old,
        user_table=old.user_table.joined(Renumbering.unchanged(old.users), new.user_table, users),
        item_table=old.item_table.joined(Renumbering.unchanged(old.items), new.item_table, items),
    )


def _happening_at(new: Dataset, time: float) -> Dataset:
    """Data without times, with events at ``time``. The rows of a pair share its count equally."""
    logger.warning("The new data has no times, so it counts as happening at the model's latest time.")
    pairs = new.pairs
    rows = new.untimed_rows or EventRows(pairs.pair_users(), pairs.indices)
    places = places_in(pairs, rows)
    values = (pairs.values / np.bincount(places))[places].astype(np.float32)
    events = Events(rows.users, rows.items, values, np.full(len(rows), time), columns=rows.columns)
    return with_rows(replace(new, last_time=time), events)


def _refuse_missing_columns(old: Dataset, new: Dataset) -> None:
    for name, column in old.event_columns.items():
        if name not in new.event_columns:
            raise DataError(
                f"The model has {name}s, from the column {shown(column.source)}, and the new data has "
                f"none. Read it with {option(name)}."
            )
