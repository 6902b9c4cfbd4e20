"""The baselines for each kind of hold-out. Those that use time are tuned without the test window."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.goals import Goal
from tallyrec.data.present import beginning, present
from tallyrec.data.splits import select_events, timed_events
from tallyrec.data.traffic import DAY
from tallyrec.evaluation.accuracy import judge
from tallyrec.evaluation.als import ALS
from tallyrec.evaluation.holdout import HoldOut, Target, line_up_targets
from tallyrec.evaluation.new_items import new_item_baselines
from tallyrec.evaluation.rankers import POPULARITY, Popularity, Ranker
from tallyrec.evaluation.trend_and_habit import DailyEvents, Habit, Trend

logger = logging.getLogger(__name__)

TIME_BASELINES = (POPULARITY, "trend", "habit")

# Half-lives to try, in horizons. The first wins a tie, and serves where there is nothing to choose on.
_TREND_GRID = (1 / 4, 1 / 2, 1 / 8, 1, 1 / 16, 2, 1 / 32, 4, 1 / 64, 16, math.inf)
_HABIT_GRID = (4, 2, 8, 1, 16, 1 / 2, 64, 1 / 4, 1 / 16, math.inf)
_ALS_GRID = (1, 4, 1 / 4, 16)  # few, since each costs a fit
_GOAL_WEIGHTS = (1, 3, 10, 100)  # of an event of the goal, where any other has 1
_MAX_VALIDATION_USERS = 20_000


class TimeBaselines:
    """Popularity, trend and habit for the ``horizon`` days after some training data.

    The last ``horizon`` days of that data, or at most its later half, are the validation window. A half-life
    is the one whose lists, made from the events before that window, have the best nDCG@k within it.

    With a ``goal``, popularity and trend count only its events. Habit counts all, with a weight for
    the goal that is chosen too.
    """

    def __init__(
        self, train: Dataset, horizon: float, k: int, log_level: int = logging.INFO, goal: Goal | None = None
    ) -> None:
        self.horizon = horizon
        self._log_level = log_level  # of the half-lives that are chosen
        self._k = k
        self._daily = DailyEvents(train, goal)
        events = timed_events(train)
        now = present(events.users, events.times)
        early = events.times <= now - min(horizon * DAY, (now - beginning(events.users, events.times)) / 2)
        self._earlier = DailyEvents(select_events(train, early), goal)
        hold_outs = (
            {} if early.all() else line_up_targets(self._earlier.data, select_events(train, ~early), goal)
        )
        self._validation = {target: _sampled(hold_out) for target, hold_out in hold_outs.items()}
        self._als_scores: dict[str, dict[Target, float]] = {}  # by the model's settings

    def rankers(self, target: Target) -> dict[str, Ranker]:
        """The `TIME_BASELINES` by name, each tuned for the target. On new items, habit may be trend."""
        earlier = self._earlier
        trend_days = self._best(_TREND_GRID, target, lambda days: self._ndcg(Trend(earlier, days), target))
        trend = Trend(self._daily, trend_days)
        habit: Ranker = trend
        chosen = f"trend {trend_days:.3g}, which habit follows"
        if target is not Target.NEW or earlier.goal is not None:
            earlier_trend = Trend(earlier, trend_days)

            def ndcg(days: float, weight: float) -> float:
                return self._ndcg(Habit(earlier, days, earlier_trend, weight), target)

            days = self._best(_HABIT_GRID, target, lambda days: ndcg(days, 1))
            is_weighted = earlier.goal is not None and target in self._validation
            weight = max(_GOAL_WEIGHTS, key=lambda weight: ndcg(days, weight)) if is_weighted else 1
            habit = Habit(self._daily, days, trend, weight)
            chosen = f"trend {trend_days:.3g}, habit {days:.3g}"
        self._log_choice(target, chosen)
        return dict(
            zip(TIME_BASELINES, (Popularity(self._daily.data, earlier.goal), trend, habit), strict=True)
        )

    def als_half_life(self, als: ALS, target: Target) -> float:
        """The half-life for ALS. Its trial fits serve every target."""

        def ndcg(days: float) -> float:
            trial = replace(als, half_life=days)
            if repr(trial) not in self._als_scores:
                trial.fit(self._earlier.data)
                self._als_scores[repr(trial)] = {each: self._ndcg(trial, each) for each in self._validation}
            return self._als_scores[repr(trial)][target]

        days = self._best(_ALS_GRID, target, ndcg)
        self._log_choice(target, f"ALS {days:.3g}")
        return days

    def _best(self, grid: tuple[float, ...], target: Target, ndcg: Callable[[float], float]) -> float:
        half_lives = [self.horizon * multiple for multiple in grid]
        return max(half_lives, key=ndcg) if target in self._validation else half_lives[0]

    def _ndcg(self, ranker: Ranker, target: Target) -> float:
        return judge(ranker, self._validation[target], [self._k]).overall[f"ndcg@{self._k}"]

    def _log_choice(self, target: Target, chosen: str) -> None:
        how = (
            "chosen before the cut" if target in self._validation else "by default, for lack of earlier data"
        )
        logger.log(self._log_level, "Half-life in days for %s, %s: %s.", target.phrase, how, chosen)


def baselines_for(hold_out: HoldOut, timed: TimeBaselines | None, seed: int) -> dict[str, Ranker]:
    """The baselines that suit a hold-out, by name. Give ``timed`` if its test set lies in the future."""
    if hold_out.new_items is not None:
        return new_item_baselines(hold_out.train, hold_out.new_items, seed)
    return (
        timed.rankers(hold_out.target) if timed else {POPULARITY: Popularity(hold_out.train, hold_out.goal)}
    )


def _sampled(hold_out: HoldOut) -> HoldOut:
    """At most `_MAX_VALIDATION_USERS` of the users, spread evenly."""
    n_users = hold_out.relevant.n_users
    return hold_out.take(np.arange(0, n_users, math.ceil(n_users / _MAX_VALIDATION_USERS)))
