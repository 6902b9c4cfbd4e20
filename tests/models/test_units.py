"""An item's unit changes nothing in any model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.shop import quick_auto, shop

import tallyrec
from tallyrec.data.liking import liked_log

FUEL = 7
MODELS = {
    "fasthnbf": lambda: tallyrec.FastHNBF(3),
    "hpf": lambda: tallyrec.HPF(3, half_life=30),
    "ensemble": lambda: tallyrec.EnsemblePF(6, n_chains=3, n_sweeps=20),
    "auto": lambda: quick_auto(taste=tallyrec.FastHNBF(3), half_life=30),
}


def groceries(unit=1, column="quantity"):
    """A shop in which one item's quantities are so many times larger."""
    log = shop(60, 60).sort_values("time", ignore_index=True)
    quantities = np.random.default_rng(0).integers(1, 5, len(log))
    return log.assign(**{column: quantities * np.where(log["item"] == FUEL, unit, 1)})


def answers(model, unit):
    history = {FUEL: 3 * unit, 1: 2}
    tables = [
        model.recommend(keep_seen=True),
        model.recommend("nobody", cold_start=True),
        model.recommend_for(history),
        model.recommend_for([FUEL, 1]),
        model.recommend_for(pd.DataFrame({"item": list(history), "quantity": list(history.values())})),
        model.recommend(0, visit=history),
        model.similar_items([FUEL, 1]),
        model.explain(history, 4),
        model.top_items(3),
    ]
    return [table.to_pandas() for table in tables]


def assert_same_answers(model, other, unit):
    for expected, found in zip(answers(model, 1), answers(other, unit), strict=True):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_an_items_unit_changes_no_answer_of_a_fit_an_update_or_a_file(name, tmp_path):
    plain, scaled = (MODELS[name]().fit(groceries(unit)[:400]) for unit in (1, 1000))
    assert_same_answers(plain, scaled, 1000)
    scaled.updated(groceries(1000)[400:]).save(tmp_path / "model.tally")
    assert_same_answers(plain.updated(groceries()[400:]), tallyrec.load(tmp_path / "model.tally"), 1000)


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3), st.integers(1, 50)), min_size=1, max_size=20),
    st.lists(st.sampled_from([0.001, 0.5, 1, 12, 1000, 3785.41]), min_size=4, max_size=4),
    st.sampled_from(["quantity", "amount", "seconds_watched"]),
)
def test_the_strengths_are_the_same_in_any_units(rows, units, column):
    log = pd.DataFrame(rows, columns=["user", "item", column])
    converted = log.assign(**{column: log[column] * np.array(units)[log["item"]]})
    plain, scaled = (tallyrec.Interactions.from_frame(each, value=column) for each in (log, converted))
    np.testing.assert_allclose(liked_log(scaled).data.pairs.values, liked_log(plain).data.pairs.values, 1e-3)


@pytest.mark.parametrize("half_life", [None, 30])
def test_updates_end_with_the_units_of_one_fit(half_life):
    log = groceries(1000)
    whole = tallyrec.HPF(2, half_life=half_life).fit(log)
    updated = tallyrec.HPF(2, half_life=half_life).fit(log[:300]).updated(log[300:])
    expected, found = (model._fitted.liked.data.pairs.values for model in (whole, updated))
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_a_unit_shows_in_values_without_a_telling_name():
    named, unnamed = (tallyrec.FastHNBF(3).fit(groceries(1000, column)) for column in ("quantity", "value"))
    np.testing.assert_array_equal(unnamed.item_factors, named.item_factors)


@pytest.mark.parametrize(("column", "unit"), [("plays", 1000), ("play_count", 1000), ("value", 5)])
def test_counts_stay_as_they_are(column, unit):
    log = tallyrec.Interactions.from_frame(groceries(unit, column))
    assert liked_log(log).data is log


def test_an_item_that_sold_long_ago_still_fades():
    times = pd.to_datetime(["2024-01-01", "2024-01-21"] * 2)
    log = pd.DataFrame(
        {"user": [1, 1, 2, 2], "item": ["old", "new"] * 2, "quantity": [500, 1] * 2, "time": times}
    )
    strengths = tallyrec.HPF(1, half_life=10).fit(log)._fitted.liked.data.to_scipy().toarray()
    np.testing.assert_allclose(strengths, [[1, 0.25], [1, 0.25]])


def test_a_bulk_order_is_discounted_and_shown_in_its_own_unit():
    bulk = pd.DataFrame({"user": [0], "item": 3, "quantity": 301})
    log = pd.concat([groceries(1000).drop(columns="time").query("user > 0 or item != 3"), bulk])
    found = tallyrec.FastHNBF(3).fit(log).discounted(1)
    assert (found["item"][0], found["count"][0]) == (3, 301)
