"""What a backtest's page says, gathered for its template, backtest.html."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tallyrec.data.splits import time_text
from tallyrec.data.table import Table
from tallyrec.data.traffic import DAY
from tallyrec.evaluation.findings import BEST_SELLER_SHARE, Findings, Period
from tallyrec.evaluation.holdout import Target
from tallyrec.evaluation.pooling import Example, Pooled
from tallyrec.messages import counted
from tallyrec.report.templates import percent, rendered
from tallyrec.report.verdicts import BASELINES, TITLES, Plot, lift_if_judged, rivals_of, subject_of, verdicts

_MAX_PLOTTED_FOLDS = 12


class _Section(NamedTuple):
    """One target."""

    title: str
    subject: str | None
    lead: str
    plots: list[Plot]
    headings: list[str]
    rows: dict[str, list[str]]  # by label
    note: str
    examples: Sequence[Example]
    sampled: list[str]  # the labels whose lists the examples show


def render_backtest(findings: Findings) -> str:
    """The page as HTML."""
    periods = findings.periods
    windows: dict[str, ArrayLike] = {
        "fold": list(periods),
        "learned from the events up to (UTC)": [time_text(each.start) for each in periods.values()],
        "judged on those up to": [time_text(each.end) for each in periods.values()],
    }
    return rendered(
        "backtest.html",
        method=method_of(findings),
        verdicts=verdicts(findings),
        sections=[_section(findings, pooled) for pooled in findings.targets],
        glossary=_glossary(findings),
        windows=Table(windows),
    )


def method_of(findings: Findings) -> str:
    """How the lists were judged, in a few sentences."""
    n_windows = len(findings.periods)
    cuts = "once" if n_windows == 1 else f"at {n_windows} dates"
    days = "day" if findings.horizon == 1 else f"{findings.horizon:g} days"
    hits = (
        "" if findings.goal is None else f" Only events of the type {findings.goal} count as taking an item."
    )
    if findings.goal is not None and any(each.target is Target.NEXT for each in findings.targets):
        hits += " Within a visit, any event does."
    return (
        f"A log of {counted(findings.sizes.get('user', 0) or findings.sizes['node'], 'user')} was "
        f"cut {cuts}. "
        f"Lists of {findings.k} items were made from the events before the cut, and compared with "
        "what each user "
        f"took in the next {days}.{hits}"
    )


def _section(findings: Findings, pooled: Pooled) -> _Section:
    subject = subject_of(findings, pooled)
    lead = f"Judged on the {counted(pooled.n_users, 'user')} who took such an item in a window."
    plots = []
    if subject is not None:
        lead += f" Each dot is the lift of {subject}, and each line its 95% interval."
        lead += f" Light users had up to {counted(pooled.median_degree, 'item')} before it."
        folds = list(pooled.by_fold().items())[:_MAX_PLOTTED_FOLDS] if len(pooled.results) > 1 else []
        groups = {"All": pooled} | {_window_name(findings.periods[fold]): part for fold, part in folds}
        groups |= pooled.by_history()
        for rival in rivals_of(pooled, subject):
            lifts = {name: lift_if_judged(part, subject, rival) for name, part in groups.items()}
            note = "" if rival in findings.models else BASELINES.get(rival, "")
            plots.append(Plot.of(f"Over {rival}", note[:1].upper() + note[1:], lifts))
    columns = _figures(findings, pooled)
    total = sum(each.revenue for each in pooled.results)
    has_revenue = findings.revenue_method is not None and pooled.results[0].figures
    sampled = [subject, *findings.outsiders, pooled.best_baseline(findings.models)]
    return _Section(
        TITLES[pooled.target],
        subject,
        lead,
        plots,
        list(columns),
        {label: [cells[row] for cells in columns.values()] for row, label in enumerate(pooled.ranked)},
        f"All that these users took of this kind was worth {total:,.0f}." if has_revenue else "",
        pooled.results[0].examples,
        [label for label in dict.fromkeys(sampled) if label is not None and label in pooled.ranked],
    )


def _figures(findings: Findings, pooled: Pooled) -> dict[str, list[str]]:
    """The cells of each column of a target's table, best ranker first."""
    labels = pooled.ranked
    columns = {
        "nDCG": [f"{pooled.mean('ndcg', label):.3f}" for label in labels],
        "Lists with a hit": [percent(pooled.mean("hit_rate", label)) for label in labels],
    }
    if not pooled.results[0].figures:
        return columns
    by_fold = np.array([[each.figures[label] for label in labels] for each in pooled.results])
    coverages, best_seller_shares, _ = by_fold.mean(axis=0).T
    columns |= {
        "Coverage": list(map(percent, coverages)),
        "Best sellers": list(map(percent, best_seller_shares)),
    }
    if findings.revenue_method is not None:
        columns["Revenue in hits"] = [f"{revenue:,.0f}" for revenue in by_fold[:, :, -1].sum(axis=0)]
    return columns


def _window_name(period: Period) -> str:
    moment = time_text(period.end)
    return f"To {moment[:10] if period.end - period.start >= DAY else moment[:16]}"


def _glossary(findings: Findings) -> dict[str, str]:
    terms = {
        "Hit": "a listed item that its user took in the window.",
        "nDCG": "a score from 0 to 1 for the hits in a list, in which the top places count most.",
        "Lift": (
            "how much higher one nDCG is than another. Its interval comes from resampling the users, so it "
            "does not cover how other weeks may differ. The windows show that."
        ),
        "Coverage": "the share of the items that are in anyone's list.",
        "Best sellers": (
            f"the share of the lists' places that go to the top {BEST_SELLER_SHARE:.0%} of the items, or to "
            f"the top {findings.k} in a small catalogue."
        ),
    }
    if findings.revenue_method is not None:
        terms["Revenue in hits"] = (
            f"what the users spent on listed items in all the windows, by {findings.revenue_method}. "
            "They spent it without seeing these lists."
        )
    return terms
