"""Prometheus metrics and the access log. Neither holds anything that a client chose."""

import asyncio
import json
import os
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tallyrec.server.logs import Log
from tallyrec.server.watch import WatchedModel

OUTCOME = "tallyrec.outcome"  # the key of a request's `Outcome` in its ASGI scope
METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_OTHER = "other"
_METHODS = ("GET", "HEAD", "POST")
_CLIENT_LEFT = 499  # as nginx logs a request that got no answer for that reason
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


@dataclass(slots=True)
class Outcome:
    """What became of one request."""

    status: int = _CLIENT_LEFT
    n_bytes: int = 0
    n_cold_starts: int = 0
    fingerprint: str | None = None


class Metrics:
    """One process's counters. With ``is_shared`` they are added to those of the other workers."""

    def __init__(self, watched: WatchedModel, is_shared: bool = False) -> None:
        self._registry = CollectorRegistry()
        self._registry.register(_ModelGauges(watched))
        own = None if is_shared else self._registry
        if is_shared:
            MultiProcessCollector(self._registry)
        requests = Counter("tallyrec_requests", "Requests.", ["route", "method", "status"], registry=own)
        errors = Counter("tallyrec_errors", "Requests with a status from 400.", ["fault"], registry=own)
        seconds = Histogram(
            "tallyrec_request_duration_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, registry=own
        )
        self._cold_starts = Counter("tallyrec_cold_starts", "Lists of popular items given.", registry=own)
        self.lost_lines = Counter("tallyrec_access_log_lost_lines", "Lines not written.", registry=own)
        self._client_errors = errors.labels("client")
        self._server_errors = errors.labels("server")
        self._requests = cache(requests.labels)
        self._seconds = cache(seconds.labels)

    def record(self, route: str, method: str, outcome: Outcome, seconds: float) -> None:
        """Count one request."""
        self._requests(route, method, outcome.status).inc()
        self._seconds(route).observe(seconds)
        if outcome.status >= 400:
            (self._server_errors if outcome.status >= 500 else self._client_errors).inc()
        if outcome.n_cold_starts:
            self._cold_starts.inc(outcome.n_cold_starts)

    def text(self) -> bytes:
        """All metrics, in Prometheus's text format."""
        return generate_latest(self._registry)


class _ModelGauges(Collector):
    """The model of the worker that is asked. All follow the same file."""

    def __init__(self, watched: WatchedModel) -> None:
        self._watched = watched

    def collect(self) -> Iterator[Metric]:
        served = self._watched.served
        age = time.time() - served.age_from
        yield GaugeMetricFamily("tallyrec_model_age_seconds", "Time since the model's fit.", age)
        yield GaugeMetricFamily(
            "tallyrec_model_stale", "1 if the file cannot be loaded.", self._watched.stale
        )
        info = GaugeMetricFamily("tallyrec_model_info", "The model in use.", labels=["model", "fingerprint"])
        info.add_metric([served.name, served.fingerprint], 1)
        yield info


class Monitor:
    """ASGI middleware that records each request. Any path but the ``routes`` is recorded as "other"."""

    def __init__(
        self,
        app: ASGIApp,
        routes: Collection[str],
        metrics: Metrics,
        error_log: Log,
        access_log: Log | None,
        at_end: Callable[[], None] | None = None,
    ) -> None:
        self._at_end = at_end
        self.app = app
        self._routes = routes
        self._metrics = metrics
        self._error_log = error_log
        self._access_log = access_log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            with suppress(asyncio.CancelledError):  # by a second Ctrl-C
                await self._drain_at_shutdown(receive, send)
            return
        outcome = Outcome()
        scope[OUTCOME] = outcome

        async def send_and_note(message: Message) -> None:
            outcome.status = message.get("status", outcome.status)
            outcome.n_bytes += len(message.get("body", b""))
            await send(message)

        started = time.perf_counter()
        try:
            await self.app(scope, receive, send_and_note)
        except Exception:
            outcome.status = 500
            raise
        finally:
            self._record(scope, outcome, time.perf_counter() - started)

    async def _drain_at_shutdown(self, receive: Receive, send: Send) -> None:
        """uvicorn ends the process with the signal that stopped it, so no later code could do this."""
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        if self._at_end is not None:
            self._at_end()
        for log in filter(None, (self._access_log, self._error_log)):
            log.drain()
        await send({"type": "lifespan.shutdown.complete"})

    def _record(self, scope: Scope, outcome: Outcome, seconds: float) -> None:
        path = scope["path"].rstrip("/")
        route = (path or "/") if path in self._routes else _OTHER
        method = scope["method"] if scope["method"] in _METHODS else _OTHER
        self._metrics.record(route, method, outcome, seconds)
        if self._access_log is not None:
            line = {
                "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
                "method": method,
                "route": route,
                "status": outcome.status,
                "ms": round(seconds * 1000, 3),
                "bytes": outcome.n_bytes,
                "cold_starts": outcome.n_cold_starts,
                "fingerprint": outcome.fingerprint,
                "worker": os.getpid(),
            }
            self._access_log.write(f"{json.dumps(line)}\n".encode())
