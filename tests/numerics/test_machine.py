"""The limits of control groups, in folders laid out as Linux shows them."""

import psutil
import pytest

from tallyrec.errors import LimitError
from tallyrec.numerics import cgroups, machine

GB = 10**9


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Lays out a process's groups and their files."""
    monkeypatch.setattr(cgroups, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)

    def lay_out(memberships, files):
        for name, content in (files | {"cgroup": "\n".join(memberships)}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return lay_out


def limits():
    return min(cgroups.memory_room(GB), default=None), min(cgroups.cpu_quotas(), default=None)


def test_a_service_is_bound_by_the_least_of_its_own_group_and_those_above(system):
    files = {
        "shop.slice/memory.max": 5 * GB,
        "shop.slice/cpu.max": "800000 100000",
        "shop.slice/a:b.service/memory.max": "max",
        "shop.slice/a:b.service/cpu.max": "250000 100000",
        "other.slice/memory.max": 1,
        "other.slice/cpu.max": "1000 100000",
    }
    system(["0::/shop.slice/a:b.service"], files)
    assert limits() == (4 * GB, 3)


def test_other_processes_of_the_group_take_room_and_cached_files_do_not(system):
    held = f"anon {3 * GB}\nfile {5 * GB}\nshmem {GB}"
    system(["0::/"], {"memory.max": 9 * GB, "memory.stat": held})
    assert limits() == (5 * GB, None)


def test_version_one_is_read_beside_an_unused_version_two(system):
    files = {
        "memory/memory.limit_in_bytes": 9223372036854771712,
        "memory/slurm/job/memory.limit_in_bytes": 8 * GB,
        "memory/slurm/job/memory.stat": f"rss 0\ntotal_rss {2 * GB}",
        "memory/slurm/job/step/memory.limit_in_bytes": 9223372036854771712,
        "cpu/cpu.cfs_quota_us": -1,
        "cpu/cpu.cfs_period_us": 100000,
        "cpu/job/cpu.cfs_quota_us": 50000,
        "cpu/job/cpu.cfs_period_us": 100000,
    }
    system(["4:memory:/slurm/job/step", "3:cpuset:/", "2:cpu,cpuacct:/job", "0::/"], files)
    assert limits() == (6 * GB, 1)


def test_a_container_may_see_its_own_group_as_the_top_of_the_mount(system):
    files = {"memory/memory.limit_in_bytes": 3 * GB}
    system(["4:memory:/docker/own"], files)
    assert limits() == (2 * GB, None)


def test_a_system_without_groups_has_no_limits(system):
    assert limits() == (None, None)


def test_fits_keep_to_the_limits(system):
    limit = psutil.Process().memory_info().rss + GB // 10
    system(["0::/job"], {"job/memory.max": limit, "job/cpu.max": "100000 100000"})
    assert machine.usable_cpus.__wrapped__() == 1
    with pytest.raises(LimitError, match=r"0\.1 GB is free"):
        machine.require_memory(GB, "The fit", "")
