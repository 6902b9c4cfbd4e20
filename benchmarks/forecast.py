"""A backtest of PowerLawMF's forecast: fit a share of the users, and count the new items of the rest."""

import argparse

import numpy as np
from common import matrix_of, print_table
from scipy.stats import binom

import tallyrec

FITS = {
    "500 sweeps": {},
    "2,500 sweeps": {"n_sweeps": 2500},
    "500 sweeps, `closed_catalogue`": {"closed_catalogue": True},
}


def good_toulmin(degrees, n_seen, ratio):
    """With the binomial smoothing of Orlitsky, Suresh and Wu (2016) where the horizon exceeds the sample."""
    counts = np.bincount(degrees)[1:]
    orders = np.arange(1, len(counts) + 1)
    if ratio <= 1:
        return -np.sum((-ratio) ** orders * counts)
    terms = int(np.ceil(0.5 * np.log(n_seen * ratio**2 / (ratio - 1)) / np.log(3)))
    orders, counts = orders[:terms], counts[:terms]
    return -np.sum((-ratio) ** orders * binom.sf(orders - 1, terms, 2 / (ratio + 2)) * counts)


def backtest(matrix, share, seed):
    """The truth, the baseline's forecast, and each fit's 2.5%, 50% and 97.5% points."""
    n_seen = int(np.ceil(share * matrix.shape[0]))
    seen = matrix[np.random.default_rng(seed).permutation(matrix.shape[0])[:n_seen]]
    degrees, n_more = seen.getnnz(axis=0), matrix.shape[0] - n_seen
    models = (
        tallyrec.PowerLawMF(seed=seed, n_chains=1, n_threads=1, **settings).fit(seen)
        for settings in FITS.values()
    )
    points = [np.quantile(model.forecast_new_items(n_more), [0.025, 0.5, 0.975]) for model in models]
    return np.count_nonzero(degrees == 0), good_toulmin(degrees, n_seen, n_more / n_seen), points


def errors(forecasts, truths):
    return f"{min(forecasts / truths) - 1:+.0%} to {max(forecasts / truths) - 1:+.0%}"


def row(name, share, n_splits):
    results = [backtest(matrix_of(name), share, seed) for seed in range(n_splits)]
    truths, baseline, points = map(np.array, zip(*results, strict=True))
    cells = [
        f"{errors(median, truths)}, {np.sum((low <= truths) & (truths <= high))} of {n_splits}"
        for low, median, high in points.transpose(1, 2, 0)
    ]
    return [name, f"{share:.0%}", f"{truths.mean():,.0f}", errors(baseline, truths), *cells]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=["lastfm-2k", "movielens-100k", "condmat"])
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()
    rows = (row(name, share, options.splits) for name in options.data for share in (0.1, 0.5))
    print_table(["Data", "Users seen", "New items", "Good-Toulmin", *FITS], rows)
