"""The commands that use a fitted model."""

from pathlib import Path

import pytest

import tallyrec


def written(name, text):
    Path(name).write_text(text, "utf-8")
    return name


@pytest.mark.parametrize(
    "text",
    [
        "item,count\ni0,2\ni2,1\n",
        "i0\ni2\ni0\n",
        "i0\t2\ni2\t1\n",
        "My plays\n\nPlays;Artist\r\n2,0;Band 0\r\n\r\n1;band 2\r\n3;\r\n",
        "user,item,plays\nnew,i0,2\nnew,i2,1\nnew,nothing,1\n",
        '{"item": "i0", "count": 2}\n{"item": "i2", "count": 1}\n',
    ],
)
def test_a_history_file_in_any_form(run, model_file, text):
    expected = tallyrec.load(model_file).recommend_for({"i0": 2, "i2": 1})
    outcome = run("recommend", model_file, "--history", written("h.txt", text))
    assert list(map(float, outcome.column("score"))) == pytest.approx(expected["score"])
    assert ("'nothing'" in outcome.err) == ("nothing" in text)


def test_empty_and_faulty_histories(run, model_file):
    for text in ("", "item,count\n", "item,count\ni0,1\ni0,-1\n"):
        assert set(
            run("recommend", model_file, "--history", written("h.csv", text)).column("cold_start")
        ) == {"True"}
    assert run("recommend", model_file, "--history", written("h.csv", "item,count\ni0,few\n")).refused(
        "line 2"
    )
    assert run("recommend", model_file, "u0", "--history", "h.csv").refused("only one")


def test_candidates(run, model_file):
    written("c.csv", "user,item,score\nu0,i1,-3\nu0,Band 3,9\nu1,i2,0\n")
    assert run("recommend", model_file, "--candidates", "c.csv").column("user") == ["u0", "u0", "u1"]
    assert run("recommend", model_file, "u1", "--candidates", "c.csv").column("item") == ["i2"]


def test_similar_takes_ids_and_names(run, model_file):
    assert run("similar", model_file, "Band 4").rows == run("similar", model_file, "i4").rows
    assert len(run("similar", model_file, "--all", "--users", "-n", "2").column("user")) == 80
    assert run("similar", model_file, "Band 28").refused("Several items", "i29")
    assert run("similar", model_file, "Bnad 4").refused("Did you mean 'Band 4'")


def test_explain(run, model_file):
    parts = run("explain", model_file, "u0", "Band 4").column("contribution")
    assert sum(map(float, parts)) == pytest.approx(tallyrec.load(model_file).predict("u0", "i4")[0], rel=1e-3)
    assert run("explain", model_file, "i4", "--history", written("h.csv", "i0\n")).column("item") == [
        "i0",
        "(prior)",
    ]
    assert run("explain", model_file, "--factors", "-n", "1").column("factor") == ["1", "2"]
    assert run("explain", model_file, "u3", "--discounted", "-n", "2").column("user") == ["u3", "u3"]
    assert run("explain", model_file, "u0").refused("USER and an ITEM")


def test_a_model_without_dispersion_discounts_nothing(run, plays_file):
    run("fit", plays_file, "--model", "hpf", "--factors", 2, "-o", "hpf.tally")
    assert run("explain", "hpf.tally", "--discounted").refused("HPF has no dispersion")


def test_update_adds_and_removes(run, model_file):
    outcome = run("update", model_file, written("new.csv", "user,item\nzed,i0\nzed,fresh\n"), "-o", "m.tally")
    assert "Added 1 user, 1 item and 2 pairs" in outcome.err
    outcome = run(
        "update", "m.tally", "--remove-users", written("gone.txt", "zed\nnobody\n"), "-o", "m.tally"
    )
    assert "Removed 1 user; 1 listed but not in the model" in outcome.err
    assert run("recommend", "m.tally", "zed").refused("no user 'zed'")
    assert run("update", "m.tally", "--remove-user", "zed", "-o", "m.tally").refused("no user 'zed'")
    assert run("update", "m.tally", "new.csv", "-o", "new.csv").refused("is an input")


def test_compare_report_and_export(run, plays_file, model_file):
    assert set(run("compare", plays_file, "--models", "hpf,nbf").column("model")) == {
        "hpf",
        "nbf",
        "als",
        "popularity",
    }
    assert run("compare", plays_file, "--models", "svd").refused("no model 'svd'")
    assert run("report", model_file, "-o", "r.html").code == 0
    assert "Band 4" in Path("r.html").read_text("utf-8")
    assert "100.0%" in run("export", model_file, "-o", "out").err
    assert sorted(path.name for path in Path("out").iterdir()) == ["items.parquet", "users.parquet"]


def test_only_seen(run, model_file):
    expected = tallyrec.load(model_file).recommend("u0", 99, only_seen=True)["item"].tolist()
    assert run("recommend", model_file, "u0", "-n", 99, "--only-seen").column("item") == expected
    history = written("h.csv", "item,time\ni0,never\n")
    assert run("recommend", model_file, "--history", history, "--only-seen").column("item") == ["i0"]


def test_audience(run, model_file, monkeypatch):
    model = tallyrec.load(model_file)
    for flags, options in [
        ([], {}),
        (["--no-keep-seen"], {"keep_seen": False}),
        (["--only-seen"], {"only_seen": True}),
    ]:
        expected = model.audience(["i4", "i1"], 7, **options)["user"].tolist()
        assert run("audience", model_file, "Band 4", "i1", "-n", 7, *flags).column("user") == expected
    filters = ["--allow", written("a.txt", "u1\nu2\nnobody\n"), "--deny", written("d.txt", "u1\n")]
    outcome = run("audience", model_file, "i4", *filters)
    assert outcome.column("user") == ["u2"]
    assert "'nobody'" in outcome.err
    assert run("audience", model_file, "i4", "--allow", written("a.txt", "")).refused("lists no user")
    monkeypatch.setattr("tallyrec.cli.queries._BLOCK_ROWS", 2)
    assert run("audience", model_file, "--all", "-n", 3).column("item") == model.item_ids.repeat(3).tolist()
    assert run("audience", model_file).refused("--all")
    assert run("audience", model_file, "Bend 4").refused("Did you mean")


@pytest.mark.parametrize(
    "text",
    [
        "item,time\nBeans,2024-01-09\n",
        "item,count,time\nBeans,2,2024-01-09\nb,1,2024-01-01\n",
        "user,item,date\nx,beans,2024-01-09\nx,nothing,2024-01-10\n",
    ],
)
def test_a_history_file_gives_its_times_to_a_model_that_keeps_events(run, timed, text):
    timed.save("timed.tally")
    history = written("h.csv", text)
    listed = run("recommend", "timed.tally", "--history", history, "--only-seen")
    assert list(map(float, listed.column("probability"))) == pytest.approx([0.39])
    why = run("explain", "timed.tally", "Beans", "--history", history)
    assert why.column("part") == ["taste", "trend", "habit", "prior"]
    assert "0.39: taste 0.01, trend -0.02, habit 0.2, prior 0.2." in why.err
