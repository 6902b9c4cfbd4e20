"""The back end on a cluster: the same calls as on one machine, carried out by workers."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Concatenate, NamedTuple, Self, cast

from distributed import Client, Future

from tallyrec.data.dataset import Dataset
from tallyrec.data.pairs import Pairs
from tallyrec.errors import TallyrecError
from tallyrec.messages import current_option_style
from tallyrec.numerics.threads import Threads
from tallyrec.storage.spool import Spool
from tallyrec.training import blocks
from tallyrec.training.backend import Backend, Other, Result, Shared, Tasks, TeamJob, WorkerLostError
from tallyrec.training.cluster import loading, transfers, worker_state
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
    """Gives each worker one block of users, and a copy of all the data if that is not sharded.

    What the client fetches goes to the ``spool``. Use it as a context manager.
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
        self._sample: Backend | None = None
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
        n_threads = self.workers.threads.values()
        return min(n_threads) if self.is_sharded else sum(n_threads)

    def gather(self) -> Dataset:
        if isinstance(self.source, LocalSource):
            return self._data
        if self._gathered is None:
            self._gathered = blocks.joined(self._data, self._map(_bulk))
        return self._gathered

    def map_blocks(self, function: Callable[[Pairs, int], Result]) -> list[Result]:
        return self._call_all(WorkerState.map_pairs, function)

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

    def together(self, job: TeamJob[Result]) -> list[Result]:
        if not self.is_sharded:
            return super().together(job)
        self.connect()
        self._call_all(WorkerState.take_job, job)
        self.call_together(Call(WorkerState.run_job))
        return self._call_all(WorkerState.give_result)

    def sample(self) -> Backend:
        if self._sample is None and self.is_sharded:
            share, outline = self.sampled_share, blocks.block_outline(self._data, 0, self._data.n_users)
            bulks = self._map(partial(_sampled_bulk, share))
            self._sample = self.over(blocks.joined(blocks.sampled(outline, share), bulks))
        return self._sample or self

    def close_sample(self) -> None:
        if self._sample is not None:
            self._sample.close()
        self._sample = None

    def run_everywhere(self, function: Callable[[Dataset, Threads], None]) -> None:
        if self.is_sharded:
            self._map(function)
        else:
            self._data_copies().run([function] * len(self.workers.addresses), self.workers.addresses)

    def over(self, data: Dataset) -> Backend:
        return self._beside(LocalSource(data, may_be_copied=True))

    def mapped(self, function: Callable[[Dataset], Dataset]) -> Backend:
        assert self.is_sharded
        outline = replace(self._data, recent=None)
        return self._beside(_MappedSource(self, outline, self.source.n_rows, function))

    def _beside(self, source: "LocalSource | _MappedSource") -> Backend:
        other = ClusterBackend(self.client, source, self.threads, self.spool)
        self._others.append(other)
        other._load()  # if a worker is lost, this back end recovers and the fit asks again
        return other

    def close(self) -> None:
        while self._others:
            self._others.pop().close()
        self._copies = self._sample = None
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

    def connect(self) -> None:
        """Get the workers ready for `call_together`."""
        addresses = self.addresses
        self.call_each(
            [Call(WorkerState.connect, (self.fit, number, addresses)) for number in range(len(addresses))]
        )

    def call_together(self, call: Call) -> object:
        """Make a call of every `WorkerState` at once, in which they may wait for each other."""
        return call_together(self.workers, self.addresses[0], self.fit, current_option_style(), call)

    def _call_all(self, method: Callable[..., object], *arguments: object) -> list[Any]:
        return self.call_each([Call(method, arguments)] * len(self.addresses))

    def _map(self, function: Callable[[Dataset, Threads], Result]) -> list[Result]:
        return self._call_all(WorkerState.map_block, function)

    def _data_copies(self) -> DataCopies:
        assert not self.is_sharded
        if self._copies is None:
            self._copies = DataCopies(self.workers, self.gather(), self.spool)
        return self._copies

    def _load(self) -> None:
        self.workers = workers = Workers(self.client)
        sent = self.source.blocks(workers)
        self._data, self.is_sharded = self.source.data, self.source.is_sharded
        self.addresses = workers.addresses[: len(sent)]
        if self.is_sharded:  # a worker holds the sample beside its block, so that is at most half as large
            self.sampled_share = max(loading.MAX_COPIED_ROWS / self.source.n_rows, 0.5 / len(sent))
        futures = [
            workers.submit(
                worker_state.install, (self.fit, number), block, workers.threads[address], on=address
            )
            for number, (block, address) in enumerate(zip(sent, self.addresses, strict=True))
        ]
        workers.results(futures)


class _MappedSource(NamedTuple):
    """The blocks of another back end, each changed on its worker."""

    backend: ClusterBackend
    data: Dataset  # the outline
    n_rows: int
    function: Callable[[Dataset], Dataset]
    is_sharded: bool = True

    def blocks(self, workers: Workers) -> list[Future]:
        """A block on each of the first workers, in user order."""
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
        backend.connect()
        backend.call_together(Call(WorkerState.make_segment, (factory,)))

    def run(
        self,
        method: Callable[Concatenate[SegmentT, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        return cast(Result, self.backend.call_together(_of_segment(Call(method, arguments, keywords))))

    def map(self, method: Callable[[SegmentT], Result]) -> list[Result]:
        return self.backend.call_each([_of_segment(Call(method))] * len(self.backend.addresses))

    def scatter(self, method: Callable[[SegmentT, Argument], None], arguments: Sequence[Argument]) -> None:
        self.backend.call_each([_of_segment(Call(method, (argument,))) for argument in arguments])


def _of_segment(call: Call) -> Call:
    return Call(WorkerState.call_segment, (call,))


def _bulk(block: Dataset, threads: Threads) -> blocks.Bulk:
    return blocks.bulk_of(block)


def _sampled_bulk(share: float, block: Dataset, threads: Threads) -> blocks.Bulk:
    return blocks.bulk_of(blocks.sampled(block, share))
