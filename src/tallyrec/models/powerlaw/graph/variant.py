"""The graph model's steps, as the family's trainer calls them."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from tallyrec.data.events import renumbered
from tallyrec.data.pairs import Pairs
from tallyrec.models.powerlaw.draws import RunningSums, mean_weights
from tallyrec.models.powerlaw.graph import em
from tallyrec.models.powerlaw.graph.chain import GraphChain
from tallyrec.models.powerlaw.graph.scorer import QUANTITIES, GraphScorer, identified
from tallyrec.models.powerlaw.graph.settings import GraphSettings
from tallyrec.models.powerlaw.settings import PowerLawSettings
from tallyrec.models.powerlaw.variant import Variant
from tallyrec.numerics.threads import Threads
from tallyrec.training.trainer import PreviousFit

# A graph identifies tau, which grows with the square root of its edges. The prior must leave room for that.
_TAU_PRIOR_RATE = 1e-4
_MIN_WARM_PROFILE = 1e-3  # EM multiplies, so a weight that starts at zero would stay there


class Symmetric(Variant[GraphChain, RunningSums, GraphScorer]):
    """The model knows only nodes with an edge, so the others are left out until the result."""

    row_length = len(QUANTITIES)
    has_catalogue = False

    def __init__(self, settings: GraphSettings, pairs: Pairs) -> None:
        values = {field.name: getattr(settings, field.name) for field in fields(GraphSettings)}
        values["max_sweeps"] = settings._longest_chain()
        super().__init__(PowerLawSettings(**values))
        self.spec = self.spec._replace(learns_tau=True, tau_rate=_TAU_PRIOR_RATE)
        self.observed = pairs.user_degrees() > 0
        rows = pairs.take(np.flatnonzero(self.observed))
        self.pairs = Pairs(rows.indptr, renumbered(rows.indices, self.observed), rows.values, rows.n_users)
        self.edges = self.pairs.where(self.pairs.pair_users() < self.pairs.indices)

    def start(self, rng: np.random.Generator) -> GraphChain:
        return em.start(rng, self.pairs, self.settings.n_factors, self.settings.sigma)

    def warm_start(
        self, modes: Sequence[GraphChain], previous: PreviousFit[GraphScorer], threads: Threads
    ) -> None:
        """A new node keeps its fresh start."""
        old = previous.scorer
        rows = previous.item_rows[self.observed]
        is_old = rows >= 0
        posterior = old.posterior
        for index, mode in enumerate(modes):
            weights = old.weights[rows[is_old], index].astype(float)
            mode.r[is_old] = weights.mean(axis=1)
            mode.beta[is_old] = np.maximum(weights / mode.r[is_old, None], _MIN_WARM_PROFILE)
            mode.prior = mode.prior._replace(sigma=float(posterior["sigma"][index, -1]))
            em.fit_unobserved(mode)

    def improve(self, mode: GraphChain, pass_number: int, threads: Threads) -> float:
        return em.improve(mode, self.pairs, self.spec, pass_number, threads)

    def as_chain(self, mode: GraphChain) -> GraphChain:
        return mode

    def sweep(self, chain: GraphChain) -> None:
        chain.sweep(self.edges, self.spec)

    def new_sums(self) -> RunningSums:
        return RunningSums.zeros(self.pairs.n_items, self.settings.n_factors)

    def keep(self, chain: GraphChain, sums: RunningSums) -> np.ndarray:
        """A graph fixes the weights' scale, so they are summed as they are."""
        rates = chain.prior.lam / chain.r.mean() + chain.exposures  # for a new node of the mean size
        sums.add(chain.r, chain.beta, 1.0, rates)
        values = chain.hyperparameters()
        return np.array([values[name] for name in QUANTITIES])

    def scorer(
        self, chains: Sequence[GraphChain], sums: Sequence[RunningSums], rows: np.ndarray, threads: Threads
    ) -> GraphScorer:
        """A node without an edge gets the weights of a new one."""
        shapes = None if self.is_sampling else em.profile_shapes(chains[0])
        weights, variances, rates = mean_weights(sums, rows.shape[1], self.observed, shapes)
        lam = rows[..., QUANTITIES.index("lambda")].mean(axis=1, keepdims=True)
        weights[~self.observed] = lam / rates
        variances[~self.observed] = lam / rates**2
        return GraphScorer(weights, variances, rates, rows)

    def identified(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return identified(rows)
