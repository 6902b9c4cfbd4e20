"""What real clients send, over real sockets."""

import json
import socket
from http.client import HTTPResponse
from pathlib import Path

import pytest
from support.processes import serving

BODY = b'{"history": [], "n": 3}'
SIZED = b"content-length: %d\r\n\r\n%s" % (len(BODY), BODY)
CHUNKED = b"transfer-encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)
POST = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\n"
JAVA = b"Connection: Upgrade, HTTP2-Settings\r\nHTTP2-Settings: AAEAAEAA\r\nUpgrade: h2c\r\n"
LAST = b"GET /health HTTP/1.1\r\nconnection: close\r\n\r\n"


@pytest.fixture(scope="module")
def client():
    with serving(Path(__file__).parents[1] / "fixtures/format-1/fasthnbf.tally") as client:
        yield client


@pytest.fixture
def connection(client):
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=60) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield connection


def answer_on(connection):
    answer = HTTPResponse(connection)
    answer.begin()
    return answer.status, json.loads(answer.read())


@pytest.mark.parametrize("body", [SIZED, CHUNKED], ids=["sized", "chunked"])
@pytest.mark.parametrize("piece", [1, 1000])
@pytest.mark.parametrize(
    "offer",
    [
        JAVA,
        b"upgrade: websocket\r\nconnection: upgrade\r\n",
        b"Upgrade: TLS/1.2\r\nConnection: close, Upgrade\r\n",
    ],
    ids=["h2c", "websocket", "closing"],
)
def test_an_offer_of_another_protocol_is_declined_and_the_body_read(connection, offer, piece, body):
    request = POST + offer + body
    for first in range(0, len(request), piece):
        connection.sendall(request[first : first + piece])
    status, content = answer_on(connection)
    assert (status, len(content["items"])) == (200, 3)


def test_requests_after_an_offer_are_answered_in_turn(connection):
    connection.sendall((POST + JAVA + SIZED + b"GET /health HTTP/1.1\r\n" + JAVA + b"\r\n") * 2 + LAST)
    answers = connection.makefile("rb").read().split(b"HTTP/1.1 200 OK")[1:]
    assert [b'"items"' in answer for answer in answers] == [True, False, True, False, False]


def test_a_client_that_makes_an_offer_may_wait_before_sending_its_body(connection):
    connection.sendall(POST + JAVA + b"expect: 100-continue\r\n" + SIZED.removesuffix(BODY))
    assert b" 100 " in connection.recv(4096)
    connection.sendall(BODY)
    assert answer_on(connection)[0] == 200


@pytest.mark.parametrize(
    ("sent", "status"),
    [(b"CONNECT /health HTTP/1.1\r\n\r\n", 501), (b"GET /health?a b HTTP/1.1\r\n\r\n", 400)],
)
def test_what_is_no_request_for_this_server_gets_a_reason(connection, sent, status):
    connection.sendall(sent)
    found, content = answer_on(connection)
    assert found == status and content["detail"]


def test_a_wrong_method_is_told_all_those_of_its_route(client):
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        methods = {method.upper() for method in operations} | ({"HEAD"} if "get" in operations else set())
        for method in {"GET", "POST", "PUT", "OPTIONS"} - methods:
            answer = client.request(method, path)
            assert (answer.status_code, set(answer.headers["allow"].split(", "))) == (405, methods)


def test_a_trailing_slash_needs_no_redirect(client):
    assert len(client.post("/recommend/", content=BODY).json()["items"]) == 3


def test_no_field_is_passed_over(client):
    assert "Give user once" in client.get("/recommend?user=a&user=b").json()["detail"]
    assert "deny in its body" in client.post("/recommend?deny=a", content=BODY).json()["detail"]
    assert client.post("/recommend?trace=1", content=BODY).status_code == 200
