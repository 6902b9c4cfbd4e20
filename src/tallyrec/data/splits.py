"""Subsets of one data set: its training and test sets, or some of its users or events."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tallyrec.data.dataset import Dataset, DatasetT, n_edges, with_ids, with_rows
from tallyrec.data.event_rows import EventRows
from tallyrec.data.events import Events, occurring, places_in, sum_pairs
from tallyrec.data.graph import both_ways
from tallyrec.data.pairs import Pairs
from tallyrec.data.removed import RemovedIds
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.side_table import SideTable
from tallyrec.data.signed_rows import signed_rows, with_signed_rows
from tallyrec.data.vocabulary import RawIds, Vocabulary
from tallyrec.errors import DataError
from tallyrec.messages import counted, option


def split_at_random(data: DatasetT, share: float, seed: int) -> tuple[DatasetT, DatasetT]:
    """Hold out a share of the pairs, each with all of its events. A graph's edge goes as one."""
    if data.is_graph:
        return split_pairs(data, both_ways(data.pairs, _draw(n_edges(data), share, seed, "edge")))
    return split_pairs(data, _draw(data.n_pairs, share, seed, "pair"))


def split_by_user(data: DatasetT, share: float, seed: int) -> tuple[DatasetT, DatasetT]:
    """Hold out a share of the users, each with all of their pairs."""
    degrees = data.pairs.user_degrees()
    degrees = degrees[degrees > 0]
    held_users = _draw(len(degrees), share, seed, "user")
    held = np.repeat(held_users, degrees)
    if data.is_graph:
        held |= occurring(data.pairs.pair_users()[held], data.n_users)[data.pairs.indices]
        if held.all():
            raise DataError(f"Every edge has a held-out node. Hold out fewer with {option('test')}.")
    return split_pairs(data, held)


def split_by_item(data: DatasetT, share: float, seed: int) -> tuple[DatasetT, DatasetT]:
    """Hold out a share of the items, each with all of its pairs."""
    if data.is_graph:
        raise DataError(f"A graph's items are its users. Hold out whole nodes with {option('by', 'user')}.")
    items = np.flatnonzero(data.pairs.item_degrees())
    held_items = occurring(items[_draw(len(items), share, seed, "item")], data.n_items)
    return split_pairs(data, held_items[data.pairs.indices])


def split_by_time(data: DatasetT, cut: float, end: float, repeats: bool) -> tuple[DatasetT, DatasetT]:
    """The events up to ``cut`` and those in (cut, end], less those of earlier pairs unless ``repeats``."""
    events = timed_events(data)
    early = events.times <= cut
    held = ~early & (events.times <= end)
    if not early.any() or not held.any():
        raise DataError(
            f"No event lies {'in the window after' if early.any() else 'at or before'} the cut, "
            f"{time_text(cut)}. The log runs from {time_text(events.times.min())} to "
            f"{time_text(events.times.max())}. Move the cut with {option('at')} or {option('horizon')}."
        )
    if not repeats:
        places = places_in(data.pairs, events)
        held &= ~occurring(places[early], data.n_pairs)[places]
    if not held.any():
        raise DataError(
            f"Every pair after the cut was already seen before it, which leaves nothing to test. Hold out "
            f"more with {option('test')} or {option('horizon')}, or keep them with {option('repeats', True)}."
        )
    return as_of(data, cut), select_events(data, held)


def as_of(data: DatasetT, cut: float) -> DatasetT:
    """The log as it stood at the time ``cut``: without later events or returns, or later items' features."""
    if data.returned is None:
        past = select_events(data, timed_events(data).times <= cut)
    else:
        raw = signed_rows(data)
        past = with_signed_rows(replace(data, source=None), raw.where(raw.rows.times <= cut))
    past = replace(past, guests=data.guests and data.guests.until(cut))
    features = past.item_table.features
    if features is None:
        return past
    later_items = features.vocabulary.take(past.items.indices(features.vocabulary.ids) < 0)
    return replace(past, item_table=_table_without(past.item_table, past.items, later_items))


def cut_for_share(events: Events, share: float) -> float:
    """The time after which that share of the events lies, as nearly as their distinct times allow."""
    instants, counts = np.unique(events.times, return_counts=True)
    if len(instants) < 2:
        raise DataError("Every event has the same time, so the data cannot be split by time.")
    return float(instants[np.abs(np.cumsum(counts[:-1]) - (1 - share) * len(events)).argmin()])


def timed_events(data: Dataset) -> Events:
    """The events, or the refusal to split data without times."""
    if not data.events:
        raise DataError(
            f"A split by time needs times, and the data has none. Name their column with {option('time')}."
        )
    return data.events


def time_text(seconds: float) -> str:
    """A time for a message, in UTC. Midnight is shown as its date alone."""
    return str(np.datetime64(int(seconds), "s")).replace("T", " ").removesuffix(" 00:00:00")


def select_events(data: DatasetT, keep: np.ndarray) -> DatasetT:
    """The events marked in ``keep``, with only their own users and items."""
    assert data.events is not None
    events = data.events.where(keep)
    return _compacted(data, sum_pairs(events.users, events.items, events.values, data.pairs.shape), events)


def holds(data: Dataset, side: str, ids: RawIds) -> np.ndarray:
    """Mark the ids of a "user" or an "item" that the data has anywhere, if only in a return or a table."""
    sides = ("user", "item") if data.is_graph else (side,)
    tables = [getattr(data, f"{each}_table").features for each in sides]
    vocabularies = [table.vocabulary for table in tables if table is not None]
    vocabularies += [getattr(owner, f"{side}s") for owner in (data, data.returned) if owner is not None]
    if side == "item" and data.guests is not None:
        vocabularies.append(data.guests.items)
    return np.asarray(np.any([vocabulary.indices(ids) >= 0 for vocabulary in vocabularies], axis=0))


def without_ids(data: DatasetT, users: Vocabulary, items: Vocabulary) -> DatasetT | None:
    """The data without these users and items, or anything that only they brought. None if no pair stays.

    An id that is left without pairs goes too, with its name. Only the given ids lose their rows of features.
    Unless a user or an item of the data goes, the result has the same ``pairs`` object.
    """
    if data.is_graph:
        users = items = users.union(items)
    data = replace(
        data,
        user_table=_table_without(data.user_table, data.users, users),
        item_table=_table_without(data.item_table, data.items, items),
        returned=data.returned and data.returned.without(users, items),
        guests=data.guests and data.guests.without(Vocabulary.of([]), items),
        untimed_updates=data.untimed_updates and data.untimed_updates.without(users, items),
    )
    is_gone_user, is_gone_item = users.indices(data.users.ids) >= 0, items.indices(data.items.ids) >= 0
    if not (is_gone_user.any() or is_gone_item.any()):
        return data
    pairs = data.pairs
    left = pairs.where(~(np.repeat(is_gone_user, pairs.user_degrees()) | is_gone_item[pairs.indices]))
    if left.n_pairs == 0:
        return None
    is_gone_user |= (left.user_degrees() == 0) & (pairs.user_degrees() > 0)
    is_gone_item |= (left.item_degrees() == 0) & (pairs.item_degrees() > 0)
    data = replace(data, source=None, last_time=None if data.events else data.last_time)
    data = with_ids(
        data, Renumbering.keeping(data.users, ~is_gone_user), Renumbering.keeping(data.items, ~is_gone_item)
    )
    recent = data.recent and replace(data.recent, events=data.recent.events.compacted())
    return with_rows(replace(data, recent=recent), data.rows and data.rows.compacted())


def without_removed_features(data: DatasetT) -> DatasetT:
    """The data without the features of removed ids, unless later events have brought them back."""
    removed = data.removed
    of_items = (removed.items, removed.users) if data.is_graph else (removed.items,)
    users = _without_removed(data.user_table, data.users, of_items if data.is_graph else (removed.users,))
    items = _without_removed(data.item_table, data.items, of_items)
    if users is data.user_table and items is data.item_table:
        return data
    return replace(data, user_table=users, item_table=items)


def _without_removed(table: SideTable, own_ids: Vocabulary, records: Sequence[RemovedIds]) -> SideTable:
    if table.features is None:
        return table
    ids = table.features.vocabulary
    is_removed = np.any([record.times_of(ids) > -np.inf for record in records], axis=0)
    return _table_without(table, own_ids, ids.take(is_removed & (own_ids.indices(ids.ids) < 0)))


def _table_without(table: SideTable, own_ids: Vocabulary, ids: Vocabulary) -> SideTable:
    """The table of ``own_ids``, without the features of ``ids``."""
    if table.features is None or (stays := ids.indices(table.features.vocabulary.ids) < 0).all():
        return table
    features = table.features.where(stays)
    return replace(table, features=features, feature_rows=features.vocabulary.indices(own_ids.ids))


def _draw(size: int, share: float, seed: int, noun: str) -> np.ndarray:
    """A mask of that share of ``size`` places, leaving at least one on each side."""
    if size < 2:
        raise DataError(f"The data has {counted(size, noun)}, and a split needs at least 2.")
    held = np.zeros(size, bool)
    held[: min(max(round(share * size), 1), size - 1)] = True
    np.random.default_rng(seed).shuffle(held)
    return held


def split_pairs(data: DatasetT, held: np.ndarray) -> tuple[DatasetT, DatasetT]:
    """The logs of the other pairs, and of those marked in ``held``."""
    train_rows = test_rows = None
    if data.rows is not None:
        held_rows = held[places_in(data.pairs, data.rows)]
        train_rows, test_rows = data.rows.where(~held_rows), data.rows.where(held_rows)
    train = _compacted(data, data.pairs.where(~held), train_rows)
    test = _compacted(data, data.pairs.where(held), test_rows)
    return train, test


def _compacted(data: DatasetT, pairs: Pairs, rows: EventRows | None) -> DatasetT:
    """Some of the data's pairs and their rows as a log of its own, without the ids that it does not use."""
    log = replace(
        data,
        pairs=pairs,
        source=None,
        last_time=None,
        returned=None,
        guests=None,
        untimed_updates=None,
        recent=None,
        unweighted=None,
    )
    users = Renumbering.keeping(data.users, pairs.user_degrees() > 0)
    items = Renumbering.keeping(data.items, occurring(pairs.indices, pairs.n_items))
    return with_ids(with_rows(log, None if rows is None else rows.compacted()), users, items)
