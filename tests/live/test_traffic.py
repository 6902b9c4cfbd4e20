"""The running counts, against sums over all the events."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallyrec.data.visits import MAX_GAP
from tallyrec.live.traffic import Traffic

N_ITEMS = 6
STEPS = st.tuples(
    st.integers(0, 3), st.integers(0, N_ITEMS - 1), st.sampled_from([1, 60, 900, 2000, 300_000])
)


def dense(users, items, times, half_lives):
    """Each item counts once a visit, and follows the five before it, at one over their distance."""
    counts, after = np.zeros((N_ITEMS, len(half_lives))), np.zeros((N_ITEMS, N_ITEMS))
    visits = {}
    for user, item, time in zip(users, items, times, strict=True):
        visit = visits.get(user, [])
        visit = visit if visit and time - visit[-1][1] <= MAX_GAP else []
        if item not in [other for other, _ in visit]:
            weights = 0.5 ** ((times[-1] - time) / half_lives)
            counts[item] += weights
            for distance, (other, _) in enumerate(visit[::-1][:5], 1):
                after[other, item] += weights[2] / distance
            visits[user] = [*visit, (item, time)]
    return counts, after


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(STEPS, min_size=1, max_size=40), st.integers(1, 9))
def test_the_counts_are_the_decayed_sums(steps, batch):
    users, items, gaps = np.array(steps).T
    times = 1.7e9 + gaps.cumsum()
    traffic = Traffic(None, np.zeros(N_ITEMS), 7 * 86_400)
    for first in range(0, len(steps), batch):
        traffic.add(*(each[first : first + batch] for each in (users, items, times)))
    counts, after = dense(users, items, times, traffic.half_lives)
    assert traffic.counts().decayed == pytest.approx(counts, abs=1e-9)
    for item in range(N_ITEMS):
        for table, expected in ((traffic.after, after[item]), (traffic.before, after[:, item])):
            assert np.bincount(*traffic.neighbours(table, item), N_ITEMS) == pytest.approx(expected, abs=5e-3)
