"""Rules by column, pages, groups and typed events over HTTP are the library's."""

import json

import numpy as np
import pytest
from support.asking import asking_model, items_of
from support.funnel import fitted_to_past

ITEMS = {"item": np.arange(120), "brand": [f"b{item % 5}" for item in range(120)], "price": np.arange(120)}
CUSTOMERS = {"user": np.arange(300), "region": ["north", "south"] * 150}


@pytest.fixture(scope="module")
def model():
    return fitted_to_past().updated(item_features=ITEMS, user_features=CUSTOMERS)


@pytest.fixture(scope="module")
def ask(model, tmp_path_factory):
    with asking_model(model, tmp_path_factory.mktemp("served")) as ask:
        yield ask


@pytest.mark.parametrize(
    "rules",
    [
        {"where": {"brand": {"not": ["b1", "b2"]}, "price": {"not": {"min": 100}, "all": [{"min": 20}]}}},
        {"boost": {"brand": {"b1": 50}, "7": 1e9}},
        {"at_least": {"brand": {"b4": 3}, "price": {"110..": 2}}, "offset": 10},
    ],
)
def test_rules(ask, model, rules):
    expected = model.recommend(1, **rules)["item"].tolist()
    query = {name: json.dumps(value) for name, value in rules.items()}
    assert items_of(ask("/recommend", {"user": 1, **rules}).json()) == expected
    assert items_of(ask("/recommend", params={"user": 1, **query}).json()) == expected
    assert items_of(ask("/recommend/batch", {"users": [2, 1], **rules}).json()["lists"][1]) == expected


def test_same(ask, model):
    expected = model.similar_items(12, same="brand")["item"].tolist()
    assert items_of(ask("/similar?item=12&same=brand").json()) == expected
    assert items_of(ask("/similar", {"item": 12, "same": "brand"}).json()) == expected


def test_a_groups_audience(ask, model):
    answer = ask("/audience", {"group": {"brand": "b1"}, "where": {"region": "north"}}).json()
    expected = model.audience({"brand": "b1"}, where={"region": "north"})
    assert [row["user"] for row in answer["users"]] == expected["user"].tolist()
    assert ask("/audience", {"item": 1, "group": {"brand": "b1"}}).status_code == 422


def test_a_history_has_event_types(ask):
    history = [{"item": 50, "event": "cart"}, {"item": 51, "event": "purchase"}]
    items = items_of(ask("/recommend", {"history": history, "n": 120}).json())
    assert items[0] == 50 and 51 not in items
