"""PowerLawMF with open users: recovery of both exponents, Steam's user degrees, and the cost of a sweep."""

import argparse
import logging

import numpy as np
from common import matrix_of, print_table, seconds_per_sweep
from scipy.stats import ks_2samp

import tallyrec
from tallyrec.models.powerlaw.predictive import replicas

TRUE_SIGMAS = ((0.2, 0.6), (0.6, 0.2), (0.5, 0.5))  # of the users and of the items
N_REPLICAS = 40


def with_interval(draws):
    low, high = np.quantile(draws, [0.025, 0.975])
    return f"{draws.mean():.3f} ({low:.3f} to {high:.3f})"


def recovery(settings):
    rows = []
    for seed, (user_sigma, sigma) in enumerate(TRUE_SIGMAS):
        data = tallyrec.simulate_open_users(3, user_sigma=user_sigma, sigma=sigma, strength=0.5, seed=seed)
        posterior = tallyrec.PowerLawMF(3, open_users=True, **settings).fit(data).posterior
        users = [1 + user_sigma, with_interval(1 + posterior["user_sigma"])]
        items = [1 + sigma, with_interval(1 + posterior["sigma"])]
        rows.append([f"{data.n_pairs:,}", *users, *items])
    print_table(["Pairs", "Users' exponent", "Fitted", "Items' exponent", "Fitted"], rows)


def spread(degrees, observed):
    """Figures of the users who have any item. Only they can appear in a log."""
    degrees = degrees[degrees > 0]
    distance = ks_2samp(degrees, observed, method="asymp").statistic
    return [len(degrees), 100 * np.mean(degrees == 1), degrees.std(), np.quantile(degrees, 0.99), distance]


def degrees(settings):
    matrix = matrix_of("steam")
    observed = np.diff(matrix.indptr)
    figures = {"Observed": spread(observed, observed)}
    for name, is_open in (("Fixed users", False), ("Open users", True)):
        model = tallyrec.PowerLawMF(open_users=is_open, **settings).fit(matrix)
        drawn = replicas(np.random.default_rng(0), model._sampled().draws, len(observed), N_REPLICAS)
        figures[name] = np.median([spread(pairs.user_degrees(), observed) for pairs in drawn], axis=0)
    formats = (",.0f", ".1f", ".1f", ".0f", ".3f")
    header = ["", "Users", "With one game, %", "Standard deviation", "99th percentile", "KS distance"]
    print_table(header, ([name, *map(format, row, formats)] for name, row in figures.items()))
    print("The users' exponent:", with_interval(1 + model.posterior["user_sigma"]))


def scaling(_):
    rows = []
    for alpha in (250, 850):
        data = tallyrec.simulate_open_users(alpha=alpha, user_alpha=alpha)
        seconds = seconds_per_sweep(tallyrec.PowerLawMF, data, open_users=True)
        sizes = [f"{size:,}" for size in (data.n_users, data.n_items, data.n_pairs)]
        rows.append([*sizes, f"{1e3 * seconds:.0f}", f"{1e9 * seconds / data.n_pairs:.0f}"])
    print_table(["Users", "Items", "Pairs", "ms a sweep", "ns a pair"], rows)


if __name__ == "__main__":
    parts = {"recovery": recovery, "degrees": degrees, "scaling": scaling}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--chains", type=int, default=2)
    parser.add_argument("--sweeps", type=int, default=tallyrec.PowerLawMF().n_sweeps)
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    parts[arguments.part](
        {"n_chains": arguments.chains, "n_sweeps": arguments.sweeps, "n_threads": arguments.threads}
    )
