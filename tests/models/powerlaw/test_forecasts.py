"""The two forecasts as the model offers them, and what it says about them."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from tallyrec import PowerLawMF, simulate_powerlaw, write_report
from tallyrec.errors import SettingsError
from tallyrec.models.powerlaw import simulator
from tallyrec.models.powerlaw.diagnostics import sigma_warnings
from tallyrec.models.powerlaw.forecasts import NewItems, _describe_item_tail


@pytest.fixture(scope="module")
def fit():
    data = simulate_powerlaw(100, 2, alpha=30, sigma=0.5, lam=1, a=1, b=10)
    return PowerLawMF(2, n_chains=2, n_sweeps=20, em_passes=5).fit(data)


def test_the_default_forecast_is_from_rare_items(fit):
    draws = fit.forecast_new_items(100)
    np.testing.assert_array_equal(draws, fit.forecast_new_items(100, method="rare"))
    assert not np.array_equal(draws, fit.forecast_new_items(100, method="full"))
    assert not np.array_equal(draws, fit.forecast_new_items(100, seed=1))


def test_only_the_full_forecast_warns_of_the_chains(fit, caplog):
    fit.forecast_new_items(100)
    assert not caplog.text
    fit.forecast_new_items(100, method="full")
    assert "have not mixed in" in caplog.text


def test_an_exponent_from_chains_that_have_not_mixed_is_withheld(fit):
    table, notes = NewItems(fit._sampled()).with_notes([100])
    assert np.isnan(table["exponent"]).all()
    assert "have not mixed in sigma" in notes[0]
    assert not any("power law" in note for note in notes)
    fixed = PowerLawMF(2, n_chains=2, n_sweeps=20, em_passes=5, sigma=0.5).fit(simulate_powerlaw(30, 2))
    table, notes = NewItems(fixed._sampled()).with_notes([100])
    assert table["exponent"].tolist() == [1.5]
    assert not any("mixed" in note for note in notes)


def test_a_report_goes_without_replicas_that_are_too_large(fit, monkeypatch, tmp_path):
    monkeypatch.setattr(simulator, "_MAX_CANDIDATES", 1)
    write_report(fit, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "too large to simulate" in page
    assert "Forecast of new items" in page


def test_bad_arguments_are_refused(fit):
    with pytest.raises(SettingsError, match="rare"):
        fit.forecast_new_items(10, method="best")
    with pytest.raises(SettingsError, match="n_users"):
        fit.backtest_forecast(-1)
    with pytest.raises(SettingsError, match="n_splits"):
        fit.backtest_forecast(10, n_splits=0)


@pytest.mark.parametrize(
    ("draws", "min_sigma", "expected"),
    [
        (lambda noise: 0.01 * abs(noise), 0.0, "piles up at zero"),
        (lambda noise: 1 - 0.01 * abs(noise), 0.0, "piles up at 1,"),
        (lambda noise: -3 + 0.1 * abs(noise), -3.0, "piles up at -3,"),
        (lambda noise: 0.01 * noise, -3.0, None),
        (lambda noise: 0.05 + 0.005 * noise, 0.0, None),
        (lambda noise: 0.95 + 0.005 * noise, 0.0, None),
    ],
)
def test_sigma_is_warned_of_only_at_an_end_of_its_range(draws, min_sigma, expected):
    warnings = sigma_warnings(draws(np.random.default_rng(0).standard_normal((2, 200))), min_sigma)
    assert [expected in warning for warning in warnings] == ([True] if expected else [])


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(0.5, 0.6, "1.50 to 1.60"), (-2, -1, "no power law"), (-0.1, 0.1, "leave open"), (0, 1, "leave open")],
)
def test_a_power_law_is_claimed_only_where_the_draws_show_one(low, high, expected):
    assert expected in _describe_item_tail(low, high)


def test_items_with_one_user_each_get_warnings_from_the_fit_and_the_forecast(caplog):
    two_common_items = np.random.default_rng(0).random((100, 2)) < 0.5
    data = csr_array(np.hstack([np.repeat(np.eye(100), 20, axis=1), two_common_items]))
    model = PowerLawMF(2, n_chains=1, n_sweeps=100).fit(data)
    assert "sigma piles up at 1" in caplog.text
    assert np.median(model.forecast_new_items(100)) == pytest.approx(2000, rel=0.05)
    assert "The rare items' sigma sits at 1" in caplog.text


def test_equally_popular_items_get_a_warning_from_the_forecast(caplog):
    data = csr_array(np.random.default_rng(0).random((20, 2000)) < 0.2)
    PowerLawMF(2, n_chains=1, n_sweeps=2, em_passes=2).fit(data).forecast_new_items(20)
    assert "The rare items' sigma sits at the bottom" in caplog.text
