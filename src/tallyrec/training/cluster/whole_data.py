"""Work that needs all of the training data in one process, done by workers that each hold a copy."""

import logging
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import NamedTuple

import numpy as np
from distributed import Future

from tallyrec.data.dataset import Dataset
from tallyrec.numerics.thread_limit import limited_threads
from tallyrec.numerics.threads import Threads, serial_blas
from tallyrec.storage.spool import Spool
from tallyrec.training.backend import Result, Shared, Task, Tasks
from tallyrec.training.cluster import transfers
from tallyrec.training.cluster.transfers import Delivery, Held, Parcel
from tallyrec.training.cluster.workers import Opaque, Workers

_LOGGER = "tallyrec"
_PROCESS = uuid.uuid4().hex  # a process id may recur on another machine


class _Caller(NamedTuple):
    """What a worker needs to know to keep its notices for the client."""

    log_level: int
    process: str

    @classmethod
    def here(cls) -> "_Caller":
        return cls(logging.getLogger(_LOGGER).getEffectiveLevel(), _PROCESS)


class _Notice(NamedTuple):
    logger: str
    level: int
    message: str


class DataCopies:
    """Sends a worker the ``data`` when it first needs it. Jobs and results then leave the pairs out."""

    def __init__(self, workers: Workers, data: Dataset, spool: Spool) -> None:
        self.workers = workers
        self.data = data
        self.spool = spool
        self._copies: dict[str, Future] = {}

    def on(self, addresses: Sequence[str]) -> list[Future]:
        """Each of these workers' copy, as an `Opaque`."""
        if lacking := [address for address in addresses if address not in self._copies]:
            self._copies.update(zip(lacking, transfers.send(self.workers, self.data, lacking), strict=True))
        return [self._copies[address] for address in addresses]

    def run(
        self, jobs: Sequence[Callable[[Dataset, Threads], Result]], addresses: Sequence[str]
    ) -> list[Result]:
        """Call each ``job(data, threads)`` on its one of these workers, all at once."""
        workers = self.workers
        known = self.data.pairs.compressed()
        copies = self.on(addresses)
        delivered = [
            transfers.deliver(workers, job, [on], known)[0] for job, on in zip(jobs, addresses, strict=True)
        ]
        caller = Opaque(_Caller.here())
        parcels = [
            Held(workers.submit(_run_job, sent, copy, workers.threads[address], caller, on=address), address)
            for sent, copy, address in zip(delivered, copies, addresses, strict=True)
        ]
        return _results_with_notices(workers, parcels, self.spool, known)


class WorkerTasks(Tasks[Shared]):
    """`Tasks` on workers. Each makes the shared object from its own copy of the data."""

    def __init__(self, copies: DataCopies, prepare: Callable[[Dataset], Shared]) -> None:
        self._workers = workers = copies.workers
        self._spool = copies.spool
        self._shared = {
            address: workers.submit(_apply, Opaque(prepare), copy, on=address)
            for address, copy in zip(workers.addresses, copies.on(workers.addresses), strict=True)
        }

    def map(self, function: Callable[[Shared, Task], Result], tasks: Sequence[Task]) -> list[Result]:
        workers = self._workers
        parcels = []
        for task, address in zip(tasks, cycle(workers.slots)):
            arguments = Opaque(function), self._shared[address], Opaque(task)
            parcels.append(Held(workers.submit(_run_task, *arguments, on=address), address))
        return transfers.fetch(workers, parcels, self._spool)


def made_on_a_worker(workers: Workers, make: Callable[[], Result], spool: Spool) -> Result:
    """Call ``make`` on the first worker. The result's arrays come back into the ``spool``."""
    address = workers.addresses[0]
    future = workers.submit(_run, Opaque(make), workers.threads[address], Opaque(_Caller.here()), on=address)
    results: list[Result] = _results_with_notices(workers, [Held(future, address)], spool)
    return results[0]


def _results_with_notices(
    workers: Workers, parcels: Sequence[Held], spool: Spool, known: Sequence[np.ndarray] = ()
) -> list[Result]:
    answers = transfers.fetch(workers, parcels, spool, known)
    for _, notices in answers:
        for notice in notices:
            logging.getLogger(notice.logger).log(notice.level, "%s", notice.message)
    return [result for result, _ in answers]


def _run(make: Opaque[Callable[[], object]], n_threads: int, caller: Opaque[_Caller]) -> Parcel:
    with _kept_notices(caller.content) as notices, limited_threads(n_threads):
        return Parcel((make.content(), notices))


def _run_job(sent: Delivery, copy: Opaque[Dataset], n_threads: int, caller: Opaque[_Caller]) -> Parcel:
    data = copy.content
    known = data.pairs.compressed()
    job = sent.opened(known)
    with (
        _kept_notices(caller.content) as notices,
        limited_threads(n_threads),
        serial_blas(),
        Threads(n_threads) as threads,
    ):
        return Parcel((job(data, threads), notices), known)


def _apply(prepare: Opaque[Callable[[Dataset], Shared]], copy: Opaque[Dataset]) -> Opaque[Shared]:
    return Opaque(prepare.content(copy.content))


def _run_task(
    function: Opaque[Callable[[Shared, Task], object]], shared: Opaque[Shared], task: Opaque[Task]
) -> Parcel:
    with serial_blas():
        return Parcel(function.content(shared.content, task.content))


class _NoticeKeeper(logging.Handler):
    """Keeps what one thread logs."""

    def __init__(self) -> None:
        super().__init__()
        self.notices: list[_Notice] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.notices.append(_Notice(record.name, record.levelno, record.getMessage()))


@contextmanager
def _kept_notices(caller: _Caller) -> Iterator[list[_Notice]]:
    """Yields the list that gets this thread's notices. A worker within the client's process keeps none."""
    if caller.process == _PROCESS:
        yield []
        return
    logger = logging.getLogger(_LOGGER)
    logger.setLevel(min(logger.getEffectiveLevel(), caller.log_level))
    keeper = _NoticeKeeper()
    logger.addHandler(keeper)
    try:
        yield keeper.notices
    finally:
        logger.removeHandler(keeper)
