"""Kills, full disks, caps on memory and unwritable installs, each met by a real process."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.processes import COMMAND, posix_only, wait_until
from support.samples import same_table

import tallyrec
from tallyrec.models.registry import model_class

pytestmark = posix_only

LONG_FITS = {
    "fasthnbf": {"warm_sweeps": 1500},
    "powerlaw": {"n_chains": 2, "n_sweeps": 300},
    "ensemble": {"n_chains": 150},
}


@contextmanager
def started(*arguments):
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def command_after(preamble, *arguments, **options):
    script = (
        f"import os, resource, signal, sys\n{preamble}\nfrom tallyrec.cli import main\nmain(sys.argv[1:])"
    )
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.mark.parametrize("name", LONG_FITS)
def test_a_killed_fit_resumes_to_the_same_model(name, run, plays_file, tmp_path):
    path = tmp_path / "m.tally"
    checkpoint = tmp_path / "m.tally.checkpoint"
    expected = model_class(name)(3, **LONG_FITS[name]).fit(tallyrec.read(plays_file))
    fit = ["fit", plays_file, "-o", path, "--model", name, "--factors", 3]
    fit += [f"--set={setting}={value}" for setting, value in LONG_FITS[name].items()]
    with started(*fit, "--checkpoint-every", 0) as process:
        wait_until(checkpoint.exists)
    assert process.returncode == -signal.SIGKILL and not path.exists()
    assert run(*fit, "--resume", "--seed", 1).refused("other settings", "seed")
    assert "Resuming from" in run(*fit, "--resume").err
    assert same_table(tallyrec.load(path).recommend(), expected.recommend())
    assert not checkpoint.exists()


def test_ctrl_c_ends_a_fit_quietly_with_a_checkpoint(plays_file, model_file, tmp_path):
    endless = ["--max-epochs", 10**6, "--set", "early_stopping=false", "--checkpoint-every", 0.2]
    with started("fit", plays_file, "-o", tmp_path / "m.tally", "--model", "fasthnbf", *endless) as process:
        wait_until((tmp_path / "m.tally.checkpoint").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=120) == 130
        said = process.stderr.read()
    assert "Traceback" not in said and "--resume" in said
    assert [path.name for path in tmp_path.iterdir()] == ["m.tally.checkpoint"]


def test_a_kill_or_a_full_disk_during_a_save_leaves_the_earlier_model(plays_file, model_file, tmp_path):
    path = Path(shutil.copy(model_file, tmp_path))
    fit = ["fit", plays_file, "--factors", 9, "-o", path]
    full = command_after("resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))", *fit)
    assert full.returncode == 1 and full.stderr.splitlines()[-1].startswith(f"Error: Cannot write {path}")
    assert list(tmp_path.iterdir()) == [path]
    killed = command_after("os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)", *fit)
    assert killed.returncode == -signal.SIGKILL
    assert path.read_bytes() == model_file.read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on memory")
@pytest.mark.parametrize(
    "options",
    [
        "--model fasthnbf --factors 2000",
        "--model hnbf",
        "--model powerlaw --factors 500",
        "--model ensemble --set n_chains=5000",
    ],
)
def test_a_fit_past_a_cap_on_memory_is_refused_with_its_need(options, tmp_path):
    (log := tmp_path / "log.csv").write_text("user,item\n" + "".join(f"{n},{n}\n" for n in range(60_000)))
    done = command_after(
        "resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))",
        *("fit", log, "-o", tmp_path / "m.tally", "--threads", 2, *options.split()),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread's buffers count against the cap
    )
    assert done.returncode == 1 and "needs about" in done.stderr and "GB is free. " in done.stderr, (
        done.stderr
    )


def test_a_read_only_install_without_a_home_works(plays_file, model_file, run, tmp_path):
    """A file stands where each cache folder would go, which stops even root."""
    package = tmp_path / "installed" / "tallyrec"
    shutil.copytree(Path(tallyrec.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for initializer in list(package.rglob("__init__.py")):
        initializer.with_name("__pycache__").touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG"))}
    environment |= {"HOME": "/dev/null/home", "PYTHONPATH": str(package.parent)}
    done = command_after("", "recommend", model_file, "u0", env=environment)
    assert done.stdout.splitlines() == run("recommend", model_file, "u0").out.splitlines()
    assert "Compiling" in done.stderr and not list(tmp_path.rglob("*.nbi"))
