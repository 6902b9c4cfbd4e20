"""From the paths, folders, patterns and pipes that a caller gives to files."""

import glob
import logging
import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TypeAlias

from tallyrec.errors import DataError, SettingsError
from tallyrec.io.text import format_suffix, temporary_copy
from tallyrec.messages import counted, listed

logger = logging.getLogger(__name__)

# A numbered part without an ending, an archive, or a format that is not read.
_OTHER_DATA = re.compile(r"[^.]*\d[^.]*|.*\.(zip|zst|7z|tar|tgz|gz|log|avro|orc|feather|arrow)", re.I)

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
"""A file, a folder or a pattern, or several."""

STDIN = Path("-")


def expand_paths(paths: Paths, suffixes: Sequence[str]) -> list[Path]:
    """The files that paths, folders and patterns stand for, each once. In a folder they need a suffix."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    if not isinstance(given, Iterable):
        raise SettingsError(f"Expected a path, not {type(paths).__name__}.")
    files: dict[Path, Path] = {}  # resolved -> as the caller would know it
    for path in given:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            found = type(path).__name__ if hasattr(path, "shape") else repr(path)
            raise SettingsError(f"Expected a path, not {found}.")
        try:
            files |= {file.resolve(): file for file in _expand(Path(os.path.expanduser(path)), suffixes)}  # noqa: PTH111
        except OSError as error:
            raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    if not files:
        raise DataError("No file was given.")
    return _without_empty(list(files.values()))


def _without_empty(files: list[Path]) -> list[Path]:
    """Files of no bytes, such as Spark's spare parts, add nothing to the others. Alone they are refused."""
    empty = {file for file in files if file != STDIN and file.is_file() and not file.stat().st_size}
    if not empty or len(empty) == len(files):
        return files
    logger.warning("Skipped %s: %s.", counted(len(empty), "empty file"), listed(sorted(empty), 5))
    return [file for file in files if file not in empty]


def _expand(path: Path, suffixes: Sequence[str]) -> list[Path]:
    """The files of one file, folder or pattern."""
    if path.is_dir():
        visible = [file for file in sorted(path.rglob("*")) if _may_be_data(file, path)]
        files = [file for file in visible if format_suffix(file) in suffixes]
        if not files:
            raise DataError(f"The folder {path} has no file that ends in {', '.join(suffixes)}.")
        skipped = [file.relative_to(path) for file in visible if format_suffix(file) not in suffixes]
        if doubtful := [file for file in skipped if _OTHER_DATA.fullmatch(file.name)]:
            raise DataError(
                f"The folder {path} also has {listed(doubtful, 5)}, which may hold data in another form.",
                f"Give a pattern for the files to read, such as {path / f'*{files[0].suffix}'}.",
            )
        if skipped:
            logger.info(
                "Skipped %s in %s: %s.", counted(len(skipped), "other file"), path, listed(skipped, 5)
            )
        return files
    if path == STDIN or path.exists():
        return [path]
    matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
    if not matches:
        raise DataError(f"There is no file {path}.")
    return [file for match in matches for file in _expand(Path(match), suffixes)]


def _may_be_data(file: Path, folder: Path) -> bool:
    """Whether a folder's entry is a file, but not hidden, Spark's marker, Excel's lock or a README."""
    is_hidden = any(part.startswith((".", "_", "~$")) for part in file.relative_to(folder).parts)
    is_readme = file.stem.lower() == "readme"
    return file.is_file() and not is_hidden and not is_readme


def rereadable(path: Path) -> AbstractContextManager[Path]:
    """The file itself, or a temporary copy of a pipe, which can be read only once."""
    if path == STDIN:
        return temporary_copy(nullcontext(sys.stdin.buffer))
    return nullcontext(path) if path.is_file() else temporary_copy(path.open("rb"))
