"""What a fit makes of a log's event types, and the occasions of each type."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tallyrec.data.actions import UNTYPED, Action, meaning_of
from tallyrec.data.dataset import Dataset
from tallyrec.data.event_rows import EVENT_TYPE, run_starts
from tallyrec.data.events import Events
from tallyrec.data.goals import Goal, GoalLike, goal_of, type_counts
from tallyrec.data.pairs import Pairs
from tallyrec.data.questions import ranges
from tallyrec.models.auto.clock import Clock
from tallyrec.models.auto.occasions import Occasions
from tallyrec.storage.arrays import State

PART = "event types"  # of an explanation
MAX_TYPES = 32  # that are told apart. The rarest share the last place

# Each type is in one group, and a group has its own coefficients.
N_OWN_GROUPS = 6  # of a type each, but for the last
GROUPS = ("goal", "cart", *(f"type {number + 1}" for number in range(N_OWN_GROUPS)))
GOAL, CART = 0, 1


@dataclass(frozen=True)
class EventTypes:
    """By default, every event counts alike."""

    goal: Goal | None = None
    names: tuple[str, ...] = ()  # the goal's come first, and then the commonest
    weights: tuple[float, ...] = ()  # of those, if the caller gave any. The log's mean event has 1

    @classmethod
    def of(cls, data: Dataset, setting: GoalLike | None) -> Self:
        """The types of a log, for AutoPF's setting ``goal``."""
        goal, counts = goal_of(data, setting), type_counts(data)
        names = list(dict.fromkeys([*(goal.types if goal else ()), *counts]))[:MAX_TYPES]
        given: Mapping[str, float] = data.event_weights or {}
        weights = np.array([given.get(name, 1.0) for name in names])
        if len(set(weights)) < 2:
            return cls() if goal is None else cls(goal, tuple(names))
        mean = np.average(weights, weights=[counts[name] for name in names])
        return cls(goal, tuple(names), tuple((weights / mean).tolist()))

    @classmethod
    def restore(cls, state: State) -> Self:
        """Undo `state`, checking everything."""
        goal, names = (tuple(map(str, state.entry(name, list))) for name in ("goal", "names"))
        weights = tuple(map(float, state.entry("weights", list)))
        is_valid = bool(names) == bool(goal or weights) and len(weights) in (0, len(names))
        if not (is_valid and len(names) <= MAX_TYPES and all(0 <= weight < 1e30 for weight in weights)):
            raise ValueError("the event types are not valid")
        return cls(Goal(goal, state.entry("takes_untyped", bool)) if goal else None, names, weights)

    def state(self) -> State:
        goal = list(self.goal.types) if self.goal else []
        entries = {"goal": goal, "takes_untyped": self.goal is None or self.goal.takes_untyped}
        return State({**entries, "names": list(self.names), "weights": list(self.weights)}, {})

    def serve_as(self, other: "EventTypes") -> bool:
        """Whether coefficients that were learned with the ``other`` types will do for these."""
        if (
            self.goal != other.goal
            or self.members != other.members
            or len(self.weights) != len(other.weights)
        ):
            return False
        ours, theirs = (
            np.array(each.weights)[np.argsort(each.names)[: len(each.weights)]] for each in (self, other)
        )
        return bool(np.allclose(ours, theirs, rtol=0.1))

    @cached_property
    def groups(self) -> np.ndarray:
        """Each type's place in `GROUPS`."""
        is_goal = self.goal.has if self.goal else UNTYPED.__eq__
        fixed = {name: CART for name in self.names if meaning_of(name).action is Action.CART}
        fixed |= dict.fromkeys(filter(is_goal, self.names), GOAL)
        own = sorted([name for name in self.names if name not in fixed][: N_OWN_GROUPS - 1])
        places = fixed | {name: CART + 1 + number for number, name in enumerate(own)}
        return np.array([places.get(name, len(GROUPS) - 1) for name in self.names], np.int64)

    @cached_property
    def members(self) -> dict[str, list[str]]:
        """The types of each group that has any."""
        return {
            GROUPS[group]: sorted(np.compress(self.groups == group, self.names).tolist())
            for group in np.unique(self.groups).tolist()
        }

    @property
    def commonest(self) -> int:
        """The place of the commonest type that is not the goal."""
        return min(len(self.goal.types), len(self.names) - 1) if self.goal else 0

    def places(self, events: Events) -> np.ndarray:
        """Each event's place in `names`: the first without a type, and `commonest` for an unknown one."""
        column = events.columns.get(EVENT_TYPE)
        if column is None:
            return np.zeros(len(events), np.int32)
        known = {UNTYPED: 0} | {name: place for place, name in enumerate(self.names)}
        names = column.vocabulary.texts().tolist()
        return np.array([known.get(name, self.commonest) for name in names], np.int32)[column.indices]


class TypedOccasions(NamedTuple):
    """`Occasions` in which a user's day with an item counts once for each of its types."""

    indptr: np.ndarray
    items: np.ndarray
    ages: np.ndarray
    types: np.ndarray  # int8
    sizes: np.ndarray  # float32: the number of events

    @classmethod
    def at_once(cls, pairs: Pairs, place: int = 0) -> Self:
        """One occasion of one type for each pair, all of them now."""
        return cls(
            *Occasions.at_once(pairs),
            np.full(pairs.n_pairs, place, np.int8),
            np.ones(pairs.n_pairs, np.float32),
        )

    @classmethod
    def of(cls, events: Events, places: np.ndarray, shape: tuple[int, int], clock: Clock) -> Self:
        """As `Occasions.of`, for events whose types have these ``places``."""
        n_types = int(places.max(initial=0)) + 1
        keyed = replace(events, items=events.items * np.int32(n_types) + places.astype(np.int32))
        found, is_first = Occasions.with_first_events(
            keyed, (shape[0], shape[1] * n_types), clock.now, clock.horizon, clock.trading
        )
        items, types = np.divmod(found.items, n_types)
        sizes = np.diff(np.flatnonzero(is_first), append=len(is_first)).astype(np.float32)
        return cls(found.indptr, items, found.ages, types.astype(np.int8), sizes)

    def take(self, users: np.ndarray) -> "TypedOccasions":
        """The given rows, in the given order."""
        lengths = self.indptr[users + 1] - self.indptr[users]
        _, at = ranges(self.indptr[users], lengths)
        return TypedOccasions(np.append(0, np.cumsum(lengths)), *(each[at] for each in self[1:]))

    def owners(self) -> np.ndarray:
        """Each occasion's row."""
        return np.repeat(np.arange(len(self.indptr) - 1, dtype=np.int32), np.diff(self.indptr))

    def pair_places(self) -> np.ndarray:
        """Each occasion's place among the distinct pairs."""
        return np.cumsum(run_starts(self.owners(), self.items)) - 1

    def decay(self, half_life: float, from_latest: bool = False) -> np.ndarray:
        """Each occasion's weight by its age: from now, or from its user's latest occasion."""
        ages = self.ages
        if from_latest:
            owners, latest = self.owners(), np.full(len(self.indptr) - 1, np.inf, np.float32)
            np.minimum.at(latest, owners, ages)
            ages = ages - latest[owners]
        return np.asarray(np.exp2(np.maximum(-ages / half_life, -80)))
