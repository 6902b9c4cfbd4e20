"""Time and memory on simulated logs of 18 and 200 million pairs, at K = 20 on two threads.

Usage: scale.py FOLDER [PART...]. The logs are written to FOLDER once, and take 3 GB.
"""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import simulated
from common import epoch_seconds, fit_als, measured, print_table, timed

import tallyrec
from tallyrec.query.fitted import fitted

THREADS, ROUNDS = 2, 3
LARGE = 200 / 18


def fit_command(log, *options):
    """Also returns the model's pairs and its median epoch, read in another process to keep this one small."""
    model = log.with_name("model.tally")
    seconds, peak, _ = measured("-m", "tallyrec", "fit", log, "-o", model, "--threads", THREADS, *options)
    return seconds, peak, *json.loads(measured(__file__, "--describe", model)[2])


def describe(path):
    model = tallyrec.load(path)
    print(json.dumps([fitted(model).data.n_pairs, np.median(model.history["seconds"])]))


def reading(folder):
    readers = {
        "tallyrec.read": "tallyrec.read(path)",
        "pandas": "frame = pandas.read_csv(path); [pandas.factorize(frame[id_]) for id_ in ('user', 'item')]",
    }
    script = (
        "import sys, time, numba, pandas, scipy.sparse, tallyrec.io.reading; path = sys.argv[1]; "
        "started = time.perf_counter(); {}; print(time.perf_counter() - started)"
    )
    runs = {name: [] for name in readers}
    for name in list(readers) * (2 * ROUNDS + 1):
        _, peak, seconds = measured("-c", script.format(readers[name]), folder / "small.csv")
        runs[name].append((float(seconds), peak))
    rows = [[name, *(f"{x:.2f}" for x in np.median(own, axis=0))] for name, own in runs.items()]
    print_table(["Reader", "Seconds", "Peak GB"], rows)


def sizes(folder):
    if not (folder / "large").exists():
        measured(__file__, "--write-large", folder)
    rows = []
    for log, options in [
        ("small.csv", ["--model", "fasthnbf"]),
        ("small", ["--model", "fasthnbf"]),
        ("large", ["--model", "fasthnbf"]),
        ("small", ["--model", "powerlaw", "--set", "method=em"]),
    ]:
        seconds, peak, n_pairs, epoch = fit_command(folder / log, *options)
        per_pair = f"{1e9 * epoch / n_pairs:.1f}"
        rows.append([log, " ".join(options), f"{n_pairs:,}", f"{seconds:.0f}", f"{peak:.2f}", per_pair])
    print_table(["Log", "Options", "Pairs", "Seconds", "Peak GB", "ns a pair a step"], rows)


def ensemble(folder):
    """The whole command, reading and saving included, beside ALS's 15 iterations alone."""
    from scipy.sparse import csr_matrix

    seconds, peak, *_ = fit_command(folder / "small", "--model", "ensemble")
    als = sum(fit_als(csr_matrix(tallyrec.read(folder / "small").to_scipy()), 20, THREADS)[1])
    row = [f"{seconds:.0f}", f"{peak:.2f}", f"{als:.0f}", f"{seconds / als:.2f}"]
    print_table(["EnsemblePF, seconds", "Peak GB", "ALS, seconds", "Ratio"], [row])


def speed(folder):
    from floor import floor_seconds
    from scipy.sparse import csr_matrix

    data, runs = tallyrec.read(folder / "small"), []
    for _ in range(ROUNDS):
        iterations = fit_als(csr_matrix(data.to_scipy()), 20, THREADS)[1]
        whole, model = timed(lambda: tallyrec.FastHNBF(n_threads=THREADS).fit(data))
        epoch, floor = epoch_seconds(model), floor_seconds(data.pairs, 20, THREADS)
        runs.append([(epoch, np.median(iterations)), (whole, sum(iterations)), (epoch, floor)])
    tasks = [("Epoch", "ALS iteration"), ("Whole fit", "15 ALS iterations"), ("Epoch", "Gather and scatter")]
    print_table(
        ["Task", "Seconds", "Beside", "Seconds", "Times faster"],
        [
            [task, f"{ours:.3g}", peer, f"{theirs:.3g}", f"{theirs / ours:.2f}"]
            for (task, peer), (ours, theirs) in zip(tasks, np.median(runs, axis=0), strict=True)
        ],
    )


def cluster(folder):
    """One-thread workers beside as many threads. The smaller catalogue merges each four items into one."""
    from distributed import Client
    from scipy.sparse import csr_matrix

    from tallyrec.training.cluster.connecting import local_cluster

    whole = tallyrec.read(folder / "small").to_scipy().tocoo()
    rows = []
    for n_workers in (2, 4):
        with (
            local_cluster(n_workers, n_threads=n_workers) as owner,
            Client(owner.scheduler.address, set_as_default=False) as client,  # on an event loop of its own
        ):
            for n_merged in (1, 4):
                counts = csr_matrix((whole.data, (whole.row, whole.col // n_merged)))
                runs = [epochs_on_workers(counts, client, n_workers) for _ in range(ROUNDS)]
                spread, alone, speed, client_bytes, all_bytes = np.median(runs, axis=0)
                times = [f"{spread:.3f}", f"{alone:.3f}", f"{speed:.2f}"]
                traffic = [f"{client_bytes:,.0f}", f"{all_bytes / 1e6:.0f}"]
                rows.append([f"{counts.shape[1]:,}", n_workers, *times, *traffic])
    times = ["Epoch, s", "On as many threads", "Speed ratio"]
    print_table(["Items", "Workers", *times, "Client's bytes an epoch", "MB between workers"], rows)


def epochs_on_workers(counts, client, n_workers):
    """The median epoch on workers and on threads, the ratio of their speeds, and the bytes that it moves.

    All bytes are counted on the loopback interface, so keep it otherwise quiet.
    """
    import psutil

    def mark(record):
        marks.append([client_bytes(), psutil.net_io_counters(pernic=True)["lo"].bytes_sent])

    marks = []
    model = tallyrec.FastHNBF(n_threads=n_workers, warm_sweeps=3, max_epochs=20, early_stopping=False)
    with counting_bytes(client) as client_bytes:
        spread = np.median(model.fit(counts, client=client, callback=mark).history["seconds"])
    alone = np.median(model.fit(counts).history["seconds"])
    return spread, alone, alone / spread, *np.median(np.diff(marks, axis=0), axis=0)


@contextmanager
def counting_bytes(client):
    """Yields a function that gives the bytes read and written so far on the sockets of the client's loop."""
    from unittest.mock import patch

    from tornado.iostream import IOStream

    def counting(method):
        def counted(stream, buffer):
            size = method(stream, buffer)
            if size and stream.io_loop is client.loop:
                sizes.append(size)
            return size

        return patch.object(IOStream, method.__name__, counted)

    sizes = []
    with counting(IOStream.read_from_fd), counting(IOStream.write_to_fd):
        yield lambda: sum(sizes)


def client_memory(folder):
    """The peak of the command's own process, which holds the scheduler too, with two workers beside it."""
    if not (folder / "whole").exists():
        measured(__file__, "--write-timed", folder)
    script = (
        "import atexit, resource, runpy; "
        "atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9)); "
        "runpy.run_module('tallyrec', run_name='__main__')"
    )
    short_fits = {
        "FastHNBF": "--model fasthnbf --set warm_sweeps=2 --max-epochs 3 --checkpoint-every 0",
        "EnsemblePF": "--model ensemble --set n_chains=2 --set n_sweeps=2 --checkpoint-every 0",
        "AutoPF": "--model auto --taste fasthnbf --horizon 7",
    }
    rows = []
    for name, options in short_fits.items():
        options = ["-o", folder / "model.tally", "--workers", 2, "--threads", THREADS, *options.split()]
        quarter, whole = (
            float(measured("-c", script, "fit", folder / log, *options)[2]) for log in ("quarter", "whole")
        )
        rows.append([name, f"{quarter:.3f}", f"{whole:.3f}", f"{whole / quarter:.2f}"])
    print_table(["Model", "Client's peak GB, a quarter of the pairs", "All pairs", "Ratio"], rows)


def write_logs(folder):
    folder.mkdir(exist_ok=True)
    simulated.write_parquet(folder / "small", 1)
    simulated.write_csv(folder / "small.csv", folder / "small")


def write_large_log(folder):
    simulated.write_parquet(folder / "large", LARGE)


def write_timed_logs(folder):
    simulated.write_timed_share(folder / "quarter", folder / "small", 0.25)
    simulated.write_timed_share(folder / "whole", folder / "small", 1)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    helpers = {
        "--describe": describe,
        "--write": write_logs,
        "--write-large": write_large_log,
        "--write-timed": write_timed_logs,
    }
    if helper := helpers.get(sys.argv[1]):
        raise SystemExit(helper(Path(sys.argv[2])))
    if not Path(sys.argv[1], "small.csv").exists():
        measured(__file__, "--write", sys.argv[1])
    for part in (
        reading,
        sizes,
        ensemble,
        speed,
        cluster,
        client_memory,
    ):  # a child's peak counts this process's
        if part.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            part(Path(sys.argv[1]))
