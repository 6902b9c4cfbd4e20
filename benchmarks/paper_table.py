"""Kuo and Chen's Table 4: K = 20, 21% of the pairs held out, mean and deviation over splits."""

import argparse
import time
from dataclasses import dataclass, field
from functools import partial
from itertools import product

import numpy as np
import scipy.sparse as sp
from common import print_table
from implicit.cpu.als import AlternatingLeastSquares
from paper_baselines import CCPF, PRPF, ExpoMF
from threadpoolctl import threadpool_limits

import tallyrec

N_FACTORS = 20
LIST_LENGTH = 5
HELD_OUT = 0.21
WMF_GRID = list(product((1.0, 3.0, 10.0), (10.0, 30.0)))  # alpha and regularization

# Precision, recall and nDCG at 5, in per cent, from the paper's Table 4 and its supplement.
PUBLISHED = {
    "lastfm-2k": {
        "WMF": (22.3, 10.3, 24.0),
        "ExpoMF": (24.1, 11.2, 26.9),
        "HPF": (14.8, 6.84, 16.0),
        "BHPF": (20.1, 9.29, 22.6),
        "PRPF": (20.6, 9.55, 23.0),
        "CCPF": (14.1, 6.52, 15.1),
        "NBF": (15.7, 7.29, 17.0),
        "FastHNBF": (21.0, 9.77, 23.3),
    },
    "movielens-100k": {
        "WMF": (45.7, 14.7, 42.7),
        "ExpoMF": (44.6, 14.1, 42.1),
        "HPF": (40.2, 12.3, 37.5),
        "BHPF": (39.6, 12.4, 35.5),
        "PRPF": (40.7, 12.5, 37.1),
        "NBF": (40.0, 12.2, 37.3),
        "FastHNBF": (41.2, 12.7, 38.2),
    },
    "movielens-1m": {
        "WMF": (40.8, 9.17, 38.1),
        "ExpoMF": (40.4, 9.01, 38.1),
        "HPF": (36.1, 7.46, 33.4),
        "BHPF": (35.9, 7.49, 32.2),
        "PRPF": (35.5, 7.39, 32.5),
        "NBF": (36.1, 7.46, 33.4),
        "FastHNBF": (36.4, 7.54, 33.6),
    },
}


@dataclass
class Run:
    """One fit: what it is given, and the CPU time at the end of each of its epochs."""

    train: tallyrec.Interactions
    ratings: bool
    seed: int
    n_threads: int
    max_epochs: int | None
    times: list[float] = field(default_factory=list)

    def end_epoch(self, *_):
        """Note the time, and say whether to stop."""
        self.times.append(time.process_time())
        return len(self.times) == self.max_epochs


def top_lists(scores, train):
    """Each user's best unseen items, from dense scores, as a table that `evaluate` takes."""
    scores[train.to_scipy().nonzero()] = -np.inf
    top = np.argpartition(scores, -LIST_LENGTH, axis=1)[:, -LIST_LENGTH:]
    return tallyrec.Table(
        {
            "user": train.users.ids.repeat(LIST_LENGTH),
            "item": train.items.ids[top.ravel()],
            "score": np.take_along_axis(scores, top, axis=1).ravel(),
        }
    )


def fit_ours(model_class, run, *, preset=True, **settings):
    if preset:
        settings["preset"] = "paper-ratings" if run.ratings else "paper-counts"
    model = model_class(N_FACTORS, seed=run.seed, n_threads=run.n_threads, callback=run.end_epoch, **settings)
    return model.fit(run.train)


def fit_baseline(baseline, run, n_epochs):
    for _ in range(n_epochs):
        baseline.epoch()
        if run.end_epoch():
            break
    return top_lists(baseline.scores(), run.train)


def fit_expomf(run):
    matrix = run.train.to_scipy()
    return fit_baseline(ExpoMF(matrix if run.ratings else matrix.sign(), N_FACTORS, run.seed), run, 30)


def fit_prpf(run):
    alpha = 1000.0 if run.ratings else 100.0
    return fit_baseline(PRPF(run.train.to_scipy(), N_FACTORS, run.seed, alpha), run, 100)


def fit_ccpf(run):
    n_epochs = 200 if run.ratings else 100  # Kuo and Chen take twice as many steps, of half the length
    return fit_baseline(CCPF(run.train.to_scipy(), N_FACTORS, run.seed), run, n_epochs)


def fit_wmf(run):
    """implicit's ALS, with the settings at which a short fit best ranks a tenth of the training pairs."""

    def lists(data, alpha, regularization, iterations, callback=None):
        # The confidence is 1 + alpha log(1 + value), with the logarithms scaled to mean 1.
        confidences = sp.csr_matrix(data.to_scipy()).log1p()
        confidences.data = 1 + alpha * confidences.data / confidences.data.mean()
        model = AlternatingLeastSquares(
            N_FACTORS, regularization, iterations=iterations, num_threads=run.n_threads, random_state=run.seed
        )
        model.fit(confidences, show_progress=False, callback=callback)
        return top_lists(model.user_factors @ model.item_factors.T, data)

    rest, validation = tallyrec.split(run.train, test=0.1, seed=run.seed)

    def validation_recall(settings):
        return measure(lists(rest, *settings, iterations=5), rest, validation, run.ratings)[1]

    best = max(WMF_GRID, key=validation_recall)
    return lists(run.train, *best, iterations=min(run.max_epochs or 15, 15), callback=run.end_epoch)


MODELS = {
    "WMF": fit_wmf,
    "ExpoMF": fit_expomf,
    "HPF": partial(fit_ours, tallyrec.HPF),
    "BHPF": partial(fit_ours, tallyrec.HPF, binarize=True),
    "PRPF": fit_prpf,
    "CCPF": fit_ccpf,
    "NBF": partial(fit_ours, tallyrec.NBF),
    "HNBF": partial(fit_ours, tallyrec.HNBF),
    "FastHNBF": partial(fit_ours, tallyrec.FastHNBF),
    "FastHNBF, defaults": partial(fit_ours, tallyrec.FastHNBF, preset=False),
}


def measure(fitted, train, test, ratings):
    """Precision, recall and nDCG in per cent, of a model or of a table of lists."""
    source = train if isinstance(fitted, tallyrec.Table) else None
    scores = tallyrec.evaluate(fitted, test, k=LIST_LENGTH, graded=ratings, train=source)
    return [100 * scores[f"{metric}@{LIST_LENGTH}"] for metric in ("precision", "recall", "ndcg")]


def row(name, label, options):
    data = tallyrec.load_dataset(name)
    ratings = name.startswith("movielens")
    results = []
    epoch_seconds = []
    for seed in range(options.splits):
        train, test = tallyrec.split(data, test=HELD_OUT, seed=seed)
        run = Run(train, ratings, seed, options.threads, options.max_epochs)
        results.append(measure(MODELS[label](run), train, test, ratings))
        epoch_seconds.extend(np.diff(run.times))

    means = np.mean(results, axis=0)
    cells = [f"{mean:.2f}" for mean in means]
    if options.splits > 1:
        deviations = np.std(results, axis=0, ddof=1)
        cells = [f"{cell} ± {deviation:.2f}" for cell, deviation in zip(cells, deviations, strict=True)]
    published = PUBLISHED[name].get(label.split(",")[0])
    beside = [" / ".join(map(str, published)), f"{means[1] / published[1]:.1%}"] if published else ["", ""]
    milliseconds = float(f"{1000 * np.median(epoch_seconds):.2g}")
    return [label, options.splits, *cells, *beside, f"{milliseconds:,g}"]


COLUMNS = ["Splits", "Precision@5", "Recall@5", "nDCG@5", "Published", "Recall over published", "Epoch, ms"]


def parsed_options(parser, n_splits):
    parser.add_argument("--data", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--splits", type=int, default=n_splits)
    parser.add_argument("--threads", type=int, default=1, help="an epoch's CPU time is summed over them")
    parser.add_argument("--max-epochs", type=int, help="cut each fit short, to time its epochs quickly")
    options = parser.parse_args()
    if options.splits < 1 or options.threads < 1:
        parser.error("--splits and --threads must be at least 1.")
    if options.max_epochs is not None and options.max_epochs < 2:
        parser.error("--max-epochs must be at least 2, because the first epoch is not timed.")
    return options


def main():
    options = parsed_options(argparse.ArgumentParser(description=__doc__), n_splits=5)
    with threadpool_limits(1, "blas"):
        for name in options.data:
            print_table([name, *COLUMNS], (row(name, label, options) for label in options.models))


if __name__ == "__main__":
    main()
