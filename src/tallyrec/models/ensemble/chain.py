"""One chain of the collapsed Gibbs sampler, from its start to its averaged shares.

Chains have nothing in common but the pairs, so each can run on any thread or worker.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tallyrec.data.events import occurring
from tallyrec.data.pairs import Pairs
from tallyrec.data.team import ALONE, Team
from tallyrec.models.ensemble.kernels import sweep as kernels
from tallyrec.models.ensemble.plan import N_SAMPLES, Plan
from tallyrec.models.ensemble.shares import ChainShares
from tallyrec.numerics.sorting import stable_order
from tallyrec.numerics.threads import balanced_spans, spans, stop_if_abandoned

_BLOCK_PAIRS = 2**19  # in one kernel call, which Ctrl-C cannot interrupt
_SLIGHT_SWEEPS = 4


class IndexedPairs:
    """The pairs that a chain labels, with an index of them by item, which the chains of one process share."""

    def __init__(self, pairs: Pairs, team: Team = ALONE) -> None:
        self.pairs = pairs
        self.degrees = team.all_sum(pairs.item_degrees())

    @cached_property
    def positions(self) -> np.ndarray:
        """Item by item, where each pair stands in the order by user."""
        return stable_order(self.pairs.indices)


class WarmStart(NamedTuple):
    """A chain of a previous fit, for a new chain to start from."""

    chain: ChainShares
    item_rows: np.ndarray  # each item's row in that chain, or -1 if it is new
    young_items: np.ndarray | None = None  # if only these need new shares


class ChainTask(NamedTuple):
    """All that decides a chain, apart from the pairs."""

    plan: Plan
    number: int  # with the plan's seed, this seeds the chain
    size: int
    warm_start: WarmStart | None = None

    def schedule(self) -> np.ndarray:
        """The evenly spaced sweeps after which the labels are sampled. The last ends the chain."""
        n_sweeps = self.plan.n_sweeps
        if self.warm_start is None:
            return _schedule(n_sweeps / 2, n_sweeps)
        return _schedule(n_sweeps / 6, math.ceil(n_sweeps / 2))


class ItemLists(NamedTuple):
    """Each item's factors and their counts, in the layout that `kernels.sweep` describes."""

    starts: np.ndarray
    factors: np.ndarray
    counts: np.ndarray


class Sampler:
    """The state of a running chain: the label of each pair, and the counts of those labels."""

    def __init__(
        self, indexed: IndexedPairs, labels: np.ndarray, n_factors: int, user_prior: float, item_prior: float
    ) -> None:
        """Start from ``labels`` (pairs,), which each sweep then changes in place."""
        self.pairs = indexed.pairs
        self.labels = labels
        degrees = indexed.degrees
        weights = np.array([user_prior, item_prior, item_prior * np.count_nonzero(degrees)], np.float32)
        self.prior = kernels.Prior(*(weights / np.float32(n_factors)))
        self.totals = np.bincount(labels, minlength=n_factors) + float(self.prior.all_items)
        self.lists = self._count_labels(max_entries=np.minimum(degrees, n_factors))
        self._scratch = np.zeros((4, n_factors), np.float32)
        n_blocks = 1 + len(labels) // _BLOCK_PAIRS
        self._user_blocks = [np.arange(*span) for span in balanced_spans(self.pairs.indptr, n_blocks)]

    def keep_to(self, users: np.ndarray) -> None:
        """Leave all other users' labels as they are from now on."""
        self._user_blocks = [np.intersect1d(block, users, assume_unique=True) for block in self._user_blocks]

    def sweep(self, rng: np.random.Generator) -> None:
        """Redraw every label once."""
        for users in self._user_blocks:
            key = int(rng.integers(2**63))
            kernels.sweep(
                users,
                self.pairs.indptr,
                self.pairs.indices,
                self.labels,
                *self.lists,
                self.totals,
                self.prior,
                key,
                self._scratch,
            )
            stop_if_abandoned()

    def _count_labels(self, max_entries: np.ndarray) -> ItemLists:
        """The lists of the present labels, with room for ``max_entries`` (items,) factors in each."""
        starts = np.append(0, np.cumsum(2 + 2 * max_entries))
        words = np.zeros(starts[-1], np.uint32)
        lists = ItemLists(starts, words, words.view(np.float32))
        for first in range(0, len(self.labels), _BLOCK_PAIRS):
            block = slice(first, first + _BLOCK_PAIRS)
            kernels.fill_lists(self.pairs.indices[block], self.labels[block], *lists)
            stop_if_abandoned()
        return lists


def started_sampler(indexed: IndexedPairs, task: ChainTask, rng: np.random.Generator) -> Sampler:
    """With random labels, or with those of a warm start."""
    plan, pairs = task.plan, indexed.pairs
    n_factors = plan.chain_factors(task.size)
    labels = rng.integers(n_factors, size=pairs.n_pairs, dtype=np.uint16)
    if task.warm_start is not None:
        _redraw_labels(rng, task.warm_start, pairs.indices, labels)
    return Sampler(indexed, labels, n_factors, plan.user_prior, plan.item_prior)


def run_chain(indexed: IndexedPairs, task: ChainTask) -> ChainShares:
    """Run a chain to its end, and average its samples."""
    start, pairs = task.warm_start, indexed.pairs
    rng = np.random.default_rng([task.plan.seed, task.number])
    sampler = started_sampler(indexed, task, rng)
    if start is None or start.young_items is None:
        samples = _samples(sampler, slice(None), task.schedule(), rng)
        return _tallied(task, samples, indexed.degrees, indexed.positions)

    # Only the users of the young items are swept, and all other items keep their shares.
    young = start.young_items
    positions = np.flatnonzero(occurring(young, pairs.n_items)[pairs.indices])
    sampler.keep_to(np.unique(np.searchsorted(pairs.indptr, positions, "right") - 1))
    samples = _samples(sampler, positions, _schedule(_SLIGHT_SWEEPS / 2, _SLIGHT_SWEEPS), rng)
    fresh = _tallied(task, samples, indexed.degrees[young], stable_order(pairs.indices[positions]))
    item_rows = start.item_rows.copy()
    item_rows[young] = len(start.chain.lengths) + np.arange(len(young))
    both = (np.append(*arrays) for arrays in zip(start.chain[1:], fresh[1:], strict=True))
    return ChainShares(task.size, *both).with_items(item_rows)


def _schedule(burn_in: float, n_sweeps: int) -> np.ndarray:
    return np.ceil(np.linspace(burn_in, n_sweeps, N_SAMPLES)).astype(int)


def _samples(
    sampler: Sampler, pairs: np.ndarray | slice, sampled_after: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Samples of some pairs' labels after so many sweeps, (pairs, N_SAMPLES)."""
    samples = np.empty((len(sampler.labels[pairs]), N_SAMPLES), np.uint16)
    for n_done in range(1, sampled_after[-1] + 1):
        sampler.sweep(rng)
        for column in np.flatnonzero(sampled_after == n_done):
            samples[:, column] = sampler.labels[pairs]
    return samples


def _tallied(task: ChainTask, samples: np.ndarray, degrees: np.ndarray, positions: np.ndarray) -> ChainShares:
    """The shares of items of these ``degrees``, whose rows of ``samples`` are listed in ``positions``."""
    n_factors = task.plan.chain_factors(task.size)
    indptr = np.append(0, np.cumsum(degrees))
    max_entries = int(np.minimum(degrees * N_SAMPLES // kernels.MIN_SAMPLES, n_factors).sum())
    lengths = np.empty(len(degrees), np.uint16)
    factors = np.empty(max_entries, np.uint16)
    shares = np.empty(max_entries, np.float32)
    scratch = np.zeros((2, n_factors + 1), np.int64)

    n_entries = 0
    for first, stop in balanced_spans(indptr, 1 + len(positions) // _BLOCK_PAIRS):
        unfilled = (lengths[first:stop], factors[n_entries:], shares[n_entries:])
        n_entries += kernels.tally(indptr[first : stop + 1], positions, samples, *unfilled, scratch)
        stop_if_abandoned()
    return ChainShares(task.size, lengths, factors[:n_entries].copy(), shares[:n_entries].astype(np.float16))


def _redraw_labels(rng: np.random.Generator, start: WarmStart, items: np.ndarray, labels: np.ndarray) -> None:
    """Draw each pair's label from its item's shares in a previous chain. A new item's pairs keep theirs."""
    cumulative = np.append(0, np.cumsum(start.chain.shares, dtype=np.float64))
    shares = start.chain.indptr(), start.chain.factors, cumulative
    for first, stop in spans(len(labels), _BLOCK_PAIRS):
        rows = start.item_rows[items[first:stop]]
        kernels.draw_from_shares(rows, *shares, int(rng.integers(2**63)), labels[first:stop])
        stop_if_abandoned()
