"""AutoPF on local workers of one thread each: its speed, each worker's memory, and its lists when sharded."""

import argparse
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import simulated
import visits
from auto_speed import HORIZON_DAYS, WIDE
from common import print_table, timed
from timed_logs import cut

import tallyrec
from tallyrec.training.cluster import loading
from tallyrec.training.cluster.connecting import local_cluster

SHARDED_LOGS = ("online-retail", "journey", "globo", "amazon-beauty")


def worker_peak():
    """In GB. Unlike `resource`'s figure, it leaves out the parent's peak."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def fit_on(n_workers, folder):
    """The seconds, and each worker's peak. A first small fit loads the kernels."""
    model = tallyrec.AutoPF(horizon=HORIZON_DAYS)
    with tempfile.TemporaryDirectory() as small, local_cluster(n_workers, n_threads=n_workers) as client:
        simulated.write_timed_log(Path(small, "log"), 0.002)
        model.fit(tallyrec.scan(Path(small, "log")), client=client)
        seconds, _ = timed(lambda: model.fit(tallyrec.scan(folder), client=client))
        return seconds, sorted(client.run(worker_peak).values(), reverse=True)


def speed(scratch):
    rows = []
    for name, size in (("1.8 million", WIDE), ("18 million", (1,))):
        folder = scratch / name
        simulated.write_timed_log(folder, *size)
        model = tallyrec.AutoPF(horizon=HORIZON_DAYS, n_threads=2)
        on_threads, on_workers = timed(lambda: model.fit(folder))[0], fit_on(2, folder)[0]  # noqa: B023
        rows.append([name, f"{on_threads:.0f}", f"{on_workers:.0f}", f"{on_threads / on_workers:.2f}"])
    print_table(["Events", "Two threads, s", "Two workers, s", "Speed over two threads'"], rows)


def memory(scratch):
    simulated.write_timed_log(scratch / "log", 1)
    peaks = [fit_on(n_workers, scratch / "log")[1] for n_workers in (1, 4)]
    rows = [
        [len(own), ", ".join(f"{each:.2f}" for each in own), f"{own[0] / peaks[0][0]:.0%}"] for own in peaks
    ]
    print_table(["Workers", "Each one's peak, GB", "The highest over one worker's"], rows)


def scores(fold, client):
    """nDCG@10 for new items, and for the next in a visit."""
    model = tallyrec.AutoPF(horizon=fold.horizon).fit(fold.past, client=client)
    given, wanted = visits.questions(fold.future)
    lists = model.recommend(np.unique(fold.all_pairs["user"]).tolist()).to_pandas()
    return np.array(
        [fold.ndcg(lists, "new"), visits.ndcg(model.recommend_next(visit=given).to_pandas(), wanted)]
    )


def accuracy(scratch):
    """These logs are too small to be sharded, so the limit is lowered. That also sets the sample's size."""
    rows = []
    with local_cluster(4, n_threads=4) as client:
        for name in SHARDED_LOGS:
            fold = cut(name, 0)
            alone, n_events, cells = scores(fold, None), len(tallyrec.read(fold.past).events), []
            for limit in (n_events - 1, 0):
                with mock.patch.object(loading, "MAX_COPIED_ROWS", limit):
                    cells += [f"{each:.2f}" for each in scores(fold, client) / alone]
            rows.append([name, f"{n_events:,}", *cells])
    samples = ("Every user in the sample", "An eighth")
    print_table(["Log", "Events", *(f"{each}: {task}" for each in samples for task in ("new", "next"))], rows)


PARTS = {"speed": speed, "memory": memory, "accuracy": accuracy}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](Path(folder))
