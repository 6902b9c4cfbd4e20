"""What is reported of the chains, what is withheld, and how long they run."""

import numpy as np
import pytest
from scipy.signal import lfilter
from support.checkpoints import every_checkpoint

import tallyrec
from tallyrec import PowerLawGraph, PowerLawMF
from tallyrec.errors import SettingsError
from tallyrec.models.powerlaw import diagnostics
from tallyrec.models.powerlaw.trainer import PowerLawTrainer

NOISE = np.random.default_rng(0).standard_normal((4, 250))


@pytest.fixture(scope="module")
def data():
    return tallyrec.simulate_powerlaw(60, 2, alpha=10, sigma=0.5, lam=1, a=1, b=10)


def test_chains_that_have_mixed_get_their_mean_and_interval():
    row = diagnostics.summary(3 + NOISE)
    assert row.mixed
    assert row[:3] == pytest.approx((3, 1.04, 4.96), abs=0.15)
    assert diagnostics.doubts({"sigma": NOISE}) == []


@pytest.mark.parametrize(
    "draws",
    [NOISE + np.linspace(0, 3, 250), lfilter([1], [1, -0.97], NOISE), NOISE[:, :40], NOISE[:1, :1]],
    ids=["drifting", "sticky", "short", "one draw"],
)
def test_chains_that_have_not_settled_get_no_summary(draws):
    row = diagnostics.summary(draws)
    assert not row.mixed
    assert np.isnan(row[:3]).all()
    (doubt,) = diagnostics.doubts({"sigma": draws})
    assert "have not mixed in sigma" in doubt
    assert "max_sweeps=4000" in doubt


def test_a_heavy_tail_is_no_failure_to_mix():
    assert diagnostics.summary(np.exp(4 * NOISE)).mixed


def test_chains_in_different_modes_get_no_mean_and_an_interval_that_spans_them_all():
    draws = NOISE + np.array([[0], [0], [0], [5]])
    row = diagnostics.summary(draws)
    assert not row.mixed
    assert np.isnan(row.mean)
    assert (((row.low <= draws) & (draws <= row.high)).mean(axis=1) >= 0.95).all()
    assert (row.low, row.high) == pytest.approx((-2, 7), abs=0.4)
    (doubt,) = diagnostics.doubts({"sigma": draws})
    assert "disagree on sigma" in doubt


def test_a_fit_runs_on_until_its_chains_have_settled(data, caplog):
    model = PowerLawMF(2, n_chains=2, n_sweeps=10, max_sweeps=10_000).fit(data)
    length = len(model.history)
    assert length in (160, 320, 640)
    assert model.diagnostics["quantity"].tolist() == ["sigma", "new_item_rate"]
    assert model.diagnostics["mixed"].all()
    assert "mixed" not in caplog.text

    as_long = PowerLawMF(2, n_chains=2, n_sweeps=length).fit(data)
    np.testing.assert_array_equal(model.posterior["sigma"], as_long.posterior["sigma"])
    np.testing.assert_array_equal(model.item_factors, as_long.item_factors)


def test_past_the_budget_the_summaries_are_withheld(data, caplog):
    model = PowerLawMF(2, n_chains=2, n_sweeps=3, max_sweeps=23).fit(data)
    assert model.posterior["sigma"].shape == (2, 6)
    assert np.isnan([model.diagnostics[column] for column in ("mean", "low", "high")]).all()
    assert "withheld" in caplog.text
    with pytest.raises(SettingsError, match="at least n_sweeps, 500"):
        PowerLawMF(max_sweeps=100)


@pytest.mark.parametrize(
    ("model", "length"),
    [
        (PowerLawMF(), 2000),
        (PowerLawMF(n_sweeps=200), 200),
        (PowerLawGraph(), 800),
        (PowerLawGraph(n_sweeps=500), 500),
    ],
)
def test_only_the_default_length_comes_with_a_budget(model, length, data, monkeypatch):
    monkeypatch.setattr(PowerLawTrainer, "_have_settled", lambda self: False)
    model.set_params(n_factors=1, n_chains=1, em_passes=1)
    given = tallyrec.simulate_graph(n_factors=1, alpha=10) if isinstance(model, PowerLawGraph) else data
    assert len(model.fit(given).history) == length


def test_a_fit_that_runs_on_resumes_from_any_sweep(data, tmp_path):
    model = PowerLawMF(2, n_chains=2, n_sweeps=3, max_sweeps=12, em_passes=1)
    for checkpoint in every_checkpoint(model, data, tmp_path):
        resumed = PowerLawMF(**model.get_params()).fit(data, checkpoint=checkpoint, resume=True)
        np.testing.assert_array_equal(resumed.posterior["sigma"], model.posterior["sigma"])
        np.testing.assert_array_equal(resumed.item_factors, model.item_factors)


def test_arviz_takes_the_draws_and_finds_the_same_r_hat(data):
    import arviz

    model = PowerLawMF(2, n_chains=3, n_sweeps=40).fit(data)
    draws = model.to_arviz()
    assert list(arviz.summary(draws).index) == list(model.posterior)
    assert float(arviz.rhat(draws)["sigma"]) == pytest.approx(model.diagnostics["r_hat"][0])
