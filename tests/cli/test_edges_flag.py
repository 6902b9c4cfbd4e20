"""``--edges`` on the commands that read a log. A model of a graph needs it no more."""

import json

import pytest
from support.graphs import edge_frame

QUICK = ("--model", "hpf", "--factors", 2, "--threads", 1)


@pytest.fixture
def edges(tmp_path):
    edge_frame(timed=True).to_csv(tmp_path / "edges.csv", index=False)
    return "edges.csv"


def test_a_model_of_a_graph_from_fit_to_update(run, edges, tmp_path):
    assert run("fit", edges, "--edges", *QUICK, "-o", "g.tally").code == 0
    assert json.loads(run("inspect", "g.tally", "--json").out)["edges"] == len(edge_frame())
    listed = run("recommend", "g.tally", "n04", "-n", 99, "--keep-seen").column("item")
    assert len(listed) == 39 and "n04" not in listed
    (tmp_path / "more.csv").write_text("from,to\nzed,n04\nn01,n04\n")
    assert run("evaluate", "g.tally", "--test", "more.csv").code == 0
    assert "Added 1 node and 2 edges" in run("update", "g.tally", "more.csv", "-o", "g.tally").err
    assert run("update", "g.tally", "--remove-user", "n04", "-o", "g.tally").code == 0
    assert "n04" not in run("recommend", "g.tally", "n01", "-n", 99, "--keep-seen").column("item")
    assert run("recommend", "g.tally", "zed").refused("no user 'zed'")  # whose one edge went too


@pytest.mark.parametrize(
    "command",
    [
        ("inspect",),
        ("evaluate", *QUICK),
        ("evaluate", *QUICK, "--by", "time"),
        ("compare", "--models", "hpf", "--search", 1, "--threads", 1),
        ("backtest", "--models", "hpf", "--horizon", 8, "--folds", 1, "--threads", 1),
    ],
)
def test_every_command_that_reads_a_log_reads_edges(run, edges, command):
    outcome = run(command[0], edges, "--edges", *command[1:])
    assert outcome.rows and "'source'" in outcome.err


def test_the_graph_model_needs_the_flag_and_lists_other_nodes(run, edges):
    fit = ("fit", edges, "--model", "graph", "--factors", 2, "--set", "n_sweeps=4", "-o", "g.tally")
    assert run(*fit).refused("read it with --edges")
    assert run(*fit, "--user", "source", "--item", "target").refused("--edges")
    assert f"to 40 nodes and {len(edge_frame())} edges" in run(*fit, "--edges").err
    listed = run("recommend", "g.tally", "n04", "-n", 99, "--keep-seen").column("item")
    assert len(listed) == 39 and "n04" not in listed
