"""From lists of indices back to tables of ids."""

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.table import Table
from tallyrec.numerics.machine import require_memory
from tallyrec.query.top import Lists
from tallyrec.settings import whole

_BYTES_PER_ROW = 56


def list_length(n: object, n_lists: int, longest: int) -> int:
    """``n`` checked and cut to the ``longest`` possible list. Refuses a table too large for memory."""
    length = min(whole(1, 2**63)("n", n), longest)
    n_rows = length * n_lists
    require_memory(_BYTES_PER_ROW * n_rows, f"A table of {n_rows:,} rows", "Ask for fewer lists at a time.")
    return length


def item_ranking(
    data: Dataset,
    key: str,
    owners: np.ndarray,
    lists: Lists,
    cold: np.ndarray | None = None,
    are_probabilities: bool = False,
) -> Table:
    """A row for each listed item. ``owners`` fills the column ``key``; it and ``cold`` go by list."""
    rows, places = np.nonzero(lists.items >= 0)
    items = lists.items[rows, places]
    columns = {
        key: owners[rows],
        "item": data.items.ids[items],
        "rank": places + 1,
        "score": lists.scores[rows, places],
    }
    if data.names is not None:
        columns["name"] = data.names[items]
    if are_probabilities:
        columns["probability"] = columns["score"].copy()
    if cold is not None:
        columns["cold_start"] = cold[rows]
    return Table(columns)


def user_ranking(
    data: Dataset,
    key: str,
    owners: np.ndarray,
    lists: Lists,
    names: np.ndarray | None = None,
    are_probabilities: bool = False,
) -> Table:
    """The same for lists of users. ``names`` are those of the ``owners``."""
    rows, places = np.nonzero(lists.items >= 0)
    columns = {
        key: owners[rows],
        "user": data.users.ids[lists.items[rows, places]],
        "rank": places + 1,
        "score": lists.scores[rows, places],
    }
    if names is not None:
        columns["name"] = names[rows]
    if are_probabilities:
        columns["probability"] = columns["score"].copy()
    return Table(columns)
