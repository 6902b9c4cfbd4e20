"""What a fit in progress looks like from outside. The caller owns the loop."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from tallyrec.ranking.scorer import Scorer

Record = dict[str, float]  # one row of a model's history


class Progress(NamedTuple):
    stage: str
    done: int
    most: int


class Run(ABC):
    finished: bool = False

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
