"""The target "next": the visits of a window, each cut after its first few items, and three baselines."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tallyrec.data.company import FOLLOWERS, TOGETHER, fading
from tallyrec.data.dataset import Dataset
from tallyrec.data.event_rows import run_starts
from tallyrec.data.events import Events, sum_pairs
from tallyrec.data.liking import liked_log
from tallyrec.data.pairs import Pairs
from tallyrec.data.questions import USUAL_GIVEN, Cuts, given_items, ranges
from tallyrec.data.sparse_scores import SparseScores, union
from tallyrec.data.traffic import DAY
from tallyrec.data.visits import visits_of
from tallyrec.evaluation.accuracy import Accuracy
from tallyrec.io.inputs import as_interactions
from tallyrec.models.base import AnyModel
from tallyrec.numerics.thread_limit import allowed_threads
from tallyrec.numerics.threads import Threads
from tallyrec.query.declarations import RecommendNext
from tallyrec.query.fitted import fitted
from tallyrec.query.top import top_of_scores
from tallyrec.training.metrics import per_user_metrics

_MAX_QUESTIONS = 10_000  # of one window
_BLOCK_ROWS = 64
_TREND_HALF_LIFE, _HABIT_HALF_LIFE = 1 / 8, 4  # horizons
_TIE_BREAK = 1e-9  # the best seller's score in a baseline
_VISIT_DECAY = 0.7  # for each later item, in the sequential rules


@dataclass(frozen=True, eq=False)
class NextQuestions:
    """For each user who has a visit of several items in a window, the first such visit, cut at random."""

    given: Dataset  # with those users, and all the log's items
    wanted: Pairs
    users: np.ndarray  # their indices in the whole log

    @classmethod
    def of(cls, log: Dataset, start: float, end: float) -> Self | None:
        """None if no visit that starts after ``start`` has two items by ``end``."""
        visits = visits_of(liked_log(log).data)
        if visits is None:
            return None
        visits = visits.until(end)
        is_asked = (
            (visits.times[visits.starts[:-1]] > start) & (visits.sizes > 1) & (visits.users < log.n_users)
        )
        numbers = np.flatnonzero(is_asked)
        if len(numbers) == 0:
            return None
        rng = np.random.default_rng(0)
        numbers = np.sort(rng.permutation(numbers[run_starts(visits.users[numbers])])[:_MAX_QUESTIONS])
        cuts = Cuts(visits, numbers, rng.integers(1, np.minimum(visits.sizes[numbers], USUAL_GIVEN + 1)))
        rows, lines = cuts.given()
        events = Events(
            rows.astype(np.int32), visits.items[lines], np.ones(len(rows), np.float32), visits.times[lines]
        )
        pairs = sum_pairs(events.users, events.items, events.values, (len(numbers), log.n_items))
        users = visits.users[numbers]
        return cls(Dataset(log.users.take(users), log.items, pairs, events=events), cuts.wanted(), users)

    def judge(self, model: AnyModel, k: int) -> Accuracy:
        """How well a fitted model answers."""
        table = RecommendNext(n=k, visit=as_interactions(self.given)).answer(fitted(model)).table
        top = np.full((len(self.users), min(k, self.given.n_items)), -1)
        top[self.given.users.indices(table["user"]), table["rank"] - 1] = self.given.items.indices(
            table["item"]
        )
        return self._accuracy(top, k)

    def judge_baselines(self, past: Dataset, horizon: float, k: int) -> dict[str, Accuracy]:
        """Each fills its lists with recent best sellers, and lists a user's past only if people repeat."""
        visits = visits_of(liked_log(past).data)
        assert visits is not None and self.given.events is not None
        length, shape = horizon * DAY, (len(self.users), past.n_items)
        items = past.items.indices(self.given.items.ids)[self.given.events.items]
        events = self.given.events.where(items >= 0)
        given = given_items(events.users, items[items >= 0], events.times, shape)

        firsts, stops = visits.lines_of(past.users.indices(self.given.users.ids))
        rows, lines = ranges(firsts, stops - firsts)
        habits = sum_pairs(rows, visits.items[lines], fading(visits, _HABIT_HALF_LIFE * length)[lines], shape)
        excluded = given if visits.have_repeats else union([given, habits])
        trend = np.bincount(visits.items, fading(visits, _TREND_HALF_LIFE * length), past.n_items)
        trend = (_TIE_BREAK * trend / trend.max()).astype(np.float32)
        with Threads(allowed_threads()) as threads:
            together, followers = (
                company.table(visits, length, threads) for company in (TOGETHER, FOLLOWERS)
            )
        baselines = {
            "co-occurrence": SparseScores.of(given.binary()).times(together).to_pairs(),
            "sequential rules": SparseScores.of(given, _VISIT_DECAY ** (given.values - 1))
            .times(followers)
            .to_pairs(),
            "habit": habits,
        }
        columns = np.append(self.given.items.indices(past.items.ids), -1)  # the last serves empty places

        def accuracy(scores: Pairs) -> Accuracy:
            def scores_of(block: slice) -> np.ndarray:
                return np.asarray(scores.block(block.start, block.stop).to_scipy().toarray() + trend)

            top = top_of_scores(scores_of, min(k, past.n_items), excluded, None, _BLOCK_ROWS).items
            return self._accuracy(columns[top], k)

        return {name: accuracy(scores) for name, scores in baselines.items()}

    def _accuracy(self, top: np.ndarray, k: int) -> Accuracy:
        width = min(k, self.given.n_items)
        metrics = per_user_metrics(
            np.pad(top, [(0, 0), (0, width - top.shape[1])], constant_values=-1), self.wanted
        )
        metrics["precision"] *= width / k
        per_user = {f"{name}@{k}": values for name, values in metrics.items()}
        return Accuracy(per_user, {key: float(values.mean()) for key, values in per_user.items()})
