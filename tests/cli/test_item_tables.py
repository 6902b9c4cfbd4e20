"""A shop's catalogue on the command line."""

from pathlib import Path

import pytest

FIT = ("--model", "hpf", "--factors", "2", "-o", "m.tally")


@pytest.fixture(autouse=True)
def catalogue(run):
    """Fifteen products, whose two variants each are the items of the log."""
    rows = [f"p{n},Product {n},V{n % 3},i{2 * n},{n}.50 USD\np{n},,,i{2 * n + 1},99 USD\n" for n in range(15)]
    Path("items.csv").write_text("Handle,Title,Vendor,Variant SKU,Variant Price\n" + "".join(rows))


def test_a_catalogue_needs_no_option(run, plays_file):
    assert run("fit", plays_file, "--item-features", "items.csv", *FIT).code == 0
    ask = ("recommend", "m.tally", "u0", "--keep-seen", "--where", "Vendor=V1")
    (row,) = run(*ask, "--where", "Variant Price=..2").rows
    assert (row["item"], row["name"]) == ("i2", "Product 1")
    assert run(*ask, "--allow", "items.csv").rows == run(*ask).rows != []


def test_a_catalogue_serves_as_names(run, plays_file):
    assert run("fit", plays_file, "--names", "items.csv", *FIT).code == 0
    rows = run("recommend", "m.tally", "u1").rows
    assert [row["name"] for row in rows] == [f"Product {int(row['item'][1:]) // 2}" for row in rows] != []


@pytest.mark.parametrize("command", ["fit", "update", "inspect", "evaluate", "backtest", "compare"])
def test_every_command_takes_the_column_of_ids(command, run, plays_file, model_file):
    source = model_file if command == "update" else plays_file
    output = ("-o", "m.tally") if command in ("fit", "update") else ()
    outcome = run(command, source, "--item-features", "items.csv", "--id-column", "Handle", *output)
    assert outcome.refused("matches no item: the ids in 'Handle'", "--id-column")
    assert "FeatureTable" not in outcome.err


def test_the_column_of_ids_needs_a_table(run, plays_file):
    assert run("fit", plays_file, "--id-column", "item", *FIT).refused("needs --item-features")
