"""Every family's held-out accuracy on simulated data, against floors that a broken update misses."""

import numpy as np
import pandas as pd
import pytest
from support.listening import listening_log

import tallyrec
from tallyrec.evaluation.simulation import timed_listening_log
from tallyrec.models.ensemble.chain import Sampler
from tallyrec.models.hnbf.items import Items
from tallyrec.models.powerlaw import em

# Each floor is about 3% under the lowest nDCG@10 of four seeds.
FLOORS = {
    "fasthnbf": (tallyrec.FastHNBF(12), 0.325),
    "fasthnbf-cold": (tallyrec.FastHNBF(12, warm_sweeps=0, early_stopping=False, max_epochs=150), 0.287),
    "hnbf": (tallyrec.HNBF(12), 0.325),
    "nbf": (tallyrec.NBF(12), 0.251),
    "hpf": (tallyrec.HPF(12), 0.214),
    "bhpf": (tallyrec.HPF(12, binarize=True), 0.346),
    "powerlaw": (tallyrec.PowerLawMF(12, n_chains=2, n_sweeps=40, em_passes=40), 0.336),
    "powerlaw-em": (tallyrec.PowerLawMF(12, method="em"), 0.346),
    "ensemble": (tallyrec.EnsemblePF(n_chains=9), 0.331),
    "ensemble-chains": (tallyrec.EnsemblePF(n_chains=9, neighbour_weight=0), 0.334),
}
GRAPH_FLOORS = {
    "gibbs": (tallyrec.PowerLawGraph(8, n_chains=2, n_sweeps=60, em_passes=20), 0.495),
    "em": (tallyrec.PowerLawGraph(8, method="em"), 0.381),
}
# By taste model, on the next two weeks: for new items, and for new items and repeats in one list.
AUTO_FLOORS = {
    "ensemble": (tallyrec.EnsemblePF(n_chains=9), {"new": 0.198, "all": 0.481}),
    "fasthnbf": (tallyrec.FastHNBF(12), {"new": 0.186, "all": 0.480}),
}


@pytest.fixture(scope="module")
def shortfall():
    """How far a model's nDCG@10 falls below its floor."""
    train, test = tallyrec.split(listening_log(600, 400), seed=0)

    def shortfall(kind):
        model, floor = FLOORS[kind]
        return floor - tallyrec.evaluate(model.fit(train), test)["ndcg@10"]

    return shortfall


@pytest.mark.parametrize("kind", FLOORS)
def test_each_family_reaches_its_floor(shortfall, kind):
    assert shortfall(kind) <= 0


def test_an_item_update_that_drops_the_dispersion_falls_through(shortfall, monkeypatch):
    update = Items.update

    def without_dispersion(items, statistics, *rest):
        statistics[..., 1] = 0
        return update(items, statistics, *rest)

    monkeypatch.setattr(Items, "update", without_dispersion)
    assert shortfall("fasthnbf") > 0


def test_an_em_pass_that_blurs_its_counts_falls_through(shortfall, monkeypatch):
    expected_counts = em.expected_counts

    def blurred(*arguments):
        counts, objective = expected_counts(*arguments)
        return 0.8 * counts + 0.2 * counts.mean(axis=1, keepdims=True), objective

    monkeypatch.setattr(em, "expected_counts", blurred)
    assert shortfall("powerlaw-em") > 0


def test_a_sampler_that_skips_most_sweeps_falls_through(shortfall, monkeypatch):
    sweep = Sampler.sweep
    monkeypatch.setattr(Sampler, "sweep", lambda sampler, rng: rng.random() < 0.1 and sweep(sampler, rng))
    assert shortfall("ensemble-chains") > 0


@pytest.fixture(scope="module")
def graph_sides():
    return tallyrec.split(tallyrec.simulate_graph(8, alpha=25.0, sigma=0.2, lam=0.05), seed=0)


@pytest.mark.parametrize("method", GRAPH_FLOORS)
def test_the_graph_model_reaches_its_floor(graph_sides, method):
    train, test = graph_sides
    model, floor = GRAPH_FLOORS[method]
    assert tallyrec.evaluate(model.fit(train), test)["ndcg@10"] >= floor


@pytest.fixture(scope="module")
def timed_sides():
    """The training events as a frame, and the two weeks after them."""
    train, test = tallyrec.split(timed_listening_log(600, 400), by="time", horizon=14, repeats=True)
    events = train.events
    columns = {
        "user": train.users.ids[events.users],
        "item": train.items.ids[events.items],
        "count": events.values,
        "time": pd.to_datetime(events.times, unit="s"),
    }
    return pd.DataFrame(columns), test


def missed_targets(train, test, kind="ensemble", taste=None):
    """The targets on which AutoPF falls below its floors, perhaps with another taste model."""
    usual_taste, floors = AUTO_FLOORS[kind]
    model = tallyrec.AutoPF(horizon=14, taste=taste or usual_taste).fit(train)
    scores = {
        "new": tallyrec.evaluate(model, test, drop_seen=True),
        "all": tallyrec.evaluate(model, test, repeats=True),
    }
    return {target for target, floor in floors.items() if scores[target]["ndcg@10"] < floor}


@pytest.mark.parametrize("kind", AUTO_FLOORS)
def test_autopf_reaches_its_floors(timed_sides, kind):
    assert not missed_targets(*timed_sides, kind)


def test_autopf_without_trend_falls_through(timed_sides):
    train, test = timed_sides
    shuffled_times = np.random.default_rng(0).permutation(train["time"])
    assert "new" in missed_targets(train.assign(time=shuffled_times), test)


def test_autopf_without_habit_falls_through(timed_sides):
    train, test = timed_sides
    first_events = train.sort_values("time", kind="stable").drop_duplicates(["user", "item"])
    assert "all" in missed_targets(first_events, test)


def test_autopf_without_taste_falls_through(timed_sides):
    popularity = tallyrec.HPF(n_factors=1)
    assert "new" in missed_targets(*timed_sides, taste=popularity)
