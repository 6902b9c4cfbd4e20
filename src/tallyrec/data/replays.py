"""Keeping an update from counting again what the model has already taken."""

import logging

import numpy as np

from tallyrec.data.batches import Batches, day_numbers
from tallyrec.data.dataset import Dataset, DatasetT, latest_time
from tallyrec.data.events import Events
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.splits import select_events, time_text
from tallyrec.messages import counted, option

logger = logging.getLogger(__name__)

_MIN_SUSPECT_PAIRS = 10  # fewer may well all be true repeats


def digests(data: Dataset) -> Batches:
    """The digests of the data as one batch, before any half-life."""
    return Batches.of(data.users, data.items, data.events or data.pairs)


def not_yet_taken(old: Dataset, new: DatasetT) -> DatasetT | None:
    """``new`` without the timed events that ``old`` is known to hold, or None if that leaves nothing.

    What may be a replay but may also be a true repeat stays, with a warning.
    """
    if _has_new_rows(old, new):  # which the digests cannot tell, since they ignore event columns
        return new
    batch = digests(new)
    is_known = batch.wholes[0] in old.batches.wholes
    if not new.events:
        _warn_of_untimed_replay(old, new, is_known)
        return new
    taken = np.ones(len(new.events), bool) if is_known else _on_taken_days(old, new, new.events, batch)
    if taken.any():
        logger.warning(
            "Skipped %s up to %s that the model has already taken, so that none counts twice. "
            "To count such events again, use %s.",
            counted(int(taken.sum()), "event"),
            time_text(new.events.times[taken].max()),
            option("allow_replay", True),
        )
        if taken.all():
            return None
        new = select_events(new, ~taken)
    _warn_of_earlier_events(old, new)
    return new


def _has_new_rows(old: Dataset, new: Dataset) -> bool:
    """Whether ``old`` keeps distinct rows, and ``new`` has one that is not among them."""
    known = old.untimed_rows
    if known is None or new.rows is None or not known.columns.keys() <= new.rows.columns.keys():
        return False
    users, items = Renumbering.between(new.users, old.users), Renumbering.between(new.items, old.items)
    if not (users.kept.all() and items.kept.all()):
        return True
    return len(known.followed_by(new.rows.moved(users, items)).distinct()) > len(known)


def _on_taken_days(old: Dataset, new: Dataset, events: Events, batch: Batches) -> np.ndarray:
    """Mark the events of the days that ``old`` holds. It no longer holds one whose users were all removed."""
    days = day_numbers(events.times)
    of_known_user = (old.users.indices(new.users.ids) >= 0)[events.users]
    return np.isin(days, np.intersect1d(old.batches.shared_days(batch), days[of_known_user]))


def _warn_of_untimed_replay(old: Dataset, new: Dataset, is_known: bool) -> None:
    min_pairs = _MIN_SUSPECT_PAIRS if old.batches.wholes else 1
    if is_known:
        logger.warning(
            "The model has already taken exactly these rows. Without times a replay looks like a true "
            "repeat, so they now count twice."
        )
    elif new.n_pairs >= min_pairs:
        held = _held_counts(old, new, new.pairs.pair_users(), new.pairs.indices)
        if np.all(held >= new.pairs.values):
            logger.warning(
                "The model already has every one of the new pairs. If it has taken these rows before, "
                "they now count twice."
            )


def _warn_of_earlier_events(old: Dataset, new: Dataset) -> None:
    old_time = latest_time(old)
    if old_time is None or new.events is None:
        return
    n_earlier = int(np.sum(new.events.times < old_time))
    tied = new.events.where(new.events.times == old_time)
    n_tied = np.count_nonzero(_held_counts(old, new, tied.users, tied.items))
    if n_earlier + n_tied:
        logger.warning(
            "%s came %s the latest that the model has seen, at %s. Any that it already has now count twice.",
            counted(int(n_earlier + n_tied), "new event"),
            "no later than" if n_tied else "before",
            time_text(old_time),
        )


def _held_counts(old: Dataset, new: Dataset, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The count in ``old``, or 0, of each pair that is given by its indices in ``new``."""
    users = old.users.indices(new.users.ids)[users]
    items = old.items.indices(new.items.ids)[items]
    known = (users >= 0) & (items >= 0)
    counts = np.zeros(len(users), np.float32)
    if known.any():
        rows, places = np.unique(users[known], return_inverse=True)
        counts[known] = old.pairs.take(rows).to_scipy()[places, items[known]]
    return counts
