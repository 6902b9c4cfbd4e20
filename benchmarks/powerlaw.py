"""PowerLawMF's accuracy with default settings, and the cost of a sweep beside implicit's ALS, at K = 20."""

import numpy as np
import scipy.sparse as sp
from common import fit_als, matrix_of, print_table

import tallyrec


def accuracy(name):
    results = []
    for seed in range(3):
        train, test = tallyrec.split(tallyrec.load_dataset(name), test=0.2, seed=seed)
        models = [tallyrec.PowerLawMF(seed=seed, method=method).fit(train) for method in ("em", "gibbs")]
        precisions = [100 * tallyrec.evaluate(model, test, k=5)["precision@5"] for model in models]
        results.append([*precisions, models[1].posterior["sigma"].mean()])
    em, gibbs, sigma = np.mean(results, axis=0)
    return [name, f"{em:.1f}", f"{gibbs:.1f}", f"{sigma:.3f}"]


def sweep_cost(label, matrix):
    model, turns = tallyrec.PowerLawMF(n_threads=1, n_chains=1, n_sweeps=12, em_passes=20), []
    for _ in range(3):
        turns.append(
            [np.median(model.fit(matrix).history["seconds"]), np.median(fit_als(matrix, 20, 1, 5)[1])]
        )
    sweep, iteration = np.median(turns, axis=0)
    return [label, f"{sweep:.3g}", f"{iteration:.3g}", f"{sweep / iteration:.2f}"]


if __name__ == "__main__":
    header = ["Data", "Precision@5, EM", "Precision@5, sampler", "Mean of sigma"]
    print_table(header, map(accuracy, ("lastfm-2k", "movielens-100k")))
    matrix = matrix_of("lastfm-2k")
    sizes = {"lastfm-2k": matrix, "Ten copies on the diagonal": sp.block_diag([matrix] * 10, "csr")}
    print_table(["Data", "Sweep, s", "ALS iteration, s", "Ratio"], map(sweep_cost, sizes, sizes.values()))
