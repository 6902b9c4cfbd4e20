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


def ranking(
    data: Dataset,
    key: str,
    owners: np.ndarray,
    lists: Lists,
    entry: str = "item",
    *,
    are_probabilities: bool = False,
    cold: np.ndarray | None = None,
) -> Table:
    """A row for each listed ``entry``, an item or a user, with the name of the row's item if it has one.

    ``owners``, which fills the column ``key``, and ``cold`` go by list.
    """
    rows, places = (lists.items >= 0).nonzero()
    entries = lists.items[rows, places]
    columns = {
        key: owners[rows],
        entry: (data.items if entry == "item" else data.users).ids[entries],
        "rank": places + 1,
        "score": lists.scores[rows, places],
    }
    if data.names is not None and "item" in columns:
        columns["name"] = data.names[entries if entry == "item" else data.items.indices(owners)[rows]]
    if are_probabilities:
        columns["probability"] = columns["score"].copy()
    if cold is not None:
        columns["cold_start"] = cold[rows]
    return Table(columns)
