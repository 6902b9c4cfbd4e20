"""Talking to the workers of a Dask client, and noticing when one is gone."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import dask.config
from distributed import Client, Future, KilledWorker, Worker, get_worker, wait
from distributed.core import PooledRPCCall

from tallyrec.errors import LimitError, SettingsError, TallyrecError
from tallyrec.messages import OptionStyle, current_option_style, option_style
from tallyrec.numerics.machine import memory_limited
from tallyrec.training.backend import WorkerLostError
from tallyrec.training.cluster.connecting import CONNECT_SECONDS

WORKER_SECONDS = 60  # to wait for a cluster that has no worker, or for a worker that has paused
_POLL_SECONDS = 1.0

Content = TypeVar("Content")


class Opaque(Generic[Content]):
    """Keeps Dask from taking a value's tuples and lists apart, or reading its strings as keys."""

    def __init__(self, content: Content) -> None:
        self.content = content


class Workers:
    """The workers that a client has now, with the number of threads of each."""

    def __init__(self, client: Client) -> None:
        if not isinstance(client, Client):
            raise SettingsError(f"client must be a Dask distributed Client, not {type(client).__name__}.")
        self.client = client
        self.direct = client.direct_to_workers is not False
        try:
            if client.status != "running":
                raise OSError(f"the client is {client.status}")
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
            self.threads: dict[str, int] = dict(sorted(client.nthreads().items()))
        except TimeoutError as error:
            raise TallyrecError(f"No worker joined the cluster within {WORKER_SECONDS} s.") from error
        except OSError as error:
            raise TallyrecError(f"Cannot reach the scheduler: {error}.") from error
        self.addresses = list(self.threads)
        self._paused_since: dict[str, float] = {}

    @property
    def slots(self) -> list[str]:
        """Each worker's address once for each of its threads, in turns."""
        turns = range(max(self.threads.values()))
        return [address for turn in turns for address in self.addresses if turn < self.threads[address]]

    def submit(self, function: Callable[..., object], *arguments: object, on: str | None = None) -> Future:
        """Start a task, on any worker or on the one at the address ``on``."""
        with _noticing_losses():
            return self.client.submit(
                _run,
                current_option_style(),
                function,
                *arguments,
                pure=False,
                workers=None if on is None else [on],
            )

    def send(self, value: object, addresses: Sequence[str]) -> list[Future]:
        """Put a value on these workers as an `Opaque`, all at once and not through the scheduler."""

        async def scatter() -> list[list[Future]]:
            options = {"direct": self.direct, "hash": False, "asynchronous": True, "timeout": CONNECT_SECONDS}
            transfers = [self.client.scatter([Opaque(value)], [address], **options) for address in addresses]
            return await watched(asyncio.gather(*transfers), self.client.scheduler, addresses)

        with _noticing_losses():
            return [future for (future,) in self.client.sync(scatter)]

    def results(self, futures: Sequence[Future]) -> list[Any]:
        """Wait for tasks, watching the workers: a task bound to a lost one would wait for ever."""
        self._paused_since = {}
        with _noticing_losses(), self.client.as_current():
            while True:
                try:
                    wait(futures, timeout=_POLL_SECONDS)
                    break
                except TimeoutError:
                    self._check_workers()
        for future in futures:
            if future.status == "error" and not isinstance(error := future.exception(), KilledWorker):
                raise error
        with _noticing_losses():
            return list(self.client.gather(futures, direct=self.direct))

    def wait_for(self, ask: Callable[[], Awaitable[Content]], address: str) -> Content:
        """Ask the worker at ``address`` on the client's event loop, and wait while the worker is there."""

        async def reply() -> Content:
            return await watched(ask(), self.client.scheduler, [address])

        with _noticing_losses():
            answer: Content = self.client.sync(reply)
        return answer

    def _check_workers(self) -> None:
        """Raise if a worker is gone, or has long been paused. Dask cannot spill a fit's state to free it."""
        _check_present(self.addresses, self.client.nthreads())
        running = self.client.sync(self.client.scheduler.ncores_running)
        now = time.monotonic()
        paused = [address for address in self.addresses if address not in running]
        self._paused_since = {address: self._paused_since.get(address, now) for address in paused}
        for address, since in self._paused_since.items():
            if now - since > WORKER_SECONDS:
                raise LimitError(
                    f"The worker at {address} is near its memory limit, and has been paused for "
                    f"{WORKER_SECONDS} s. Add workers, or raise their limit."
                )


async def watched(reply: Awaitable[Content], scheduler: PooledRPCCall, addresses: Sequence[str]) -> Content:
    """Wait for a reply for as long as the scheduler knows these workers."""
    future = asyncio.ensure_future(reply)
    future.add_done_callback(_mark_error_as_seen)
    try:
        while not (await asyncio.wait([future], timeout=_POLL_SECONDS))[0]:
            _check_present(addresses, await scheduler.ncores(workers=list(addresses)))
        return future.result()
    finally:
        future.cancel()


def _mark_error_as_seen(future: asyncio.Future[Content]) -> None:
    """A cancelled ``gather`` ends with an error, which asyncio would otherwise print."""
    if not future.cancelled():
        future.exception()


def _check_present(addresses: Sequence[str], known: Iterable[str]) -> None:
    if gone := set(addresses).difference(known):
        raise WorkerLostError(f"The worker at {min(gone)} is gone.")


@contextmanager
def on_worker(worker: Worker, style: OptionStyle) -> Iterator[None]:
    """Within the block, errors name options as the client's do, and estimates use the worker's own limit."""
    with option_style(style), memory_limited(_usable_memory(worker)):
        yield


def _usable_memory(worker: Worker) -> float | None:
    """The bytes at which Dask pauses or restarts this worker, if it ever does."""
    limit = worker.memory_manager.memory_limit
    shares = [dask.config.get(f"distributed.worker.memory.{action}") for action in ("pause", "terminate")]
    return limit * min(filter(None, shares), default=1.0) if limit else None


def _run(style: OptionStyle, function: Callable[..., object], *arguments: object) -> object:
    with on_worker(get_worker(), style):
        return function(*arguments)


@contextmanager
def _noticing_losses() -> Iterator[None]:
    try:
        yield
    except (KilledWorker, CancelledError, OSError) as error:
        raise WorkerLostError(
            f"A worker or the scheduler did not answer ({type(error).__name__})."
        ) from error
