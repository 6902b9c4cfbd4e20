"""Known users' stored histories, joined with the events of their present visit."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tallyrec.data.dataset import Dataset, latest_time, own_items
from tallyrec.data.event_rows import EVENT_TYPE
from tallyrec.data.events import Events, check_sums, sum_pairs
from tallyrec.data.id_text import id_text
from tallyrec.data.liking import AS_COUNTS, LikedLog, LikedRows, rated_again
from tallyrec.data.pairs import Pairs
from tallyrec.data.recency import decayed
from tallyrec.data.traffic import DAY
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError
from tallyrec.messages import counted, listed, option
from tallyrec.query.capabilities import HasClock
from tallyrec.query.fitted import Fitted, History
from tallyrec.query.histories import Histories
from tallyrec.query.ids import find
from tallyrec.query.newcomers import Segments
from tallyrec.query.notes import Notes
from tallyrec.query.scorer import UserBatch

_MAX_HALVINGS = 2  # in the time after the model's present, since a visit's date may be wrong


@dataclass(frozen=True, eq=False)
class _Visited(Fitted):
    """A fit whose ``data`` holds only the users of one call. They are scored from their histories there."""

    original: Fitted = field(kw_only=True)
    original_users: np.ndarray = field(kw_only=True)  # each user's index there, or -1
    disliked_pairs: Pairs | None = field(kw_only=True)
    undone_rows: Events | None = field(kw_only=True)

    @cached_property
    def liked(self) -> LikedLog:
        return LikedLog(AS_COUNTS, self.data, self.disliked_pairs)

    def batch(self, users: np.ndarray) -> UserBatch:
        events = self.data.events
        nodes = own_items(self.original.data, self.original_users[users])
        histories = self.data.pairs.take(users)
        undone = self.undone_rows and self.undone_rows.take(users)
        return UserBatch(histories, None, None if events is None else events.take(users), nodes, undone)

    @cached_property
    def cold_start_scores(self) -> np.ndarray:
        return self.original.cold_start_scores

    @cached_property
    def segments(self) -> Segments | None:
        return self.original.segments


def named_users(visit: Histories) -> np.ndarray:
    """The users of a visit, for a call that names none."""
    if visit.is_nameless:
        raise DataError(f"The {option('visit')} has no user column, so name the user whose visit it is.")
    return visit.users


def with_visit(
    fit: Fitted, ids: np.ndarray, indices: np.ndarray, visit: Histories, notes: Notes
) -> tuple[Fitted, np.ndarray]:
    """A fit in which the users ``ids`` have had their ``visit``, and their indices in it.

    ``indices`` are those in ``fit``. In both, -1 marks a user of whom nothing is known.
    """
    if not (visit.n_seen().any() or visit.undone) or len(ids) == 0:
        return fit, indices
    data = fit.liked.data
    users, rows = Vocabulary.encode(data.users.spelled(ids, indices))
    visit_rows = _visit_rows(visit, users, notes)
    if not (visit.n_seen()[visit_rows >= 0].any() or visit.undone):
        return fit, indices
    original_users = np.full(len(users), -1)
    original_users[rows[indices >= 0]] = indices[indices >= 0]
    pairs, events, disliked, undone = followed_by(
        fit,
        fit.history(original_users),
        _visit_events(fit, visit, visit_rows),
        _in_rows(visit.disliked, visit_rows, len(users)),
        visit.undone and _moved(visit.undone, visit_rows),
        has_times=visit.events is not None,
    )
    check_sums(pairs, users.ids, data.items.ids, "With the visit")
    visited = _Visited(
        Dataset(users, data.items, pairs, events=events, item_table=data.item_table),
        fit.scorer,
        fit.settings,
        fit.trace,
        original=fit,
        original_users=original_users,
        disliked_pairs=disliked,
        undone_rows=undone,
        drops_low_ratings=fit.drops_low_ratings,
    )
    has_history = np.append(Histories(users.ids, pairs, events, disliked).n_seen() > 0, False)
    return visited, np.where(has_history[rows], rows, -1).astype(np.int64)  # a blank id has row -1


def followed_by(
    fit: Fitted, stored: History, new: Events, disliked: Pairs | None, undone: Events | None, has_times: bool
) -> History:
    """A fit's ``stored`` histories with more liked events, low ratings and undoings, in the same rows."""
    old_rows, old_values, new_values = stored.pairs.pair_users(), stored.pairs.values, new.values
    half_life, fit_time = fit.settings.half_life, fit.weighted_at
    if half_life is not None and fit_time is not None and has_times:
        clocks = np.full(stored.pairs.n_users, fit_time)  # a user's own latest event, where that is later
        np.maximum.at(clocks, new.users, new.times)
        longest_wait = _MAX_HALVINGS * half_life * DAY
        old_values = decayed(old_values, np.minimum(clocks - fit_time, longest_wait)[old_rows], half_life)
        waits = np.minimum(clocks[new.users] - np.maximum(new.times, fit_time), longest_wait)
        new_values = decayed(new_values, np.maximum(fit_time - new.times, 0) + waits, half_life)
    pairs = sum_pairs(
        np.concatenate([old_rows, new.users]),
        np.concatenate([stored.pairs.indices, new.items]),
        np.concatenate([old_values, new_values]),
        stored.pairs.shape,
    )
    events = None if stored.events is None else stored.events.followed_by(new)
    undone = (
        stored.undone.followed_by(undone) if stored.undone and undone else stored.undone or undone or None
    )
    return History(*rated_again(LikedRows(pairs, events, stored.disliked), disliked), undone)


def _in_rows(pairs: Pairs | None, rows: np.ndarray, n_rows: int) -> Pairs | None:
    """The pairs with each user moved to their one of ``rows``, or left out for -1."""
    if pairs is None:
        return None
    sources = np.full(n_rows, -1)
    sources[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
    return pairs.take_or_empty(sources)


def visit_places(visit: Histories, ids: np.ndarray, notes: Notes) -> np.ndarray:
    """The row of the ``visit`` for each of the ``ids``, or -1."""
    if len(ids) == 1 and visit.is_nameless:
        return np.zeros(1, int)
    users, places = Vocabulary.encode(ids)
    rows = np.full(len(users) + 1, -1)
    if visit.n_seen().any() and len(ids):
        rows[_visit_rows(visit, users, notes)] = np.arange(len(visit.users))
    rows[-1] = -1
    return np.asarray(rows[places])


def _visit_rows(visit: Histories, users: Vocabulary, notes: Notes) -> np.ndarray:
    """The place of each of the visit's users in ``users``, or -1."""
    rows = find(users, visit.users)
    if visit.is_nameless and rows[0] < 0:
        if len(users) != 1:
            raise DataError(
                f"The {option('visit')} has no user column, so it needs one user, not {len(users):,}. "
                "For several users, give a table of users and items."
            )
        rows[0] = 0
    elif (rows < 0).any():
        others = [id_text(id_) for id_ in visit.users[rows < 0]]
        count = counted(len(others), "user")
        notes.notices.append(f"Left out the visits of {count} who got no list: {listed(others, 5)}.")
    return rows


def _visit_events(fit: Fitted, visit: Histories, rows: np.ndarray) -> Events:
    """The visit's events, with their users numbered by ``rows``. Those without times happen now."""
    events = visit.events
    if events is None:
        pairs = visit.pairs
        clock = HasClock.of(fit.scorer)
        now = (latest_time(fit.data) or 0.0) if clock is None else clock.now
        events = Events(pairs.pair_users(), pairs.indices, pairs.values, np.full(pairs.n_pairs, now))
    return _moved(events, rows)


def _moved(events: Events, rows: np.ndarray) -> Events:
    """The events with each user moved to their one of ``rows``, or left out for -1."""
    events = replace(events.with_only([EVENT_TYPE]), users=rows[events.users].astype(np.int32))
    return events.where(events.users >= 0)
