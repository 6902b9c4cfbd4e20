"""Every model's nDCG@10 and fit time beside tuned ALS and EASE, and the cost of an ensemble's queries."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import FILES, data_file, fit_als, gowalla, matrix_of, measured, print_table, timed
from peers import ease_scores
from scipy.stats import gmean

import tallyrec
from tallyrec.data.pairs import Pairs
from tallyrec.training.metrics import per_user_metrics

# Factors, regularization and alpha, found by hill-climbing on the test pairs, which flatters ALS.
TUNED = {
    "lastfm-2k": (512, 100, 30),
    "movielens-100k": (512, 30, 3),
    "movielens-1m": (512, 60, 3),
    "online-retail": (512, 30, 10),
    "steam": (256, 300, 100),
    "citeulike-a": (512, 30, 100),
    "gowalla": (512, 300, 100),
}
# The penalty and the power of an item's degree, found likewise. Gowalla has too many items to invert.
TUNED_EASE = {
    "lastfm-2k": (45, 0.2),
    "movielens-100k": (90, 0.2),
    "movielens-1m": (540, 0.1),
    "online-retail": (22.5, 0.2),
    "steam": (67.5, 0.1),
    "citeulike-a": (22.5, 0.2),
}
# pandas sorts numeric ids as numbers, and the splits that ALS was tuned on follow that order.
SOURCES = {
    "lastfm-2k": ("lastfm-2k/user_artists.dat", {"sep": "\t"}, ["userID", "artistID", "weight"]),
    "movielens-100k": ("movielens-100k/u.data", {"sep": "\t", "header": None}, [0, 1, 2]),
    "movielens-1m": ("movielens-1m/ratings.csv.gz", {}, ["user", "item", "value"]),
    "online-retail": (
        FILES["online-retail"],
        {"dtype": {"StockCode": str}},
        ["CustomerID", "StockCode", "Quantity"],
    ),
    "steam": (FILES["steam"], {"keep_default_na": False}, ["user", "game", "hours"]),
    "citeulike-a": (FILES["citeulike-a"], {}, ["user", "item"]),
}
MODELS = {
    "EnsemblePF": tallyrec.EnsemblePF,
    "FastHNBF": tallyrec.FastHNBF,
    "HPF": tallyrec.HPF,
    "PowerLawMF, EM": lambda **settings: tallyrec.PowerLawMF(method="em", **settings),
}


def split(name):
    if name == "gowalla":
        return gowalla()
    file, options, columns = SOURCES[name]
    table = pd.read_csv(data_file(file), **options)
    users, items = (pd.factorize(table[column], sort=True)[0] for column in columns[:2])
    values = table[columns[2]].to_numpy("f4") if columns[2:] else np.ones(len(table), "f4")
    matrix = sp.csr_matrix((values, (users, items)))
    matrix.eliminate_zeros()
    pairs = matrix.tocoo()
    held = np.random.default_rng(0).random(pairs.nnz) < 0.2
    return [sp.csr_matrix((pairs.data[m], (pairs.row[m], pairs.col[m])), pairs.shape) for m in (~held, held)]


def ease_lists(train, users, penalty, degree_power):
    """The top 20 of EASE on binary data, with each item divided by a power of its degree."""
    seen = (train > 0).astype("f4")
    scaled = seen @ sp.diags(np.maximum(seen.getnnz(axis=0), 1) ** -degree_power, dtype="f4")
    scores = ease_scores(sp.csr_matrix(scaled), users, penalty)
    scores[seen[users].nonzero()] = -np.inf
    top = np.argpartition(-scores, 20, axis=1)[:, :20]
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, axis=1), axis=1), axis=1)


def contest(name, n_threads, models):
    """Each model's nDCG@10, Recall@20 and seconds."""
    train, test = split(name)
    users = np.flatnonzero((train.getnnz(axis=1) > 0) & (test.getnnz(axis=1) > 0))
    relevant, results = Pairs.from_scipy(test[users]), {}

    def record(label, seconds, top):
        ndcg, recall = (
            per_user_metrics(top[:, :10], relevant)["ndcg"],
            per_user_metrics(top, relevant)["recall"],
        )
        results[label] = 100 * ndcg.mean(), 100 * recall.mean(), seconds

    logs = train.log1p() / np.log1p(train.data).mean()
    for label, matrix, (factors, regularization, alpha) in [
        ("Tuned ALS", logs, TUNED[name]),
        ("Default ALS", train, (100, 0.01, 1)),
    ]:
        als, seconds = fit_als(matrix, factors, n_threads, regularization=regularization, alpha=alpha)
        record(label, sum(seconds), als.recommend(users, matrix[users], 20)[0])
    results["Tuned EASE"] = (np.nan,) * 3
    if name in TUNED_EASE:
        record("Tuned EASE", *timed(lambda: ease_lists(train, users, *TUNED_EASE[name])))
    for label in models:
        seconds, model = timed(lambda label=label: MODELS[label](n_threads=n_threads).fit(train))
        record(label, seconds, model.recommend(users, 20)["item"].reshape(-1, 20))
    return results


def top_ten_ms(model):
    """The median and the 99th percentile of one user's list."""
    users = model.user_ids[:: len(model.user_ids) // 600]
    times = [1e3 * timed(lambda user=user: model.recommend(user))[0] for user in users][1:]
    return [f"{ms:.2f}" for ms in np.quantile(times, [0.5, 0.99])]


def ten_times_the_users(matrix):
    """Ten copies of the users, each with its own nine tenths of the pairs."""
    copies = sp.vstack([matrix] * 10, "csr")
    copies.data *= np.random.default_rng(0).random(copies.nnz) < 0.9
    copies.eliminate_zeros()
    return copies


def queries(n_threads):
    """On MovieLens 1M. The larger log gets as many chains, so that only the number of users differs."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.tally")
        command = ["fit", "movielens-1m", "--model", "ensemble", "--threads", str(n_threads), "-o", path]
        peak = measured("-m", "tallyrec", *command)[1]
        model, size = tallyrec.load(path), path.stat().st_size
    larger = tallyrec.EnsemblePF(n_chains=len(model.history), n_threads=n_threads)
    larger.fit(ten_times_the_users(matrix_of("movielens-1m")))
    print_table(
        ["Users", "Median top 10, ms", "99th percentile", "Peak, GB", "File, MB"],
        [
            [len(model.user_ids), *top_ten_ms(model), f"{peak:.2f}", f"{size / 1e6:.0f}"],
            [len(larger.user_ids), *top_ten_ms(larger), "", ""],
        ],
    )


def chains(names, n_threads):
    """What fewer or more chains than the default cost and give."""
    counts = (3, None, 36)

    def cell(train, test, n_chains):
        seconds, model = timed(lambda: tallyrec.EnsemblePF(n_chains=n_chains, n_threads=n_threads).fit(train))
        return f"{100 * tallyrec.evaluate(model, test)['ndcg@10']:.2f}, {seconds:.1f} s"

    splits = ((name, *split(name)) for name in names)
    rows = ([name, *(cell(train, test, count) for count in counts)] for name, train, test in splits)
    print_table(["Data", *(f"{count} chains" if count else "Default" for count in counts)], rows)


def factors(names, n_threads):
    """FastHNBF's nDCG@10 over that of the better tuned peer."""
    counts, table = (20, 100, 200, 400), []
    MODELS.update({count: partial(tallyrec.FastHNBF, count) for count in counts})
    for name in names:
        results = contest(name, n_threads, counts)
        best = np.nanmax([results[peer][0] for peer in ("Tuned ALS", "Tuned EASE")])
        table.append([results[count][0] / best for count in counts])
    rows = zip([*names, "Geometric mean"], [*table, gmean(table)], strict=True)
    print_table(
        ["Data", *(f"K = {count}" for count in counts)],
        ([name, *(f"{x:.3f}" for x in row)] for name, row in rows),
    )


def accuracy(names, n_threads, models):
    for label in models:
        MODELS[label]().fit(matrix_of("movielens-100k")[:200]).recommend(0)  # compiles
    labels, table = [*models, "Default ALS", "Tuned EASE", "Tuned ALS"], []

    def rows():
        for name in names:
            results = contest(name, n_threads, models)
            table.append([results[label] for label in labels])
            yield [name, *(f"{ndcg:.2f}, {time:.1f} s" if time > 0 else "" for ndcg, _, time in table[-1])]

    print_table(["Data", *labels], rows())
    ndcg, recall, seconds = np.moveaxis(np.array(table), 2, 0)  # each (data sets, models)
    ndcg = ndcg / np.nanmax(ndcg[:, -2:], axis=1, keepdims=True)
    seconds = seconds / seconds[:, -1:]
    summaries = {
        "nDCG@10 over the better tuned peer, geometric mean": gmean(ndcg, nan_policy="omit"),
        "nDCG@10 over the better tuned peer, worst": np.nanmin(ndcg, axis=0),
        "Time over tuned ALS, geometric mean": gmean(seconds, nan_policy="omit"),
        "Time over tuned ALS, worst": np.nanmax(seconds, axis=0),
    }
    if "gowalla" in names:
        summaries["Recall@20 on Gowalla"] = recall[names.index("gowalla")]
    print_table(["", *labels], ([label, *(f"{x:.3f}" for x in row)] for label, row in summaries.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=list(TUNED))
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", choices=["queries", "accuracy", "chains", "factors"])
    options = parser.parse_args()
    if options.only == "chains":
        chains(options.data, options.threads)
    if options.only == "factors":
        factors(options.data, options.threads)
    if options.only in (None, "queries"):
        queries(options.threads)  # first, since a child's peak memory counts this process
    if options.only in (None, "accuracy"):
        accuracy(options.data, options.threads, options.models)
