"""From lists of indices back to tables of ids."""

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.table import Table
from tallyrec.numerics.machine import require_memory
from tallyrec.query.request import AnyRequest
from tallyrec.query.top import Lists
from tallyrec.settings import whole

_BYTES_PER_ROW = 56


def page_of(request: AnyRequest) -> tuple[int, int]:
    """A request's ``n``, and its ``offset`` or 0, both checked."""
    fields = vars(request)
    return whole(1, 2**63)("n", fields["n"]), whole(0, 2**63)("offset", fields.get("offset", 0))


def list_length(request: AnyRequest, n_lists: int, longest: int) -> int:
    """The places up to the end of the page, cut to the ``longest`` possible list, if memory allows."""
    return checked_length(sum(page_of(request)), n_lists, longest)


def checked_length(n: object, n_lists: int, longest: int) -> int:
    """The same for a bare length."""
    length = min(whole(1, 2**64)("n", n), longest)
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
    offset: int = 0,
) -> Table:
    """A row for each listed ``entry``, an item or a user, with the name of the row's item if it has one.

    ``owners``, which fills the column ``key``, and ``cold`` go by list.
    The first ``offset`` places are left out.
    """
    rows, places = lists.filled(offset)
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
