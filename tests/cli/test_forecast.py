import json
from pathlib import Path

import numpy as np

import tallyrec
from tallyrec.models.powerlaw.backtests import describe_backtest


def test_a_forecast_has_an_interval_an_exponent_and_a_caution(run, plays_file):
    run("fit", plays_file, "--model", "powerlaw", "--factors", 2, "--set", "n_sweeps=60", "-o", "p.tally")
    assert run("forecast", "p.tally", "--users", 1000, "--method", "full").refused(
        "withheld", "--method rare"
    )
    tallyrec.PowerLawMF(2, n_chains=1, n_sweeps=200).fit(
        tallyrec.simulate_powerlaw(200, 2, sigma=0.1, lam=1, a=1)
    ).save("open.tally")
    outcome = run("forecast", "open.tally", "--users", 10, "--users", 1000, "--method", "full")
    near, far = ({name: float(cell) for name, cell in row.items()} for row in outcome.rows)
    assert far["low"] <= far["new_items"] <= far["high"]
    assert near["new_items"] < far["new_items"]
    assert 1 < far["exponent"] < 1.3
    assert "the forecast from the chains" in " ".join(outcome.err.split())
    assert outcome.err.count("Check the fit with --degrees.") == 1
    default = run("forecast", "p.tally")
    assert default.column("more_users") == ["40"]
    assert default.column("new_items") == ["0"]  # the log has all 30 items that there are
    assert "--set closed_catalogue=true" in default.err
    assert set(run("forecast", "p.tally", "--degrees").column("side")) == {"user", "item"}


def test_other_fits_give_no_forecast(run, plays_file, model_file):
    run("fit", plays_file, "--model", "powerlaw", "--set", "method=em", "-o", "em.tally")
    assert run("forecast", "em.tally").refused("EM", "biased")
    assert run("forecast", model_file).refused("--model powerlaw")


def test_the_notes_give_a_backtest_of_the_models_own_data(run):
    data = tallyrec.simulate_powerlaw(60, 2, alpha=10)
    model = tallyrec.PowerLawMF(2, n_chains=1, n_sweeps=10, em_passes=2).fit(data)
    model.save("p.tally")
    outcome = run("forecast", "p.tally", "--users", 10_000, "--seed", 3)
    notes = " ".join(outcome.err.split())
    assert describe_backtest(model.backtest_forecast(10_000, seed=3)) in notes
    assert "further than a backtest can" in notes
    median = np.median(model.forecast_new_items(10_000, seed=3))
    assert outcome.column("new_items") == [str(round(median))]
    assert run("forecast", "p.tally", "--method", "best").refused("method", "rare", "full")


def test_a_withheld_exponent_is_an_empty_cell_or_null(run):
    data = tallyrec.simulate_powerlaw(60, 2, alpha=10)
    tallyrec.PowerLawMF(2, n_chains=1, n_sweeps=10, em_passes=2).fit(data).save("p.tally")
    outcome = run("forecast", "p.tally")
    assert outcome.column("exponent") == [""]
    assert "--set max_sweeps=4000" in " ".join(outcome.err.split())
    run("forecast", "p.tally", "-o", "f.jsonl")
    assert json.loads(Path("f.jsonl").read_text())["exponent"] is None
