"""Where the shards live. A fit talks to them through ``Shards`` and does not know."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.inference.variational.plan import Plan
from tallyrec.inference.variational.shard import Shard
from tallyrec.kernels.layout import aligned_zeros
from tallyrec.kernels.threads import Threads, balanced_spans


class Shards(Protocol):
    def each(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Call a method of every shard, and return the results in user order."""

    def summing(
        self, shape: tuple[int, ...], method: Callable[..., Any], *arguments: Any
    ) -> tuple[np.ndarray, list[Any]]:
        """The same for a method that first takes an array to add to. Also returns a stack of such arrays.

        The caller sums over the stack, and leaves it zero.
        """


class ThreadShards:
    """One shard for each thread."""

    def __init__(self, plan: Plan, pairs: Pairs, threads: Threads) -> None:
        self.threads = threads
        spans = balanced_spans(pairs.indptr, threads.count)
        self.shards = [Shard(plan, pairs.block(*span), np.arange(*span)) for span in spans]
        self._stack = aligned_zeros(0)

    def each(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self.threads.map(lambda shard: method(shard, *arguments), self.shards)

    def summing(
        self, shape: tuple[int, ...], method: Callable[..., Any], *arguments: Any
    ) -> tuple[np.ndarray, list[Any]]:
        if self._stack.shape[1:] != shape:
            self._stack = aligned_zeros(len(self.shards), *shape)
        tasks = zip(self.shards, self._stack, strict=True)
        return self._stack, self.threads.map(lambda task: method(*task, *arguments), tasks)
