"""FastHNBF's speed at K = 20 beside implicit's ALS and hpfrec. Contestants take turns; medians count."""

import subprocess
import sys
import tempfile
from collections import defaultdict

import numpy as np
from common import data_file, epoch_seconds, fit_als, gowalla, matrix_of, print_table, timed
from hpfrec import HPF
from threadpoolctl import threadpool_limits

import tallyrec

ROUNDS = 5


def hpfrec_epoch(matrix):
    """The difference between a longer and a shorter fit leaves its set-up out."""

    def fit(epochs):
        settings = {"stop_crit": "maxiter", "check_every": None, "verbose": False, "reindex": False}
        return timed(
            lambda: HPF(20, maxiter=epochs, ncores=1, random_seed=1, **settings).fit(matrix.tocoo())
        )[0]

    with threadpool_limits(1):
        return (fit(4) - fit(1)) / 3


def fitting():
    matrix, seconds = matrix_of("movielens-1m"), defaultdict(list)
    tallyrec.FastHNBF(zero_exposure=100).fit(matrix[:300])  # compiles
    for _ in range(ROUNDS):
        iterations = fit_als(matrix, 20, 1)[1]
        seconds["als"].append(np.median(iterations))
        seconds["als fit"].append(sum(iterations))
        seconds["hpfrec"].append(hpfrec_epoch(matrix))
        whole, model = timed(lambda: tallyrec.FastHNBF(n_threads=1).fit(matrix))
        seconds["fit 1"].append(whole)
        seconds["epoch 1"].append(epoch_seconds(model))
        active = (
            tallyrec.FastHNBF(n_threads=1, zero_exposure=100, warm_sweeps=5, max_epochs=8).fit(matrix).history
        )
        assert active["zero_model_active"].all()
        seconds["active"].append(np.median(active["seconds"]))
    return [
        [task, np.median(seconds[ours]), peer, np.median(seconds[theirs])]
        for task, ours, peer, theirs in [
            ("Epoch", "epoch 1", "ALS iteration", "als"),
            ("Epoch", "epoch 1", "hpfrec epoch", "hpfrec"),
            ("Epoch, zero model active", "active", "ALS iteration", "als"),
            ("Whole default fit", "fit 1", "15 ALS iterations", "als fit"),
        ]
    ]


def scaling():
    """A virtual machine's two processors are at times halves of one core, so this takes many turns."""
    matrix, epochs = matrix_of("movielens-1m"), {1: [], 2: []}
    for threads in (1, 2) * 6 * ROUNDS:
        model = tallyrec.FastHNBF(n_threads=threads, warm_sweeps=5, max_epochs=25, early_stopping=False)
        epochs[threads].extend(model.fit(matrix).history["seconds"])
    return ["Epoch on two threads", np.median(epochs[2]), "one thread", np.median(epochs[1])]


def ranking(threads):
    train, _ = gowalla()
    ours = tallyrec.FastHNBF(n_threads=threads, warm_sweeps=30, max_epochs=5).fit(train)
    theirs, users = fit_als(train, 20, threads, iterations=3)[0], np.arange(train.shape[0])
    with threadpool_limits(threads, "blas"):
        runs = [
            (timed(ours.recommend)[0], timed(lambda: theirs.recommend(users, train))[0]) for _ in range(3)
        ]
    mine, peer = np.median(runs, axis=0)
    return [f"Top 10 for all of Gowalla, {threads} thread(s)", mine, "implicit's recommend", peer]


def command_seconds(*arguments):
    command = [sys.executable, "-m", "tallyrec", *arguments]
    return np.median(
        [timed(lambda: subprocess.run(command, check=True, capture_output=True))[0] for _ in range(5)]
    )


if __name__ == "__main__":
    rows = [*fitting(), scaling(), ranking(1), ranking(2)]
    print_table(
        ["Task", "Seconds", "Beside", "Seconds", "Times faster"],
        [
            [task, f"{ours:.3g}", peer, f"{theirs:.3g}", f"{theirs / ours:.2f}"]
            for task, ours, peer, theirs in rows
        ],
    )
    with tempfile.TemporaryDirectory() as folder:
        log, names = data_file("lastfm-2k/user_artists.dat"), data_file("lastfm-2k/artists.dat")
        fit = command_seconds(
            "fit", log, "--model", "fasthnbf", "--names", names, "-o", f"{folder}/lastfm.tally"
        )
    print(f"FastHNBF by command on Last.fm 2K: {fit:.2f} s; --help: {command_seconds('--help'):.2f} s")
