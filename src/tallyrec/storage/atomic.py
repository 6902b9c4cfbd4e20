"""Writing a file so that its path holds either the old content or all of the new."""

import glob
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tallyrec.storage.locking import hidden_name, locked, refusing_unwritable, writable_target

_TOKEN_BYTES = 4


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse, before any long work, a path that ``atomic_path`` could not write."""
    with refusing_unwritable(path):
        tempfile.TemporaryFile(dir=writable_target(path).parent).close()


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a new file, which takes the place of ``path`` once the block has ended well.

    It lies in a hidden folder beside ``path``, which also catches any temporary files of its writer.
    """
    with locked(path), refusing_unwritable(path):
        target = writable_target(path)
        _clear_temporaries(target)
        folder = target.with_name(f"{hidden_name(target)}.{secrets.token_hex(_TOKEN_BYTES)}.part")
        try:
            folder.mkdir()
            temporary = folder / "temporary"
            temporary.touch()
            mode = temporary.stat().st_mode
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.chmod(mode)  # some writers replace it with a private file
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def discard(path: Path) -> None:
    """Remove a file, if it is there, and whatever killed writers of it have left."""
    with locked(path):
        _clear_temporaries(path.resolve())
        path.unlink(missing_ok=True)


def _clear_temporaries(target: Path) -> None:
    """Remove the temporaries of ``target``. The caller holds its lock, so their writers are dead."""
    token = "[0-9a-f]" * (2 * _TOKEN_BYTES)
    for temporary in target.parent.glob(f"{glob.escape(hidden_name(target))}.{token}.part"):
        shutil.rmtree(temporary, ignore_errors=True)
