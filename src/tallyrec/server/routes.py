"""The routes. Ids travel in the query or the body, never in the path, so they may hold any character."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from tallyrec.errors import DatabaseError, TallyrecError, UnknownIdError
from tallyrec.server.dispatch import JSON, Dispatcher, InvalidFieldsError, Work, identity
from tallyrec.server.encoding import encoded
from tallyrec.server.monitoring import METRICS_TYPE, Metrics
from tallyrec.server.openapi import openapi_document
from tallyrec.server.queries import JsonObject, QueryRoute, query_routes
from tallyrec.server.watch import Served, WatchedModel

if TYPE_CHECKING:
    from tallyrec.server.live import LiveWorker
    from tallyrec.server.live_routes import LiveRoute

Endpoint = Callable[[Request], Awaitable[Response]]


class App:
    """An ASGI app on a table of routes. FastAPI would cost a sixth to a quarter of the lists a second.

    It answers from ``watched``. ``has_token`` only marks the schema: `Guard` does the check.
    """

    def __init__(
        self,
        watched: WatchedModel,
        has_token: bool,
        metrics: Metrics | None = None,
        live: "LiveWorker | None" = None,
    ) -> None:
        self.paths: dict[str, dict[str, Endpoint]] = {}  # each path's endpoints by method
        self._watched = watched
        self._has_token = has_token
        self._metrics = metrics
        self._live = live
        self._live_routes: Sequence[LiveRoute] = ()
        self._dispatcher = Dispatcher()
        self._queries = query_routes()
        for route in self._queries:
            self._add(route.method, route.path, self._endpoint(route))
        self._add("GET", "/health", self._health)
        self._add("GET", "/openapi.json", self._openapi)
        if metrics is not None:
            self._add("GET", "/metrics", self._scrape)
        if live is not None:
            self._add_live(live)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        endpoints = self.paths.get(scope["path"].rstrip("/"))
        if endpoints is None:
            response = _json_response({"detail": "Not Found"}, 404)
        elif scope["method"] not in endpoints:
            response = _json_response({"detail": "Method Not Allowed"}, 405, {"Allow": ", ".join(endpoints)})
        else:
            try:
                response = await endpoints[scope["method"]](Request(scope, receive))
            except TallyrecError as error:
                response = _error_response(error)
        await response(scope, receive, send)

    def openapi(self) -> JsonObject:
        """The OpenAPI document."""
        return openapi_document(self._queries, self._has_token, self._metrics is not None, self._live_routes)

    def _add(self, method: str, path: str, endpoint: Endpoint) -> None:
        """One more route. GET brings HEAD with it."""
        methods = ("GET", "HEAD") if method == "GET" else (method,)
        self.paths.setdefault(path, {}).update(dict.fromkeys(methods, endpoint))

    def _endpoint(self, route: QueryRoute) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            work = Work(self._served(), route, request)
            if self._live is not None:
                await self._live.catch_up_with(work.user)
            return await self._dispatcher.respond(work)

        return endpoint

    def _served(self) -> Served:
        return (self._live or self._watched).served

    def _add_live(self, worker: "LiveWorker") -> None:
        """Their modules load a database's, which a plain server does without."""
        from tallyrec.server import console
        from tallyrec.server.live_routes import LIVE_ROUTES

        async def endpoint(route: "LiveRoute", request: Request) -> Response:
            return _json_response(await route.handler(worker, request))

        async def page(path: str, request: Request) -> Response:
            return await run_in_threadpool(console.page, worker, path, request.query_params)

        self._live_routes = LIVE_ROUTES
        for route in LIVE_ROUTES:
            self._add(route.method, route.path, partial(endpoint, route))
        for path in console.PAGES:
            self._add("GET", path, partial(page, path))

    async def _health(self, request: Request) -> Response:
        watched, served = self._watched, self._served()
        state: JsonObject = {
            "status": "ok",
            "model": served.name,
            "loads": watched.n_loads,
            "stale": watched.stale,
        }
        if self._live is not None:
            state["store"] = "away" if self._live.is_store_away else "ok"
        return _json_response(state | identity(served))

    async def _openapi(self, request: Request) -> Response:
        return _json_response(await run_in_threadpool(self.openapi))

    async def _scrape(self, request: Request) -> Response:
        assert self._metrics is not None
        return Response(await run_in_threadpool(self._metrics.text), media_type=METRICS_TYPE)


def _json_response(
    content: JsonObject, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(encoded(content), status, headers, JSON)


def _error_response(error: TallyrecError) -> Response:
    """404 for an unknown id, 503 for a store that is away, and 422 for any other mistake in a request."""
    if isinstance(error, DatabaseError):  # whose text names the store, which a browser may not learn
        return _json_response({"detail": "The store is away. Try again."}, 503, {"Retry-After": "1"})
    if isinstance(error, InvalidFieldsError):
        return _json_response({"detail": error.faults}, 422)
    status = 404 if isinstance(error, UnknownIdError) else 422
    return _json_response({"detail": str(error)}, status)
