"""Backtests and splits by time end at the log's present, whatever stray dates it has."""

import pandas as pd
import pytest
from support.samples import same_table
from support.steady import START, orders, steady_shop

import tallyrec
from tallyrec.evaluation import estimators
from tallyrec.evaluation.splitting import days_ahead

SHOP = steady_shop()
LATE = pd.concat([SHOP, orders([3], 6600, n_lines=1), orders([4, 5], 455)])


@pytest.fixture(autouse=True)
def no_als(monkeypatch):
    monkeypatch.setattr(estimators, "find_spec", lambda name: None)


@pytest.mark.parametrize("horizon", [7, None])
def test_a_backtest_judges_the_real_last_windows(horizon, caplog):
    expected = tallyrec.backtest(SHOP, [], horizon=horizon, folds=2)
    assert not caplog.text.count("regular events")
    assert same_table(tallyrec.backtest(LATE, [], horizon=horizon, folds=2), expected)
    assert "111 events after that, up to 2042" in caplog.text


def test_rows_dated_1980_give_a_backtest_no_more_folds():
    log = pd.concat([SHOP, orders([3], (pd.Timestamp("1980") - START).days)])
    table = tallyrec.backtest(log, [], horizon=28, folds=3, per_fold=True)
    assert set(table["fold"]) == {"all", "0", "1"}


@pytest.mark.parametrize("options", [{}, {"test": 0.01}, {"horizon": 7}, {"at": "2024-03-20"}])
def test_a_split_by_time_leaves_out_late_strays(options):
    found, expected = (tallyrec.split(log, by="time", **options) for log in (LATE, SHOP))
    assert [side.summary() for side in found] == [side.summary() for side in expected]
    assert days_ahead(*found) < 20


def test_a_split_by_a_share_keeps_the_first_customer_of_a_new_day():
    log = pd.concat([SHOP, orders([3], 90)])
    sides = tallyrec.split(log, by="time", repeats=True)
    assert sum(side.summary()["total"] for side in sides) == len(log)


def test_a_cut_that_is_given_may_lie_after_the_present():
    _, test = tallyrec.split(LATE, by="time", at="2024-12-31", repeats=True)
    assert test.n_users == 3
