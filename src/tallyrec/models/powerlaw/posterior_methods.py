"""What a user can ask of the draws of `PowerLawMF` and `PowerLawGraph` alike."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from tallyrec.data.table import Table, optional_package
from tallyrec.models.powerlaw import diagnostics

if TYPE_CHECKING:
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

    def to_arviz(self) -> "xarray.DataTree":
        """All of `posterior` in ArviZ's form: the group "posterior", with the dimensions chain and draw.

        It needs xarray, which comes with ArviZ.

        Examples
        --------
        >>> model = tallyrec.PowerLawMF(n_factors=2, n_chains=2, n_sweeps=10).fit(log)
        >>> dict(model.to_arviz()["posterior"]["sigma"].sizes)
        {'chain': 2, 'draw': 5}
        """
        posterior = self.posterior
        xarray = optional_package("xarray", "to_arviz")
        dimensions = ("chain", "draw")
        group = xarray.Dataset(
            {name: (dimensions, draws) for name, draws in posterior.items()},
            dict(zip(dimensions, map(np.arange, posterior["sigma"].shape), strict=True)),
            {"inference_library": "tallyrec"},
        )
        return xarray.DataTree.from_dict({"posterior": group})
