"""AutoPF on logs with times. The conformance suite covers it on logs without."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.checkpoints import every_checkpoint
from support.samples import same_table
from support.shop import START, quick_auto, shop

import tallyrec
from tallyrec.compat.implicit import Recommender
from tallyrec.errors import ModelFileError, SettingsError
from tallyrec.query.explanations import part_totals
from tallyrec.storage import archive
from tallyrec.storage.arrays import State

LOG = shop(n_days=127)
PAST = LOG[LOG["time"] < START + pd.Timedelta(days=113)]
WEEK = LOG[(LOG["time"] - START).dt.days.between(113, 119)]
IN_FASHION = 59


@pytest.fixture(scope="module")
def auto():
    return quick_auto().fit(PAST)


def n_hits(table):
    return len(table.to_pandas().merge(WEEK[["user", "item"]].drop_duplicates()))


def test_it_finds_trend_taste_and_habit(auto):
    again = auto.recommend(n=1, only_seen=True, deny=range(48, 60))
    assert (again["item"] == again["user"] % 30).mean() > 0.6
    new = auto.recommend(n=1, deny=range(48, 60))
    assert (new["item"] % 3 == new["user"] % 3).mean() > 0.9
    stranger = auto.recommend("stranger", 2, cold_start=True)
    assert IN_FASHION in stranger["item"]
    assert 0 < stranger["probability"].min() <= stranger["probability"].max() < 1


def test_it_beats_its_taste_model_on_the_next_week(auto):
    taste = auto._fitted_taste_model()
    assert n_hits(auto.recommend(n=2)) > 1.5 * n_hits(taste.recommend(n=2))
    assert n_hits(auto.recommend(n=2, keep_seen=True)) > 1.2 * n_hits(taste.recommend(n=2, keep_seen=True))


def test_probabilities_add_up_to_the_next_weeks_pairs(auto):
    table = auto.recommend(n=60, keep_seen=True)
    assert table["probability"].sum() == pytest.approx(n_hits(table), rel=0.2)
    np.testing.assert_array_equal(
        auto.predict(table["user"], table["item"], probability=True), table["score"]
    )
    audience = auto.audience(IN_FASHION, 20)
    np.testing.assert_array_equal(auto.predict(audience["user"], IN_FASHION), audience["probability"])


@pytest.mark.parametrize("keep_seen", [False, True])
def test_a_list_depends_neither_on_the_batch_nor_on_how_the_history_comes(auto, keep_seen):
    batch = auto.recommend(n=60, keep_seen=keep_seen)
    alone = auto.recommend(7, 60, keep_seen=keep_seen)
    np.testing.assert_array_equal(batch["score"][batch["user"] == 7], alone["score"])
    assert same_table(auto.recommend_for(PAST, 60, keep_seen=keep_seen), batch)


def test_a_history_without_times_happens_now(auto):
    now, long_ago = (pd.DataFrame({"item": [0, 3], "time": time}) for time in (PAST["time"].max(), START))
    untimed = auto.recommend_for([0, 3], keep_seen=True)
    assert same_table(untimed, auto.recommend_for(now, keep_seen=True))
    assert same_table(untimed, auto.recommend_for(now.assign(time=pd.Timestamp("2030")), keep_seen=True))
    assert not same_table(untimed, auto.recommend_for(long_ago, keep_seen=True))


def test_times_before_the_log_count_as_its_start(auto):
    def repeat_chance(time):
        return auto.recommend_for([{"item": 1, "time": time}], only_seen=True)["probability"][0]

    assert repeat_chance("2004-01-01") == repeat_chance("2024-01-01") != repeat_chance("2024-02-01")


def test_a_pickle_keeps_the_fit_when_the_taste_setting_has_changed(auto):
    restored = pickle.loads(pickle.dumps(copy.copy(auto).set_params(taste="hpf")))
    assert restored.taste == "hpf"
    assert same_table(restored.recommend(), auto.recommend())


def test_a_timed_update_of_a_model_without_times_asks_for_a_fresh_fit(caplog):
    model = quick_auto().fit(PAST.drop(columns="time"))
    caplog.clear()
    assert model.updated(WEEK).fitted_horizon is None
    assert "only a fresh fit can use them" in caplog.text
    assert "name their column" not in caplog.text


def test_an_explanation_names_the_part_that_made_the_score(auto):
    def parts(user, item):
        table = auto.explain(user, item)
        assert table["contribution"].sum() == pytest.approx(auto.predict(user, item)[0], rel=1e-3)
        return part_totals(table)

    regular = PAST["user"].value_counts().index[0]
    totals = parts(regular, regular % 30)
    assert max(totals, key=totals.get) == "habit"
    newcomer = auto.audience(IN_FASHION, 1, keep_seen=False)["user"][0]
    assert parts(newcomer, IN_FASHION)["trend"] > 0
    assert parts(newcomer, IN_FASHION)["habit"] == 0
    assert parts(regular, (regular + 1) % 3)["taste"] < 0


def test_an_update_moves_now_and_relearns_once_the_window_has_moved(auto):
    days = (LOG["time"] - START).dt.days
    daily = auto.updated(LOG[days == 113])
    assert daily._scorer.coefficients is auto._scorer.coefficients
    assert not same_table(daily.recommend(), auto.recommend())
    later = daily.updated(LOG[days.between(114, 119)])
    assert later._scorer.clock.window.end == WEEK["time"].max().timestamp()
    next_fashion = later.updated(LOG[days.between(120, 124)])
    before, after = (
        model.recommend("new", allow=48, cold_start=True)["score"] for model in (later, next_fashion)
    )
    assert after > 3 * before


def test_the_file_keeps_every_answer_and_loses_removed_users(auto, tmp_path):
    for model in (auto, auto.without_users([0, 1])):
        model.save(tmp_path / "m.tally")
        loaded = tallyrec.load(tmp_path / "m.tally")
        assert same_table(loaded.recommend(keep_seen=True), model.recommend(keep_seen=True))
        assert (loaded.get_params(), loaded.fitted_horizon) == (auto.get_params(), 7)
    assert (
        len(archive.read_archive(tmp_path / "m.tally", "model").arrays["events.times"])
        == (PAST["user"] > 1).sum()
    )


def test_an_inconsistent_file_is_refused(auto, tmp_path):
    auto.save(tmp_path / "m.tally")
    content = archive.read_archive(tmp_path / "m.tally", "model")
    own = [
        name for name in content.arrays if name.startswith(("posterior.signals", "posterior.coefficients"))
    ]
    assert len(own) > 10
    changes = [{name: content.arrays[name][:-1]} for name in own]
    without_events = {name: array for name, array in content.arrays.items() if not name.startswith("events")}
    for arrays in [without_events, *(content.arrays | change for change in changes)]:
        archive.write_archive(tmp_path / "m.tally", "model", State(content.header, arrays))
        with pytest.raises(ModelFileError, match="consistent"):
            tallyrec.load(tmp_path / "m.tally")


def test_resuming_after_any_step_equals_never_stopping(auto, tmp_path):
    copies = every_checkpoint(quick_auto(), PAST, tmp_path)
    assert len(copies) > 8
    for path in copies:
        resumed = quick_auto(n_threads=1).fit(PAST, checkpoint=path, resume=True)
        assert same_table(resumed.recommend(keep_seen=True), auto.recommend(keep_seen=True))


@pytest.mark.parametrize(
    "taste", ["fasthnbf", tallyrec.HPF(4, half_life=60), tallyrec.PowerLawMF(4, method="em")]
)
def test_any_family_can_be_the_taste(taste, tmp_path):
    model = quick_auto(taste=taste, n_factors=3).fit(PAST)
    new = model.recommend(n=1, deny=range(48, 60))
    assert (new["item"] % 3 == new["user"] % 3).mean() > 0.6
    model.save(tmp_path / "m.tally")
    loaded = tallyrec.load(tmp_path / "m.tally")
    assert same_table(loaded.recommend(), model.recommend())
    assert loaded.half_life == getattr(taste, "half_life", None)
    assert getattr(taste, "_fitted", None) is None
    assert len(loaded.updated(WEEK).explain(0, 3)) > 3


def test_exported_vectors_rank_new_items(auto, tmp_path):
    assert auto.export(tmp_path) > 0.99


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"taste": "auto"}, "its own taste"),
        ({"taste": tallyrec.AutoPF()}, "its own taste"),
        ({"taste": tallyrec.HPF}, "not its class"),
        ({"taste": "als"}, "no model"),
        ({"taste": {"n_factors": 3}}, "under the key 'model'"),
        ({"taste": 3}, "must be a model"),
        ({"taste": "powerlaw", "half_life": 3}, "ignores"),
        ({"horizon": 0}, "horizon must be"),
    ],
)
def test_bad_settings_are_refused(given, message):
    with pytest.raises(SettingsError, match=message):
        tallyrec.AutoPF(**given)


STRAY = pd.DataFrame({"user": [0], "item": [0], "time": [pd.Timestamp("2031-01-01")]})
THIN_LOGS = {
    "no times": (PAST.drop(columns="time"), "has no times"),
    "one instant": (PAST.assign(time=START), "same time"),
    "one event a user": (PAST.assign(user=range(len(PAST))), "No recent window"),
    "shorter than the horizon": (PAST[PAST["time"] < "2024-01-06"], "No recent window"),
    "a long gap": (pd.concat([PAST, STRAY]), "regular events end on 2024-04-22"),
    "no repeats": (PAST.drop_duplicates(["user", "item"]), "Nobody took an item again"),
    "only repeats": (PAST.assign(item=PAST["user"] % 30), "Nobody took a new item"),
}


@pytest.mark.parametrize("name", THIN_LOGS)
def test_a_thin_log_gets_full_lists_and_a_notice(name, caplog):
    log, notice = THIN_LOGS[name]
    caplog.set_level("INFO")
    model = quick_auto().fit(log)
    assert notice in caplog.text
    for keep_seen in (False, True):
        table = model.recommend(n=5, keep_seen=keep_seen)
        assert len(table) == 5 * len(model.user_ids)
        assert 0 < table["probability"].min() <= table["probability"].max() <= 1
    learned = model._scorer.coefficients
    for values in (learned.ranking, learned.new, learned.repeats):
        assert max(abs(value) for name, value in values.items() if name != "intercept") < 4
    if model.fitted_horizon is None:
        taste = model._fitted_taste_model()
        listed = taste.predict(table["user"], table["item"])
        np.testing.assert_allclose(listed, taste.recommend(n=5, keep_seen=True)["score"], rtol=1e-3)


@settings(max_examples=10)
@given(st.integers(1, 12), st.integers(1, 20), st.sampled_from([1, 3, 40]), st.sampled_from([None, 0.01, 2]))
def test_any_small_timed_log_gives_probabilities(n_users, n_items, n_days, horizon):
    rng = np.random.default_rng(0)
    columns = {"user": rng.integers(n_users, size=900), "item": rng.zipf(1.5, 900) % n_items}
    log = pd.DataFrame(columns | {"time": START + pd.to_timedelta(rng.uniform(0, n_days, 900), "D")})
    table = quick_auto(horizon=horizon).fit(log).recommend(n=99, keep_seen=True)
    assert len(table) == log["user"].nunique() * log["item"].nunique()
    assert 0 < table["probability"].min() <= table["probability"].max() <= 1


def test_the_report_shows_reliability_and_weights(auto, tmp_path):
    tallyrec.write_report(auto, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("Reliability", "Learned coefficients", "trend: next share"))


def test_a_mistyped_year_hardly_changes_a_fit_or_an_update(auto, caplog):
    expected = auto.recommend(keep_seen=True)["probability"].sum()
    for model in (quick_auto().fit(pd.concat([PAST, STRAY])), auto.updated(STRAY)):
        assert model.recommend(keep_seen=True)["probability"].sum() == pytest.approx(expected, rel=0.03)
    assert caplog.text.count("2031-01-01") >= 2


def test_similar_items_tell_apart_what_the_factors_cannot():
    """Each item is bought with its twin, and there are far more twins than factors."""
    rng = np.random.default_rng(0)
    users, twins = rng.integers(400, size=2000).repeat(2), rng.integers(100, size=2000).repeat(2)
    times = START + pd.to_timedelta(rng.integers(60, size=2000).repeat(2), "D")
    log = pd.DataFrame({"user": users, "item": 2 * twins + np.arange(4000) % 2, "time": times})
    similar = quick_auto(n_factors=2).fit(log).similar_items(list(range(200)), n=1)
    np.testing.assert_array_equal(similar["item"], similar["query"] ^ 1)


def test_an_item_from_outside_is_compared_by_its_factors_alone(auto):
    columns = auto._fitted.data.to_scipy().T.tocsr()
    items, _ = Recommender(auto).similar_items(999, N=3, recalculate_item=True, item_users=columns[[33]])
    assert (items % 3 == 0).all()
