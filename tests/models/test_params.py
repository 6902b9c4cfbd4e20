"""Settings and arguments as NumPy and scikit-learn hand them over."""

from dataclasses import fields

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils.validation import check_is_fitted
from support.models import GRAPH_MAKERS, MAKERS, make

import tallyrec
from tallyrec import AutoPF, FastHNBF


def as_numpy(value):
    """The narrowest NumPy scalar that holds a value."""
    if isinstance(value, dict):
        return {key: as_numpy(each) for key, each in value.items()}
    return np.min_scalar_type(value).type(value) if type(value) is int else np.asarray(value)[()]


@pytest.mark.parametrize("kind", MAKERS | GRAPH_MAKERS)
def test_every_setting_takes_a_numpy_scalar(kind):
    model = make(kind, seed=255)
    given = {name: as_numpy(value) for name, value in model.get_params().items()}
    for other in (type(model)(**given), make(kind).set_params(**given)):
        assert other.get_params() == model.get_params()
        for field in fields(model):
            assert type(getattr(other, field.name)) is type(getattr(model, field.name))


def test_numpy_seeds_add_up_and_are_saved(data, tmp_path):
    taste = {"model": "fasthnbf", "n_factors": np.uint8(2), "seed": np.int8(127), "max_epochs": np.array(2)}
    AutoPF(seed=np.int64(3), horizon=np.float32(7), taste=taste).fit(data).save(tmp_path / "m.tally")
    loaded = tallyrec.load(tmp_path / "m.tally")
    assert (loaded.seed, loaded.horizon, loaded._new_taste_model().seed) == (3, 7, 130)


@pytest.mark.parametrize("value", [np.timedelta64(2, "W"), np.timedelta64(2, "ns"), np.True_, np.ones(1)])
def test_other_numpy_values_are_no_numbers(value):
    for name in ("horizon", "seed"):
        with pytest.raises(tallyrec.SettingsError, match=name):
            AutoPF(**{name: value})


@pytest.mark.parametrize("taste", [None, "fasthnbf", {"model": "hpf", "seed": 2}, FastHNBF(seed=2)])
def test_nested_settings_reach_a_taste_model_in_any_form(taste):
    model = AutoPF(taste=taste)
    expected = model._new_taste_model().set_params(n_factors=4)
    assert model.set_params(taste__n_factors=4, horizon=7) is model
    assert repr(clone(model)._new_taste_model()) == repr(expected)
    assert (model.get_params()["taste__n_factors"], model.horizon) == (4, 7)
    assert "taste__n_factors" not in model.get_params(deep=False)
    assert repr(AutoPF().set_params(**model.get_params())) == repr(model)


def test_a_nested_setting_goes_to_the_model_that_is_given_with_it_and_spares_the_callers():
    taste = FastHNBF()
    model = AutoPF().set_params(taste__max_epochs=3, taste=taste)
    assert (repr(model.taste), repr(taste)) == ("FastHNBF(max_epochs=3)", "FastHNBF()")


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ({"taste__n_factor": 4}, "Did you mean n_factors"),
        ({"tastes__n_factors": 4}, "Did you mean taste"),
        ({"seed__n_factors": 4}, "seed is not a model"),
        ({"taste__n_factors": 0}, "whole number"),
    ],
)
def test_a_bad_nested_setting_changes_nothing(bad, reason):
    model = AutoPF(taste=FastHNBF())
    with pytest.raises(tallyrec.SettingsError, match=reason):
        model.set_params(horizon=3, taste__seed=5, **bad)
    assert repr(model) == "AutoPF(taste=FastHNBF())"


def test_scikit_learn_searches_a_grid_and_knows_what_is_fitted(data):
    model = AutoPF(taste=FastHNBF(max_epochs=2))
    everyone = np.arange(data.n_users)
    search = GridSearchCV(
        model,
        {"taste__n_factors": np.arange(2, 4)},
        scoring=lambda fitted, _: fitted.get_params()["taste__n_factors"],
        cv=[(everyone, everyone)],
    )
    best = search.fit(data.to_scipy()).best_estimator_
    assert best.taste.n_factors == 3
    check_is_fitted(best)
    with pytest.raises(NotFittedError):
        check_is_fitted(clone(best))
