"""FastHNBF and its relatives. ``docs/variational.md`` explains the models and every setting."""

from typing import ClassVar

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.event_rows import EventRows
from tallyrec.data.events import places_in
from tallyrec.data.table import Table
from tallyrec.data.vocabulary import Ids
from tallyrec.errors import LimitError
from tallyrec.models.base import Model
from tallyrec.models.hnbf.defaults import make_plan, shortened_for_update, warn_of_small_zero_exposure
from tallyrec.models.hnbf.plan import Family, Plan
from tallyrec.models.hnbf.posterior import Gammas
from tallyrec.models.hnbf.scorer import VariationalScorer
from tallyrec.models.hnbf.settings import (
    FixedExposureSettings,
    HierarchicalSettings,
    PoissonSettings,
    VariationalSettings,
)
from tallyrec.models.hnbf.shard_factory import VariationalShardFactory
from tallyrec.models.hnbf.summary import DataSummary, summarize
from tallyrec.models.hnbf.trainer import VariationalTrainer
from tallyrec.models.sections import FamilyReport
from tallyrec.numerics.machine import require_memory
from tallyrec.query.fitted import fitted
from tallyrec.query.ids import known_indices
from tallyrec.settings import whole
from tallyrec.storage.arrays import State
from tallyrec.training.backend import Backend
from tallyrec.training.loop import Callback
from tallyrec.training.trainer import PreviousFit

_MAX_DENSE_CELLS = 2 * 10**10


class VariationalModel(VariationalSettings, Model[VariationalSettings, VariationalScorer]):
    """A Poisson factorization that is fitted by coordinate-ascent variational inference."""

    _name: ClassVar[Family]
    _search_space: ClassVar = {
        "n_factors": (10, 20, 50, 120, 300),
        "factor_shape": (0.03, 0.1, None, 1.0, 3.0),
        "fold_in_steps": (2, None, 12),
    }
    _toy_settings: ClassVar = {"n_factors": 2, "max_epochs": 2}

    @property
    def user_posterior(self) -> Gammas:
        """The gamma posteriors whose means are `user_factors`, as the arrays ``shape`` and ``rate``.

        Examples
        --------
        >>> shape, rate = model.user_posterior
        >>> bool((shape / rate == model.user_factors).all())
        True
        """
        return Gammas.of(self._scorer.user_posterior)

    @property
    def item_posterior(self) -> Gammas:
        """The gamma posteriors whose means are `item_factors`, as the arrays ``shape`` and ``rate``.

        Examples
        --------
        >>> model.item_posterior.rate.shape
        (6, 2)
        """
        return Gammas.of(self._scorer.item_posterior)

    def _trainer(
        self, settings: VariationalSettings, backend: Backend, previous: PreviousFit[VariationalScorer] | None
    ) -> VariationalTrainer:
        summary = summarize(backend)
        plan = make_plan(self._name, settings, summary)
        if previous is not None:
            plan = shortened_for_update(plan)
        self._refuse_too_large(plan, summary, backend)
        warn_of_small_zero_exposure(plan, summary)
        segments = backend.segments(VariationalShardFactory(plan))
        return VariationalTrainer(plan, summary, segments, previous, backend.validation_split)

    def _restore_scorer(self, state: State, data: Dataset) -> VariationalScorer:
        return VariationalScorer.restore(state, data)

    def _report(self) -> FamilyReport:
        from tallyrec.models.hnbf.report import family_report  # needs the extra "report"

        discounted = self.discounted(10) if isinstance(self, NegativeBinomial) else None
        return family_report(self._scorer, fitted(self).liked.data.pairs, discounted)

    def _own_callback(self) -> Callback | None:
        return self.callback

    def _refuse_too_large(self, plan: Plan, summary: DataSummary, backend: Backend) -> None:
        """Raise `LimitError` if the fit would need too much memory, or visit too many cells."""
        work = self._describe_fit((summary.n_users, summary.n_items))
        remedy = "FastHNBF visits only the pairs that occur." if plan.is_dense else "Use fewer factors."
        if backend.is_local:  # a cluster's workers each check their own share
            needed = VariationalShardFactory(plan).memory_needed(summary, backend.n_slots)
            require_memory(needed, work, remedy)
        n_cells = summary.n_users * summary.n_items
        if plan.is_dense and n_cells > _MAX_DENSE_CELLS:
            raise LimitError(
                f"{work} visits {n_cells:,} cells an epoch; the limit is {_MAX_DENSE_CELLS:,}. {remedy}"
            )


class NegativeBinomial(VariationalModel):
    """A variational model in which each count has a dispersion of its own."""

    def discounted(self, n: int = 10, *, users: Ids | None = None) -> Table:
        """The pairs whose counts the model believes least, such as binges and bulk orders.

        Parameters
        ----------
        n
            The number of pairs.
        users
            Search only the pairs of this user, or of these users. By default, everyone's.

        Returns
        -------
        Table
            The columns user, item, count, score and dispersion, and name if the items have names. The
            largest dispersion comes first. A pair's dispersion d multiplies its score to explain its count,
            so the count weighs as count / d in the fit.

        Examples
        --------
        >>> pairs = model.discounted(1, users="ana")
        >>> pairs["item"].tolist(), pairs["count"].tolist()
        (['tea'], [5.0])
        """
        liking, data, _ = fitted(self).liked
        n = whole(1, 2**63)("n", n)
        if users is None:
            user_indices = np.arange(data.n_users)
        else:
            user_indices = np.unique(known_indices(data.users, users, "user"))
        found = self._scorer.top_dispersed_pairs(data.pairs, user_indices, n)
        columns = {"user": data.users.ids[found["user"]], "item": data.items.ids[found["item"]]}
        columns |= {name: found[name].copy() for name in ("count", "score", "dispersion")}
        if liking.units is not None:
            pairs = fitted(self).data.pairs
            columns["count"] = pairs.values[places_in(pairs, EventRows(found["user"], found["item"]))]
            columns["score"] *= liking.units[found["item"]]
        if data.names is not None:
            columns["name"] = data.names[found["item"]]
        return Table(columns)


class FastHNBF(HierarchicalSettings, NegativeBinomial):
    """Hierarchical negative binomial factorization with a factorized zero model (Kuo and Chen, 2021).

    Each count has a dispersion of its own, so a binge or a bulk order does not bend the factors. An epoch
    costs pairs times factors. Settings left at None come from the data.

    Parameters
    ----------
    n_factors
        The number of latent factors, K.
    seed
        The same seed and number of threads give the same result, bit for bit.
    n_threads
        By default, all usable processors.
    half_life
        The age in days at which an event counts half. By default, age does not matter.
    max_epochs
        The most epochs to run.
    early_stopping
        "ranking" (or True) stops when the nDCG of held-out pairs stops rising, and "likelihood" when their
        likelihood does. False runs every epoch.
    warm_sweeps
        Sweeps of the warm start, which initializes the factors. 0 starts them from noise.
    fold_in_steps
        The number of updates that turn a history into a user's factors.
    factor_shape
        The shape a of the factors' gamma prior. A smaller one gives sparser factors.
    scale_shape, scale_rate
        The shape b and rate c of the gamma prior on each user's and each item's rate.
    preset
        "paper-counts" or "paper-ratings" fills the settings left at None from Kuo and Chen's code instead.
    callback
        As in `fit`, but for every fit. It is not saved.
    zero_shape, zero_exposure
        The shape g0 and mean h0 of the prior on the zeros' exposures. The larger h0 is, the closer the
        zeros' dispersion stays to 1. By default it is so large that the zero model is idle. A small one
        ranks worse, and gets a warning.

    Examples
    --------
    >>> model = tallyrec.FastHNBF(n_factors=2).fit(log)
    >>> model.item_factors.shape
    (6, 2)
    >>> model.recommend("ana", n=3)["rank"].tolist()
    [1, 2, 3]
    """

    _name = "fasthnbf"
    _settings_type = HierarchicalSettings


class HNBF(HierarchicalSettings, NegativeBinomial):
    """Hierarchical negative binomial factorization (Kuo and Chen, 2021), which `FastHNBF` approximates.

    It keeps an exposure for every user and item, so it suits small data only. Settings left at None come
    from the data.

    Parameters
    ----------
    n_factors, seed, n_threads, half_life, max_epochs, early_stopping, warm_sweeps, fold_in_steps
        As in `FastHNBF`.
    factor_shape, scale_shape, scale_rate, preset, callback
        As in `FastHNBF`.
    zero_shape, zero_exposure
        The shape g0 and mean h0 of the prior on the zeros' exposures. The larger h0 is, the closer the
        zeros' dispersion stays to 1.

    Examples
    --------
    >>> model = tallyrec.HNBF(n_factors=2).fit(log)
    >>> model.item_factors.shape
    (6, 2)
    >>> model.recommend("ana", n=3)["rank"].tolist()
    [1, 2, 3]
    """

    _name = "hnbf"
    _settings_type = HierarchicalSettings


class NBF(FixedExposureSettings, NegativeBinomial):
    """Negative binomial factorization (Gouvert, Oberlin and Févotte, 2018).

    An epoch visits every cell, zeros included. Settings left at None come from the data.

    Parameters
    ----------
    n_factors, seed, n_threads, half_life, max_epochs, early_stopping, warm_sweeps, fold_in_steps
        As in `FastHNBF`.
    factor_shape, scale_shape, scale_rate, preset, callback
        As in `FastHNBF`.
    exposure
        The shape and rate r of every dispersion's gamma prior. A larger one is closer to `HPF`.

    Examples
    --------
    >>> model = tallyrec.NBF(n_factors=2).fit(log)
    >>> model.item_factors.shape
    (6, 2)
    >>> model.recommend("ana", n=3)["rank"].tolist()
    [1, 2, 3]
    """

    _name = "nbf"
    _settings_type = FixedExposureSettings


class HPF(PoissonSettings, VariationalModel):
    """Hierarchical Poisson factorization (Gopalan, Hofman and Blei, 2015).

    An epoch costs pairs times factors. Settings left at None come from the data.

    Parameters
    ----------
    n_factors, seed, n_threads, half_life, max_epochs, early_stopping, warm_sweeps, fold_in_steps
        As in `FastHNBF`.
    factor_shape, scale_shape, scale_rate, preset, callback
        As in `FastHNBF`.
    binarize
        Count each pair as 1. This cannot be combined with ``half_life``.

    Examples
    --------
    >>> model = tallyrec.HPF(n_factors=2, binarize=True).fit(log)
    >>> model.item_factors.shape
    (6, 2)
    >>> model.recommend("ana", n=3)["rank"].tolist()
    [1, 2, 3]
    """

    _name = "hpf"
    _settings_type = PoissonSettings
