"""The back end on a cluster: the same calls as on one machine, carried out by workers."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Concatenate, NamedTuple, Self, cast

import numpy as np
from distributed import Client, Future

from tallyrec.data.dataset import Dataset
from tallyrec.data.pairs import Pairs
from tallyrec.errors import TallyrecError
from tallyrec.messages import current_option_style
from tallyrec.numerics.threads import Threads
from tallyrec.storage.spool import Spool, concatenated
from tallyrec.training.backend import Backend, Other, Result, Shared, Tasks, WorkerLostError
from tallyrec.training.cluster import transfers, worker_state
from tallyrec.training.cluster.loading import LocalSource, ScanSource
from tallyrec.training.cluster.relay import call_together
from tallyrec.training.cluster.transfers import Held
from tallyrec.training.cluster.whole_data import DataCopies, WorkerTasks
from tallyrec.training.cluster.worker_state import Call, WorkerState
from tallyrec.training.cluster.workers import Opaque, Workers
from tallyrec.training.segments import Argument, SegmentFactory, Segments, SegmentT
from tallyrec.training.shards import Arguments

_MAX_LOSSES = 5


class ClusterBackend(Backend):
    """Gives each worker one block of users, and all the data if it asks. Use it as a context manager.

    What the client fetches of either goes to the ``spool``.
    """

    is_local = False

    def __init__(
        self,
        client: Client,
        source: "LocalSource | ScanSource | _MappedSource",
        threads: Threads,
        spool: Spool,
    ) -> None:
        self.client = client
        self.source = source
        self.threads = threads
        self._n_losses = 0
        self.spool = spool
        self._gathered: Dataset | None = None
        self._copies: DataCopies | None = None
        self._others: list[Backend] = []  # from `over`
        self.fit = uuid.uuid4().hex  # the name that the workers know it by

    def __enter__(self) -> Self:
        try:
            self._load()
        except WorkerLostError:
            self.recover()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def n_slots(self) -> int:
        return sum(self.workers.threads.values())

    def gather(self) -> Dataset:
        if isinstance(self.source, LocalSource):
            return self._data
        if self._gathered is None:
            pairs = _stacked(self.map_blocks(_own_pairs))
            values = self.source.unweighted_values if isinstance(self.source, ScanSource) else None
            unweighted = None if values is None else pairs.with_values(values)
            self._gathered = replace(self._data, pairs=pairs, unweighted=unweighted)
        return self._gathered

    def map_blocks(self, function: Callable[[Pairs, int], Result]) -> list[Result]:
        return self.call_each([Call(WorkerState.map_block, (function,))] * len(self.addresses))

    def segments(self, factory: SegmentFactory[SegmentT]) -> Segments[SegmentT]:
        return ClusterSegments(factory, self)

    def tasks(self, prepare: Callable[[Dataset], Shared]) -> Tasks[Shared]:
        return WorkerTasks(self._data_copies(), prepare)

    def run(
        self,
        function: Callable[Concatenate[Dataset, Threads, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        job = Call(function, arguments, keywords)
        (result,) = self._data_copies().run([job], self.workers.addresses[:1])
        return cast(Result, result)

    def run_both(
        self, first: Callable[[Dataset, Threads], Result], second: Callable[[Dataset, Threads], Other]
    ) -> tuple[Result, Other]:
        if len(self.workers.addresses) == 1:
            return self.run(first), self.run(second)
        jobs: list[Callable[[Dataset, Threads], object]] = [first, second]
        return cast(tuple[Result, Other], tuple(self._data_copies().run(jobs, self.workers.addresses[:2])))

    def run_everywhere(self, function: Callable[[Dataset, Threads], None]) -> None:
        self._data_copies().run([function] * len(self.workers.addresses), self.workers.addresses)

    def over(self, data: Dataset) -> Backend:
        return self._beside(LocalSource(data))

    def mapped(self, function: Callable[[Pairs], Pairs]) -> Backend:
        return self._beside(_MappedSource(self, self._data, function))

    def _beside(self, source: "LocalSource | _MappedSource") -> Backend:
        other = ClusterBackend(self.client, source, self.threads, self.spool)
        self._others.append(other)
        other._load()  # if a worker is lost, this back end recovers and the fit asks again
        return other

    def close(self) -> None:
        while self._others:
            self._others.pop().close()
        self._copies = None
        with suppress(Exception):  # a cluster that has gone needs no tidying
            self.client.run(worker_state.evict, self.fit, on_error="ignore")

    def recover(self) -> None:
        while self._n_losses < _MAX_LOSSES:
            self._n_losses += 1
            self.close()
            self.fit = uuid.uuid4().hex
            with suppress(WorkerLostError):
                return self._load()
        raise TallyrecError(
            f"Workers were lost {_MAX_LOSSES + 1} times. See their logs; they may lack memory."
        )

    def call_each(self, calls: Sequence[Call]) -> list[Any]:
        """Make one call of each worker's `WorkerState`, in user order. Calls and answers travel in pieces."""
        workers = self.workers
        parcels = []
        for number, (call, address) in enumerate(zip(calls, self.addresses, strict=True)):
            (request,) = transfers.send(workers, call, [address])
            future = workers.submit(worker_state.run_call, (self.fit, number), request, on=address)
            parcels.append(Held(future, address))
        return transfers.fetch(workers, parcels, self.spool)

    def _data_copies(self) -> DataCopies:
        if self._copies is None:
            self._copies = DataCopies(self.workers, self.gather(), self.spool)
        return self._copies

    def _load(self) -> None:
        self.workers = workers = Workers(self.client)
        blocks = self.source.blocks(workers)
        self._data = self.source.data
        self.addresses = workers.addresses[: len(blocks)]
        futures = [
            workers.submit(
                worker_state.install, (self.fit, number), block, workers.threads[address], on=address
            )
            for number, (block, address) in enumerate(zip(blocks, self.addresses, strict=True))
        ]
        workers.results(futures)


class _MappedSource(NamedTuple):
    """The blocks of another back end, each changed on its worker."""

    backend: ClusterBackend
    data: Dataset  # all but the pairs
    function: Callable[[Pairs], Pairs]

    def blocks(self, workers: Workers) -> list[Future]:
        """A `Block` on each of the first workers, in user order."""
        addresses = self.backend.addresses
        if workers.addresses[: len(addresses)] != addresses:
            raise WorkerLostError("The workers have changed.")
        function = Opaque(self.function)
        return [
            workers.submit(worker_state.mapped_block, (self.backend.fit, number), function, on=address)
            for number, address in enumerate(addresses)
        ]


class ClusterSegments(Segments[SegmentT]):
    """A segment on each worker that has a block of users."""

    def __init__(self, factory: SegmentFactory[SegmentT], backend: ClusterBackend) -> None:
        self.backend = backend
        addresses = backend.addresses
        numbers = range(len(addresses))
        backend.call_each([Call(WorkerState.connect, (backend.fit, number, addresses)) for number in numbers])
        self._call_together(Call(WorkerState.make_segment, (factory,)))

    def run(
        self,
        method: Callable[Concatenate[SegmentT, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        return cast(Result, self._call_together(_of_segment(Call(method, arguments, keywords))))

    def map(self, method: Callable[[SegmentT], Result]) -> list[Result]:
        return self.backend.call_each([_of_segment(Call(method))] * len(self.backend.addresses))

    def scatter(self, method: Callable[[SegmentT, Argument], None], arguments: Sequence[Argument]) -> None:
        self.backend.call_each([_of_segment(Call(method, (argument,))) for argument in arguments])

    def _call_together(self, call: Call) -> object:
        backend = self.backend
        return call_together(backend.workers, backend.addresses[0], backend.fit, current_option_style(), call)


def _of_segment(call: Call) -> Call:
    return Call(WorkerState.call_segment, (call,))


def _stacked(blocks: Sequence[Pairs]) -> Pairs:
    """Blocks of users, one after another."""
    indptr = np.cumsum(np.concatenate([[0], *(block.user_degrees() for block in blocks)]), dtype=np.int64)
    indices = concatenated([block.indices for block in blocks])
    values = concatenated([block.values for block in blocks])
    return Pairs(indptr, indices, values, blocks[0].n_items)


def _own_pairs(pairs: Pairs, first_user: int) -> Pairs:
    return pairs
