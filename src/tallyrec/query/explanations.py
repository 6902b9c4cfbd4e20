"""The table that explains a score, and its totals by part."""

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.pairs import Pairs
from tallyrec.data.table import Table
from tallyrec.data.vocabulary import text_array
from tallyrec.query.scorer import Explanation

TASTE = "taste"  # the part to which the history's items belong
PRIOR = "prior"


def explanation_table(data: Dataset, history: Pairs, explanation: Explanation) -> Table:
    """The history's items, largest contribution first, then a row for each term and last the prior's."""
    order = np.argsort(-explanation.history, kind="stable")
    items = history.indices[order]
    others = {**explanation.terms, PRIOR: explanation.prior}
    labels = [f"({part})" for part in others]
    columns = {
        "item": text_array([*data.items.ids[items].tolist(), *labels]),
        "contribution": np.append(explanation.history[order], list(others.values())).astype(np.float32),
    }
    if data.names is not None:
        columns["name"] = text_array([*data.names[items], *labels])
    if explanation.terms:
        columns["part"] = text_array([TASTE] * len(items) + list(others))
    return Table(columns)


def row_parts(table: Table) -> np.ndarray:
    """The part of each row of an `explanation_table`, whether or not it has that column."""
    return table["part"] if "part" in table else text_array([TASTE] * (len(table) - 1) + [PRIOR])


def part_totals(table: Table) -> dict[str, float]:
    """The sum of each part's contributions, from taste to the prior."""
    parts = row_parts(table)
    names = dict.fromkeys([TASTE, *parts.tolist()] if PRIOR in parts else parts.tolist())
    return {name: float(table["contribution"][parts == name].sum()) for name in names}
