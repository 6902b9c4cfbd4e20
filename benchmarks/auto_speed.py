"""The default model's time and memory beside implicit's ALS at 64 factors, with as many threads.

Every part fits AutoPF with its default settings, except for the horizon.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import simulated
from common import fit_als, measured, print_table, timed
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits
from timed_logs import PAIR, cut, is_among

import tallyrec
from tallyrec.models.auto import shortlists

ALS_FACTORS = 64
HORIZON_DAYS = 28  # of the simulated logs
WIDE = 0.1, 400_000  # the scale and the catalogue that give 1.8 million events over 216,000 items
N_COMPARED_USERS = 2000
N_TIMED_LISTS = 1000
N_UPDATES = 3


def wide_log():
    blocks = simulated.timed_blocks(*WIDE)
    return pd.concat(pd.DataFrame(dict(zip([*PAIR, "time"], each, strict=True))) for each in blocks)


def logs():
    """Yield names, logs and horizons."""
    for name in ("online-retail", "journey"):
        fold = cut(name, 0)
        yield name, fold.past, fold.horizon
    yield "simulated", wide_log(), HORIZON_DAYS


def counts_of(log):
    return csr_matrix(tallyrec.read(log).to_scipy())


def warm_kernels():
    """Run all that is timed on a small log, so that no time includes compiling."""
    past = cut("foursquare-nyc", 0).past
    is_late = past["time"] > past["time"].max() - pd.Timedelta(hours=12)
    with mock.patch.object(shortlists, "MIN_ITEMS", 0):
        tallyrec.AutoPF(horizon=28).fit(past[~is_late]).updated(past[is_late]).recommend()


def fits():
    """A fit, and the updates of the next three days, on one thread."""
    rows = []
    for name, log, horizon in logs():
        days = (log["time"].max() - log["time"]).dt.days
        last_days = np.unique(days)[:N_UPDATES]
        earlier = log[days > last_days[-1]]
        counts = counts_of(earlier)
        als, iterations = fit_als(counts, ALS_FACTORS, 1)
        seconds, model = timed(lambda: tallyrec.AutoPF(horizon=horizon, n_threads=1).fit(earlier))  # noqa: B023
        if name == "simulated":
            everyones_lists(model, als, counts)
        shares = []
        for day in last_days[::-1]:
            update_seconds, model = timed(lambda: model.updated(log[days == day]))  # noqa: B023
            shares.append(f"{update_seconds / seconds:.3f}")
        times = [f"{each:.1f}" for each in (seconds, sum(iterations), seconds / sum(iterations))]
        rows.append([name, f"{len(earlier):,}", f"{counts.shape[1]:,}", *times, ", ".join(shares)])
    print_table(["Log", "Events", "Items", "Fit, s", "ALS, s", "Ratio", "Daily updates over the fit"], rows)


def everyones_lists(model, als, counts):
    with threadpool_limits(1):
        ours, lists = timed(model.recommend)
        theirs, _ = timed(lambda: als.recommend(np.arange(counts.shape[0]), counts))
    users = np.random.default_rng(0).choice(model.user_ids, N_COMPARED_USERS, replace=False)
    with mock.patch.object(model._scorer, "_shortlists", None):
        exact = model.recommend(users).to_pandas()
    both = exact.merge(lists.to_pandas(), on=PAIR)
    errors = np.abs(both["probability_y"] / both["probability_x"] - 1)
    cells = [f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"]
    cells += [f"{is_among(exact, both).mean():.2%}", f"{errors.median():.1%}", f"{errors.quantile(0.99):.1%}"]
    header = ["Everyone's top ten, s", "implicit's, s", "Ratio", "Exact lists found"]
    print_table([*header, "Median error of a probability", "99th percentile"], [cells])


def million():
    """The simulated log, with one more event for each of a million items."""
    log, rng = wide_log(), np.random.default_rng(0)
    tail = log.iloc[rng.integers(len(log), size=10**6)].assign(item=np.arange(10**6))
    model = tallyrec.AutoPF(horizon=HORIZON_DAYS).fit(pd.concat([log, tail]))
    first, _ = timed(lambda: model.recommend(model.user_ids[0]))
    users = rng.choice(model.user_ids, N_TIMED_LISTS).tolist()
    seconds = [timed(lambda user=user: model.recommend(user))[0] for user in users]
    cells = [f"{1000 * each:.2f}" for each in np.percentile(seconds, [50, 99])]
    header = ["Items", "The first list, s", "A later one, median ms", "99th percentile"]
    print_table(header, [[f"{len(model.item_ids):,}", f"{first:.1f}", *cells]])


def large():
    """18 million events on two threads, each in a process of its own. Only AutoPF's time has the reading."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "log")
        in_child("write", folder)
        (ours, peak), (theirs, their_peak) = in_child("auto", folder), in_child("als", folder)
    cells = [f"{each:.1f}" for each in (ours, peak, theirs, their_peak, ours / theirs)]
    print_table(["AutoPF, s", "Peak GB", "ALS, s", "Peak GB", "Ratio"], [cells])


def in_child(work, folder):
    """Its seconds and its peak in GB. A child's peak counts its parent's, so the parent holds no such log."""
    _, peak, output = measured(__file__, "--child", work, folder)
    return json.loads(output), peak


def child(work, folder):
    if work == "write":
        return simulated.write_timed_log(folder, 1)
    if work == "als":
        return sum(fit_als(counts_of(folder), ALS_FACTORS, 2)[1])
    return timed(lambda: tallyrec.AutoPF(horizon=HORIZON_DAYS, n_threads=2).fit(folder))[0]


PARTS = {"large": large, "fits": fits, "million": million}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(child(*sys.argv[2:])))
        sys.exit()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    parts = parser.parse_args().parts
    warm_kernels()
    for part in parts:
        PARTS[part]()
