"""Arrays that may be larger than memory: they are written to a temporary file in pieces, and then mapped.

A mapped page counts as this process's memory once it is read. `in_pieces` gives each one back after use.
"""

import mmap
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tallyrec.errors import TallyrecError
from tallyrec.numerics.machine import aligned_bytes

PIECE_BYTES = 2**22
_MAX_BYTES_IN_MEMORY = 2**20  # so little is not worth a file
_MAPPED_AT_ONCE = 2**21  # reading one page can map its neighbours, up to a huge page


class _Mapping(mmap.mmap):
    """Of a file without a name, which no other program can change or cut short."""

    spool: "Spool"


@dataclass(frozen=True)
class Spool:
    """Where the temporary files lie: in ``folder``, or else in the system's temporary one."""

    folder: Path | None = None

    def keep(self, pieces: Iterable[np.ndarray], size: int) -> np.ndarray:
        """The ``size`` bytes of all the pieces, as one uint8 array. Its file lasts for as long as it does."""
        if size <= _MAX_BYTES_IN_MEMORY:
            return joined_in_memory(pieces, size)
        try:
            with tempfile.TemporaryFile(prefix="tallyrec-", dir=self.folder) as file:
                file.writelines(piece.data for piece in pieces)
                file.flush()
                mapping = _Mapping(file.fileno(), size)
        except OSError as error:
            raise TallyrecError(
                f"Cannot keep {size / 1e6:,.0f} MB in a temporary file in "
                f"{self.folder or tempfile.gettempdir()}: {error.strerror or error}."
            ) from error
        mapping.spool = self
        return np.frombuffer(mapping, np.uint8)


def joined_in_memory(pieces: Iterable[np.ndarray], size: int) -> np.ndarray:
    """The ``size`` bytes of all the pieces, as one uint8 array that starts on a cache line."""
    content = aligned_bytes(size)
    first = 0
    for piece in pieces:
        content[first : first + len(piece)] = piece
        first += len(piece)
    return content


def concatenated(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Rows of one type, end to end: in the spool, if any are spooled. A lone array is not copied."""
    if len(arrays) == 1:
        return arrays[0]
    mappings = [mapping for mapping in map(_mapping_of, arrays) if mapping is not None]
    if not mappings:
        return np.concatenate(arrays)
    pieces = (piece for array in arrays for piece in in_pieces(array))
    content = mappings[0].spool.keep(pieces, sum(array.nbytes for array in arrays))
    return content.view(arrays[0].dtype).reshape(sum(map(len, arrays)), *arrays[0].shape[1:])


def as_bytes(array: np.ndarray) -> np.ndarray:
    """An array's bytes in C order, as uint8. They are copied only if they are not contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def in_pieces(array: np.ndarray) -> Iterator[np.ndarray]:
    """An array's bytes, a piece at a time. Of a spooled array, only the present piece takes memory."""
    content = as_bytes(array)
    for first in range(0, len(content), PIECE_BYTES):
        piece = content[first : first + PIECE_BYTES]
        yield piece
        release(piece)


def release(array: np.ndarray) -> None:
    """Give back the memory of a contiguous stretch of a spooled array. It can still be read."""
    mapping = _mapping_of(array)
    if mapping is None or not hasattr(mapping, "madvise"):
        return
    offset = array.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
    start = max(0, offset - offset % mmap.PAGESIZE - _MAPPED_AT_ONCE)
    mapping.madvise(mmap.MADV_DONTNEED, start, offset - start + array.nbytes + _MAPPED_AT_ONCE)


def _mapping_of(array: np.ndarray) -> _Mapping | None:
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return owner if isinstance(owner, _Mapping) else None
