"""Results as arguments, and arguments that would otherwise pass for unknown ids."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.models import make

import tallyrec
from tallyrec import DataError, Interactions, Table

USERS = np.arange(30).repeat(5)
LOG = Table({"user": USERS, "item": 10 + (USERS + np.tile([0, 1, 3, 7, 12], 30)) % 20})


@pytest.fixture(scope="module")
def shop():
    return make("fasthnbf").fit(LOG)


def test_an_explanation_with_integer_ids_converts(shop):
    table = shop.explain(0, 12)
    texts = [str(item) for item in table["item"]]
    assert len(texts) == 6 and texts[-1] == "(prior)"
    assert table.to_arrow()["item"].to_pylist() == table.to_polars()["item"].to_list() == texts


def test_a_table_serves_as_a_frame_without_any_frame_library(shop, monkeypatch):
    lists = shop.recommend([0, 1], n=3)
    as_history = shop.recommend_for(lists.to_pandas())
    for library in ("pandas", "polars", "pyarrow"):
        monkeypatch.setitem(sys.modules, library, None)
    assert shop.recommend(candidates=lists)[["user", "item", "rank"]] == lists[["user", "item", "rank"]]
    assert shop.recommend_for(lists) == as_history
    assert shop.recommend_for(Table({"item": [12, 13]})) == shop.recommend_for([12, 13])
    assert shop.recommend_for(lists[:0]) == shop.recommend_for([])
    assert shop.explain(Table({"item": [12], "count": [2]}), 13) == shop.explain({12: 2}, 13)
    assert 99 in shop.updated(Table({"user": [99], "item": [12]})).user_ids
    assert tallyrec.evaluate(shop, lists, k=3)["precision@3"] == 1
    assert Interactions.from_frame(LOG).with_names(Table({"item": [10], "name": ["Tea"]})).names[0] == "Tea"


@pytest.mark.parametrize(
    "cells",
    [
        {"count": ["2,5", "1"], "time": ["2024-01-05", "2024-01-06 12:00"]},
        {"count": [2.5, 1], "time": np.array(["2024-01-05", "2024-01-06T12"], "datetime64[ns]")},
        {"count": np.array([3, 4], "timedelta64[s]"), "time": [1704412800000, 1704542400000]},
    ],
)
def test_a_table_is_read_as_its_frame_is(cells):
    table = Table({"user": ["ana", "bo"], "item": [12.0, 13.0], **cells})
    ours, theirs = Interactions.from_frame(table), Interactions.from_frame(table.to_pandas())
    assert (ours.users, ours.items) == (theirs.users, theirs.items)
    assert ours.pairs.values.tolist() == theirs.pairs.values.tolist()
    assert ours.events.times.tolist() == theirs.events.times.tolist() == [1704412800, 1704542400]


def test_a_table_is_weighted_by_its_event_types():
    table = Table({"user": [1, 1, 1], "item": [3, 4, 5], "action": ["view", "buy", "leave"]})
    log = Interactions.from_frame(table, event="action", weights={"view": 1, "buy": 5, "leave": 0})
    assert log.pairs.values.tolist() == [1, 5]


def test_a_bad_cell_of_a_table_is_located():
    with pytest.raises(DataError, match="column 'count', row 1"):
        Interactions.from_frame(Table({"user": [1, 2], "item": [3, 4], "count": [1, np.inf]}))


@pytest.mark.parametrize("keyword", ["allow", "deny"])
@pytest.mark.parametrize("given", [[(0, 12)], pd.Series([[12]]), {0: [[12]]}])
def test_pairs_do_not_pass_for_unknown_ids(shop, keyword, given):
    with pytest.raises(DataError, match=f"{keyword}= takes ids, not pairs"):
        shop.recommend(0, **{keyword: given})


def test_one_column_serves_as_ids_and_a_whole_table_does_not(shop):
    best = shop.recommend(0, n=1)[["item"]]
    for column in (best, best.to_pandas(), best["item"], set(best["item"])):
        assert shop.recommend(0, deny=column)["item"][0] == shop.recommend(0)["item"][1]
    with pytest.raises(DataError, match="Pass one column"):
        shop.recommend(LOG, cold_start=True)


@pytest.mark.parametrize("name", ["history", "missing.csv"])
def test_the_name_of_a_file_does_not_pass_for_an_unknown_id(shop, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("history").write_text("item\n12\n13\n")
    for query in (
        lambda: shop.recommend_for(name),
        lambda: shop.recommend(name, cold_start=True),
        lambda: shop.recommend(0, deny=name),
        lambda: shop.recommend(0, allow=Path(name)),
        lambda: shop.recommend(candidates={0: name}),
        lambda: shop.audience(12, deny=name),
    ):
        with pytest.raises(DataError, match="looks like a file"):
            query()
    assert (
        shop.recommend_for(Path("history"))["item"].tolist() == shop.recommend_for([12, 13])["item"].tolist()
    )
    assert shop.recommend_for([name])["cold_start"].all()


def test_an_item_may_be_named_like_a_file():
    model = make("fasthnbf").fit(Table({"user": [1, 1, 2], "item": ["a.csv", "b.csv", "a.csv"]}))
    assert model.recommend_for("a.csv")["item"].tolist() == ["b.csv"]


def test_an_explanation_of_unknown_items_names_them():
    model = tallyrec.FastHNBF(n_factors=2).fit(
        tallyrec.Table({"user": ["ana", "bo"], "item": ["tea", "pot"]})
    )
    with pytest.raises(tallyrec.DataError, match=r"no known item.*'x', 'y'"):
        model.explain({"x": 1, "y": 2}, "tea")
