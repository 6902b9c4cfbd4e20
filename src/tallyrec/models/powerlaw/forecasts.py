"""Forecasts of the new items that more users will bring, or the reverse, and how far to trust them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from tallyrec.data.dataset import with_ids
from tallyrec.data.events import occurring
from tallyrec.data.pairs import Pairs
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.table import Table
from tallyrec.errors import DataError, SettingsError
from tallyrec.messages import option
from tallyrec.models.powerlaw import diagnostics, predictive
from tallyrec.models.powerlaw.backtests import (
    MAX_RATIO,
    backtest,
    backtest_table,
    describe_backtest,
    interval,
    n_held,
    n_to_hide,
)
from tallyrec.models.powerlaw.open_users.draws import OpenDraws
from tallyrec.models.powerlaw.rare_items import MAX_SIGMA, MIN_SIGMA, RareItems
from tallyrec.models.powerlaw.sampled_fit import SampledFit
from tallyrec.numerics.threads import Threads, serial_blas
from tallyrec.settings import one_of, seed_number, thread_count, whole

check_horizon = whole(0, 10**12)

_N_BACKTESTS = 10
_N_BACKTESTS_OF_CHAINS = 3  # most of which must hold
_MAX_CLEAR_WIDTH = 0.5  # a wider 95% interval of sigma spans most of the power laws


class Forecast(NamedTuple):
    """Draws of the number of newcomers for each horizon, and the reasons to doubt them."""

    draws: list[np.ndarray]
    warnings: list[str]
    backtests: Table | None = None  # that it has had to pass


class Forecaster(ABC):
    """Forecasts the newcomers on one side of the matrix. A horizon is a further number on the other side.

    ``pairs`` has a row for each member of the side that grows. ``sigma`` holds draws for the newcomers' side.
    """

    growing_side: ClassVar[str]
    new_side: ClassVar[str]

    def __init__(self, fit: SampledFit, pairs: Pairs, sigma: np.ndarray) -> None:
        self.fit = fit
        self.pairs = pairs
        self.sigma = diagnostics.summary(sigma)

    def forecast(self, horizons: Sequence[int], seed: int, method: str) -> Forecast:
        """Forecast for each horizon. A horizon's draws do not depend on the other horizons."""
        seed = seed_number("seed", seed)
        horizons = [check_horizon(f"n_{self.growing_side}", horizon) for horizon in horizons]
        if one_of("rare", "full")("method", method) == "rare":
            rare = RareItems.fit(np.random.default_rng([seed, 1]), self.pairs)
            draws = [rare.new_items(np.random.default_rng(seed), horizon) for horizon in horizons]
            return Forecast(draws, self._rare_warnings(rare))
        checks = self._backtest_of_chains(max(horizons))
        if 2 * n_held(checks) < len(checks):
            raise DataError(
                f"The model does not fit the rarest {self.new_side} of these data, so its forecast is "
                f"withheld. {describe_backtest(checks, self.growing_side, self.new_side, method)}",
                f"Use {option('method', 'rare')}.",
            )
        draws = [self._from_chains(np.random.default_rng(seed), horizon) for horizon in horizons]
        return Forecast(draws, self._full_warnings(), checks)

    def with_notes(
        self, horizons: Sequence[int], seed: int = 0, method: str = "rare"
    ) -> tuple[Table, list[str]]:
        """The median and 95% interval for each horizon, and lines to show with them.

        The column ``exponent`` is the chains' posterior mean of 1 + sigma, whatever the method. It is NaN
        unless they have mixed.
        """
        draws, warnings, checks = self.forecast(horizons, seed, method)
        median, low, high = np.transpose([interval(each) for each in draws])
        columns = {
            f"more_{self.growing_side}": np.array(horizons),
            f"new_{self.new_side}": median,
            "low": low,
            "high": high,
            "exponent": np.full(len(horizons), round(1 + self.sigma.mean, 3)),
        }
        if checks is None:
            checks = backtest(np.random.default_rng(seed), self.pairs, max(horizons), _N_BACKTESTS)
        notes = [*self._notes_on_exponent(), *warnings]
        notes.append(describe_backtest(checks, self.growing_side, self.new_side, method))
        if max(horizons) > MAX_RATIO * self.pairs.n_users:
            notes.append("The forecast reaches further than a backtest can.")
        return Table(columns), list(dict.fromkeys(notes))

    def _backtest_of_chains(self, horizon: int) -> Table:
        """Each row is a new chain on a part of the data. The forecast's seed changes none."""
        members, with_pairs = self._members()
        if len(members) < 2 or horizon == 0:
            return backtest_table([])
        n_hidden = n_to_hide(len(members), horizon)

        def row(seed: int) -> list[int]:
            rng = np.random.default_rng(seed)
            kept = rng.choice(with_pairs)  # since a chain needs a pair
            part = self._without(rng.permutation(members[members != kept])[:n_hidden], seed)
            n_new = np.count_nonzero(self.pairs.item_degrees()) - np.count_nonzero(part.pairs.item_degrees())
            return [
                len(members) - n_hidden,
                n_hidden,
                int(n_new),
                *interval(part._from_chains(rng, n_hidden)),
            ]

        with Threads(thread_count(self.fit.settings)) as threads, serial_blas():
            return backtest_table(threads.map(row, range(_N_BACKTESTS_OF_CHAINS)))

    @abstractmethod
    def _members(self) -> tuple[np.ndarray, np.ndarray]:
        """The growing side's indices in the data: those that a horizon would count, and those with pairs."""

    @abstractmethod
    def _without(self, hidden: np.ndarray, seed: int) -> "Forecaster":
        """The same for a new chain on the data without some of those."""

    @abstractmethod
    def _from_chains(self, rng: np.random.Generator, horizon: int) -> np.ndarray:
        """The draws of the method "full"."""

    @abstractmethod
    def _notes_on_exponent(self) -> list[str]:
        """What the draws of sigma say about the degrees of the newcomers' side."""

    def _rare_warnings(self, rare: RareItems) -> list[str]:
        """The reasons to doubt the method "rare"."""
        return []

    def _full_warnings(self) -> list[str]:
        """The reasons to doubt the method "full"."""
        return diagnostics.doubts(self.fit.draws.identified())

    def _doubts_about(self, quantity: str) -> list[str]:
        """A line on what is withheld, if the chains have not mixed in the quantity."""
        return diagnostics.doubts({quantity: self.fit.draws.identified()[quantity]})


class NewItems(Forecaster):
    """The unseen items that more users will bring."""

    growing_side = "users"
    new_side = "items"

    def __init__(self, fit: SampledFit) -> None:
        super().__init__(fit, fit.pairs, fit.draws.sigma)

    def _members(self) -> tuple[np.ndarray, np.ndarray]:
        with_pairs = np.flatnonzero(self.pairs.user_degrees())
        return with_pairs if self.fit.settings.open_users else np.arange(self.pairs.n_users), with_pairs

    def _without(self, hidden: np.ndarray, seed: int) -> Forecaster:
        data = self.fit.data
        users = Renumbering.keeping(data.users, ~occurring(hidden, data.n_users))
        return NewItems(self.fit.refit(with_ids(data, users, Renumbering.unchanged(data.items)), seed))

    def _from_chains(self, rng: np.random.Generator, horizon: int) -> np.ndarray:
        return predictive.new_items(rng, self.fit.draws, horizon)

    def _notes_on_exponent(self) -> list[str]:
        tail = [_describe_item_tail(self.sigma.low, self.sigma.high)] if self.sigma.has_settled else []
        return [*(self.fit.sigma_warnings() or tail), *self._doubts_about("sigma"), *self.fit.caveats]

    def _rare_warnings(self, rare: RareItems) -> list[str]:
        """A warning if most resamplings put the rare items' sigma at an end of its range."""
        sigma = np.median(rare.sigma)
        if np.isclose(sigma, MAX_SIGMA):
            return [
                "The rare items' sigma sits at 1, the top of its range: hardly any has two users, so the "
                "data show no slowing of new items, and a distant forecast may be far too high."
            ]
        if np.isclose(sigma, MIN_SIGMA):
            return [
                "The rare items' sigma sits at the bottom of its range: they look equally popular, so the "
                "forecast levels off quickly, and is too low if rarer items exist."
            ]
        return []

    def _full_warnings(self) -> list[str]:
        return [*self.fit.sigma_warnings(), *self.fit.caveats, *super()._full_warnings()]


class NewUsers(Forecaster):
    """The unseen users that more items will bring. Only items that have a user count."""

    growing_side = "items"
    new_side = "users"

    def __init__(self, fit: SampledFit) -> None:
        if not isinstance(fit.draws, OpenDraws):
            raise SettingsError(
                f"This model's users are fixed. To forecast new ones, fit with {option('open_users', True)}."
            )
        self._user_draws = fit.draws.users
        by_item = fit.pairs.transposed()
        super().__init__(fit, by_item.take(np.flatnonzero(by_item.user_degrees())), self._user_draws.sigma)

    def _members(self) -> tuple[np.ndarray, np.ndarray]:
        with_pairs = np.flatnonzero(self.fit.pairs.item_degrees())
        return with_pairs, with_pairs

    def _without(self, hidden: np.ndarray, seed: int) -> Forecaster:
        data = self.fit.data
        items = Renumbering.keeping(data.items, ~occurring(hidden, data.n_items))
        return NewUsers(self.fit.refit(with_ids(data, Renumbering.unchanged(data.users), items), seed))

    def _from_chains(self, rng: np.random.Generator, horizon: int) -> np.ndarray:
        return predictive.newcomers(rng, self._user_draws, self.fit.draws, horizon)

    def _notes_on_exponent(self) -> list[str]:
        tail = [_describe_user_tail(self.sigma.low, self.sigma.high)] if self.sigma.has_settled else []
        return [*tail, *self._doubts_about("user_sigma")]


def _describe_item_tail(low: float, high: float) -> str:
    if high <= 0:
        return (
            f"sigma is {low:.2f} to {high:.2f}: item popularity follows no power law, and new items dwindle."
        )
    if low < 0 or high - low > _MAX_CLEAR_WIDTH:
        return f"sigma is {low:.2f} to {high:.2f}: the data leave open how heavy the long tail is."
    return f"Item popularity follows a power law with exponent 1 + sigma = {1 + low:.2f} to {1 + high:.2f}."


def _describe_user_tail(low: float, high: float) -> str:
    if low <= 0:
        return f"user_sigma is {low:.2f} to {high:.2f}: the users' degrees show no clear power law."
    return f"User degrees follow a power law with exponent 1 + user_sigma = {1 + low:.2f} to {1 + high:.2f}."
