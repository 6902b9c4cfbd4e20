"""The top of the report on a model that predicts: how good it is, what drives it, and what is rising."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallyrec.data.dataset import latest_time, sizes
from tallyrec.data.liking import undecayed_pairs
from tallyrec.data.splits import time_text
from tallyrec.data.table import Table
from tallyrec.data.vocabulary import text_array
from tallyrec.errors import DataError
from tallyrec.evaluation.contest import Contest
from tallyrec.evaluation.findings import Findings
from tallyrec.messages import counted_all, option, shown
from tallyrec.models.base import AnyModel
from tallyrec.query.capabilities import HasClock
from tallyrec.query.declarations import Explain, Recommend, Trending
from tallyrec.query.explanations import part_totals
from tallyrec.query.fitted import Fitted, fitted
from tallyrec.report.backtest import method_of
from tallyrec.report.examples import Example, examples, item_labels
from tallyrec.report.verdicts import TITLES, Plot, Verdict, lift_if_judged, rivals_of, verdicts

logger = logging.getLogger(__name__)

_LIST_LENGTH = 10
_N_EXPLAINED_USERS = 100
_N_EXPLAINED_ITEMS = 2
_N_RISING = 10
_MAX_RISING_DAYS = 7
_MIN_REPEAT_CHANCE = 0.001  # of the mean user's likeliest repeat, below which repeats are not shown
_NEW, _AGAIN = "New to them", "To take again"
_MEANINGS = {
    "taste": "what people with the same items take.",
    "trend": "what is popular now.",
    "habit": "how often and how lately the user took the item.",
    "event types": "what the user's views, carts and the like say, and how often they lead to the goal.",
    "prior": "how active the user is, and the item's sales of all time.",
}


class Outlook(NamedTuple):
    """The values of outlook.html."""

    purpose: str
    verdicts: list[Verdict]
    method: str
    plots: list[Plot]
    n_explained: int
    drivers: dict[str, list[tuple[str, float]]]  # for each kind of list, the parts and their shares
    meanings: dict[str, str]
    segment_note: str
    rising_note: str
    rising: Table | None
    examples: list[Example]

    @classmethod
    def of(cls, model: AnyModel, n_folds: int) -> "Outlook":
        fit = fitted(model)
        clock = HasClock.of(fit.scorer)
        days = None if clock is None else clock.horizon
        users = fit.data.users.ids[
            np.random.default_rng(0).permutation(fit.data.n_users)[:_N_EXPLAINED_USERS]
        ]
        kinds: dict[str, dict[str, bool]] = {_NEW: {}}
        if days and Recommend(users, 1, only_seen=True).answer(fit).table[
            "score"
        ].sum() > _MIN_REPEAT_CHANCE * len(users):
            kinds[_AGAIN] = {"only_seen": True}
        drivers = {title: _drivers(fit, users, options) for title, options in kinds.items()}
        parts = {part for shares in drivers.values() for part, _ in shares}
        findings, method = _measured(model, days, n_folds)
        return cls(
            _purpose(fit, days),
            verdicts(findings) if findings else [],
            method,
            _plots(findings) if findings else [],
            len(users),
            drivers,
            {part: meaning for part, meaning in _MEANINGS.items() if part in parts},
            _segment_note(fit),
            *_rising(fit, min(days or _MAX_RISING_DAYS, _MAX_RISING_DAYS)),
            examples(model, kinds),
        )


def _purpose(fit: Fitted, days: float | None) -> str:
    learned = f"It learned from {counted_all(sizes(fit.data))}"
    if days is None:
        return (
            "This model ranks items by each user's taste, since the log's times could not be "
            f"used. {learned}."
        )
    verb = "takes each item" if fit.goal is None else f"has an event of the type {fit.goal} with each item"
    span = "day" if days == 1 else f"{days:g} days"
    until = time_text(latest_time(fit.data) or 0)[:10]
    return f"This model gives the chance that a user {verb} in the next {span}. {learned}, up to {until}."


def _measured(model: AnyModel, days: float | None, n_folds: int) -> tuple[Findings | None, str]:
    """A backtest of the model's settings on its own events, and how it was done or why it was not."""
    if days is None:
        return None, "Not measured, since a backtest needs times. The command tallyrec evaluate measures it."
    if n_folds == 0:
        return None, "Not measured. The command tallyrec backtest measures it."
    logger.info("Measuring the model, which takes a fit for each fold. %s skips that.", option("folds", 0))
    fit = fitted(model)
    log = replace(fit.data, pairs=undecayed_pairs(fit.data), last_time=None)
    contest = Contest({type(model).__name__: model._unfitted_copy()}, days, _LIST_LENGTH, fit.goal)
    try:
        findings = contest.findings(log, n_folds, seed=0)
    except DataError as error:
        return None, f"Not measured. {error.finding}"
    return findings, (
        f"{method_of(findings)} The model was fitted again for that, with the same settings. This "
        "shows how well "
        "the lists foresee what people do, and not that displaying them changes it."
    )


def _plots(findings: Findings) -> list[Plot]:
    (label,) = findings.models
    return [
        Plot.of(
            TITLES[pooled.target],
            "The lift in nDCG, with its 95% interval",
            {f"Over {rival}": lift_if_judged(pooled, label, rival) for rival in rivals_of(pooled, label)},
        )
        for pooled in findings.targets
    ]


def _drivers(fit: Fitted, users: np.ndarray, options: Mapping[str, bool]) -> list[tuple[str, float]]:
    """Each part's mean share of what adds to a probability, the largest first."""
    top = Recommend(users, _N_EXPLAINED_ITEMS, **options).answer(fit).table  # type: ignore[arg-type]
    shares: defaultdict[str, float] = defaultdict(float)
    for user, item in zip(top["user"].tolist(), top["item"].tolist(), strict=True):
        gains = {
            part: max(total, 0)
            for part, total in part_totals(Explain([user], [item]).answer(fit).table).items()
        }
        for part, gain in gains.items():
            shares[part] += gain / (sum(gains.values()) + 1e-30) / len(top)
    return sorted(
        ((part, share) for part, share in shares.items() if share >= 0.005), key=lambda each: -each[1]
    )


def _segment_note(fit: Fitted) -> str:
    if fit.data.user_table.features is None:
        return ""
    if fit.segments is None:
        return "No column of the user table made newcomers' lists clearly better, so none is used for them."
    return (
        f"A newcomer's list follows their {shown(fit.segments.column)}, which proved better on the "
        "known users."
    )


def _rising(fit: Fitted, days: float) -> tuple[str, Table | None]:
    """A sentence, and the items whose number of people has risen most."""
    try:
        rising = Trending(days, _N_RISING, rising=True).answer(fit).table
    except DataError as error:
        return error.finding, None
    span = "day" if days == 1 else f"{days:g} days"
    if len(rising) == 0:
        return f"Nothing has risen in the last {span}.", None
    people = Trending(days, _N_RISING, allow=rising["item"]).answer(fit).table
    counts = dict(zip(people["item"].tolist(), people["score"].astype(int).tolist(), strict=True))
    columns = {
        "Item": text_array(item_labels(rising)),
        "People": np.array([counts[item] for item in rising["item"].tolist()]),
        "Rise": rising["score"].round(1),
    }
    note = f"The last {span} against the four such spans before. A rise is in standard deviations."
    return note, Table(columns)
