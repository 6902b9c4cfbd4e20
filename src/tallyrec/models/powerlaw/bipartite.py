"""The plain variant of the model: a fixed set of users, and a catalogue that grows with them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.events import renumbered
from tallyrec.data.pairs import Pairs
from tallyrec.models.powerlaw import em
from tallyrec.models.powerlaw.chain import Chain
from tallyrec.models.powerlaw.draws import Draws, RunningSums, as_row, mean_weights, row_length
from tallyrec.models.powerlaw.scorer import PowerLawScorer
from tallyrec.models.powerlaw.settings import PowerLawSettings
from tallyrec.models.powerlaw.variant import Variant
from tallyrec.numerics.threads import Threads
from tallyrec.training.trainer import PreviousFit

# With few users, a chain's masses and rates wander over dozens of orders of magnitude. EM works in float32,
# so an update starts it within these bounds. A mass only sets a factor's scale, and changes no score.
_WARM_MASS_RANGE = (1e-6, 1e6)
_MIN_WARM_RATE = 1e-2


class Bipartite(Variant[Chain, RunningSums, PowerLawScorer]):
    """The model knows only observed items, so those that nobody has are left out until the result."""

    scorer_type = PowerLawScorer

    def __init__(self, settings: PowerLawSettings, data: Dataset) -> None:
        super().__init__(settings)
        self.row_length = row_length(settings.n_factors)
        pairs = data.pairs
        self.all_pairs = pairs
        self.observed = pairs.item_degrees() > 0
        indices = renumbered(pairs.indices, self.observed)
        self.pairs = Pairs(pairs.indptr, indices, pairs.values, int(self.observed.sum()))
        self.transposed = self.pairs.transposed()

    def start(self, rng: np.random.Generator) -> Chain:
        settings = self.settings
        return em.start(rng, self.pairs, settings.n_factors, settings.sigma, settings.tau)

    def warm_start(
        self, modes: Sequence[Chain], previous: PreviousFit[PowerLawScorer], threads: Threads
    ) -> None:
        old = previous.scorer
        weights, user_factors = warm_factors(previous, self.observed, self.pairs, threads)
        for index, mode in enumerate(modes):
            masses = np.clip(old.draws.masses[index, -1], *_WARM_MASS_RANGE)
            chain_weights = weights[:, index] / masses
            mode.r = chain_weights.mean(axis=1)
            mode.beta = (chain_weights / mode.r[:, None]).astype(np.float32)
            mode.gamma = (user_factors[:, index] * masses).astype(np.float32)
            mode.process.sigma = float(old.draws.sigma[index, -1])

    def improve(self, mode: Chain, pass_number: int, threads: Threads) -> float:
        return em.improve(mode, self.pairs, self.transposed, self.spec, pass_number, threads)

    def as_chain(self, mode: Chain) -> Chain:
        return replace(mode, gamma=mode.gamma.astype(float), beta=mode.beta.astype(float))

    def sweep(self, chain: Chain) -> None:
        chain.sweep(self.pairs, self.spec)

    def new_sums(self) -> RunningSums:
        return RunningSums.zeros(self.pairs.n_items, self.settings.n_factors)

    def keep(self, chain: Chain, sums: RunningSums) -> np.ndarray:
        masses = chain.gamma.sum(axis=0, dtype=np.float64)
        sums.add(chain.r, chain.beta, masses, chain.user_rates(masses))
        return as_row(chain.process, masses)

    def scorer(
        self, chains: Sequence[Chain], sums: Sequence[RunningSums], rows: np.ndarray, threads: Threads
    ) -> PowerLawScorer:
        mode = chains[0]
        shapes = None if self.is_sampling else em.mode_shapes(mode.r, mode.beta, mode.gamma.sum(axis=0))
        scorer = PowerLawScorer(*mean_weights(sums, rows.shape[1], self.observed, shapes), Draws(rows))
        scorer.user_factors = scorer.fold_in(self.all_pairs, threads.count)
        return scorer

    def identified(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return Draws(rows).identified()


def warm_factors(
    previous: PreviousFit[PowerLawScorer], observed: np.ndarray, pairs: Pairs, threads: Threads
) -> tuple[np.ndarray, np.ndarray]:
    """The previous fit's item weights and user factors for these ``pairs``, each (rows, chains, K).

    A new item weighs as one pair.
    """
    old = previous.scorer
    n_chains, n_factors = old.rates.shape
    weights = np.maximum(previous.realigned(old.weights, 1 / n_factors)[observed], 1e-6 / n_factors)
    start = replace(old, weights=weights, rates=np.maximum(old.rates, _MIN_WARM_RATE))
    user_factors = start.fold_in(pairs, threads.count) * n_chains
    return weights, user_factors.reshape(-1, n_chains, n_factors)
