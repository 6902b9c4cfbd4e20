"""Several writers of one file, and what killed ones leave."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.models import make
from support.processes import posix_only

import tallyrec
from tallyrec.storage.atomic import atomic_path


def test_writers_take_turns_and_leave_no_lock(tmp_path):
    path = tmp_path / "count"
    path.write_text("0")

    def add_one(_):
        with tallyrec.locked(path):
            count = int(path.read_text())
            time.sleep(0.001)
            with atomic_path(path) as draft:
                draft.write_text(str(count + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(40)))
    assert path.read_text() == "40"
    assert list(tmp_path.iterdir()) == [path]


@posix_only
def test_a_lock_covers_links_to_its_file_and_no_other_file(tmp_path):
    path, other, link = (tmp_path / name for name in ("m" * 60, "m" * 61, "link"))
    link.symlink_to(path)

    def take(path):
        with tallyrec.locked(path, timeout=0):
            return True

    with tallyrec.locked(path), ThreadPoolExecutor(1) as pool:
        assert take(link) and pool.submit(take, other).result()
        with pytest.raises(tallyrec.TallyrecError, match="another writer"):
            pool.submit(take, link).result()


@posix_only
def test_a_save_clears_what_a_killed_one_left(data, tmp_path):
    path = tmp_path / "m[1].tally"
    model = make("fasthnbf").fit(data)
    model.save(path)
    code = (
        "import resource, signal, sys, tallyrec; model = tallyrec.load(sys.argv[1]);"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); model.save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-B", "-c", code, path]).returncode == -signal.SIGXFSZ
    assert len(list(tmp_path.glob("*.part"))) == 1
    unrelated = {tmp_path / ".other.tally.0123abcd.part", tmp_path / ".tmpAbC123"}
    for file in unrelated:
        file.touch()
    model.save(path)
    assert set(tmp_path.iterdir()) == {path, *unrelated}
