"""Where a fit's data lies and its work runs. This is one machine's threads; `cluster` has Dask's workers."""

from collections.abc import Callable, Sequence
from typing import Concatenate, Generic, TypeVar

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.pairs import Pairs
from tallyrec.data.team import ALONE, Team
from tallyrec.data.values import ValueKind
from tallyrec.numerics.pair_hashes import events_hash, pairs_hash
from tallyrec.numerics.threads import Threads, spans
from tallyrec.storage.archive import digest
from tallyrec.storage.dataset import dataset_digest
from tallyrec.storage.spool import release
from tallyrec.training.segments import SegmentFactory, Segments, SegmentT
from tallyrec.training.shards import Arguments
from tallyrec.training.validation import ValidationSplit, validation_split

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")
Other = TypeVar("Other")

TeamJob = Callable[[Dataset, Threads, Team], Result]
"""Work on one block of users, with the processes that have the other blocks."""

_HASHED_EVENTS = 2**19  # at a time


class WorkerLostError(Exception):
    """Some of the fit's state has gone with a worker. After `Backend.recover`, the fit can start again."""


class Tasks(Generic[Shared]):
    """Runs independent tasks, such as chains, that all need one object made from the training data."""

    def __init__(self, shared: Shared, threads: Threads) -> None:
        self.shared = shared
        self.threads = threads

    def map(self, function: Callable[[Shared, Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Call ``function(shared, task)`` for each task."""
        return self.threads.map(lambda task: function(self.shared, task), tasks)


class Backend:
    """Runs a family's steps over the training data, knowing nothing of their mathematics.

    If the data `is_sharded`, no process can have it whole. A step then runs on all the blocks of users
    `together`, or on a `sample`. Otherwise `run` and `tasks` serve too.
    """

    is_local = True
    is_sharded = False
    sampled_share = 1.0  # of the users, in the `sample`

    def __init__(self, data: Dataset, threads: Threads) -> None:
        self._data = data
        self.threads = threads  # of this process

    @property
    def n_slots(self) -> int:
        """How many `tasks` run at once. If the data is sharded, the threads that every process has."""
        return self.threads.count

    @property
    def value_kind(self) -> ValueKind:
        """What the training data's values measure."""
        return self._data.value_kind

    def validation_split(self, user_share: float, pair_share: float, key: int) -> ValidationSplit:
        """`validation.validation_split` for the training data, without gathering it."""
        return validation_split(self._data, user_share, pair_share, key)

    def gather(self) -> Dataset:
        """The whole training data. A cluster's pairs are mapped from a file, and take memory once read."""
        return self._data

    def map_blocks(self, function: Callable[[Pairs, int], Result]) -> list[Result]:
        """Call ``function(pairs, first_user)`` on each process's block of users, without moving the pairs."""
        return [function(self._data.pairs, 0)]

    def item_degrees(self) -> np.ndarray:
        """The number of pairs of each item."""
        return np.asarray(np.sum(self.map_blocks(_item_degrees), axis=0))

    def segments(self, factory: SegmentFactory[SegmentT]) -> Segments[SegmentT]:
        """Make a segment of the fit in each process, from its block of users."""
        return Segments(factory, self._data.pairs, self.threads)

    def tasks(self, prepare: Callable[[Dataset], Shared]) -> Tasks[Shared]:
        """Get ready for tasks that share ``prepare(data)``, which each process works out once."""
        return Tasks(prepare(self._data), self.threads)

    def run(
        self,
        function: Callable[Concatenate[Dataset, Threads, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """Call ``function(data, threads, ...)`` in one process that has the whole training data."""
        return function(self._data, self.threads, *arguments, **keywords)

    def run_both(
        self, first: Callable[[Dataset, Threads], Result], second: Callable[[Dataset, Threads], Other]
    ) -> tuple[Result, Other]:
        """`run` two jobs that need nothing of each other. A cluster runs them at once, on two workers."""
        return first(self._data, self.threads), second(self._data, self.threads)

    def together(self, job: TeamJob[Result]) -> list[Result]:
        """Call a job on all blocks at once. Data that is not sharded is one block. It ends any `segments`."""
        return [self.run(job, ALONE)]

    def sample(self) -> "Backend":
        """`over` as many of the users as one process can take. The others have no pairs there."""
        return self

    def close_sample(self) -> None:
        """Drop what other processes hold for the `sample`."""

    def run_everywhere(self, function: Callable[[Dataset, Threads], None]) -> None:
        """Call a function in every process, on all the data that it works with."""
        function(self._data, self.threads)

    def over(self, data: Dataset) -> "Backend":
        """A back end for other data, in the same place. It lasts until it or this one is closed."""
        return Backend(data, self.threads)

    def mapped(self, function: Callable[[Dataset], Dataset]) -> "Backend":
        """`over` what ``function`` makes of each block, where that block lies."""
        return self.over(function(self._data))

    def change_outline(self, change: Callable[[Dataset], Dataset]) -> None:
        """Change the ids or the tables that `gather` will put around the `mapped` blocks."""
        self._data = change(self._data)

    def close(self) -> None:
        """Drop what other processes hold for this back end."""

    def recover(self) -> None:
        """Get ready to start again after a `WorkerLostError`, which one machine never raises."""

    def digest(self) -> str:
        """A checksum of the training data, whichever way it is shared out."""
        hashes = [str(sum(self.map_blocks(_block_hash)) % 2**64)]
        if self._data.events is not None:
            hashes += _event_hashes(self.gather())
        return dataset_digest(self._data, hashes)


def _event_hashes(data: Dataset) -> list[str]:
    """Checksums of the events and of each of their columns, which do not depend on the order of the rows."""
    events = data.events
    assert events is not None

    def with_each_event(cells: np.ndarray) -> str:
        total = 0
        for span in spans(len(events), _HASHED_EVENTS):
            users, items, own, times = (
                each[slice(*span)] for each in (events.users, events.items, cells, events.times)
            )
            total += int(events_hash(users, items, own.view("u4"), times.view("i8")))
            for piece in (users, items, own, times):
                release(piece)
        return str(total % 2**64)

    hashes = [with_each_event(events.values)]
    for name, column in sorted(data.event_columns.items()):
        hashes += [digest(name, column.vocabulary.to_arrays()), with_each_event(column.indices)]
    return hashes


def _item_degrees(pairs: Pairs, first_user: int) -> np.ndarray:
    return pairs.item_degrees()


def _block_hash(pairs: Pairs, first_user: int) -> int:
    return int(pairs_hash(pairs.indptr, pairs.indices, pairs.values.view("u4"), first_user))
