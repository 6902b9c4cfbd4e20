"""Logs that nobody reads, and workers that stand still."""

import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from support.processes import posix_only, serving, wait_until

from tallyrec.server import logs

TESTS = Path(__file__).parents[1]
MODEL = TESTS / "fixtures/format-1/fasthnbf.tally"

pytestmark = posix_only


def fill(descriptor):
    os.set_blocking(descriptor, False)
    with suppress(BlockingIOError):
        while True:
            os.write(descriptor, b"\n" * 4096)
    os.set_blocking(descriptor, True)


def test_full_pipes_hold_up_neither_requests_nor_new_models_nor_the_exit(tmp_path):
    path = Path(shutil.copy(MODEL, tmp_path))
    script = f"""if True:
        import logging, os, signal, tallyrec
        def clog(*_):
            pipe = os.pipe()[1]
            os.set_blocking(pipe, False)
            os.write(pipe, bytes(2**22))
            os.set_blocking(pipe, True)
            os.dup2(pipe, 1), os.dup2(pipe, 2)
            logging.warning("This is written on the event loop.")
            open({str(tmp_path / "clogged")!r}, "w").close()
        signal.signal(signal.SIGUSR1, clog)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        logging.basicConfig(level=logging.INFO)
        try:
            tallyrec.serve({str(path)!r}, port=0, access_log="-")
        except KeyboardInterrupt:
            pass
    """
    with serving(path, command=[sys.executable, "-c", script]) as client:
        try:
            assert client.get("/health").status_code == 200
            client.server.send_signal(signal.SIGUSR1)
            wait_until((tmp_path / "clogged").exists)
            for n_loads in (2, 3):
                path.touch()
                wait_until(lambda n_loads=n_loads: client.get("/health").json()["loads"] == n_loads)
            client.server.send_signal(signal.SIGINT)
            assert client.server.wait(60) == 0
        finally:
            client.server.kill()


def test_lines_past_the_limit_are_counted_and_the_rest_arrive_whole(monkeypatch):
    monkeypatch.setattr(logs, "_MAX_WAITING_LINES", 500)
    reader, writer = os.pipe()
    fill(writer)
    lost = []
    with logs.Log(writer, lost.append) as log, os.fdopen(reader) as pipe:
        for number in range(2000):
            log.write(b"%099d\n" % number)
        assert 1400 < sum(lost) <= 1500
        lines = (line for line in pipe if line != "\n")
        kept = [int(next(lines)) for _ in range(2000 - sum(lost))]
    os.close(writer)
    assert kept == sorted(set(kept))


def test_a_log_goes_on_after_rotation_and_after_a_time_without_its_folder(tmp_path):
    path = tmp_path / "logs/access.log"
    lost = []
    with logs.access_log(path, lost.append) as log:
        log.write(b"lost\n")
        wait_until(lambda: lost)
        path.parent.mkdir()
        log.write(b"first\n")
        wait_until(lambda: path.exists() and path.read_text())
        rotated = path.rename(tmp_path / "access.log.1")
        log.write(b"second\n")
        wait_until(lambda: path.exists() and path.read_text())
    assert (lost, rotated.read_text(), path.read_text()) == ([1], "first\n", "second\n")


def test_a_named_pipe_may_get_its_reader_late_and_the_last_lines_are_not_lost(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with serving(MODEL, flags=["--access-log", path]) as client:
        assert "tallyrec_access_log_lost_lines_total 0.0" in client.get("/metrics").text
        with path.open() as pipe:
            assert client.get("/health").status_code == 200
            client.server.terminate()
            assert [json.loads(line)["route"] for line in pipe] == ["/metrics", "/health"]


def test_a_stuck_worker_is_replaced_and_a_busy_one_is_not():
    script = (
        f"import sys; sys.path.append({str(TESTS)!r}); import support.stalling as s; s.serve({str(MODEL)!r})"
    )
    with serving(MODEL, command=[sys.executable, "-c", script]) as client:
        worker = client.get("/").json()
        assert client.get("/long").json() == worker
        with pytest.raises(httpx.RemoteProtocolError):
            client.get("/stuck")
        assert client.get("/").json() != worker
        client.server.terminate()
        report = client.server.stderr.read()
    assert f"Worker {worker}: Stuck" in report and "stalling.py" in report
