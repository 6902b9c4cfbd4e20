"""Saving a fit in progress, and taking it up again. ``docs/model-file.md`` has the format."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tallyrec.errors import ModelFileError, SettingsError
from tallyrec.messages import option
from tallyrec.settings import between
from tallyrec.storage.archive import (
    is_archive,
    read_archive,
    read_spooled_archive,
    refusing_inconsistent,
    write_archive,
)
from tallyrec.storage.arrays import State, prefixed
from tallyrec.storage.atomic import check_writable
from tallyrec.storage.migrations import migrated_checkpoint
from tallyrec.storage.spool import Spool
from tallyrec.training.trainer import Record, Trainer, as_columns

logger = logging.getLogger(__name__)

_KIND = "checkpoint"
_DEFAULT_SECONDS = 60.0
_MIN_FIT_TIME_PER_SAVE = 20  # by default, fitting takes at least this many times as long as saving


class FitIdentity(NamedTuple):
    """What a checkpoint must match."""

    model: str
    settings: Mapping[str, object]
    data: str  # a digest


class Checkpoints:
    """One fit's checkpoint file. The path is checked at once; set ``identify`` when the data is loaded."""

    identify: Callable[[], FitIdentity]

    def __init__(
        self,
        path: str | os.PathLike[str],
        every: float | None,
        resume: bool,
        spool: Spool | None = None,
        is_temporary: bool = False,
    ) -> None:
        self.is_temporary = is_temporary  # whether the file ends with the fit, and serves only a lost worker
        self.spool = spool  # to read the file through, if its arrays are meant for a cluster's workers
        self.path = Path(path)
        self.every = None if every is None else between(0, 1e9)("checkpoint_every", every)
        check_writable(self.path)
        self.usable = resume and self.path.exists()  # whether the file belongs to this fit
        if resume and not self.usable:
            logger.warning("There is no checkpoint %s, so the fit starts from the beginning.", self.path)
        elif not resume and self.path.exists() and self.path.stat().st_size:
            if not is_archive(self.path, _KIND):
                raise SettingsError(
                    f"{self.path} exists and is no checkpoint. Choose another with {option('checkpoint')}."
                )
            logger.warning(
                "Starting afresh. To go on from %s instead, add %s.", self.path, option("resume", True)
            )
        self._saved_at = time.monotonic()
        self._save_seconds = 0.0

    def is_due(self) -> bool:
        """Whether enough time has passed since the last save."""
        default = max(_DEFAULT_SECONDS, _MIN_FIT_TIME_PER_SAVE * self._save_seconds)
        return time.monotonic() - self._saved_at >= (default if self.every is None else self.every)

    def save(self, trainer: Trainer[object], records: list[Record]) -> None:
        """Write the trainer's state and the trace so far."""
        started = time.monotonic()
        state = trainer.state()
        trace = as_columns(records)
        header = self._identity._asdict() | {
            "run": state.header,
            "finished": trainer.finished,
            "history": list(trace),
        }
        write_archive(
            self.path, _KIND, State(header, prefixed("run", state.arrays) | prefixed("history", trace))
        )
        self.usable = True
        self._saved_at = time.monotonic()
        self._save_seconds = self._saved_at - started

    def restore(self, trainer: Trainer[object]) -> list[Record]:
        """Bring a new trainer up to the checkpoint, if there is one, and return its trace so far."""
        if self.spool is not None:
            _ = self._identity  # now, because after Ctrl-C the workers may be busy for minutes
        if not self.usable:
            return []
        if self.spool is None:
            content = read_archive(self.path, _KIND)
        else:
            content = read_spooled_archive(self.path, _KIND, self.spool)
        with refusing_inconsistent(self.path, "checkpoint"):
            content = migrated_checkpoint(content)
            self._check_identity(content)
            trainer.resume(content.child("run"))
            trainer.finished = bool(content.header["finished"])
            names = content.entry("history", list)
            columns = [content.arrays[f"history.{name}"].tolist() for name in names]
            records = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        logger.info("Resuming from %s: %s, %d of %d.", self.path, *trainer.progress())
        return records

    @cached_property
    def _identity(self) -> FitIdentity:
        return self.identify()

    def _check_identity(self, content: State) -> None:
        ours = self._identity
        theirs = FitIdentity(
            content.entry("model", str), content.entry("settings", dict), content.entry("data", str)
        )
        changed = [
            f"{name}={value!r}, not {ours.settings.get(name)!r}"
            for name, value in theirs.settings.items()
            if name != "n_threads" and value != ours.settings.get(name)
        ]
        if theirs.model != ours.model:
            raise ModelFileError(
                f"The checkpoint {self.path} was made from another model, {theirs.model}. To go on, choose "
                f"that model (--model {theirs.model}). Or delete the checkpoint, or fit without resuming."
            )
        if changed:
            fault = "other settings: " + ", ".join(changed)
        elif theirs.data != ours.data:
            fault = (
                "other data. If a release before 0.4.0 made it from this log, read the log with "
                f"{option('literal_ids', True)}, {option('event', 'none')} "
                f"and {option('value_kind', 'count')}"
            )
        else:
            return
        raise ModelFileError(
            f"The checkpoint {self.path} was made from {fault}. Delete it, or fit without resuming."
        )


@contextmanager
def open_checkpoints(
    path: str | os.PathLike[str] | None, every: float | None, resume: bool, spool: Spool | None
) -> Iterator[Checkpoints | None]:
    """The checkpoints that the caller asked for, if any.

    A fit on a cluster has a ``spool``. It always gets checkpoints, to go back to when a worker is lost.
    """
    if path is not None:
        yield Checkpoints(path, every, resume, spool)
    elif resume:
        raise SettingsError(f"{option('resume', True)} needs the checkpoint to go on from.")
    elif spool is None:
        yield None
    else:
        with TemporaryDirectory(prefix="tallyrec-") as folder:
            yield Checkpoints(Path(folder, "checkpoint"), every, resume, spool, is_temporary=True)
