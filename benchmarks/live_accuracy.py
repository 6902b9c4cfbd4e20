"""What events since the fit add to the lists, on the questions of visits.py, and how experiments end.

The future arrives in steps of five minutes. A question is asked before the step in which its visit starts.
"""

import argparse
import logging

import numpy as np
import pandas as pd
from common import print_table, timed
from timed_logs import cut, is_among
from visits import PEERS, ndcg, questions

import tallyrec
from tallyrec.live.experiment import MAX_OUTCOME, Arm, Experiment

STEP = "5min"
N_EXPERIMENTS, N_DAYS, USERS_A_DAY = 1000, 90, 1000


def replayed(live, future, given):
    """The lists of a `Live` that has every event up to the start of each question's step."""
    future = future.sort_values("time", kind="stable")
    steps = given.groupby("user")["time"].transform("min").dt.floor(STEP)
    lists, n_added = [], 0
    for step, asking in given.groupby(steps):
        n_due = future["time"].searchsorted(step)
        live.add(future.iloc[n_added:n_due])
        lists.append(live.recommend_next(visit=asking).to_pandas())
        n_added = n_due
    return pd.concat(lists)


def accuracy(fold, model):
    given, wanted = questions(fold.future)
    seconds, lists = timed(lambda: replayed(tallyrec.Live(model), fold.future, given))
    stale = model.recommend_next(visit=given).to_pandas()
    figures = (
        ndcg(lists, wanted),
        ndcg(stale, wanted),
        lists["probability"].sum() / is_among(lists, wanted).sum(),
    )
    return [fold.log, *(f"{each:.2f}" for each in figures), f"{seconds:.0f}"]


def days_to_a_winner(rng, lift):
    """Of one simulated experiment, or None. Three users in four take nothing, and the mean is 0.5."""
    sums = np.zeros((2, 3))
    for day in range(1, N_DAYS + 1):
        n_first = rng.binomial(USERS_A_DAY, 0.5)
        for arm, (n_users, mean) in enumerate([(n_first, 0.5 * (1 + lift)), (USERS_A_DAY - n_first, 0.5)]):
            outcomes = np.minimum(rng.poisson(rng.gamma(0.3, mean / 0.3, n_users)), MAX_OUTCOME)
            sums[arm] += n_users, outcomes.sum(), (outcomes**2).sum()
        arms = [
            Arm(name, int(n), int(n), total, squares)
            for name, (n, total, squares) in zip("AB", sums, strict=True)
        ]
        if (winner := Experiment(tuple(arms)).winner) is not None:
            return day if winner == "A" or lift == 0 else None
    return None


def experiments():
    rng = np.random.default_rng(0)
    for lift in (0, 0.1):
        days = list(filter(None, (days_to_a_winner(rng, lift) for _ in range(N_EXPERIMENTS))))
        yield [f"{lift:.0%}", f"{len(days) / N_EXPERIMENTS:.1%}", f"{np.median(days):.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--logs", nargs="*", choices=list(PEERS), default=["globo", "online-retail", "journey"]
    )
    parser.add_argument("--fold", type=int, default=0, help="cut each log so many horizons earlier")
    options = parser.parse_args()
    logging.getLogger("tallyrec").setLevel(logging.ERROR)  # visits hold items that the past lacks
    folds = (cut(log, options.fold) for log in options.logs)
    rows = (accuracy(fold, tallyrec.AutoPF(horizon=fold.horizon).fit(fold.past)) for fold in folds)
    print_table(["Log", "Live", "Without", "Probabilities over hits", "Seconds"], rows)
    print_table(["True lift", "Experiments with a winner", "Median days to it"], experiments())


if __name__ == "__main__":
    main()
