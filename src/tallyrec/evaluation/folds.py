"""Rolling folds: windows of equal length that step back from a log's present, each with its past."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

from tallyrec.data.dataset import Dataset
from tallyrec.data.goals import Goal
from tallyrec.data.present import beginning, warn_of_strays
from tallyrec.data.splits import as_of, select_events, time_text, timed_events
from tallyrec.data.traffic import DAY
from tallyrec.errors import DataError
from tallyrec.evaluation.holdout import HoldOut, Target, line_up_targets
from tallyrec.evaluation.next_in_visit import NextQuestions
from tallyrec.messages import counted, option

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Fold:
    """One window, lined up with the log as it stood before it."""

    number: int  # 0 ends at the log's present
    start: float
    end: float
    past: Dataset
    hold_outs: dict[Target, HoldOut]
    visits: NextQuestions | None


def rolling_folds(log: Dataset, horizon: float, n_folds: int, goal: Goal | None = None) -> Iterator[Fold]:
    """The folds that have at least one horizon of past, and a user to judge. Refuses a log with none."""
    events = timed_events(log)
    times = events.times
    last = events.present
    warn_of_strays(times, last, "The backtest leaves them out.")
    span = last - beginning(events.users, times)
    length = horizon * DAY
    n_fitting = min(n_folds, int(span // length) - 1)
    if span == 0:
        raise DataError("Every event has the same time, so there is no future to test on.")
    if n_fitting < 1:
        raise DataError(
            f"The log spans {span / DAY:.3g} days, and a backtest needs two horizons of {horizon:g}: one to "
            f"learn from and one to test on. Give a shorter {option('horizon')}."
        )
    if n_fitting < n_folds:
        logger.warning(
            "The log spans %.3g days, which is enough for %s of %g days, not %d.",
            span / DAY,
            counted(n_fitting, "fold"),
            horizon,
            n_folds,
        )

    n_judged, of_goal = 0, f" of the type {goal}" if goal else ""
    for number in range(n_fitting):
        end = last - number * length
        cut = end - length
        in_window = (times > cut) & (times <= end)
        past = as_of(log, cut)
        hold_outs = line_up_targets(past, select_events(log, in_window), goal) if in_window.any() else {}
        name = f"Fold {number}, after {time_text(cut)} until {time_text(end)}"
        visits = NextQuestions.of(log, cut, end)
        if hold_outs or visits:
            n_judged += 1
            judged = [hold_outs[Target.ALL].describe()] if hold_outs else []
            judged += [f"Asked what comes next in {counted(len(visits.users), 'visit')}."] if visits else []
            logger.info("%s. %s", name, " ".join(judged))
            yield Fold(number, cut, end, past, hold_outs, visits)
        else:
            logger.warning("%s, is left out: it has no event%s of a user who was seen before.", name, of_goal)
    if n_judged == 0:
        raise DataError(
            f"No user who was seen before returns{f' for {goal}' if goal else ''} in any window up to "
            f"{time_text(last)}, so nobody can be judged. Give a longer {option('horizon')}."
        )
