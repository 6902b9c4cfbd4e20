from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import tallyrec
from tallyrec import DataError, SettingsError, backtest
from tallyrec.evaluation import estimators
from tallyrec.evaluation.accuracy import Accuracy
from tallyrec.evaluation.als import ALS
from tallyrec.evaluation.bootstrap import resampled_means, resampled_pooled_means
from tallyrec.evaluation.holdout import Target
from tallyrec.evaluation.pooling import FoldResult, Pooled

WEEK = pd.Timedelta(days=7)


@pytest.fixture(scope="module")
def orders():
    """Six weeks of 60 users in three groups of taste. Each also buys one staple of their own every week."""
    rng = np.random.default_rng(0)
    users = rng.integers(60, size=600)
    browsing = pd.DataFrame(
        {"user": users, "item": 3 * rng.integers(15, size=600) + users % 3, "day": rng.integers(43, size=600)}
    )
    staples = [(user, 100 + user, day) for user in range(60) for day in range(0, 43, 7)]
    log = pd.concat([browsing, pd.DataFrame(staples, columns=browsing.columns)], ignore_index=True)
    return log.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(log.pop("day"), unit="D"))


@pytest.fixture
def no_als(monkeypatch):
    monkeypatch.setattr(estimators, "find_spec", lambda name: None)


def ndcgs(lists, past, window, target):
    """Each judged user's nDCG@10, from the definition."""
    found = []
    for user, items in window[window.user.isin(past.user)].groupby("user")["item"]:
        seen = set(past["item"][past.user == user])
        wanted = {"new": set(items) - seen, "repeats": set(items) & seen, "all": set(items)}[target]
        hits = lists["rank"][(lists["user"] == user) & np.isin(lists["item"], list(wanted))]
        if wanted:
            found.append(sum(1 / np.log2(hits + 1)) / sum(1 / np.log2(np.arange(min(10, len(wanted))) + 2)))
    return found


def test_folds_and_their_pool_agree_with_the_definition(orders, no_als):
    model = tallyrec.HPF(n_factors=3, max_epochs=10)
    table = backtest(orders, {"mine": model}, horizon=7, folds=2, per_fold=True).to_pandas()
    found = table.set_index(["model", "target", "fold"]).sort_index().ndcg["mine"]
    with pytest.raises(tallyrec.NotFittedError):
        model.recommend()
    for target, scope in [("new", {}), ("repeats", {"only_seen": True}), ("all", {"keep_seen": True})]:
        pool = []
        for fold in range(2):
            end = orders.time.max() - fold * WEEK
            past = orders[orders.time <= end - WEEK]
            window = orders[(orders.time > end - WEEK) & (orders.time <= end)]
            expected = ndcgs(model.fit(past).recommend(**scope), past, window, target)
            assert found[target, str(fold)] == pytest.approx(np.mean(expected))
            pool += expected
        assert found[target, "all"] == pytest.approx(np.mean(pool))
    assert table.users.max() == 60
    assert ((table.low <= table.ndcg) & (table.ndcg <= table.high)).all()


def test_taste_wins_on_new_items_and_habit_on_repeats(orders, no_als, caplog):
    caplog.set_level("INFO")
    table = backtest(orders, [tallyrec.HPF(n_factors=3, binarize=True), "habit"], horizon=7).to_pandas()
    assert table.groupby("target").model.first().to_dict() == {
        "new": "hpf",
        "repeats": "habit",
        "all": "habit",
        "next": "habit",
    }
    assert len(table) == 4 * 4
    assert "On new items, hpf beats the best baseline" in caplog.text
    assert "On repeats, hpf loses to the best baseline, habit" in caplog.text


def test_als_is_a_baseline_that_never_fits_the_window(orders, monkeypatch, caplog):
    caplog.set_level("INFO")
    fits = []
    fit = ALS.fit

    def recording(als, data, progress=False):
        fits.append((als.half_life, pd.Timestamp(data.events.times.max(), unit="s")))
        return fit(als, data)

    monkeypatch.setattr(ALS, "fit", recording)
    table = backtest(orders, [], horizon=7, folds=1)
    assert set(table["model"][table["target"] != "next"]) == {"popularity", "trend", "habit", "als"}
    cut = orders.time.max() - WEEK
    assert fits[:4] == [(days, cut - WEEK) for days in (7, 28, 1.75, 112)]
    assert {last for _, last in fits[4:]} == {cut}
    assert "best baseline" not in caplog.text


def test_only_an_unset_horizon_is_filled_in():
    @dataclass
    class Forecaster:
        horizon: float | None = None

        def get_params(self, deep=True):
            return vars(self)

    assert estimators.with_defaults(Forecaster(), horizon=7) == Forecaster(7)
    assert estimators.with_defaults(Forecaster(3), horizon=7) == Forecaster(3)
    assert repr(estimators.with_defaults(tallyrec.HPF(), horizon=7)) == "HPF()"


def test_thin_logs_get_fewer_folds_or_targets_with_a_notice(orders, no_als, caplog):
    caplog.set_level("INFO")

    def folds(log, **options):
        return set(backtest(log, [], per_fold=True, **options)["fold"]) - {"all"}

    assert folds(orders, horizon=14) == {"0", "1"}
    assert "enough for 2 folds of 14 days, not 3" in caplog.text
    assert folds(orders[~orders.time.between("2024-01-30", "2024-02-05")], horizon=7) == {"0", "2"}
    assert "Fold 1, after 2024-01-29 until 2024-02-05, is left out" in caplog.text
    assert set(backtest(orders.drop_duplicates(["user", "item"]), [])["target"]) == {"new", "next"}
    assert "repeats are not reported" in caplog.text
    assert "Chose a horizon of" in caplog.text
    assert set(backtest(orders[orders["item"] >= 100], [], horizon=7)["target"]) == {"repeats", "all"}


def test_logs_that_cannot_be_backtested_are_refused(orders, no_als):
    with pytest.raises(DataError, match="needs times"):
        backtest(orders[["user", "item"]])
    with pytest.raises(DataError, match="same time"):
        backtest(orders.assign(time=1))
    with pytest.raises(DataError, match="spans 42 days"):
        backtest(orders, horizon=22)
    with pytest.raises(DataError, match="nobody can be judged"):
        backtest(orders.assign(user=orders.index))


@pytest.mark.parametrize("bad", [{"folds": 0}, {"horizon": -1}, {"k": 0}, {"seed": -1}])
def test_bad_settings_are_refused(orders, bad):
    with pytest.raises(SettingsError, match=next(iter(bad))):
        backtest(orders, **bad)


def test_a_user_in_several_folds_is_resampled_once():
    values = np.random.default_rng(0).random((2, 50))
    thrice = resampled_pooled_means(np.tile(values, 3), np.tile(7 * np.arange(50), 3), seed=0)
    assert thrice == pytest.approx(resampled_means(values, seed=0))


@pytest.mark.parametrize(
    ("lead", "n_users", "verdict"),
    [
        (0.001, 100, "mine beats the best baseline, trend"),
        (-0.001, 100, "mine loses to the best baseline, trend"),
        (np.tile([0.1, -0.099], 50), 100, "mine cannot be told from the best baseline, trend"),
        (0.1, 5, "no verdict from 5 users"),
    ],
)
def test_the_verdict_follows_the_paired_difference(lead, n_users, verdict):
    def accuracy(values):
        return Accuracy({"ndcg@10": values}, {"ndcg@10": values.mean()})

    trend = np.linspace(0.1, 0.9, n_users)
    rankers = {"popularity": accuracy(trend / 2), "trend": accuracy(trend), "mine": accuracy(trend + lead)}
    (found,) = Pooled(
        Target.NEW, [FoldResult(0, np.arange(n_users), rankers, np.ones(n_users))], 10, 0
    ).verdicts(["mine"])
    assert verdict in found


def test_compare_by_time_has_the_baselines_of_a_backtest(orders):
    models = {"trend": tallyrec.HPF(n_factors=2, max_epochs=3)}
    compared = tallyrec.compare(orders, models, by="time", horizon=7, repeats=True).to_pandas()
    tested = backtest(orders, models, horizon=7, folds=1).to_pandas()
    values = compared.query("metric == 'ndcg@10'").set_index("model").value.to_dict()
    assert set(values) == {"trend", "popularity", "trend baseline", "habit", "als"}
    assert values == pytest.approx(tested.query("target == 'all'").set_index("model").ndcg.to_dict())


def test_compare_gives_its_half_life_to_models_without_one(orders, no_als):
    def ndcg(own, given, **options):
        model = tallyrec.HPF(n_factors=3, max_epochs=5, half_life=own)
        table = tallyrec.compare(orders, [model], by="time", half_life=given, **options)
        return table["value"][table["model"] == "hpf"][0]

    assert ndcg(None, 3) == ndcg(3, None) == ndcg(3, 50) != ndcg(None, None)
    assert ndcg(None, 3, at="2024-02-01", search=1) > 0


def test_autopf_gets_the_horizon_of_the_backtest_unless_it_has_one(orders, no_als, monkeypatch):
    horizons = []
    fit = tallyrec.AutoPF.fit

    def recording(model, data, progress=False):
        horizons.append(model.horizon)
        return fit(model.set_params(taste="hpf", n_factors=2), data)

    monkeypatch.setattr(tallyrec.AutoPF, "fit", recording)
    models = {"named": "auto", "unset": tallyrec.AutoPF(), "set": tallyrec.AutoPF(horizon=3)}
    backtest(orders, models, horizon=5, folds=1)
    assert horizons == [5, 5, 3] and models["unset"].horizon is None
