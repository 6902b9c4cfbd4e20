"""`Segments` on a cluster, one on each worker that has a block of users."""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, Generic, cast

from tallyrec.messages import current_spelling
from tallyrec.training.cluster.relay import call_together
from tallyrec.training.cluster.worker_state import Call, WorkerState
from tallyrec.training.cluster.workers import Workers
from tallyrec.training.segments import SegmentFactory, SegmentT
from tallyrec.training.shards import Argument, Arguments, Result


class ClusterSegments(Generic[SegmentT]):
    """``call_each`` makes one call of the `WorkerState` at each of the ``addresses``, as a task."""

    def __init__(
        self,
        factory: SegmentFactory[SegmentT],
        workers: Workers,
        addresses: Sequence[str],
        fit: str,
        call_each: Callable[[Sequence[Call]], list[Any]],
    ) -> None:
        self.workers = workers
        self.addresses = addresses
        self.fit = fit
        self.call_each = call_each
        call_each([Call(WorkerState.connect, (fit, number, addresses)) for number in range(len(addresses))])
        self._call_together(Call(WorkerState.make_segment, (factory,)))

    def run(
        self,
        method: Callable[Concatenate[SegmentT, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        return cast(Result, self._call_together(_of_segment(Call(method, arguments, keywords))))

    def map(self, method: Callable[[SegmentT], Result]) -> list[Result]:
        return self.call_each([_of_segment(Call(method))] * len(self.addresses))

    def scatter(self, method: Callable[[SegmentT, Argument], None], arguments: Sequence[Argument]) -> None:
        self.call_each([_of_segment(Call(method, (argument,))) for argument in arguments])

    def _call_together(self, call: Call) -> object:
        return call_together(self.workers, self.addresses[0], self.fit, current_spelling(), call)


def _of_segment(call: Call) -> Call:
    return Call(WorkerState.call_segment, (call,))
