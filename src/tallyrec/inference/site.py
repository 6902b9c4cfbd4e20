"""Where a fit's pairs lie and its work is done. This is one machine; see also ``tallyrec.cluster``."""

from collections.abc import Callable, Sequence
from typing import Any

from tallyrec.data.pairs import Pairs
from tallyrec.inference.variational.defaults import Census
from tallyrec.inference.variational.plan import Plan
from tallyrec.inference.variational.shards import Shards, ThreadShards
from tallyrec.kernels.labels import pairs_hash
from tallyrec.kernels.threads import Threads


class SiteLostError(Exception):
    """Part of the fit's state has gone with a worker. After ``recover``, the fit can be started again."""


class Site:
    is_local = True

    def __init__(self, pairs: Pairs, threads: Threads) -> None:
        self._pairs, self.threads = pairs, threads

    @property
    def n_slots(self) -> int:
        """How many tasks of ``map`` run at once."""
        return self.threads.count

    def pairs(self) -> Pairs:
        """All the pairs, in this process."""
        return self._pairs

    def census(self) -> Census:
        return Census.of(self._pairs)

    def fingerprint(self) -> int:
        return fingerprint(self._pairs, 0)

    def shards(self, plan: Plan) -> Shards:
        return ThreadShards(plan, self._pairs, self.threads)

    def map(self, function: Callable[..., Any], shared: Any, tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
        """``function(shared, *task)`` for each task. ``shared`` is large, and seldom another object."""
        return self.threads.map(lambda task: function(shared, *task), tasks)

    def recover(self) -> None:
        """Nothing is lost on one machine."""


def fingerprint(pairs: Pairs, first_user: int) -> int:
    """A hash that adds up, modulo 2^64, over blocks of users."""
    return int(pairs_hash(pairs.indptr, pairs.indices, pairs.values.view("u4"), first_user))
