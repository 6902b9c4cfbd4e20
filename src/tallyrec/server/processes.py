"""Running the app under uvicorn: in this process, or in several that uvicorn supervises."""

import asyncio
import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType, ModuleType
from typing import TYPE_CHECKING

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors.multiprocess import SIGNALS, Multiprocess

from tallyrec.errors import TallyrecError
from tallyrec.server import logs
from tallyrec.server.guard import Guard
from tallyrec.server.monitoring import Metrics, Monitor
from tallyrec.server.protocol import Protocol
from tallyrec.server.routes import App
from tallyrec.server.watch import WatchedModel

if TYPE_CHECKING:
    from tallyrec.server.live_options import LiveOptions

logger = logging.getLogger(__name__)

_METRICS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # prometheus_client reads it as it is imported
_DRAIN_SECONDS = 30  # for the requests in flight, after SIGTERM
_INTERRUPT_SECONDS = 1  # the same after Ctrl-C
_HUNG_SECONDS = 60  # without a sign of life, after which a worker is replaced
_LOOP_CHECKS = 60  # in that time
_LAST_WORDS_SECONDS = 0.2  # for the log's thread to write them
_LIVE_THRESHOLDS = (5000, 5, 1000)  # of the garbage collector
_LOAD_TRIES = 20
_LOAD_PAUSE_SECONDS = 0.25
# A short request gives up the GIL many times, and beside a long one it waits this long to get it back.
_SWITCH_SECONDS = 0.0002


@dataclass(frozen=True)
class Service:
    """What a process needs in order to serve."""

    path: Path
    n_threads: int | None
    access_log: Path | None
    token: str = field(repr=False)
    hung_seconds: float = _HUNG_SECONDS
    live: "LiveOptions | None" = None

    @contextmanager
    def app(self, is_worker: bool = False) -> Iterator[ASGIApp]:
        """The whole app, which follows the model's file for the length of the block."""
        with ExitStack() as stack:
            error_log = stack.enter_context(logs.error_log())
            watched = stack.enter_context(WatchedModel(self.path, self.n_threads, self.live is not None))
            worker = None
            if self.live is not None:
                from tallyrec.server.live import LiveWorker

                others = [
                    stack.enter_context(WatchedModel(path, self.n_threads))
                    for path in filter(None, [self.live.other_file])
                ]
                worker = stack.enter_context(LiveWorker([watched, *others], self.live))
            metrics = Metrics(watched, is_shared=is_worker)
            access_log = None
            if self.access_log is not None:
                access_log = stack.enter_context(logs.access_log(self.access_log, metrics.lost_lines.inc))
            app = App(watched, has_token=bool(self.token), metrics=metrics, live=worker)
            stack.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(_SWITCH_SECONDS)
            if worker is not None:  # events leave many objects, which each full collection visits
                stack.callback(gc.set_threshold, *gc.get_threshold())
                gc.set_threshold(*_LIVE_THRESHOLDS)
            gc.freeze()  # a full collection over the imported libraries would stall every waiting request
            guard = Guard(app, self.token, self.live.event_key if self.live else "")
            yield Monitor(guard, app.paths, metrics, error_log, access_log, worker.close if worker else None)


def run_here(app: ASGIApp, listener: socket.socket) -> None:
    """Serve in this process until a signal comes."""
    _Server(_config(lambda: app)).run([listener])


def run_workers(service: Service, listener: socket.socket, n_workers: int) -> None:
    """Serve in several processes until a signal comes. One that dies or hangs is replaced."""
    log_level = logging.getLogger("tallyrec").getEffectiveLevel()
    config = _config(partial(_worker_app, service, log_level), n_workers)
    with _shared_metrics(), _without_main_script(), _keeping_signal_handlers():
        _Supervisor(config, sockets=[listener]).run()


class _Supervisor(Multiprocess):
    """Stops listening with its workers. Otherwise new clients would wait while those finish, in vain."""

    def terminate_all(self) -> None:
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


class _Server(uvicorn.Server):
    """Waits long for the requests in flight after SIGTERM, but not after Ctrl-C."""

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig == signal.SIGINT:
            self.config.timeout_graceful_shutdown = _INTERRUPT_SECONDS
        super().handle_exit(sig, frame)


def _config(make_app: Callable[[], ASGIApp], n_workers: int = 1) -> uvicorn.Config:
    return uvicorn.Config(
        make_app,
        factory=True,
        workers=n_workers,
        http=Protocol,
        log_config=None,  # its own would close every handler of the program
        log_level="warning",
        access_log=False,
        lifespan="on",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        timeout_worker_healthcheck=_HUNG_SECONDS,
    )


_worker_lifetime = ExitStack()  # in a worker, it stays open until the process ends


def _worker_app(service: Service, log_level: int) -> ASGIApp:
    """Start a worker. If the file stays unreadable it exits and is started anew, while the others answer."""
    logging.basicConfig(format="Worker %(process)d: %(message)s")
    logging.getLogger("tallyrec").setLevel(log_level)
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    for _ in range(_LOAD_TRIES):
        try:
            app = _worker_lifetime.enter_context(service.app(is_worker=True))
        except TallyrecError as error:
            reason = str(error)
            time.sleep(_LOAD_PAUSE_SECONDS)
        else:
            watch = partial(_exit_if_stuck, asyncio.get_running_loop(), service.hung_seconds)
            threading.Thread(target=watch, daemon=True).start()
            return app
    logger.warning("%s This worker cannot start until the file is replaced.", reason)
    sys.exit(1)


def _exit_if_stuck(loop: asyncio.AbstractEventLoop, seconds: float) -> None:
    """End a worker whose loop has stood still for so long, so that it is replaced.

    uvicorn's own check is answered by another thread, and so finds only a process that stands still as a
    whole. Long requests run in threads, and leave the loop free. Counting checks, and not reading the clock,
    spares a worker that was merely suspended.
    """
    has_turned = threading.Event()
    n_missed = 0
    while n_missed < _LOOP_CHECKS:
        has_turned.clear()
        with suppress(RuntimeError):  # the loop has closed, and the worker has as long again to exit
            loop.call_soon_threadsafe(has_turned.set)
        time.sleep(seconds / _LOOP_CHECKS)
        n_missed = 0 if has_turned.is_set() else n_missed + 1
    place = "".join(traceback.format_stack(sys._current_frames()[threading.main_thread().ident or 0]))
    # The loop may be stuck within a lock of ``logging``.
    sys.stderr.write(f"Worker {os.getpid()}: Stuck here for {seconds:g} s, so it is replaced.\n{place}")
    time.sleep(_LAST_WORDS_SECONDS)
    os._exit(1)


def _stop_with_supervisor() -> None:
    """A worker that outlived a killed supervisor would keep the port."""
    supervisor = multiprocessing.parent_process()
    assert supervisor is not None
    supervisor.join()
    signal.raise_signal(signal.SIGTERM)


@contextmanager
def _shared_metrics() -> Iterator[None]:
    """Give the workers that start within the block a fresh folder for their counters."""
    before = os.environ.get(_METRICS_VARIABLE)
    with TemporaryDirectory(prefix="tallyrec-metrics-") as folder:
        os.environ[_METRICS_VARIABLE] = folder
        try:
            yield
        finally:
            del os.environ[_METRICS_VARIABLE]
            if before is not None:
                os.environ[_METRICS_VARIABLE] = before


@contextmanager
def _without_main_script() -> Iterator[None]:
    """Hide the caller's script from multiprocessing, which would run it again in each worker."""
    script = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


@contextmanager
def _keeping_signal_handlers() -> Iterator[None]:
    """uvicorn's supervisor does not put back the handlers that it replaces."""
    handlers = {number: signal.getsignal(number) for number in SIGNALS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
