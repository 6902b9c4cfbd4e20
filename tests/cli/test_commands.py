import json
import shutil
from pathlib import Path

import pytest

import tallyrec


def test_inspect_says_how_it_read_and_what_it_found(run, plays_file):
    outcome = run("inspect", plays_file)
    facts = dict(zip(outcome.column("fact"), outcome.column("value"), strict=True))
    assert (facts["users"], facts["items"], facts["pairs"]) == ("40", "30", "400")
    assert len(outcome.err.splitlines()) == 1 and "400 used" in outcome.err


def test_reading_options_reach_the_reader(run):
    Path("odd.txt").write_bytes("quién;qué;cuánto\nana;é;2,5\nbo;é;dos\n".encode("latin-1"))
    options = ["--user", "quién", "--item", "2", "--value", "cuánto", "--encoding", "latin-1"]
    assert run("inspect", "odd.txt", *options).refused("--drop-invalid")
    facts = json.loads(run("inspect", "odd.txt", *options, "--drop-invalid", "--json").out)
    assert (facts["pairs"], facts["total"], facts["dropped"]) == (1, 2.5, 1)


def test_a_file_wins_over_a_data_set_of_its_name(run, plays_file):
    shutil.copy(plays_file, "lastfm-2k")
    assert json.loads(run("inspect", "lastfm-2k", "--json").out)["pairs"] == 400


def test_a_data_sets_name_stands_for_a_file(run, plays_file, monkeypatch):
    monkeypatch.setattr("tallyrec.io.downloads.load_dataset", lambda name: tallyrec.read(plays_file))
    assert json.loads(run("inspect", "lastfm-2k", "--json").out)["pairs"] == 400
    assert run("inspect", "lastfm-2k", "--value", "none").refused("--value")
    assert run("inspect", "lastfm").refused("lastfm-2k")


@pytest.mark.parametrize("name", ["fasthnbf", "hnbf", "nbf", "HPF"])
def test_fit_saves_the_model_that_was_asked_for(run, plays_file, name):
    flags = ["--factors", 3, "--seed", 7, "--threads", 1, "--max-epochs", 4, "--set", "early_stopping=False"]
    outcome = run("fit", plays_file, "-o", "m.tally", "--model", name, *flags)
    assert (outcome.code, outcome.out) == (0, "")
    model = tallyrec.load("m.tally")
    expected = {"n_factors": 3, "seed": 7, "n_threads": 1, "max_epochs": 4, "early_stopping": False}
    assert type(model).__name__.lower() == name.lower()
    assert expected.items() <= model.get_params().items()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--model", "als"], "fasthnbf"),
        (["--set", "colour=red"], "colour"),
        (["--set", "binarize"], "NAME=VALUE"),
        (["--set", "n_factors=3"], "--factors"),
        (["--factors", "0"], "--factors"),
        (["-o", "missing/m.tally"], "no folder"),
        (["-o", "."], "folder"),
        (["-o", "./plays.csv"], "is an input"),
    ],
)
def test_fit_refuses_mistakes_before_reading(run, plays_file, flags, message):
    shutil.copy(plays_file, "plays.csv")
    outcome = run("fit", "plays.csv", "-o", "m.tally", *flags)
    assert outcome.refused(message) and "Read " not in outcome.err
    assert [path.read_bytes() for path in Path().iterdir()] == [plays_file.read_bytes()]


def test_recommend_gives_the_librarys_list(run, model_file):
    outcome = run("recommend", model_file, "u3", "u0", "-n", 4)
    expected = tallyrec.load(model_file).recommend(["u3", "u0"], n=4)
    assert list(outcome.rows[0]) == ["user", "item", "rank", "score", "name"]
    assert outcome.column("item") == expected["item"].tolist()
    assert list(map(float, outcome.column("score"))) == pytest.approx(expected["score"])
    assert [int(item[1:]) % 2 for item in outcome.column("item")] == [1] * 4 + [0] * 4


def test_recommend_for_all_is_the_same_in_blocks(run, model_file, monkeypatch):
    whole = run("recommend", model_file, "--all", "-n", 3)
    monkeypatch.setattr("tallyrec.cli.queries._BLOCK_ROWS", 20)
    assert run("recommend", model_file, "--all", "-n", 3).column("item") == whole.column("item")
    assert len(whole.rows) == 120


def test_allow_and_deny_take_ids_and_names(run, model_file):
    Path("allow.txt").write_text("i1\nBand 2\ni3\nnobody\n")
    Path("deny.txt").write_text("i3\n")
    outcome = run("recommend", model_file, "u0", "--allow", "allow.txt", "--deny", "deny.txt", "--keep-seen")
    assert outcome.column("item") == ["i2", "i1"]
    assert "'nobody'" in outcome.err
    Path("deny.txt").write_text("Band 28\n")
    assert run("recommend", model_file, "u0", "--deny", "deny.txt").refused("'i28', 'i29'")


@pytest.mark.parametrize("text", ["", "\n", "item\n", "item,note\n,\n"])
def test_an_allow_file_without_ids_is_refused(text, run, model_file):
    Path("list.csv").write_text(text)
    assert run("recommend", model_file, "u0", "--allow", "list.csv").refused("list.csv lists no item")
    assert len(run("recommend", model_file, "u0", "--deny", "list.csv").rows) == 10


@pytest.mark.parametrize(
    ("query", "header"),
    [("recommend u0", "user,item"), ("similar i0", "query,item"), ("audience i0", "item,user")],
)
def test_an_allow_file_with_lists_for_nobody_binds_nobody(query, header, run, model_file):
    command, owner = query.split()
    Path("allow.csv").write_text(f"{header}\n")
    assert len(run(command, model_file, owner, "--allow", "allow.csv").rows) == 10


def test_an_unknown_user_is_refused_or_marked(run, model_file):
    assert run("recommend", model_file, "u0", "zed").refused("zed", "--cold-start")
    outcome = run("recommend", model_file, "u0", "zed", "-n", 1, "--cold-start")
    assert outcome.column("cold_start") == ["False", "True"]


def test_recommend_refuses_mistakes(run, model_file, plays_file):
    assert run("recommend", model_file).refused("--all")
    assert run("recommend", model_file, "u0", "--all").refused("only one")
    assert run("recommend", model_file, "u0", "-o", model_file).refused("is an input")
    assert run("recommend", model_file, "u0", "-o", "top.xlsx").refused(".parquet")
    assert run("recommend", plays_file, "u0").refused("plays.csv")
    assert run("recommend", "missing.tally", "u0").refused("missing.tally")


@pytest.mark.parametrize("by", ["random", "time", "user"])
def test_evaluate_gives_the_librarys_figures(run, plays_file, by):
    flags = ["--by", by, "--test", "25%", "--seed", 3, "--factors", 2, "-k", 5, "-k", 2, "--graded", "--json"]
    found = json.loads(run("evaluate", plays_file, "--model", "fasthnbf", *flags).out)
    train, test = tallyrec.split(tallyrec.read(plays_file), test=0.25, seed=3, by=by)
    model = tallyrec.FastHNBF(n_factors=2, seed=3).fit(train)
    assert tallyrec.evaluate(model, test, k=[2, 5], graded=True, seed=3).items() <= found.items()
    assert found["ndcg@5"] > found["popularity"]["ndcg@5"]


def test_a_saved_model_scores_as_a_fresh_fit_does(run, plays_file):
    header, *rows = plays_file.read_text().splitlines(keepends=True)
    Path("test.csv").write_text(header + "".join(rows[::5]))
    Path("train.csv").write_text(header + "".join(row for at, row in enumerate(rows) if at % 5))
    run("fit", "train.csv", "-o", "model", "--factors", 2)
    saved = run("evaluate", "model", "test.csv")
    assert list(saved.rows[0]) == ["metric", "autopf", "popularity"]
    assert saved.rows == run("evaluate", "train.csv", "--test", "test.csv", "--factors", 2).rows
    assert run("evaluate", "model", plays_file).refused("--drop-seen")
    assert run("evaluate", "model", plays_file, "--drop-seen").rows == saved.rows


def test_evaluate_refuses_mistakes(run, plays_file, model_file):
    assert run("evaluate", model_file).refused("--test FILE")
    assert run("evaluate", model_file, plays_file, "--factors", 3).refused("already fitted")
    assert run("evaluate", plays_file, plays_file, "--by", "time").refused("--by")
    assert run("evaluate", plays_file, "--test", "20").refused("between 0 and 1")
    assert run("evaluate", plays_file, "--by", "item").refused("--item-features")
    assert run("evaluate", plays_file, "--by", "week").refused("random, time, user or item")


def test_the_demo_says_it_is_simulated_and_shows_measured_accuracy(run):
    outcome = run("demo")
    assert outcome.code == 0 and "simulated" in outcome.out and "FastHNBF recommends" in outcome.out
    (ndcg,) = (line.split()[1:] for line in outcome.out.splitlines() if "ndcg@10" in line)
    fasthnbf, hpf, popularity = map(float, ndcg)
    assert fasthnbf > max(hpf, popularity)
    assert "On new items, AutoPF beats the best baseline" in outcome.out
    assert "repeats together, AutoPF beats the best baseline, habit" in outcome.out
