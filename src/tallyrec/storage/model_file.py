"""What a model file holds. ``docs/model-file.md`` describes it."""

import os
from typing import NamedTuple

from tallyrec.data.dataset import Dataset
from tallyrec.data.table import Table
from tallyrec.storage.archive import (
    archive_bytes,
    file_bytes,
    parse_archive,
    refusing_inconsistent,
    write_archive,
)
from tallyrec.storage.arrays import Header, State, prefixed
from tallyrec.storage.dataset import checked_dataset, dataset_state
from tallyrec.storage.migrations import migrated_model

_KIND = "model"
_LAST_TIME = 253_402_300_799  # the end of the year 9999
_PICKLE = "The pickled model"


class SavedModel(NamedTuple):
    """A fitted model as data, whatever its family."""

    name: str  # in the registry
    settings: Header
    data: Dataset
    trace: Table  # a row for each step of the fit
    scorer: State
    fit_time: float | None  # seconds since 1970, if it is known


def write(path: str | os.PathLike[str], saved: SavedModel) -> None:
    """Write a model file atomically."""
    write_archive(path, _KIND, _packed(saved))


def read(path: str | os.PathLike[str]) -> SavedModel:
    """Open a model file, checking all but the scorer's state."""
    return from_bytes(file_bytes(path), path)


def to_bytes(saved: SavedModel) -> bytes:
    """The bytes that `write` would write."""
    return archive_bytes(_KIND, _packed(saved))


def from_bytes(content: bytes, origin: object = _PICKLE) -> SavedModel:
    """Undo `to_bytes`. Errors name ``origin``."""
    state = parse_archive(content, _KIND, origin)
    del content  # as large as the model
    with refusing_inconsistent(origin, "model file"):
        return _unpacked(migrated_model(state))


def _packed(saved: SavedModel) -> State:
    data = dataset_state(saved.data)
    trace = {name: saved.trace[name] for name in saved.trace.columns}
    header = {
        "model": saved.name,
        "settings": saved.settings,
        "history": list(trace),
        "fit_time": saved.fit_time,
    }
    state = State({**header, **data.header}, data.arrays | prefixed("history", trace))
    return state.with_child("posterior", saved.scorer)


def _unpacked(content: State) -> SavedModel:
    fit_time = None if content.header["fit_time"] is None else content.number("fit_time")
    if fit_time is not None and not 0 <= fit_time <= _LAST_TIME:
        raise ValueError("fit_time is not a time")
    return SavedModel(
        name=content.entry("model", str),
        settings=content.entry("settings", dict),
        data=checked_dataset(content),
        trace=Table({name: content.arrays[f"history.{name}"] for name in content.entry("history", list)}),
        scorer=content.child("posterior"),
        fit_time=fit_time,
    )
