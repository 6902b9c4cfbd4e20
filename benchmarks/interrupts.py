"""How long each command takes to end after Ctrl-C, at 18 million simulated pairs on two threads.

Usage: interrupts.py FOLDER [CASE...]. FOLDER is that of scale.py, and gains a log with times and a model.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import measured, print_table

HERE = Path(__file__).parent
FASTHNBF = ["--model", "fasthnbf"]
QUICK = [*FASTHNBF, "--max-epochs", 2, "--set", "warm_sweeps=2"]


def cases(folder, scratch):
    """For each case: the command, a notice to wait for, and the seconds from that to each Ctrl-C."""
    pairs = folder / "small"
    model = folder / "interrupts.tally"
    fit = ["fit", "-o", scratch / "model.tally"]
    endless = [*FASTHNBF, "--max-epochs", 1000, "--set", "warm_sweeps=1", "--set", "early_stopping=false"]
    sampler = ["--model", "powerlaw", "--set", "em_passes=1"]
    short_chain = ["--model", "ensemble", "--set", "n_chains=1", "--set", "n_sweeps=1"]
    return {
        "reading": ([*fit, folder / "small.csv"], "", [2, 5]),
        "compiling": ([*fit, pairs], "Compiling", [0.3, 1.5]),
        "warm-start": ([*fit, pairs, *FASTHNBF], "Read", [3]),
        "epochs": ([*fit, pairs, *endless], "Read", [5]),
        "powerlaw": ([*fit, pairs, *sampler], "Read", [3, 8]),
        "chains": ([*fit, pairs, "--model", "ensemble"], "Read", [6]),
        "links": ([*fit, pairs, *short_chain], "Read", [15]),
        "auto": ([*fit, folder / "timed", "--model", "auto"], "Read", [3]),
        "cluster": ([*fit, pairs, *endless, "--workers", 2], "", [2, 15]),
        "evaluate": (["evaluate", pairs], "Read", [2]),
        "backtest": (["backtest", folder / "timed"], "Read", [3]),
        "recommend": (["recommend", model, "--all", "-o", scratch / "lists.csv"], "", [4]),
        "report": (["report", model, "-o", scratch / "report.html"], "", [2]),
    }


def delay(command, notice, seconds, environment):
    """The seconds from a terminal's Ctrl-C to the command's end, or None if it ended before."""
    with subprocess.Popen(
        [sys.executable, "-m", "tallyrec", *map(str, command), "--threads", "2"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        while notice and (line := process.stderr.readline()) and not line.startswith(notice):
            pass
        time.sleep(seconds)
        if process.poll() is not None:
            assert process.returncode == 0, process.stderr.read()
            return None
        started = time.perf_counter()
        os.killpg(process.pid, signal.SIGINT)
        try:
            said = process.communicate(timeout=30)[1]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert process.returncode == 130 and "Traceback" not in said, (process.returncode, said)
    return time.perf_counter() - started


def prepare(folder):
    """Write what is missing, each in a process of its own to keep this one small."""
    if not (folder / "small.csv").exists():
        measured(HERE / "scale.py", "--write", folder)
    if not (folder / "timed").exists():
        measured(__file__, "--write-timed", folder / "timed")
    if not (folder / "interrupts.tally").exists():
        measured("-m", "tallyrec", "fit", folder / "small", "-o", folder / "interrupts.tally", *QUICK)


def rows(folder, scratch, chosen):
    checkpoint = scratch / "model.tally.checkpoint"
    for name, (command, notice, moments) in cases(folder, scratch).items():
        if chosen and name not in chosen:
            continue
        for seconds in moments:
            empty_cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=scratch)}
            waited = delay(command, notice, seconds, empty_cache if name == "compiling" else {})
            saved = "yes" if checkpoint.exists() else ""
            checkpoint.unlink(missing_ok=True)
            yield [name, seconds, "ended before" if waited is None else f"{waited:.2f}", saved]


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    if sys.argv[1] == "--write-timed":
        from simulated import write_timed_log

        write_timed_log(sys.argv[2], 1)
        raise SystemExit
    prepare(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as scratch:
        header = ["Case", "Ctrl-C after, s", "Delay, s", "Checkpoint"]
        print_table(header, rows(Path(sys.argv[1]), Path(scratch), sys.argv[2:]))
