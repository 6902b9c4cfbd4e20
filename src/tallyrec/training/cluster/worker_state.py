"""What a worker holds and runs during a fit.

A worker's users and items live here, outside Dask's store, which would copy, spill or silently rebuild
state that the steps change in place.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from distributed import Worker, get_worker

from tallyrec.data.dataset import Dataset
from tallyrec.data.events import occurring
from tallyrec.data.pairs import Pairs
from tallyrec.messages import OptionStyle
from tallyrec.numerics.machine import require_memory
from tallyrec.numerics.thread_limit import limited_threads
from tallyrec.numerics.threads import Threads, serial_blas
from tallyrec.training.backend import Result, TeamJob, WorkerLostError
from tallyrec.training.blocks import first_user
from tallyrec.training.cluster.channels import Channels
from tallyrec.training.cluster.peers import WorkerPeers, WorkerTeam
from tallyrec.training.cluster.relay import Relay
from tallyrec.training.cluster.transfers import Parcel
from tallyrec.training.cluster.workers import Opaque, on_worker
from tallyrec.training.segments import SegmentFactory

Key = tuple[str, int]  # a fit's unique name, and the number of one of its blocks

_states: dict[Key, "WorkerState"] = {}


@dataclass(frozen=True)
class Call:
    """A function with all but its first arguments, which only a worker has."""

    function: Callable[..., object]
    arguments: Sequence[object] = ()
    keywords: Mapping[str, object] = field(default_factory=dict)

    def __call__(self, *first: object) -> object:
        return self.function(*first, *self.arguments, **self.keywords)


class WorkerState:
    """One worker's block of users. Its methods serve those of `Backend` and `Segments`."""

    def __init__(self, block: Dataset, n_threads: int) -> None:
        self.block = block
        self.pairs = block.pairs
        self.threads = Threads(n_threads)
        self.segment: object = None
        self._channels: Channels | None = None
        self._relay: Relay | None = None
        self._job: TeamJob[object] | None = None
        self._result: object = None  # of that job

    def map_pairs(self, function: Callable[[Pairs, int], Result]) -> Result:
        return function(self.pairs, first_user(self.block))

    def map_block(self, function: Callable[[Dataset, Threads], Result]) -> Result:
        return function(self.block, self.threads)

    def connect(self, fit: str, number: int, addresses: Sequence[str]) -> None:
        """Get ready for calls and arrays from the other workers. This one is at ``addresses[number]``."""
        self.disconnect()
        worker = get_worker()
        self._channels = Channels(worker, fit, number, addresses)
        self._relay = Relay(worker, fit, number, addresses, partial(self._run_relayed, worker))

    def disconnect(self) -> None:
        """End any step that waits for another worker."""
        for link in (self._channels, self._relay):
            if link is not None:
                link.close()
        self._channels = self._relay = self.segment = None

    def make_segment(self, factory: SegmentFactory[object]) -> None:
        """All workers do this at once."""
        assert self._channels is not None
        pairs = self.pairs
        needed = factory.memory_needed(pairs, self.threads.count, len(self._channels.addresses))
        remedy = "Add workers, raise their memory limit, or use fewer factors."
        require_memory(needed, "A worker's share of the fit", remedy)
        is_used = occurring(pairs.indices, pairs.n_items) | factory.uses_every_item
        peers = WorkerPeers(self._channels, is_used, self.threads)
        self.segment = factory.make_segment(pairs, first_user(self.block), self.threads, peers)

    def call_segment(self, call: Call) -> object:
        return call(self.segment)

    def take_job(self, job: TeamJob[object]) -> None:
        self._job = job

    def run_job(self) -> None:
        """All workers do this at once."""
        assert self._channels is not None and self._job is not None
        self._channels.open()
        job, self._job = self._job, None
        with limited_threads(self.threads.count):
            self._result = job(self.block, self.threads, WorkerTeam(self._channels))

    def give_result(self) -> object:
        result, self._result = self._result, None
        self.disconnect()
        return result

    def _run_relayed(self, worker: Worker, style: OptionStyle, call: Call) -> object:
        with on_worker(worker, style), serial_blas():
            return call(self)


def install(key: Key, sent: Opaque[Dataset], n_threads: int) -> None:
    """Keep a block on this worker, with its pairs in arrays that the kernels accept."""
    block = sent.content
    indptr, indices, values = (
        np.require(array, requirements=["C", "W", "A"]) for array in block.pairs.compressed()
    )
    _states[key] = WorkerState(replace(block, pairs=Pairs(indptr, indices, values, block.n_items)), n_threads)


def run_call(key: Key, request: Opaque[Call]) -> Parcel:
    """Call a method of the `WorkerState` that was installed under ``key``."""
    if key not in _states:
        raise WorkerLostError("A worker has restarted.")
    with serial_blas():
        return Parcel(request.content(_states[key]))


def mapped_block(key: Key, function: Opaque[Callable[[Dataset], Dataset]]) -> Opaque[Dataset]:
    """The block that ``function`` makes of the one that was installed under ``key``."""
    if key not in _states:
        raise WorkerLostError("A worker has restarted.")
    return Opaque(function.content(_states[key].block))


def evict(fit: str) -> None:
    """Drop all that this worker holds for a fit."""
    for key in [key for key in _states if key[0] == fit]:
        state = _states.pop(key)
        state.disconnect()
        state.threads.abandon()
