"""A data set taken apart into rows, with returns as negative ones, and put together again.

What a data set holds only as a sum becomes one *summed* row for the pair. Its time is no later than
`summed_until`, and under a half-life it is the time at which the row has the sum's weight.
"""

from dataclasses import replace

import numpy as np

from tallyrec.data.dataset import Dataset, DatasetT, has_times, with_rows
from tallyrec.data.event_rows import EventRows
from tallyrec.data.events import Events, occurring, places_in, sum_pairs
from tallyrec.data.overlaps import ROUNDING
from tallyrec.data.raw_rows import RawRows
from tallyrec.data.recency import age_at_weight, decayed
from tallyrec.data.recent import LONG_AGO
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.returns import settled
from tallyrec.data.values import ValueKind


def summed_until(data: Dataset) -> float:
    """The time up to which the data may hold events only as sums."""
    if data.recent is not None:
        return data.recent.since
    return LONG_AGO if data.events is not None or data.last_time is None else data.last_time


def signed_rows(data: Dataset, half_life: float | None = None) -> RawRows:
    """All the data's rows and ids, before any ``half_life`` that its pairs have had."""
    rows = data.events
    if rows is None:
        rows = _summed_rows(data, half_life)
        if data.recent is not None:
            rows = rows.followed_by(data.recent.events) if rows else data.recent.events
    standing = RawRows(data.users, data.items, rows)
    if data.returned is None:
        return standing
    users, items = data.users.joined(data.returned.users), data.items.joined(data.returned.items)
    rows, undone = standing.among(users, items), data.returned.among(users, items)
    if not has_times(data):
        undone = replace(undone, times=np.full(len(undone), LONG_AGO))
    returned_pairs = sum_pairs(undone.users, undone.items, np.ones(len(undone)), (len(users), len(items)))
    others = rows.where(~np.isin(rows.cells(len(items)), returned_pairs.cells(len(items))))
    return RawRows(users, items, others.followed_by(undone) if others else undone)


def with_signed_rows(data: DatasetT, raw: RawRows) -> DatasetT:
    """The data with the events that stand among these rows, in place of its own. They may be untimed.

    An id whose rows have all been returned goes. One that has no row at all stays.
    """
    events, is_returned = settled(raw.rows)

    def keeping(side: str) -> Renumbering:
        ids = getattr(raw, side)
        has_rows, has_events = (occurring(getattr(each, side), len(ids)) for each in (raw.rows, events))
        stays = has_events | ~has_rows
        return Renumbering.unchanged(ids) if stays.all() else Renumbering.keeping(ids, stays)

    users, items = keeping("users"), keeping("items")
    events = events.moved(users, items)
    result = replace(
        data,
        users=users.new,
        items=items.new,
        pairs=sum_pairs(events.users, events.items, events.values, (len(users.new), len(items.new))),
        user_table=data.user_table.moved(Renumbering.between(data.users, users.new)),
        item_table=data.item_table.moved(Renumbering.between(data.items, items.new)),
        returned=raw.where(is_returned) if is_returned.any() else None,
        recent=None,
        unweighted=None,
        last_time=None,
    )
    return with_rows(result, events)


def _summed_rows(data: Dataset, half_life: float | None) -> Events:
    """What the pairs hold besides the recent events. With event columns, a pair's rows share it equally."""
    pairs = data.pairs
    if data.unweighted is not None:
        counts = data.unweighted.values
    else:  # where the counts before a half-life were not kept, each was at least 1
        counts = pairs.values if half_life is None else np.maximum(pairs.values, 1)
    weights = pairs.values
    if data.recent is not None:
        recent = data.recent.events
        recent = recent.where(np.argsort(recent.cells(pairs.n_items)))  # which makes the search far quicker
        recent_places = places_in(pairs, recent)
        left = counts - np.bincount(recent_places, recent.values, pairs.n_pairs)
        counts = np.where(left > ROUNDING * counts, left, 0).astype(np.float32)
        if half_life is not None and data.last_time is not None:
            recent_weights = decayed(recent.values, data.last_time - recent.times, half_life)
            weights = weights - np.bincount(recent_places, recent_weights, pairs.n_pairs)
    places: np.ndarray | slice
    if data.untimed_rows is None:
        rows, places = EventRows(pairs.pair_users(), pairs.indices), slice(None)
        values = counts
    else:
        rows, places = data.untimed_rows, places_in(pairs, data.untimed_rows)
        n_shares = 1 if data.value_kind is ValueKind.RATING else np.bincount(places)
        values = (counts / n_shares)[places].astype(np.float32)
    times = np.full(len(rows), LONG_AGO)
    if half_life is not None and data.last_time is not None:
        shares = np.divide(weights, counts, out=np.ones(pairs.n_pairs), where=counts > 0)
        times = np.minimum(data.last_time - age_at_weight(shares, half_life), summed_until(data))[places]
    summed = Events(rows.users, rows.items, values, times, columns=rows.columns)
    return summed if values.all() else summed.where(values > 0)
