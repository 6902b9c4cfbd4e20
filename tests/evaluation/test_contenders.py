"""Backtests on a goal, with other systems, with revenue, and as a page."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from implicit.nearest_neighbours import CosineRecommender
from support.funnel import HORIZON, cut, fitted_to_past, funnel, quick

import tallyrec
from tallyrec.errors import DataError, SettingsError
from tallyrec.evaluation import estimators

LOG = funnel().assign(amount=lambda log: 1.5 + log["item"])
PAST, BOUGHT_LATER = cut(LOG)
HAD = set(PAST.query("event == 'purchase'")[["user", "item"]].itertuples(index=False, name=None))


@pytest.fixture(autouse=True)
def without_als(monkeypatch):
    monkeypatch.setattr(estimators, "find_spec", lambda name: None)


def backtest(models, log=LOG, **options):
    return tallyrec.backtest(log, models, horizon=HORIZON, **{"folds": 1, "k": 3} | options)


def row(table, target, model):
    return table[(table["target"] == target) & (table["model"] == model)][0]


class BestSellers:
    def fit(self, log):
        events = log.to_table().to_pandas()
        self.last_time = events["time"].max()
        self.items = (
            events.query("event == 'purchase'")["item"]
            .value_counts()
            .sort_index()
            .sort_values(ascending=False, kind="stable")
            .index
        )

    def recommend(self, users, n):
        assert self.last_time <= PAST["time"].max()
        return [self.items[:n] for _ in users]


@cache
def everyone():
    lists = fitted_to_past().recommend(n=30, keep_seen=True)
    models = {"auto": quick(), "hpf": tallyrec.HPF(n_factors=2), "<b>old": lists, "mine": BestSellers()}
    items = {"item": np.arange(120), "title": [f"<i>Item {item}" for item in range(120)]}
    return backtest(models, price="Amount", folds=2, item_features=items)


def test_only_the_goal_is_a_hit_and_a_viewed_item_is_still_new():
    new = BOUGHT_LATER[
        [pair not in HAD for pair in zip(BOUGHT_LATER["user"], BOUGHT_LATER["item"], strict=True)]
    ]
    lists = fitted_to_past().recommend(n=3).to_pandas()
    hits = lists.merge(new.drop_duplicates(["user", "item"]))
    found = row(everyone(), "new", "auto")
    assert found["users"] == new["user"].nunique()
    assert found["precision"] == pytest.approx(len(hits) / 3 / found["users"])
    assert found["revenue"] == pytest.approx(lists.merge(new)["amount"].sum())
    assert row(everyone(), "new", "habit")["ndcg"] > 2 * row(everyone(), "new", "trend")["ndcg"]
    assert tallyrec.evaluate(fitted_to_past(), LOG.drop(PAST.index), 3, drop_seen=True)[
        "ndcg@3"
    ] == pytest.approx(found["ndcg"])


def test_any_event_can_be_the_goal():
    assert row(backtest([], goal="any"), "all", "trend")["users"] == LOG.drop(PAST.index)["user"].nunique()


@pytest.mark.parametrize("target", ["new", "all"])
def test_another_system_scores_as_the_same_lists_of_ours(target):
    assert row(everyone(), target, "<b>old")["ndcg"] == row(everyone(), target, "auto")["ndcg"]
    assert row(everyone(), target, "mine")["ndcg"] == pytest.approx(
        row(everyone(), target, "popularity")["ndcg"], abs=0.01
    )


def test_lists_serve_the_folds_that_they_name():
    lists = pd.DataFrame({"fold": [1] * 300 + [2] * 300, "user": [*range(300)] * 2, "item": 50})
    assert set(backtest({"old": lists}, folds=3, per_fold=True)["fold"]) == {"all", "1", "2"}
    with pytest.raises(DataError, match="none of the folds"):
        backtest({"old": lists})


@pytest.mark.filterwarnings("ignore")
def test_a_model_of_implicit_enters_as_it_is():
    table = backtest([CosineRecommender()], goal="any")
    assert row(table, "all", "cosinerecommender")["ndcg"] > 0.05


def test_an_answer_in_no_known_form_is_refused():
    class Flat(BestSellers):
        def recommend(self, users, n):
            return list(self.items[:n])

    with pytest.raises(SettingsError, match="must return a table"):
        backtest([Flat()])


def test_a_price_is_of_one_unit_in_the_log_or_in_the_item_table():
    log = LOG.rename(columns={"amount": "unit_price"}).assign(quantity=2)
    prices = {"item": np.arange(120), "list price": 1.5 + np.arange(120)}
    expected = 2 * row(backtest([], price="amount"), "all", "habit")["revenue"]
    for table in (
        backtest([], log, price="unit_price"),
        backtest([], log, price="list price", item_features=prices),
    ):
        assert row(table, "all", "habit")["revenue"] == pytest.approx(expected)
    with pytest.raises(SettingsError, match="no column of numbers"):
        backtest([], price="cost")


def test_the_page_leads_with_verdicts_and_keeps_text_as_text(tmp_path):
    tallyrec.write_report(everyone(), tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    top = page[: page.index("<h2>")]
    assert re.search(r"in one list: auto beats the best baseline by \d+%", top)
    assert "no clear difference between auto and &lt;b&gt;old" in top
    assert "does not show that displaying them" in top
    for phrase in (
        "Light users",
        "Heavy users",
        "Coverage",
        "Best sellers",
        "Revenue in hits",
        "&lt;i&gt;Item",
    ):
        assert phrase in page
    assert "<b>old" not in page and "<i>Item" not in page and "<script" not in page
    assert not re.search(r"\bnan\b|src=|href=", page)


def test_the_figures_of_lists_are_those_of_the_lists():
    (result,) = next(each for each in everyone().findings.targets if each.target == "all").results
    lists = fitted_to_past().recommend(result.users, 3, keep_seen=True)
    best = (
        pd.Series([item for _, item in HAD])
        .value_counts()
        .sort_index()
        .sort_values(ascending=False, kind="stable")
        .index[:3]
    )
    assert result.figures["auto"].coverage == len(set(lists["item"])) / 120
    assert result.figures["auto"].best_seller_share == np.isin(lists["item"], best).mean()
    assert result.figures["popularity"].best_seller_share == 1
