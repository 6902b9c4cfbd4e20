"""What `PowerLawTrainer` asks of a variant of the model. `bipartite.Bipartite` is the plain one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Generic, Protocol, TypeVar

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.models.powerlaw.kernels.spec import ModelSpec
from tallyrec.models.powerlaw.settings import PowerLawSettings
from tallyrec.numerics.layout import round_up
from tallyrec.numerics.threads import Threads
from tallyrec.storage.arrays import Arrays
from tallyrec.training.trainer import PreviousFit, Record

MIN_CLOSED_SIGMA = -3.0


class Unknowns(Protocol):
    """One chain's state, during EM or between sweeps."""

    rng: np.random.Generator

    def arrays(self) -> Arrays:
        """Its own arrays, not copies, by the names that a checkpoint gives them. A resume writes to them."""

    def scalars(self) -> dict[str, float]:
        """The rest of what a checkpoint holds, but for the generator."""

    def set_scalars(self, scalars: Mapping[str, float]) -> None:
        """Undo `scalars`."""

    def hyperparameters(self) -> Record:
        """What the trace shows, once averaged over the chains."""


class Sums(Protocol):
    """One chain's running sums over its kept sweeps."""

    def arrays(self) -> Arrays:
        """Its own arrays, not copies, by names that the chain's arrays do not have."""


ChainT = TypeVar("ChainT", bound=Unknowns)
SumsT = TypeVar("SumsT", bound=Sums)
ScorerT = TypeVar("ScorerT")


class Variant(ABC, Generic[ChainT, SumsT, ScorerT]):
    """The training data, and each step of a fit to it. Chains call these methods from several threads."""

    row_length: int  # how many numbers a draw has
    has_catalogue = True  # whether the advice about a catalogue whose sigma is at an end of its range applies
    caveats: tuple[str, ...] = ()  # on the exponent and the full forecast, for the user

    def __init__(self, settings: PowerLawSettings) -> None:
        self.settings = settings
        self.is_sampling = settings.method != "em"
        self.spec = ModelSpec(
            learns_sigma=settings.sigma is None,
            learns_tau=settings.learn_tau,
            per_factor=settings.per_factor,
            collapsed=settings.method != "thinning",
            min_sigma=MIN_CLOSED_SIGMA if settings.closed_catalogue else 0.0,
        )

    @classmethod
    def memory_needed(cls, settings: PowerLawSettings, data: Dataset) -> float:
        """Bytes that a fit takes beyond the data."""
        for_pairs = 24 * data.n_pairs
        n_rows = (7 if settings.open_users else 4) * data.n_users + 7 * data.n_items
        for_factors = 8 * round_up(settings.n_factors) * n_rows
        if settings.method == "em":
            return for_pairs + for_factors
        for_draws = (
            settings._longest_chain() * (32 * settings.n_factors + 500) * (2 if settings.open_users else 1)
        )
        return for_pairs + settings.n_chains * (for_factors + for_draws)

    @abstractmethod
    def start(self, rng: np.random.Generator) -> ChainT:
        """Where one chain's EM starts."""

    @abstractmethod
    def warm_start(self, modes: Sequence[ChainT], previous: PreviousFit[ScorerT], threads: Threads) -> None:
        """Move each result of `start` to where the previous fit's chain ended."""

    @abstractmethod
    def improve(self, mode: ChainT, pass_number: int, threads: Threads) -> float:
        """Run one pass of EM, counted from 1, and return the objective as it stood before."""

    @abstractmethod
    def as_chain(self, mode: ChainT) -> ChainT:
        """The state that the first sweep takes. It may be ``mode`` itself."""

    @abstractmethod
    def sweep(self, chain: ChainT) -> None:
        """Update every unknown once."""

    @abstractmethod
    def new_sums(self) -> SumsT:
        """One chain's sums before any sweep is kept."""

    @abstractmethod
    def keep(self, chain: ChainT, sums: SumsT) -> np.ndarray:
        """Add the state to the sums, and return its draw: a row of `row_length` numbers above -100."""

    @abstractmethod
    def scorer(
        self, chains: Sequence[ChainT], sums: Sequence[SumsT], rows: np.ndarray, threads: Threads
    ) -> ScorerT:
        """The fitted model. ``rows`` is (chains, draws, `row_length`). After EM the mode is the only draw."""

    @abstractmethod
    def identified(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """(chains, draws) of "sigma" and of whatever else should mix, from the ``rows`` of `scorer`."""
