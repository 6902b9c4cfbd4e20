"""The API, against a real server process."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pandas as pd
import pytest
from support.models import make
from support.processes import serving, wait_until
from support.samples import labelled, tastes

import tallyrec
from tallyrec.server.guard import Guard
from tallyrec.server.routes import App
from tallyrec.server.watch import Served

ODD = "a/b?c&d=%20 #é\n'\""


@pytest.fixture(scope="module")
def model():
    return make("fasthnbf").fit(labelled(tastes())).updated(pd.DataFrame({"user": ODD, "item": [ODD, "i00"]}))


@pytest.fixture(scope="module")
def client(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("served") / "m.tally")
    with serving(path) as client:
        yield client


def items_of(response):
    assert response.status_code == 200, response.text
    return [row["item"] for row in response.json()["items"]]


def test_routes_answer_as_the_library_does_for_any_id(client, model):
    expected = model.recommend(ODD, 3, deny=["i03", "i06"])["item"].tolist()
    asked = {"user": ODD, "n": 3, "deny": ["i03", "i06"]}
    assert items_of(client.get("/recommend", params=asked)) == expected
    assert items_of(client.post("/recommend", json=asked)) == expected
    assert items_of(client.get("/similar", params={"item": ODD})) == model.similar_items(ODD)["item"].tolist()
    why = client.get("/explain", params={"user": ODD, "item": "i03"})
    assert sorted(items_of(why)) == [ODD, "i00"]
    assert why.json()["score"] == pytest.approx(model.predict(ODD, "i03")[0], rel=1e-3)


def test_audiences_and_only_seen_answer_as_the_library_does(client, model):
    for options in ({}, {"keep_seen": False}, {"only_seen": True, "allow": [ODD, "u00"], "deny": ["u00"]}):
        users = client.get("/audience", params={"item": "i00", "n": 3} | options).json()["users"]
        assert [row["user"] for row in users] == model.audience("i00", 3, **options)["user"].tolist()
        assert list(users[0]) == ["user", "rank", "score"]
    assert client.get("/audience?item=nothing").status_code == 404
    assert sorted(items_of(client.get("/recommend", params={"user": ODD, "only_seen": True}))) == [ODD, "i00"]
    assert items_of(client.post("/recommend", json={"history": [{"item": "i01"}], "only_seen": True})) == [
        "i01"
    ]
    assert list(client.get("/explain?user=u00&item=i03").json()["parts"]) == ["taste", "prior"]


def test_times_probabilities_and_parts_travel_over_http(timed):
    transport = httpx.ASGITransport(Guard(App(SimpleNamespace(served=Served(timed, "", None, 0)), False), ""))

    def ask(route, json=None):
        """No server process can load this family, so the app answers in this one."""
        request = httpx.Request("POST" if json else "GET", f"http://127.0.0.1{route}", json=json)
        return asyncio.run(httpx.AsyncClient(transport=transport).send(request))

    for time in ("2024-01-09T00:00:00Z", 1704758400):
        history = [{"item": "b", "count": 2, "time": time}, "nothing"]
        answer = ask("/recommend", json={"history": history, "only_seen": True}).json()
        assert answer["items"][0]["probability"] == pytest.approx(0.39)
        assert answer["unknown_items"] == ["nothing"]
    why = ask("/explain", json={"history": history, "item": "b"}).json()
    assert why["items"] == [{"item": "b", "contribution": pytest.approx(0.01), "name": "Beans"}]
    assert why["parts"] == pytest.approx({"taste": 0.01, "trend": -0.02, "habit": 0.2, "prior": 0.2})
    assert (why["score"], why["prior"]) == pytest.approx((0.39, 0.2))
    assert ask("/audience?item=a").json()["users"][0]["probability"] == pytest.approx(0.62)
    for record in ({"item": "b", "time": "soon"}, {"item": "b", "count": -1}, {"item": "b", "day": 1}, {}):
        assert ask("/recommend", json={"history": [record]}).status_code == 422


def test_histories_report_unknown_items_and_cold_starts(client, model):
    answer = client.post("/recommend", json={"history": {"i01": 2, "nothing": 1.5}})
    assert items_of(answer) == model.recommend_for({"i01": 2})["item"].tolist()
    assert (answer.json()["unknown_items"], answer.json()["cold_start"]) == (["nothing"], False)
    assert client.post("/recommend", json={"history": []}).json()["cold_start"]
    assert client.get("/recommend?user=stranger&cold_start=true").json()["cold_start"]
    assert items_of(client.post("/explain", json={"history": ["i01"], "item": "i04"})) == ["i01"]


@pytest.mark.parametrize(
    ("status", "route", "body"),
    [
        *[
            (404, route, None)
            for route in ("/recommend?user=x", "/recommend?user=%ff%00", "/similar?item=", "/x")
        ],
        (404, "/explain", b'{"user": "u00", "item": 100000000000000000000000}'),
        (404, "/recommend", rb'{"user": "\ud800"}'),
        *[
            (422, f"/recommend?{query}", None)
            for query in ("", "user=u00&n=0", "user=u00&n=x", "user=u00&m=1")
        ],
        *[(422, "/recommend", body) for body in (b"", b"{", b"\xff", b"{}", b"[" * 9999, b'{"user": true}')],
        *[
            (422, "/recommend", b'{"history": {"i00": %s}}' % n)
            for n in (b"NaN", b"-1", b"1e999", b"9" * 400, b'"x"')
        ],
        (422, "/recommend", b'{"user": "u00", "history": []}'),
        (422, "/recommend", rb'{"user": "u00", "\ud800": 1}'),
        (422, "/explain", b'{"history": [], "item": "i00"}'),
        (413, "/recommend?user=" + "x" * 9000, None),
        (413, "/recommend", b" " * (2**22 + 1)),
        (413, "/recommend", [b" " * 2**20] * 5),
    ],
    ids=lambda value: str(value)[:30],
)
def test_mistakes_get_their_status(client, status, route, body):
    headers = {"content-type": "application/json"}
    answer = client.request("GET" if body is None else "POST", route, content=body, headers=headers)
    assert answer.status_code == status
    assert answer.json()["detail"]


@pytest.mark.parametrize("n", [10, 1000], ids=["on the event loop", "in a thread"])
def test_an_error_names_a_field_and_no_flag(client, n):
    detail = client.get("/recommend", params={"user": "stranger", "n": n}).json()["detail"]
    assert "cold_start=true" in detail and "--" not in detail


def test_openapi_describes_every_route(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert set(paths) == {"/recommend", "/audience", "/similar", "/explain", "/health"} | {
        "/next",
        "/together",
        "/trending",
        "/recommend/batch",
        "/predict",
        "/metrics",
    }
    assert {"user", "n"} <= {parameter["name"] for parameter in paths["/recommend"]["get"]["parameters"]}


def test_a_new_file_is_followed_and_a_damaged_one_is_not(model, tmp_path):
    model.save(path := tmp_path / "m.tally")
    done = threading.Event()
    with serving(path) as client, ThreadPoolExecutor(1) as pool:
        statuses = pool.submit(
            lambda: {client.get("/recommend?user=u00").status_code for _ in iter(done.is_set, True)}
        )
        try:
            path.write_bytes(path.read_bytes()[:-5])
            wait_until(lambda: client.get("/health").json()["stale"])
            make("ensemble").fit(labelled(tastes())).save(path)
            wait_until(lambda: client.get("/health").json()["model"] == "EnsemblePF")
        finally:
            done.set()
        assert statuses.result() == {200}
        assert client.get("/recommend", params={"user": ODD}).status_code == 404


def test_a_token_guards_all_but_health_and_is_required_off_loopback(model, tmp_path, monkeypatch):
    model.save(path := tmp_path / "m.tally")
    with serving(path, "secret") as client:
        for offered, status in ((b"", 401), (b"Bearer wr\xf6ng", 401), (b"Bearer secret", 200)):
            assert client.get("/recommend?user=u00", headers={"authorization": offered}).status_code == status
        assert (client.get("/openapi.json").status_code, client.get("/health").status_code) == (401, 200)
    monkeypatch.delenv("TALLYREC_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("a socket was opened"))
    for host in ("0.0.0.0", "", "::"):
        with pytest.raises(tallyrec.TallyrecError, match="TALLYREC_TOKEN"):
            tallyrec.serve(tmp_path / "absent.tally", host=host)
