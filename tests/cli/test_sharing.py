"""Commands that share a model file, or a machine's processors."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import typer.main
from support.processes import COMMAND, posix_only
from threadpoolctl import threadpool_info

import tallyrec
from tallyrec import cli
from tallyrec.numerics.thread_limit import allowed_threads
from tallyrec.numerics.threads import Threads


@posix_only
def test_an_update_keeps_changes_made_while_it_reads_or_waits(run, model_file):
    shutil.copy(model_file, "m.tally")
    os.mkfifo("new.csv")
    command = [*COMMAND, "update", "m.tally", "new.csv", "-o", "m.tally"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as slow:
        with Path("new.csv").open("w") as pipe:  # opens once the command has loaded the model
            assert run("update", "m.tally", "--remove-user", "u7", "-o", "m.tally").code == 0
            with tallyrec.locked("m.tally"):
                pipe.write("user,item\nnew,i1\n")
                pipe.close()
                assert any("Waiting for another writer" in line for line in slow.stderr)
                tallyrec.load("m.tally").without_users("u8").save("m.tally")
        assert slow.wait() == 0
    assert {"u7", "u8", "new"} & set(tallyrec.load("m.tally").user_ids) == {"new"}
    assert sorted(path.name for path in Path().iterdir()) == ["m.tally", "new.csv"]


def test_a_replayed_log_is_skipped_unless_allowed(run, model_file, plays_file):
    skipped = run("update", model_file, plays_file, "-o", "m.tally")
    assert skipped.code == 0 and "Skipped 400 events that the model already has" in skipped.err
    assert run("recommend", "m.tally", "u1").out == run("recommend", model_file, "u1").out
    assert run("update", model_file, plays_file, "-o", "m.tally", "--allow-replay").code == 0
    assert run("recommend", "m.tally", "u1").out != run("recommend", model_file, "u1").out


def test_every_command_takes_threads():
    for name, command in typer.main.get_group(cli.make_app()).commands.items():
        assert any("--threads" in parameter.opts for parameter in command.params), name


@pytest.fixture
def pools(monkeypatch):
    """For each pool that is made: its threads, those allowed for other work, and the most of any BLAS."""
    made = []
    start = Threads.__init__

    def recording(self, count):
        blas = [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]
        made.append((count, allowed_threads(), max(blas, default=1)))
        start(self, count)

    monkeypatch.setattr(Threads, "__init__", recording)
    return made


def test_the_flag_overrides_a_saved_setting_for_one_run(run, plays_file, pools):
    quick = ["--factors", 2, "--set", "n_chains=1", "--set", "n_sweeps=10"]
    assert run("fit", plays_file, "--model", "ensemble", *quick, "--threads", 5, "-o", "m.tally").code == 0
    Path("new.csv").write_text("user,item\nnew,i1\n")
    for command in (
        ["audience", "m.tally", "i1"],
        ["export", "m.tally", "-o", "factors"],
        ["update", "m.tally", "new.csv", "-o", "m.tally"],
    ):
        pools.clear()
        assert run(*command, "--threads", 3).code == 0
        assert set(pools) == {(3, 3, 1)}
    assert run("evaluate", "m.tally", "new.csv", "--drop-seen", "--threads", 1025).refused(
        "--threads", "1,024"
    )
    Path("later.csv").write_text("user,item,date\nu1,i1,2024-02-01\nu2,i2,2024-02-01\n")
    assert run("evaluate", "m.tally", "later.csv", "--repeats", "--threads", 1).code == 0
    for n_threads, expected in ((None, 5), (4, 4)):
        model = tallyrec.load("m.tally", n_threads=n_threads)
        pools.clear()
        assert len(model.item_factors) == 30
        assert {pool[:2] for pool in pools} == {(expected, expected)}
    with pytest.raises(tallyrec.SettingsError, match="n_threads"):
        tallyrec.load("m.tally", n_threads=0)


def test_click_is_told_to_leave_patterns_alone_on_windows(monkeypatch):
    given = {}
    monkeypatch.setattr(cli, "make_app", lambda: lambda arguments, **keywords: given.update(keywords))
    cli.main(["inspect", "*.csv"])
    assert given["windows_expand_args"] is False
