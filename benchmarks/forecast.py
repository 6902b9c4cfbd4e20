"""A backtest of PowerLawMF's forecast: fit a share of the users, and count the new items of the rest."""

import argparse
import logging
from contextlib import suppress

import numpy as np
from common import matrix_of, print_table
from scipy.stats import binom

import tallyrec

DATA = ["lastfm-2k", "steam", "condmat", "movielens-100k"]
SETTINGS = {
    "rare": {"n_factors": 1, "n_sweeps": 1, "em_passes": 1},  # this method does not read the chains
    "full": {},
}


def good_toulmin(degrees, n_seen, ratio):
    """With the binomial smoothing of Orlitsky, Suresh and Wu (2016) where the horizon exceeds the sample."""
    counts = np.bincount(degrees)[1:]
    orders = np.arange(1, len(counts) + 1)
    if ratio <= 1:
        return -np.sum((-ratio) ** orders * counts)
    terms = int(np.ceil(0.5 * np.log(n_seen * ratio**2 / (ratio - 1)) / np.log(3)))
    orders = orders[:terms]
    return -np.sum((-ratio) ** orders * binom.sf(orders - 1, terms, 2 / (ratio + 2)) * counts[:terms])


def seen_users(matrix, share, seed):
    n_seen = int(np.ceil(share * matrix.shape[0]))
    return matrix[np.random.default_rng(seed).permutation(matrix.shape[0])[:n_seen]]


def method_cells(method, splits, n_more, truths):
    """The refusals, the medians of the absolute error, the signed error and the half-width, and coverage."""
    points = []
    for seed, seen in enumerate(splits):
        model = tallyrec.PowerLawMF(seed=seed, n_chains=1, **SETTINGS[method]).fit(seen)
        with suppress(tallyrec.DataError):  # the method "full" has failed its own backtests
            draws = model.forecast_new_items(n_more, seed=seed, method=method)
            points.append([*np.quantile(draws, [0.025, 0.5, 0.975]), truths[seed]])
    if not points:
        return [len(splits), "", "", "", ""]
    low, median, high, truths = np.transpose(points)
    errors = median / truths - 1
    return [
        len(splits) - len(points),
        f"{np.median(np.abs(errors)):.1%}",
        f"{np.median(errors):+.1%}",
        f"±{np.median((high - low) / (2 * median)):.0%}",
        f"{np.sum((low <= truths) & (truths <= high))} of {len(points)}",
    ]


def row(name, share, method, n_splits):
    matrix = matrix_of(name)
    splits = [seen_users(matrix, share, seed) for seed in range(n_splits)]
    n_seen = splits[0].shape[0]
    n_more = matrix.shape[0] - n_seen
    degrees = [seen.getnnz(axis=0) for seen in splits]
    truths = np.count_nonzero(matrix.getnnz(axis=0)) - np.count_nonzero(degrees, axis=1)
    baseline = np.array([good_toulmin(each, n_seen, n_more / n_seen) for each in degrees])
    return [
        name,
        f"{share:.0%}",
        f"{truths.mean():,.0f}",
        *method_cells(method, splits, n_more, truths),
        f"{np.median(np.abs(baseline / truths - 1)):.1%}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=DATA)
    parser.add_argument("--method", choices=SETTINGS, default="rare")
    parser.add_argument("--shares", nargs="+", type=float, default=[0.5, 0.1])
    parser.add_argument("--splits", type=int, default=50)
    options = parser.parse_args()
    logging.getLogger("tallyrec").setLevel(logging.ERROR)
    header = [
        "Data",
        "Users seen",
        "New items",
        "Refused",
        "Error",
        "Bias",
        "Interval",
        "Held",
        "Good-Toulmin's error",
    ]
    cases = [(name, share) for share in options.shares for name in options.data]
    print_table(header, (row(name, share, options.method, options.splits) for name, share in cases))
