"""How a backend makes the segments and shards of a variational fit, and the memory that they take."""

from dataclasses import dataclass

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.models.hnbf.plan import Plan
from tallyrec.models.hnbf.segment import Segment
from tallyrec.models.hnbf.shard import Shard
from tallyrec.models.hnbf.summary import DataSummary
from tallyrec.numerics.layout import round_up
from tallyrec.numerics.threads import Threads, balanced_spans
from tallyrec.training.peers import Peers
from tallyrec.training.shards import ThreadShards


@dataclass(frozen=True)
class VariationalShardFactory:
    """The `SegmentFactory` of one plan."""

    plan: Plan

    @property
    def uses_every_item(self) -> bool:
        return self.plan.is_dense

    def make_segment(self, pairs: Pairs, first_user: int, threads: Threads, peers: Peers) -> Segment:
        """The segment for the users from index ``first_user`` on."""
        runs = balanced_spans(pairs.indptr, threads.count)
        is_compact = self._is_compact(len(runs))
        shards = [
            Shard(self.plan, pairs.block(first, stop), first_user + np.arange(first, stop), is_compact)
            for first, stop in runs
        ]
        return Segment(self.plan, ThreadShards(shards, threads), peers)

    def memory_needed(self, pairs: Pairs | DataSummary, n_shards: int, n_segments: int = 1) -> float:
        """The bytes that one of a fit's ``n_segments`` processes takes beyond its data."""
        # The number of a compact shard's items grows about as the square root of its size.
        n_statistics_copies = n_shards**0.5 + 1 if self._is_compact(n_shards) else n_shards
        # Only its owner has an item's whole state. The others have its means, and rows in transit both ways.
        rows_per_item = 8 if n_segments == 1 else 6 + 6 / n_segments
        n_factor_rows = 6 * pairs.n_users + (rows_per_item + 2 * n_statistics_copies) * pairs.n_items
        needed = 16 * pairs.n_pairs + 4 * round_up(self.plan.n_factors) * n_factor_rows
        if self.plan.family == "hnbf":  # an exposure for every cell
            needed += 4 * pairs.n_users * round_up(pairs.n_items)
        return needed

    def _is_compact(self, n_shards: int) -> bool:
        """Whether shards keep statistics only for their own items. The dense models touch every item."""
        return n_shards > 2 and not self.plan.is_dense
