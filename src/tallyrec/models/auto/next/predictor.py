"""A fitted model of what comes next in a visit."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.item_tables import ItemChanges
from tallyrec.data.pairs import Pairs, pairs_at
from tallyrec.data.questions import Questions
from tallyrec.data.sparse_scores import SparseScores
from tallyrec.data.team import Team
from tallyrec.data.visits import Visits, visits_of
from tallyrec.models.auto.next import signals
from tallyrec.models.auto.next.evidence import Evidence
from tallyrec.models.auto.next.learning import learn_ranker
from tallyrec.models.auto.next.past import Learned, Past
from tallyrec.models.auto.next.ranker import Ranker
from tallyrec.numerics.regression import log_softmax
from tallyrec.numerics.threads import Threads
from tallyrec.query.next_scores import NextExplanation, NextPredictor
from tallyrec.storage.arrays import State

_N_LEADERS = 50
_MAX_EXPLAINED = 100  # items of a visit
_BELOW = np.float32(0.999)


class VisitPredictor(NextPredictor):
    """The signals are set up on first use, since that sorts the log into visits."""

    def __init__(
        self, data: Dataset, horizon: float, learned: dict[str, Learned], takes_again: bool, ranker: Ranker
    ) -> None:
        self._data = data
        self._horizon = horizon  # seconds
        self._learned = learned  # by signal
        self._types = [kind for kind in signals.SIGNALS if kind.name in learned]
        self.takes_again = takes_again
        self.ranker = ranker

    @classmethod
    def fit(
        cls, data: Dataset, horizon: float, ranker: Ranker | None, seed: int, threads: Threads
    ) -> Self | None:
        """None if the data shows no visits. A ``ranker`` is kept if it has all of today's features."""
        if (visits := visits_of(data)) is None:
            return None
        if ranker is None or not _is_current(ranker):
            ranker = cls.learned_ranker(data, horizon, seed, threads)
            assert ranker is not None
        past = Past(visits, horizon)
        learned = {kind.name: kind.learn(past, threads, Learned()) for kind in signals.SIGNALS}
        return cls(data, horizon, learned, visits.have_repeats, ranker)

    @staticmethod
    def learned_part(
        horizon: float, block: Dataset, threads: Threads, team: Team
    ) -> tuple[dict[str, Learned], bool]:
        """One process's part of what the signals learn from a sharded log, and whether people take again."""
        visits = visits_of(block)
        assert visits is not None
        past = Past(replace(visits, now=float(team.all_max(visits.now))), horizon, team=team)
        learned = {kind.name: kind.learn(past, threads, Learned()).own_part(team) for kind in signals.SIGNALS}
        return learned, past.visits.have_repeats_in(team)

    @staticmethod
    def learned_ranker(data: Dataset, horizon: float, seed: int, threads: Threads) -> Ranker | None:
        """The first half of `fit`."""
        if (visits := visits_of(data)) is None:
            return None
        return learn_ranker(signals.SIGNALS, Past(visits, horizon), visits.have_repeats, seed, threads)

    @classmethod
    def restore(cls, state: State, data: Dataset) -> Self:
        saved = state.child("signals")
        types = [kind for kind in signals.SIGNALS if kind.name in saved.header]
        learned = {
            kind.name: Learned.restore(saved.child(kind.name), data.n_items, kind.TABLES, kind.VECTORS)
            for kind in types
        }
        horizon, ranker = state.number("horizon"), Ranker.restore(state.child("ranker"), types)
        if not (0 < horizon < 1e15 and types and (data.events or data.untimed_rows)):
            raise ValueError("the model of the next item has no horizon, no signals or no visits")
        return cls(data, horizon, learned, state.entry("takes_again", bool), ranker)

    def state(self) -> State:
        saved = State({}, {})
        for name, learned in self._learned.items():
            saved = saved.with_child(name, learned.state())
        state = State({"horizon": self._horizon, "takes_again": self.takes_again}, {})
        return state.with_child("signals", saved).with_child("ranker", self.ranker.state())

    @property
    def is_current(self) -> bool:
        """Whether it has all of today's signals and features."""
        return _is_current(self.ranker)

    def followed(self, data: Dataset, changes: ItemChanges, threads: Threads) -> Self | None:
        """The fit after a slight update, in which the tables change only for the young items."""
        if (visits := visits_of(data)) is None:
            return None
        past = Past(visits, self._horizon, changes.young)
        learned = {
            kind.name: kind.learn(past, threads, self._learned[kind.name].with_items(changes.rows))
            for kind in self._types
        }
        return type(self)(data, self._horizon, learned, visits.have_repeats, self.ranker)

    def with_items(self, data: Dataset, item_rows: np.ndarray) -> Self:
        """The same fit in a larger catalogue."""
        learned = {name: own.with_items(item_rows) for name, own in self._learned.items()}
        return type(self)(data, self._horizon, learned, self.takes_again, self.ranker)

    @cached_property
    def visits(self) -> Visits:  # type: ignore[override]
        visits = visits_of(self._data)
        assert visits is not None
        return visits

    @cached_property
    def evidence(self) -> Evidence:
        past = Past(self.visits, self._horizon)
        return Evidence([kind(past, self._learned[kind.name]) for kind in self._types], self.takes_again)

    def probabilities(self, questions: Questions, extra: Pairs | None = None) -> tuple[Pairs, np.ndarray]:
        cells, is_candidate, inputs = self.evidence.describe(questions, extra)
        rows = cells.pair_users()
        shares = log_softmax(self.ranker.scores(inputs), rows, is_candidate)
        probabilities = self.ranker.probabilities(shares, inputs)

        floors = SparseScores.of(cells, probabilities * is_candidate).largest(_N_LEADERS).least()
        ceilings = np.where(is_candidate, 1, _BELOW * floors[rows])
        cells = cells.with_values(np.minimum(probabilities, ceilings))
        return (cells.where(cells.values >= floors[rows]) if extra is None else cells), floors

    def explanation(self, question: Questions, item: int) -> NextExplanation:
        """The probability is built up from a stranger's, to that with the history, to that with the visit.

        The last step is shared out by what each signal adds to the score, given each of the visit's items
        alone.
        """
        n_items = question.given.n_items
        items = question.given.indices[np.argsort(question.given.values, kind="stable")[:_MAX_EXPLAINED]]
        variants = question.take(np.zeros(3 + len(items), int))  # a stranger, no visit, the whole, each item
        alone = np.arange(3, len(variants)) * n_items + items
        cells = np.concatenate([2 * n_items + question.given.indices.astype(np.int64), alone])
        given = pairs_at(cells, variants.given.shape, np.append(question.given.values, np.ones(len(items))))
        variants.stop_lines[0] = variants.first_lines[0]
        variants.times[:2], variants.n_unknown[:2] = np.nan, 0
        variants = replace(variants, given=given)
        wanted = pairs_at(np.arange(len(variants)) * n_items + item, given.shape)
        stranger, known, whole = (
            SparseScores.of(self.probabilities(variants, wanted)[0]).at(wanted)[:3].tolist()
        )
        if whole == 0:
            return NextExplanation(items, {}, {"habit": 0.0})

        described = self.evidence.describe(variants, wanted)
        inputs = described.inputs[described.cells.indices == item]
        gains = {}
        for name in self._learned:
            is_own = np.array([each.startswith(f"{name}:") for each in self.ranker.names])
            scores = self.ranker.scores(np.where(is_own, np.delete(inputs, [0, 2], axis=0), inputs[2]))
            gains[name] = np.maximum(scores[1:] - scores[0], 0) * (name != "trend")
        first, stop = question.first_lines[0], question.stop_lines[0]
        terms = {"habit" if item in question.histories.items[first:stop] else "taste": known - stranger}
        terms = (terms if stop > first else {}) | {"trend": stranger}
        total = float(sum(each.sum() for each in gains.values()))
        if total == 0 or whole < known:
            return NextExplanation(items, {}, ({"visit": whole - known} if len(items) else {}) | terms)
        return NextExplanation(
            items, {name: each * (whole - known) / total for name, each in gains.items()}, terms
        )


def _is_current(ranker: Ranker) -> bool:
    return ranker.names == Ranker.usual(signals.SIGNALS).names
