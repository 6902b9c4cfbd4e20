"""Two arms between which users are split, and a verdict that stays valid however often it is looked at."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sql

from tallyrec.data.traffic import DAY
from tallyrec.live import schema
from tallyrec.live.store import Store

ALPHA = 0.05  # the chance that equal arms ever get a winner
MIN_USERS = 100  # in each arm, before which a mean is not taken to be normal
WINDOW = DAY  # after a user's first list, in which their outcome is counted
MAX_OUTCOME = 20  # items, so that no robot decides

_USUAL_EFFECT = (
    0.05  # standard deviations of a user's outcome. The interval is tightest for such a difference
)
_SPLIT_PRIOR = 50.0  # users in each arm, of the beta prior for a split that is not even
_SPLIT_ODDS = 1000  # for an uneven split. An even one reaches them once in as many experiments


class Arm(NamedTuple):
    """One arm's users, and the outcomes of those whose window has closed."""

    name: str
    users: int
    finished: int
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / max(self.finished, 1)

    @property
    def variance(self) -> float:
        """At least what one user with an outcome of their own would give it."""
        return max(self.squares - self.total * self.mean, 1) / max(self.finished - 1, 1)


@dataclass(frozen=True)
class Experiment:
    """The served model's arm, and the one that it is tried against."""

    arms: tuple[Arm, Arm]

    @property
    def difference(self) -> float:
        """The first arm's mean outcome, less the second's."""
        return self.arms[0].mean - self.arms[1].mean

    @property
    def interval(self) -> tuple[float, float] | None:
        """Robbins's normal-mixture confidence sequence for the difference. None for too few users."""
        variance = sum(arm.variance / max(arm.finished, 1) for arm in self.arms)
        if min(arm.finished for arm in self.arms) < MIN_USERS:
            return None
        mixture = _USUAL_EFFECT**2 * sum(arm.variance for arm in self.arms) / 2
        ratio = 1 + mixture / variance
        width = math.sqrt(variance**2 * ratio / mixture * math.log(ratio / ALPHA**2))
        return self.difference - width, self.difference + width

    @property
    def is_split_even(self) -> bool:
        """A sequential test that each user is as likely to be in one arm as in the other."""
        first, second = (arm.users for arm in self.arms)
        uneven = _log_beta(_SPLIT_PRIOR + first, _SPLIT_PRIOR + second) - _log_beta(
            _SPLIT_PRIOR, _SPLIT_PRIOR
        )
        return uneven + (first + second) * math.log(2) < math.log(_SPLIT_ODDS)

    @property
    def winner(self) -> str | None:
        interval = self.interval
        if interval is None or not self.is_split_even or interval[0] <= 0 <= interval[1]:
            return None
        return self.arms[int(self.difference < 0)].name

    @property
    def verdict(self) -> str:
        """The finding in words."""
        first, second = self.arms
        if not self.is_split_even:
            return (
                f"The split is uneven, with {first.users:,} users against {second.users:,}, so no "
                "result can be trusted. Look for requests that fail in one arm."
            )
        if (interval := self.interval) is None:
            return f"Too early. Each arm needs {MIN_USERS} users whose first list is a day old."
        finding = f"{self.winner} wins." if self.winner else "No winner yet."
        return (
            f"{finding} A user takes {first.mean:.3g} items in a day under {first.name}, and "
            f"{second.mean:.3g} under {second.name}. The difference is between "
            f"{interval[0]:+.2g} and {interval[1]:+.2g}."
        )

    def summary(self) -> dict[str, object]:
        """The same, ready for JSON."""
        return {
            "arms": [
                {"name": a.name, "users": a.users, "finished": a.finished, "mean": a.mean} for a in self.arms
            ],
            "difference": self.difference,
            "interval": self.interval,
            "is_split_even": self.is_split_even,
            "winner": self.winner,
            "verdict": self.verdict,
        }


def arm_of(store: Store, experiment: str, user: str) -> int:
    """A user's arm. It is the same in every process, and unrelated to their arm in another experiment."""
    return int(store.digest(f"{experiment}\0{user}")[-1], 16) % 2


def settle(store: Store, now: float, is_hit: sql.ColumnElement[bool]) -> None:
    """Count the outcome of each user whose window has closed, so that their events need not be kept."""
    events, exposures = schema.events.c, schema.exposures.c
    n_items = sql.func.count(events.item_id.distinct())
    outcome = sql.select(sql.case((n_items > MAX_OUTCOME, MAX_OUTCOME), else_=n_items)).where(
        events.user_id == exposures.user_id,
        events.position > exposures.position,
        events.time.between(exposures.time - schema.MAX_LATENESS, exposures.time + WINDOW),
        is_hit,
    )
    is_due = exposures.outcome.is_(None) & (exposures.time + WINDOW <= now)
    with store.reading() as connection:
        users = connection.scalars(sql.select(exposures.user_id).where(is_due)).all()
    for first in range(0, len(users), 500):
        with store.writing() as connection:
            update = schema.exposures.update().where(
                is_due, exposures.user_id.in_(users[first : first + 500])
            )
            connection.execute(update.values(outcome=outcome.scalar_subquery()))


def measured(store: Store, names: Sequence[str]) -> Experiment:
    """The experiment between two arms, of which the second gives it its name."""
    columns, total = schema.exposures.c, sql.func.sum
    sums = (
        sql.func.coalesce(total(each), 0) for each in (columns.outcome, columns.outcome * columns.outcome)
    )
    query = sql.select(columns.arm, sql.func.count(), sql.func.count(columns.outcome), *sums)
    with store.reading() as connection:
        rows = connection.execute(query.where(columns.experiment == names[1]).group_by(columns.arm))
        found = {arm: figures for arm, *figures in rows}
    first, second = (Arm(name, *found.get(arm, (0, 0, 0, 0))) for arm, name in enumerate(names))
    return Experiment((first, second))


def _log_beta(first: float, second: float) -> float:
    return math.lgamma(first) + math.lgamma(second) - math.lgamma(first + second)
