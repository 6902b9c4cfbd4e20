"""AutoPF and the ensemble on a log that no worker may get whole."""

import os
import shutil

import numpy as np
import pandas as pd
import psutil
import pytest
from support import funnel
from support.checkpoints import every_checkpoint
from support.orders import kit, kit_orders
from support.reviews import reviews
from support.samples import same_table
from support.shop import quick_auto
from support.steady import days_of, expected_hits, steady_shop

import tallyrec
from tallyrec.data.pairs import Pairs
from tallyrec.models.auto import trainer as auto_trainer
from tallyrec.training import blocks
from tallyrec.training.cluster import connecting, loading, whole_data


@pytest.fixture(scope="module")
def client():
    with connecting.local_cluster(2, n_threads=2) as client:
        yield client


@pytest.fixture(autouse=True)
def sharded(monkeypatch):
    monkeypatch.setattr(loading, "MAX_COPIED_ROWS", 3000)


@pytest.fixture
def scanned(tmp_path):
    def scan(log):
        (tmp_path / "log").mkdir()
        for number in range(2):
            log[number::2].to_parquet(tmp_path / "log" / f"{number}.parquet", index=False)
        return tallyrec.scan(tmp_path / "log")

    return scan


def reloaded(model, folder):
    model.save(folder / "m.tally")
    loaded = tallyrec.load(folder / "m.tally")
    assert same_table(loaded.recommend(), model.recommend())
    return loaded


def in_own_group(model):
    lists = model.recommend(n=2, keep_seen=True)
    return np.mean(lists["user"] % 4 == lists["item"] % 4)


@pytest.mark.parametrize("is_scan", [True, False])
def test_no_worker_gets_the_whole_log(is_scan, client, scanned, tmp_path, monkeypatch):
    log, copied, copy = steady_shop(), [], whole_data.DataCopies.on
    monkeypatch.setattr(
        whole_data.DataCopies, "on", lambda own, to: copied.append(own.data.n_pairs) or copy(own, to)
    )
    model = quick_auto().fit(scanned(log) if is_scan else log, client=client)
    alone = quick_auto().fit(log)
    assert 0 < max(copied) < 0.6 * alone._fitted.data.n_pairs
    assert model._scorer.now == alone._scorer.now
    assert in_own_group(model) > 0.95
    assert expected_hits(model) == pytest.approx(expected_hits(alone), rel=0.15)
    found, expected = (each._scorer.item_links().to_scipy().toarray() for each in (model, alone))
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert in_own_group(reloaded(model, tmp_path).updated(steady_shop(90, 1))) > 0.95


def test_the_window_is_counted_over_all_users_so_an_update_keeps_the_coefficients(client):
    log = steady_shop()
    model = quick_auto().fit(log, client=client)
    assert model._scorer.clock.window.n_events == np.sum(
        log["time"].astype("M8[s]").astype(int) <= model._scorer.clock.window.end
    )
    assert (
        model.updated(steady_shop(90, 1))._scorer.coefficients.ranking == model._scorer.coefficients.ranking
    )


@pytest.mark.parametrize(
    "taste", [{"model": "ensemble", "n_chains": 2, "n_factors": 40}, {"model": "hpf", "n_factors": 40}]
)
def test_without_times_the_probabilities_are_one_machines(taste, client):
    """The sample is too small to find the 40 groups by itself."""
    rng = np.random.default_rng(0)
    users = rng.integers(2000, size=16_000)
    log = pd.DataFrame({"user": users, "item": 40 * rng.integers(40, size=len(users)) + users % 40})
    found, expected = (
        quick_auto(taste=taste).fit(log, client=on).recommend()["probability"].mean() for on in (client, None)
    )
    assert found == pytest.approx(expected, rel=0.2)


def test_a_goal_that_no_sampled_user_reaches(client):
    log = funnel.funnel()
    sample = blocks.sampled(blocks.pairs_block(Pairs.repeated(np.arange(1), 300, 1), 0), 0.5)
    is_theirs = (log["user"] == sample.pairs.user_degrees().argmin()) & (log["event"] == "purchase")
    rare = log.assign(event=log["event"].mask(is_theirs, "preorder"))
    assert funnel.quick(goal="preorder").fit(rare, client=client).fitted_goal == ["preorder"]


def test_a_block_may_have_only_users_who_came_after_the_cut(client):
    log = steady_shop()
    late = log[days_of(log) >= 87]
    crowd = [late.assign(user=late["user"] + 200 * number) for number in range(1, 25)]
    assert in_own_group(quick_auto().fit(pd.concat([log, *crowd]), client=client)) > 0.75


@pytest.mark.parametrize("is_timed", [True, False])
def test_baskets_and_guests_reach_the_model(is_timed, client, scanned, tmp_path):
    scan = scanned(kit_orders().drop(columns=[] if is_timed else "time"))
    model = reloaded(quick_auto().fit(scan, client=client), tmp_path)
    data, expected = model._fitted.data, scan.read()
    assert len(data.guests) == len(expected.guests) > 0
    assert data.rows.columns["basket"].vocabulary == expected.rows.columns["basket"].vocabulary
    assert set(kit(3)[2:]) <= set(model.recommend_next(visit=kit(3)[:2], n=4)["item"])


def test_every_family_keeps_the_baskets_of_a_scan(client, scanned):
    scan = scanned(kit_orders())
    found, expected = (tallyrec.HPF(2, max_epochs=2).fit(scan, client=each) for each in (client, None))
    assert same_table(found.together(kit(3)[0]), expected.together(kit(3)[0]))


@pytest.mark.parametrize("taste", [{"model": "hpf", "n_factors": 4, "max_epochs": 20}, None])
def test_a_goal_and_its_dislikes(taste, client, scanned, tmp_path):
    """Only the first block has dislikes."""
    log = funnel.funnel().query("event != 'dislike' or user < 60")
    model = tallyrec.AutoPF(horizon=7, taste=taste, half_life=60).fit(scanned(log), client=client)
    assert model.fitted_goal == ["purchase"]
    assert np.mean(reloaded(model, tmp_path).recommend(n=3)["item"] < 10) < 0.02


@pytest.mark.parametrize("is_scan", [True, False])
@pytest.mark.parametrize("column", ["rating", "quantity"])
def test_values_get_one_machines_strengths(column, is_scan, client, scanned, monkeypatch):
    monkeypatch.setattr(loading, "MAX_COPIED_ROWS", 300)
    log = reviews(low=2, high=7, top=10).rename(columns={"rating": column})
    data = scanned(log) if is_scan else log
    found, expected = (
        tallyrec.HPF(2, max_epochs=4, half_life=20).fit(data, client=on) for on in (client, None)
    )
    np.testing.assert_allclose(found.item_factors, expected.item_factors, rtol=1e-3)
    found, expected = (
        tallyrec.EnsemblePF(4, n_chains=2, half_life=20).fit(data, client=on) for on in (client, None)
    )
    assert (found._scorer.pairs.to_scipy() != expected._scorer.pairs.to_scipy()).nnz == 0


def test_a_block_in_which_nothing_is_liked(client, monkeypatch):
    monkeypatch.setattr(loading, "MAX_COPIED_ROWS", 300)
    log = reviews()
    grump = pd.DataFrame({"user": "a", "item": map(str, range(3000)), "rating": 1, "time": log["time"].min()})
    log = pd.concat([log, grump])
    assert same_table(*(quick_auto().fit(log, client=on).recommend("u0") for on in (client, None)))


def test_the_ensemble_tunes_on_the_sample_and_lists_new_items(client, scanned, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "MAX_COPIED_ROWS", 40_000)
    rng = np.random.default_rng(0)
    users = rng.integers(4000, size=60_000)
    log = pd.DataFrame({"user": users, "item": 4 * rng.integers(50, size=len(users)) + users % 4})
    items = {"item": [*range(200), "fresh"], "aisle": [f"a{number % 4}" for number in range(201)]}
    model = tallyrec.EnsemblePF(n_chains=6, n_sweeps=20).fit(scanned(log), item_features=items, client=client)
    assert model._scorer.blend.weights[:3] != (1 / 3,) * 3 and len(model.history) == 6
    lists = reloaded(model, tmp_path).recommend(n=5, deny=["fresh"])
    assert np.mean(lists["user"] % 4 == lists["item"].astype(int) % 4) > 0.99
    scores = model.predict([0, 1], ["fresh"] * 2)
    assert scores[0] > 5 * scores[1]


def test_a_checkpoint_goes_on_to_the_same_model_or_on_one_machine(client, tmp_path):
    log = steady_shop()
    model = quick_auto()
    checkpoints = every_checkpoint(model, log, tmp_path, client=client)
    for on in (client, None):
        rest, path = [], shutil.copy(checkpoints[-4], tmp_path / "resumed")
        resumed = quick_auto().fit(log, client=on, checkpoint=path, resume=True, callback=rest.append)
        assert [record["chain"] for record in rest] == [3] and in_own_group(resumed) > 0.95
        assert same_table(resumed.recommend(), model.recommend()) == (on is client)


def test_a_killed_worker_costs_no_model(client, scanned, monkeypatch):
    assemble, killed = auto_trainer.sharded_scorer, []

    def kill_once(*arguments):
        if not killed:
            killed.append(max(client.run(os.getpid).items())[1])
            psutil.Process(killed[0]).kill()
        return assemble(*arguments)

    monkeypatch.setattr(auto_trainer, "sharded_scorer", kill_once)
    assert in_own_group(quick_auto().fit(scanned(steady_shop()), client=client)) > 0.95 and killed
