"""A cached kernel is never stale, and a cache that cannot be read or written costs only a compilation."""

import errno
import os
import runpy

import numba
import pytest
from llvmlite import binding
from numba.core import event

from tallyrec.numerics import compiling

HELPER = "from tallyrec.numerics.primitives.jit import inlined\n@inlined\ndef factor():\n    return {}\n"
KERNEL = (
    "from tallyrec.numerics.primitives.jit import kernel\n@kernel\ndef scale(x):\n    return factor() * x\n"
)
DAMAGE = {
    "halved": lambda content: content[: len(content) // 2],
    "emptied": lambda content: b"",
    "holed": lambda content: content[:200] + bytes(100) + content[300:],
}


@pytest.fixture
def was_cached(tmp_path, monkeypatch):
    """Runs a kernel as a new process would, and says whether it came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    folder = tmp_path / "kernels"
    folder.mkdir()
    (folder / "toy.py").write_text(KERNEL)

    def run(x=21, factor=2):
        (folder / "helper.py").write_text(HELPER.format(factor))
        compiling._source_digest.cache_clear()
        compiling._target.cache_clear()
        helpers = runpy.run_path(str(folder / "helper.py"), run_name=__name__)
        scale = runpy.run_path(str(folder / "toy.py"), helpers, run_name=__name__)["scale"]
        with event.install_recorder("numba:compile") as compilations:
            assert scale(x) == factor * x
        return not compilations.buffer

    yield run
    compiling._target.cache_clear()


def test_a_change_in_a_helpers_file_compiles_the_kernel_again(was_cached):
    assert [was_cached(), was_cached(), was_cached(factor=3)] == [False, True, False]


@pytest.mark.parametrize(
    ("owner", "name", "other"),
    [
        (binding, "get_host_cpu_name", lambda: "another"),
        (binding, "get_host_cpu_features", lambda: binding.FeatureMap(another=True)),
        (numba.config, "CPU_NAME", "generic"),
        (numba.config, "CPU_FEATURES", "+sse2"),
    ],
)
def test_another_processor_shares_no_file_of_the_cache(was_cached, tmp_path, owner, name, other):
    assert not was_cached()
    own = {path: path.read_bytes() for path in (tmp_path / "cache").rglob("*.*")}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, other)
        assert [was_cached(), was_cached()] == [False, True]
    assert {path: path.read_bytes() for path in own} == own
    assert was_cached()


def test_each_type_of_argument_stays_cached(was_cached):
    assert [was_cached(x) for x in (1, 1.5, 1, 1.5)] == [False, False, True, True]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_file_is_replaced(was_cached, tmp_path, pattern, damage):
    assert not was_cached()
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [was_cached(), was_cached()] == [False, True]


def test_a_lost_checksum_is_replaced(was_cached, tmp_path):
    assert not was_cached()
    (path,) = tmp_path.rglob("*.crc")
    path.unlink()
    assert [was_cached(), was_cached()] == [False, True]


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_a_full_disk_is_no_error(was_cached, monkeypatch, suffix):
    replace = os.replace

    def replace_or_fail(source, target):
        if str(target).endswith(suffix):
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_or_fail)
    assert [was_cached(), was_cached()] == [False, False]
