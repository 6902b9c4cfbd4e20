"""What a backtest finds besides its table: what the lists were like, what they earned, and examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tallyrec.data.events import Events
from tallyrec.data.goals import Goal
from tallyrec.data.splits import timed_events
from tallyrec.data.table import Table
from tallyrec.evaluation.accuracy import Accuracy
from tallyrec.evaluation.holdout import HoldOut
from tallyrec.evaluation.pooling import Example, ListFigures, Pooled

BEST_SELLER_SHARE = 0.01  # of the items, but at least as many as a list holds
EXAMPLE_DECILES = (2, 5, 9)  # of the length of a history
_N_RECENT = 5


class Period(NamedTuple):
    """One fold's window, in seconds since 1970."""

    start: float
    end: float


@dataclass(frozen=True, eq=False)
class Findings:
    """All that a page says about a backtest."""

    k: int
    horizon: float  # days
    goal: Goal | None
    sizes: Mapping[str, int]  # of the log, by noun
    periods: Mapping[int, Period]  # by fold
    models: Sequence[str]  # the labels of the contenders. Any other label is a baseline's
    outsiders: Sequence[str]  # those of them that are other systems
    targets: Sequence[Pooled]
    revenue_method: str | None


class Backtest(Table):
    """A backtest's table, which also carries what `tallyrec.write_report` needs for its page."""

    def __init__(self, columns: Mapping[str, ArrayLike], findings: Findings) -> None:
        super().__init__(columns)
        self.findings = findings


def list_figures(
    hold_out: HoldOut, accuracies: Mapping[str, Accuracy], k: int, worths: np.ndarray | None
) -> dict[str, ListFigures]:
    """The figures of each ranker's kept lists. ``worths`` is the money of each relevant pair."""
    relevant = hold_out.relevant
    degrees = hold_out.seen_pairs.item_degrees()
    best_sellers = np.argsort(-degrees, kind="stable")[: max(k, round(BEST_SELLER_SHARE * len(degrees)))]
    figures = {}
    for label, accuracy in accuracies.items():
        assert accuracy.lists is not None
        rows, places = (accuracy.lists >= 0).nonzero()
        items = accuracy.lists[rows, places]
        is_hit = np.isin(relevant.cells(relevant.n_items), rows * relevant.n_items + items)
        figures[label] = ListFigures(
            coverage=accuracy.overall[f"coverage@{k}"],
            best_seller_share=float(np.isin(items, best_sellers).sum() / max(len(items), 1)),
            revenue=0.0 if worths is None else float(worths[is_hit].sum()),
        )
    return figures


def examples(hold_out: HoldOut, accuracies: Mapping[str, Accuracy]) -> list[Example]:
    """The lists of judged users with a short, a middling and a long history, whatever their hits."""
    train, events = hold_out.train, timed_events(hold_out.train)
    degrees = train.pairs.user_degrees()[hold_out.users]
    by_degree = np.argsort(degrees, kind="stable")
    names = np.append(
        train.items.texts() if train.names is None else train.names, hold_out.outside_items.texts()
    )
    found = []
    for row in dict.fromkeys(by_degree[len(by_degree) * decile // 10] for decile in EXAMPLE_DECILES):
        recent = latest_items(events, hold_out.users[row])
        taken = set(hold_out.relevant.block(row, row + 1).indices.tolist())
        lists = {
            label: [(str(names[item]), item in taken) for item in each.lists[row].tolist() if item >= 0]
            for label, each in accuracies.items()
            if each.lists is not None
        }
        user = str(train.users.ids[hold_out.users[row]])
        found.append(Example(user, int(degrees[row]), names[recent].tolist(), len(taken), lists))
    return found


def latest_items(events: Events, user: int) -> list[int]:
    """The last few distinct items of one user, the latest first."""
    own = events.with_only(()).where(events.users == user)
    return list(dict.fromkeys(own.items[np.argsort(-own.times, kind="stable")].tolist()))[:_N_RECENT]
