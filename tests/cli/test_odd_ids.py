"""Ids that look like numbers or hold half of a character, and model files given for logs."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tallyrec
from tallyrec.data.vocabulary import Vocabulary, pack_text
from tallyrec.storage.arrays import State, prefixed, unprefixed
from tallyrec.storage.migrations.format_3.data import migrated


@pytest.fixture(scope="module")
def shop():
    rows = [(user, 10 + (user + 3 * step) % 20) for user in range(30) for step in range(5)]
    return tallyrec.FastHNBF(n_factors=3).fit(pd.DataFrame(rows, columns=["user", "item"]))


@pytest.mark.parametrize("user", ["--5", "-x", "-0", "+5", "5-", "²", "\u0665", "1_0", "9" * 30])
def test_an_id_that_only_resembles_an_integer_is_text(user, shop):
    assert set(shop.recommend([user], cold_start=True)["user"].tolist()) == {user}
    assert user in shop.updated(pd.DataFrame({"user": [user], "item": [12]})).user_ids.tolist()


@pytest.mark.parametrize(("in_log", "in_catalogue"), [("0007", "7"), ("7", "0007"), ("7", "7.0")])
def test_a_catalogue_describes_the_twins_of_its_ids(in_log, in_catalogue):
    log = pd.DataFrame({"user": ["ana", "bo", "bo"], "item": ["0001", "0001", in_log]})
    items = pd.DataFrame({"item": ["1", in_catalogue], "kind": ["pot", "tea"]})
    model = tallyrec.EnsemblePF().fit(log, item_features=items)
    assert model.item_ids.tolist() == ["0001", in_log]
    assert model.recommend("ana", where={"kind": "tea"})["item"].tolist() == [in_log]


def test_every_command_finds_an_id_that_is_spelled_as_a_float(shop, run):
    shop.save("m.tally")
    Path("new.csv").write_text("user,item\n0.0,12.0\n")
    Path("allow.txt").write_text("12.0\n")
    assert "Added 0 users, 0 items and 1 pair" in run("update", "m.tally", "new.csv", "-o", "n.tally").err
    assert run("recommend", "m.tally", "0", "--allow", "allow.txt").column("item") == ["12"]
    assert len(run("recommend", "m.tally", "--history", "new.csv", "-n", 20).column("item")) == 19


def test_a_test_set_may_spell_its_ids_as_floats(shop):
    as_floats, plain = (pd.DataFrame({"user": [f"0{end}"], "item": [f"12{end}"]}) for end in (".0", ""))
    assert str(tallyrec.evaluate(shop, as_floats)) == str(tallyrec.evaluate(shop, plain))


def test_half_a_character_is_written_with_a_backslash(run):
    Path("a.jsonl").write_text('{"user": "ana", "item": "x\\ud83d"}\n{"user": "bo", "item": "y"}\n')
    Path("names.jsonl").write_text('{"item": "x\\ud83d", "name": "cut \\ud83d"}\n')
    assert run("fit", "a.jsonl", "--names", "names.jsonl", "--factors", 2, "-o", "m.tally").code == 0
    for name in ("top.csv", "top.jsonl", "top.parquet"):
        assert run("recommend", "m.tally", "bo", "-o", name).code == 0
    assert pd.read_parquet("top.parquet")["item"].tolist() == [r"x\ud83d"]
    model = tallyrec.load("m.tally")
    assert model.recommend("bo").to_arrow()["name"].to_pylist() == [r"cut \ud83d"]
    assert len(model.recommend("bo", deny="x\ud83d")) == 0
    assert model.recommend("\udcff", cold_start=True).to_pandas()["user"][0] == r"\udcff"


def test_a_saved_half_of_a_character_is_still_found():
    saved = State({}, prefixed("items", pack_text(["x\ud83d", "y"])))
    vocabulary = Vocabulary.from_arrays(unprefixed("items", migrated(saved).arrays))
    assert np.array_equal(vocabulary.indices(["y", "x\ud83d"]), [1, 0])


def test_inspect_describes_a_model_and_other_commands_name_it(shop, run):
    shop.save("m.tally")
    summary = json.loads(run("inspect", "m.tally", "--json").out)
    assert (summary["model"], summary["users"], summary["pairs"]) == ("FastHNBF(n_factors=3)", 30, 150)
    assert "FastHNBF(n_factors=3)" in run("inspect", "m.tally").column("value")
    assert run("fit", "m.tally", "-o", "n.tally").refused("is a tallyrec model")
