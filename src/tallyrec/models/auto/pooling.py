"""Learning from several windows, for a goal that is too rare to learn from one.

It covers the pairs that users have had events with. It uses no taste model, and so costs little.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from tallyrec.models.auto.coefficients import Coefficients, named, vector
from tallyrec.models.auto.features import SHARE, FeatureNames, Features
from tallyrec.models.auto.snapshot import Snapshot
from tallyrec.models.auto.windows import Window
from tallyrec.numerics.regression import Prior, fit_logistic
from tallyrec.numerics.threads import Threads
from tallyrec.query.scorer import Scorer

ENOUGH_HITS = 3000
_MAX_WINDOWS = 5
_MAX_MISSES = 100_000  # pairs of a window that were not taken
_PRECISION = 20.0
_PRIOR_SCALE = 0.5  # of the usual coefficients, which are those of logs where every event counts
_SHARE_SLOPE = 0.1


def with_pooled_repeats(
    usual: Coefficients, windows: Iterable[Window], taste: Scorer, seed: int, threads: Threads
) -> Coefficients:
    """The coefficients, with those of repeats learned from the ``windows``. ``taste`` goes unused."""
    types = tuple(kind for kind in usual.signal_types if not kind.SCORES)
    names = FeatureNames(types).repeats[1:-1]  # without the share and the intercept
    rng = np.random.default_rng([seed, 4])
    parts = []
    for window in islice(windows, _MAX_WINDOWS):
        snapshot = Snapshot.of(window.past, taste, window.clock, usual.forecast, window.types)
        features = Features.fit(types, snapshot, window.past, threads)
        users = np.flatnonzero(window.active)
        people = snapshot.training_users(users)
        taken = people.histories.are_in(window.taken.take(users))
        chance = min(1.0, _MAX_MISSES / max(len(taken), 1))
        drawn = taken | (rng.random(len(taken)) < chance)
        columns = [
            features.of_pairs(people)[drawn],
            features.of_items[people.histories.indices[drawn]],
            features.of_users(people)[people.histories.pair_users()[drawn]],
        ]
        parts.append((np.hstack(columns), taken[drawn], np.where(taken[drawn], 1, 1 / chance)))
    if not any(taken.any() for _, taken, _ in parts):
        return usual
    rows, outcomes, sample_weights = map(np.concatenate, zip(*parts, strict=True))
    prior = Prior(vector(usual.repeats, names) * _PRIOR_SCALE, np.full(len(names), _PRECISION))
    learned = fit_logistic(rows, outcomes, sample_weights, prior)
    return replace(usual, repeats={**usual.repeats, **named(names, learned[:-1]), SHARE: _SHARE_SLOPE})
