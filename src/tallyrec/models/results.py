"""What a fit found, as arrays and as files for a vector index."""

import os

import numpy as np

from tallyrec.data.table import Table
from tallyrec.numerics.thread_limit import limited_threads
from tallyrec.query.export import write_factors
from tallyrec.query.fitted import Fitted, fitted


class ResultMethods:
    """The part of `Model` that gives its history, ids and factors."""

    _fitted: Fitted | None = None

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
