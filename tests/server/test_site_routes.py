"""The routes that fill a site's pages give the library's lists."""

import pytest
from support.asking import asking_model, items_of
from support.orders import kit, kit_orders, quick_auto

CART = kit(7)[:2]


@pytest.fixture(scope="module")
def model():
    return quick_auto().fit(kit_orders())


@pytest.fixture(scope="module")
def ask(model, tmp_path_factory):
    with asking_model(model, tmp_path_factory.mktemp("served")) as ask:
        yield ask


@pytest.mark.parametrize(
    "body",
    [
        {"user": 1},
        {"user": 1, "visit": CART},
        {"visit": CART},
        {"user": "nobody", "visit": CART, "deny": [30]},
    ],
)
def test_next(ask, model, body):
    answer = ask("/next", body).json()
    expected = model.recommend_next(body.get("user"), visit=body.get("visit"), deny=body.get("deny"))
    assert items_of(answer) == expected["item"].tolist() and not answer["cold_start"]
    assert [row["probability"] for row in answer["items"]] == pytest.approx(expected["probability"])


def test_a_bare_next_is_one_strangers_list(ask, model):
    answer = ask("/next?n=3").json()
    assert items_of(answer) == model.recommend_next(visit=[], n=3)["item"].tolist() and answer["cold_start"]


def test_an_unknown_item_of_a_visit_is_named(ask):
    answer = ask("/next", {"visit": [*CART, "gone"], "n": 2}).json()
    assert set(items_of(answer)) == set(kit(7)[2:]) and answer["unknown_items"] == ["gone"]


def test_together_takes_an_item_or_a_cart(ask, model):
    for answer, query in [
        (ask("/together?item=28"), 28),
        (ask("/together?item=28&item=29"), CART),
        (ask("/together", {"item": CART}), CART),
    ]:
        expected = model.together(query)
        assert items_of(answer.json()) == expected["item"].tolist()
        assert [row["baskets"] for row in answer.json()["items"]] == expected["baskets"].tolist()
    assert ask("/together?item=gone").status_code == 404


def test_trending(ask, model):
    expected = model.trending(hours=72, rising=True, deny=[900])
    assert items_of(ask("/trending?hours=72&rising=true&deny=900").json()) == expected["item"].tolist()
    assert ask("/trending?hours=1&days=1").status_code == 422


def test_a_strangers_item_is_explained_by_the_visit(ask, model):
    answer = ask("/explain", {"item": 29, "visit": [900, 28]}).json()
    probability = model.recommend_next(visit=[900, 28], allow=[29])["probability"].item()
    assert answer["score"] == pytest.approx(probability, rel=1e-4)
    assert answer["items"][0]["item"] == 28 and answer["items"][0]["part"] in answer["parts"]
