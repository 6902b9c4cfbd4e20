"""``update`` with the flags that remove users and items."""

from pathlib import Path

import tallyrec


def test_users_and_items_go_in_one_command_and_stay_gone(run, model_file, plays_file):
    Path("items.csv").write_text("Item\ni2\ni77\n")
    flags = ["--remove-user", "u1", "--remove-item", "i0", "--remove-items", "items.csv"]
    outcome = run("update", model_file, *flags, "-o", "m.tally")
    assert "Removed 1 user." in outcome.err
    assert "Removed 2 items; 1 listed but not in the model: 'i77'." in outcome.err
    assert run("update", "m.tally", plays_file, "-o", "m.tally").code == 0
    model = tallyrec.load("m.tally")
    assert (len(model.user_ids), len(model.item_ids)) == (39, 28)


def test_a_listed_user_whom_the_model_lacks_stays_out_of_a_late_export(run, model_file):
    Path("gone.csv").write_text("user\nzed\n")
    Path("late.csv").write_text("user,item,plays,date\nzed,i1,1,2024-01-12\nyan,i1,1,2024-01-12\n")
    assert "Removed 0 users" in run("update", model_file, "--remove-users", "gone.csv", "-o", "m.tally").err
    assert run("update", "m.tally", "late.csv", "-o", "m.tally").code == 0
    assert {"zed", "yan"} & set(tallyrec.load("m.tally").user_ids) == {"yan"}


def test_a_mistyped_item_is_refused_and_nothing_is_written(run, model_file):
    outcome = run("update", model_file, "--remove-user", "u1", "--remove-item", "i77", "-o", "m.tally")
    assert outcome.refused("no item 'i77'") and not Path("m.tally").exists()
