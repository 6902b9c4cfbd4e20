"""A file's lines of text, unpacked if it is compressed."""

import bz2
import gzip
import lzma
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, cast

from tallyrec.errors import DataError, OptionNeededError, SettingsError
from tallyrec.io.options import Layout
from tallyrec.messages import option, shown

_OPENERS: dict[str, Callable[..., IO[str]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
UNPACKING_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)


def format_suffix(path: Path) -> str:
    """The suffix that names a file's format: ".csv" for "log.csv.gz", and for a rotated "log.csv.1"."""
    if path.suffix.lower() in _OPENERS:
        path = path.with_suffix("")
    if path.suffix[1:].replace("-", "").isdecimal():
        path = path.with_suffix("")
    return path.suffix.lower()


def text_lines(path: Path, origin: str, layout: Layout) -> Iterator[str]:
    """The lines with their own endings. Those under ``layout.skip`` come empty, to keep the numbering."""
    opener = _OPENERS.get(path.suffix.lower(), open)
    try:
        with opener(path, "rt", encoding=layout.encoding or "utf-8", newline="") as file:
            first = file.readline().removeprefix("\ufeff")
            if "\0" in first:
                raise _not_text(origin, layout, first.encode()[:20])
            yield "\n" if layout.skip else first
            for _ in zip(range(layout.skip - 1), file, strict=False):
                yield "\n"
            yield from file
    except UnicodeDecodeError as error:
        raise _not_text(origin, layout, error.object[max(error.start - 15, 0) : error.end + 15]) from None
    except LookupError:
        raise SettingsError(
            f"{shown(layout.encoding)} is not an encoding. Try utf-8, cp1252 or utf-16."
        ) from None
    except (*UNPACKING_ERRORS, UnicodeError) as error:
        is_damaged = opener is not open and getattr(error, "errno", None) is None
        raise DataError(f"{origin} {'is damaged and ' * is_damaged}cannot be read: {error}.") from None


def unpacked(path: Path) -> AbstractContextManager[Path]:
    """The file itself, or a temporary copy of what it holds if it is compressed. Its checksum is checked."""
    opener = _OPENERS.get(path.suffix.lower())
    return nullcontext(path) if opener is None else temporary_copy(cast(IO[bytes], opener(path, "rb")))


@contextmanager
def temporary_copy(opened: AbstractContextManager[IO[bytes]]) -> Iterator[Path]:
    """A file with the bytes of a stream, for the length of the block."""
    with TemporaryDirectory(prefix="tallyrec-") as folder:
        copy = Path(folder, "copy")
        with opened as stream, copy.open("wb") as file:
            shutil.copyfileobj(stream, file, 1 << 20)
        yield copy


def _not_text(origin: str, layout: Layout, near: bytes) -> DataError:
    """The error for a file in another encoding, showing the bytes ``near`` the fault."""
    return OptionNeededError(
        f"{origin} is not {layout.encoding or 'UTF-8'} text: it holds {near!r}.",
        f"Give its encoding with {option('encoding')}, such as cp1252 or latin-1 for Western European text, "
        "or utf-16 for Excel's Unicode text.",
        ["encoding"],
    )
