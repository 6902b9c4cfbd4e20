"""The processors and memory that this process may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np
import psutil

from tallyrec.errors import LimitError
from tallyrec.numerics import cgroups

LINE_BYTES = 64  # of a cache line

_MAX_UNCHECKED_BYTES = 2**24  # so little is not worth asking the system about

_own_limit: ContextVar[float | None] = ContextVar("memory_limit", default=None)


@cache
def usable_cpus() -> int:
    """The processor count, within any affinity mask or control group's quota."""
    process = psutil.Process()
    count = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count()  # macOS
    return min([count or 1, *cgroups.cpu_quotas()])


@contextmanager
def memory_limited(limit: float | None) -> Iterator[None]:
    """Within the block, `free_memory` knows that this process may hold only ``limit`` bytes in all."""
    token = _own_limit.set(limit)
    try:
        yield
    finally:
        _own_limit.reset(token)


def free_memory() -> int:
    """The bytes that can still be allocated, within any worker's, control group's or address-space limit."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available, *cgroups.memory_room(used.rss)]
    if (limit := _own_limit.get()) is not None:
        room.append(int(limit) - used.rss)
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
