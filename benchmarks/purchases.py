"""Purchases among clicks: AutoPF with its default goal on Tmall, beside a habit that is tuned on the test."""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from common import data_file, print_table
from timed_logs import PAIR, cut

import tallyrec

HALF_LIVES = (2, 4, 8, 16, 32)  # days
TYPE_WEIGHTS = (1, 2, 4, 8)  # of a purchase, and of a cart or a favourite. A click has 1


def habit(fold, half_life, purchase, intent):
    """Lists of each user's own items, by their decayed and weighted events."""
    past = fold.past
    weights = past["event"].map({"click": 1, "purchase": purchase, "cart": intent, "favorite": intent})
    scores = weights * 0.5 ** ((fold.now - past["time"]).dt.days / half_life)
    lists = scores.groupby([past[name] for name in PAIR]).sum().sort_values(ascending=False).reset_index()
    return lists.assign(rank=lists.groupby("user").cumcount() + 1)


def row(number, types):
    fold = cut("tmall", number)
    future = fold.future[types[fold.future.index] == "purchase"]
    fold = replace(fold, past=fold.past.drop(columns="value").assign(event=types), future=future)
    peer = max(fold.ndcg(habit(fold, *each), "repeats") for each in product(HALF_LIVES, *[TYPE_WEIGHTS] * 2))
    model = tallyrec.AutoPF(horizon=fold.horizon).fit(fold.past)
    lists = model.recommend(keep_seen=True).to_pandas()
    expected = model.recommend(n=len(model.item_ids), keep_seen=True)["probability"].sum(dtype=float)
    ndcg, n_hits = fold.ndcg(lists, "repeats"), len(lists.merge(fold.all_pairs))
    return ndcg, peer, ndcg / peer, expected / len(fold.all_pairs), lists["probability"].sum() / n_hits


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, nargs="+", default=range(6))
    folds = parser.parse_args().folds
    types = pd.read_csv(data_file("tmall/events.csv.gz"))["event"]
    rows = np.array([row(number, types) for number in folds])
    header = [
        "Fold",
        "AutoPF",
        "Tuned habit",
        "Ratio",
        "Expected over actual purchases",
        "The same in the lists",
    ]
    labelled = zip([*folds, "Mean"], [*rows, rows.mean(axis=0)], strict=True)
    print_table(header, ([label, *(f"{figure:.2f}" for figure in figures)] for label, figures in labelled))
