"""What is checked before a request is parsed: its token and its size."""

import asyncio
import secrets

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from tallyrec.server.limits import (
    MAX_BODY_BYTES,
    MAX_HEADER_BYTES,
    MAX_HELD_BYTES,
    MAX_QUERY_BYTES,
    SMALL_BODY_BYTES,
)

BODY = "tallyrec.body"  # the key of a POST's whole body in its ASGI scope
HEADERS_TOO_LARGE = f"The headers are over {MAX_HEADER_BYTES:,} bytes."
_BODY_TOO_LARGE = f"The body is over {MAX_BODY_BYTES:,} bytes."
_BODY_SECONDS = 60


class Guard:
    """ASGI middleware that refuses a request that lacks the token or is too large.

    With an empty ``token``, every request is authorized.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app = app
        self.token = token.encode(errors="surrogateescape")
        self._n_held_bytes = 0  # of the large bodies whose requests are not yet answered

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        respond = self.app
        if sum(len(name) + len(value) for name, value in scope["headers"]) > MAX_HEADER_BYTES:
            respond = _refusal(431, HEADERS_TOO_LARGE)
        elif scope["path"] != "/health" and not self._is_authorized(headers.get(b"authorization", b"")):
            detail = "Send the token in the header Authorization: Bearer TOKEN."
            respond = _refusal(401, detail, {"WWW-Authenticate": "Bearer"})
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

    def _is_authorized(self, authorization: bytes) -> bool:
        """Whether a request with this Authorization header may go on."""
        if not self.token:
            return True
        scheme, _, offered = authorization.partition(b" ")
        return scheme.lower() == b"bearer" and secrets.compare_digest(offered.strip(), self.token)


def _held_bytes(body: bytearray) -> int:
    return len(body) if len(body) > SMALL_BODY_BYTES else 0


def _refusal(status: int, detail: str, headers: dict[str, str] | None = None) -> ASGIApp:
    return JSONResponse({"detail": detail}, status, headers)
