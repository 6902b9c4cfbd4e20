"""A stray date does not fade the other events of a model with a half-life."""

import numpy as np
import pandas as pd
import pytest
from support.steady import START, orders, steady_shop

import tallyrec
from tallyrec.query.fitted import fitted

SHOP = steady_shop()
STRAY = orders([999], 455)


def weight_of_the_shop(model):
    data = fitted(model).data
    return data.pairs.take(data.users.indices(np.arange(200))).values.sum()


def quick_hpf():
    return tallyrec.HPF(n_factors=4, half_life=14, max_epochs=3)


@pytest.fixture(scope="module")
def model():
    return quick_hpf().fit(SHOP)


def test_a_fit_and_an_update_weigh_events_as_without_the_stray(model):
    for each in (quick_hpf().fit(pd.concat([SHOP, STRAY])), model.updated(STRAY)):
        assert weight_of_the_shop(each) == pytest.approx(weight_of_the_shop(model), rel=1e-4)


def test_a_stray_in_a_visit_leaves_the_rest_a_quarter_of_its_weight(model):
    def scores(day):
        times = START + pd.to_timedelta([90, day], "D")
        return model.recommend(3, visit=pd.DataFrame({"item": [7, 8], "time": times}))["score"]

    np.testing.assert_allclose(scores(6600), scores(90 + 2 * 14), rtol=1e-4)
