"""A fit of `PowerLawMF` that has posterior draws, as the forecasts and the report need it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.degrees import Degrees, degree_check
from tallyrec.data.pairs import Pairs
from tallyrec.data.table import Table
from tallyrec.models.powerlaw import diagnostics, predictive
from tallyrec.models.powerlaw.draws import Draws
from tallyrec.models.powerlaw.settings import PowerLawSettings
from tallyrec.models.powerlaw.variant import MIN_CLOSED_SIGMA


@dataclass(frozen=True, eq=False)
class SampledFit:
    """The chains' draws, with the data and the settings that they were fitted with."""

    draws: Draws
    data: Dataset
    settings: PowerLawSettings
    caveats: tuple[str, ...]  # what the variant of the model is known to get wrong about the tail
    refit: Callable[
        [Dataset, int], "SampledFit"
    ]  # one chain with the same settings, from other data and a seed

    @property
    def pairs(self) -> Pairs:
        return self.data.pairs

    @property
    def posterior(self) -> dict[str, np.ndarray]:
        """Each quantity's draws, (chains, draws)."""
        return self.draws.posterior(self.settings.learn_tau)

    def sigma_warnings(self) -> list[str]:
        """A warning if sigma is learned and sits at an end of its range."""
        if self.settings.sigma is not None:
            return []
        min_sigma = MIN_CLOSED_SIGMA if self.settings.closed_catalogue else 0.0
        return diagnostics.sigma_warnings(self.draws.sigma, min_sigma)

    def predictive_degrees(self, n_replicas: int, seed: int = 0) -> Table:
        """The observed degrees beside those of replicas with fresh users and items."""
        rng = np.random.default_rng(seed)
        replicas = predictive.replicas(rng, self.draws, self.pairs.n_users, n_replicas)
        return Table(degree_check(Degrees.of(self.pairs), map(Degrees.of, replicas)))
