"""What only a real process shows: start-up, pipes, signals and terminals."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.processes import COMMAND, posix_only

import tallyrec


def test_version(run):
    assert run("--version").out == f"tallyrec {tallyrec.__version__}\n"


@pytest.mark.parametrize("arguments", [["--help"], ["evaluate", "--help"]])
def test_help_loads_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "Usage: tallyrec" in done.stdout and "typer" in loaded
    assert not loaded & {"numpy", "numba", "duckdb", "scipy"}


@posix_only
def test_a_closed_pipe_ends_quietly(model_file):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        done = subprocess.run(
            [*COMMAND, "recommend", model_file, "--all"], stdout=pipe, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_message(plays_file, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*COMMAND, "inspect", plays_file], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(b"Error: Cannot write the results")


@posix_only
def test_a_terminal_gets_a_table(model_file):
    screen, terminal = os.openpty()
    with subprocess.Popen([*COMMAND, "recommend", model_file, "u0", "-n", "2"], stdout=terminal):
        os.close(terminal)
        drawn = b""
        with contextlib.suppress(OSError):  # how Linux says that the terminal has closed
            while chunk := os.read(screen, 4096):
                drawn += chunk
    os.close(screen)
    assert b"Band " in drawn and b"score" in drawn and b"," not in drawn
