"""Times, probabilities and named parts, through a scorer whose answers are known."""

import numpy as np
import pandas as pd
import pytest
from support.models import make
from support.samples import same_table
from support.timed import DAY, NOW, Timed, timed_frame

import tallyrec
from tallyrec.errors import DataError, SettingsError
from tallyrec.report.examples import _entries

HISTORY = [
    {"item": "b", "time": "2024-01-09"},
    {"item": "nothing", "time": "2024-01-10"},
    {"item": "c", "time": "2024-01-08"},
]
SCORES = {"b": 0.2 + 0.02 - 0.02 + 0.2, "c": 0.2 + 0.02 - 0.04 + 0.1}


def scores(table):
    return pytest.approx(dict(zip(table["item"], table["score"], strict=True)))


def test_a_historys_times_reach_the_scorer_in_any_form(timed, tmp_path):
    frame = pd.DataFrame(HISTORY)
    frame.to_csv(tmp_path / "one.csv", index=False)
    frame.assign(user="x").to_csv(tmp_path / "log.csv", index=False)
    log = tallyrec.read(tmp_path / "log.csv")
    for history in (HISTORY, frame, log, tmp_path / "one.csv", tmp_path / "log.csv"):
        assert scores(timed.recommend_for(history, only_seen=True)) == SCORES
        assert scores(timed.recommend_for(history, 2, keep_seen=True)) == SCORES
        assert timed.explain(history, "c")["contribution"].sum() == pytest.approx(SCORES["c"])


def test_events_follow_their_users_past_one_who_is_unknown(timed):
    frame = pd.DataFrame(HISTORY).assign(user=["y", "x", "z"])
    lists = timed.recommend_for(frame, 1, keep_seen=True)
    assert lists["cold_start"].tolist() == [True, False, False]
    assert scores(lists) == {"a": 0.2, "b": 0.39, "c": 0.27}


def test_a_record_without_a_time_happens_now_and_a_bad_one_is_named(timed):
    mixed = ["a", {"item": "b", "time": NOW - DAY}, {"item": "c", "count": 0, "time": NOW}]
    assert scores(timed.recommend_for(mixed, only_seen=True)) == {"a": 0.62, "b": 0.4}
    for record, phrase in [
        ({"item": "a", "time": "soon"}, "'soon'"),
        ({"item": "a", "time": "01/02/2024"}, "2024-01-31"),
        ({"item": "a", "count": -1}, "count of item 'a'"),
        ({"item": "a", "when": 1}, "'when'"),
        ({"count": 1}, "takes item"),
    ]:
        with pytest.raises(DataError, match=phrase):
            timed.recommend_for([record])


def test_a_model_without_events_reads_no_times(tmp_path):
    model = make("hpf").fit(timed_frame())
    records = [{"item": "a", "time": "soon"}]
    pd.DataFrame(records).to_csv(tmp_path / "h.csv", index=False)
    for history in (records, pd.DataFrame(records), tmp_path / "h.csv"):
        assert same_table(model.recommend_for(history), model.recommend_for("a"))
    with pytest.raises(SettingsError, match="no probabilities"):
        model.predict("ana", "a", probability=True)


def test_scores_that_are_probabilities_say_so(timed):
    for table in (timed.recommend(), timed.recommend_for("a"), timed.audience("b")):
        assert table.columns[-3:] == ["score", "name", "probability"]
        assert table["probability"].tolist() == table["score"].tolist()
    assert "probability" not in timed.similar_items("a")
    assert timed.predict("ana", ["a", "b"], probability=True) == pytest.approx([0.62, 0.4])


def test_a_scorer_may_give_the_cold_start_scores(timed):
    assert scores(timed.recommend("stranger", 2, cold_start=True)) == {"a": 0.2, "b": 0.18}
    assert scores(timed.recommend(candidates={"stranger": "c"}, cold_start=True)) == {"c": 0.16}


def test_an_audience_breaks_ties_by_id(timed):
    assert timed.audience("a")["user"].tolist() == ["ana", "bo", "cy"]
    assert timed.audience("a", 1, keep_seen=False)["user"].tolist() == ["bo"]


def test_terms_get_rows_and_a_column_of_parts(timed):
    table = timed.explain("ana", "b")
    assert table["item"].tolist() == ["a", "b", "(trend)", "(habit)", "(prior)"]
    assert table["name"].tolist() == ["a", "Beans", "(trend)", "(habit)", "(prior)"]
    assert table["part"].tolist() == ["taste", "taste", "trend", "habit", "prior"]
    assert table["contribution"] == pytest.approx([0.01, 0.01, -0.02, 0.2, 0.2])


def test_the_reports_reasons_leave_out_what_lowers_a_score(timed):
    (recommendation,) = _entries(timed, "ana", {})
    assert dict(recommendation.reasons) == pytest.approx({"a": 0.01 / 0.22, "Beans": 0.01 / 0.22})


def event_rows(model):
    data = model._fitted.data
    events = data.events
    days = (events.times - NOW) / DAY
    return list(
        zip(data.users.ids[events.users], data.items.ids[events.items], events.values, days, strict=True)
    )


@pytest.mark.parametrize("half_life", [None, 2])
def test_an_update_joins_the_events(half_life, caplog):
    caplog.set_level("INFO")
    model = Timed(half_life=half_life).fit(timed_frame())
    later = model.updated(pd.DataFrame({"user": ["al"], "item": "aa", "count": 3, "time": "2024-01-12"}))
    assert event_rows(later) == [*event_rows(model), ("al", "aa", 3, 2)]
    assert "no times" not in caplog.text
    untimed = later.updated(pd.DataFrame({"user": ["bo", "bo"], "item": "a"}))
    assert event_rows(untimed) == [*event_rows(later), ("bo", "a", 2, 2)]
    assert "no times" in caplog.text
    assert event_rows(untimed.without_users("al")) == [*event_rows(model), ("bo", "a", 2, 2)]


def test_a_model_fitted_without_times_stays_without():
    model = Timed().fit(timed_frame().drop(columns="time")).updated(timed_frame().assign(item="d"))
    assert model._fitted.data.events is None
    assert np.sum(model._fitted.data.pairs.values) == 10
