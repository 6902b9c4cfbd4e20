"""Files that several users write: root's cron job, a service, and their colleagues."""

import codecs
import os
import stat
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import filelock
import pytest

import tallyrec
from tallyrec.storage.atomic import atomic_path, check_writable

pytestmark = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root acts as others")

SERVICE, COLLEAGUE, TEAM = 60001, 60002, 60003


@pytest.fixture
def path():
    """The service's file, in a folder that everyone may write."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        path = Path(folder, "shop.tally")
        write(path, "old")
        os.chown(path, SERVICE, TEAM)
        yield path


@contextmanager
def acting_as(user, *other_groups):
    codecs.lookup("ascii")  # filelock needs it, and Python's own files may be closed to that user
    group, groups = os.getegid(), os.getgroups()
    os.setgroups(other_groups)
    os.setegid(user)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
        os.setgroups(groups)


def write(path, text="new"):
    check_writable(path)
    with tallyrec.locked(path, timeout=0), atomic_path(path) as draft:
        draft.write_text(text)


def access(path):
    status = path.stat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


@pytest.mark.parametrize("mode", [0o400, 0o600, 0o640, 0o664])
def test_roots_save_keeps_owner_group_and_mode_and_has_its_own_time(path, mode):
    path.chmod(mode)
    os.utime(path, (0, 0))
    write(path)
    assert (access(path), path.read_text()) == ((SERVICE, TEAM, mode), "new")
    assert path.stat().st_mtime > 0


def test_a_colleagues_save_keeps_the_group(path):
    path.chmod(0o660)
    with acting_as(COLLEAGUE, TEAM):
        write(path)
    assert access(path) == (COLLEAGUE, TEAM, 0o660)


@pytest.mark.parametrize(("mode", "loser"), [(0o600, "owner"), (0o640, "group")])
def test_a_save_that_would_shut_a_reader_out_is_refused(path, mode, loser):
    path.chmod(mode)
    with acting_as(COLLEAGUE):
        with pytest.raises(tallyrec.TallyrecError, match=loser):
            check_writable(path)
        with pytest.raises(tallyrec.TallyrecError, match=loser), atomic_path(path):
            pass
    assert (access(path), path.read_text()) == ((SERVICE, TEAM, mode), "old")
    assert list(path.parent.iterdir()) == [path]


def test_a_reader_named_in_an_access_control_list_stays_one(path):
    anyone = 2**32 - 1
    entries = [(1, 6, anyone), (2, 4, COLLEAGUE), (4, 0, anyone), (16, 4, anyone), (32, 0, anyone)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(path, "system.posix_acl_access", acl)
    except (AttributeError, OSError):
        pytest.skip("this file system has no such lists")
    write(path)
    with acting_as(COLLEAGUE):
        assert path.read_text() == "new"


def test_nobody_reads_a_draft(path):
    with atomic_path(path) as draft, acting_as(COLLEAGUE), pytest.raises(PermissionError):
        draft.read_text()


@pytest.mark.parametrize(
    ("folder_mode", "lock_mode"),
    [(0o777, 0o666), (0o777, 0o644), (0o777, 0o600), (0o1777, 0o666), (0o1777, 0o644)],
)
def test_a_lock_file_that_root_left_blocks_nobody(path, folder_mode, lock_mode):
    path.parent.chmod(folder_mode)
    lock_file = path.with_name(".shop.tally.lock")
    lock_file.touch()
    lock_file.chmod(lock_mode)
    with acting_as(SERVICE, TEAM):
        write(path)
    assert path.read_text() == "new"


def test_a_user_waits_for_a_lock_that_root_holds(path):
    def assert_waits():
        with acting_as(SERVICE, TEAM), pytest.raises(tallyrec.TallyrecError, match="another writer"):
            pool.submit(write, path).result()

    umask = os.umask(0o077)
    with ThreadPoolExecutor(1) as pool:
        with tallyrec.locked(path):
            os.umask(umask)
            assert_waits()
        with filelock.FileLock(path.with_name(".shop.tally.lock"), mode=0o644):
            assert_waits()


def test_a_closed_folder_is_one_error(path):
    path.parent.chmod(0o755)
    with acting_as(SERVICE), pytest.raises(tallyrec.TallyrecError, match="denied"), tallyrec.locked(path):
        pass
