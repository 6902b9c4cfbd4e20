"""What a family's fit looks like from outside. The caller owns the loop."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.item_tables import ItemChanges
from tallyrec.storage.arrays import State

Record = dict[str, float]
"""One row of a fit's trace, which users see as ``model.history``."""

_STEPS = np.unique(np.outer([2, 3], 2 ** np.arange(32)) // 2)

Result = TypeVar("Result", covariant=True)
ScorerT = TypeVar("ScorerT")


def as_columns(records: list[Record]) -> dict[str, np.ndarray]:
    """A trace's rows as one array for each key."""
    names = records[0] if records else ()
    return {name: np.array([record[name] for record in records]) for name in names}


class Progress(NamedTuple):
    """What the progress bar shows."""

    stage: str
    done: int
    total: int


class Trainer(ABC, Generic[Result]):
    """A fit in progress, which advances in short steps and ends in a scorer."""

    finished: bool = False
    atomic_steps: bool = False  # whether `state` is still consistent after an interrupted step or `result`

    @abstractmethod
    def advance(self) -> Record | None:
        """Do one short step of the work. Returns a record when the step belongs in the trace."""

    def stop_early(self) -> None:
        """Finish in as few further steps as still give a whole model."""
        self.finished = True

    @abstractmethod
    def progress(self) -> Progress:
        """How far the fit has come."""

    @abstractmethod
    def result(self) -> Result:
        """The scorer of a finished fit."""

    @abstractmethod
    def state(self) -> State:
        """All that is needed to go on from between two steps, whatever the threads or workers."""

    @abstractmethod
    def resume(self, state: State) -> None:
        """Give a trainer that has just begun the `state` of one with the same settings and data."""


@dataclass(frozen=True, eq=False)
class PreviousFit(Generic[Result]):
    """A finished fit that an update starts from, lined up with the items of the updated data."""

    scorer: Result
    item_rows: np.ndarray  # each item's index in the previous fit, or -1 if it is new
    degrees: np.ndarray  # each item's number of users now
    degrees_gained: np.ndarray  # how many of those it has gained since
    is_slight: bool = False  # whether the caller allows all but the `young_items` to stay as they are

    @staticmethod
    def lined_up(scorer: ScorerT, old: Dataset, new: Dataset) -> "PreviousFit[ScorerT]":
        """``scorer`` was fitted to ``old``, and ``new`` is that data after an update."""
        item_rows = old.items.indices(new.items.ids)
        degrees = new.pairs.item_degrees()
        old_degrees = np.append(old.pairs.item_degrees(), 0)[item_rows]
        return PreviousFit(scorer, item_rows, degrees, np.maximum(degrees - old_degrees, 0))

    def with_scorer(self, scorer: ScorerT) -> "PreviousFit[ScorerT]":
        """The same for a part of the fit."""
        return PreviousFit(scorer, self.item_rows, self.degrees, self.degrees_gained, self.is_slight)

    def young_items(self) -> np.ndarray:
        """The items whose number of users has passed the next step of 1, 2, 3, 4, 6, 8, 12 and so on.

        So an item is fitted again before it has grown by half, however small each update is.
        """
        before, now = (
            np.searchsorted(_STEPS, each, "right")
            for each in (self.degrees - self.degrees_gained, self.degrees)
        )
        return np.flatnonzero(now > before)

    def changes(self) -> ItemChanges:
        """What a slight update must follow."""
        return ItemChanges(self.item_rows, self.young_items())

    def realigned(self, array: np.ndarray, fill: float) -> np.ndarray:
        """An array with a row for each previous item, in the new order and with ``fill`` for new items."""
        rows = array[self.item_rows]
        rows[self.item_rows < 0] = fill
        return rows
