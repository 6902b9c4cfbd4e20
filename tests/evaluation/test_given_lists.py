import numpy as np
import pandas as pd
import pytest
from support.samples import labelled, tastes

import tallyrec
from tallyrec import DataError, SettingsError, Table, evaluate


def rows(**histories):
    """Each user's items are the letters of a word."""
    pairs = [(user, item) for user, items in histories.items() for item in items]
    return pd.DataFrame(pairs, columns=["user", "item"])


TRAIN = rows(ana="a", bo="ab", cy="abc", di="d")


def test_a_models_own_lists_score_as_the_model_does():
    train, test = tallyrec.split(labelled(tastes()))
    model = tallyrec.HPF(n_factors=3, max_epochs=5).fit(train)
    expected = evaluate(model, test, k=[2, 5], graded=True)
    assert expected.items() <= evaluate(model.recommend(), test, k=[2, 5], graded=True, train=train).items()
    expected = evaluate(model, test, repeats=True)
    lists = model.recommend(keep_seen=True)
    assert expected.items() <= evaluate(lists, test, repeats=True, train=train).items()
    assert expected["ndcg@10"] < evaluate(model, test)["ndcg@10"]


@pytest.mark.parametrize(
    "columns",
    [
        {"item": list("bcd")},
        {"item": list("cdb"), "rank": [1, 7, 0]},
        {"item": list("cdb"), "Score": [-1.0, -2.5, 0.0]},
        {"item": list("cdb"), "score": [3, 2, 1], "rank": [2, 3, 1]},
        {"item": list("cdb"), "score": [1, 1, 2]},
    ],
)
@pytest.mark.parametrize("form", ["table", "pandas", "polars", "arrow", "csv", "parquet"])
def test_lists_are_ordered_by_rank_or_score_or_as_listed(columns, form, tmp_path):
    lists = Table({"user": ["ana"] * 3, **columns})
    if form in ("csv", "parquet"):
        getattr(lists.to_pandas(), f"to_{form}")(tmp_path / f"lists.{form}")
        lists = tmp_path / f"lists.{form}"
    elif form != "table":
        lists = getattr(lists, f"to_{form}")()
    assert evaluate(lists, rows(ana="c"), train=TRAIN)["mrr@10"] == 1 / 2
    assert evaluate(lists, rows(ana="d"), train=TRAIN)["mrr@10"] == 1 / 3


def test_faults_are_misses_that_keep_their_place_and_are_counted(caplog):
    caplog.set_level("INFO")
    lists = rows(ana="a?bbxc", bo="c", di="a", zed="a")
    found = evaluate(lists, rows(ana="bcx", bo="c", cy="d", yan="a"), k=5, train=TRAIN)
    ana = (1 / np.log2(4) + 1 / np.log2(6)) / sum(1 / np.log2([2, 3, 4]))
    assert found["ndcg@5"] == pytest.approx((ana + 1 + 0) / 3)
    assert found["coverage@5"] == 3 / 4
    assert {key: value for key, value in found.items() if "@" not in key} == {
        "judged_users": 3,
        "unknown_users": 1,
        "unknown_items": 1,
        "missing_lists": 1,
        "short_lists": 1,
        "unused_lists": 2,
        "duplicate_entries": 1,
        "unknown_entries": 1,
        "seen_entries": 1,
    }
    assert "without a list, who score 0: 1" in caplog.text


def test_repeats_count_only_on_request():
    lists = rows(ana="ab")
    test = rows(ana="ab")
    assert evaluate(lists, test, train=TRAIN, repeats=True)["ndcg@10"] == pytest.approx(1)
    assert evaluate(lists, test, train=TRAIN, drop_seen=True)["mrr@10"] == 1 / 2
    with pytest.raises(DataError, match="repeats=True"):
        evaluate(lists, test, train=TRAIN)
    with pytest.raises(SettingsError, match="not both"):
        evaluate(lists, test, train=TRAIN, repeats=True, drop_seen=True)


def test_an_event_that_training_has_is_no_predicted_repeat():
    log = rows(ana="abb").assign(time=[10**9, 10**9 + 1, 10**9 + 2])
    assert evaluate(rows(ana="ab"), log, train=log[:2], repeats=True)["mrr@10"] == 1 / 2
    with pytest.raises(DataError, match="Every test event is also in the training data"):
        evaluate(rows(ana="a"), log, train=log, repeats=True)


@pytest.mark.parametrize("k", [10, 10**12])
def test_without_training_data_every_test_user_is_judged(k):
    found = evaluate(rows(ana="wxya"), rows(ana="a", zed="a"), k=k)
    assert (found[f"mrr@{k}"], found["judged_users"]) == (1 / 8, 2)
    assert found[f"precision@{k}"] * k == pytest.approx(1 / 2)


def test_lists_of_other_users_are_refused():
    with pytest.raises(DataError, match="ids agree"):
        evaluate(rows(zed="b"), rows(ana="b"), train=TRAIN)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"user": ["ana"], "rank": [1]}, "needs the columns user and item"),
        ({"user": [], "item": []}, "no rows"),
        ({"user": ["ana", None], "item": ["a", "b"]}, "no valid user in row 2"),
        ({"user": ["ana"], "item": ["a"], "score": [np.nan]}, "no valid score"),
    ],
)
def test_unreadable_lists_are_refused(columns, message):
    with pytest.raises(DataError, match=message):
        evaluate(pd.DataFrame(columns), rows(ana="b"))


def test_a_cell_that_holds_a_list_is_that_list_in_its_order():
    nested = pd.DataFrame({"user": ["ana"], "item": [["c", "b", "a"]]})
    assert evaluate(nested, rows(ana="b")) == evaluate(nested.explode("item"), rows(ana="b"))
    assert evaluate(nested, rows(ana="c"))["ndcg@10"] == 1


def test_arguments_that_do_not_apply_are_refused():
    with pytest.raises(SettingsError, match="needs train="):
        evaluate(rows(ana="b"), rows(ana="b"), drop_seen=True)
    with pytest.raises(SettingsError, match="goes with a table"):
        evaluate(tallyrec.HPF(n_factors=1).fit(TRAIN), rows(ana="b"), train=TRAIN)
    with pytest.raises(DataError, match="No test user is in the training data"):
        evaluate(rows(zed="a"), rows(zed="ab"), train=TRAIN)


def test_a_test_log_is_read_with_the_event_weights_of_the_training_data():
    weights = {"buy": 1, "view": 0}
    past = tallyrec.Table({"user": ["ana", "bo", "bo"], "item": ["tea", "pot", "cups"], "event": ["buy"] * 3})
    train = tallyrec.Interactions.from_frame(past, weights=weights)
    test = tallyrec.Table({"user": ["ana", "ana"], "item": ["pot", "cups"], "event": ["view", "buy"]})
    lists = tallyrec.Table({"user": ["ana"], "item": ["pot"]})
    assert tallyrec.evaluate(lists, test, k=1, train=train)["precision@1"] == 0
