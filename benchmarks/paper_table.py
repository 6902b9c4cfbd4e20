"""Kuo and Chen's accuracy table: K = 20, 21% of the pairs held out, mean and deviation over splits."""

import argparse

import numpy as np
from common import print_table

import tallyrec

# Precision, recall and nDCG at 5, in per cent, from the paper's Table 4 and its supplement.
PUBLISHED = {
    "lastfm-2k": {
        "HPF": (14.8, 6.84, 16.0),
        "BHPF": (20.1, 9.29, 22.6),
        "NBF": (15.7, 7.29, 17.0),
        "FastHNBF": (21.0, 9.77, 23.3),
    },
    "movielens-100k": {
        "HPF": (40.2, 12.3, 37.5),
        "BHPF": (39.6, 12.4, 35.5),
        "NBF": (40.0, 12.2, 37.3),
        "FastHNBF": (41.2, 12.7, 38.2),
    },
    "movielens-1m": {
        "HPF": (36.1, 7.46, 33.4),
        "BHPF": (35.9, 7.49, 32.2),
        "NBF": (36.1, 7.46, 33.4),
        "FastHNBF": (36.4, 7.54, 33.6),
    },
}
MODELS = {
    "HPF": lambda **settings: tallyrec.HPF(**settings),
    "BHPF": lambda **settings: tallyrec.HPF(binarize=True, **settings),
    "NBF": lambda **settings: tallyrec.NBF(**settings),
    "HNBF": lambda **settings: tallyrec.HNBF(**settings),
    "FastHNBF": lambda **settings: tallyrec.FastHNBF(**settings),
    "FastHNBF, defaults": lambda preset, **settings: tallyrec.FastHNBF(**settings),
}


def row(name, label, n_splits, n_threads):
    data, ratings, results = tallyrec.load_dataset(name), name.startswith("movielens"), []
    for seed in range(n_splits):
        train, test = tallyrec.split(data, test=0.21, seed=seed)
        model = MODELS[label](
            preset="paper-ratings" if ratings else "paper-counts", seed=seed, n_threads=n_threads
        )
        scores = tallyrec.evaluate(model.fit(train), test, k=5, graded=ratings)
        results.append([100 * scores[f"{metric}@5"] for metric in ("precision", "recall", "ndcg")])
    means, deviations = np.mean(results, axis=0), np.std(results, axis=0, ddof=n_splits > 1)
    published = PUBLISHED[name].get(label.split(",")[0])
    beside = [" / ".join(map(str, published)), f"{means[1] / published[1]:.1%}"] if published else ["", ""]
    return [label, *(f"{mean:.2f} ± {sd:.2f}" for mean, sd in zip(means, deviations, strict=True)), *beside]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    for name in options.data:
        header = [name, "Precision@5", "Recall@5", "nDCG@5", "Published", "Recall over published"]
        print_table(header, [row(name, label, options.splits, options.threads) for label in options.models])
