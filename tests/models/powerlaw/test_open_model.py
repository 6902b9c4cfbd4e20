"""`PowerLawMF(open_users=True)` as a user meets it. The conformance suite covers what all models share."""

import numpy as np
import pytest
import scipy.sparse as sp

import tallyrec
from tallyrec import PowerLawMF
from tallyrec.errors import SettingsError
from tallyrec.models.powerlaw.forecasts import NewUsers
from tallyrec.storage import archive

QUICK = {"n_factors": 2, "n_chains": 1, "n_sweeps": 10, "em_passes": 10}


@pytest.fixture(scope="module")
def whole():
    shapes = {"lam": 0.5, "a": 0.5}
    return tallyrec.simulate_open_users(
        2, alpha=80, sigma=0.2, user_alpha=60, user_sigma=0.6, **shapes
    ).to_scipy()


@pytest.fixture(scope="module")
def seen(whole):
    """Half of the items, with the users who have any of them."""
    half = whole[:, np.random.default_rng(0).permutation(whole.shape[1])[: whole.shape[1] // 2]]
    return half[np.diff(half.indptr) > 0]


@pytest.fixture(scope="module")
def fit(seen):
    return PowerLawMF(2, open_users=True, n_chains=1, n_sweeps=400).fit(seen)


def test_both_exponents_are_recovered(fit):
    assert fit.posterior["user_sigma"].mean() == pytest.approx(0.6, abs=0.08)
    assert fit.posterior["sigma"].mean() == pytest.approx(0.2, abs=0.15)
    assert fit.diagnostics["quantity"].tolist() == ["sigma", "new_item_rate", "user_sigma"]


@pytest.mark.parametrize("method", ["rare", "full"])
def test_the_forecast_holds_the_users_of_the_hidden_items(whole, seen, fit, method):
    draws = fit.forecast_new_users(whole.shape[1] - seen.shape[1], method=method)
    low, high = np.quantile(draws, [0.025, 0.975])
    actual = whole.shape[0] - seen.shape[0]
    assert low < actual < high
    assert np.median(draws) == pytest.approx(actual, rel=0.3)
    assert not fit.forecast_new_users(0, method=method).any()


def test_chains_that_have_not_mixed_are_named_where_the_forecast_rests_on_them(seen, caplog):
    short = PowerLawMF(open_users=True, **QUICK).fit(seen)
    caplog.clear()
    short.forecast_new_users(5)
    assert not caplog.text
    short.forecast_new_users(5, method="full")
    assert "have not mixed in" in caplog.text
    assert "have not mixed in user_sigma" in NewUsers(short._sampled()).with_notes([5])[1][0]


def test_both_forecasts_of_new_items_agree(seen, fit):
    rare, full = (np.median(fit.forecast_new_items(seen.shape[0], method=each)) for each in ("rare", "full"))
    assert full == pytest.approx(rare, rel=0.3)


def test_replicas_have_as_many_users_with_one_item_as_the_data(fit):
    table = fit.predictive_degrees()
    (row,) = np.flatnonzero((table["side"] == "user") & (table["least_degree"] == 1))
    assert table["low"][row] < table["observed"][row] < table["high"][row] < 3 * table["low"][row]


def test_the_file_is_of_the_present_format_and_gives_the_same_forecast(fit, tmp_path):
    fit.save(tmp_path / "m.tally")
    assert archive.read_archive(tmp_path / "m.tally", "model").header["format"] == archive.FORMAT_VERSION
    found = tallyrec.load(tmp_path / "m.tally").forecast_new_users(50, method="full")
    np.testing.assert_array_equal(found, fit.forecast_new_users(50, method="full"))


def test_users_and_items_without_pairs_change_no_draw(seen):
    padded = sp.block_diag([sp.csr_matrix((2, 3)), seen], "csr")
    plain, wider = (PowerLawMF(open_users=True, **QUICK).fit(each) for each in (seen, padded))
    np.testing.assert_array_equal(wider.posterior["user_sigma"], plain.posterior["user_sigma"])
    assert (wider.recommend([0], 3)["score"] > 0).all()


def test_em_can_be_updated_and_saved(seen, whole, tmp_path):
    model = PowerLawMF(2, open_users=True, method="em", em_passes=20).fit(seen).updated(whole)
    model.save(tmp_path / "m.tally")
    assert tallyrec.load(tmp_path / "m.tally").recommend(n=3) == model.recommend(n=3)
    with pytest.raises(SettingsError, match="EM fit gives no forecast"):
        model.forecast_new_users(5)


def test_fixed_users_give_no_forecast_of_new_ones(seen):
    with pytest.raises(SettingsError, match="open_users=True"):
        PowerLawMF(**QUICK).fit(seen).forecast_new_users(5)


@pytest.mark.parametrize("settings", [{"tau": 2}, {"learn_tau": True}, {"method": "thinning"}])
def test_settings_that_do_not_go_with_open_users_are_refused(settings):
    with pytest.raises(SettingsError, match="open_users"):
        PowerLawMF(open_users=True, **settings)
