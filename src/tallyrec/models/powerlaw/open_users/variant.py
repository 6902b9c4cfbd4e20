"""How `PowerLawTrainer` fits the model with open users."""

from collections.abc import Sequence

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.events import renumbered
from tallyrec.data.pairs import Pairs
from tallyrec.models.powerlaw.bipartite import warm_factors
from tallyrec.models.powerlaw.draws import RunningSums, mean_weights, row_length
from tallyrec.models.powerlaw.em import mode_shapes
from tallyrec.models.powerlaw.open_users.chain import OpenChain, OpenSpec
from tallyrec.models.powerlaw.open_users.draws import OpenDraws, as_open_row
from tallyrec.models.powerlaw.open_users.em import OpenMode
from tallyrec.models.powerlaw.open_users.scorer import OpenScorer
from tallyrec.models.powerlaw.scorer import PowerLawScorer
from tallyrec.models.powerlaw.settings import PowerLawSettings
from tallyrec.models.powerlaw.variant import MIN_CLOSED_SIGMA, Variant
from tallyrec.numerics.threads import Threads
from tallyrec.training.trainer import PreviousFit

_WARM_TOTAL_RANGE = (1e-3, 1e6)  # of a side's weights in a factor, so that EM's float32 holds them


class OpenUsers(Variant[OpenChain, RunningSums, PowerLawScorer]):
    """The model knows only observed users and items, so those without pairs are left out until the result."""

    scorer_type = OpenScorer

    def __init__(self, settings: PowerLawSettings, data: Dataset) -> None:
        super().__init__(settings)
        self.row_length = 2 * row_length(settings.n_factors)
        pairs = data.pairs
        self.open_spec = OpenSpec(
            self.spec._replace(learns_sigma=True, min_sigma=MIN_CLOSED_SIGMA), self.spec
        )
        self.all_pairs = pairs
        self.observed = pairs.item_degrees() > 0
        indices = renumbered(pairs.indices, self.observed)
        self.pairs = Pairs(np.unique(pairs.indptr), indices, pairs.values, int(self.observed.sum()))
        self.transposed = self.pairs.transposed()

    def start(self, rng: np.random.Generator) -> OpenChain:
        return OpenMode.start(rng, self.pairs, self.transposed, self.settings.n_factors, self.settings.sigma)

    def warm_start(
        self, modes: Sequence[OpenChain], previous: PreviousFit[PowerLawScorer], threads: Threads
    ) -> None:
        old = previous.scorer.draws
        assert isinstance(old, OpenDraws)
        weights, user_factors = warm_factors(previous, self.observed, self.pairs, threads)
        for index, mode in enumerate(map(_as_mode, modes)):
            old_strengths = old.a[index, -1] / old.b[index, -1]
            mode.strengths = np.ones_like(old_strengths)
            sides = ((mode.users, user_factors, old, old.users), (mode.items, weights, old.users, old))
            for side, factors, other_draws, own_draws in sides:
                total = np.clip(other_draws.masses[index, -1] / old_strengths, *_WARM_TOTAL_RANGE)
                scale = total / factors[:, index].sum(axis=0, dtype=float)
                own_weights = factors[:, index] * scale
                side.r = own_weights.mean(axis=1)
                side.beta = (own_weights / side.r[:, None]).astype(np.float32)
                side.process.sigma = float(own_draws.sigma[index, -1])
                mode.strengths /= scale
            mode.expect_unobserved()

    def improve(self, mode: OpenChain, pass_number: int, threads: Threads) -> float:
        return _as_mode(mode).improve(self.pairs, self.transposed, self.open_spec, pass_number, threads)

    def as_chain(self, mode: OpenChain) -> OpenChain:
        return _as_mode(mode).as_chain()

    def sweep(self, chain: OpenChain) -> None:
        chain.sweep(self.pairs, self.open_spec)

    def new_sums(self) -> RunningSums:
        return RunningSums.zeros(self.pairs.n_items, self.settings.n_factors)

    def keep(self, chain: OpenChain, sums: RunningSums) -> np.ndarray:
        items = chain.items
        sums.add(items.r, items.beta, chain.strengths * chain.users.total(), items.total())
        return as_open_row(chain)

    def scorer(
        self, chains: Sequence[OpenChain], sums: Sequence[RunningSums], rows: np.ndarray, threads: Threads
    ) -> OpenScorer:
        draws = OpenDraws.from_rows(rows)
        items = chains[0].items
        shapes = None if self.is_sampling else mode_shapes(items.r, items.beta, draws.masses[0, 0])
        scorer = OpenScorer(*mean_weights(sums, rows.shape[1], self.observed, shapes), draws)
        scorer.user_factors = scorer.fold_in(self.all_pairs, threads.count)
        return scorer

    def identified(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return OpenDraws.from_rows(rows).identified()


def _as_mode(chain: OpenChain) -> OpenMode:
    """A chain that has not been swept yet."""
    assert isinstance(chain, OpenMode)
    return chain
