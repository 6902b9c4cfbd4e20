"""A fit that is divided among processes. Each has a segment: a run of users, and a span of the items.

A family defines what a segment holds and does. A back end only decides where the segments run.
"""

from collections.abc import Callable, Sequence
from typing import Concatenate, Generic, Protocol, TypeVar

from tallyrec.data.pairs import Pairs
from tallyrec.numerics.threads import Threads
from tallyrec.training.peers import Peers
from tallyrec.training.shards import Arguments, Result

Argument = TypeVar("Argument")
SegmentT = TypeVar("SegmentT", covariant=True)


class SegmentFactory(Protocol[SegmentT]):
    """Makes a family's segments. It is pickled and sent to a cluster's workers."""

    @property
    def uses_every_item(self) -> bool:
        """Whether a step reads and adds to the rows of items that the segment has no pair with."""

    def make_segment(self, pairs: Pairs, first_user: int, threads: Threads, peers: Peers) -> SegmentT:
        """The segment for the users from index ``first_user`` on."""

    def memory_needed(self, pairs: Pairs, n_shards: int, n_segments: int) -> float:
        """Bytes that one of ``n_segments`` processes needs for so many shards over these pairs."""


class Segments(Generic[SegmentT]):
    """Every segment of a fit, as its trainer sees them. Here there is one; `cluster` has one a worker."""

    def __init__(self, factory: SegmentFactory[SegmentT], pairs: Pairs, threads: Threads) -> None:
        self.segment = factory.make_segment(pairs, 0, threads, Peers(pairs.n_items))

    def run(
        self,
        method: Callable[Concatenate[SegmentT, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """Call a method of all segments at once, which may use their `Peers`. They give one small answer."""
        return method(self.segment, *arguments, **keywords)

    def map(self, method: Callable[[SegmentT], Result]) -> list[Result]:
        """Each segment's answer, of any size, in user order. The method must not use the `Peers`."""
        return [method(self.segment)]

    def scatter(self, method: Callable[[SegmentT, Argument], None], arguments: Sequence[Argument]) -> None:
        """Give each segment an argument of its own, of any size. The method must not use the `Peers`."""
        (argument,) = arguments
        method(self.segment, argument)
