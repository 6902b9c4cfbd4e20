"""Rules on the command line."""

from pathlib import Path

import pytest

import tallyrec

ITEMS = {f"i{item}": {"brand": "abc"[item % 3], "price": item, "live": item < 20} for item in range(30)}


@pytest.fixture(scope="module")
def shop_file(model_file):
    path = model_file.with_name("ruled.tally")
    tallyrec.load(model_file).updated(item_features=ITEMS).save(path)
    return path


@pytest.mark.parametrize("prices", [["price=4..25"], ["price>=4", "price <= 25"]])
@pytest.mark.parametrize(("command", "owner"), [("recommend", "u0"), ("similar", "i0")])
def test_flags_give_the_lists_of_the_library(run, shop_file, command, owner, prices):
    model = tallyrec.load(shop_file)
    expected = (model.recommend if command == "recommend" else model.similar_items)(
        owner,
        where={"brand": ["a", "b"], "price": {"min": 4, "max": 25}, "live": True},
        at_most={"brand": 2},
        boost={"i7": 1e9},
    )
    flags = [word for each in ["brand=a", "brand=b", "live=yes", *prices] for word in ("--where", each)]
    outcome = run(command, shop_file, owner, *flags, "--at-most", "brand=2", "--boost", "Band 7=1e9")
    assert outcome.column("item") == expected["item"].tolist()
    assert (len(expected), expected["item"][0]) == (4, "i7")


@pytest.mark.parametrize(
    ("command", "owners", "entry"),
    [
        ("recommend", ["u0", "u2"], "item"),
        ("similar", ["i0", "i2"], "item"),
        ("audience", ["i0", "i2"], "user"),
    ],
)
def test_a_result_is_a_filter_for_each_list(run, shop_file, command, owners, entry):
    best = run(command, shop_file, *owners, "-n", 2).column(entry)
    run(command, shop_file, owners[0], "-n", 1, "-o", "shown.csv")
    outcome = run(command, shop_file, *owners, "-n", 1, "--deny", "shown.csv")
    assert outcome.column(entry) == [best[1], best[2]]
    assert "one for each" in outcome.err
    assert run(command, shop_file, *owners, "-n", 2, "--allow", "shown.csv").column(entry) == [
        best[0],
        *best[2:],
    ]


def test_a_file_for_each_user_takes_names_and_reports_the_rest(run, shop_file):
    Path("own.csv").write_text("product,customer\nBand 3,u0\nnothing,u2\n")
    outcome = run("recommend", shop_file, "u0", "u2", "--allow", "own.csv")
    assert outcome.column("item") == ["i3"]
    assert "'nothing'" in outcome.err
    Path("own.csv").write_text("user,item\nu0,i3\n,i5\n")
    assert run("recommend", shop_file, "u0", "--deny", "own.csv").refused("have no user")


def test_an_audience_takes_a_boost(run, shop_file):
    assert run("audience", shop_file, "i0", "-n", 1, "--boost", "u1=1e9").column("user") == ["u1"]


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--where", "brand"], "COL=VALUE"),
        (["--at-least", "brand=2"], "COL=VALUE=N"),
        (["--where", "colour=red"], "--where names the column 'colour'"),
        (["--at-most", "brand=two"], "COL=N"),
        (["--at-most", "brand=0"], "--at-most takes a whole number"),
        (["--boost", "2"], "ITEM=X"),
        (["--boost", "i1=nan"], "positive, finite"),
    ],
)
def test_a_bad_rule_is_refused(run, shop_file, flags, phrase):
    assert run("recommend", shop_file, "u0", *flags).refused(phrase)


def test_rules_do_not_go_with_similar_users(run, shop_file):
    assert run("similar", shop_file, "u0", "--users", "--where", "brand=a").refused(
        "--where does not go with --users"
    )


def test_a_notice_is_given_once_for_all_blocks(run, shop_file, monkeypatch):
    monkeypatch.setattr("tallyrec.cli.queries._BLOCK_ROWS", 50)
    outcome = run("recommend", shop_file, "--all", "--where", "brand=a", "--where", "brand=z")
    assert outcome.err.count("No item has 'z'") == 1
