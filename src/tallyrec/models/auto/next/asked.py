"""A block of questions, with what several signals read from their visits and histories."""

from functools import cached_property

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.data.questions import Questions
from tallyrec.data.sparse_scores import SparseScores, scratch
from tallyrec.data.traffic import DAY
from tallyrec.models.auto.kernels import next_items as kernels
from tallyrec.models.auto.next.past import Past

CONTEXT = (
    "visit: items",
    "visit: none",
    "visit: share of items that are new to the log",
    "visit: share of items that the user has had",
    "visit: time since the log's end",
    "visit: has a time",
    "history: none",
    "history: visits",
    "history: items",
    "history: visits an item",
    "history: time since the last visit",
)

_MAX_GIVEN = 100  # the latest items of a visit, which are read
_VISIT_DECAY = 0.92  # for each later item of the visit
_N_LATEST = 20  # items of a history
_N_FAVOURITES = 100


class Asked:
    """A question's time is at most about a horizon after the log's end. An unknown one is that end."""

    def __init__(self, questions: Questions, past: Past) -> None:
        self.questions = questions
        self._past = past
        given = SparseScores.of(questions.given, 1 / questions.given.values).largest(_MAX_GIVEN)
        self._n_later = np.minimum(1 / given.values - 1, _MAX_GIVEN)
        self._given = given
        has_events = past.visits.counts[given.indices] > 0
        self.n_known = np.bincount(given.rows(), has_events, len(questions))
        self.visit = self.given(_VISIT_DECAY)

        self._has_time = ~np.isnan(questions.times)
        self._has_history = questions.stop_lines > questions.first_lines
        last_times = np.where(self._has_history, questions.histories.times[questions.stop_lines - 1], -np.inf)
        now = past.visits.now
        times = np.where(self._has_time, questions.times, np.clip(last_times, now, now + past.horizon))
        self._times = _within(times, now + past.horizon)
        self._waits = np.maximum(self._times - last_times, 0)
        self.history, self.habits, self.totals = self._described()

    def __len__(self) -> int:
        return len(self.questions)

    def given(self, decay: float) -> SparseScores:
        """The visit's items, each weighing ``decay`` times the one after it."""
        return self._given._replace(values=np.float32(decay) ** self._n_later)

    @cached_property
    def latest(self) -> SparseScores:
        """The history's latest items, with the number of its items that came later as values."""
        latest = self.history._replace(values=1 / self.history.values).largest(_N_LATEST)
        return latest._replace(values=1 / latest.values - 1)

    @cached_property
    def favourites(self) -> SparseScores:
        """The items that the history has most, and most recently."""
        counts = self.habits[:, kernels.USUAL] + np.float32(0.1) * self.habits[:, kernels.BY_VISITS]
        return self.history._replace(values=np.log1p(counts)).largest(_N_FAVOURITES)

    def habits_at(self, cells: Pairs) -> np.ndarray:
        """(cells, habits), with zeros for an item that is not in the history."""
        places = self.history.at(cells).astype(np.int64)
        rows = self.history.indptr[cells.pair_users()] + places - 1
        return np.vstack([self.habits, np.zeros((1, kernels.N_HABITS), np.float32)])[
            np.where(places, rows, -1)
        ]

    def mean_of_given(self, by_item: np.ndarray) -> np.ndarray:
        """(questions,): the mean of a number over each visit's items that have events, or 0."""
        sums = np.bincount(self._given.rows(), by_item[self._given.indices], len(self))
        return np.asarray(sums / np.maximum(self.n_known, 1), np.float32)

    @cached_property
    def context(self) -> np.ndarray:
        """(questions, `CONTEXT`)."""
        horizon, questions = self._past.horizon, self.questions
        n_items = self.history.indptr[1:] - self.history.indptr[:-1]
        n_had = np.bincount(self._given.rows(), self.history.at(self._given) > 0, len(self))
        n_given = np.minimum(questions.given.user_degrees() + questions.n_unknown, _MAX_GIVEN)
        columns = [
            np.log1p(self.n_known),
            n_given == 0,
            (n_given - self.n_known) / np.maximum(n_given, 1),
            n_had / np.maximum(n_given, 1),
            np.sqrt(np.maximum(self._times - self._past.visits.now, 0) / horizon) * self._has_time,
            self._has_time,
            ~self._has_history,
            np.log1p(self.totals[:, kernels.N_VISITS]),
            np.log1p(n_items),
            np.log((questions.stop_lines - questions.first_lines + 1) / (n_items + 1)),
            np.where(self._has_history, np.log(self._waits / horizon + 0.01), 0),
        ]
        return np.array(columns, np.float32).T

    def _described(self) -> tuple[SparseScores, np.ndarray, np.ndarray]:
        """The histories' items, with their places from 1 as values; their habits; and the totals."""
        questions, n_items = self.questions, self._past.visits.n_items
        visits = questions.histories
        room = int(np.minimum(questions.stop_lines - questions.first_lines, n_items).sum())
        history = SparseScores.with_room(len(self), room, n_items)
        habits, totals = np.zeros((room, kernels.N_HABITS), np.float32), np.zeros((len(self), 2), np.float32)
        kernels.describe_habits(
            (visits.items, visits.times, visits.line_visits),
            (questions.first_lines, questions.stop_lines, self._times, self._has_time),
            self.visit.compressed(),
            self._past.rarities,
            self._past.horizon,
            scratch(2 * n_items),
            (history.indptr, history.indices, habits, totals),
        )
        history = history.trimmed()
        history.values[:] = 1 + np.arange(len(history.values)) - history.indptr[history.rows()]
        return history, habits[: len(history.values)], totals


def _within(times: np.ndarray, latest: float) -> np.ndarray:
    """Later times are moved back by whole days, which keeps their time of day."""
    return np.asarray(times - DAY * np.maximum((times - latest) // DAY, 0))
