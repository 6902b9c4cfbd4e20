"""``serve --live``: its routes, who may use them, its refits and its console."""

import json
import re
import signal
from contextlib import contextmanager

import pytest
from support.asking import asking, items_of
from support.browser import dom_of, needs_browser
from support.orders import kit, kit_model, kit_orders
from support.processes import posix_only, serving, wait_until

import tallyrec
from tallyrec.cli import main
from tallyrec.query.fitted import fitted
from tallyrec.server.console import PAGES
from tallyrec.server.live_options import LiveOptions
from tallyrec.server.processes import Service

EVENT = {"user": "ana", "item": 8}
MARKUP = "<img src=x onerror=\"document.title='broken'\"> {{ 7 * 7 }}"


@pytest.fixture
def path(tmp_path):
    kit_model().save(tmp_path / "m.tally")
    return tmp_path / "m.tally"


@contextmanager
def app_of(path, token="", **options):
    with Service(path, None, None, token, live=LiveOptions(f"{path}.live.db", **options)).app() as app:
        yield asking(app)


def test_an_event_shows_in_the_next_list_and_the_monitor(path, capsys):
    with app_of(path) as ask:
        batch = {"events": [EVENT | {"id": 1}, EVENT | {"id": 1}, {"user": None, "item": 8}]}
        assert ask("/events", batch).json() == {"added": 1, "duplicates": 1, "ignored": 1}
        answer = ask("/next?user=ana&n=3").json()
        assert set(items_of(answer)) == set(kit(2)[1:])
        ask("/events", {"user": "ana", "item": 9, "list_id": answer["list_id"]})
        wait_until(lambda: ask("/monitor").json()["days"])
        (day,) = ask("/monitor").json()["days"]
        assert (day["kind"], day["hits"], day["clicked"]) == ("next", 1, 1)
        assert ask("/recommend/batch", {"users": [1]}).json()["lists"][0]["list_id"]
        assert "/events" in ask("/openapi.json").json()["paths"]
    with pytest.raises(SystemExit):
        main(["monitor", str(path), "--json"])
    assert day in json.loads(capsys.readouterr().out)["days"]


def test_items_change_and_users_go(path):
    with app_of(path) as ask:
        assert ask("/items", [{"item": 8, "stock": 0}, {"item": 9, "stock": 2}]).json() == {"changed": 2}
        assert items_of(ask("/trending", {"where": {"stock": {"min": 1}}}).json()) == [9]
        assert ask("/users/remove", {"users": [5]}).json() == {"removed": 1}
        assert ask("/recommend?user=5").status_code == 404


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("/events", [EVENT, {"user": "bo"}], "Event 2"),
        ("/events", "m.tally", "no record"),
        ("/events", {"user": ["a"], "item": ["b"]}, "text or a number"),
        ("/events", [EVENT] * 10_001, "limit"),
        ("/items", [{"stock": 1}], "Item 1"),
        ("/users/remove", {"users": []}, "at least one"),
        ("/users/remove", {"who": 5}, "ids of users"),
    ],
)
def test_a_bad_write_changes_nothing(path, route, body, cause):
    with app_of(path) as ask:
        answer = ask(route, body)
        assert (answer.status_code, ask("/monitor").json()["n_events"]) == (422, 0)
        assert cause in answer.text


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "shop.example:8000"},
        {"Origin": "https://shop.example"},
        {"Origin": "http://127.0.0.1:9"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_without_a_token_another_site_can_neither_read_nor_write(path, headers):
    with app_of(path) as ask:
        for route, body in (
            ("/", None),
            ("/recommend?user=1", None),
            ("/events", EVENT),
            ("/users/remove", [1]),
        ):
            assert ask(route, body, headers=headers).status_code == 403
        assert (
            ask("/events", json.dumps(EVENT).encode(), headers={"Content-Type": "text/plain"}).status_code
            == 415
        )
        assert (
            ask(
                "/events", EVENT, headers={"Host": "localhost:80", "Origin": "http://localhost:80"}
            ).status_code
            == 200
        )


def test_the_key_only_sends_events_and_a_password_only_opens_pages(path):
    with app_of(path, "secret", event_key="public") as ask:
        key = {"Authorization": "Bearer public", "Origin": "https://shop.example"}
        assert ask("/events", method="OPTIONS").status_code == 204
        for answer in (
            ask("/events", EVENT, headers=key),
            ask("/events?key=public", json.dumps(EVENT).encode()),
        ):
            assert (answer.json()["added"], answer.headers["Access-Control-Allow-Origin"]) == (1, "*")
        assert ask("/events", [EVENT] * 101, headers=key).status_code == 422
        assert ask("/events?key=wrong", EVENT).status_code == 401
        for route, body in (
            ("/", None),
            ("/monitor", None),
            ("/next", {"user": 1}),
            ("/items", []),
            ("/users/remove", [1]),
        ):
            assert ask(f"{route}?key=public", body, headers=key).status_code == 401
        assert ask("/", auth=("", "secret")).status_code == 200
        assert (
            ask("/console/customer", auth=("secret", "wrong")).headers["WWW-Authenticate"].startswith("Basic")
        )
        assert ask("/users/remove", [1], auth=("", "secret")).status_code == 401


@pytest.mark.parametrize("has_model", [True, False])
def test_every_page_works_empty_and_full_and_keeps_text_as_text(path, has_model):
    path = path if has_model else path.with_name("none.tally")
    fields = dict.fromkeys(("user", "item", "q", "add"), MARKUP) | {
        "column": MARKUP,
        "test": "is not",
        "value": MARKUP,
    }
    with app_of(path, against="popular") as ask:
        assert [ask(page or "/").status_code for page in PAGES] == [200] * len(PAGES)
        assert [ask(page or "/", params=fields).status_code for page in PAGES] == [200] * len(PAGES)
        ask(
            "/items",
            [{"item": MARKUP, "name": "Green Tea", MARKUP: 1}, {"item": 8, "name": MARKUP, MARKUP: 2}],
        )
        ask("/events", [{"user": MARKUP, "item": item, "event": MARKUP} for item in (8, MARKUP)])
        ask("/next", {"user": MARKUP})
        for page in PAGES:
            for answer in (ask(page or "/"), ask(page or "/", params=fields)):
                assert answer.status_code == 200
                assert not re.search(r"<img|<script|(src|href|action)=\"?(\w+:)?//", answer.text)
        assert "Green Tea" in ask("/console/search?q=tea+GREEN").text
        assert "Green Tea" in ask("/console/trending").text
        assert "Green Tea" in ask("/console/customer", params={"user": MARKUP}).text


def test_the_cart_obeys_its_rules(path):
    with app_of(path) as ask:
        ask("/items", [{"item": item, "name": f"Thing {item}", "stock": item % 2} for item in kit(2)])
        page = ask("/console/cart?add=thing+8&column=stock&test=at+least&value=1").text
        assert re.findall(r"Thing (\d+)", page) in (["8", "9", "11"], ["8", "11", "9"])


@needs_browser
def test_a_browser_logs_in_and_shows_names_as_text(path, tmp_path):
    with serving(path, "secret", ["--live"]) as client:
        client.post("/items", json={"item": 8, "name": MARKUP}, headers={"Authorization": "Bearer secret"})
        dom = dom_of(f"http://me:secret@127.0.0.1:{client.base_url.port}/console/product?item=9", tmp_path)
    assert "Taken together with" in dom and "&lt;img src=x" in dom
    assert "<title>9 · tallyrec</title>" in dom


@posix_only
def test_workers_grow_a_model_from_a_catalogue_and_keep_the_old_ones(tmp_path):
    path, log = tmp_path / "new.tally", kit_orders(250).dropna().drop(columns="order")
    (tmp_path / "items.csv").write_text("item,name\n8,Tea\n9,Pot\n")
    flags = ["--live", "--item-features", tmp_path / "items.csv", "--refit-every", "1s", "--workers", "2"]
    with serving(path, flags=flags) as client:
        assert set(items_of(client.get("/next?user=ana").json())) == {8, 9}
        client.post("/events", json=json.loads(log.to_json(orient="records", date_format="iso")))
        wait_until(lambda: client.get("/health").json()["model"] == "AutoPF")
        client.post("/users/remove", json=[int(log["user"].iloc[0])])
        wait_until(lambda: log["user"].iloc[0] not in tallyrec.load(path).user_ids)
    assert len(fitted(tallyrec.load(path)).data.events) == (log["user"] != log["user"].iloc[0]).sum()
    assert len(list(tmp_path.glob("new.tally.kept/*.tally"))) == 1


@posix_only
def test_a_full_disk_and_a_kill_lose_no_acknowledged_event(path):
    import resource

    with serving(path, flags=["--live"]) as client:
        assert client.post("/events", json=EVENT).status_code == 200
        if hasattr(resource, "prlimit"):
            resource.prlimit(client.server.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
            assert client.post("/events", json={"user": "ana", "item": 10}).status_code == 503
            assert client.get("/next?user=ana").status_code == 200
            assert client.get("/health").json()["store"] == "away"
            resource.prlimit(client.server.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert client.post("/events", json={"user": "ana", "item": 9}).status_code == 200
        client.server.send_signal(signal.SIGKILL)
    with tallyrec.Live(kit_model(), f"{path}.live.db") as live:
        assert set(live.recommend("ana", only_seen=True)["item"]) == {8, 9}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"store": "s.db"}, "goes with live"),
        ({"live": True, "refit_every": "6"}, "such as 30m"),
        ({"live": True, "against": "absent.tally"}, "another model file"),
        ({"live": True}, "There is no file"),
    ],
)
def test_a_mistaken_option_starts_nothing(tmp_path, options, cause):
    with pytest.raises(tallyrec.TallyrecError, match=cause):
        tallyrec.serve(tmp_path / "absent.tally", port=0, **options)
    assert not list(tmp_path.iterdir())
