import json
from pathlib import Path

import pytest

import tallyrec

SMALL_ENSEMBLE = ["--model", "ensemble", "--factors", 4, "--set", "n_chains=2", "--set", "n_sweeps=20"]


@pytest.fixture
def flag(run):
    """The flag and its file, which has two items that nobody played."""
    rows = [f"i{item};{'odd' if item % 2 else 'even'};{item},5\n" for item in range(32)]
    Path("items.csv").write_text("item;genre;price\n" + "".join(rows))
    return ["--item-features", "items.csv"]


def price_of(item, path):
    features = tallyrec.load(path)._fitted.data.item_table.features
    return features.columns["price"].cells[features.vocabulary.indices([item])[0]]


def test_fit_keeps_the_table_and_update_changes_it(run, flag, plays_file):
    outcome = run("fit", plays_file, *flag, "--factors", 2, "-o", "m.tally")
    assert "'genre' as categories; 'price' as numbers" in outcome.err
    assert price_of("i31", "m.tally") == 31.5
    before = run("recommend", "m.tally", "u0").rows
    Path("sale.csv").write_text("item;price\ni31;1,250\n")
    assert run("update", "m.tally", "--item-features", "sale.csv", "-o", "m.tally").refused("--decimal")
    assert (
        run("update", "m.tally", "--item-features", "sale.csv", "--decimal", ",", "-o", "m.tally").code == 0
    )
    assert price_of("i31", "m.tally") == 1.25
    assert run("recommend", "m.tally", "u0").rows == before
    summary = json.loads(run("inspect", "m.tally", "--json").out)
    assert summary["item_features"] == {"genre": "category", "price": "number"}


def test_evaluate_by_item(run, flag, plays_file):
    outcome = run("evaluate", plays_file, *flag, "--by", "item", "-k", 2, "--json", *SMALL_ENSEMBLE)
    scores = json.loads(outcome.out)
    assert "6 new items" in outcome.err
    assert min(scores["ndcg@2"], scores["tf-idf"]["ndcg@2"]) > scores["random"]["ndcg@2"]
    assert run("evaluate", plays_file, "--by", "item", *SMALL_ENSEMBLE).refused("--item-features")
    assert run("evaluate", plays_file, "--by", "item", "--model", "hpf", *flag).refused("--model ensemble")


@pytest.mark.parametrize(
    "command", [["inspect"], ["compare", "--model", "hpf"], ["backtest", "--model", "hpf"]]
)
def test_other_commands_take_the_table(run, flag, plays_file, command):
    outcome = run(*command, plays_file, *flag)
    assert outcome.code == 0
    assert "describes 32 items" in outcome.err


def test_a_bad_file_is_refused_and_never_overwritten(run, flag, plays_file):
    assert run("fit", plays_file, "--item-features", "absent.csv", "-o", "m.tally").refused("absent.csv")
    assert run("fit", plays_file, *flag, "-o", "items.csv").refused("is an input")
