"""The processors and memory that this process may use."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import numpy as np
import psutil

from tallyrec.errors import LimitError

LINE_BYTES = 64  # of a cache line

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_MAX_UNCHECKED_BYTES = 2**24  # so little is not worth asking the system about

_own_limit: ContextVar[float | None] = ContextVar("memory_limit", default=None)


@cache
def usable_cpus() -> int:
    """The processor count, within any affinity mask or container quota."""
    import joblib

    return int(joblib.cpu_count())


@contextmanager
def memory_limited(limit: float | None) -> Iterator[None]:
    """Within the block, `free_memory` knows that this process may hold only ``limit`` bytes in all."""
    token = _own_limit.set(limit)
    try:
        yield
    finally:
        _own_limit.reset(token)


def free_memory() -> int:
    """The bytes that can still be allocated, within any worker's, container's or address-space limit."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if (limit := _own_limit.get()) is not None:
        room.append(int(limit) - used.rss)
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            room.append(int(Path(path).read_text()) - used.rss)
    if hasattr(process, "rlimit"):
        for resource, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            soft_limit, _ = process.rlimit(resource)
            if soft_limit != psutil.RLIM_INFINITY:
                room.append(soft_limit - taken)
    return max(0, min(room))


def aligned_bytes(size: int) -> np.ndarray:
    """A uint8 array of zeros that starts on a cache line."""
    memory = np.zeros(size + LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % LINE_BYTES
    return memory[start : start + size]


def require_memory(needed: float, work: str, remedy: str) -> None:
    """Raise `LimitError`, naming the ``work`` and a ``remedy``, unless ``needed`` bytes are free."""
    if needed <= _MAX_UNCHECKED_BYTES:
        return
    free = free_memory()
    if needed > free:
        raise LimitError(
            f"{work} needs about {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {remedy}"
        )
