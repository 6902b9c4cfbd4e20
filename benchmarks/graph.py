"""Graphs: how well the models find Last.fm's held-out friendships, and the cost of PowerLawGraph's sweep."""

import argparse
import logging
import time

import numpy as np
from common import data_file, print_table, seconds_per_sweep
from scipy.sparse import diags_array

import tallyrec
from tallyrec.evaluation.estimators import warm_up

N = 10
BASELINE = "Adamic-Adar"


def adamic_adar_lists(graph):
    """Each shared neighbour counts 1 / log of its degree. Ties go to the node with more neighbours."""
    links = (graph.to_scipy() > 0).astype(float)
    degrees = np.asarray(links.sum(axis=1)).ravel()
    scores = (links @ diags_array(1 / np.log(np.maximum(degrees, 2))) @ links).toarray()
    scores += 1e-9 * degrees
    scores[links.nonzero()] = -np.inf
    np.fill_diagonal(scores, -np.inf)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :N]
    ids = graph.users.ids
    return tallyrec.Table({"user": np.repeat(ids, N), "item": ids[best.ravel()]})


def models(seed, n_threads):
    shared = {"seed": seed, "n_threads": n_threads}
    return {
        "EnsemblePF": tallyrec.EnsemblePF(**shared),
        "PowerLawGraph": tallyrec.PowerLawGraph(**shared),
        "PowerLawGraph, by EM": tallyrec.PowerLawGraph(method="em", **shared),
        "FastHNBF": tallyrec.FastHNBF(**shared),
    }


def accuracy(arguments):
    graph = tallyrec.read(data_file("lastfm-2k/user_friends.dat"), edges=True)
    ndcg = {BASELINE: []}
    seconds = {}
    for seed in range(arguments.splits):
        train, test = tallyrec.split(graph, seed=seed)
        if arguments.validation:
            train, test = tallyrec.split(train, seed=seed)
        ndcg[BASELINE].append(tallyrec.evaluate(adamic_adar_lists(train), test, N, train=train)[f"ndcg@{N}"])
        for name, model in models(seed, arguments.threads).items():
            warm_up(model)
            started = time.process_time()
            model.fit(train)
            seconds.setdefault(name, []).append(time.process_time() - started)
            ndcg.setdefault(name, []).append(tallyrec.evaluate(model, test, N)[f"ndcg@{N}"])
    rows = []
    for name, values in ndcg.items():
        ratios = np.divide(values, ndcg[BASELINE])
        spread = f"{ratios.mean():.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
        cost = ["1", ""] if name == BASELINE else [spread, f"{np.mean(seconds[name]):.1f}"]
        rows.append([name, f"{np.mean(values):.4f}", *cost])
    print_table(["Ranking", f"nDCG@{N}", f"Over {BASELINE}'s", "Fit, processor s"], rows)


def scaling(_):
    rows = []
    for alpha in (100, 100 * np.sqrt(10)):  # the edges grow as its square
        graph = tallyrec.simulate_graph(alpha=alpha)
        seconds = seconds_per_sweep(tallyrec.PowerLawGraph, graph)
        n_edges = graph.n_pairs // 2
        sizes = [f"{graph.n_users:,}", f"{n_edges:,}"]
        rows.append([*sizes, f"{1e3 * seconds:.0f}", f"{1e9 * seconds / n_edges:.0f}"])
    print_table(["Nodes", "Edges", "ms a sweep", "ns an edge"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "scaling"])
    parser.add_argument("--validation", action="store_true", help="split the training side again")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    {"accuracy": accuracy, "scaling": scaling}[arguments.part](arguments)
