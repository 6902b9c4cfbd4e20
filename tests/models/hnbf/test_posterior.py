import numpy as np
import pytest
from scipy.sparse import csr_array
from support.models import make
from support.samples import tastes

import tallyrec
from tallyrec.errors import SettingsError


@pytest.fixture(scope="module", params=["fasthnbf", "hnbf", "nbf", "hpf"])
def model(request):
    return make(request.param).fit(csr_array(tastes()))


def test_the_posteriors_means_are_the_factors(model):
    sides = [(model.user_posterior, model.user_factors), (model.item_posterior, model.item_factors)]
    for (shape, rate), factors in sides:
        np.testing.assert_array_equal(shape / rate, factors)
        assert not (shape.flags.writeable or rate.flags.writeable)


def test_only_exact_coordinate_ascent_has_an_elbo(model):
    assert ("elbo" in model.history) == isinstance(model, tallyrec.HPF | tallyrec.NBF)


def test_no_pairs_give_no_intervals(model):
    assert len(model.predict_interval([], [])) == 0


@pytest.mark.parametrize("level", [0, 1, 95, float("nan"), True, "0.9"])
def test_a_level_must_be_a_share(model, level):
    with pytest.raises(SettingsError, match="interval must be a number"):
        model.predict_interval(0, 0, interval=level)


def test_other_families_name_those_with_intervals():
    with pytest.raises(SettingsError, match="FastHNBF, HNBF, NBF and HPF do"):
        make("ensemble").fit(csr_array(tastes())).predict_interval(0, 0)
