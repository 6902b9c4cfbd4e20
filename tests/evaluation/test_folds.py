"""A fold knows nothing from after its cut, so every contender has the same knowledge."""

import pandas as pd
import pytest
from support.samples import same_table
from support.shop import quick_auto
from support.steady import N_ITEMS, days_of, steady_shop

import tallyrec
from tallyrec.evaluation import estimators
from tallyrec.io.inputs import as_interactions

SHOP = steady_shop()
IS_LAUNCH = (days_of(SHOP) >= 84) & (SHOP.index % 2 == 0)
LAUNCHES = SHOP.assign(item=SHOP["item"].mask(IS_LAUNCH, N_ITEMS + SHOP["user"] % 4))
TABLE = pd.DataFrame({"item": range(N_ITEMS + 4)}).assign(
    group=lambda table: "g" + (table["item"] % 4).astype(str)
)


@pytest.fixture(autouse=True)
def no_als(monkeypatch):
    monkeypatch.setattr(estimators, "find_spec", lambda name: None)


def test_items_launched_in_the_window_help_no_model():
    with_launches, without = (
        tallyrec.backtest(LAUNCHES, {"auto": quick_auto()}, horizon=7, folds=1, item_features=table)
        for table in (TABLE, TABLE[:N_ITEMS])
    )
    assert same_table(with_launches, without)


def test_a_split_by_time_hides_the_features_of_later_items():
    train, _ = tallyrec.split(as_interactions(LAUNCHES).with_item_features(TABLE), by="time", horizon=7)
    assert len(quick_auto().fit(train).item_ids) == N_ITEMS


def test_a_table_of_later_items_alone_changes_nothing():
    with_launches, without = (
        tallyrec.backtest(LAUNCHES, {"auto": quick_auto()}, horizon=7, folds=1, item_features=table)
        for table in (TABLE[N_ITEMS:], None)
    )
    assert same_table(with_launches, without)
