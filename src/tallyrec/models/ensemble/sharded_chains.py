"""Chains over a sharded log, as in approximate distributed LDA (Newman, Asuncion, Smyth and Welling, 2009).

Each process sweeps its own users against its own copy of the items' counts. After every sweep, an item's
owner adds up how the copies have changed, and sends the result back.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from tallyrec.data.dataset import Dataset
from tallyrec.data.questions import ranges
from tallyrec.data.team import Team
from tallyrec.models.ensemble.chain import ChainTask, IndexedPairs, started_sampler
from tallyrec.models.ensemble.kernels import sweep as kernels
from tallyrec.models.ensemble.plan import N_SAMPLES
from tallyrec.models.ensemble.shares import ChainShares
from tallyrec.numerics.threads import Threads


def run_sharded_chains(
    tasks: Sequence[ChainTask], block: Dataset, threads: Threads, team: Team
) -> list[ChainShares]:
    """Run some chains side by side. Returns their shares for the items that this process owns."""
    indexed = IndexedPairs(block.pairs, team)
    chains = running = [ShardedChain(indexed, task, team) for task in tasks]
    while running:
        threads.map(ShardedChain.sweep, running)
        for chain in running:
            chain.agree()
        running = [chain for chain in running if not chain.is_finished]
    return [chain.own_shares() for chain in chains]


class ShardedChain:
    """One process's part of a chain. Its counts are those of all the labels after each `agree`."""

    def __init__(self, indexed: IndexedPairs, task: ChainTask, team: Team) -> None:
        self._task = task
        self._team = team
        self._rng = np.random.default_rng([task.plan.seed, task.number, team.number])
        self.sampler = started_sampler(indexed, task, self._rng)
        self._sampled_after = task.schedule()
        self._n_sweeps = 0

        starts, n_factors = self.sampler.lists.starts, len(self.sampler.totals)
        own = team.own(len(indexed.degrees))
        self._degrees = indexed.degrees[own]
        self._words = [slice(starts[span.start], starts[span.stop]) for span in team.spans(len(starts) - 1)]
        self._starts = starts[own.start : own.stop + 1] - starts[own.start]
        self._agreed = np.zeros(self._starts[-1], np.uint32)  # the own items' lists, before the last sweep
        self._tallies = csr_array((len(self._degrees), n_factors), dtype=np.float32)
        self.agree()

    @property
    def is_finished(self) -> bool:
        return bool(self._n_sweeps == self._sampled_after[-1])

    def sweep(self) -> None:
        """Redraw the labels of the own users."""
        self.sampler.sweep(self._rng)
        self._n_sweeps += 1

    def agree(self) -> None:
        """Bring the counts up to date with the other processes' labels, and tally them if a sample is due."""
        sampler, team = self.sampler, self._team
        words, n_factors = sampler.lists.factors, len(sampler.totals)
        parts = np.stack([*team.all_to_all([words[span] for span in self._words]), self._agreed])
        kernels.combine_lists(
            self._starts,
            (parts, parts.view(np.float32)),
            np.append(np.ones(team.size), 1 - team.size),
            (self._agreed, self._agreed.view(np.float32)),
            np.zeros(n_factors),
        )
        for span, agreed in zip(self._words, team.all_gather(self._agreed), strict=True):
            words[span] = agreed
        own_totals = np.bincount(sampler.labels, minlength=n_factors)
        sampler.totals[:] = team.all_sum(own_totals) + float(sampler.prior.all_items)
        if n_due := np.count_nonzero(self._sampled_after == self._n_sweeps):
            self._tallies += self._own_counts() * np.float32(n_due)

    def own_shares(self) -> ChainShares:
        """As `kernels.tally` gives them."""
        tallies = self._tallies
        tallies.data[tallies.data < kernels.MIN_SAMPLES] = 0
        tallies.eliminate_zeros()
        lengths = np.diff(tallies.indptr)
        shares = (tallies.data / np.repeat(N_SAMPLES * self._degrees, lengths)).astype(np.float16)
        return ChainShares(
            self._task.size, lengths.astype(np.uint16), tallies.indices.astype(np.uint16), shares
        )

    def _own_counts(self) -> csr_array:
        """The agreed lists as (own items, factors)."""
        firsts = self._starts[:-1] // 2
        entries = self._agreed.reshape(-1, 2)
        lengths = (entries[firsts, 0] // 2).astype(np.int64)
        factors, counts = entries[ranges(firsts + 1, lengths)[1]].T
        arrays = counts.view(np.float32), factors.astype(np.int32), np.append(0, np.cumsum(lengths))
        return csr_array(arrays, shape=self._tallies.shape)
