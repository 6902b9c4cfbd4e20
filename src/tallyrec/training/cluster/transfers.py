"""Moving large values between the client and the workers, a piece at a time.

The client keeps what it fetches in a `Spool`, and reads what it sends piece by piece. So a value may be far
larger than the client's memory, as long as its bulk is in arrays.
"""

import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from distributed import Future

from tallyrec.numerics.machine import LINE_BYTES
from tallyrec.numerics.threads import spans
from tallyrec.storage.spool import PIECE_BYTES, Spool, as_bytes, joined_in_memory, release
from tallyrec.training.cluster.workers import Opaque, Workers

_PIECES_AT_ONCE = 2  # one is prepared on its worker while the other travels


class Held(NamedTuple):
    """A task's result, which stays on the worker at this address."""

    future: Future
    address: str


class _Label(NamedTuple):
    """All of a value but the bytes of its arrays."""

    pickled: bytes
    places: list[slice | int]  # of each array: its span of the bytes, or its number among the known arrays
    size: int


class Parcel:
    """A value, taken apart into a label and one run of bytes. Nothing large is copied.

    Arrays among the ``known`` are left out, because the receiver has equal ones in the same order.
    """

    def __init__(self, value: object, known: Sequence[np.ndarray] = ()) -> None:
        self._chunks: list[np.ndarray] = []
        numbers = {(array.ctypes.data, array.nbytes): number for number, array in enumerate(known)}
        buffers: list[pickle.PickleBuffer] = []
        pickled = cloudpickle.dumps(value, buffer_callback=buffers.append, protocol=5)
        places: list[slice | int] = []
        size = 0
        for buffer in buffers:
            chunk = np.frombuffer(buffer.raw(), np.uint8)
            if (number := numbers.get((chunk.ctypes.data, len(chunk)))) is not None:
                places.append(number)
                continue
            padding = np.zeros(-len(chunk) % LINE_BYTES, np.uint8)
            places.append(slice(size, size + len(chunk)))
            self._chunks += [chunk, padding]
            size += len(chunk) + len(padding)
        self.label = _Label(pickled, places, size)

    def piece(self, first: int, stop: int) -> np.ndarray:
        """A copy of the bytes from ``first`` to ``stop``."""
        starts = accumulate(map(len, self._chunks), initial=0)
        overlaps = [
            chunk[max(0, first - start) : stop - start]
            for chunk, start in zip(self._chunks, starts, strict=False)
            if first < start + len(chunk) and start < stop
        ]
        piece = np.concatenate(overlaps)
        for overlap in overlaps:
            release(overlap)
        return piece


@dataclass(frozen=True, eq=False)
class Delivery:
    """A `Parcel` that has arrived."""

    label: _Label
    content: np.ndarray  # uint8

    def opened(self, known: Sequence[np.ndarray] = ()) -> Any:
        """The value, whose arrays are views of the ``content`` or among the ``known``."""
        buffers = [
            self.content[place] if isinstance(place, slice) else as_bytes(known[place])
            for place in self.label.places
        ]
        return pickle.loads(self.label.pickled, buffers=buffers)


def deliver(
    workers: Workers, value: object, addresses: Sequence[str], known: Sequence[np.ndarray] = ()
) -> list[Future]:
    """Put a value on each of these workers, as a `Delivery`."""
    parcel = Parcel(value, known)
    labels = workers.send(parcel.label, addresses)
    pieces = [workers.send(parcel.piece(*span), addresses) for span in spans(parcel.label.size, PIECE_BYTES)]
    return [
        workers.submit(_assembled, *sent, on=address)
        for address, *sent in zip(addresses, labels, *pieces, strict=True)
    ]


def send(workers: Workers, value: object, addresses: Sequence[str]) -> list[Future]:
    """Put a value on each of these workers, as an `Opaque`."""
    return [
        workers.submit(_opened, delivery, on=address)
        for delivery, address in zip(deliver(workers, value, addresses), addresses, strict=True)
    ]


def fetch(
    workers: Workers, parcels: Sequence[Held], spool: Spool, known: Sequence[np.ndarray] = ()
) -> list[Any]:
    """The values of tasks that each return a `Parcel`, with their arrays in the ``spool``."""
    labels = workers.results([workers.submit(_label, future, on=address) for future, address in parcels])
    values = []
    for (future, address), sent in zip(parcels, labels, strict=True):
        label = sent.content
        requests = (
            workers.submit(Parcel.piece, future, *span, on=address) for span in spans(label.size, PIECE_BYTES)
        )
        values.append(Delivery(label, spool.keep(_in_turn(workers, requests), label.size)).opened(known))
    return values


def _in_turn(workers: Workers, requests: Iterator[Future]) -> Iterator[np.ndarray]:
    """The results of tasks that start only as they are drawn from ``requests``."""
    started: deque[Future] = deque()
    for request in requests:
        started.append(request)
        if len(started) == _PIECES_AT_ONCE:
            yield from workers.results([started.popleft()])
    while started:
        yield from workers.results([started.popleft()])


def _assembled(label: Opaque[_Label], *pieces: Opaque[np.ndarray]) -> Delivery:
    return Delivery(label.content, joined_in_memory((piece.content for piece in pieces), label.content.size))


def _opened(delivery: Delivery) -> Opaque[object]:
    return Opaque(delivery.opened())


def _label(parcel: Parcel) -> Opaque[_Label]:
    return Opaque(parcel.label)
