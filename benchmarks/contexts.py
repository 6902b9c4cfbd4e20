"""PowerLawMF with contexts: its ranking of Last.fm's artists for a user and a tag, and a sweep's cost."""

import argparse
import logging
from collections import defaultdict
from copy import copy
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pandas as pd
from common import data_file, print_table, seconds_per_sweep

import tallyrec
from tallyrec.data.pairs import Pairs

N = 10
DISCOUNTS = 1 / np.log2(np.arange(2, N + 2))
POPULAR = "The tag's most popular artists"


def triples(data):
    contexts = data.contexts
    return pd.DataFrame(
        {
            "user": data.users.ids[contexts.users],
            "item": data.items.ids[contexts.items],
            "tag": contexts.vocabulary.ids[contexts.indices],
        }
    )


def grouped(keys, values):
    """The values of each key, in their order."""
    groups = defaultdict(list)
    for key, value in zip(keys, values, strict=True):
        groups[key].append(value)
    return groups


def sampled_queries(train, test, n_queries, seed):
    """The held-out artists of some users and tags, among the users, artists and tags of the training side."""
    test = test[np.all([test[column].isin(train[column]) for column in test], axis=0)]
    queries = pd.Series(grouped(zip(test["user"], test["tag"], strict=True), test["item"]))
    queries = queries.rename_axis(["user", "tag"])
    return queries.sample(min(n_queries, len(queries)), random_state=seed)


def lists_with_tags(model, queries):
    lists = {}
    for tag, users in queries.reset_index().groupby("tag")["user"]:
        table = model.recommend(users.to_numpy(), N, context=tag)
        lists |= {(user, tag): items for user, items in grouped(table["user"], table["item"]).items()}
    return lists


def lists_without_tags(model, queries):
    table = model.recommend(n=N)
    of_user = grouped(table["user"], table["item"])
    return {(user, tag): of_user[user] for user, tag in queries.index}


def popular_lists(train, queries):
    """By the number of users who gave the artist that tag, and then by the artist's number of triples."""
    overall = train["item"].value_counts()
    cells = train.groupby(["tag", "item"]).size().rename("users").reset_index()
    cells["overall"] = cells["item"].map(overall)
    cells = cells.sort_values(["users", "overall"], ascending=False)
    of_tag = grouped(cells["tag"], cells["item"])
    of_user = grouped(train["user"], train["item"])
    lists = {}
    for user, tag in queries.index:
        seen = set(of_user[user])
        unseen = (item for item in chain(of_tag[tag], overall.index) if item not in seen)
        lists[user, tag] = list(dict.fromkeys(islice(unseen, 2 * N)))[:N]  # an artist may come twice
    return lists


def metrics(lists, queries):
    """nDCG and recall of each query."""
    hits = np.array([[item in held for item in lists[query]] for query, held in queries.items()])
    sizes = queries.map(len).to_numpy()
    return hits @ DISCOUNTS / DISCOUNTS.cumsum()[np.minimum(sizes, N) - 1], hits.sum(axis=1) / sizes


def factors_alone(model):
    """The same fit without the step that weighs each item's own contexts."""
    scorer = replace(model._scorer, evidence=Pairs.empty(*model._scorer.evidence.shape))
    scorer.user_factors = model._scorer.user_factors
    plain = copy(model)
    plain._fitted = replace(model._fitted, scorer=scorer)
    return plain


def accuracy(arguments):
    log = tallyrec.read(data_file("lastfm-2k/user_taggedartists.dat.gz"), context="tagID")
    train, test = tallyrec.split(log, seed=arguments.seed)
    if arguments.validation:
        train, test = tallyrec.split(train, seed=arguments.seed)
    frame = triples(train)
    queries = sampled_queries(frame, triples(test), arguments.queries, arguments.seed)
    settings = {"method": arguments.method, "n_sweeps": arguments.sweeps, "n_threads": arguments.threads}
    tensor = tallyrec.PowerLawMF(**settings).fit(train)
    matrix = tallyrec.PowerLawMF(**settings).fit(frame[["user", "item"]])
    lists = {
        "PowerLawMF with tags": lists_with_tags(tensor, queries),
        "The same fit, its factors alone": lists_with_tags(factors_alone(tensor), queries),
        "PowerLawMF without tags": lists_without_tags(matrix, queries),
        POPULAR: popular_lists(frame, queries),
    }
    baseline = metrics(lists[POPULAR], queries)[0]
    rows = []
    for name, own in lists.items():
        ndcg, recall = metrics(own, queries)
        by_user = pd.Series(ndcg - baseline - (ndcg - baseline).mean(), queries.index).groupby("user").sum()
        margin = 1.96 * np.sqrt((by_user**2).sum()) / len(queries)
        gain = "" if name == POPULAR else f"{(ndcg - baseline).mean():+.3f} ± {margin:.3f}"
        rows.append([name, f"{ndcg.mean():.3f}", f"{recall.mean():.3f}", gain])
    print(f"{len(queries):,} queries; kappa = {tensor._scorer.kappa:.3g}\n")
    print_table(["Ranking", f"nDCG@{N}", f"Recall@{N}", "nDCG over popularity's"], rows)


def scaling(_):
    rows = []
    for n_users in (2_000, 20_000):
        data = tallyrec.simulate_powerlaw(n_users, alpha=100, n_contexts=50)
        seconds = seconds_per_sweep(tallyrec.PowerLawMF, data)
        sizes = [f"{size:,}" for size in (n_users, data.n_items, len(data.contexts))]
        rows.append([*sizes, f"{1e3 * seconds:.0f}", f"{1e9 * seconds / len(data.contexts):.0f}"])
    print_table(["Users", "Items", "Triples", "ms a sweep", "ns a triple"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "scaling"])
    parser.add_argument("--validation", action="store_true", help="split the training side again")
    parser.add_argument("--method", default="gibbs")
    parser.add_argument("--sweeps", type=int, default=tallyrec.PowerLawMF().n_sweeps)
    parser.add_argument("--queries", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    {"accuracy": accuracy, "scaling": scaling}[arguments.part](arguments)
