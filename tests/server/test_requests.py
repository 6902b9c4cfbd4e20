"""Rules, batches, visits and limits, through the whole app in this process."""

import asyncio
import hashlib
import json
import logging
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from support.asking import asking, client_of, items_of
from support.models import make
from support.processes import wait_until
from support.samples import labelled, tastes

import tallyrec
from tallyrec.errors import LimitError
from tallyrec.server import limits, queries
from tallyrec.server.encoding import json_pieces
from tallyrec.server.processes import Service

RELEASED = Path(__file__).parents[1] / "fixtures/format-1/fasthnbf.tally"
RULES = {
    "where": {"shelf": ["s0", "s1"], "price": {"max": 50}},
    "at_most": {"brand": 1},
    "boost": {"i04": 900},
}


@pytest.fixture(scope="module")
def model():
    items = pd.DataFrame(
        {"item": f"i{i:02}", "shelf": f"s{i % 3}", "brand": f"b{i % 7}", "price": i + 0.5} for i in range(60)
    )
    return make("fasthnbf").fit(labelled(tastes()), item_features=items)


@pytest.fixture(scope="module")
def path(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("served") / "m.tally")
    return path


@pytest.fixture(scope="module")
def app(path):
    with Service(path, None, None, "").app() as app:
        yield app


@pytest.fixture(scope="module")
def ask(app):
    return asking(app)


def samples(text):
    families = text_string_to_metric_families(text)
    return {(each.name, *each.labels.values()): each.value for f in families for each in f.samples}


def test_rules_give_the_lists_of_the_library(ask, model):
    as_query = {name: json.dumps(rule) for name, rule in RULES.items()}
    for route, subject, call in (
        ("/recommend", {"user": "u00"}, model.recommend),
        ("/similar", {"item": "i00"}, model.similar_items),
    ):
        expected = call(*subject.values(), deny=["i03"], **RULES)["item"].tolist()
        assert expected != call(*subject.values())["item"].tolist()
        assert items_of(ask(route, subject | RULES | {"deny": ["i03"]}).json()) == expected
        assert items_of(ask(route, params=subject | as_query | {"deny": "i03"}).json()) == expected
    expected = model.recommend_for(["i01"], **RULES)["item"].tolist()
    assert items_of(ask("/recommend", {"history": ["i01"]} | RULES).json()) == expected
    users = ask("/audience", {"item": "i00", "boost": {"u01": 1e9}, "deny": ["u00"]}).json()["users"]
    expected = model.audience("i00", boost={"u01": 1e9}, deny=["u00"])["user"].tolist()
    assert [row["user"] for row in users] == expected


@pytest.mark.parametrize(
    "rule", [{"where": {"colour": "red"}}, {"at_most": {"brand": 0}}, {"boost": {"i01": -1}}, {"where": [1]}]
)
def test_a_wrong_rule_is_refused_on_every_route(ask, rule):
    assert ask("/recommend", {"user": "u00"} | rule).status_code == 422
    assert ask("/recommend/batch", {"users": ["u00"]} | rule).status_code == 422
    assert ask("/similar", {"item": "i00"} | rule).status_code == 422


@pytest.mark.parametrize(
    "query",
    ["recommend?user=u00&deny=i03,i06", "similar?item=i00&allow=i03,i06", "audience?item=i00&deny=u00,u03"],
)
def test_ids_joined_by_commas_are_refused(ask, query):
    answer = ask(f"/{query}")
    assert answer.status_code == 422 and "one by one" in answer.json()["detail"]


def test_what_changed_nothing_is_in_the_answer_and_not_in_the_log(ask, caplog):
    with caplog.at_level(logging.INFO):
        assert ask("/recommend?user=u00&deny=i03&deny=i99").json()["unknown_items"] == ["i99"]
        assert ask("/similar?item=i00&allow=i99").json()["unknown_items"] == ["i99"]
        assert ask("/audience?item=i00&deny=nobody").json()["unknown_users"] == ["nobody"]
        batch = ask("/recommend/batch", {"users": ["u00"], "deny": {"u00": ["gone"]}}).json()
        answer = ask("/recommend", {"user": "u00", "where": {"shelf": "attic"}}).json()
    assert batch["unknown_items"] == ["gone"]
    assert answer["items"] == []
    assert "attic" in answer["notices"][0]
    assert not [record for record in caplog.records if record.name.startswith("tallyrec")]


@pytest.mark.parametrize("n_copies", [1, 400], ids=["whole", "streamed"])
def test_a_batch_is_each_users_own_list_in_order(ask, model, monkeypatch, n_copies):
    monkeypatch.setattr(queries, "_ROWS_AT_A_TIME", 500)
    users = ["u07", "stranger", "u01", "u07", "u02"]
    options = {"n": 5, "cold_start": True, "allow": {"u01": []}, "deny": {"u07": ["i04"]}} | RULES
    response = ask("/recommend/batch", {"users": users * n_copies} | options)
    assert ("content-length" in response.headers) == (n_copies == 1)
    lists = response.json()["lists"]
    expected = [(user, model.recommend([user], **options)["item"].tolist()) for user in users]
    assert expected[2] == ("u01", [])
    assert [(each["user"], items_of(each)) for each in lists] == expected * n_copies
    assert [each["cold_start"] for each in lists[:3]] == [False, True, False]
    assert response.json()["cold_starts"] == n_copies
    assert ask("/recommend/batch", {"users": ["u00"] * 9999 + ["stranger"]}).status_code == 404


def test_a_visit_joins_the_users_history(ask, model):
    visit = dict.fromkeys(["i01", "i04", "i07", "i10", "i13"], 30)
    answer = ask("/recommend", {"user": "u00", "visit": visit | {"gone": 1}}).json()
    assert items_of(answer) == model.recommend("u00", visit=visit)["item"].tolist()
    assert items_of(answer) != model.recommend("u00")["item"].tolist()
    assert answer["unknown_items"] == ["gone"]
    assert items_of(ask("/recommend", {"user": "u00", "visit": []}).json()) == items_of(
        ask("/recommend?user=u00").json()
    )
    assert not ask("/recommend", {"user": "new", "visit": visit, "cold_start": True}).json()["cold_start"]
    assert ask("/recommend", {"history": ["i01"], "visit": visit}).status_code == 422


def test_predictions_with_intervals(ask, model):
    pairs = {"users": ["u00"], "items": ["i03", "i04"], "interval": 0.8}
    answer = ask("/predict", pairs).json()
    expected = model.predict_interval(**pairs)
    assert (answer["low"], answer["high"]) == (expected["low"].tolist(), expected["high"].tolist())
    assert ask("/predict", pairs | {"interval": 95}).status_code == 422


def test_predictions_and_probabilities(ask, model, tmp_path):
    pairs = {"users": ["u00"], "items": ["i03", "i04"]}
    assert ask("/predict", pairs).json()["scores"] == model.predict(**pairs).tolist()
    assert ask("/predict", pairs | {"probability": True}).status_code == 422
    assert ask("/predict", pairs | {"users": ["stranger"]}).status_code == 404
    auto = RELEASED.parents[1] / "format-2/auto.tally"
    loaded = tallyrec.load(auto)
    pairs = {"users": loaded.user_ids[:2].tolist(), "items": loaded.item_ids[:2].tolist()}
    with Service(auto, None, None, "").app() as app:
        answer = asking(app)("/predict", pairs).json()
    assert answer["probabilities"] == loaded.predict(**pairs, probability=True).tolist()


def test_each_answer_names_its_model(ask, path):
    health = ask("/health").json()
    assert hashlib.sha256(path.read_bytes()).hexdigest()[:16] == health["fingerprint"]
    assert abs(datetime.fromisoformat(health["fitted_at"]).timestamp() - path.stat().st_mtime) < 600
    for route in (
        "/recommend?user=u00",
        "/similar?item=i00",
        "/audience?item=i00",
        "/explain?user=u00&item=i03",
    ):
        answer = ask(route).json()
        assert (answer["fingerprint"], answer["fitted_at"]) == (health["fingerprint"], health["fitted_at"])
        assert ask(route, method="HEAD").status_code == 200


def test_a_released_file_has_no_fit_time_and_ages_from_its_last_change():
    with Service(RELEASED, None, None, "").app() as app:
        assert asking(app)("/health").json()["fitted_at"] is None
        age = samples(asking(app)("/metrics").text)["tallyrec_model_age_seconds",]
    assert age == pytest.approx(datetime.now(UTC).timestamp() - RELEASED.stat().st_mtime, abs=600)


def test_metrics_and_the_log_count_requests_and_hold_nothing_of_them(path, tmp_path):
    token = {"authorization": "Bearer private"}
    with Service(path, None, tmp_path / "access.log", "private").app() as app:
        ask = asking(app)
        assert ask("/metrics").status_code == 401
        ask("/recommend?user=private&cold_start=true", headers=token)
        ask("/recommend", {"history": ["i01", "private"]}, headers=token)
        ask("/recommend/batch", {"users": ["private", "x", "u00"], "cold_start": True}, headers=token)
        wait_until((tmp_path / "access.log").exists)  # a thread of its own writes it
        (tmp_path / "access.log").rename(tmp_path / "access.log.1")
        ask("/private", method="PRIVATE", headers=token)
        text = ask("/metrics", headers=token).text
    found = samples(text)
    assert found["tallyrec_requests_total", "GET", "/recommend", "200"] == 1
    assert found["tallyrec_requests_total", "other", "other", "404"] == 1
    assert found["tallyrec_request_duration_seconds_count", "/recommend"] == 2
    assert (found["tallyrec_errors_total", "client"], found["tallyrec_errors_total", "server"]) == (2, 0)
    assert found["tallyrec_cold_starts_total",] == 3
    log = (tmp_path / "access.log.1").read_text() + (tmp_path / "access.log").read_text()
    lines = list(map(json.loads, log.splitlines()))
    assert [line["status"] for line in lines] == [401, 200, 200, 200, 404, 200]
    assert "private" not in (log + text).lower()
    assert "i01" not in log


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"deny": [[]] * 1_300_000}, "lists and objects"),
        ({"deny": [0] * 700_000}, "entries"),
        ({"boost": dict.fromkeys(map(str, range(200_001)), 1)}, "keys"),
        ({"deny": json.loads("[" * 9 + "]" * 9)}, "nesting"),
        ({"user": "a" + "\u0301" * 20000 + "\u0316" * 20000}, "bytes in one id"),
        ({"visit": [0] * 50_001}, "at most 50000"),
        (dict.fromkeys(map(str, range(100_000))), "fields"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_request_past_a_limit_is_refused(ask, fields, reason):
    answer = ask("/recommend", json.dumps({"user": "u00"} | fields, separators=(",", ":")).encode())
    assert answer.status_code == 422
    assert reason in answer.text


@pytest.mark.parametrize(
    "fields",
    [{"deny": [None] * 5000}, {"visit": [{}] * 5000}, {"boost": dict.fromkeys(map(str, range(5000)))}],
    ids=["ids", "records", "an object"],
)
def test_checking_stops_at_the_first_faulty_entry(ask, fields):
    assert len(ask("/recommend", {"user": "u00"} | fields).json()["detail"]) < 5


@pytest.mark.parametrize("body", [b"", b"{"])
def test_a_body_that_is_no_json_gets_a_sentence(ask, body):
    assert ask("/explain", body).json()["detail"].startswith("The body is not valid JSON: ")


def test_a_wrong_shape_gets_the_path_to_each_fault(ask):
    fault = {"loc": ["item"], "msg": "Field required", "type": "missing"}
    assert ask("/explain", b"{}").json() == ask("/explain?user=u00").json() == {"detail": [fault]}


def test_the_schema_names_each_operation_and_its_refusals(ask):
    document = ask("/openapi.json").json()
    assert {"Refusal", "Fault", "RankedItem"} <= set(document["components"]["schemas"])
    operation = document["paths"]["/recommend"]["post"]
    assert operation["operationId"] == "post_recommend"
    assert "Refusal" in str(operation["responses"]["422"])


def test_lists_come_with_intervals(ask, model):
    expected = model.recommend("u00", 2, interval=0.8)
    bounds = model.predict_interval("u00", expected["item"], interval=0.8)
    rows = ask("/recommend?user=u00&n=2&interval=0.8").json()["items"]
    for end in ("low", "high"):
        assert [row[end] for row in rows] == expected[end].tolist() == bounds[end].tolist()


def test_a_history_takes_the_flag_that_it_implies(ask):
    asked = {"history": ["i01"]}
    assert ask("/recommend", asked | {"cold_start": True}).json() == ask("/recommend", asked).json()


def test_large_requests_within_the_limits_are_answered(ask):
    assert ask("/recommend", {"user": "u00", "deny": list(range(300_000))}).status_code == 200
    assert ask("/recommend", {"user": '[{"\\' * 200, "cold_start": True}).status_code == 200
    assert ask("/recommend", '{"user": "u00"}'.encode("utf-16")).status_code == 200
    assert ask("/recommend/batch", {"users": ["u00"] * 101, "n": 10_000}).status_code == 422


def test_large_bodies_take_bounded_memory_together(app, monkeypatch):
    monkeypatch.setattr("tallyrec.server.guard.MAX_HELD_BYTES", 50_000)
    large = b'{"user": "u00"' + b" " * 30_000

    async def statuses():
        client = client_of(app)
        found = []

        async def slowly():
            yield large
            found.append(await client.post("/recommend", content=large + b"}"))
            found.append(await client.post("/recommend", json={"user": "u00"}))
            yield b"}"

        found.append(await client.post("/recommend", content=slowly()))
        found.append(await client.post("/recommend", content=large + b"}"))
        return [answer.status_code for answer in found]

    assert asyncio.run(statuses()) == [503, 200, 200, 200]


texts = st.text('[]{}"\\,:aé', max_size=5)
documents = st.recursive(
    texts, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3)
)


def depth_of(value):
    if isinstance(value, str):
        return 0
    return 1 + max(map(depth_of, value.values() if isinstance(value, dict) else value), default=0)


@settings(max_examples=60)
@given(document=documents, n_wrappings=st.integers(4, 9))
def test_nesting_is_measured_whatever_the_strings_hold(document, n_wrappings):
    for _ in range(n_wrappings):
        document = [document]
    if depth_of(document) > limits.MAX_DEPTH:
        with pytest.raises(LimitError, match=f"{depth_of(document)} levels"):
            limits.parsed_json(json.dumps(document).encode())
    else:
        assert limits.parsed_json(json.dumps(document).encode()) == document


@pytest.mark.parametrize("length", [0, 1, 200, 201, 400])
def test_json_in_pieces_is_the_same_json(length):
    rows = [{"items": list(range(length))}] * 2
    pieces = json_pieces({"lists": iter(rows), "none": iter([]), "plain": list(range(length)), "é": None})
    assert json.loads("".join(pieces)) == {"lists": rows, "none": [], "plain": list(range(length)), "é": None}


def test_a_record_without_a_value_is_an_ordinary_event_and_a_low_rating_is_not_liked(tmp_path):
    entries = labelled(tastes()).to_scipy().tocoo()
    log = pd.DataFrame({"user": entries.row, "item": entries.col, "rating": entries.data % 5 + 1})
    model = make("ensemble").fit(log)
    model.save(tmp_path / "rated.tally")
    with Service(tmp_path / "rated.tally", None, None, "").app() as app:
        bare, low = (
            asking(app)("/recommend", {"history": [{"item": 3} | value]}).json()
            for value in ({}, {"rating": 1})
        )
    assert items_of(bare) == model.recommend_for([3])["item"].tolist()
    assert items_of(low) == model.recommend_for({3: 1})["item"].tolist() != items_of(bare)
