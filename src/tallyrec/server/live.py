"""The threads that keep a worker live: they write events, read the store, record lists, and renew models."""

import asyncio
import ctypes
import gc
import logging
import platform
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Self

from tallyrec.errors import DatabaseError, TallyrecError
from tallyrec.live.events import Event
from tallyrec.live.service import LiveService
from tallyrec.live.store import Store
from tallyrec.server.live_options import LiveOptions
from tallyrec.server.refits import Refits
from tallyrec.server.watch import Served, WatchedModel

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_LEAST_PAUSE = 0.01  # between two readings of the store, however many requests wait for one
_FLUSH_SECONDS = 1
_MAX_WAIT = 0.5  # of a query, for its user's own events
_MAX_GROUP = 20_000  # events in one transaction
_MAX_LAG = 5000  # events that are stored and not yet read, past which senders are slowed


class LiveWorker:
    """It runs for the length of a ``with`` block."""

    def __init__(self, watched: Sequence[WatchedModel], options: LiveOptions) -> None:
        """``watched`` has the served model, and any that it is tried against."""
        self._watched = watched
        self._in_service = [each.served for each in watched]
        name = options.against if options.other_file is None else options.other_file.name
        self.options = options
        self.service = LiveService(
            Store(options.store), [each.fit for each in self._in_service], name, may_lag=True
        )
        self.refits = Refits([each.path for each in watched], options)
        self.faults: dict[str, str] = {}  # by job, for as long as it fails
        self._batches: queue.SimpleQueue[tuple[list[Event], Future[int]]] = queue.SimpleQueue()
        self._unread: dict[str, int] = {}  # for each user with new events, a position that is past them
        self._written = 0
        self._is_wanted, self._stopped = threading.Event(), threading.Event()
        jobs = {"write": self._write, "read": self._read, "record": self._record, "refit": self._renew}
        self._threads = [threading.Thread(target=self._repeat, args=job, daemon=True) for job in jobs.items()]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the threads and any refit, and write the last lists."""
        self._stopped.set()
        for thread in self._threads:
            thread.join(1)
        self.refits.close()
        with suppress(DatabaseError):
            self.service.recorder.flush()
        self.service.store.close()

    @property
    def served(self) -> Served:
        return self._in_service[0]._replace(live=self.service)

    @property
    def is_store_away(self) -> bool:
        return bool(self.faults.keys() & {"write", "read"})

    async def add(self, events: list[Event]) -> int:
        """Store a batch, in one transaction with any others that wait. Returns the number of new events."""
        if not events:
            return 0
        done: Future[int] = Future()
        done.set_running_or_notify_cancel()
        self._batches.put((events, done))
        return await asyncio.wrap_future(done)

    async def catch_up_with(self, user: str) -> None:
        """Wait a moment, if this worker has just taken an event of a user's."""
        position, deadline = self._unread.get(user, 0), time.monotonic() + _MAX_WAIT
        while self.service.views[0].position < position and time.monotonic() < deadline:
            self._is_wanted.set()
            await asyncio.sleep(_LEAST_PAUSE / 4)

    def _repeat(self, name: str, job: Callable[[], bool]) -> None:
        """A job returns whether it did any work. Its failure is logged once, and it is tried again."""
        while not self._stopped.is_set():
            try:
                if job() and self.faults.pop(name, ""):
                    logger.info("Able to %s again.", name)
            except Exception as error:
                if name not in self.faults:
                    logger.warning(
                        "%s Lists are still served.", error, exc_info=not isinstance(error, TallyrecError)
                    )
                self.faults[name] = str(error)

    def _write(self) -> bool:
        try:
            group = [self._batches.get(timeout=_POLL_SECONDS)]
        except queue.Empty:
            return False
        deadline = time.monotonic() + _MAX_WAIT
        while self._written - self.service.views[0].position > _MAX_LAG and time.monotonic() < deadline:
            self._is_wanted.set()
            time.sleep(_LEAST_PAUSE)
        n_events = len(group[0][0])
        while n_events < _MAX_GROUP and not self._batches.empty():
            group.append(self._batches.get())
            n_events += len(group[-1][0])
        try:
            counts, self._written = self.service.store.append([events for events, _ in group])
        except Exception as error:
            for _, done in group:
                done.set_exception(error)
            raise
        read = self.service.views[0].position
        unread = {user: position for user, position in self._unread.items() if position > read}
        self._unread = unread | {event.user_id: self._written for events, _ in group for event in events}
        for (_, done), count in zip(group, counts, strict=True):
            done.set_result(count)
        return True

    def _read(self) -> bool:
        time.sleep(_LEAST_PAUSE)
        self._is_wanted.wait(_POLL_SECONDS)
        self._is_wanted.clear()
        self.service.catch_up()
        return True

    def _record(self) -> bool:
        self._stopped.wait(_FLUSH_SECONDS)
        self.service.recorder.flush()
        return True

    def _renew(self) -> bool:
        if self._stopped.wait(_POLL_SECONDS):
            return False
        are_current = all(watched.is_current for watched in self._watched)
        for arm, watched in enumerate(self._watched):
            if (served := watched.served) is not self._in_service[arm]:
                self.service.swap(arm, served.fit)
                self._in_service[arm] = served
                _give_memory_back()
        if are_current:
            self.refits.step(self.service.followers)
        return True


def _give_memory_back() -> None:
    """Free an old model. glibc would keep its pages, in the arenas of the threads that made it."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
