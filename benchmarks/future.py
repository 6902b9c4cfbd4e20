"""How well AutoPF predicts the next weeks of nine real logs, beside peers tuned on those very weeks.

Prints its accuracy, its calibration and its audiences. Fold 0 ends with the log, and each higher
number ends one horizon earlier.
"""

import argparse
import sys

import numpy as np
import pandas as pd
import tuning
from common import print_table
from scipy.special import xlogy
from scipy.stats import gmean
from timed_logs import LIST_LENGTH, PAIR, cut, is_among

import tallyrec

FOLDS = (0, 1, 2)
AUDIENCE_SIZE = 100
AUDIENCE_ITEMS = 100

# The best peer on fold 0 and its nDCG@10, from a search that was made apart from tuning.py.
REFERENCE_PEERS = {
    ("online-retail", "new"): ("ease", 12.79),
    ("journey", "new"): ("als", 3.36),
    ("movietweetings", "new"): ("trend", 13.45),
    ("amazon-grocery", "new"): ("als", 2.84),
    ("movielens-100k", "new"): ("trend", 24.19),
    ("amazon-beauty", "new"): ("unnamed", 2.99),
    ("foursquare-nyc", "new"): ("unnamed", 5.46),
    ("tmall", "new"): ("unnamed", 5.46),
    ("globo", "new"): ("unnamed", 9.70),
    ("foursquare-nyc", "repeats"): ("unnamed", 52.02),
    ("tmall", "repeats"): ("unnamed", 16.52),
    ("online-retail", "repeats"): ("habit", 34.41),
    ("journey", "repeats"): ("ease", 32.83),
}
LOGS = list(dict.fromkeys(log for log, _ in REFERENCE_PEERS))
TASK_TITLES = {"new": "new items", "repeats": "with repeats"}


def best_peer(fold, task):
    """The name and nDCG@10 of the peer to beat."""
    if fold.number == 0:
        return REFERENCE_PEERS[fold.log, task]
    figures = tuning.tuned_figures(fold.log, fold.number, task)
    return max(figures.items(), key=lambda named: named[1])


def log_loss(outcomes, probabilities):
    return -np.mean(xlogy(outcomes, probabilities) + xlogy(1 - outcomes, 1 - probabilities))


def judge_lists(fold, task, lists):
    """Accuracy, and calibration over every user's list, whether or not the user came back."""
    peer, peer_ndcg = best_peer(fold, task)
    hits = is_among(lists, fold.future).astype(float)
    probabilities = lists["probability"].to_numpy(float)
    return {
        "ndcg": fold.ndcg(lists, task),
        "peer": peer,
        "peer_ndcg": peer_ndcg,
        "hits": hits.sum(),
        "expected_hits": probabilities.sum(),
        "loss": log_loss(hits, probabilities),
        "constant_loss": log_loss(hits, hits.mean()),
    }


def judge_audiences(fold, model):
    """The next window's buyers in the audiences of the items with most past buyers, and among the loyal.

    An item's most loyal buyers took it on the most days. The more recent buyer wins a tie.
    """
    events = fold.past.assign(day=fold.past["time"].dt.floor("D"))
    buyers = events.groupby(PAIR, as_index=False).agg(days=("day", "nunique"), last=("time", "max"))
    items = buyers["item"].value_counts().index[:AUDIENCE_ITEMS]
    ranked = buyers[buyers["item"].isin(items)].sort_values(["days", "last"], ascending=False)
    loyal = ranked.groupby("item").head(AUDIENCE_SIZE)
    audiences = model.audience(items.tolist(), n=AUDIENCE_SIZE).to_pandas()
    return {
        "audience_buyers": is_among(audiences, fold.future).sum(),
        "loyal_buyers": is_among(loyal, fold.future).sum(),
    }


def measure(fold):
    """One record for each task of the fold."""
    model = tallyrec.AutoPF(horizon=fold.horizon).fit(fold.past)
    shared = {"log": fold.log, "fold": fold.number, **judge_audiences(fold, model)}
    for task in fold.tasks:
        lists = model.recommend(n=LIST_LENGTH, keep_seen=task == "repeats")
        record = shared | judge_lists(fold, task, lists.to_pandas()) | {"task": task}
        print(f"{fold.log}, fold {fold.number}, {TASK_TITLES[task]}: {record['ndcg']:.2f}", file=sys.stderr)
        yield record


def print_records(title, records, columns):
    """``columns`` maps each heading to a template, which a record's fields fill."""
    print(f"{title}\n")
    columns = {"Log": "{log}", "Fold": "{fold}", **columns}
    rows = ([cell.format(**record) for cell in columns.values()] for record in records.to_dict("records"))
    print_table(list(columns), rows)


def print_accuracy(records):
    records = records.assign(ratio=records["ndcg"] / records["peer_ndcg"])
    columns = {"AutoPF": "{ndcg:.2f}", "Best peer": "{peer_ndcg:.2f}, {peer}", "Ratio": "{ratio:.3f}"}
    summary = []
    for task, own in records.groupby("task"):
        print_records(f"nDCG@10, {TASK_TITLES[task]}", own, columns)
        for folds, ratios in own["ratio"].groupby(np.where(own["fold"] == 0, "0", "earlier")):
            summary.append([TASK_TITLES[task], folds, f"{gmean(ratios):.3f}", f"{ratios.min():.3f}"])
    print("nDCG@10 over the best peer's\n")
    print_table(["Lists", "Folds", "Geometric mean", "Worst"], summary)


def print_calibration(records):
    records = records.assign(ratio=records["expected_hits"] / records["hits"])
    columns = {
        "Summed probabilities": "{expected_hits:,.0f}",
        "Hits": "{hits:,.0f}",
        "Ratio": "{ratio:.2f}",
        "Log loss": "{loss:.5f}",
        "Of the best constant": "{constant_loss:.5f}",
    }
    for task, own in records.groupby("task"):
        print_records(f"Calibration over all users' top ten, {TASK_TITLES[task]}", own, columns)


def print_audiences(records):
    """Where nobody takes an item twice, the loyal hold no buyers, and there is no ratio."""
    records = records[records["task"] == "new"]
    ratios = records["audience_buyers"] / records["loyal_buyers"]
    print_records(
        f"Buyers among {AUDIENCE_SIZE} users, summed over the {AUDIENCE_ITEMS} items with most past buyers",
        records.assign(ratio=[f"{ratio:.3f}" if np.isfinite(ratio) else "" for ratio in ratios]),
        {"Audience": "{audience_buyers:,}", "Most loyal": "{loyal_buyers:,}", "Ratio": "{ratio}"},
    )


def print_peers(folds):
    rows = []
    for fold in folds:
        for task in fold.tasks:
            if figures := tuning.tuned_figures(fold.log, fold.number, task):
                cells = [f"{figures[peer]:.2f}" if peer in figures else "" for peer in tuning.GRIDS]
                rows.append([fold.log, fold.number, TASK_TITLES[task], *cells])
    print("nDCG@10 of the tuned peers\n")
    print_table(["Log", "Fold", "Lists", *tuning.GRIDS], rows)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=LOGS)
    parser.add_argument("--folds", nargs="+", type=int, default=FOLDS)
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--peers", action="store_true", help="only print the tuned peers' figures")
    instead.add_argument("--tune", action="store_true", help="only tune the peers, and rewrite peers.json")
    return parser.parse_args()


def main():
    options = parse_options()
    folds = [cut(log, number) for log in options.logs for number in sorted(options.folds)]
    if not options.tune:
        folds = [
            fold for fold in folds if fold.number == 0 or tuning.tuned_figures(fold.log, fold.number, "new")
        ]
    if options.tune:
        for fold in folds:
            tuning.tune(fold)
    print_peers(folds)
    if options.tune or options.peers:
        return

    records = pd.DataFrame(record for fold in folds for record in measure(fold))
    print_accuracy(records)
    print_calibration(records)
    print_audiences(records)


if __name__ == "__main__":
    main()
