"""One process's segment of a variational fit: the steps that its shards and its items take together."""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from tallyrec.models.hnbf.elbo import prior_terms, user_terms
from tallyrec.models.hnbf.items import Items
from tallyrec.models.hnbf.plan import Plan
from tallyrec.models.hnbf.posterior import cold_posterior, posterior_means
from tallyrec.models.hnbf.shard import Shard
from tallyrec.models.hnbf.warm_start import WarmStart
from tallyrec.storage.arrays import Arrays, State, copy_into, prefixed, unprefixed
from tallyrec.storage.spool import concatenated
from tallyrec.training.peers import Peers
from tallyrec.training.shards import ThreadShards
from tallyrec.training.trainer import Record
from tallyrec.training.validation import ValidationSplit, stream_key

_TOTALS = "items.totals"  # the one saved array that all segments have whole

# The random streams of a seed. Validation has stream 0, and the warm start has stream 1.
_COLD_USERS_STREAM = 2
_COLD_ITEMS_STREAM = 3


class Size(NamedTuple):
    """The lengths of a segment's or a shard's saved arrays."""

    n_users: int
    n_pairs: int  # that are not held out
    n_items: int = 0


class Fit(NamedTuple):
    """What a segment gives to the scorer."""

    user_posterior: np.ndarray
    item_posterior: np.ndarray
    zero_factors: np.ndarray | None
    item_totals: np.ndarray  # over the items of all segments
    exposure_mean: float


class Segment:
    """A run of users, in one shard for each thread, and a span of the items.

    On one machine there is one segment. The methods that `Segments.run` calls answer for the whole fit.
    """

    items: Items  # from the end of the warm start

    def __init__(self, plan: Plan, shards: ThreadShards[Shard], peers: Peers) -> None:
        self.plan = plan
        self.shards = shards
        self.peers = peers
        self._warm_start: WarmStart | None = None  # while the sweeps run
        self._first_counts: np.ndarray | None = None

    # Validation

    def hold_out(self, split: ValidationSplit) -> int:
        """Set pairs aside for validation, and return their number."""
        counts = self.shards.map(Shard.hold_out, split)
        return sum(self.peers.all_gather(sum(counts)))

    def validate(self) -> float:
        """The stopping rule's measure on the held-out pairs."""
        items = self.items.whole_view() if self.plan.stopping == "ranking" else self.items.view()
        total, count = self.peers.all_sum(np.sum(self.shards.map(Shard.validate, items), axis=0))
        return float(total / count)

    def release_held_out(self, after_epochs: bool) -> None:
        """Return the held-out pairs to the fit."""
        self.shards.map(Shard.release_held_out, self.items.exposure_mean if after_epochs else 0.0)

    # Starting

    def set_first_counts(self, counts: np.ndarray) -> None:
        """Have `start_counts` begin from these counts of the own items, and not from noise."""
        self._first_counts = counts

    def start_counts(self, mean_degree: float) -> None:
        """Begin the warm start. ``mean_degree`` is that of all users."""
        self._warm_start = WarmStart(self.plan, self.shards, self.peers, mean_degree, self._first_counts)
        self._first_counts = None

    def sweep(self, with_momentum: bool) -> None:
        """One sweep of the warm start."""
        assert self._warm_start is not None
        self._warm_start.sweep(with_momentum)

    def start_epochs(self, n_pairs: int, mean_value: float) -> None:
        """Seed the users and items from the warm start's counts, or from noise if there was none.

        The arguments describe all the training pairs.
        """
        plan = self.plan
        peers = self.peers
        exposure_mean = mean_value / 3  # the largest value that `Items.update_exposure_mean` gives h+
        if self._warm_start is None:
            self.shards.map(Shard.start_cold, stream_key(plan.seed, _COLD_USERS_STREAM))
            own_items = np.arange(peers.own.start, peers.own.stop)
            posterior = cold_posterior(plan, own_items, stream_key(plan.seed, _COLD_ITEMS_STREAM))
        else:
            posterior = self._warm_start.seed_factors(exposure_mean)
            self._warm_start = None
        totals = posterior_means(posterior, plan.n_factors).sum(axis=0, dtype=np.float64)
        self.items = items = Items(plan, peers, posterior, peers.all_sum(totals), exposure_mean)
        # No row's scores can add up to much more than all the values, or from a cold start than the prior's.
        prior_score = plan.factor_shape * plan.scale_rate / plan.scale_shape * items.totals.sum()
        items.activate_zero_model_if_needed(max(mean_value * n_pairs, prior_score))
        items.share()

    # Coordinate ascent

    def run_epoch(self, n_pairs: int, mean_value: float) -> Record:
        """Update all users and then all items, and return the epoch's row of the trace, not yet validated.

        The arguments describe the pairs of the whole fit.
        """
        items = self.items
        zero_model_active = items.zero_factors is not None
        statistics, sums_by_shard = self.shards.map_and_sum(items.means.shape, Shard.step, items.view())
        own_statistics = self.peers.reduce_scatter(statistics, self.plan.n_factors)
        user_sums = items.sum_over_peers(reduce(operator.add, sums_by_shard))
        change = items.update(own_statistics, user_sums, self.shards.threads)
        items.share()
        record = {"change": change, "validation": math.nan}
        if self.plan.learns_exposure:
            items.update_exposure_mean(user_sums, n_pairs, mean_value)
            record["exposure_mean"] = items.exposure_mean
        if self.plan.family == "fasthnbf":
            record["zero_model_active"] = zero_model_active
        return record

    def elbo(self) -> float:
        """The evidence lower bound of the pairs that are in the fit now."""
        items = self.items
        of_users = sum(self.shards.map(lambda shard: user_terms(shard.users, items.view())))
        return sum(self.peers.all_gather(of_users + prior_terms(self.plan, items.posterior, items.scales)))

    def finish(self) -> Fit:
        """The segment's users and items as they are served."""
        items = self.items
        return Fit(
            user_posterior=np.concatenate(self.shards.map(Shard.finish, items.view())),
            item_posterior=np.array(items.posterior[:, : self.plan.n_factors]),
            zero_factors=items.zero_factors.factors if items.zero_factors else None,
            item_totals=items.totals,
            exposure_mean=items.exposure_mean,
        )

    # Checkpoints

    def size(self) -> Size:
        """The lengths of the arrays that `resume` takes."""
        n_users, n_pairs = np.sum(self.shards.map(Shard.size), axis=0)
        return Size(int(n_users), int(n_pairs), self.peers.n_own)

    def state(self) -> State:
        """What changes, of this segment's users and items."""
        users = prefixed("users", joined(self.shards.map(Shard.state)))
        if self._warm_start is not None:
            return State({}, prefixed("items", self._warm_start.state()) | users)
        header = {"exposure_mean": self.items.exposure_mean}
        return State(header, prefixed("items", self.items.state()) | users)

    def resume(self, state: State) -> None:
        """Take up a saved `state`."""
        item_arrays = unprefixed("items", state.arrays)
        if self._warm_start is not None and "sweeps" in state.header:
            copy_into(self._warm_start.state(), item_arrays)
        else:
            self._warm_start = None
            self.items = Items.resumed(self.plan, self.peers, state.number("exposure_mean"), item_arrays)
        sizes = [Size(*size) for size in self.shards.map(Shard.size)]
        for shard, own in zip(self.shards.shards, cut_to_sizes(state.arrays, sizes), strict=True):
            shard.resume(unprefixed("users", own))

    def share_items(self) -> None:
        """Pass on the items' state, once `resume` has given it to their owners."""
        (self._warm_start or self.items).share()


def joined(pieces: Sequence[Arrays]) -> Arrays:
    """The saved arrays of consecutive segments or shards, end to end."""
    return {
        name: array if name == _TOTALS else concatenated([piece[name] for piece in pieces])
        for name, array in pieces[0].items()
    }


def cut_to_sizes(arrays: Arrays, sizes: Sequence[Size]) -> list[Arrays]:
    """Cut saved arrays to fit the present segments or shards, which need not be those that saved them."""
    user_cuts, pair_cuts, item_cuts = np.cumsum(sizes, axis=0)[:-1].T
    pieces: list[Arrays] = [{} for _ in sizes]
    for name, array in arrays.items():
        if name == _TOTALS or array.ndim == 0:
            cut = [array] * len(sizes)
        elif name.startswith("items."):
            cut = np.split(array, item_cuts)
        else:
            cut = np.split(array, pair_cuts if name.startswith("users.pair.") else user_cuts)
        for piece, rows in zip(pieces, cut, strict=True):
            piece[name] = rows
    return pieces
