"""The signals together: the candidates of each question, and their features."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.data.questions import Questions
from tallyrec.data.sparse_scores import union
from tallyrec.models.auto.next.asked import Asked
from tallyrec.models.auto.next.past import Learned, Past
from tallyrec.models.auto.next.signal import Feature, Signal
from tallyrec.numerics.threads import Threads

_CONTRAST = 20  # a score enters as log(1 + this times its share of the question's best)


class Described(NamedTuple):
    """Some items for each of some questions."""

    cells: Pairs
    is_candidate: np.ndarray  # marks the cells that a signal proposed
    inputs: np.ndarray  # float32, (cells, inputs): the features, the question's context, and a 1


class Proposal(NamedTuple):
    """The same before the features, which cost most."""

    asked: Asked
    cells: Pairs
    is_candidate: np.ndarray
    scores: np.ndarray  # (scores, cells)
    contrasts: np.ndarray  # the same shape

    def where(self, keep: np.ndarray) -> "Proposal":
        """The marked cells."""
        scores, contrasts = (np.compress(keep, each, axis=1) for each in (self.scores, self.contrasts))
        return Proposal(self.asked, self.cells.where(keep), self.is_candidate[keep], scores, contrasts)


class Evidence:
    """Unless people ``take_again``, no item of a history is ever described."""

    def __init__(self, signals: Sequence[Signal], takes_again: bool) -> None:
        self.signals = signals
        self.past = signals[0].past
        self.takes_again = takes_again
        self._scores = [each for signal in signals for each in signal.SCORES]

    @classmethod
    def fit(cls, types: Sequence[type[Signal]], past: Past, takes_again: bool, threads: Threads) -> Self:
        learned = [kind.learn(past, threads, Learned()) for kind in types]
        kept = Past(past.visits, past.horizon)  # without what only the fit needed
        return cls([kind(kept, own) for kind, own in zip(types, learned, strict=True)], takes_again)

    def describe(self, questions: Questions, extra: Pairs | None = None) -> Described:
        """The candidates and any ``extra`` items, less those that a question bars."""
        proposal = self.propose(questions, extra)
        return Described(proposal.cells, proposal.is_candidate, self.inputs(proposal))

    def propose(self, questions: Questions, extra: Pairs | None = None) -> Proposal:
        """The same cells, with only their scores."""
        asked = Asked(questions, self.past)
        barred = questions.barred
        if not self.takes_again:
            barred = union([barred, asked.history])
        scores = [each for signal in self.signals for each in signal.scores(asked)]
        proposed = [
            own.largest(feature.n_candidates, barred)
            for own, feature in zip(scores, self._scores, strict=True)
        ]
        cells = candidates = union(proposed)
        is_candidate = np.ones(cells.n_pairs, bool)
        if extra is not None:
            cells = union([candidates, extra.where(~extra.are_in(barred))])
            is_candidate = cells.are_in(candidates)

        values = np.array([own.at(cells) for own in scores])
        best = np.repeat(_row_maxima(values, cells) + np.float32(1e-30), cells.user_degrees(), axis=1)
        return Proposal(asked, cells, is_candidate, values, np.log1p(_CONTRAST * values / best))

    def inputs(self, proposal: Proposal) -> np.ndarray:
        """`Described.inputs` for a proposal's cells."""
        asked, cells, _, values, contrasts = proposal
        rows = cells.pair_users()
        others = [column for signal in self.signals for column in signal.features(asked, cells)]
        blocks = [contrasts, np.sqrt(values), np.array(others, np.float32)]
        blocks += [asked.context.T[:, rows], np.ones((1, len(rows)), np.float32)]
        inputs = np.empty((len(rows), sum(map(len, blocks))), np.float32)
        np.concatenate(blocks, out=inputs.T)
        return inputs


def features_of(types: Sequence[type[Signal]]) -> list[tuple[str, Feature]]:
    """The first columns of `Described.inputs`, with their signals' names. The scores' contrasts lead."""
    scores = [(kind.name, each) for kind in types for each in kind.SCORES]
    strengths = [(name, Feature(f"{each.name}, strength")) for name, each in scores]
    return [*scores, *strengths, *((kind.name, each) for kind in types for each in kind.FEATURES)]


def _row_maxima(values: np.ndarray, cells: Pairs) -> np.ndarray:
    """(scores, questions) from (scores, cells). That of a question without cells is arbitrary."""
    padded = np.hstack([values, np.zeros((len(values), 1), np.float32)])
    return np.asarray(np.maximum.reduceat(padded, cells.indptr[:-1], axis=1))
