"""One source of evidence about the next item. A new one is a file under signals/, and a line in `SIGNALS`."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.models.auto.next.asked import Asked
from tallyrec.models.auto.next.past import Learned, Past
from tallyrec.numerics.threads import Threads


class Feature(NamedTuple):
    """One number about an item in a question."""

    name: str
    usual: float = 0.0  # its coefficient before any learning
    n_candidates: int = 20  # for a sparse score: how many of its best items compete


class Signal:
    """A signal overrides the methods for what it declares. None may cost more with more items."""

    name: ClassVar[str]
    SCORES: ClassVar[tuple[Feature, ...]] = ()  # sparse. Each proposes candidates, and gives two features
    FEATURES: ClassVar[tuple[Feature, ...]] = ()  # of the candidates
    TABLES: ClassVar[tuple[str, ...]] = ()  # that `learn` gives
    VECTORS: ClassVar[Mapping[str, int]] = {}  # the same, with their numbers of columns

    def __init__(self, past: Past, learned: Learned) -> None:
        self.past = past
        self.learned = learned

    @classmethod
    def learn(cls, past: Past, threads: Threads, earlier: Learned) -> Learned:
        """What it knew ``earlier`` holds for all but the past's young items. That is empty in a fit."""
        return Learned()

    def scores(self, asked: Asked) -> list[SparseScores]:
        """(questions, items) for each of `SCORES`."""
        return []

    def features(self, asked: Asked, cells: Pairs) -> list[np.ndarray]:
        """A number for each of the ``cells``, for each of `FEATURES`."""
        return []
