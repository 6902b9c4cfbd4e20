"""What became of the lists that a store has recorded."""

import json
import os
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import sqlalchemy as sql

from tallyrec.data.actions import UNTYPED, meaning_of
from tallyrec.data.goals import Goal
from tallyrec.data.questions import N_WANTED
from tallyrec.data.table import Table
from tallyrec.data.traffic import DAY, MINUTE
from tallyrec.data.vocabulary import text_array
from tallyrec.errors import DataError
from tallyrec.io.databases.address import Address
from tallyrec.live import schema
from tallyrec.live.experiment import Experiment, measured, settle
from tallyrec.live.recording import NEXT, RECOMMEND
from tallyrec.live.store import IN_LENGTH, KEPT_DAYS, Head, Listed, Store, default_store
from tallyrec.messages import counted
from tallyrec.numerics.threads import spans
from tallyrec.settings import whole

_N_SAMPLED = 4000  # lists, over all the days and kinds
_MIN_SAMPLED = 100  # of each day and kind
_N_TRAFFIC_BINS = 30
_N_TRAFFIC_SAMPLES = 900


class Facts(NamedTuple):
    """What a service tells its store about the models, so that a monitor needs none."""

    n_items: int = 0
    goal: Sequence[str] = ()
    low_value: float = 0  # above which an event is a hit
    arms: Sequence[str] = ()

    @classmethod
    def of(cls, head: Head) -> Self:
        return cls(**json.loads(head.facts))

    def is_hit(self, store: Store, with_goal: bool) -> sql.ColumnElement[bool]:
        """The condition for an event that counts: it undoes nothing, and is no low rating."""
        events = schema.events.c
        with store.reading() as connection:
            types = connection.scalars(sql.select(schema.types.c.type)).all()
        goal = Goal(tuple(self.goal)) if self.goal and with_goal else None
        hits = [
            name
            for name in [*types, UNTYPED]
            if not meaning_of(name).undoes and (goal is None or goal.has(name))
        ]
        has_value = events.value.is_(None) | (events.value > self.low_value)
        return sql.func.coalesce(events.type, UNTYPED).in_(hits) & has_value


@dataclass(frozen=True, eq=False)
class Monitoring:
    """How a live service is doing. ``docs/live.md`` defines each figure."""

    days: Table
    n_events: int
    last_event_age: float | None  # seconds
    coverage: float | None
    strangers: float | None
    traffic: Table  # the events that arrived in each span, by its start in seconds since 1970
    experiment: Experiment | None

    def __repr__(self) -> str:
        return "\n".join([repr(self.days), *self.findings()])

    def findings(self) -> list[str]:
        """All but the table, in words."""
        lines = [f"The store has had {counted(self.n_events, 'event')}."]
        if self.last_event_age is not None:
            lines[0] += f" The last came {self.last_event_age:,.0f} s ago."
        if self.coverage is not None:
            lines.append(f"The sampled lists cover {self.coverage:.0%} of the items.")
        if self.strangers is not None:
            lines.append(f"{self.strangers:.0%} of the personal lists were for strangers.")
        return lines + ([self.experiment.verdict] if self.experiment else [])

    def summary(self) -> dict[str, object]:
        """The same, ready for JSON."""
        figures = {
            name: getattr(self, name) for name in ("n_events", "last_event_age", "coverage", "strangers")
        }
        tables = {"days": _records(self.days), "traffic": _records(self.traffic)}
        return {**tables, **figures, "experiment": self.experiment and self.experiment.summary()}


def monitor(store: str | os.PathLike[str], *, days: int = 14) -> Monitoring:
    """Compare the lists that a live service gave with what people then did.

    Parameters
    ----------
    store
        The service's store, or the model file beside which it lies.
    days
        How many days to show, up to 35.

    Examples
    --------
    >>> with tallyrec.Live(model, store="shop.db") as live:
    ...     lists = live.recommend("ana")
    >>> tallyrec.monitor("shop.db").days["lists"].tolist()
    [1]
    """
    place = store if Address.of(store) else default_store(store)
    address = Address.of(place)
    if address is None or (address.path is not None and not address.path.exists()):
        raise DataError(
            f"{Path(store)} is no live store, and has none beside it.",
            "If the service has another, give that.",
        )
    opened = Store(place, may_make=False)
    try:
        return monitored(opened, days)
    finally:
        opened.close()


def monitored(store: Store, days: int = 14) -> Monitoring:
    """`monitor`, for a store that is open."""
    days = whole(1, KEPT_DAYS)("days", days)
    head, wall = store.head(), time.time()
    facts, now = Facts.of(head), head.clock(wall)
    groups = _sampled_lists(store, int(now // DAY) - days + 1)
    sampled = [each for _, lists in groups.values() for each in lists]
    judge = _Judge(store, facts, sampled)
    personal = [
        (count, lists) for (_, kind, _), (count, lists) in groups.items() if kind in (NEXT, RECOMMEND)
    ]
    n_strangers = sum(count * np.mean([each.is_stranger for each in lists]) for count, lists in personal)
    n_listed = len({item for each in sampled for item in json.loads(each.items)})
    if facts.arms:
        settle(store, now, facts.is_hit(store, with_goal=True))
    return Monitoring(
        _by_day(groups, judge, has_arms=any(arm for _, _, arm in groups)),
        head.n_events,
        head.last_received and max(wall - head.last_received, 0),
        min(n_listed / facts.n_items, 1) if sampled and facts.n_items else None,
        float(n_strangers / sum(count for count, _ in personal)) if personal else None,
        _traffic(store, head, wall),
        measured(store, facts.arms) if facts.arms else None,
    )


_Groups = dict[tuple[int, str, str], tuple[int, list[Listed]]]
"""For each day, kind and arm: the number of lists, and a sample of them."""


def _sampled_lists(store: Store, first_day: int) -> _Groups:
    """Ids are random, so the least of them are a fair sample."""
    lists = schema.lists.c
    key = lists.day, lists.kind, lists.arm
    with store.reading() as connection:
        counts = connection.execute(
            sql.select(*key, sql.func.count()).where(lists.day >= first_day).group_by(*key).order_by(*key)
        ).all()
        query = (
            sql.select(schema.lists)
            .order_by(lists.id)
            .limit(max(_N_SAMPLED // max(len(counts), 1), _MIN_SAMPLED))
        )
        groups = {}
        for day, kind, arm, count in counts:
            rows = connection.execute(query.where(lists.day == day, lists.kind == kind, lists.arm == arm))
            groups[day, kind, arm] = count, list(map(Listed._make, rows))
    return {key: group for key, group in groups.items() if group[1]}


class _Judge:
    """Holds the events that followed some lists."""

    def __init__(self, store: Store, facts: Facts, lists: Sequence[Listed]) -> None:
        self._events: dict[str, list[tuple[int, float, str, bool]]] = defaultdict(list)
        self.clicked: set[str] = set()
        events = schema.events.c
        users = list({each.user_id for each in lists if each.user_id})
        query = sql.select(
            events.user_id, events.position, events.time, events.item_id, facts.is_hit(store, True)
        )
        # The sum keeps a planner from scanning by position, where the users' index is far quicker.
        is_later = events.position + 0 > min((each.position for each in lists), default=0)
        query = query.where(is_later, facts.is_hit(store, False)).order_by(events.time)
        with store.reading() as connection:
            for span in spans(len(users), IN_LENGTH):
                for user, position, moment, item, is_goal in connection.execute(
                    query.where(events.user_id.in_(users[slice(*span)]))
                ):
                    self._events[user].append((position, moment, item, is_goal))
            for span in spans(len(lists), IN_LENGTH):
                ids = [each.id for each in lists[slice(*span)]]
                self.clicked.update(
                    connection.scalars(sql.select(events.list_id).where(events.list_id.in_(ids)))
                )

    def outcome(self, listed: Listed) -> tuple[float, int] | None:
        """A list's expected hits, and its hits so far. None unless its user went on."""
        if listed.user_id is None:
            return None
        events = [
            each
            for each in self._events[listed.user_id]
            if each[0] > listed.position and each[1] >= listed.time - schema.MAX_LATENESS
        ]
        expected = np.nan if listed.expected is None else listed.expected
        taken: set[str] = set()
        last, goes_on = listed.time, False
        for _, moment, item, is_goal in events:
            if moment - last > listed.seconds or (listed.kind == NEXT and len(taken) == N_WANTED):
                break
            if is_goal or listed.kind == NEXT:
                taken.add(item)
            last, goes_on = moment if listed.kind == NEXT else last, True
        return (expected, len(taken.intersection(json.loads(listed.items)))) if goes_on else None


def _by_day(groups: _Groups, judge: _Judge, has_arms: bool) -> Table:
    figures = np.full((len(groups), 5), np.nan)
    for row, (count, lists) in enumerate(groups.values()):
        outcomes = list(filter(None, map(judge.outcome, lists)))
        figures[row, :2] = count, len(outcomes)
        known = [expected for expected, _ in outcomes if not np.isnan(expected)]
        hits = [hits for expected, hits in outcomes if not (known and np.isnan(expected))]
        figures[row, 2:4] = [np.mean(each) if each else np.nan for each in (known, hits)]
        figures[row, 4] = np.mean([each.id in judge.clicked for each in lists])
    labels = {
        "day": text_array([str(np.datetime64(day, "D")) for day, _, _ in groups]),
        "kind": text_array([kind for _, kind, _ in groups]),
        **({"arm": text_array([arm for _, _, arm in groups])} if has_arms else {}),
    }
    counts = dict(zip(("lists", "judged"), figures[:, :2].T.astype(np.int64), strict=True))
    return Table(
        labels | counts | dict(zip(("expected", "hits", "clicked"), figures[:, 2:].T.round(4), strict=True))
    )


def _traffic(store: Store, head: Head, wall: float) -> Table:
    """The last day, or as much of it as has had events. They are counted by evenly spaced positions."""
    events = schema.events.c
    with store.reading() as connection:

        def received(position: int) -> float:
            query = sql.select(events.received).where(events.position >= position).order_by(events.position)
            return connection.scalar(query.limit(1)) or wall

        first = bisect_left(range(head.position + 1), wall - DAY, key=received)
        step = 1 + (head.position - first) // _N_TRAFFIC_SAMPLES or 1
        positions = list(range(first, head.position + 1, step))
        times = connection.scalars(sql.select(events.received).where(events.position.in_(positions))).all()
    start = min([*times, wall - 5 * MINUTE])
    counts, edges = np.histogram(times, _N_TRAFFIC_BINS, (start, wall))
    return Table({"start": edges[:-1], "events": counts * step})


def _records(table: Table) -> list[dict[str, object]]:
    columns = [[None if cell != cell else cell for cell in table[name].tolist()] for name in table.columns]
    return [dict(zip(table.columns, row, strict=True)) for row in zip(*columns, strict=True)]
