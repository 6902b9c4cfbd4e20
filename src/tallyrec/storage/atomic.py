"""Writing a file so that its path holds either the old content or all of the new."""

import errno
import glob
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tallyrec.storage.locking import hidden_name, locked, refusing_unwritable, writable_target

_TOKEN_BYTES = 4


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse, before any long work, a path that ``atomic_path`` could not write."""
    with refusing_unwritable(path):
        target = writable_target(path)
        with tempfile.NamedTemporaryFile(dir=target.parent, prefix=".") as trial:
            if target.exists():
                _copy_owners(target, Path(trial.name))


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a new file, which takes the place of ``path`` once the block has ended well.

    It lies in a hidden folder beside ``path``, which also catches any temporary files of its writer.
    It gets the owner, group and permissions of the file that it replaces.
    """
    with locked(path), refusing_unwritable(path):
        target = writable_target(path)
        _clear_temporaries(target)
        folder = target.with_name(f"{hidden_name(target)}.{secrets.token_hex(_TOKEN_BYTES)}.part")
        try:
            folder.mkdir()
            folder.chmod(folder.stat().st_mode & ~0o077)  # the old file may be private
            temporary = folder / "temporary"
            temporary.touch()
            mode = temporary.stat().st_mode
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.chmod(mode)  # some writers replace it with a private file
            if target.exists():
                shutil.copystat(target, temporary)  # with any access control list
                os.utime(temporary)
                _copy_owners(target, temporary)
            temporary.replace(target)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def discard(path: Path) -> None:
    """Remove a file, if it is there, and whatever killed writers of it have left."""
    with locked(path):
        _clear_temporaries(path.resolve())
        path.unlink(missing_ok=True)


def _copy_owners(old: Path, new: Path) -> None:
    """Keep a file's owner and group as far as this user may. Refuse if either would be shut out."""
    wanted = old.stat()
    if os.name == "posix":
        with suppress(OSError):
            os.chown(new, -1, wanted.st_gid)
        with suppress(OSError):  # only root may give a file away
            os.chown(new, wanted.st_uid, -1)
    got = new.stat()
    if wanted.st_mode & stat.S_IROTH:
        return
    if wanted.st_mode & stat.S_IRGRP:
        loser = None if got.st_gid == wanted.st_gid else f"group {wanted.st_gid}"
    else:
        loser = None if wanted.st_uid in (got.st_uid, 0) else f"owner, user {wanted.st_uid},"
    if loser:
        remedy = "Save it as root, or under another name"
        raise PermissionError(errno.EPERM, f"its {loser} could no longer read it. {remedy}")


def _clear_temporaries(target: Path) -> None:
    """Remove the temporaries of ``target``. The caller holds its lock, so their writers are dead."""
    token = "[0-9a-f]" * (2 * _TOKEN_BYTES)
    for temporary in target.parent.glob(f"{glob.escape(hidden_name(target))}.{token}.part"):
        shutil.rmtree(temporary, ignore_errors=True)
