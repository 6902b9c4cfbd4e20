"""uvicorn's HTTP protocol, mended in two ways. It uses internals, so uvicorn's version is capped.

uvicorn would buffer headers of any size. And its parser takes all that follows a request's ``Upgrade`` header
for another protocol, so the body is lost. Java's client offers HTTP/2 in that way by default.
"""

import json
from http import HTTPStatus

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from tallyrec.server.guard import HEADERS_TOO_LARGE
from tallyrec.server.limits import MAX_HEADER_BYTES, MAX_QUERY_BYTES

_NOT_HTTP = "The request is not valid HTTP/1.1. Use http://, and percent-encode the query string."


class Protocol(HttpToolsProtocol):
    """Declines every upgrade, and ends a connection whose headers, or trailers, go on past the limit.

    `Guard` measures the headers that end.
    """

    _n_pending_bytes = 0  # received since the parser last handed anything over

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._n_pending_bytes += len(data)
        while data:
            try:
                self.parser.feed_data(data)
                break
            except HttpParserUpgrade as upgrade:
                if self.parser.get_method() == b"CONNECT":  # which asks for a tunnel by its method alone
                    return self._refuse(HTTPStatus.NOT_IMPLEMENTED, "This server is no proxy.")
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
                self.parser = HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
            except HttpParserError:
                return self._refuse(HTTPStatus.BAD_REQUEST, _NOT_HTTP)
        if self._n_pending_bytes > MAX_HEADER_BYTES + 2 * MAX_QUERY_BYTES and not self.transport.is_closing():
            self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, HEADERS_TOO_LARGE)

    def on_headers_complete(self) -> None:
        self._n_pending_bytes = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._n_pending_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _head_without_upgrade(self) -> bytes:
        """The request line and the headers that were just parsed, to be parsed again."""
        start = b"%s %s HTTP/%s" % (
            self.parser.get_method(),
            self.url,
            self.parser.get_http_version().encode(),
        )
        headers = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([start, *headers, b"", b""])

    def _refuse(self, status: HTTPStatus, detail: str) -> None:
        body = json.dumps({"detail": detail})
        self.transport.write(
            f"HTTP/1.1 {status.value} {status.phrase}\r\nconnection: close\r\n"
            f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
        )
        self.transport.close()
