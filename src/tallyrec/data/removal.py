"""A model's data as if some users and items had never been in the log."""

from dataclasses import replace

import numpy as np

from tallyrec.data.dataset import Dataset, DatasetT, latest_time
from tallyrec.data.merging import reweighted
from tallyrec.data.removed import Removed, RemovedIds
from tallyrec.data.signed_rows import signed_rows
from tallyrec.data.splits import holds, without_ids
from tallyrec.data.traffic import DAY, MINUTE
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
    now = latest_time(data)
    if now is None:
        return record.with_ids(ids, np.full(len(ids), np.inf), has_twin)
    raw = signed_rows(data)
    until = _end_of_present(now, raw.rows.times)
    record = record.with_ids(ids, np.full(len(ids), until), has_twin)
    for each in filter(None, (raw, data.guests if side == "item" else None)):
        late = each.rows.where(each.rows.times > until)
        texts = getattr(each, f"{side}s").texts()[getattr(late, f"{side}s")]
        is_removed = ids.indices(texts) >= 0
        record = record.with_events(texts[is_removed], late.times[is_removed])
    return record


def _end_of_present(now: float, times: np.ndarray) -> float:
    """The last moment that another export could give for ``now``, if the log's times are whole days or so."""
    latest = times[times > now - DAY] if (times > now - DAY).any() else np.array([now])
    unit = next((unit for unit in (DAY, MINUTE, 1.0) if not (latest % unit).any()), None)
    return float(np.ceil(now)) if unit is None else now + unit - 0.001
