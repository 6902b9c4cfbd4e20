"""`Model`: its fit, and what the fit found."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tallyrec.data.table import Table
from tallyrec.io.features import FeaturesLike
from tallyrec.io.inputs import DataLike
from tallyrec.models.family import ScorerT
from tallyrec.models.removal import RemovalMethods
from tallyrec.models.saving import SavingMethods
from tallyrec.models.updating import UpdatingMethods
from tallyrec.numerics.thread_limit import limited_threads
from tallyrec.query.export import write_factors
from tallyrec.query.fitted import fitted
from tallyrec.query.methods import QueryMethods
from tallyrec.settings import SettingsT, function, saved_values, thread_count
from tallyrec.storage.spool import Spool
from tallyrec.training.checkpoints import FitIdentity, open_checkpoints
from tallyrec.training.loop import Callback, Monitors
from tallyrec.training.placement import open_backend

if TYPE_CHECKING:
    from distributed import Client


class Model(
    QueryMethods,
    UpdatingMethods[SettingsT, ScorerT],
    RemovalMethods[SettingsT, ScorerT],
    SavingMethods[SettingsT, ScorerT],
):
    """What every model can do. Make one of its subclasses, such as `FastHNBF`, or `load` a saved one.

    Examples
    --------
    >>> isinstance(model, tallyrec.Model)
    True
    """

    def fit(
        self,
        data: DataLike,
        *,
        item_features: FeaturesLike | None = None,
        user_features: FeaturesLike | None = None,
        progress: bool = False,
        callback: Callback | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: float | None = None,
        resume: bool = False,
        client: "Client | None" = None,
    ) -> Self:
        """Fit afresh, and return the model.

        Parameters
        ----------
        data
            `Interactions`, a `scan`, a file, a pandas, Polars or Arrow table, or a sparse matrix of users by
            items.
        item_features
            A file or table with a row for each item: its id, and any categories, lists, text and numbers.
            Every model keeps it. `EnsemblePF` and `AutoPF` learn from it, and list items that have no events.
        user_features
            The same for users. Audiences can be filtered by it. It shapes the lists of users who have no
            events, if that proves better on the users who have some.
        progress
            Show a bar on standard error.
        callback
            Called with each new row of `history` as a dict. Returning True ends the fit early.
        checkpoint
            A file that takes the fit's state on Ctrl-C, and from time to time.
        checkpoint_every
            The seconds between checkpoints, by default about 60.
        resume
            Go on from ``checkpoint``, which must come from the same data and settings.
        client
            A Dask ``Client``, whose workers do the work. The model's histories are then kept in a temporary
            file: beside any ``checkpoint``, or else in the system's folder for such files.

        Examples
        --------
        >>> tallyrec.FastHNBF(n_factors=2).fit(log).user_factors.shape
        (6, 2)
        """
        settings = self._settings_for_fit()
        callbacks = [
            function("callback", each) for each in (self._own_callback(), callback) if each is not None
        ]
        if client is not None:
            self._check_runs_on_clusters()
        spool = Spool(None if checkpoint is None else Path(checkpoint).absolute().parent)
        cluster_spool = None if client is None else spool
        with_catalogue = partial(
            self._with_catalogue, item_features=item_features, user_features=user_features
        )
        with (
            limited_threads(thread_count(settings)),
            open_checkpoints(checkpoint, checkpoint_every, resume, cluster_spool) as checkpoints,
            open_backend(data, settings, client, self._keeps_events, with_catalogue, spool) as backend,
        ):
            if checkpoints:
                checkpoints.identify = lambda: FitIdentity(
                    self._name, saved_values(settings), backend.digest()
                )
            self._train(settings, backend, Monitors(progress, callbacks, checkpoints))
        return self

    @property
    def history(self) -> Table:
        """One row for each epoch or sweep of the fit."""
        return fitted(self).trace

    @property
    def user_ids(self) -> np.ndarray:
        """The users, in the order of `user_factors`."""
        return fitted(self).data.users.ids

    @property
    def item_ids(self) -> np.ndarray:
        """The items, in the order of `item_factors`."""
        return fitted(self).data.items.ids

    @property
    def user_factors(self) -> np.ndarray:
        """A read-only (users, factors) array. Its inner products with `item_factors` are the scores."""
        return _read_only(self._factors()[0])

    @property
    def item_factors(self) -> np.ndarray:
        """A read-only (items, factors) array."""
        return _read_only(self._factors()[1])

    def export(self, path: str | os.PathLike[str], *, rank: int | None = None) -> float:
        """Write ids and factors to Parquet, for a vector index.

        Parameters
        ----------
        path
            A folder, which gets users.parquet and items.parquet, or one .parquet file.
        rank
            The number of columns, for a model whose factors have to be compressed, as `EnsemblePF`'s are.

        Returns
        -------
        float
            The share of the exact top 10 that an inner-product index over the factors finds. It is 1 unless
            they are compressed.

        Examples
        --------
        >>> model.export("vectors")
        1.0
        """
        state = fitted(self)
        with limited_threads(state.n_threads):
            user_factors, item_factors = state.factors(rank)
            write_factors(path, state.data, user_factors, item_factors)
        return state.overlap_with(user_factors, item_factors)

    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        with limited_threads(fitted(self).n_threads):
            return fitted(self).factors()


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


AnyModel = Model[Any, Any]
"""A model of any family."""
