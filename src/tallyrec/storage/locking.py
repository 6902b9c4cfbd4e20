"""One writer at a time for each file, across processes and threads."""

import hashlib
import logging
import math
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tallyrec.errors import TallyrecError
from tallyrec.settings import between

logger = logging.getLogger(__name__)

_MAX_NAME_LENGTH = 40  # characters, which leaves room for a suffix in any file system's 255 bytes
_LOCK_MODE = 0o666  # the file is empty, and every writer must be able to open it, whoever made it
_POLL_SECONDS = 0.05

# Lock files with their process and thread, which may take them again.
_holds: set[tuple[Path, int, int]] = set()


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
    seconds = math.inf if timeout is None else between(0, 1e9)("timeout", timeout)
    deadline = time.monotonic() + seconds
    with ExitStack() as holding:
        with refusing_unwritable(path):
            target = writable_target(path)
            lock_file = target.with_name(f"{hidden_name(target)}.lock")
            if not (_take(lock_file, holding) or _take(lock_file, holding)):  # the first may clear the way
                logger.info("Waiting for another writer of %s to finish.", path)
                while not _take(lock_file, holding):
                    if time.monotonic() >= deadline:
                        raise _refusal(path, f"another writer still has it after {seconds:g} s")
                    time.sleep(_POLL_SECONDS)
        yield


def _take(lock_file: Path, holding: ExitStack) -> bool:
    """Have a lock until ``holding`` closes, or return False if another thread or process has it."""
    from filelock import FileLock, Timeout

    hold = (lock_file, os.getpid(), threading.get_ident())
    if hold in _holds:
        return True
    try:
        holding.enter_context(FileLock(lock_file, mode=_LOCK_MODE).acquire(blocking=False))
    except Timeout:
        return False
    except PermissionError:
        tempfile.TemporaryFile(dir=lock_file.parent).close()  # raises if it is the folder that is closed
        if not _take_anothers(lock_file, holding):
            return False
    _holds.add(hold)
    holding.callback(_holds.remove, hold)
    holding.callback(_remove, lock_file)  # a waiter tries again if the file that it locks has been removed
    return True


def _take_anothers(lock_file: Path, holding: ExitStack) -> bool:
    """Lock a file that another user made, and that this one may at most read."""
    from filelock import lock_descriptor

    time.sleep(_POLL_SECONDS)  # a live writer opens its file to everyone just after making it
    with ExitStack() as opened, suppress(FileNotFoundError):
        try:
            descriptor = opened.enter_context(lock_file.open("rb")).fileno()
        except PermissionError:  # so no live writer made it
            lock_file.unlink()
            return False
        if lock_descriptor(descriptor, blocking=False) and os.fstat(descriptor).st_nlink > 0:
            holding.push(opened.pop_all())
            return True
    return False


def _remove(lock_file: Path) -> None:
    with suppress(OSError):  # Windows cannot remove an open file, and in /tmp only its owner can
        lock_file.unlink()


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
        raise _refusal(path, error.strerror or str(error)) from None


def file_version(path: Path) -> tuple[int, ...] | None:
    """Numbers that change whenever a file is written or replaced. None if it is missing."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _refusal(path: object, reason: str) -> TallyrecError:
    return TallyrecError(f"Cannot write {path}: {reason}.")
