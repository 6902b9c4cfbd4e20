"""AutoPF's kernels and regressions against slow versions written from the equations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

from tallyrec.data.events import Events, sum_pairs
from tallyrec.data.traffic import DAY
from tallyrec.errors import LimitError
from tallyrec.models.auto.kernels import occasions as kernels
from tallyrec.models.auto.kernels.shares import user_terms
from tallyrec.models.auto.occasions import Occasions
from tallyrec.models.auto.signals.activity import Activity
from tallyrec.models.auto.signals.habit import Habit
from tallyrec.models.auto.snapshot import People
from tallyrec.numerics.regression import Prior, fit_logistic, fit_softmax
from tallyrec.query.top import ItemIndex

HORIZON = 8  # so that a day is a whole number of ticks
SHAPE = (4, 5)
logs = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4), st.integers(0, 200)), min_size=1, max_size=40)


def occasions_and_ages(rows):
    """From rows of a user, an item and days ago: the pairs, the occasions, and each pair's distinct ages."""
    users, items, days = np.array(rows, np.int32).T
    events = Events(users, items, np.ones(len(rows), np.float32), -DAY * days)
    cells = sorted({row[:2] for row in rows})
    ages = {cell: np.unique([row[2] for row in rows if row[:2] == cell]) / HORIZON for cell in cells}
    return sum_pairs(users, items, events.values, SHAPE), Occasions.of(events, SHAPE, 0.0, HORIZON), ages


def decayed(ages, half_life):
    return np.sum(0.5 ** (np.asarray(ages) / half_life))


@given(logs)
def test_user_features(rows):
    pairs, occasions, ages = occasions_and_ages(rows)
    features = Activity(None).user_features(People(pairs, occasions, None, None))
    for user in {row[0] for row in rows}:
        own = [each for (owner, _), each in ages.items() if owner == user]
        every = np.concatenate(own)
        periods = np.unique(np.floor(4 * every))
        expected = [
            len(every) + 1,
            every.min() + 0.05,
            every.max() + 0.05,
            decayed(every, 1) + 0.5,
            decayed([each.max() for each in own], 4) + 0.5,
            decayed(periods[periods < 63], 16) + 0.25,
            (len(every) + 1) / (len(own) + 1),
        ]
        np.testing.assert_allclose(features[user], np.log(expected), atol=1e-5)
    assert np.isfinite(features).all()


@given(logs)
def test_habits_and_decayed_counts(rows):
    pairs, occasions, ages = occasions_and_ages(rows)
    habits = Habit(None).pair_features(People(pairs, occasions, None, None))
    for pair, ((user, _), own) in enumerate(ages.items()):
        latest = min(each.min() for (owner, _), each in ages.items() if owner == user)
        expected = [
            len(own),
            *(decayed(own, half_life) + 0.1 for half_life in (0.25, 1, 4)),
            own.min() + 0.05,
            own.min() - latest + 0.25,
            own.max() + 0.05,
            np.diff(own).mean() + 0.05 if len(own) > 1 else 1,
        ]
        np.testing.assert_allclose(habits[pair], [*np.log(expected), len(own) == 1], atol=1e-5)
        for from_latest in (False, True):
            found = occasions.decayed(pairs, 2.0, from_latest).values[pair]
            assert found == pytest.approx(np.log1p(decayed(own - latest * from_latest, 2)), rel=1e-4)


@given(logs)
def test_item_counts(rows):
    _, occasions, ages = occasions_and_ages(rows)
    found = np.zeros((SHAPE[1], kernels.N_ITEM_COUNTS))
    kernels.count_by_item(occasions.indptr, occasions.items, occasions.ages, found)
    for item in range(SHAPE[1]):
        own = [each for (_, taken), each in ages.items() if taken == item]
        firsts = [each.max() for each in own]
        every = np.concatenate([[], *own])
        trends = [decayed(firsts, half_life) for half_life in (1 / 16, 1 / 4, 1, 4)]
        expected = [*trends, len(own), len(every), decayed(every, 1)]
        np.testing.assert_allclose(found[item], expected, rtol=1e-5, atol=1e-20)


@given(logs, st.sampled_from([0.0, 2.5]))
def test_counts_by_window(rows, origin):
    _, occasions, ages = occasions_and_ages(rows)
    item_rows, found = np.int32([1, -1, 0, -1, 2]), np.zeros((4, 3, 3, kernels.N_DECAYS))
    n_firsts = np.zeros(30)
    kernels.count_by_window(tuple(occasions), origin, item_rows, n_firsts, found)

    expected = np.zeros((5, 3, 3, kernels.N_DECAYS))
    for (user, item), own in ages.items():
        horizons = [int(each.max() - origin + 1) for (other, _), each in ages.items() if other == user]
        for age in own[own >= origin] - origin:
            window = min(int(age), 2)
            weights = 0.5 ** ((age - window) / np.array(kernels.HALF_LIVES))
            is_first = age == own.max() - origin
            expected[item, window, kernels.FIRSTS if is_first else kernels.REPEATS] += weights
            if is_first:
                expected[item, window, kernels.VOTES] += weights / np.sqrt(horizons.count(int(age) + 1))
    np.testing.assert_allclose(found, [*expected[[2, 0, 4]], expected.sum(axis=0)], rtol=1e-4, atol=1e-4)
    assert not n_firsts.any()


def test_more_cells_than_a_key_can_number_are_refused():
    nothing = Events(*(np.zeros(0, int),) * 4)
    with pytest.raises(LimitError, match="users times items"):
        Occasions.of(nothing, (10**8, 10**6), 0.0, 1.0)


@given(st.integers(1, 9), st.integers(1, 70), st.integers(1, 20))
def test_all_products(n_users, n_items, n_factors):
    rng = np.random.default_rng(0)
    users, items = (rng.normal(size=(count, n_factors)) for count in (n_users, n_items))
    np.testing.assert_allclose(ItemIndex(items).products(users), users @ items.T, atol=1e-5)


def test_user_terms_are_linear_in_the_clipped_features():
    rng = np.random.default_rng(0)
    features = rng.normal(0, 2, (30, 7)).astype(np.float32)
    limits = np.sort(rng.normal(size=(3, 7)), axis=0)
    linear_map, constants = rng.normal(size=(5, 7)), rng.normal(size=5)
    found = np.empty((5, 30), np.float32)
    user_terms(features, limits, linear_map, constants, found)
    expected = (np.clip(features, limits[0], limits[2]) - limits[1]) @ linear_map.T + constants
    expected[:, -1] = expit(expected[:, -1])
    np.testing.assert_allclose(found.T, expected, atol=1e-5)


@pytest.fixture
def cases():
    rng = np.random.default_rng(0)
    features = rng.normal(1, 1, (600, 3)).astype(np.float32)
    outcomes = rng.random(600) < expit(features @ [1, -2, 0])
    return features, outcomes, rng.uniform(1, 3, 600), Prior(np.array([0.5, 0, 0]), np.array([2.0, 3, 4]))


def penalty(coefficients, prior):
    return 0.5 * prior.precisions @ (coefficients[:3] - prior.means) ** 2


def test_the_softmax_regression_is_the_posterior_mode(cases):
    features, chosen, weights, prior = cases

    def loss(coefficients):
        scores = (features @ coefficients).reshape(30, 20)
        log_shares = scores - logsumexp(scores, b=weights.reshape(30, 20), axis=1, keepdims=True)
        return penalty(coefficients, prior) - log_shares.ravel() @ chosen

    found = fit_softmax(features, np.arange(600) // 20, chosen * 1.0, weights, prior)
    np.testing.assert_allclose(found, minimize(loss, np.zeros(3)).x, atol=0.01)


def test_the_logistic_regression_is_the_posterior_mode(cases):
    features, outcomes, weights, prior = cases

    def loss(coefficients):
        logits = features @ coefficients[:3] + coefficients[3]
        return penalty(coefficients, prior) + weights @ (np.logaddexp(0, logits) - outcomes * logits)

    np.testing.assert_allclose(fit_logistic(*cases), minimize(loss, np.zeros(4)).x, atol=0.01)


@pytest.mark.parametrize("outcome", [False, True])
def test_a_single_outcome_leaves_the_slopes_near_their_prior(cases, outcome):
    features, _, weights, prior = cases
    found = fit_logistic(features, np.full(600, outcome), weights, prior)
    np.testing.assert_allclose(found[:3], prior.means, atol=0.1)
    assert 5 < found[3] * (1 if outcome else -1) < 15
