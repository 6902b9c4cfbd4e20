import numpy as np
import pytest
from scipy.sparse import csr_array
from support.models import make
from support.samples import tastes

import tallyrec
from tallyrec.evaluation import estimators
from tallyrec.evaluation.bootstrap import resampled_means

DATA = csr_array(tastes(150, 60, n_groups=6))


def ndcg_rows(table):
    return table.to_pandas().query("metric == 'ndcg@10'").set_index("model")


@pytest.mark.parametrize("by", ["random", "user"])
def test_models_are_scored_as_evaluate_would_beside_the_baselines(by):
    model = make("hpf", n_factors=8)
    rows = ndcg_rows(tallyrec.compare(DATA, [model, "fasthnbf"], by=by, seed=3))
    train, test = tallyrec.split(DATA, seed=3, by=by)
    assert sorted(rows.index) == ["als", "fasthnbf", "hpf", "popularity"]
    assert rows["value"]["hpf"] == pytest.approx(tallyrec.evaluate(model.fit(train), test, seed=3)["ndcg@10"])
    assert ((rows["low"] < rows["value"]) & (rows["value"] < rows["high"])).all()
    assert rows["low"][["als", "hpf"]].min() > rows["high"]["popularity"]


def test_a_search_mends_a_poor_setting_without_the_test_pairs(monkeypatch):
    monkeypatch.setattr(estimators, "find_spec", lambda name: None)
    poor = make("hpf", n_factors=1)
    sizes = []
    fit = tallyrec.HPF.fit
    monkeypatch.setattr(
        tallyrec.HPF, "fit", lambda m, data, **how: sizes.append(data.n_pairs) or fit(m, data, **how)
    )
    searched = ndcg_rows(tallyrec.compare(DATA, {"poor": poor}, search=2))
    assert list(searched.index) == ["poor", "popularity"]
    assert searched["settings"]["poor"].startswith("n_factors=")
    assert sizes[:3] == [pytest.approx(0.64 * DATA.nnz, abs=2)] * 3
    assert sizes[-1] == pytest.approx(0.8 * DATA.nnz, abs=1)


def test_the_warm_up_is_silent_and_needs_no_times(kind, caplog):
    model = make(kind)
    if not kind.startswith(("powerlaw", "bhpf")):
        model.set_params(half_life=30)
    records = []
    if "callback" in model.get_params():
        model.set_params(callback=records.append)
    estimators.warm_up(model)
    assert records == []
    assert caplog.text == ""


def test_the_bootstrap_has_the_standard_error_of_a_mean():
    values = np.random.default_rng(0).normal(size=(1, 400))
    assert resampled_means(values, 0).std() == pytest.approx(0.05, rel=0.15)
