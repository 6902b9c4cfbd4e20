"""The container of model files and checkpoints: safetensors arrays, a JSON header, and their checksum."""

import hashlib
import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from tallyrec.errors import LimitError, ModelFileError
from tallyrec.numerics.machine import require_memory
from tallyrec.storage.arrays import Arrays, State
from tallyrec.storage.atomic import atomic_path
from tallyrec.storage.spool import PIECE_BYTES, Spool, in_pieces

FORMAT_VERSION = 7  # of every file that is written. `migrations` brings earlier ones up to it
_LENGTH_BYTES = 8  # a safetensors file starts with the length of its JSON index
_MAX_INDEX_BYTES = 10**8  # the format's own limit
_METADATA = "__metadata__"
_TYPE_NAMES: dict[np.dtype, str] = {np.dtype(bool): "BOOL"} | {  # as safetensors has them
    np.dtype(f"{kind}{size}"): f"{kind.upper()}{8 * size}"
    for kind, sizes in (("i", (1, 2, 4, 8)), ("u", (1, 2, 4, 8)), ("f", (2, 4, 8)))
    for size in sizes
}


def write_archive(path: str | os.PathLike[str], kind: str, content: State) -> None:
    """Write a file of this ``kind``, "model" or "checkpoint", atomically and a piece at a time."""
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        file.writelines(_file_pieces(kind, content))


def archive_bytes(kind: str, content: State) -> bytes:
    """A file's bytes, the same on every call."""
    return b"".join(_file_pieces(kind, content))


def read_archive(path: str | os.PathLike[str], kind: str) -> State:
    """Undo `write_archive`, refusing a file that is damaged, newer or of another kind."""
    return parse_archive(file_bytes(path), kind, path)


def read_spooled_archive(path: Path, kind: str, spool: Spool) -> State:
    """`read_archive` without the memory: the arrays are those of a copy in the ``spool``."""
    with _refusing_unreadable(path), _refusing_foreign(path, kind), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        pieces = (np.frombuffer(file.read(PIECE_BYTES), np.uint8) for _ in range(0, size, PIECE_BYTES))
        index, data = _index_and_data(spool.keep(pieces, size).data)
        metadata = dict(index.pop(_METADATA, {}))
        types = {name: dtype for dtype, name in _TYPE_NAMES.items()}
        arrays = {}
        for name, entry in index.items():
            start, end = entry["data_offsets"]
            arrays[name] = np.frombuffer(data[start:end], types[entry["dtype"]]).reshape(entry["shape"])
        if sum(array.nbytes for array in arrays.values()) != len(data):
            raise ValueError("the arrays do not fill the file")
    return _verified(arrays, metadata, kind, path)


def file_bytes(path: str | os.PathLike[str]) -> bytes:
    """A copy of a file. Nothing here maps one, since a mapped file that is overwritten kills its reader."""
    with _refusing_unreadable(path), Path(path).open("rb") as file:
        require_memory(2 * os.fstat(file.fileno()).st_size, f"Opening {path}", "Use a larger machine.")
        return file.read()


def parse_archive(content: bytes, kind: str, origin: object) -> State:
    """Undo `archive_bytes`. Errors name ``origin``."""
    with _refusing_foreign(origin, kind):
        arrays = load(content)
    index, _ = _index_and_data(memoryview(content))
    return _verified(arrays, index.get(_METADATA) or {}, kind, origin)


def format_of(content: State) -> int:
    """The format that a file's header gives, where the checksum covers it. That of format 1 gives none."""
    return content.entry("format", int) if "format" in content.header else 1


def is_archive(path: Path, kind: str) -> bool:
    """Whether a file says that it is of this kind, without reading its arrays."""
    try:
        with path.open("rb") as file:
            length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
            if length > _MAX_INDEX_BYTES:
                return False
            return bool(json.loads(file.read(length))[_METADATA]["tallyrec"] == kind)
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return False


@contextmanager
def refusing_inconsistent(origin: object, noun: str) -> Iterator[None]:
    """Turn the errors of unpacking content that tallyrec could not have written into one refusal."""
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelFileError(f"{origin} is not a consistent {noun}: {error}") from error


def digest(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    """SHA-256 of the text, then of each array in name order: its name, type, shape and bytes."""
    checksum = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        checksum.update(f"\n{name} {array.dtype.str} {list(array.shape)}\n".encode())
        for piece in in_pieces(array):
            checksum.update(piece.data)
    return checksum.hexdigest()


def _file_pieces(kind: str, content: State) -> Iterator[bytes | memoryview]:
    """A safetensors file. That library's own writer would take all of a spooled array into memory."""
    arrays = {name: np.ascontiguousarray(array) for name, array in content.arrays.items()}
    header = json.dumps({**content.header, "format": FORMAT_VERSION})
    metadata = {
        "tallyrec": kind,
        "format": str(FORMAT_VERSION),
        "header": header,
        "sha256": digest(header, arrays),
    }
    names = sorted(arrays, key=lambda name: (-arrays[name].itemsize, name))  # which keeps each one aligned
    index: dict[str, object] = {_METADATA: metadata}
    start = 0
    for name in names:
        array = arrays[name]
        offsets = [start, start + array.nbytes]
        index[name] = {"dtype": _TYPE_NAMES[array.dtype], "shape": array.shape, "data_offsets": offsets}
        start += array.nbytes
    text = json.dumps(index, separators=(",", ":")).encode()
    text = text.ljust(_LENGTH_BYTES * math.ceil(len(text) / _LENGTH_BYTES))
    if len(text) > _MAX_INDEX_BYTES:
        raise LimitError(
            f"A {kind} file's header takes at most {_MAX_INDEX_BYTES:,} bytes, not {len(text):,}."
        )
    yield len(text).to_bytes(_LENGTH_BYTES, "little") + text
    for name in names:
        yield from (piece.data for piece in in_pieces(arrays[name]))


def _index_and_data(content: memoryview) -> tuple[dict[str, dict], memoryview]:
    length = int.from_bytes(content[:_LENGTH_BYTES], "little")
    if length > _MAX_INDEX_BYTES:
        raise ValueError("the header is too large")
    end = _LENGTH_BYTES + length
    return dict(json.loads(bytes(content[_LENGTH_BYTES:end]))), content[end:]


def _verified(arrays: Arrays, metadata: Mapping[str, str], kind: str, origin: object) -> State:
    _check_kind(origin, kind, metadata)
    header = str(metadata.get("header", ""))
    if metadata.get("sha256") != digest(header, arrays):
        raise ModelFileError(f"{origin} is damaged: its content does not match its checksum.")
    try:
        entries = dict(json.loads(header))
    except (ValueError, TypeError) as error:
        raise ModelFileError(f"{origin} is damaged: its header is not a JSON object.") from error
    if metadata["format"] != str(entries.get("format", 1)):
        raise ModelFileError(f"{origin} is damaged: its content is not that of format {metadata['format']}.")
    return State(entries, arrays)


@contextmanager
def _refusing_unreadable(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelFileError(f"Cannot read {path}: {error.strerror or error}.") from None


@contextmanager
def _refusing_foreign(origin: object, kind: str) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise ModelFileError(
            f"{origin} is not a tallyrec {kind} file, or is cut short or damaged ({error})."
        ) from error


def _check_kind(origin: object, kind: str, metadata: Mapping[str, str]) -> None:
    if metadata.get("tallyrec") != kind:
        raise ModelFileError(f"{origin} is not a tallyrec {kind} file.")
    if metadata.get("format") not in [str(version) for version in range(1, FORMAT_VERSION + 1)]:
        raise ModelFileError(
            f"{origin} has format {metadata.get('format')!r}, and this release reads formats up to "
            f"{FORMAT_VERSION}. It comes from a newer release: upgrade tallyrec."
        )
