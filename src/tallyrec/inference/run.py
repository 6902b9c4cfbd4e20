"""What a fit in progress looks like from outside. The caller owns the loop."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tallyrec.inference.stored import Arrays, State
from tallyrec.ranking.scorer import Scorer

Record = dict[str, float]  # one row of a model's history


class Progress(NamedTuple):
    stage: str
    done: int
    most: int


class Run(ABC):
    finished: bool = False
    atomic_steps: bool = False  # whether ``state`` is still whole after an interrupt within a step

    @abstractmethod
    def advance(self) -> Record | None:
        """Do one short step of the work. Returns a record when the step belongs in the history."""

    @abstractmethod
    def wind_up(self) -> None:
        """Finish in as few further steps as still give a whole model."""

    @abstractmethod
    def progress(self) -> Progress: ...

    @abstractmethod
    def result(self) -> Scorer: ...

    @abstractmethod
    def state(self) -> State:
        """All that is needed to go on from between two steps, whatever the threads or workers."""

    @abstractmethod
    def resume(self, facts: Mapping[str, Any], arrays: Arrays) -> None:
        """Give a run that has just begun the ``state`` of one with the same plan and data."""


class Earlier(NamedTuple):
    """A finished fit that a new one starts from."""

    scorer: Any
    item_rows: np.ndarray  # each item's index in that fit, or -1
    degrees: np.ndarray  # each item's users now
    degrees_gained: np.ndarray  # those that are new since

    def carried(self, array: np.ndarray, fresh: Any) -> np.ndarray:
        """An array with a row for each earlier item, rearranged, with ``fresh`` for each new one."""
        rows = array[self.item_rows]
        rows[self.item_rows < 0] = fresh
        return rows
