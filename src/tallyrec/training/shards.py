"""Shards of users, and the map and reduce over them that make an epoch.

A family defines what a shard holds and does. This module only runs them on a process's threads.
"""

from collections.abc import Callable, Sequence
from typing import Concatenate, Generic, ParamSpec, Protocol, TypeVar

import numpy as np

from tallyrec.numerics.layout import aligned_zeros
from tallyrec.numerics.sparse import move_rows
from tallyrec.numerics.threads import Threads, spans

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Shard(Protocol):
    """A run of users, with a family's state for them."""

    @property
    def own_items(self) -> np.ndarray | None:
        """The ascending items for which the shard keeps a row of statistics, or None for every item."""


ShardT = TypeVar("ShardT", bound=Shard, covariant=True)


class ThreadShards(Generic[ShardT]):
    """Consecutive shards, at most one for each thread. Results come in user order.

    A shard either adds to a full copy of the item statistics, or keeps rows for its own items only. In a
    long-tailed catalogue those are few, and they are merged into one copy after each step.
    """

    def __init__(self, shards: Sequence[ShardT], threads: Threads) -> None:
        self.threads = threads
        self.shards = shards
        self._own_items = [shard.own_items for shard in self.shards if shard.own_items is not None]
        self._stack = aligned_zeros(0)
        self._statistics: list[np.ndarray] = []  # what each shard adds to

    def map(
        self,
        method: Callable[Concatenate[ShardT, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> list[Result]:
        """Call a method of every shard."""
        return self.threads.map(lambda shard: method(shard, *arguments, **keywords), self.shards)

    def map_and_sum(
        self,
        shape: tuple[int, ...],
        method: Callable[Concatenate[ShardT, np.ndarray, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> tuple[np.ndarray, list[Result]]:
        """Call a method whose first argument is an array of item statistics to add to.

        ``shape`` is (items, ...). Also returns a stack of such arrays, which the caller sums and leaves zero.
        """
        if self._stack.shape[1:] != shape:
            self._allocate(shape)
        tasks = zip(self.shards, self._statistics, strict=True)
        results = self.threads.map(lambda task: method(task[0], task[1], *arguments, **keywords), tasks)
        if self._own_items:
            n_items = shape[0]
            self.threads.map(self._merge, spans(n_items, 1 + n_items // self.threads.count))
        return self._stack, results

    def _allocate(self, shape: tuple[int, ...]) -> None:
        if self._own_items:
            self._stack = aligned_zeros(1, *shape)
            self._statistics = [aligned_zeros(len(items), *shape[1:]) for items in self._own_items]
        else:
            self._stack = aligned_zeros(len(self.shards), *shape)
            self._statistics = list(self._stack)

    def _merge(self, span: tuple[int, int]) -> None:
        """Move every shard's rows for a span of items into the one full copy."""
        row_length = self._stack[0, 0].size
        for items, statistics in zip(self._own_items, self._statistics, strict=True):
            rows = slice(*items.searchsorted(span))
            move_rows(statistics[rows].reshape(-1), items[rows], self._stack.reshape(-1), row_length)
