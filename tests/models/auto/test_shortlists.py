"""Lists and probabilities from shortlists, against those from whole rows."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.funnel import cut, funnel
from support.samples import same_table
from support.shop import START, quick_auto

import tallyrec
from tallyrec.models.auto import shortlists

N_ITEMS, N_TASTES = 4000, 20
USERS = list(range(100))
ITEMS = pd.DataFrame({"item": np.arange(N_ITEMS + 40)}).assign(
    shelf=lambda table: "s" + (table["item"] % N_TASTES).astype(str),
    brand=lambda table: "b" + (table["item"] % 7).astype(str),
)


@cache
def fitted_model(with_table):
    rng = np.random.default_rng(0)
    users = rng.integers(1500, size=30_000)
    ranks = (N_ITEMS // N_TASTES * rng.random(len(users)) ** 3).astype(int)
    times = START + pd.to_timedelta(rng.uniform(0, 90, len(users)), "D")
    log = pd.DataFrame({"user": users, "item": ranks * N_TASTES + users % N_TASTES, "time": times})
    return quick_auto(n_factors=30).fit(log, item_features=ITEMS if with_table else None)


def copy_of(model, folder, monkeypatch, min_items):
    monkeypatch.setattr(shortlists, "MIN_ITEMS", min_items)
    model.save(folder / "m.tally")
    copy = tallyrec.load(folder / "m.tally")
    assert (copy._scorer._shortlists is None) == (min_items > 0)
    return copy


@pytest.fixture(params=[False, True], ids=["events", "launches"])
def both(request, tmp_path, monkeypatch):
    return [copy_of(fitted_model(request.param), tmp_path, monkeypatch, least) for least in (10**9, 0)]


def joined(exact, found):
    return exact.to_pandas().merge(found.to_pandas(), on=["user", "item"])


@pytest.mark.parametrize("keep_seen", [False, True])
def test_they_find_the_exact_lists_and_probabilities(both, keep_seen):
    exact, found = (model.recommend(USERS, keep_seen=keep_seen) for model in both)
    shared = joined(exact, found)
    assert len(shared) >= 0.99 * len(exact)
    np.testing.assert_allclose(shared["probability_y"], shared["probability_x"], rtol=0.1)
    assert found["probability"].sum() == pytest.approx(exact["probability"].sum(), rel=0.01)


def test_every_query_gives_a_pair_the_same_probability(both):
    model = both[1]
    lists = model.recommend(USERS, keep_seen=True)
    np.testing.assert_array_equal(model.predict(lists["user"], lists["item"]), lists["probability"])
    assert same_table(model.recommend([70], keep_seen=True), lists[lists["user"] == 70])
    deep = model.recommend([3], n=10**4, keep_seen=True)
    np.testing.assert_allclose(model.predict(deep["user"], deep["item"]), deep["probability"], rtol=1e-4)
    audience = model.audience(deep["item"][500], n=5)
    np.testing.assert_allclose(model.predict(audience["user"], audience["item"]), audience["probability"])
    parts = model.explain(3, deep["item"][0])["contribution"]
    assert parts.sum() == pytest.approx(deep["probability"][0], rel=1e-3)


@pytest.mark.parametrize(
    "rules",
    [
        {"n": 500},
        {"allow": list(range(3000, 3050))},
        {"allow": {0: [5, 3999], 1: list(range(2000, 2100))}},
        {"deny": list(range(600))},
        {"where": {"shelf": "s3"}},
        {"at_most": {"shelf": 1}},
        {"boost": {3777: 1e4, 1: 0.1}},
        {"at_least": {"shelf": {"s19": 2}}},
        {"only_seen": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("max_allowed", [0, 8192])
def test_rules_reach_past_the_shortlist(rules, max_allowed, tmp_path, monkeypatch):
    monkeypatch.setattr("tallyrec.query.shortlists._MAX_ALLOWED", max_allowed)
    models = [copy_of(fitted_model(True), tmp_path, monkeypatch, least) for least in (10**9, 0)]
    exact, found = (model.recommend(USERS[:20], **rules) for model in models)
    assert len(found) == len(exact)
    assert len(joined(exact, found)) >= 0.95 * len(exact)


def test_a_goal_and_histories_from_outside(tmp_path, monkeypatch):
    past, _ = cut(funnel())
    models = [copy_of(quick_auto().fit(past), tmp_path, monkeypatch, least) for least in (10**9, 0)]
    history = past[past["user"] < 30]
    for ask in (lambda model: model.recommend(), lambda model: model.recommend_for(history)):
        exact, found = map(ask, models)
        np.testing.assert_allclose(found["probability"], exact["probability"], rtol=1e-3)


def test_items_without_events_get_their_exact_scores_by_features(tmp_path, monkeypatch):
    models = [copy_of(fitted_model(True), tmp_path, monkeypatch, least) for least in (10**9, 0)]
    users, items = np.repeat(USERS, 40), np.tile(N_ITEMS + np.arange(40), len(USERS))
    exact, found = (model.predict(users, items) for model in models)
    assert exact.min() > 0
    np.testing.assert_allclose(found, exact, rtol=0.1)


def test_a_file_of_an_earlier_format_is_still_scored_whole(monkeypatch):
    monkeypatch.setattr(shortlists, "MIN_ITEMS", 0)
    scorer = tallyrec.load(Path(__file__).parents[2] / "fixtures/format-5/auto-goal.tally")._scorer
    (links,) = (signal for signal in scorer.features.signals if signal.name == "links")
    assert links.lazy_scorer(np.ones(1), np.empty(0, int)) is None and scorer.item_links() is None
