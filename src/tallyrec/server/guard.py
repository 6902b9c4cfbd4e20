"""What is checked before a request is parsed: its token or its origin, and its size."""

import asyncio
import base64
import secrets
from contextlib import suppress
from functools import partial
from urllib.parse import parse_qsl

from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tallyrec.server.limits import (
    MAX_BODY_BYTES,
    MAX_HEADER_BYTES,
    MAX_HELD_BYTES,
    MAX_QUERY_BYTES,
    SMALL_BODY_BYTES,
)
from tallyrec.server.origins import foreign_sign

BY_KEY = "tallyrec.by_key"  # in an ASGI scope: whether the request has the event key
BODY = "tallyrec.body"  # the key of a POST's whole body in its ASGI scope
HEADERS_TOO_LARGE = f"The headers are over {MAX_HEADER_BYTES:,} bytes."
_BODY_TOO_LARGE = f"The body is over {MAX_BODY_BYTES:,} bytes."
_BODY_SECONDS = 60
_WRITES = ("/events", "/items", "/users/remove")
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Max-Age": "7200",
}


class Guard:
    """ASGI middleware that refuses a request that lacks the token or is too large.

    With an empty ``token``, every request is authorized unless another site made it. An ``event_key`` lets
    any site send events, and do nothing else.
    """

    def __init__(self, app: ASGIApp, token: str, event_key: str = "") -> None:
        self.app = app
        self.token = token.encode(errors="surrogateescape")
        self._event_key = event_key.encode(errors="surrogateescape")
        self._n_held_bytes = 0  # of the large bodies whose requests are not yet answered

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        respond = self.app
        is_open = bool(self._event_key) and scope["path"].rstrip("/") == "/events"
        if is_open:
            send = partial(_send_to_any_site, send)
            scope[BY_KEY] = self._has_event_key(scope, headers)
        if sum(len(name) + len(value) for name, value in scope["headers"]) > MAX_HEADER_BYTES:
            respond = _refusal(431, HEADERS_TOO_LARGE)
        elif is_open and scope["method"] == "OPTIONS":
            respond = Response(None, 204, _PREFLIGHT)
        elif not scope.get(BY_KEY) and (refusal := self._unauthorized(scope, headers)):
            respond = refusal
        elif len(scope["query_string"]) > MAX_QUERY_BYTES:
            respond = _refusal(413, f"The query is over {MAX_QUERY_BYTES:,} bytes. Use POST.")
        elif int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            respond = _refusal(413, _BODY_TOO_LARGE)
        elif scope["method"] == "POST" and scope["path"] != "/health":
            respond = self._with_whole_body
        await respond(scope, receive, send)

    async def _with_whole_body(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Read the body, then run the app. Reading stops as soon as there is no room for more."""
        body = bytearray()
        respond = None
        deadline = asyncio.get_running_loop().time() + _BODY_SECONDS
        try:
            while respond is None:
                try:
                    async with asyncio.timeout_at(deadline):
                        message = await receive()
                except TimeoutError:
                    respond = _refusal(408, f"The body did not arrive within {_BODY_SECONDS} seconds.")
                    break
                if message["type"] == "http.disconnect":
                    return
                self._n_held_bytes -= _held_bytes(body)
                body += message.get("body", b"")
                self._n_held_bytes += _held_bytes(body)
                if len(body) > MAX_BODY_BYTES:
                    respond = _refusal(413, _BODY_TOO_LARGE)
                elif _held_bytes(body) and self._n_held_bytes > MAX_HELD_BYTES:
                    respond = _refusal(503, "Too many large requests are waiting.", {"Retry-After": "1"})
                elif not message.get("more_body"):
                    respond = self.app
                    scope[BODY] = bytes(body)
            await respond(scope, receive, send)
        finally:
            self._n_held_bytes -= _held_bytes(body)

    def _unauthorized(self, scope: Scope, headers: dict[bytes, bytes]) -> ASGIApp | None:
        """The refusal of a request that may not go on."""
        path = scope["path"].rstrip("/")
        if scope["path"] == "/health":
            return None
        if not self.token:
            if (header := foreign_sign(headers)) is not None:
                detail = (
                    f"The header {header} names another site. To be reached so, the server needs a token."
                )
                return _refusal(403, detail)
            is_json = (
                headers.get(b"content-type", b"").partition(b";")[0].strip().lower() == b"application/json"
            )
            if scope["method"] == "POST" and path in _WRITES and not is_json:
                return _refusal(415, "Send the header Content-Type: application/json.")
            return None
        # A browser sends a password again by itself, also for another site's form. So that opens only pages.
        is_page = path == "" or path.startswith("/console/")
        if secrets.compare_digest(_credential(headers, takes_password=is_page), self.token):
            return None
        if is_page:
            return _refusal(
                401,
                "Give any name, and the token as the password.",
                {"WWW-Authenticate": 'Basic realm="tallyrec", charset="UTF-8"'},
            )
        return _refusal(
            401, "Send the token in the header Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"}
        )

    def _has_event_key(self, scope: Scope, headers: dict[bytes, bytes]) -> bool:
        in_query = dict(parse_qsl(scope["query_string"].decode("latin-1"), encoding="latin-1")).get("key", "")
        return secrets.compare_digest(_credential(headers) or in_query.encode("latin-1"), self._event_key)


def _credential(headers: dict[bytes, bytes], takes_password: bool = False) -> bytes:
    """A request's bearer token, or perhaps its password."""
    scheme, _, offered = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic" and takes_password:
        with suppress(ValueError):
            return base64.b64decode(offered).partition(b":")[2]
    return offered.strip() if scheme.lower() == b"bearer" else b""


async def _send_to_any_site(send: Send, message: Message) -> None:
    if message["type"] == "http.response.start":
        message = {**message, "headers": [*message["headers"], (b"access-control-allow-origin", b"*")]}
    await send(message)


def _held_bytes(body: bytearray) -> int:
    return len(body) if len(body) > SMALL_BODY_BYTES else 0


def _refusal(status: int, detail: str, headers: dict[str, str] | None = None) -> ASGIApp:
    return JSONResponse({"detail": detail}, status, headers)
