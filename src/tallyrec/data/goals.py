"""The goal of a log that has several types of event: the types to predict, such as purchases among clicks."""

import logging
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from tallyrec.data.actions import UNTYPED, Action, Meaning, known_meaning
from tallyrec.data.dataset import Dataset, DatasetT
from tallyrec.data.event_rows import EVENT_TYPE
from tallyrec.data.event_weights import type_key
from tallyrec.data.events import Events, sum_pairs
from tallyrec.data.pairs import Pairs
from tallyrec.errors import DataError, SettingsError
from tallyrec.messages import listed, option, shown

logger = logging.getLogger(__name__)

GoalLike: TypeAlias = str | int | Iterable[str | int]
"""An event type, several, or "any"."""

ANY = "any"
_PURCHASE = re.compile(
    "(product|item|re|pre)?(purchased?|purchases|buy|bought|order(ed|s)?|sales?|sold|transaction)|"
    "(order|checkout|purchase)(completed?|placed)|(placed?|completed?)(order|purchase)|orderedproduct"
)


@dataclass(frozen=True)
class Goal:
    """Some event types. An event without a type counts as one of them, unless the fit's log had any."""

    types: tuple[str, ...]
    takes_untyped: bool = True

    def has(self, event_type: str) -> bool:
        """Whether an event of a type is a goal event."""
        return event_type in self.types or (event_type == UNTYPED and self.takes_untyped)

    def __str__(self) -> str:
        return " or ".join(map(shown, self.types))

    def marks(self, events: Events) -> np.ndarray:
        """Mark the events of these types."""
        column = events.columns.get(EVENT_TYPE)
        if column is None:
            return np.ones(len(events), bool)
        names = column.vocabulary.texts().tolist()
        return np.array(list(map(self.has, names)), bool)[column.indices]

    def pairs_of(self, events: Events, shape: tuple[int, int]) -> Pairs:
        """The pairs that have an event of these types."""
        own = events.with_only(()).where(self.marks(events))
        return sum_pairs(own.users, own.items, own.values, shape)

    def alone_in(self, log: DatasetT) -> DatasetT:
        """The log without the other events. It keeps all its ids, so some may have no pair."""
        if log.events is None:
            return log
        events = log.events.where(self.marks(log.events))
        return replace(log, events=events, pairs=self.pairs_of(events, log.pairs.shape), returned=None)


def checked_goal(name: str, value: object) -> str | list[str]:
    """The check of a setting that takes a `GoalLike`."""
    is_one = isinstance(value, str) or not isinstance(value, Iterable)
    given = list(value) if isinstance(value, Iterable) and not is_one else [value]
    are_types = all(isinstance(each, str | int | np.integer) and not isinstance(each, bool) for each in given)
    if not given or not are_types or not all(map(type_key, given)):
        raise SettingsError(f"{name} must be an event type, a list of them or {ANY!r}, not {value!r}.")
    return str(value) if is_one else list(map(str, given))


def goal_of(data: Dataset, setting: GoalLike | None) -> Goal | None:
    """The goal that a setting means for a log. None if every event counts.

    Without a setting it is any plain purchase type, and a notice says so.
    """
    present = type_counts(data)
    purchases = _purchase_types(present)
    types = purchases if setting is None else _named_types(setting, list(present), purchases)
    others = [name for name in present if name not in types and name != UNTYPED]
    if setting is None and others and (not types or _are_kinds_of_order(others, present)):
        if len(present) > 1:
            logger.info(
                "Events of every type are predicted. To predict one type, name it with %s.", option("goal")
            )
        return None
    if not (types and others):
        return None
    goal = Goal(tuple(sorted(types)), UNTYPED not in present or _began_untyped(data))
    others += [] if goal.takes_untyped else [UNTYPED]
    if setting is None:
        logger.info(
            "The goal is %s, and %s only as evidence. To predict every event, add %s.",
            goal,
            f"{listed(others, 6)} {'serves' if len(others) == 1 else 'serve'}",
            option("goal", ANY),
        )
    return goal


def refuse_untyped(batch: Dataset, goal: Goal | None) -> None:
    """Refuse new events that do not say which of them are the goal."""
    if goal is not None and batch.events and EVENT_TYPE not in batch.events.columns:
        raise DataError(
            f"The model predicts {goal}, and the new data has no column of event types.",
            f"Add one, or name it with {option('event')}.",
        )


def type_counts(data: Dataset) -> dict[str, int]:
    """The number of timed events of each type, the commonest first. Empty if they have no types."""
    column = None if data.events is None else data.events.columns.get(EVENT_TYPE)
    if column is None:
        return {}
    counts = np.zeros(len(column.vocabulary), np.int64)
    np.add.at(counts, column.indices, 1)  # bincount would copy the indices to 64 bits
    names = column.vocabulary.texts().tolist()
    return {names[at]: int(counts[at]) for at in np.argsort(-counts, kind="stable") if counts[at]}


def undoings(log: Dataset, data: Dataset | None = None) -> Events | None:
    """A log's rows that undo others, such as refunds and dislikes, numbered by its own users and items.

    Any other ``data`` numbers the items instead.
    """
    if log.returned is None:
        return None
    rows = log.returned.among(log.users, (data or log).items)
    return rows.where(rows.values < 0) or None


def synonym(event_type: str, known: Sequence[str]) -> str | None:
    """The first of the ``known`` types that plainly means the same, as purchase does for buy."""
    if _letters(event_type) in (letters := list(map(_letters, known))):
        return known[letters.index(_letters(event_type))]
    if _PURCHASE.fullmatch(_letters(event_type)):
        return next(iter(_purchase_types(known)), None)
    meaning = known_meaning(event_type)
    if meaning is None or meaning in (Meaning(Action.OTHER), Meaning(Action.PURCHASE)):
        return None
    return next((name for name in known if known_meaning(name) == meaning), None)


def _began_untyped(data: Dataset) -> bool:
    """Whether the events without a type all came first, as when a log of orders gains views."""
    assert data.events is not None
    is_untyped = Goal(()).marks(data.events)
    return bool(data.events.times[is_untyped].max() < data.events.times[~is_untyped].min())


def _letters(event_type: str) -> str:
    return re.sub(r"[\W_]", "", event_type)


def _purchase_types(present: Collection[str]) -> list[str]:
    """The types that are plain purchases. Failing those, any that speak of one, such as order_paid."""
    plain = [name for name in present if _PURCHASE.fullmatch(_letters(name))]
    return plain or [name for name in present if _is_like_purchase(name)]


def _is_like_purchase(event_type: str) -> bool:
    is_named = known_meaning(event_type) == Meaning(Action.PURCHASE) or event_type == "conversion"
    return is_named and not re.search("start|begin|init|fail|abandon|declin|ship|deliver|updat", event_type)


def _are_kinds_of_order(others: list[str], counts: dict[str, int]) -> bool:
    """Whether the types beside the purchases are few and of no known meaning, as gift is beside sale."""
    is_few = sum(counts[name] for name in others) < 0.6 * sum(counts.values())
    return is_few and not any(map(known_meaning, others))


def _named_types(setting: GoalLike, present: list[str], purchases: list[str]) -> list[str]:
    """The log's types that a setting names. "purchase" also finds its plain synonyms."""
    checked = checked_goal("goal", setting)
    names = list(map(type_key, [checked] if isinstance(checked, str) else checked))
    if names == [ANY]:
        return []
    if not present:
        raise DataError(
            f"{option('goal')} needs a log with event types and times.",
            f"Name their columns with {option('event')} and {option('time')}.",
        )
    found = {name: [name] if name in present else purchases if name == "purchase" else [] for name in names}
    absent = [name for name, types in found.items() if not types]
    finding = f"The log has no event of the type {listed(absent)}. Its types are {listed(present, 30)}."
    if len(absent) == len(found):
        raise DataError(finding, f"Give one of those as {option('goal')}.")
    if absent:
        logger.warning("%s", finding)
    return list(dict.fromkeys(name for types in found.values() for name in types))
