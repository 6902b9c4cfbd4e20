"""A backtest's findings in plain words, and as plots of lifts with their intervals."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tallyrec.evaluation.findings import Findings
from tallyrec.evaluation.holdout import Target
from tallyrec.evaluation.pooling import MIN_USERS, Lift, Pooled
from tallyrec.messages import counted
from tallyrec.report.templates import percent

TITLES = {
    Target.NEW: "Items that are new to the user",
    Target.REPEATS: "Items that the user takes again",
    Target.ALL: "New items and repeats in one list",
    Target.NEXT: "What comes next in a visit",
}
BASELINES = {
    "popularity": "the best sellers of all time",
    "trend": "the recent best sellers",
    "habit": "the user's own recent items, and then the recent best sellers",
    "als": "the matrix factorization of the library implicit",
    "co-occurrence": "what shares visits with the visit's items",
    "sequential rules": "what tends to follow the visit's items",
}
_TONES = {"beats": "good", "loses to": "bad", "cannot be told from": ""}
_TICKS = (-0.9, -0.75, -0.5, -0.25, -0.1, -0.05, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 9, 19)
_MIN_TICK_GAP = 24  # per cent of the axis
_WIDEST = math.log(30)  # of the ratios on an axis


class Verdict(NamedTuple):
    """How one model did on one target."""

    tone: str
    title: str
    text: str


class _Row(NamedTuple):
    label: str
    tone: str
    text: str
    interval: str
    places: list[float]  # of the low end, the value and the high end, in per cent of the axis. Empty for none


class Plot(NamedTuple):
    """Lifts on a logarithmic axis."""

    title: str
    note: str
    rows: list[_Row]
    zero: float
    ticks: list[tuple[float, str]]

    @classmethod
    def of(cls, title: str, note: str, lifts: Mapping[str, Lift | None]) -> "Plot":
        """A row for each lift. None stands for too few users."""
        with np.errstate(divide="ignore"):
            logs = {
                label: np.clip(np.log1p(lift), -_WIDEST, _WIDEST) for label, lift in lifts.items() if lift
            }
        ends = np.concatenate([[0, 0.02], *logs.values()])
        margin = 0.06 * np.ptp(ends)

        def place(log: float) -> float:
            return round(float(100 * (log - ends.min() + margin) / (np.ptp(ends) + 2 * margin)), 1)

        ticks = [(place(0), "0")]
        for lift in sorted(_TICKS, key=lambda each: abs(math.log1p(each))):
            at = place(math.log1p(lift))
            if 3 < at < 97 and all(abs(at - taken) >= _MIN_TICK_GAP for taken, _ in ticks):
                ticks.append((at, f"{lift:+,.0%}"))
        rows = [
            _Row(label, "", "too few", "too few users", [])
            if lift is None
            else _Row(
                label,
                _TONES[lift.outcome],
                signed(lift.value),
                f"95% interval: {signed(lift.low)} to {signed(lift.high)}",
                [place(logs[label][end]) for end in (1, 0, 2)],
            )
            for label, lift in lifts.items()
        ]
        return cls(title, note, rows, place(0), ticks)


def signed(lift: float) -> str:
    """A lift in per cent."""
    if math.isinf(lift):
        return "+∞"
    return f"{lift:+,.0%}" if abs(lift) >= 0.0995 else f"{lift:+.1%}" if abs(lift) >= 0.0005 else "0%"


def lift_if_judged(pooled: Pooled, label: str, rival: str) -> Lift | None:
    """None where there are too few users for an interval."""
    return pooled.lift(label, rival) if pooled.n_users >= MIN_USERS else None


def verdicts(findings: Findings) -> list[Verdict]:
    """For each target, its best model against its best baseline, and against each other system."""
    found = []
    for pooled in findings.targets:
        subject = subject_of(findings, pooled)
        if subject is None:
            continue
        if pooled.n_users < MIN_USERS:
            text = f"Only {counted(pooled.n_users, 'user')} could be judged."
            found.append(Verdict("", f"{TITLES[pooled.target]}: no verdict", text))
            continue
        others = [label for label in pooled.ranked if label in findings.outsiders and label != subject]
        found += [
            _verdict(findings, pooled, subject, rival)
            for rival in (*others, pooled.best_baseline(findings.models))
        ]
    return found


def rivals_of(pooled: Pooled, subject: str) -> list[str]:
    """All the others, best first. Habit is left out where it is trend under another name."""
    rivals = [label for label in pooled.ranked if label != subject]
    is_twin = {"habit", "trend"} <= set(rivals) and pooled.are_alike("habit", "trend")
    return [label for label in rivals if not (is_twin and label == "habit")]


def subject_of(findings: Findings, pooled: Pooled) -> str | None:
    """The model that a target's plots are about: the best of our own, or else of the other systems."""
    models = [label for label in pooled.ranked if label in findings.models]
    return min(models, key=lambda label: label in findings.outsiders, default=None)


def _verdict(findings: Findings, pooled: Pooled, label: str, rival: str) -> Verdict:
    lift = pooled.lift(label, rival)
    is_baseline = rival not in findings.models
    name = "the best baseline" if is_baseline else rival
    size = "" if math.isinf(lift.value) else f" by {percent(abs(lift.value))}"
    headline = {
        "beats": f"{label} beats {name}{size}",
        "loses to": f"{label} loses to {name}{size}",
        "cannot be told from": f"no clear difference between {label} and {name}",
    }[lift.outcome]
    sentences = (
        [f"That baseline is {rival}: {BASELINES[rival]}."] if is_baseline and rival in BASELINES else []
    )
    own, theirs = (percent(pooled.mean("hit_rate", each)) for each in (label, rival))
    sentences += [
        f"Of the users who took such an item, {own} had one in their list from {label}, and {theirs} in that "
        f"from {rival}.",
        f"The lift in nDCG is {signed(lift.value)}, with a 95% interval from {signed(lift.low)} to "
        f"{signed(lift.high)}.",
    ]
    if len(pooled.results) > 1:
        sentences.append(f"It was ahead in {pooled.n_ahead(label, rival)} of {len(pooled.results)} windows.")
    return Verdict(_TONES[lift.outcome], f"{TITLES[pooled.target]}: {headline}", " ".join(sentences))
