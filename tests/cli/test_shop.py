"""A shop's day on the command line: a database, a goal, merchandising, customers and the page."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.funnel import cut, fitted_to_past, funnel

import tallyrec

IDS = np.arange(120)
ITEMS = pd.DataFrame(
    {"item": IDS, "brand": [f"b{item % 5}" for item in IDS], "tags": ["a|b", "a", "b|c"] * 40}
)
CUSTOMERS = pd.DataFrame({"user": np.arange(300), "region": ["north", "south"] * 150})
QUICK = ["--taste", "hpf", "--factors", 2, "--horizon", 7]


@pytest.fixture
def shop(run):
    model = fitted_to_past().updated(item_features=ITEMS, user_features=CUSTOMERS)
    model.save("m.tally")
    with closing(sqlite3.connect("shop.db")) as connection:
        tables = {
            "events": funnel().query("user < 100").assign(price=2.5),
            "items": ITEMS,
            "customers": CUSTOMERS,
        }
        for name, frame in tables.items():
            frame.to_sql(name, connection, index=False)
    return model


def selected(sql):
    with closing(sqlite3.connect("shop.db")) as connection:
        return connection.execute(sql).fetchall()


def test_from_a_database_and_back(run, shop):
    tables = [
        "--item-features",
        "shop.db?table=items",
        "--user-features",
        "sqlite:///shop.db?table=customers",
    ]
    fit = run(
        "fit", "shop.db", "--table", "events", *tables, *QUICK, "--goal", "cart,purchase", "-o", "f.tally"
    )
    assert fit.code == 0 and tallyrec.load("f.tally").fitted_goal == ["cart", "purchase"]
    allow = ["--allow", "shop.db?query=select item from items where brand = 'b1'"]
    assert (
        "Wrote 200 rows"
        in run("recommend", "f.tally", "--all", "-n", 2, *allow, "-o", "shop.db", "--to-table", "lists").err
    )
    assert selected("select count(*), min(item % 5), max(item % 5) from lists") == [(200, 1, 1)]


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["-o", "shop.db"], "with --to-table"),
        (["--to-table", "lists"], "needs a database"),
        (["-o", "lists.csv", "--to-table", "lists"], "is no database"),
        (["-o", "shop.db", "--to-table", "events"], "--replace"),
        (["--replace"], "goes with --to-table"),
    ],
)
def test_a_mistaken_output_is_refused(run, shop, flags, phrase):
    assert run("recommend", "m.tally", 1, *flags).refused(phrase)
    assert selected("select count(*) from sqlite_master") == [(3,)]


def test_a_usage_error_shows_no_password(run):
    outcome = run("inspect", "log.csv", "postgresql://shop:s3cret@127.0.0.1/shop")
    assert outcome.refused("postgresql://shop:***@") and "s3cret" not in outcome.err


@pytest.mark.parametrize(
    ("flags", "rules"),
    [
        (["--where", "brand!=b1", "--where", "brand!=b2"], {"where": {"brand": {"not": ["b1", "b2"]}}}),
        (["--where", "tags&=a", "--where", "tags&=b"], {"where": {"tags": {"all": ["a", "b"]}}}),
        (["--where", "tags=b", "--where", "tags!=c"], {"where": {"tags": {"any": "b", "not": "c"}}}),
        (["--boost", "brand=b1=50", "--boost", "7=1e9"], {"boost": {"brand": {"b1": 50}, 7: 1e9}}),
        (["--at-least", "brand:b4=6", "--offset", 10], {"at_least": {"brand": {"b4": 6}}, "offset": 10}),
    ],
)
def test_flags_are_the_librarys_rules(run, shop, flags, rules):
    expected = shop.recommend(1, **rules)["item"].astype(str).tolist()
    assert run("recommend", "m.tally", 1, *flags).column("item") == expected
    assert expected != run("recommend", "m.tally", 1).column("item")


def test_same_and_groups(run, shop):
    assert {int(item) % 5 for item in run("similar", "m.tally", 12, "--same", "brand").column("item")} == {2}
    found = run("audience", "m.tally", "--group", "brand=b1", "--where", "region=south").column("user")
    assert found == shop.audience({"brand": "b1"}, where={"region": "south"})["user"].astype(str).tolist()


def test_an_update_adds_customers(run, shop):
    Path("more.csv").write_text("user,region\n1,west\n")
    assert run("update", "m.tally", "--user-features", "more.csv", "-o", "m.tally").code == 0
    assert run("audience", "m.tally", 50, "--where", "region=west").column("user") == ["1"]


def test_a_backtest_writes_its_page(run, shop):
    cut(funnel())[1].to_csv("today.csv", index=False, columns=["user", "item"])
    flags = ["--models", "hpf", "--horizon", 7, "--lists", "today.csv", "--price", "price"]
    outcome = run("backtest", "shop.db", "--table", "events", *flags, "-o", "page.html")
    assert outcome.code == 0, outcome.err
    page = Path("page.html").read_text("utf-8")
    assert "hpf loses to today" in page and "Revenue in hits" in page


@pytest.mark.parametrize("log", [["shop.db?table=events"], ["sqlite:///shop.db", "--table", "events"]])
def test_a_model_never_replaces_a_database(run, shop, log):
    before = Path("shop.db").read_bytes()
    assert run("fit", *log, *QUICK, "-o", "shop.db").refused("is a database")
    assert Path("shop.db").read_bytes() == before


def test_a_password_among_keywords_is_not_shown(run):
    outcome = run("fit", "host=127.0.0.1 dbname=x password=S3cr3t", "--table", "raw", "-o", "m.tally")
    assert outcome.refused("password=***") and "S3cr3t" not in outcome.err


def test_a_group_is_described_in_words(run, shop):
    outcome = run("audience", "m.tally", "--group", "brand=b1", "--group", "brand=b2", "--group", "tags!=c")
    assert set(outcome.column("item")) == {"brand=b1 or b2 and tags=not c"}
