"""The kernels and the gradients of the model of visits, against dense formulas."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import logsumexp

import tallyrec
from tallyrec.data.pairs import Pairs
from tallyrec.data.questions import Questions, given_items
from tallyrec.data.visits import visits_of
from tallyrec.models.auto.kernels import next_items as kernels
from tallyrec.models.auto.network import Network, network_gradients
from tallyrec.models.auto.next.asked import Asked
from tallyrec.models.auto.next.past import Past

SEEDS = st.integers(0, 10**6)
DAY = 86400.0
START = 1.7e9


@settings(max_examples=20)
@given(seed=SEEDS, has_time=st.booleans())
def test_habits(seed, has_time):
    rng = np.random.default_rng(seed)
    times = START + 7 * 3600 * rng.integers(12, size=40) + 60 * rng.integers(3, size=40)
    log = tallyrec.read(
        pd.DataFrame({"user": rng.integers(2, size=40), "item": np.arange(40) % 8, "time": times})
    )
    visits = visits_of(log)
    past = Past(visits, 2 * DAY)
    cart = given_items(np.array([0, 0, 1, 1]), np.array([1, 5, 1, 5]), np.array([0, 1, 0, 1]), (2, 8))
    now = visits.now + 5000 * has_time
    spans = visits.lines_of(np.arange(2))
    asked = Asked(
        Questions(visits, *spans, cart, np.zeros(2, int), np.full(2, now if has_time else np.nan), cart), past
    )
    found = asked.habits_at(Pairs.from_scipy(csr_array(np.ones((2, 8))))).reshape(2, 8, -1)

    given_weights = np.array([0, 0.92, 0, 0, 0, 1, 0, 0])
    for user, (first, stop) in enumerate(zip(*spans, strict=True)):
        items, line_times, numbers = (
            each[first:stop] for each in (visits.items, visits.times, visits.line_visits)
        )
        moment = now if has_time else max(now, line_times[-1])
        seconds = moment - visits.times[visits.starts[numbers + 1] - 1]
        ages, n_later = np.maximum(seconds, 0) / (2 * DAY), numbers.max() - numbers
        usual, is_same_visit = 0.5 ** (ages / 4), numbers == numbers[:, None]
        nearness = np.exp(4 * (np.cos(2 * np.pi * seconds / DAY) - 1)) if has_time else 0.207
        overlaps = (
            is_same_visit @ (given_weights / np.log(2 + visits.counts))[items] / np.sqrt(is_same_visit.sum(1))
        )
        steps = np.arange(len(items))[:, None] - np.arange(len(items))
        follows = (steps > 0) * (steps <= 3) * (line_times < line_times[:, None]) / np.maximum(steps, 1)
        after = (follows * np.where(is_same_visit, 1, 0.3)) @ given_weights[items] ** 4
        terms = [1 + 0 * ages, 0.5 ** (16 * ages), 0.5 ** (2 * ages), usual, 0.8**n_later]
        terms += [usual * nearness, usual * overlaps, usual * after]
        np.testing.assert_allclose(
            found[user, :, :8], np.eye(8)[items].T @ np.transpose(terms), rtol=1e-3, atol=1e-6
        )
        for item in set(items):
            own = items == item
            np.testing.assert_allclose(
                found[user, item, 8:], [ages[own].min(), ages[own].max(), n_later[own].min()], rtol=1e-4
            )
        np.testing.assert_allclose(
            asked.totals[user], [n_later.max() + 1, (usual / is_same_visit.sum(1)).sum()], rtol=1e-4
        )


@settings(max_examples=20)
@given(seed=SEEDS)
def test_ranker_scores_and_cosines(seed):
    rng = np.random.default_rng(seed)
    inputs, linear, first, last, places = (
        rng.standard_normal(shape, np.float32) for shape in ((7, 5), 4, (5, 3), 3, (6, 64))
    )
    scores = Network(linear, np.float32([[-1] * 5, [0.5] * 5]), first, last).scores(inputs)
    held = inputs.clip(-1, 0.5)
    np.testing.assert_allclose(scores, held[:, :4] @ linear + np.maximum(held @ first, 0) @ last, atol=1e-5)

    weights, is_wanted = rng.random((3, 6)) * (rng.random((3, 6)) < 0.5), rng.random((3, 6)) < 0.5
    rows, cells = (Pairs.from_scipy(csr_array(each * 1.0)).compressed() for each in (weights, is_wanted))
    found = np.empty(is_wanted.sum(), np.float32)
    kernels.cosines(rows, cells, places, np.empty(64, np.float32), found)
    centres = weights @ places
    expected = centres @ places.T / (np.linalg.norm(centres, axis=1, keepdims=True) + 1e-9)
    np.testing.assert_allclose(found, expected[is_wanted], atol=1e-4)


def test_the_gradients_are_those_of_the_softmax_loss():
    rng = np.random.default_rng(0)
    inputs, offsets, chosen = rng.standard_normal((12, 4)), rng.standard_normal(12), rng.random(12)
    layers = [rng.standard_normal((4, 3)), rng.standard_normal(3)]

    def loss():
        scores = (offsets + np.maximum(inputs @ layers[0], 0) @ layers[1]).reshape(3, 4)
        return -(scores - logsumexp(scores, axis=1, keepdims=True)).ravel() @ chosen

    gradients = network_gradients(layers, inputs, offsets, np.repeat(np.arange(3), 4), chosen)
    for layer, gradient in zip(layers, gradients, strict=True):
        for place in np.ndindex(layer.shape):
            before = loss()
            layer[place] += 1e-7
            np.testing.assert_allclose((loss() - before) / 1e-7, gradient[place], atol=1e-4)
