"""A model's data as if some users and items had never been in the log."""

from dataclasses import replace

import numpy as np

from tallyrec.data.dataset import Dataset, DatasetT, latest_time
from tallyrec.data.merging import reweighted
from tallyrec.data.removed import Removed, RemovedIds
from tallyrec.data.signed_rows import signed_rows
from tallyrec.data.splits import holds, without_ids
from tallyrec.data.twin_ids import plain_spelling
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError


def removed_from(data: DatasetT, users: Vocabulary, items: Vocabulary, half_life: float | None) -> DatasetT:
    """The data without these ids, and with a digest of each. If no pair goes, it has the same ``pairs``."""
    rest = without_ids(data, users, items)
    if rest is None:
        noun = "edge" if data.is_graph else "user" if len(users) else "item"
        raise DataError(f"That would remove every {noun}. Delete the model instead.")
    if rest.pairs is not data.pairs:
        rest = reweighted(rest, half_life)
    removed = Removed(_recorded(data, rest, "user", users), _recorded(data, rest, "item", items))
    return replace(rest, removed=removed)


def _recorded(data: Dataset, rest: Dataset, side: str, ids: Vocabulary) -> RemovedIds:
    """The data's record of one side's removals, with these ids."""
    record: RemovedIds = getattr(data.removed, f"{side}s")
    if not len(ids):
        return record
    has_twin = holds(rest, side, [plain_spelling(text) or text for text in ids.texts().tolist()])
    return record.with_ids(ids, _removal_times(data, side, ids), has_twin)


def _removal_times(data: Dataset, side: str, ids: Vocabulary) -> np.ndarray:
    """The log's present, or an id's own last event if that is dated later. Infinite for an untimed log."""
    now = latest_time(data)
    if now is None:
        return np.full(len(ids), np.inf)
    raw = signed_rows(data)
    late = raw.rows.where(raw.rows.times > now)
    places = ids.indices(getattr(raw, f"{side}s").ids)[getattr(late, f"{side}s")]
    times = np.full(len(ids), now)
    np.maximum.at(times, places[places >= 0], late.times[places >= 0])
    return times
