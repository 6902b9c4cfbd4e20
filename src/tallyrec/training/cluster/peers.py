"""`Team` and `Peers` on a cluster. Peers send each other the rows that the other needs, without padding."""

import math
import pickle
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tallyrec.data.team import Team
from tallyrec.numerics.rows import pack_rows, unpack_rows
from tallyrec.numerics.threads import Threads, spans
from tallyrec.training.cluster.channels import Channels
from tallyrec.training.peers import Peers, Value

RowsByPeer = Mapping[int, np.ndarray]
_RowKernel = Callable[[np.ndarray, np.ndarray, np.ndarray, bool], None]


class WorkerTeam(Team):
    """The workers at the ends of some open ``channels``."""

    def __init__(self, channels: Channels) -> None:
        self._channels = channels
        self.number = channels.number
        self.size = len(channels.addresses)

    def all_to_all(self, messages: Sequence[Value]) -> list[Value]:
        distinct = {id(messages[peer]): messages[peer] for peer in self._channels.others}
        pickled = {key: np.frombuffer(pickle.dumps(each, 5), np.uint8) for key, each in distinct.items()}
        arrivals = self._channels.exchange(
            (peer, pickled[id(messages[peer])]) for peer in self._channels.others
        )
        received = {peer: pickle.loads(content.data) for peer, content in arrivals}
        return [received.get(peer, own) for peer, own in enumerate(messages)]


class WorkerPeers(Peers):
    """The workers own equal spans of the items. ``is_used`` marks the items that this one uses.

    All workers must be making theirs at the same time.
    """

    def __init__(self, channels: Channels, is_used: np.ndarray, threads: Threads) -> None:
        super().__init__(len(is_used))
        self.channels = channels
        self.threads = threads
        self._buffer = np.empty(0, np.float32)  # of the rows that are on their way out
        self._team = WorkerTeam(channels)
        owned = self._team.spans(self.n_items)
        self.own = owned[channels.number]

        ours = {peer: is_used[owned[peer]] for peer in channels.others}
        channels.open()
        theirs = {peer: mask.view(bool) for peer, mask in channels.exchange(ours.items())}
        # Items that a peer owns, by whether this worker uses them, and own items by whether the peer does
        self._used = {peer: owned[peer].start + np.flatnonzero(mask) for peer, mask in ours.items()}
        self._unused = {peer: owned[peer].start + np.flatnonzero(~mask) for peer, mask in ours.items()}
        self._wanted = {peer: self.own.start + np.flatnonzero(mask) for peer, mask in theirs.items()}
        self._unwanted = {peer: self.own.start + np.flatnonzero(~mask) for peer, mask in theirs.items()}

    def all_gather(self, value: Value) -> list[Value]:
        return self._team.all_gather(value)

    def reduce_scatter(self, stack: np.ndarray, n_factors: int) -> np.ndarray:
        def merge_copies(span: tuple[int, int]) -> None:
            first, *others = stack[:, slice(*span)]
            for other in others:
                first += other
                other[...] = 0

        if len(stack) > 1:
            self.threads.map(merge_copies, spans(self.n_items, 2**11))
        self._exchange_rows(stack[0], n_factors, self._used, self._wanted, is_sum=True)
        return stack[:1, self.own]

    def share_used(self, array: np.ndarray, n_factors: int) -> None:
        self._exchange_rows(array, n_factors, self._wanted, self._used, is_sum=False)

    def share_unused(self, array: np.ndarray, n_factors: int) -> None:
        self._exchange_rows(array, n_factors, self._unwanted, self._unused, is_sum=False)

    def _exchange_rows(
        self, array: np.ndarray, n_factors: int, outgoing: RowsByPeer, incoming: RowsByPeer, is_sum: bool
    ) -> None:
        """Send and receive rows. In a sum the sent rows are left zero, and the received ones are added."""
        matrix = array.reshape(self.n_items, -1)
        length = n_factors * math.prod(array.shape[2:])
        ends = np.cumsum([0, *(length * len(rows) for rows in outgoing.values())])
        if len(self._buffer) < ends[-1]:
            self._buffer = np.empty(ends[-1], np.float32)

        def packed(peer: int, start: int, stop: int) -> tuple[int, np.ndarray]:
            message = self._buffer[start:stop].reshape(-1, length)
            self._move(pack_rows, matrix, outgoing[peer], message, is_sum)
            return peer, message

        for peer, message in self.channels.exchange(map(packed, outgoing, ends, ends[1:])):
            received = message.view(np.float32).reshape(-1, length)
            self._move(unpack_rows, matrix, incoming[peer], received, is_sum)

    def _move(
        self, kernel: _RowKernel, matrix: np.ndarray, rows: np.ndarray, packed: np.ndarray, is_sum: bool
    ) -> None:
        """Run a kernel of `numerics.rows` on all threads."""
        pieces = [slice(*span) for span in spans(len(rows), 1 + len(rows) // self.threads.count)]
        self.threads.map(lambda piece: kernel(matrix, rows[piece], packed[piece], is_sum), pieces)
