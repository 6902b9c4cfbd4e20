"""What a user can ask of the draws of `PowerLawMF` and `PowerLawGraph` alike."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from tallyrec.data.table import Table, optional_package
from tallyrec.models.powerlaw import diagnostics

if TYPE_CHECKING:
    import arviz
    import xarray


class PosteriorMethods(ABC):
    """The methods of a model whose fit keeps draws from its posterior."""

    @property
    @abstractmethod
    def posterior(self) -> dict[str, np.ndarray]:
        """Each quantity's draws, (chains, draws)."""

    @abstractmethod
    def _identified(self) -> dict[str, np.ndarray]:
        """The part of `posterior` that the data identify."""

    @property
    def diagnostics(self) -> Table:
        """For each quantity that the data identify: its mean, 95% interval, split R-hat and effective draws.

        Where ``mixed`` is false, the mean is withheld as NaN. So is the interval, if the chains were too
        short.
        """
        return Table(diagnostics.table(self._identified()))

    def to_arviz(self) -> "arviz.InferenceData | xarray.DataTree":
        """All of `posterior` in the installed ArviZ's form: InferenceData, or a DataTree from ArviZ 1.0 on.

        Examples
        --------
        >>> model = tallyrec.PowerLawMF(n_factors=2, n_chains=2, n_sweeps=10).fit(log)
        >>> dict(model.to_arviz().posterior["sigma"].sizes)
        {'chain': 2, 'draw': 5}
        """
        groups = {"posterior": self.posterior}
        library = optional_package("arviz", "to_arviz")
        return (
            library.from_dict(**groups) if library.__version__.startswith("0.") else library.from_dict(groups)
        )
