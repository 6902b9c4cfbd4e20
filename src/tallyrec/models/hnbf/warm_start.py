"""The warm start: collapsed variational sweeps over the binarized data, whose counts seed the factors.

Coordinate ascent from noise needs hundreds of epochs and settles in a poorer mode. ``kernels.soft_counts``
has the sweep.
"""

import numpy as np

from tallyrec.models.hnbf.counts import Counts
from tallyrec.models.hnbf.kernels.soft_counts import CountPriors
from tallyrec.models.hnbf.plan import USUAL_FACTORS, Plan
from tallyrec.models.hnbf.scorer import VariationalScorer
from tallyrec.models.hnbf.shard import Shard, Sweep
from tallyrec.numerics.layout import aligned_zeros, interleaved, round_up
from tallyrec.numerics.threads import spans
from tallyrec.storage.arrays import Arrays
from tallyrec.training.peers import Peers
from tallyrec.training.shards import ThreadShards
from tallyrec.training.trainer import PreviousFit
from tallyrec.training.validation import stream_key

_NOISE_STREAM = 1  # validation and a cold start draw from the other random streams
_USER_GROWTH, _ITEM_GROWTH = 0.65, 0.1  # powers of the number of factors
_MOMENTUM = 0.9
_SMOOTHING = 0.5  # how far a previous fit's counts are moved towards equal ones
_ITEMS_PER_TASK = 2**13


class WarmStart:
    """The items' side of the sweeps in one process. The shards hold the users' counts.

    The users start from noise, which separates factors that begin alike. The own items start from
    ``first_counts``, or flat.
    """

    def __init__(
        self,
        plan: Plan,
        shards: ThreadShards[Shard],
        peers: Peers,
        mean_degree: float,
        first_counts: np.ndarray | None,
    ) -> None:
        self.plan = plan
        self.shards = shards
        self.peers = peers
        # A user's prior weighs as much as a tenth of a typical history, within bounds that suit most data.
        prior_weight = float(np.clip(0.1 * mean_degree, 2, 10))
        group_size = plan.n_factors / len(plan.warm_groups)
        growth = max(group_size / USUAL_FACTORS, 1)  # more factors need more smoothing
        user_prior = np.float32(prior_weight / group_size * growth**_USER_GROWTH)
        self.priors = CountPriors(user_prior, user_prior / np.float32(8 / growth**_ITEM_GROWTH))
        self.weights = aligned_zeros(peers.n_items, round_up(plan.n_factors))  # of all items
        self.weights += self.priors.item
        self.items = Counts(peers.n_own, plan.n_factors, float(self.priors.item), self.weights[peers.own])
        if first_counts is not None:
            self.items.start_from(first_counts)
            self.share()
        self.totals = peers.all_sum(self.items.weights.sum(axis=0, dtype=np.float64))
        shards.map(Shard.start_counts, float(user_prior), stream_key(plan.seed, _NOISE_STREAM))

    def state(self) -> Arrays:
        """The arrays that a checkpoint keeps. All but the totals have a row for each own item."""
        return self.items.state() | {"totals": self.totals}

    def share(self) -> None:
        """Get from their owners the weights that the next sweep reads."""
        self.peers.share_used(self.weights, self.plan.n_factors)

    def sweep(self, with_momentum: bool) -> None:
        """Share out every pair once."""
        momentum = _MOMENTUM if with_momentum else 0.0
        stack, _ = self.shards.map_and_sum(self.weights.shape, Shard.sweep, self._next_sweep(), momentum)
        new_counts = self.peers.reduce_scatter(stack, self.plan.n_factors)

        def collect(span: tuple[int, int]) -> np.ndarray:
            return self.items.collect(slice(*span), new_counts, momentum, first=span[0])

        totals = self.shards.threads.map(collect, spans(self.peers.n_own, _ITEMS_PER_TASK))
        self.totals = self.peers.all_sum(sum(totals, np.zeros_like(self.totals)))
        self.share()

    def seed_factors(self, exposure_mean: float) -> np.ndarray:
        """Share out the pairs' values to start the shards' users, and return the own items' posterior."""
        plan = self.plan
        peers = self.peers
        shape = self.weights.shape
        stack, _ = self.shards.map_and_sum(shape, Shard.start_warm, self._next_sweep(), exposure_mean)
        stack = peers.reduce_scatter(stack, plan.n_factors)
        item_shares = stack.sum(axis=0)[:, : plan.n_factors]
        stack[...] = 0
        # Each factor of beta sums to this, and on average so does each factor of theta.
        factor_total = float(
            np.sqrt(sum(peers.all_gather(item_shares.sum(dtype=np.float64))) / plan.n_factors)
        )
        self.shards.map(Shard.set_rates, plan.prior_scale + factor_total)
        shapes = plan.factor_shape + item_shares
        rates = peers.all_sum(shapes.sum(axis=0, dtype=np.float64)) / factor_total
        return interleaved(shapes, rates)

    def _next_sweep(self) -> Sweep:
        n_factors = self.plan.n_factors
        inverse_totals = aligned_zeros(len(self.totals))
        inverse_totals[:n_factors] = 1 / self.totals[:n_factors]
        return Sweep(self.priors, self.weights, inverse_totals)


def counts_after(previous: PreviousFit[VariationalScorer], n_factors: int) -> np.ndarray:
    """The items' first counts in an update, (items, K).

    Sweeps rarely grow a new factor out of settled ones, so the new pairs get the smallest factors, in
    proportion to their number. The counts are then smoothed, to let the other factors move too.
    """
    gained = previous.degrees_gained
    loadings = previous.realigned(previous.scorer.item_loadings(), 0) + np.float32(1e-6)
    n_freed = min(round(n_factors * gained.sum() / previous.degrees.sum()), n_factors // 4)
    freed = np.argsort(loadings.sum(axis=0))[:n_freed]
    loadings[:, freed] = 0
    counts = loadings * ((previous.degrees - gained) / loadings.sum(axis=1))[:, None]
    counts[:, freed] = gained[:, None] / max(1, len(freed))
    return np.asarray((1 - _SMOOTHING) * counts + _SMOOTHING * counts.mean(axis=1, keepdims=True))
