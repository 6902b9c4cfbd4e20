"""One writer at a time for each file, across processes and threads."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tallyrec.errors import TallyrecError
from tallyrec.settings import between

logger = logging.getLogger(__name__)

_MAX_NAME_LENGTH = 40  # characters, which leaves room for a suffix in any file system's 255 bytes


@contextmanager
def locked(path: str | os.PathLike[str], *, timeout: float | None = None) -> Iterator[None]:
    """Keep other writers away from a model file within the block, so that no change to it is lost.

    Put it around ``load`` and ``save``. Other blocks, saves and commands that write the file wait their turn,
    whether in another process or another thread. Readers never wait. The lock ends with its process.

    Parameters
    ----------
    path
        The file, which need not exist yet.
    timeout
        The seconds to wait for another writer before raising `TallyrecError`. By default there is no limit.

    Examples
    --------
    >>> model.save("plays.tally")
    >>> with tallyrec.locked("plays.tally"):
    ...     tallyrec.load("plays.tally").without_users("ana").save("plays.tally")
    """
    from filelock import FileLock, Timeout

    seconds = -1 if timeout is None else between(0, 1e9)("timeout", timeout)
    with refusing_unwritable(path):
        target = writable_target(path)
        lock_file = target.with_name(f"{hidden_name(target)}.lock")
        lock = FileLock(lock_file, is_singleton=True)  # so that a thread may take it again
        try:
            lock.acquire(blocking=False)
        except Timeout:
            logger.info("Waiting for another writer of %s to finish.", path)
            try:
                lock.acquire(timeout=seconds)
            except Timeout:
                raise _refusal(path, f"another writer still has it after {seconds:g} s") from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):  # Windows cannot remove an open file
                lock_file.unlink()  # filelock tries again if the file that it locks has been removed
        lock.release()


def hidden_name(target: Path) -> str:
    """How the names of a file's lock and temporaries begin."""
    if len(target.name) <= _MAX_NAME_LENGTH:
        return f".{target.name}"
    return f".{target.name[:_MAX_NAME_LENGTH]}~{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}"


def writable_target(path: str | os.PathLike[str]) -> Path:
    """Where ``path`` leads, which must be a regular file or a new name in a folder."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise _refusal(path, "it is a folder" if target.is_dir() else "it is not a regular file")
    if not target.parent.is_dir():
        raise _refusal(path, f"there is no folder {Path(path).parent}")
    return target


@contextmanager
def refusing_unwritable(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn the system's errors into one refusal that names ``path``."""
    try:
        yield
    except OSError as error:
        raise _refusal(path, error.strerror or str(error)) from error


def file_version(path: Path) -> tuple[int, ...] | None:
    """Numbers that change whenever a file is written or replaced. None if it is missing."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _refusal(path: object, reason: str) -> TallyrecError:
    return TallyrecError(f"Cannot write {path}: {reason}.")
