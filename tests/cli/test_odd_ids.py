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


@pytest.mark.parametrize("user", ["--5", "-", "-0", "+5", "5-", "²", "\u0665", "1_0", "9" * 30])
def test_an_id_that_only_resembles_an_integer_is_text(user, shop):
    assert set(shop.recommend([user], cold_start=True)["user"].tolist()) == {user}
    assert user in shop.updated(pd.DataFrame({"user": [user], "item": [12]})).user_ids.tolist()


@pytest.mark.parametrize("items", [("12", "12.0"), ("12.00", "12"), ("tea", "1.23457E+11")])
def test_reading_warns_of_ids_that_were_floats(items, run):
    for name, item in zip("ab", items, strict=True):
        Path(f"{name}.csv").write_text(f"user,item\nana,{item}\n")
    assert max(items, key=len) in run("inspect", ".").err


def test_ids_with_fractions_of_their_own_get_no_warning(run):
    Path("a.csv").write_text("user,item\nana,1.0\nana,1.5\nana,2\n")
    assert "1.0" not in run("inspect", "a.csv").err


def test_a_model_warns_of_its_ids_spelled_as_floats(shop, run):
    shop.save("m.tally")
    Path("new.csv").write_text("user,item\n0,12.0\n")
    Path("test.csv").write_text("user,item\n0.0,12\n1.0,12\n")
    Path("deny.txt").write_text("12.0\n")
    for command in (
        "update m.tally new.csv -o n.tally",
        "recommend m.tally 0 --deny deny.txt",
        "recommend m.tally --history new.csv",
    ):
        assert run(*command.split()).err.count("'12.0' and '12'") == 1, command


@pytest.mark.parametrize("times", [{}, {"date": "2024-01-05"}])
@pytest.mark.parametrize("row", [("0", "12.0"), ("0.0", "12")])
def test_an_update_warns_once_of_an_id_spelled_as_a_float(row, times, caplog):
    old = pd.DataFrame({"user": [0, 1, 1], "item": [12, 12, 13], **times})
    model = tallyrec.FastHNBF(n_factors=2, max_epochs=2).fit(old)
    model.updated(pd.DataFrame({"user": [row[0]], "item": [row[1]], **times}))
    assert caplog.text.count("are different ids") == 1


def test_evaluation_warns_of_ids_spelled_as_floats(shop, tmp_path, caplog):
    (tmp_path / "test.csv").write_text("user,item\n0.0,12\n1,12\n")
    tallyrec.evaluate(shop, tmp_path / "test.csv")
    assert "'0.0' and '0'" in caplog.text
    caplog.clear()
    assert Vocabulary.of(["12.0"]).indices([12], warn=True).tolist() == [-1]
    assert "'12' and '12.0'" in caplog.text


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
