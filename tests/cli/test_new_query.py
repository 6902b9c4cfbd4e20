"""One declaration gives a query its method, its command and its routes."""

import asyncio
import inspect
from pathlib import Path

import httpx
import pytest
from support.toy_query import Favourites

import tallyrec
from tallyrec.query.methods import QueryMethods, as_method
from tallyrec.server.processes import Service

NO_SUCH_SHELF = "No item has 'attic' in the column 'shelf'."


@pytest.fixture
def model(monkeypatch, tmp_path):
    monkeypatch.setattr(QueryMethods, "favourites", as_method(Favourites), raising=False)
    log = {
        "user": ["ana"] * 4 + ["bo"],
        "item": ["tea", "pot", "cups", "mill", "tea"],
        "count": [9, 1, 4, 6, 2],
    }
    items = {"item": ["tea", "pot", "cups", "mill"], "shelf": ["top", "low", "low", "low"]}
    model = tallyrec.FastHNBF(n_factors=2).fit(tallyrec.Table(log), item_features=items)
    model.save(tmp_path / "m.tally")
    return model


def test_it_is_a_method(model, caplog):
    assert model.favourites("ana", 2)["item"].tolist() == ["tea", "mill"]
    lists = model.favourites("ana", least=2, where={"shelf": ["low", "attic"]}, boost={"cups": 2})
    assert lists["item"].tolist() == ["cups", "mill"]
    assert caplog.messages == [NO_SUCH_SHELF]
    assert list(inspect.signature(model.favourites).parameters)[:3] == ["users", "n", "least"]
    assert "least\n    The smallest count to list." in model.favourites.__doc__
    with pytest.raises(TypeError, match=r"Model\.favourites\(\) got an unexpected keyword argument 'most'"):
        model.favourites(most=2)


def test_it_is_a_command(model, run):
    assert run("favourites", "m.tally", "--all", "-n", 1).column("user") == ["ana", "bo"]
    Path("deny.txt").write_text("item\nmill\n")
    flags = ["--least", 2, "--where", "shelf=low", "--where", "shelf=attic", "--deny", "deny.txt"]
    outcome = run("favourites", "m.tally", "ana", *flags)
    assert outcome.column("item") == ["cups"]
    assert f"Warning: {NO_SUCH_SHELF}" in outcome.err
    assert run("favourites", "m.tally").refused("--all")
    assert "List the items that each user has most of." in run("--help").out
    assert "The smallest count to list." in run("favourites", "--help").out


def test_it_is_a_route(model, tmp_path):
    with Service(tmp_path / "m.tally", None, None, "").app() as app:

        def ask(route, body=None):
            client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")
            return asyncio.run(client.request("POST" if body else "GET", route, json=body))

        assert ask("/favourites?user=bo").json()["items"] == [{"item": "tea", "rank": 1, "score": 2}]
        rules = {"least": 2, "where": {"shelf": ["low", "attic"]}, "deny": ["mill", "gone"]}
        answer = ask("/favourites", {"user": "ana"} | rules).json()
        assert [row["item"] for row in answer["items"]] == ["cups"]
        assert (answer["notices"], answer["unknown_items"]) == ([NO_SUCH_SHELF], ["gone"])
        assert ask("/favourites?user=zed").status_code == 404
        assert ask("/favourites?user=ana&least=many").status_code == 422
        parameters = ask("/openapi.json").json()["paths"]["/favourites"]["get"]["parameters"]
        assert {"user", "least", "where"} <= {parameter["name"] for parameter in parameters}
