"""How often the variational models' credible intervals hold the true expected count, and what they cost."""

import argparse

import numpy as np
from common import matrix_of, print_table, timed
from scipy.sparse import csr_array

import tallyrec

N_USERS = 600
N_ITEMS = 400
N_PAIRS = 20_000  # cells whose intervals are checked
PRIORS = {"n_factors": 5, "factor_shape": 0.3, "scale_shape": 10.0, "scale_rate": 10.0}
EXPOSURE = 2.0  # r, of the overdispersed counts
LEVELS = (0.95, 0.5)
KINDS = (tallyrec.HPF, tallyrec.NBF, tallyrec.HNBF, tallyrec.FastHNBF)
LONG_FIT = {"max_epochs": 200, "early_stopping": False, "fold_in_steps": 50}


def factors(rng, n_rows):
    scales = rng.gamma(PRIORS["scale_shape"], 1 / PRIORS["scale_rate"], (n_rows, 1))
    return rng.gamma(PRIORS["factor_shape"], 1 / scales, (n_rows, PRIORS["n_factors"]))


def holds(table, truth):
    return np.mean((table["low"] <= truth) & (truth <= table["high"]))


def coverage(kind, overdispersed, seed, settings):
    """For each level, the share of random cells that are held, and then of the top tens. Last, the cost."""
    rng = np.random.default_rng(seed)
    scores = factors(rng, N_USERS) @ factors(rng, N_ITEMS).T
    dispersions = rng.gamma(EXPOSURE, 1 / EXPOSURE, scores.shape) if overdispersed else 1
    if kind is tallyrec.NBF and overdispersed and settings:
        settings = settings | {"exposure": EXPOSURE}
    counts = csr_array(rng.poisson(dispersions * scores))
    fit_seconds, model = timed(lambda: kind(seed=seed, n_threads=1, **settings).fit(counts))
    seconds, _ = timed(lambda: model.predict_interval(0, 0))
    cells = rng.integers(N_USERS, size=N_PAIRS), rng.integers(N_ITEMS, size=N_PAIRS)
    tables = [model.predict_interval(*cells, interval=level) for level in LEVELS]
    tables += [model.recommend(interval=level) for level in LEVELS]
    return [*(holds(table, scores[table["user"], table["item"]]) for table in tables), seconds / fit_seconds]


def simulated(n_seeds):
    rows = []
    for label, settings in (
        ("True priors", PRIORS),
        ("The same, long fit", PRIORS | LONG_FIT),
        ("Defaults", {}),
    ):
        for kind in KINDS:
            means = np.array(
                [
                    np.mean([coverage(kind, each, seed, settings) for seed in range(n_seeds)], 0)
                    for each in (0, 1)
                ]
            )
            cells = ["{:.0%}, {:.0%}".format(*own[at : at + 2]) for at in (0, 2) for own in means]
            rows.append([label, kind.__name__, *cells, f"{means[:, -1].max():.1f}"])
    header = ["Poisson", "Overdispersed", "Top tens, Poisson", "Top tens, overdispersed", "Time, in fits"]
    print_table(["Settings", "Model", *header], rows)


def real():
    """The truth is unknown here. But a fit from another seed should find the same posterior."""
    rows = []
    for name in ("lastfm-2k", "movielens-100k", "movielens-1m", "online-retail"):
        counts = matrix_of(name)
        fit_seconds, model = timed(lambda: tallyrec.FastHNBF(n_threads=1).fit(counts))  # noqa: B023
        seconds, _ = timed(lambda: model.predict_interval(0, 0))  # noqa: B023
        lists = model.recommend(interval=0.95)
        other = tallyrec.FastHNBF(seed=1).fit(counts).predict_interval(lists["user"], lists["item"])
        rows.append([name, f"{seconds / fit_seconds:.1f}", f"{holds(lists, other['expected']):.0%}"])
    print_table(["Data", "Time, in fits", "Another seed's expected count is held"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    for kind in KINDS:
        coverage(kind, False, 0, PRIORS)  # compiles
    simulated(parser.parse_args().seeds)
    real()
