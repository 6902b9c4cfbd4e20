"""The nonparametric model for binary matrices. ``docs/powerlaw.md`` explains it and every setting."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from tallyrec.data.contexts import CONTEXT
from tallyrec.data.dataset import Dataset
from tallyrec.data.table import Table
from tallyrec.errors import LimitError, SettingsError
from tallyrec.models.base import Model
from tallyrec.models.powerlaw import backtests
from tallyrec.models.powerlaw.bipartite import Bipartite
from tallyrec.models.powerlaw.contexts.variant import Tensor
from tallyrec.models.powerlaw.forecasts import Forecast, NewItems, NewUsers, check_horizon
from tallyrec.models.powerlaw.open_users.variant import OpenUsers
from tallyrec.models.powerlaw.posterior_methods import PosteriorMethods
from tallyrec.models.powerlaw.sampled_fit import SampledFit
from tallyrec.models.powerlaw.scorer import PowerLawScorer
from tallyrec.models.powerlaw.settings import PowerLawSettings
from tallyrec.models.powerlaw.trainer import PowerLawTrainer
from tallyrec.models.powerlaw.variant import Variant
from tallyrec.models.sections import FamilyReport
from tallyrec.numerics.machine import require_memory
from tallyrec.numerics.threads import Threads
from tallyrec.query.fitted import fitted
from tallyrec.settings import seed_number, whole
from tallyrec.storage.arrays import State
from tallyrec.training.backend import Backend
from tallyrec.training.trainer import PreviousFit, Trainer

logger = logging.getLogger(__name__)

_MAX_SAMPLED_FACTORS = 512  # a sweep evaluates psi once a factor, at a cost of K each


@dataclass(eq=False, repr=False)
class PowerLawMF(PowerLawSettings, PosteriorMethods, Model[PowerLawSettings, PowerLawScorer]):
    """Todeschini and Caron's low-rank model of who has what, with a catalogue that grows with the users.

    Every pair counts as 1. Besides recommending, it measures the long tail and forecasts new items.
    A pair's score is its mean rate x, and its probability is the mean of 1 - exp(-x). That is its chance in
    data as dense as the training data: after holding out a share h of the pairs, divide it by 1 - h.
    Given data with contexts, it fits the tensor of users, items and contexts; see docs/powerlaw.md.

    Parameters
    ----------
    n_factors
        The number of factors in each chain.
    seed
        The same seed gives the same fit.
    n_threads
        Chains run side by side on the threads, whose number changes no result. By default, one for each core.
    half_life
        Must stay None, since this model ignores the counts that a half-life would weigh.
    method
        "gibbs" is the collapsed sampler. "thinning" is Todeschini and Caron's, which draws the unobserved
        items' mass. "em" finds one mode: it suits large data, but gives no posterior and no forecast.
    n_chains, n_sweeps
        The number of chains and the length of each. The first half of a chain's sweeps is discarded.
    max_sweeps
        Chains that have not settled double their length, for as long as it stays within this budget. By
        default that is 2,000, but a fit with another ``n_sweeps`` than the default does not run on.
    em_passes
        The length of an EM fit, with which every chain also starts.
    sigma
        Fixes the tail's index instead of learning it: 0 is the gamma process, 0.5 the inverse Gaussian.
    closed_catalogue
        Let the learned sigma fall below 0, where the catalogue is finite.
    tau, learn_tau
        The tilt, and whether to learn it. It only sets a scale that the data cannot identify. 0 gives the
        stable process.
    per_factor
        Give each factor its own lambda and a, as Todeschini and Caron do. This can unsettle sigma.
    open_users
        Make the users a process like the items, with a power law of their own and `forecast_new_users`. See
        docs/powerlaw.md.

    Examples
    --------
    >>> model = tallyrec.PowerLawMF(n_factors=2, n_chains=2, n_sweeps=10).fit(log)
    >>> model.posterior["sigma"].shape
    (2, 5)
    """

    _name = "powerlaw"
    _settings_type = PowerLawSettings
    _search_space: ClassVar[Mapping[str, tuple[object, ...]]] = {
        "n_factors": (10, 20, 40, 80),
        "closed_catalogue": (False, True),
    }
    _toy_settings: ClassVar[Mapping[str, object]] = {"n_factors": 2, "n_sweeps": 2, "em_passes": 2}
    _runs_on_clusters = False
    _event_columns = (CONTEXT,)

    @property
    def posterior(self) -> dict[str, np.ndarray]:
        """Draws of "sigma", "alpha", "lambda", "a", "b" and, if learned, "tau", each (chains, draws).

        Those with a value for each factor are averaged over the factors, whose order differs between chains.
        The data hardly identify b, so "new_item_rate" gives it in a form that they do: a further user's mean
        rate of items that nobody has yet. These are raw draws: `diagnostics` says which can be trusted.
        """
        return self._sampled("posterior").posterior

    def forecast_new_items(self, n_users: int, *, seed: int = 0, method: str = "rare") -> np.ndarray:
        """Predictive draws of the number of unseen items that more users will bring.

        The new users are taken to be like the old. `backtest_forecast` checks the forecast on your data.

        Parameters
        ----------
        n_users
            How many more users come.
        seed
            The same seed gives the same draws.
        method
            "rare" fits the items that at most ten users have, and resamples the users. "full" draws from the
            chains. It first runs three more on parts of the users, and is refused if their forecasts miss.

        Examples
        --------
        >>> model = tallyrec.PowerLawMF(n_factors=2, n_sweeps=10).fit(log)
        >>> model.forecast_new_items(50).shape
        (1000,)
        """
        return _draws_after_warnings(NewItems(self._sampled()).forecast([n_users], seed, method))

    def forecast_new_users(self, n_items: int, *, seed: int = 0, method: str = "rare") -> np.ndarray:
        """Predictive draws of the number of unseen users that more items will bring. Needs ``open_users``.

        The new items are taken to be like the old, each with at least one user.

        Parameters
        ----------
        n_items
            How many more items come.
        seed
            The same seed gives the same draws.
        method
            "rare" fits the users who have at most ten items, and resamples the items. "full" draws from the
            chains, unless its backtests miss.

        Examples
        --------
        >>> model = tallyrec.PowerLawMF(n_factors=2, n_sweeps=10, open_users=True).fit(log)
        >>> model.forecast_new_users(50).shape
        (1000,)
        """
        return _draws_after_warnings(NewUsers(self._sampled()).forecast([n_items], seed, method))

    def backtest_forecast(self, n_users: int, *, n_splits: int = 10, seed: int = 0) -> Table:
        """Hide some of the training users, and compare the forecast of their new items with the actual count.

        Each row is a random split, with the median and 95% interval of the method "rare".

        Parameters
        ----------
        n_users
            The horizon to check. The hidden users stand to the seen ones as this stands to all training
            users, but each side keeps at least a tenth.
        n_splits, seed
            The number of splits, and their seed.

        Examples
        --------
        >>> model = tallyrec.PowerLawMF(n_factors=2, n_sweeps=10).fit(log)
        >>> model.backtest_forecast(6, n_splits=2)["seen_users"].tolist()
        [3, 3]
        """
        rng = np.random.default_rng(seed_number("seed", seed))
        n_users = check_horizon("n_users", n_users)
        n_splits = whole(1, 10**4)("n_splits", n_splits)
        return backtests.backtest(rng, fitted(self).liked.data.pairs, n_users, n_splits)

    def predictive_degrees(self, n_draws: int = 40, *, seed: int = 0) -> Table:
        """How many users and items have each range of degrees, observed and in replicas with fresh users.

        Parameters
        ----------
        n_draws
            The number of replicas, each from another draw of the hyperparameters.
        seed
            The same seed gives the same replicas.

        Examples
        --------
        >>> model = tallyrec.PowerLawMF(n_factors=2, n_sweeps=10).fit(log)
        >>> degrees = model.predictive_degrees(5)
        >>> int(degrees["observed"][degrees["side"] == "user"].sum())
        6
        """
        seed = seed_number("seed", seed)
        n_draws = whole(1, 10**4)("n_draws", n_draws)
        return self._sampled().predictive_degrees(n_draws, seed)

    def _trainer(
        self, settings: PowerLawSettings, backend: Backend, previous: PreviousFit[PowerLawScorer] | None
    ) -> Trainer[PowerLawScorer]:
        data = backend.gather()
        variant_type = _variant_type(settings, data)
        is_sampling = settings.method != "em"
        remedy = "Use fewer factors or chains, or the method em." if is_sampling else "Use fewer factors."
        needed = variant_type.memory_needed(settings, data)
        require_memory(needed, self._describe_fit(data.pairs.shape), remedy)
        if is_sampling and settings.n_factors > _MAX_SAMPLED_FACTORS:
            raise LimitError(f"The sampler takes at most {_MAX_SAMPLED_FACTORS} factors. {remedy}")
        if previous is not None:
            logger.info("PowerLawMF is updated by a refit, whose EM starts from the fitted weights.")
            settings = replace(settings, em_passes=1 + settings.em_passes // 4)
        variant: Variant[Any, Any, PowerLawScorer] = variant_type(settings, data)
        return PowerLawTrainer(variant, backend.threads, previous)

    def _restore_scorer(self, state: State, data: Dataset) -> PowerLawScorer:
        return _variant_type(self, data).scorer_type.restore(state, data)

    def _report(self) -> FamilyReport:
        from tallyrec.models.powerlaw.report import family_report  # needs the extra "report"

        return family_report(None if self._fitted_settings.method == "em" else self._sampled())

    def _forecast(self, horizons: Sequence[int], seed: int, method: str) -> tuple[Table, list[str]]:
        """The forecast of new items for each number of further users, and notes on how far to trust it."""
        return NewItems(self._sampled()).with_notes(horizons, seed, method)

    def _forecast_users(self, horizons: Sequence[int], seed: int, method: str) -> tuple[Table, list[str]]:
        """The same for the new users that each number of further items will bring."""
        return NewUsers(self._sampled()).with_notes(horizons, seed, method)

    def _identified(self) -> dict[str, np.ndarray]:
        return self._sampled("posterior").draws.identified()

    def _sampled(self, purpose: str = "forecast") -> SampledFit:
        """The fit with its draws. An EM fit has none, and its error names the ``purpose`` of asking."""
        if self._fitted_settings.method == "em":
            raise SettingsError(
                f"An EM fit gives no {purpose}: it is a single mode, whose sigma is biased upwards and has "
                "no interval. Fit with the default method, gibbs."
            )
        settings = self._fitted_settings
        data = fitted(self).liked.data
        return _sampled_fit(self._scorer, data, settings)


def _sampled_fit(scorer: PowerLawScorer, data: Dataset, settings: PowerLawSettings) -> SampledFit:
    def refit(part: Dataset, seed: int) -> SampledFit:
        own = replace(settings, n_chains=1, max_sweeps=settings.n_sweeps, seed=seed)
        variant: Variant[Any, Any, PowerLawScorer] = _variant_type(own, part)(own, part)
        with Threads(1) as threads:
            trainer = PowerLawTrainer(variant, threads)
            while not trainer.finished:
                trainer.advance()
            return _sampled_fit(trainer.scorer(), part, own)

    return SampledFit(scorer.draws, data, settings, _variant_type(settings, data).caveats, refit)


def _variant_type(settings: PowerLawSettings, data: Dataset) -> type[Bipartite | OpenUsers | Tensor]:
    """The variant of the model that these settings and data call for."""
    if CONTEXT not in data.event_columns:
        return OpenUsers if settings.open_users else Bipartite
    if settings.open_users:
        raise SettingsError("open_users takes no contexts. Fit without one or the other.")
    return Tensor


def _draws_after_warnings(forecast: Forecast) -> np.ndarray:
    """Log the warnings of a forecast for one horizon, and return its draws."""
    for warning in forecast.warnings:
        logger.warning(warning)
    return forecast.draws[0]
