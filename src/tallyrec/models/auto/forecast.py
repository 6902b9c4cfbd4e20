"""Each item's share of the coming first purchases, learned from how shares moved in many windows.

One window cannot tell a lasting rise from a promotion that ends next week. A dozen can, and item counts are
cheap enough to go back that far.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp

from tallyrec.data.team import ALONE, Team
from tallyrec.data.traffic import DAY
from tallyrec.models.auto.clock import Clock
from tallyrec.models.auto.kernels import occasions as kernels
from tallyrec.models.auto.kernels.occasions import FIRSTS, HALF_LIVES, MOMENT, N_DECAYS, REPEATS, VOTES
from tallyrec.models.auto.network import Choices, Network
from tallyrec.models.auto.occasions import N_HORIZONS, Occasions
from tallyrec.models.auto.popularity import EVEN_MIXTURE, PRIOR_OCCASIONS, SHARE_NAMES, Popularity
from tallyrec.storage.arrays import State, checked

N_WINDOWS = 12
_WINDOW_DECAY = 0.9  # of a window's weight, for each later one
_MAX_WINDOW_VOTES = 1.5  # times the mean of the last three windows, so that a peak season does not decide
_MAX_VOTES = 20_000  # more would only make the prior weaker than the drift between windows warrants
_MIN_VOTES_FOR_NETWORK = 300
_MAX_ITEMS = 12_000  # that are learned from, drawn by their recent events
_GROUPS_A_WINDOW = 6
_GROUP_ROWS = 500
_FLAT_SHARE, _FLAT_GROUP_SHARE = 0.3, 0.2  # of those two samples, drawn whatever the events
_N_STEPS = 120
_PRECISION = 50.0
_MAX_ITEM_AGE = 3.0  # horizons
_YEAR = 365.25 * DAY
_MIN_YEAR = 2  # horizons, for there to be seasons
_TREND_DECAYS = [HALF_LIVES.index(each) for each in kernels.TREND_HALF_LIVES]
_REPEAT_DECAYS = [HALF_LIVES.index(each) for each in (16, 1, 1 / 4)]
_N_INPUTS = 1 + 2 * N_DECAYS + len(_REPEAT_DECAYS) + 3


@dataclass(frozen=True, eq=False)
class Forecast:
    """A mixture of `Popularity.shares`, and a network that corrects its logarithm."""

    mixture: Mapping[str, float]
    network: Network

    @classmethod
    def usual(cls) -> Self:
        """The even mixture, uncorrected."""
        return cls(EVEN_MIXTURE, Network.of_linear(np.zeros(_N_INPUTS - 1), _N_INPUTS))

    @classmethod
    def fit(cls, occasions: Occasions, n_items: int, clock: Clock, seed: int, team: Team = ALONE) -> Self:
        """From the windows before the clock's now. A log too short to have one gets the `usual` forecast."""
        usual, rng = cls.usual(), np.random.default_rng([seed, 5])
        n_windows = min(N_WINDOWS, int(team.all_max(occasions.ages.max(initial=0)) - 0.5))
        if n_windows < 1:
            return usual
        degrees = team.all_sum(np.bincount(occasions.items, occasions.ages < n_windows + 1, n_items))
        sizes = degrees / degrees.sum() + _FLAT_SHARE / n_items
        chances = np.minimum(sizes * _MAX_ITEMS + (n_items <= _MAX_ITEMS), 1)
        items = np.flatnonzero(rng.random(n_items) < chances)
        history = _History(occasions, n_items, items, n_windows, clock, team)
        choices = history.choices(1 / chances[items], rng)
        if (n_votes := choices.chosen.sum()) == 0:
            return usual

        even_mixture = Network.of_linear(np.eye(_N_INPUTS - 1)[0], _N_INPUTS)  # which is the first input
        n_steps = _N_STEPS if n_votes >= _MIN_VOTES_FOR_NETWORK else 0
        network = even_mixture.fitted(choices, _PRECISION, n_steps, rng)
        return replace(usual, network=replace(network, linear=network.linear - even_mixture.linear))

    @classmethod
    def restore(cls, state: State) -> Self:
        """Undo `state`, checking everything."""
        mixture = checked(state.arrays, "mixture", np.float64, (len(SHARE_NAMES),), 1e-30, 1)
        network = (
            cls.usual().network.restored(state.arrays) if "linear" in state.arrays else cls.usual().network
        )
        return cls(dict(zip(SHARE_NAMES, mixture.tolist(), strict=True)), network)

    def state(self) -> State:
        """A forecast without a correction leaves its network out."""
        mixture = np.array([self.mixture[name] for name in SHARE_NAMES])
        return State({}, {"mixture": mixture} | (self.network.arrays() if self._corrects else {}))

    def next_shares(
        self, popularity: Popularity, occasions: Occasions, clock: Clock | None, team: Team = ALONE
    ) -> np.ndarray:
        """(old items,), which add up to 1."""
        shares = popularity.next_shares(self.mixture)
        if clock is None or not self._corrects:
            return shares
        history = _History(
            occasions, len(popularity.is_old), np.flatnonzero(popularity.is_old), 0, clock, team
        )
        scores = np.log(shares) + self.network.scores(history.inputs(0))
        return np.asarray(np.exp(np.maximum(scores - logsumexp(scores), -60)))

    @property
    def _corrects(self) -> bool:
        return bool(self.network.linear.any())


class _Counts(NamedTuple):
    """What some items had at each of a run of cuts, one horizon apart. The last row is that of all items."""

    decayed: np.ndarray  # (items + 1, cuts, kinds, decays)
    oldest: np.ndarray  # (all items,): the age of each one's first occasion, from the first cut

    @classmethod
    def of(
        cls,
        occasions: Occasions,
        oldest: np.ndarray,
        items: np.ndarray,
        origin: float,
        n_cuts: int,
        team: Team,
    ) -> Self:
        rows = np.full(len(oldest), -1, np.int32)
        rows[items] = np.arange(len(items))
        counts = np.zeros((len(items) + 1, n_cuts, 3, N_DECAYS))
        kernels.count_by_window(tuple(occasions), origin, rows, np.zeros(N_HORIZONS + 1), counts)
        counts = team.all_sum(counts)
        for cut in range(n_cuts - 2, -1, -1):
            counts[:, cut] += counts[:, cut + 1] * np.exp2(-1 / np.array(HALF_LIVES))
        return cls(counts, oldest - origin)

    def n_old(self, cut: int) -> int:
        return max(int(np.count_nonzero(self.oldest >= cut)), 1)

    def shares(self, cut: int) -> np.ndarray:
        """(items,): the even mixture of `Popularity.shares`, as it stood at a cut."""
        firsts, n_old = self.decayed[:, cut, FIRSTS], self.n_old(cut)
        all_time = (firsts[:-1, 0] + 0.5) / (firsts[-1, 0] + 0.5 * n_old)
        recent = firsts[:-1, _TREND_DECAYS] + PRIOR_OCCASIONS * all_time[:, None]
        recent /= firsts[-1, _TREND_DECAYS] + PRIOR_OCCASIONS
        return np.asarray((recent.sum(axis=1) + all_time + 1 / n_old) / len(SHARE_NAMES))

    def gained(self, cut: int, kind: int) -> np.ndarray:
        """(items + 1,): the plain count in the window after a cut."""
        return np.maximum(self.decayed[:, cut - 1, kind, 0] - self.decayed[:, cut, kind, 0], 0)


class _History:
    """The network's inputs for some items, now and at the start of each of the last windows."""

    def __init__(
        self,
        occasions: Occasions,
        n_items: int,
        items: np.ndarray,
        n_windows: int,
        clock: Clock,
        team: Team = ALONE,
    ) -> None:
        oldest = np.full(n_items, -1, np.float32)
        np.maximum.at(oldest, occasions.items, occasions.ages)
        oldest = team.all_max(oldest)
        self._ages = np.where(oldest < 0, np.inf, oldest)[items]  # an item without occasions is no launch
        self._n_windows = n_windows
        self._counts = _Counts.of(occasions, oldest, items, 0.0, n_windows + 1, team)
        year = float(clock.trading.ages(clock.now - _YEAR, clock.now)) / (clock.horizon * DAY)
        self._last_year = None
        if _MIN_YEAR < year < oldest.max():
            self._last_year = _Counts.of(occasions, oldest, items, year - 1, n_windows + 2, team)

    def inputs(self, cut: int) -> np.ndarray:
        """(items, inputs). Each count enters as the logarithm of its ratio to what the mixture expects."""
        counts, shares = self._counts.decayed[:, cut], self._counts.shares(cut)
        totals = counts[-1]
        votes = counts[:-1, VOTES] * (totals[FIRSTS] / np.maximum(totals[VOTES], 1e-9))
        found = np.hstack([counts[:-1, FIRSTS], votes, counts[:-1, REPEATS, _REPEAT_DECAYS]])
        expected = shares[:, None] * np.hstack(
            [totals[FIRSTS], totals[FIRSTS], totals[REPEATS, _REPEAT_DECAYS]]
        )
        columns = [
            np.log(shares * self._counts.n_old(cut)),
            np.log((found + 1) / (expected + 1)),
            np.log(np.clip(self._ages - cut, 0, _MAX_ITEM_AGE) + MOMENT),
            self._season(cut),
            np.ones(len(shares)),
        ]
        return np.column_stack(columns).astype(np.float32)

    def choices(self, sample_weights: np.ndarray, rng: np.random.Generator) -> Choices:
        """The votes that the items got in each window. A group is a sample of one window's items."""
        cuts = range(1, self._n_windows + 1)
        totals = np.array([self._counts.gained(cut, VOTES)[-1] for cut in cuts]) + 1e-9
        weights = np.minimum(_MAX_WINDOW_VOTES * totals[:3].mean() / totals, 1)
        weights *= _WINDOW_DECAY ** np.arange(len(cuts))
        weights *= min(1, _MAX_VOTES / (weights @ totals)) / _GROUPS_A_WINDOW

        groups: list[Choices] = []
        for cut, weight in zip(cuts, weights, strict=True):
            inputs, votes = self.inputs(cut), weight * self._counts.gained(cut, VOTES)[:-1]
            sizes = (self._counts.shares(cut) + _FLAT_GROUP_SHARE / self._counts.n_old(cut)) * sample_weights
            chances = np.minimum(_GROUP_ROWS * sizes, 1) * (self._ages >= cut) * np.isfinite(self._ages)
            for _ in range(_GROUPS_A_WINDOW):
                rows = np.flatnonzero(rng.random(len(chances)) < chances)
                inverse = sample_weights[rows] / chances[rows]
                chosen = (votes[rows] * inverse).astype(np.float32)
                groups.append(Choices(inputs[rows], np.full(len(rows), len(groups)), chosen, inverse))
        return Choices(*map(np.concatenate, zip(*groups, strict=True)))

    def _season(self, cut: int) -> np.ndarray:
        """(items,): how the same window a year before surprised the mixture, or 0 if that is unknown."""
        if self._last_year is None:
            return np.zeros(len(self._ages))
        found = self._last_year.gained(cut + 1, FIRSTS)
        surprises = np.log((found[:-1] + 2) / (self._last_year.shares(cut + 1) * found[-1] + 2))
        return np.asarray(surprises * (self._last_year.decayed[:-1, cut + 1, FIRSTS, 0] > 0))
