"""What the benchmarks share: reference data, timing and printing."""

import os
import subprocess
import sys
import time
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import tallyrec

FILES = {
    "online-retail": "online-retail/orders.csv.gz",
    "steam": "steam/hours.csv.gz",
    "citeulike-a": "citeulike-a/pairs.csv.gz",
    "condmat": "condmat/authorship.csv.gz",
}


def data_file(name):
    if "TALLYREC_DATA" not in os.environ:
        raise SystemExit("Set TALLYREC_DATA to the folder that holds the data sets; see docs/benchmarks.md.")
    return Path(os.environ["TALLYREC_DATA"]) / name


def gowalla():
    """The published training and test matrices."""
    parts = (pd.read_csv(data_file(f"gowalla/{part}.csv.gz")) for part in ("train", "test"))
    return [
        sp.csr_matrix((np.ones(len(p), "f4"), (p["user"], p["item"])), shape=(29858, 40981)) for p in parts
    ]


def matrix_of(name):
    downloadable = name.startswith(("lastfm", "movielens"))
    data = tallyrec.load_dataset(name) if downloadable else tallyrec.read(data_file(FILES[name]))
    return sp.csr_matrix(data.to_scipy())


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def measured(*arguments):
    """Seconds, peak GB and standard output of Python run in a process of its own."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, output


def fit_als(matrix, n_factors, n_threads, iterations=15, **settings):
    """implicit's ALS with BLAS on one thread, as it advises. Returns it and the seconds of each iteration."""
    from implicit.als import AlternatingLeastSquares

    seconds = []
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            n_factors, iterations=iterations, num_threads=n_threads, random_state=0, **settings
        )
        model.fit(matrix, show_progress=False, callback=lambda _, elapsed, loss: seconds.append(elapsed))
    return model, seconds


def print_table(header, rows):
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def epoch_seconds(model):
    """The median time of the epochs that made no validation check."""
    history = model.history
    return np.median(history["seconds"][np.isnan(history["validation"])])


def seconds_per_sweep(model_class, data, **settings):
    """The median processor time of a sweep of one chain."""
    clock = []
    model = model_class(n_chains=1, n_sweeps=12, em_passes=10, n_threads=1, **settings)
    model.fit(data, callback=lambda _: clock.append(time.process_time()))
    return np.median(np.diff(clock))
