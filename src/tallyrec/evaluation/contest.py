"""The work of a backtest: every contender and baseline, fitted and judged on each fold."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from tallyrec.data.dataset import Dataset, sizes
from tallyrec.data.goals import Goal
from tallyrec.data.splits import time_text
from tallyrec.errors import DataError, SettingsError
from tallyrec.evaluation.accuracy import Accuracy, judge
from tallyrec.evaluation.als import ALS
from tallyrec.evaluation.baselines import TimeBaselines
from tallyrec.evaluation.estimators import Estimator, free_label, goal_setting, with_defaults
from tallyrec.evaluation.findings import Findings, Period, examples, list_figures
from tallyrec.evaluation.folds import Fold, rolling_folds
from tallyrec.evaluation.holdout import Target
from tallyrec.evaluation.outsiders import Outsider
from tallyrec.evaluation.pooling import FoldResult, Pooled
from tallyrec.evaluation.rankers import Ranker
from tallyrec.evaluation.revenue import Revenue
from tallyrec.messages import listed, shown
from tallyrec.models.base import AnyModel, Model

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Contest:
    """Who competes, by label, and on what terms."""

    estimators: Mapping[str, Estimator]
    horizon: float  # days
    k: int
    goal: Goal | None = None
    outsiders: Mapping[str, Outsider] = field(default_factory=dict)
    revenue: Revenue | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if shared := self.estimators.keys() & self.outsiders.keys():
            raise SettingsError(f"The label {shown(min(shared))} is taken. Choose another.")

    def findings(self, log: Dataset, n_folds: int, seed: int) -> Findings:
        """Run the folds that have a user to judge, and for which every contender can give lists."""
        covered = [each.folds for each in self.outsiders.values() if each.folds is not None]
        numbers = set(range(n_folds)).intersection(*covered)
        if not numbers:
            raise DataError(f"The lists are for none of the folds from 0 to {n_folds - 1}.")
        if len(numbers) < n_folds:
            logger.info("The lists are for the folds %s, so only those are run.", listed(sorted(numbers)))
        results: dict[Target, list[FoldResult]] = {target: [] for target in Target}
        periods = {}
        for fold in rolling_folds(log, self.horizon, max(numbers) + 1, self.goal):
            if fold.number not in numbers:
                continue
            if covered:
                logger.info("Its lists must not know of any event after %s UTC.", time_text(fold.start))
            periods[fold.number] = Period(fold.start, fold.end)
            for target, accuracies in self._judged(fold).items():
                results[target].append(self._result(log, fold, target, accuracies))
        if not periods:
            raise DataError("The log is too short for the folds that the lists are for.")
        targets = [
            Pooled(target, found, self.k, seed) for target, found in _reported(results).items() if found
        ]
        models = [label for label, model in self.estimators.items() if not isinstance(model, ALS)]
        return Findings(
            self.k,
            self.horizon,
            self.goal,
            sizes(log),
            periods,
            [*models, *self.outsiders],
            list(self.outsiders),
            targets,
            self.revenue.method if self.revenue else None,
        )

    def _judged(self, fold: Fold) -> dict[Target, dict[str, Accuracy]]:
        """Fit everything on one fold's past, and score it on each target, by label."""
        k, taken_labels = self.k, [*self.estimators, *self.outsiders]
        accuracies: dict[Target, dict[str, Accuracy]] = {target: {} for target in fold.hold_outs}

        def score(label: str, ranker: Ranker | AnyModel, target: Target) -> None:
            accuracies[target][label] = judge(ranker, fold.hold_outs[target], [k], keep_lists=True)

        baselines = TimeBaselines(fold.past, self.horizon, k, logging.DEBUG, self.goal)
        for target in fold.hold_outs:
            for name, baseline in baselines.rankers(target).items():
                score(free_label(name, taken_labels), baseline, target)
        if fold.visits:
            found = fold.visits.judge_baselines(fold.past, self.horizon, k)
            accuracies[Target.NEXT] = {free_label(name, taken_labels): each for name, each in found.items()}
        for label, outsider in self.outsiders.items():
            for target, lists in outsider.rankers(fold, k).items():
                score(label, lists, target)
        for label, model in self.estimators.items():
            started = time.perf_counter()
            for variant, targets in self._variants(model, baselines, list(fold.hold_outs)):
                ranker = variant.fit(fold.past, progress=self.progress)
                for target in targets:
                    score(label, ranker, target)
                if fold.visits and isinstance(ranker, Model):
                    accuracies[Target.NEXT][label] = fold.visits.judge(ranker, k)
            logger.info("Fitted and scored %s in %.1f s.", label, time.perf_counter() - started)
        return accuracies

    def _variants(
        self, model: Estimator, baselines: TimeBaselines, targets: list[Target]
    ) -> list[tuple[Estimator, list[Target]]]:
        """The copies of a model to fit, each with the targets that it serves. Only ALS is tuned for each."""
        if not isinstance(model, ALS):
            return [(with_defaults(model, horizon=self.horizon, goal=goal_setting(self.goal)), targets)]
        served: dict[float, list[Target]] = {}
        for target in targets:
            served.setdefault(baselines.als_half_life(model, target), []).append(target)
        return [(replace(model, half_life=days), its_targets) for days, its_targets in served.items()]

    def _result(
        self, log: Dataset, fold: Fold, target: Target, accuracies: dict[str, Accuracy]
    ) -> FoldResult:
        """What is kept of one fold. Its lists are not."""
        degrees = np.append(fold.past.pairs.user_degrees(), 0)
        if target is Target.NEXT and fold.visits:
            own = fold.past.users.indices(log.users.ids[fold.visits.users])
            return FoldResult(fold.number, fold.visits.users, accuracies, degrees[own])
        hold_out = fold.hold_outs[target]
        worths = self.revenue.in_window(fold, hold_out) if self.revenue else None
        return FoldResult(
            fold.number,
            log.users.indices(fold.past.users.ids[hold_out.users]),
            {label: replace(each, lists=None) for label, each in accuracies.items()},
            degrees[hold_out.users],
            list_figures(hold_out, accuracies, self.k, worths),
            0.0 if worths is None else float(worths.sum()),
            examples(hold_out, accuracies),
        )


def _reported(results: dict[Target, list[FoldResult]]) -> dict[Target, list[FoldResult]]:
    """The targets that say something of their own. A notice explains any gap."""
    if not results[Target.ALL]:
        logger.info("No user came back in these windows, so only visits are judged.")
    elif not results[Target.REPEATS]:
        logger.info("Nobody took an item again in these windows, so repeats are not reported.")
        return {target: found for target, found in results.items() if target is not Target.ALL}
    elif not results[Target.NEW]:
        logger.info("Nobody took a new item in these windows.")
    return results
