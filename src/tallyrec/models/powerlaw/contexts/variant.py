"""The tensor as a variant for `PowerLawTrainer`. All but the contexts is left to the plain variant."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tallyrec.data.contexts import Contexts
from tallyrec.data.dataset import Dataset
from tallyrec.models.powerlaw.bipartite import Bipartite
from tallyrec.models.powerlaw.contexts.chain import TensorChain
from tallyrec.models.powerlaw.contexts.item_contexts import evidence_and_kappa
from tallyrec.models.powerlaw.contexts.rows import TensorRows
from tallyrec.models.powerlaw.contexts.scorer import MIN_Y, TensorScorer
from tallyrec.models.powerlaw.draws import RunningSums
from tallyrec.models.powerlaw.scorer import PowerLawScorer
from tallyrec.models.powerlaw.settings import PowerLawSettings
from tallyrec.models.powerlaw.variant import Variant
from tallyrec.numerics.layout import round_up
from tallyrec.numerics.threads import Threads
from tallyrec.storage.arrays import Arrays
from tallyrec.training.trainer import PreviousFit


@dataclass(eq=False)
class TensorSums:
    """One chain's sums over its kept sweeps."""

    matrix: RunningSums
    y: np.ndarray  # Σ y, (contexts, K)

    def arrays(self) -> Arrays:
        """The sums themselves, by the names that a checkpoint gives them."""
        return self.matrix.arrays() | {"summed_y": self.y}


class Tensor(Variant[TensorChain, TensorSums, PowerLawScorer]):
    """A fit to the data's distinct triples."""

    scorer_type = TensorScorer
    caveats = (
        "The chains take a pair's contexts as independent. If users give an item several at once, the "
        "exponent and the full model's forecast run low. For those, fit without contexts.",
    )

    def __init__(self, settings: PowerLawSettings, data: Dataset) -> None:
        super().__init__(settings)
        self.contexts = _contexts(data)
        self.matrix = Bipartite(settings, data)
        self.row_length = self.matrix.row_length
        self.rows = TensorRows(self.contexts, data.n_users, self.matrix.observed)
        self.transposed = self.rows.pairs.transposed()

    @classmethod
    def memory_needed(cls, settings: PowerLawSettings, data: Dataset) -> float:
        contexts = _contexts(data)
        n_rows = contexts.by_user_and_context(data.n_items)[0].n_users
        n_chains = 1 if settings.method == "em" else settings.n_chains
        for_factors = 8 * round_up(settings.n_factors) * (3 * n_rows + 6 * len(contexts.vocabulary))
        return super().memory_needed(settings, data) + 48 * len(contexts) + n_chains * for_factors

    def start(self, rng: np.random.Generator) -> TensorChain:
        return TensorChain.start(self.matrix.start(rng), self.rows)

    def warm_start(
        self, modes: Sequence[TensorChain], previous: PreviousFit[PowerLawScorer], threads: Threads
    ) -> None:
        """The users and items start where they were. The first pass of EM finds their contexts again."""
        self.matrix.warm_start([mode.matrix for mode in modes], previous, threads)

    def improve(self, mode: TensorChain, pass_number: int, threads: Threads) -> float:
        return mode.improve(self.rows, self.transposed, self.spec, pass_number, threads)

    def as_chain(self, mode: TensorChain) -> TensorChain:
        return replace(mode, matrix=self.matrix.as_chain(mode.matrix))

    def sweep(self, chain: TensorChain) -> None:
        chain.sweep(self.rows, self.spec)

    def new_sums(self) -> TensorSums:
        return TensorSums(self.matrix.new_sums(), np.zeros((self.rows.n_contexts, self.settings.n_factors)))

    def keep(self, chain: TensorChain, sums: TensorSums) -> np.ndarray:
        sums.y += chain.y
        return self.matrix.keep(chain.matrix, sums.matrix)

    def scorer(
        self, chains: Sequence[TensorChain], sums: Sequence[TensorSums], rows: np.ndarray, threads: Threads
    ) -> TensorScorer:
        matrix_chains = [chain.matrix for chain in chains]
        summed = self.matrix.scorer(matrix_chains, [own.matrix for own in sums], rows, threads)
        y = np.stack([own.y for own in sums], axis=1) / rows.shape[1]
        y = np.clip(y, MIN_Y, 1).astype(np.float32)
        evidence, kappa = evidence_and_kappa(self.contexts, summed.item_factors, y.reshape(len(y), -1))
        return TensorScorer.extending(summed, y, evidence, kappa)

    def identified(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return self.matrix.identified(rows)


def _contexts(data: Dataset) -> Contexts:
    contexts = data.contexts
    assert contexts is not None
    return contexts
