import json
from pathlib import Path

import pytest

import tallyrec

WINDOW = ("--by", "time", "--at", "2024-01-22", "--horizon", 4)


def test_backtest_gives_the_librarys_table_and_a_verdict(run, plays_file):
    outcome = run("backtest", plays_file, "--models", "hpf", "--horizon", 4, "--folds", 2, "--per-fold")
    table = tallyrec.backtest(plays_file, "hpf", horizon=4, folds=2, per_fold=True)
    assert list(outcome.rows[0]) == table.columns
    assert list(map(float, outcome.column("ndcg"))) == pytest.approx(table["ndcg"])
    assert set(outcome.column("model")) == {
        "hpf",
        "popularity",
        "trend",
        "habit",
        "als",
        "co-occurrence",
        "sequential rules",
    }
    assert "On new items, hpf " in outcome.err
    assert run("backtest", plays_file, "--horizon", 30).refused("shorter --horizon")
    assert run("backtest", plays_file, "--time", "none").refused("--time")


def test_evaluate_by_time_adds_trend_and_habit(run, plays_file):
    flags = ["--repeats", "--model", "fasthnbf", "--factors", 2, "--json"]
    found = json.loads(run("evaluate", plays_file, *WINDOW, *flags).out)
    train, test = tallyrec.split(plays_file, by="time", at="2024-01-22", horizon=4, repeats=True)
    model = tallyrec.FastHNBF(n_factors=2).fit(train)
    assert tallyrec.evaluate(model, test, repeats=True).items() <= found.items()
    assert list(found)[-3:] == ["popularity", "trend", "habit"]


def test_evaluate_scores_a_file_of_lists(run, plays_file):
    train, test = tallyrec.split(plays_file, by="time", at="2024-01-22", horizon=4)
    model = tallyrec.FastHNBF(n_factors=2).fit(train)
    model.recommend().to_pandas().to_csv("lists.csv")
    rows = run("evaluate", plays_file, *WINDOW, "--lists", "lists.csv").rows
    assert list(rows[0]) == ["metric", "lists", "popularity", "trend", "habit"]
    expected = tallyrec.evaluate(model, test)
    assert [float(row["lists"]) for row in rows] == [expected[row["metric"]] for row in rows]
    assert run("evaluate", plays_file, "--lists", "lists.csv", "--factors", 2).refused("place of a model")
    assert run("evaluate", plays_file, "--lists", "lists.csv", "-o", "lists.csv").refused("is an input")
    Path("bare.csv").write_text("u1,i1,1\nu1,i3,2\n")
    assert run("evaluate", plays_file, "--lists", "bare.csv").refused("user,item,rank")


@pytest.mark.parametrize("command", ["evaluate", "compare"])
@pytest.mark.parametrize("flags", [["--at", "2024-01-22"], ["--horizon", 4], ["--repeats"]])
def test_the_flags_of_time_are_not_ignored(run, plays_file, command, flags):
    assert run(command, plays_file, "--by", "random", *flags).refused(flags[0], "--by time")


def test_a_test_file_is_not_cut(run, plays_file):
    assert run("evaluate", plays_file, plays_file, "--horizon", 4).refused("--horizon", "nothing is split")


def test_compare_takes_a_window_and_a_half_life(run, plays_file):
    outcome = run("compare", plays_file, "--models", "hpf", *WINDOW, "--half-life", 3)
    table = tallyrec.compare(plays_file, "hpf", by="time", at="2024-01-22", horizon=4, half_life=3)
    assert list(map(float, outcome.column("value"))) == pytest.approx(table["value"])
    assert set(outcome.column("model")) == {"hpf", "popularity", "trend", "habit", "als"}
