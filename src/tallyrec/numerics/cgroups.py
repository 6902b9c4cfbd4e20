"""The limits of Linux's control groups, which containers, systemd and Slurm set.

Groups nest, and a process is bound by its own group and by each one above it. The two versions of the
interface name their files differently, and one machine may use both.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIPS = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")
_QUOTA_FILES = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")  # a group has the first or the others

# The memory of a group's processes that the system cannot take back, as it can its cache of files.
_HELD_BY_LIMIT_FILE = {"memory.max": ("anon", "shmem"), "memory.limit_in_bytes": ("total_rss", "total_shmem")}


def memory_room(own_bytes: int) -> Iterator[int]:
    """The bytes left under each limit, for a process that holds ``own_bytes`` itself."""
    for group in _groups("memory"):
        for limit_file, held_names in _HELD_BY_LIMIT_FILE.items():
            limit = _text(group / limit_file).strip()
            if limit.isdigit():
                amounts = dict(line.split() for line in _text(group / "memory.stat").splitlines())
                held = sum(int(amounts.get(name, 0)) for name in held_names)
                yield int(limit) - max(held, own_bytes)


def cpu_quotas() -> Iterator[int]:
    """The processors that each quota of time can keep busy."""
    for group in _groups("cpu"):
        match " ".join(_text(group / name) for name in _QUOTA_FILES).split():
            case [quota, period] if quota.isdigit():  # "max" and -1 mean that there is none
                yield math.ceil(int(quota) / int(period))


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it. A container may show only the top one."""
    for line in _text(_MEMBERSHIPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 names none
            top = _MOUNT / controller if controllers else _MOUNT
            own = Path(path.lstrip("/"))
            yield from (top / group for group in (own, *own.parents))


def _text(path: Path) -> str:
    """A file's text, which is empty if this system or this group lacks the file."""
    with suppress(OSError):
        return path.read_text(errors="surrogateescape")
    return ""
