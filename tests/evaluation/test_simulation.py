import numpy as np

import tallyrec
from tallyrec.evaluation import estimators
from tallyrec.evaluation.simulation import timed_listening_log


def test_the_timed_log_is_seeded():
    first, again, other = (timed_listening_log(40, 30, 4, seed).events.times for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_the_timed_log_has_trends_and_repeats(monkeypatch):
    monkeypatch.setattr(estimators, "find_spec", lambda name: None)
    table = tallyrec.backtest(timed_listening_log(400, 300, 16), [], horizon=14, folds=2).to_pandas()
    rows = table.set_index(["target", "model"])
    assert rows.low["new", "trend"] > rows.high["new", "popularity"]
    assert rows.low["all", "habit"] > rows.high["all", "trend"]
