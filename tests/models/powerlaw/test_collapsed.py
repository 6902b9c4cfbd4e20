"""The collapsed moves beside their joint density, written out densely."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln, softmax
from support.samples import pairs_of

from tallyrec.models.powerlaw.kernels import collapsed
from tallyrec.models.powerlaw.kernels.laplace import hazard, laplace_exponent
from tallyrec.models.powerlaw.kernels.spec import ModelSpec

SPEC = ModelSpec(True, False, True, True, -1.0, 2.0, 0.5, 3.0, 2.0, sigma_first_shape=2, sigma_second_shape=3)
TAU = 0.7


def log_joint(users, items, r, a, lam, masses, sigma):
    """The density of the labels, log r, log lambda, log G and sigma. Counts have a column a factor."""
    shapes = len(users) * a
    n_events = users.sum(axis=0)
    terms = [
        (items.sum(axis=1) - sigma) * np.log(r) - TAU * r - gammaln(1 - sigma),
        gammaln(lam + items)
        - gammaln(lam)
        + lam * np.log(lam)
        - (lam + items) * np.log(lam + np.outer(r, masses)),
        gammaln(a + users) - gammaln(a),
        gammaln(shapes + SPEC.b_shape) - gammaln(shapes + n_events),
        (shapes + n_events) * np.log(masses) - (shapes + SPEC.b_shape) * np.log(SPEC.b_rate + masses),
        -(SPEC.alpha_shape + len(r)) * np.log(SPEC.alpha_rate + laplace_exponent(masses, lam, sigma, TAU)),
        SPEC.lam_shape * np.log(lam) - SPEC.lam_rate * lam,
        np.log(sigma - SPEC.min_sigma) + 2 * np.log(1 - sigma),
    ]
    return sum(np.sum(term) for term in terms)


def positive(rng, *sizes):
    return [rng.gamma(3, 0.3, size) for size in sizes]


@given(st.integers(1, 300), st.sampled_from([1e-30, 1e-3, 1.0, 1e30]), st.booleans(), st.integers(0, 99))
def test_the_hazard_matches_its_sum_of_logarithms(n_factors, r, is_shared, seed):
    masses, lam = positive(np.random.default_rng(seed), n_factors, n_factors)
    lam = np.full(n_factors, lam[0]) if is_shared else lam
    assert hazard(r, masses, lam) == pytest.approx(lam @ np.log1p(r * masses / lam), rel=1e-12, abs=0)


def test_relabelling_visits_each_labelling_as_often_as_it_should():
    rng = np.random.default_rng(0)
    pairs = pairs_of(np.array([[1, 1, 1], [1, 0, 0]]))
    r, a, lam, masses = positive(rng, 3, 2, 2, 2)

    def counts(labels):
        """The first pair has a second event, whose factor stays."""
        users, items = np.zeros((2, 2)), np.zeros((3, 2))
        np.add.at(users, ([*pairs.pair_users(), 0], [*labels, 1]), 1)
        np.add.at(items, ([*pairs.indices, 0], [*labels, 1]), 1)
        return users, items

    labellings = list(product((0, 1), (0, 1), (0,), (0, 1)))  # the last item is not moved
    expected = softmax([log_joint(*counts(labels), r, a, lam, masses, 0.3) for labels in labellings])
    labels = np.zeros(4, np.int16)
    users, items = counts(labels)
    events = (users.sum(axis=0), users.T.copy(), items)
    is_moved = np.array([True, True, False])
    visits = np.zeros(len(labellings))
    for _ in range(20_000):
        collapsed.relabel(
            rng, 0, 2, pairs.indptr, pairs.indices, is_moved, labels, r, a, lam, masses, *events
        )
        visits[labellings.index(tuple(labels))] += 1
    np.testing.assert_allclose(visits / visits.sum(), expected, atol=0.015)
    np.testing.assert_array_equal(events[1].T, counts(labels)[0])
    np.testing.assert_array_equal(items, counts(labels)[1])


@pytest.mark.parametrize("events", [[0, 1, 0], [40, 0, 3]])
def test_sizes_take_the_distribution_that_quadrature_gives(events):
    rng = np.random.default_rng(0)
    a, lam, masses = positive(rng, 3, 3, 3)
    counts = np.array([events], float)
    grid = np.linspace(-25, 5, 600)
    weights = softmax([log_joint(counts, counts, np.exp([x]), a, lam, masses, 0.3) for x in grid])
    r = np.ones(4000)
    for _ in range(100):
        total = collapsed.move_sizes(rng, 0, len(r), counts.repeat(len(r), axis=0), r, lam, masses, 0.3, TAU)
    mean = weights @ grid
    spread = np.sqrt(weights @ (grid - mean) ** 2)
    assert np.log(r).mean() == pytest.approx(mean, abs=0.06 * spread)
    assert np.log(r).std() == pytest.approx(spread, rel=0.08)
    assert total == pytest.approx(np.sum(lam * np.log1p(np.outer(r, masses / lam))))


@given(st.sampled_from([0.5, 60.0]), st.integers(0, 99))
def test_the_density_of_the_scales_follows_the_joint_one(mean_count, seed):
    rng = np.random.default_rng(seed)
    r, a, lam, masses = positive(rng, 5, 3, 3, 3)
    items = rng.poisson(mean_count, (5, 3)).astype(float)
    users = np.array([rng.multinomial(total, [0.25] * 4) for total in items.sum(axis=0).astype(int)]).T
    sums = (r.sum(), np.log(r).sum(), sum(hazard(size, masses, lam) for size in r))
    state = collapsed._Given(5, 4, *sums, collapsed._histogram(items), a, lam, masses, TAU, SPEC)
    gaps = []
    for sigma, log_f, log_c in rng.uniform(-0.9, 0.9, (3, 3)):
        f, c = np.exp([log_f, log_c])
        dense = log_joint(users, items, r * f / c, a, lam * f, masses * c, sigma)
        gaps.append(collapsed._log_density(np.array([sigma, log_f, log_c]), state) - dense)
    assert np.ptp(gaps) < 1e-8
