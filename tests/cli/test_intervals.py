"""Credible intervals on the command line."""

import pytest

import tallyrec


def test_a_list_takes_the_librarys_intervals(run, model_file):
    outcome = run("recommend", model_file, "u0", "u1", "-n", 3, "--interval", 0.8)
    model = tallyrec.load(model_file)
    expected = model.predict_interval(outcome.column("user"), outcome.column("item"), interval=0.8)
    assert len(expected) == 6
    for name in ("score", "low", "high", "expected"):
        assert list(map(float, outcome.column(name))) == pytest.approx(expected[name], rel=1e-5)


def test_intervals_need_a_level_and_known_users(run, model_file):
    assert run("recommend", model_file, "u0", "--interval", 95).refused("interval must be a number")
    assert run("recommend", model_file, "u0", "--interval", 0.9, "--cold-start").refused("known users")
