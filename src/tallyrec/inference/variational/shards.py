"""Where the shards live. A fit talks to them through ``Shards`` and does not know."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.inference.variational.defaults import is_compact
from tallyrec.inference.variational.plan import Plan
from tallyrec.inference.variational.shard import Shard
from tallyrec.kernels.layout import aligned_zeros
from tallyrec.kernels.sparse import move_rows
from tallyrec.kernels.threads import Threads, balanced_spans, spans


class Shards(Protocol):
    def each(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Call a method of every shard, and return the results in user order."""

    def summing(
        self, shape: tuple[int, ...], method: Callable[..., Any], *arguments: Any
    ) -> tuple[np.ndarray, list[Any]]:
        """The same for a method that first takes an array to add to. Also returns a stack of such arrays.

        The caller sums over the stack, and leaves it zero.
        """

    def each_own(self, method: Callable[..., Any], arguments: list[Any]) -> None:
        """Call a method of every shard with an argument of its own."""


class ThreadShards:
    """One shard for each thread, of the users from ``first_user`` on.

    A few shards each add to a full copy of the item statistics. Many keep rows only for the items that they
    have, which in a long-tailed catalogue is a small part, and these are then merged into one copy.
    """

    def __init__(self, plan: Plan, pairs: Pairs, threads: Threads, first_user: int = 0) -> None:
        self.threads, runs = threads, balanced_spans(pairs.indptr, threads.count)
        self.compact = is_compact(plan, len(runs))
        self.shards = [
            Shard(plan, pairs.block(*run), first_user + np.arange(*run), self.compact) for run in runs
        ]
        self._stack, self._own = aligned_zeros(0), [aligned_zeros(0)]

    def each(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.threads.map(lambda shard: method(shard, *arguments), self.shards)

    def summing(
        self, shape: tuple[int, ...], method: Callable[..., Any], *arguments: Any
    ) -> tuple[np.ndarray, list[Any]]:
        if self._stack.shape[1:] != shape:
            self._stack = aligned_zeros(1 if self.compact else len(self.shards), *shape)
            self._own = list(self._stack)
            if self.compact:
                self._own = [aligned_zeros(len(shard.slots.items), *shape[1:]) for shard in self.shards]
        tasks = zip(self.shards, self._own, strict=True)
        results = self.threads.map(lambda task: method(*task, *arguments), tasks)
        if self.compact:
            self.threads.map(self._merge, spans(shape[0], 1 + shape[0] // self.threads.count))
        return self._stack, results

    def each_own(self, method: Callable[..., Any], arguments: list[Any]) -> None:
        self.threads.map(lambda task: method(*task), zip(self.shards, arguments, strict=True))

    def _merge(self, span: tuple[int, int]) -> None:
        for shard, own in zip(self.shards, self._own, strict=True):
            rows = slice(*shard.slots.items.searchsorted(span))
            move_rows(
                own[rows].reshape(-1),
                shard.slots.items[rows],
                self._stack.reshape(-1),
                self._stack[0, 0].size,
            )
