"""The table of users: filters, groups of items, and newcomers' lists."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from support.funnel import cut, fitted_to_past, funnel
from support.samples import same_table

import tallyrec
from tallyrec.errors import SettingsError

PAST, BOUGHT_LATER = cut(funnel())
IDS = np.arange(320)  # the last twenty have no events
CUSTOMERS = pd.DataFrame(
    {"customer_id": IDS, "region": np.array(["n", "e", "s", "w"])[IDS % 4], "age": 20 + IDS % 37}
)
SHELVES = pd.DataFrame({"item": np.arange(120), "shelf": np.array(["a", "b", "c", "d"])[np.arange(120) % 4]})


@cache
def shop():
    return fitted_to_past().updated(item_features=SHELVES, user_features=CUSTOMERS)


def test_an_audience_is_filtered_by_the_user_table(tmp_path):
    shop().save(tmp_path / "m.tally")
    found = tallyrec.load(tmp_path / "m.tally").audience(50, 1000, where={"region": "N", "age": {"min": 40}})
    expected = CUSTOMERS.query("region == 'n' and age >= 40 and customer_id < 300")["customer_id"]
    assert sorted(found["user"]) == expected.tolist()
    with pytest.raises(SettingsError, match="user table, and it has none"):
        fitted_to_past().audience(50, where={"region": "n"})


def test_a_group_has_the_chance_of_taking_any_of_its_items():
    model = shop()
    group = model.audience({"shelf": "b"}, 1000)
    assert set(group["item"]) == {"shelf=b"}
    singles = model.audience(np.arange(1, 120, 4), 1000).to_pandas().groupby("user")["probability"]
    chances = pd.Series(group["probability"], group["user"]).sort_index()
    assert (singles.max() <= chances + 1e-6).all() and (chances <= singles.sum() + 1e-6).all()
    n_buyers = BOUGHT_LATER[BOUGHT_LATER["item"] % 4 == 1]["user"].nunique()
    assert chances.sum() == pytest.approx(n_buyers, rel=0.3)


def test_a_group_of_one_is_that_items_audience():
    group, alone = shop().audience({"item": [50]}), shop().audience(50)
    assert group["user"].tolist() == alone["user"].tolist()
    assert group["score"] == pytest.approx(alone["score"], rel=1e-5)


def test_a_user_has_seen_a_group_after_buying_any_of_it():
    buyers = set(PAST.query("event == 'purchase' and item % 4 == 1")["user"])
    assert set(shop().audience({"shelf": "b"}, 1000, only_seen=True)["user"]) == buyers
    assert set(shop().audience({"shelf": "b"}, 1000, keep_seen=False)["user"]) == set(range(300)) - buyers


def test_other_scores_add_up_over_a_group():
    model = tallyrec.HPF(n_factors=2).fit(PAST, item_features=SHELVES)
    best = model.audience({"shelf": "a"}, 1)[0]
    assert best["score"] == pytest.approx(model.predict(best["user"], np.arange(0, 120, 4)).sum(), rel=1e-4)
    with pytest.raises(SettingsError, match=r"No item of the model is in that group\. No item has 'z'"):
        model.audience({"shelf": "z"})


def test_a_newcomer_gets_the_lift_of_a_column_that_proves_useful():
    log = PAST[PAST["item"] >= 10]
    model = tallyrec.HPF(n_factors=2).fit(log.drop(columns="time"), user_features=CUSTOMERS)
    lists = model.recommend([300, 301, 999], cold_start=True).to_pandas()
    shelves = (lists["item"] % 4).groupby(lists["user"]).agg(set)
    assert shelves[300] == {0} and shelves[301] == {1} and len(shelves[999]) > 1
    assert lists["cold_start"].all()
    reranked = model.recommend(301, cold_start=True, candidates={301: model.item_ids})
    assert reranked["item"].tolist() == lists.query("user == 301")["item"].tolist()


@pytest.mark.parametrize("seed", range(5))
def test_columns_that_say_nothing_stay_out_of_a_newcomers_list(seed):
    noise = pd.DataFrame(np.random.default_rng(seed).integers(4, size=(len(IDS), 10))).add_prefix("c")
    model = fitted_to_past().updated(user_features=noise.assign(user=IDS))
    assert same_table(*(each.recommend(300, cold_start=True) for each in (model, fitted_to_past())))


def test_a_removed_users_row_does_not_come_back_with_the_table(tmp_path):
    customers = {"user": ["ana", "bo", "cy"], "mail": ["ana@example.org", "bo@example.org", "cy@example.org"]}
    log = tallyrec.Table({"user": ["ana", "bo", "bo"], "item": ["tea", "tea", "pot"]})
    model = tallyrec.HPF(n_factors=2).fit(log, user_features=customers).without_users(["ana", "cy"])
    model.updated(user_features=customers).save(tmp_path / "m.tally")
    content = (tmp_path / "m.tally").read_bytes()
    assert b"bo@" in content and b"ana@" not in content and b"cy@" not in content


def test_the_open_top_of_a_scale_is_its_number():
    customers = {"user": np.arange(8), "children": ["0", "1", "2", "3+"] * 2}
    model = fitted_to_past().updated(user_features=customers)
    assert sorted(model.audience(50, where={"children": {"min": 2}})["user"]) == [2, 3, 6, 7]
