"""A few users' lists, with the reasons for each entry."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tallyrec.data.table import Table, printable
from tallyrec.evaluation.findings import EXAMPLE_DECILES, latest_items
from tallyrec.models.base import AnyModel
from tallyrec.query.declarations import Recommend
from tallyrec.query.fitted import fitted

_N_ITEMS = 5
_MAX_REASONS = 3


class _Entry(NamedTuple):
    """One item of a list."""

    label: str
    score: float
    reasons: list[tuple[str, float]]  # items and terms, each with its share of what adds to the score


class Example(NamedTuple):
    """One user."""

    user: str
    degree: int
    recent: list[str]
    lists: dict[str, list[_Entry]]  # by title


def examples(model: AnyModel, kinds: Mapping[str, Mapping[str, bool]]) -> list[Example]:
    """Users with a short, a middling and a long history. ``kinds`` has the options of each list by title."""
    data = fitted(model).data
    degrees = data.pairs.user_degrees()
    by_degree = np.argsort(degrees, kind="stable")[np.count_nonzero(degrees == 0) :]
    names = data.items.texts() if data.names is None else data.names
    found = []
    for index in dict.fromkeys(by_degree[len(by_degree) * decile // 10] for decile in EXAMPLE_DECILES):
        user = model.user_ids[index]
        recent = list(map(printable, names[latest_items(data.events, index)])) if data.events else []
        lists = {title: _entries(model, user, options) for title, options in kinds.items()}
        found.append(Example(printable(user), degrees[index], recent, lists))
    return found


def item_labels(table: Table) -> list[str]:
    """The name of each row's item, or its id if items have no names."""
    return [printable(label) for label in table["name" if "name" in table else "item"]]


def _entries(model: AnyModel, user: int | str, options: Mapping[str, bool]) -> list[_Entry]:
    top = Recommend([user], _N_ITEMS, **options).answer(fitted(model)).table  # type: ignore[arg-type]
    return [
        _Entry(label, score, _reasons(model.explain([user], [item])))
        for item, label, score in zip(top["item"], item_labels(top), top["score"], strict=True)
    ]


def _reasons(explanation: Table) -> list[tuple[str, float]]:
    """The rows that add most to a score. Rows that lower it are left out, so no share is above 1."""
    gains = np.maximum(explanation["contribution"], 0)
    labels = item_labels(explanation)
    largest = np.argsort(-gains[:-1], kind="stable")[:_MAX_REASONS]  # the last row is the prior
    return [(labels[row], gains[row] / gains.sum()) for row in largest if gains[row] > 0]
