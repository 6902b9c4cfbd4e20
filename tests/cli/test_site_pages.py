"""The commands and the routes of a site's pages give the library's answers."""

from pathlib import Path

import pytest
from support.orders import kit_orders, quick_auto

import tallyrec


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.tally"
    quick_auto().fit(kit_orders(800)).save(path)
    return path


def test_the_commands(run, shop):
    model = tallyrec.load(shop)
    Path("cart.txt").write_text("28\n29\n")
    cases = [
        (["next", shop, 3], model.recommend_next(3)),
        (["next", shop, "--all", "-n", 1], model.recommend_next(n=1)),
        (["next", shop, 3, "--visit", "cart.txt"], model.recommend_next(3, visit=[28, 29])),
        (["next", shop, "--visit", "cart.txt"], model.recommend_next(visit=[28, 29])),
        (["together", shop, 28, 3], model.together([28, 3])),
        (["together", shop, "--all", "-n", 2], model.together(n=2)),
        (["trending", shop, "--days", 9, "--rising"], model.trending(9, rising=True)),
        (["explain", shop, 30, "--visit", "cart.txt"], model.explain(None, 30, visit=[28, 29])),
        (["explain", shop, 3, 30, "--visit", "cart.txt"], model.explain(3, 30, visit=[28, 29])),
    ]
    for arguments, expected in cases:
        assert run(*arguments).column("item") == list(map(str, expected["item"]))
    assert run("explain", shop, "--visit", "cart.txt").refused("give an ITEM")
