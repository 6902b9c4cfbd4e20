import numpy as np
import pytest
from scipy.sparse import csr_array, hstack
from support.samples import random_counts

import tallyrec
from tallyrec import PowerLawMF, simulate_powerlaw
from tallyrec.errors import LimitError, SettingsError
from tallyrec.models.powerlaw.draws import Draws


@pytest.fixture(scope="module")
def world():
    return simulate_powerlaw(900, 3, alpha=40, sigma=0.5, lam=1, a=1, b=20).to_scipy()


@pytest.fixture(scope="module")
def fit(world):
    return PowerLawMF(3, n_chains=2, n_sweeps=400).fit(world[:300])


@pytest.mark.parametrize(
    ("sigma", "method"), [(0.2, "gibbs"), (0.8, "gibbs"), (0.5, "thinning"), (-0.5, "gibbs")]
)
def test_sigma_is_recovered(sigma, method):
    data = simulate_powerlaw(300, 3, alpha=100 if sigma > 0 else 500, sigma=sigma, lam=1, a=1, b=30)
    model = PowerLawMF(3, method=method, n_chains=2, n_sweeps=400, closed_catalogue=sigma < 0).fit(data)
    draws = model.posterior["sigma"]
    assert abs(draws.mean() - sigma) < 3 * draws.std() < 0.4


@pytest.mark.parametrize(("a", "lam"), [(0.25, 1.0), (0.6, 0.2)])
def test_a_and_lambda_are_recovered(a, lam):
    data = simulate_powerlaw(150, 3, alpha=80, sigma=0.2, lam=lam, a=a, b=5 * a)
    posterior = PowerLawMF(3, n_chains=1, n_sweeps=800).fit(data).posterior
    for name, truth in {"a": a, "lambda": lam}.items():
        draws = np.log(posterior[name])
        assert abs(draws.mean() - np.log(truth)) < 3 * draws.std() < 1  # under the prior it is 3.8


def test_the_identified_form_of_b_mixes_and_matches_turings_estimate(world, fit):
    table = fit.diagnostics
    assert table["r_hat"][table["quantity"] == "new_item_rate"] < 1.05
    singletons = np.count_nonzero(world[:300].sum(axis=0) == 1)
    assert fit.posterior["new_item_rate"].mean() == pytest.approx(singletons / 300, rel=0.1)


def test_the_identified_form_of_b_ignores_the_free_scale(fit):
    """The data cannot tell (alpha, tau, b, G) from (alpha c^-sigma, c tau, b / c, c G)."""
    rows = fit._scorer.draws.rows.copy()
    scaled = Draws(rows)
    scaled.alpha[:] *= 7.0**-scaled.sigma
    scaled.tau[:] *= 7
    scaled.b[:] /= 7
    scaled.masses[:] *= 7
    np.testing.assert_allclose(scaled.posterior(False)["new_item_rate"], fit.posterior["new_item_rate"])


@pytest.mark.parametrize(("sigma", "tau"), [(0.4, 1), (0, 1), (-0.5, 1), (0.5, 0)])
def test_the_objective_of_em_never_falls(world, sigma, tau):
    objective = PowerLawMF(5, method="em", sigma=sigma, tau=tau).fit(world).history["objective"]
    assert np.diff(objective).min() > -1e-6 * abs(objective[-1])
    assert objective[-1] > objective[2]


@pytest.mark.parametrize("method", ["rare", "full"])
def test_the_forecast_covers_the_truth_when_the_model_is_right(world, fit, method):
    low, high = np.quantile(fit.forecast_new_items(600, method=method), [0.005, 0.995])
    assert low < np.count_nonzero(world[:300].sum(axis=0) == 0) < high < 2 * low
    assert not fit.forecast_new_items(0, method=method).any()


def test_the_full_forecast_is_refused_where_its_backtests_miss():
    """Every item has two or three users, as papers have authors. So few are left to find."""
    rng = np.random.default_rng(0)
    items = np.repeat(np.arange(1500), rng.integers(2, 4, 1500))
    data = csr_array((np.ones(len(items)), (rng.integers(300, size=len(items)), items)))
    model = PowerLawMF(2, n_chains=1, n_sweeps=60).fit(data)
    with pytest.raises(
        tallyrec.DataError, match=r"from the chains .* held the truth in 0\. Use method='rare'"
    ):
        model.forecast_new_items(300, method="full")


def test_replicas_cover_the_observed_degrees(fit):
    table = fit.predictive_degrees(100)
    assert table["observed"][table["side"] == "user"].sum() == 300
    assert np.mean((table["low"] <= table["observed"]) & (table["observed"] <= table["high"])) > 0.8


def test_probabilities_add_up_to_the_pairs(world, fit):
    users, items = np.indices((300, world.shape[1])).reshape(2, -1)
    chances = fit.predict(users, items, probability=True)
    assert np.all((chances >= 0) & (chances <= -np.expm1(-fit.predict(users, items)) + 1e-5))
    on_unobserved_items = np.count_nonzero(world[:300].sum(axis=0) == 1)  # Turing's estimate
    assert chances.sum() + on_unobserved_items == pytest.approx(world[:300].nnz, rel=0.04)


def test_probabilities_of_held_out_cells_fall_short_by_the_share_held_out(world):
    """The fit takes a hidden pair for an absent one, and knows no item whose pairs are all hidden."""
    dense = world[:300].toarray() > 0
    hidden = np.random.default_rng(0).random(dense.shape) < 0.4
    train = dense & ~hidden
    model = PowerLawMF(3, n_chains=1, n_sweeps=200).fit(csr_array(train))
    users, items = np.nonzero(hidden & train.any(axis=0))
    total = model.predict(users, items, probability=True).sum()
    assert total / 0.6 == pytest.approx(dense[users, items].sum(), rel=0.1)


def test_the_posterior_is_chains_by_draws_and_survives_saving(fit, tmp_path):
    assert {name: draws.shape for name, draws in fit.posterior.items()} == dict.fromkeys(
        ("sigma", "alpha", "lambda", "a", "b", "new_item_rate"), (2, 200)
    )
    fit.save(tmp_path / "m.tally")
    np.testing.assert_array_equal(
        tallyrec.load(tmp_path / "m.tally").forecast_new_items(9), fit.forecast_new_items(9)
    )


def test_items_that_nobody_has_change_nothing(world):
    narrow = world[:50]
    wide = hstack([csr_array((50, 500)), world[:50]])
    first, second = (
        PowerLawMF(2, n_sweeps=10, learn_tau=True).fit(data).posterior for data in (narrow, wide)
    )
    assert np.ptp(first["tau"]) > 0
    np.testing.assert_array_equal(first["sigma"], second["sigma"])


def test_warnings_name_what_has_not_mixed_and_a_closed_catalogue(caplog):
    model = PowerLawMF(2, n_chains=1, n_sweeps=60).fit(csr_array(random_counts(80, 200)))
    assert "have not mixed in sigma" in caplog.text
    assert "piles up at zero" in caplog.text
    assert "with closed_catalogue=True." in caplog.text
    assert not model.diagnostics["mixed"].any()


def test_what_cannot_be_done_is_refused_with_the_reason(world):
    with pytest.raises(SettingsError, match="biased upwards"):
        PowerLawMF(2, method="em", em_passes=2).fit(world).forecast_new_items(10)
    for settings in ({"tau": 0, "sigma": 0}, {"method": "thinning", "closed_catalogue": True}, {"sigma": 1}):
        with pytest.raises(SettingsError, match="sigma"):
            PowerLawMF(**settings)
    with pytest.raises(LimitError, match="smaller alpha"):
        simulate_powerlaw(100, alpha=1e12)
    with pytest.raises(SettingsError, match="each of the 5"):
        simulate_powerlaw(100, lam=[1, 2])
