"""A model's training data joined with newer events, so that it is the data of one fit to them all."""

import logging
from dataclasses import replace

import numpy as np

from tallyrec.data.dataset import Dataset, DatasetT, has_times, latest_time, with_only_columns, with_rows
from tallyrec.data.event_rows import BASKET, EVENT_TYPE
from tallyrec.data.event_weights import EventWeights
from tallyrec.data.events import Events, check_sums, current_ratings, sum_pairs
from tallyrec.data.graph import refuse_graph_for
from tallyrec.data.overlaps import ROUNDING, shared_rows
from tallyrec.data.raw_rows import RawRows
from tallyrec.data.recency import no_times, weighted
from tallyrec.data.recent import LONG_AGO, MIN_KEPT, RecentEvents, cutoff
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.replays import changed_ratings, timed_union, untimed_remainder
from tallyrec.data.signed_rows import signed_rows, summed_until, with_signed_rows
from tallyrec.data.splits import select_events
from tallyrec.data.traffic import DAY
from tallyrec.data.values import ValueKind, given_ratings
from tallyrec.errors import DataError
from tallyrec.messages import counted, listed, option, shown

logger = logging.getLogger(__name__)

_MIN_DATED_ROWS = 100  # so many rows without times may always be given the present


def for_model(
    data: DatasetT, half_life: float | None, keep_events: bool, since: float = LONG_AGO
) -> DatasetT:
    """The data as a model holds it: weighted as of its present, with all its events or the recent ones.

    The events up to the time ``since`` may be sums.
    """
    events = data.events
    if events is None or keep_events:
        now = latest_time(data)
        return weighted(replace(data, last_time=now), half_life, now)
    return with_summed_events(with_recent(data, RecentEvents.of(events, data.n_pairs, since)), half_life)


def with_recent(data: DatasetT, recent: RecentEvents) -> DatasetT:
    """The data with these as its newest events, which set its present. Only their guests' baskets stay."""
    if (now := recent.present(data.n_users)) is None:
        return replace(data, last_time=None, recent=None)
    guests = data.guests and data.guests.where(data.guests.rows.times > recent.since)
    return replace(data, last_time=now, recent=recent, guests=guests or None)


def with_summed_events(data: DatasetT, half_life: float | None) -> DatasetT:
    """The data without its events, weighted as of its ``last_time``."""
    events, now = data.events, data.last_time
    assert events is not None
    if data.value_kind is ValueKind.RATING:  # a sum of ratings would be no rating
        rated = current_ratings(events, data.pairs.shape)
        pairs = sum_pairs(rated.users, rated.items, rated.values, data.pairs.shape)
        data = replace(data, pairs=pairs, events=rated)
    data = replace(data, unweighted=None if half_life is None else data.pairs)
    rows = events.without_times()
    if now is not None:  # only the recent events keep their baskets
        rows = rows.without(BASKET)
    return with_rows(weighted(data, half_life, now), rows)


def reweighted(data: DatasetT, half_life: float | None) -> DatasetT:
    """A model's data that has lost some rows, with the present and the weights of a fit to the rest."""
    return _with_model_rows(data, signed_rows(data, half_life), half_life, summed_until(data))


def merged(old: DatasetT, batch: Dataset, half_life: float | None, allow_replay: bool = False) -> DatasetT:
    """A model's data with what is new in a ``batch``. If that changes no count, it has the same ``pairs``."""
    batch = _of_a_kind(old, batch, half_life)
    old = _with_guests_of(old, batch)
    held, offered = signed_rows(old, half_life), _without_removed(old, batch, allow_replay)
    users, items = held.users.joined(offered.users), held.items.joined(offered.items)
    reading = old.reading.joined(batch.reading)
    own = held.among(users, items)
    kept, new = _reweighed(own, old.event_weights, reading.weights), offered.among(users, items)
    since, updates = summed_until(old), old.untimed_updates
    if has_times(batch):
        if not allow_replay:
            kept, new, since = timed_union(kept, new, since, old.value_kind is ValueKind.RATING)
            _report(len(offered) - len(new), old, "Skipped %s that the model already has.")
    elif old.value_kind is ValueKind.RATING:
        new = _dated(changed_ratings(kept, new, (len(users), len(items))), old)
        is_rated = ~np.isnan(given_ratings(new.values))
        is_outdated = np.isin(kept.cells(len(items)), new.where(is_rated).cells(len(items)))
        is_outdated &= kept.times >= new.times.min(initial=np.inf)
        kept = kept.where(~is_outdated) if is_outdated.any() else kept
    else:
        earlier = None if updates is None else updates.among(users, items)
        if not allow_replay:
            new = untimed_remainder(kept, new, earlier)
        updates = _with_batch(RawRows(users, items, new), earlier) if new else updates
        new = _dated(new, old)
    if kept is own and not new:
        return _with_tables_of(replace(old, reading=reading), batch)
    joined = _with_model_rows(old, RawRows(users, items, kept.followed_by(new)), half_life, since)
    joined = replace(joined, source=None, reading=reading, untimed_updates=updates)
    if _has_same_counts(old, joined):
        joined = replace(joined, pairs=old.pairs)
    return _with_tables_of(joined, batch)


def not_held(old: Dataset, batch: DatasetT) -> DatasetT | None:
    """The ``batch`` without the timed events that a model's data is known to hold. None if none is left."""
    if batch.events is None:
        return batch
    held = signed_rows(old).among(batch.users, batch.items)
    is_held = shared_rows(held, batch.events)[1]
    if is_held.all():
        return None
    return select_events(batch, ~is_held) if is_held.any() else batch


def _with_tables_of(old: DatasetT, new: Dataset) -> DatasetT:
    """``old`` with the features of ``new``, and the names that it gives to the old ids."""
    users, items = Renumbering.between(new.users, old.users), Renumbering.between(new.items, old.items)
    return replace(
        old,
        user_table=old.user_table.joined(Renumbering.unchanged(old.users), new.user_table, users),
        item_table=old.item_table.joined(Renumbering.unchanged(old.items), new.item_table, items),
    )


def _with_guests_of(old: DatasetT, batch: Dataset) -> DatasetT:
    """``old`` with the batch's baskets of guests too, less any removed items. Their ids tell the new ones."""
    if batch.guests is None or has_times(old) != has_times(batch):
        return old
    guests = batch.guests
    guests = guests.where(~old.removed.items.refuses(guests.items, guests.rows.items, guests.rows.times))
    guests = guests.union(old.guests) if old.guests else guests
    return old if len(guests) == len(old.guests or ()) else replace(old, guests=guests)


def _of_a_kind(old: Dataset, batch: Dataset, half_life: float | None) -> Dataset:
    """The batch with the event columns of ``old``, or the refusal of one that is of another kind."""
    refuse_graph_for(old, batch)
    kinds = {old.value_kind, batch.value_kind}
    if ValueKind.RATING in kinds and ValueKind.QUANTITY in kinds:
        raise DataError(
            f"The model has a {old.value_kind.value} in each row, and the new data a "
            f"{batch.value_kind.value}. Name the right column with {option('value')}."
        )
    if half_life is not None and old.events is None and not has_times(batch):
        raise no_times()
    lacks_types = batch.reading.columns and EVENT_TYPE not in batch.reading.columns
    if old.event_weights and lacks_types and batch.reading.options.get(EVENT_TYPE) != "none":
        raise DataError(
            "The model weighs each event by its type, and the new data has no column of types.",
            f"Name it with {option('event')}, or count each row as it is with {option('event', 'none')}.",
        )
    for name, column in old.event_columns.items():
        if name not in batch.event_columns:
            raise DataError(
                f"The model has {name}s, from the column {shown(column.source)}, and the new data has "
                f"none. Read it with {option(name)}."
            )
    for name in batch.event_columns.keys() - old.event_columns.keys():
        logger.warning("The model was fitted without %ss, so it ignores the new data's.", name)
    return with_only_columns(batch, old.event_columns)


def _without_removed(old: Dataset, batch: Dataset, allow_replay: bool) -> RawRows:
    """The batch's rows, less those of a removed id from before its removal.

    Where either has no time, the row counts as earlier unless ``allow_replay``.
    """
    raw = signed_rows(batch)
    rows, removed = raw.rows, old.removed
    if not (removed.users or removed.items):
        return raw
    checks = [(removed.users, raw.users, rows.users), (removed.items, raw.items, rows.items)]
    if old.is_graph:
        checks += [(removed.users, raw.items, rows.items), (removed.items, raw.users, rows.users)]
    stays = np.ones(len(rows), bool)
    for record, ids, indices in checks:
        until = record.times_of(ids)[indices]
        is_replayed = allow_replay & ((until == np.inf) | (rows.times == LONG_AGO))
        stays &= ~record.refuses(ids, indices, rows.times) | is_replayed
    _report(int((~stays).sum()), old, "Left out %s of removed users or items.")
    return raw.where(stays) if not stays.all() else raw


def _reweighed(rows: Events, old: EventWeights | None, new: EventWeights | None) -> Events:
    """The rows with the new weights of their event types, as far as their types were kept."""
    if old is None or new is None:
        return rows
    factors = {name: new[name] / weight for name, weight in old.items() if weight and new[name] != weight}
    if not factors:
        return rows
    logger.warning(
        "The weight of %s differs from the model's. It now holds for all events that have kept their type.",
        listed(list(factors)),
    )
    if (types := rows.columns.get(EVENT_TYPE)) is None:
        return rows
    by_type = np.array([factors.get(name, 1) for name in types.vocabulary.texts()])
    values = (rows.values * by_type[types.indices]).astype(np.float32)
    return replace(rows, values=values).where(values != 0)


def _dated(rows: Events, old: Dataset) -> Events:
    """Rows without times, at the present of ``old`` where it needs their times.

    That is so for returns and ratings, and for any row if it keeps all its events. More than a day's worth
    would then pass for a burst of trade, and are refused.
    """
    now = latest_time(old)
    if now is None or not rows:
        return rows
    if old.events is None:
        needs_time = (rows.values < 0) | (old.value_kind is ValueKind.RATING)
        return replace(rows, times=np.where(needs_time, now, rows.times))
    n_allowed = max(_MIN_DATED_ROWS, len(old.events) // len(np.unique(old.events.times // DAY)))
    if len(rows) > n_allowed:
        raise DataError(
            f"The model learns from when events happen, and the new data has {counted(len(rows), 'pair')} "
            f"without times, which is more than a day's worth. Name their column with {option('time')}."
        )
    logger.info("The new data has no times, so it counts as happening at the model's latest time.")
    return replace(rows, times=np.full(len(rows), now))


def _with_batch(batch: RawRows, earlier: Events | None) -> RawRows | None:
    """The newest untimed updates, each with its number as the time of its rows."""
    number = earlier.times.max() + 1 if earlier else 0.0
    rows = replace(batch.rows, times=np.full(len(batch), number), columns={})
    rows = earlier.followed_by(rows) if earlier else rows
    return replace(batch, rows=rows).where(rows.times > cutoff([rows.times], MIN_KEPT)) or None


def _with_model_rows(old: DatasetT, raw: RawRows, half_life: float | None, since: float) -> DatasetT:
    """A model's data with other signed rows."""
    data = with_signed_rows(old, raw)
    if data.n_pairs == 0:
        raise DataError("The returns cancel every event that the model has, so there is nothing left to fit.")
    assert data.events is not None
    events = data.events.compacted()
    check_sums(data.pairs, data.users.ids, data.items.ids, "With the new events")
    return for_model(replace(data, events=events), half_life, old.events is not None, since)


def _has_same_counts(old: Dataset, new: Dataset) -> bool:
    """Whether a fit to the one is a fit to the other."""
    if old.rows is not None and (new.rows is None or len(old.rows) != len(new.rows) or old.events):
        return False
    return (
        (old.users, old.items) == (new.users, new.items)
        and np.array_equal(old.pairs.indptr, new.pairs.indptr)
        and np.array_equal(old.pairs.indices, new.pairs.indices)
        and np.allclose(old.pairs.values, new.pairs.values, rtol=ROUNDING, atol=0)
    )


def _report(n_rows: int, old: Dataset, notice: str) -> None:
    """Give a notice about some rows, if there are any. A graph has two for each event."""
    if n_rows:
        logger.info(notice, counted(n_rows // (2 if old.is_graph else 1), "event"))
