"""From an HTTP request to its answer: parsing it, and choosing where its work runs.

A quick request is answered on the event loop, where it takes less time than a hand-over to a thread. Others
run in a few threads, and large ones in fewer, which bounds their memory and leaves room for the rest.
"""

import json
from collections.abc import AsyncIterator, Iterator
from urllib.parse import parse_qsl

from anyio import CapacityLimiter, to_thread
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from tallyrec.data.id_text import id_text
from tallyrec.errors import DataError
from tallyrec.messages import option_style
from tallyrec.query.request import Cost, Kind
from tallyrec.server.encoding import json_pieces
from tallyrec.server.guard import BODY
from tallyrec.server.limits import MAX_LIST_LENGTH, SMALL_BODY_BYTES, parsed_json
from tallyrec.server.monitoring import OUTCOME, Outcome
from tallyrec.server.queries import JsonObject, QueryRoute
from tallyrec.server.schemas import JSON_KINDS, Shape
from tallyrec.server.watch import Served

JSON = "application/json"

_MAX_FAULTS_SHOWN = 10
_MAX_INLINE_LENGTH = 100  # of the list
_MAX_INLINE_IDS = 300  # in the request and its list together
_ORDINARY_THREADS = 8
_LARGE_THREADS = 2
_CHUNK_CHARACTERS = 2**18  # a longer answer is sent as it is made


class InvalidFieldsError(DataError):
    """A request that does not have its route's shape. The faults do not echo it, since it may be large."""

    def __init__(self, error: ValidationError) -> None:
        super().__init__("The request has invalid fields.")
        self.faults = error.errors(include_url=False, include_context=False, include_input=False)[
            :_MAX_FAULTS_SHOWN
        ]


class Work:
    """One request's parsing, query and JSON. Each is done when it is first needed, in whichever thread."""

    def __init__(self, served: Served, route: QueryRoute, request: Request) -> None:
        self.is_done = False
        self._served = served
        self._route = route
        self._request = request
        self._body: bytes = request.scope.get(BODY, b"")
        self._outcome: Outcome = request.scope.get(OUTCOME) or Outcome()
        self._outcome.fingerprint = served.fingerprint
        self._asked: Shape | None = None
        self._pieces: Iterator[str] | None = None

    @property
    def is_large(self) -> bool:
        """Whether the body is large, the work may grow with all the users, or it is that of many lists."""
        if len(self._body) > SMALL_BODY_BYTES or self._route.cost is Cost.ALL_USERS:
            return True
        fields = vars(self._parsed())
        return len(fields.get("users", ())) * (fields.get("n", 0) + fields.get("offset", 0)) > MAX_LIST_LENGTH

    @property
    def is_quick(self) -> bool:
        """Whether this asks a quick model for one short list, from few ids."""
        if self._route.cost is not Cost.ONE_LIST or not self._served.fit.scorer.ranks_quickly:
            return False
        fields = vars(self._parsed())
        if fields.get("interval") is not None:  # the first one runs a sampler
            return False
        length: int = fields.get("n", 0) + fields.get("offset", 0)
        if self._route.method == "GET":
            return length <= _MAX_INLINE_LENGTH
        return length + sum(map(_n_entries, fields.values())) <= _MAX_INLINE_IDS

    @property
    def user(self) -> str:
        """The id of the one user whom a small request is about, or blank."""
        return "" if len(self._body) > SMALL_BODY_BYTES else id_text(vars(self._parsed()).get("user"))

    def next_chunk(self) -> bytes:
        """The next part of the answer. The first raises any error about the request."""
        chunk = []
        length = 0
        with option_style(_as_field):
            if self._pieces is None:
                self._pieces = json_pieces(self._content())
            for piece in self._pieces:
                chunk.append(piece)
                length += len(piece)
                if length > _CHUNK_CHARACTERS:
                    break
            else:
                self.is_done = True
        return "".join(chunk).encode()

    def _parsed(self) -> Shape:
        """The request's fields. In Python 3.11 a `cached_property` would make all requests share a lock."""
        if self._asked is None:
            shape = self._route.shape
            read = _body_fields if self._route.method == "POST" else _query_fields
            try:
                self._asked = shape.model_validate(read(self._request, shape))
            except ValidationError as error:
                raise InvalidFieldsError(error) from None
        return self._asked

    def _content(self) -> JsonObject:
        asked = self._parsed()
        given = {
            name: value for name in asked.model_fields_set if (value := getattr(asked, name)) is not None
        }
        content = self._route.handler(self._served, given)
        n_cold_starts = content.get("cold_starts", content.get("cold_start", 0))
        assert isinstance(n_cold_starts, int)
        self._outcome.n_cold_starts = int(n_cold_starts)
        return content | identity(self._served)


class Dispatcher:
    """Runs each request's work in the place that suits its size."""

    def __init__(self) -> None:
        self._ordinary = CapacityLimiter(_ORDINARY_THREADS)
        self._large = CapacityLimiter(_LARGE_THREADS)

    async def respond(self, work: Work) -> Response:
        """The answer, whole if it is short, and otherwise as a stream that waits for its reader."""
        is_large = work.is_large
        limiter = self._large if is_large else self._ordinary
        if not is_large and work.is_quick:
            first = work.next_chunk()
        else:
            first = await to_thread.run_sync(work.next_chunk, limiter=limiter)
        if work.is_done:
            return Response(first, media_type=JSON)

        async def chunks() -> AsyncIterator[bytes]:
            yield first
            while not work.is_done:
                yield await to_thread.run_sync(work.next_chunk, limiter=limiter)

        return StreamingResponse(chunks(), media_type=JSON)


def _n_entries(field: object) -> int:
    """The entries of a list or an object, and of those within an object."""
    if isinstance(field, dict):
        return len(field) + sum(map(_n_entries, field.values()))
    return len(field) if isinstance(field, list) else 0


def identity(served: Served) -> JsonObject:
    """The content of `answers.FromModel`."""
    return {"fingerprint": served.fingerprint, "fitted_at": served.fitted_at}


def _query_pairs(request: Request) -> list[tuple[str, str]]:
    return parse_qsl(request.scope["query_string"].decode(errors="replace"), keep_blank_values=True)


def _body_fields(request: Request, shape: type[Shape]) -> object:
    for name, _ in _query_pairs(request):
        if name in shape.model_fields:
            raise DataError(f"A POST takes {name} in its body, and not in the query string.")
    return parsed_json(request.scope.get(BODY, b""))


def _query_fields(request: Request, shape: type[Shape]) -> dict[str, object]:
    fields: dict[str, object] = {}
    lists: dict[str, list[str]] = {}
    for name, value in _query_pairs(request):
        kind = shape.kinds.get(name)
        if kind in (Kind.FILTER, Kind.CART, Kind.COLUMNS):
            lists.setdefault(name, []).append(value)
        elif kind is not None and name in fields:
            raise DataError(f"Give {name} once{', as one JSON object' if kind in JSON_KINDS else ''}.")
        else:
            fields[name] = parsed_json(value.encode(), name) if kind in JSON_KINDS else value
    return fields | lists


def _as_field(name: str, example: object) -> str:
    """How the library's messages name an option over HTTP: as the field of a request."""
    return name if example is None else f"{name}={json.dumps(example)}"
