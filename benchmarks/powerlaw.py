"""PowerLawMF with default settings: its accuracy, its posterior, and a sweep's cost beside implicit's ALS."""

import argparse

import numpy as np
import scipy.sparse as sp
from common import fit_als, matrix_of, print_table, timed

import tallyrec
from tallyrec.models.powerlaw import diagnostics

DATA = ("lastfm-2k", "movielens-100k")
QUANTITIES = ("sigma", "new_item_rate", "lambda", "a", "alpha")
HIDDEN_SHARE = 0.2


def accuracy(name):
    results = []
    for seed in range(3):
        train, test = tallyrec.split(tallyrec.load_dataset(name), test=0.2, seed=seed)
        models = [tallyrec.PowerLawMF(seed=seed, method=method).fit(train) for method in ("em", "gibbs")]
        precisions = [100 * tallyrec.evaluate(model, test, k=5)["precision@5"] for model in models]
        results.append(precisions)
    return [name, *(f"{precision:.1f}" for precision in np.mean(results, axis=0))]


def mixing(name, seed):
    seconds, model = timed(lambda: tallyrec.PowerLawMF(seed=seed, n_threads=2).fit(matrix_of(name)))
    r_hats = (diagnostics.mixing(model.posterior[each])[0] for each in QUANTITIES)
    low, high = (model.diagnostics[end][0] for end in ("low", "high"))
    run = [len(model.history), f"{seconds:.0f}", f"{low:.3f} to {high:.3f}"]
    return [name, seed, *run, *(f"{r_hat:.2f}" for r_hat in r_hats)]


def probabilities(name):
    """The probabilities of hidden cells as a share of the pairs among those cells."""
    pairs = matrix_of(name).astype(bool).toarray()
    hidden = np.random.default_rng(0).random(pairs.shape, np.float32) < HIDDEN_SHARE
    train = pairs & ~hidden
    model = tallyrec.PowerLawMF().fit(sp.csr_matrix(train))
    users, items = np.nonzero(hidden & train.any(axis=0))
    total = model.predict(users, items, probability=True).sum()
    shares = [total / pairs[hidden].sum(), total / pairs[users, items].sum()]
    return [name, *(f"{share:.2f}" for share in shares)]


def sweep_cost(label, matrix):
    model, turns = tallyrec.PowerLawMF(n_threads=1, n_chains=1, n_sweeps=12, em_passes=20), []
    for _ in range(3):
        turns.append(
            [np.median(model.fit(matrix).history["seconds"]), np.median(fit_als(matrix, 20, 1, 5)[1])]
        )
    sweep, iteration = np.median(turns, axis=0)
    return [label, f"{sweep:.3g}", f"{iteration:.3g}", f"{sweep / iteration:.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["accuracy", "mixing", "probabilities", "cost"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    if "accuracy" in options.parts:
        print_table(["Data", "Precision@5, EM", "Precision@5, sampler"], map(accuracy, DATA))
    if "mixing" in options.parts:
        rows = (mixing(name, seed) for name in DATA for seed in range(3))
        print_table(["Data", "Seed", "Sweeps", "Fit, s", "Interval of sigma", *QUANTITIES], rows)
    if "probabilities" in options.parts:
        print_table(["Data", "All items", "Observed items"], map(probabilities, DATA))
    if "cost" in options.parts:
        matrix = matrix_of("lastfm-2k")
        sizes = {"lastfm-2k": matrix, "Ten copies on the diagonal": sp.block_diag([matrix] * 10, "csr")}
        print_table(["Data", "Sweep, s", "ALS iteration, s", "Ratio"], map(sweep_cost, sizes, sizes.values()))
