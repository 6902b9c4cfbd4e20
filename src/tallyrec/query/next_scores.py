"""What a scorer supplies to predict what comes next in a visit."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.data.questions import Questions
from tallyrec.data.visits import Visits
from tallyrec.query.capabilities import Capability


class NextExplanation(NamedTuple):
    """The parts of one probability. They add up to it, and a term may be negative."""

    items: np.ndarray  # of the visit
    by_signal: Mapping[str, np.ndarray]  # each of those items' part through a signal
    terms: Mapping[str, float]  # the other parts, by name


class NextPredictor(ABC):
    """The chance that an item is among a visit's next ten, given that the visit goes on."""

    visits: Visits  # that it learned from
    takes_again: bool  # whether people do. If not, it never gives them an item that they have had

    def questions(self, users: np.ndarray, visit: Questions) -> Questions:
        """The questions of a ``visit``, with the histories of these users. User -1 has none."""
        first_lines, stop_lines = self.visits.lines_of(users)
        return replace(visit, first_lines=first_lines, stop_lines=stop_lines)

    @abstractmethod
    def probabilities(self, questions: Questions, extra: Pairs | None = None) -> tuple[Pairs, np.ndarray]:
        """Each question's best items and any ``extra`` ones, with their probabilities as values.

        The array has a floor for each question. No item that is left out reaches it. An item that the
        question may not get is always left out.
        """

    @abstractmethod
    def explanation(self, question: Questions, item: int) -> NextExplanation:
        """The parts of an item's probability in one question."""


class PredictsNext(Capability):
    """A model of visits."""

    @property
    @abstractmethod
    def next_predictor(self) -> NextPredictor | None:
        """None if the log showed no visits, or if the fit is older than this capability."""
