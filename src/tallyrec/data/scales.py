"""The scales that a log's values are on: that of its ratings, or a unit for each item."""

import math
from typing import NamedTuple

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.data.team import ALONE, Team
from tallyrec.numerics.threads import spans

_USUAL_TOPS = (5, 10, 100)
_STRAY_SHARE = 0.01  # of ratings, which may lie above the scale, as a code such as 99 does
_MIN_UNNAMED_RATINGS = 100
_OWN_UNIT_RATIO = 20  # no artist of Last.fm comes near it
_OWN_UNIT_USERS = 5  # fewer may just be keen
_BLOCK_PAIRS = 2**20


class RatingScale(NamedTuple):
    """Ratings up to the ``middle`` are low. The others have a strength of their share of the ``top``."""

    middle: float
    top: float

    @classmethod
    def of(cls, ratings: np.ndarray, team: Team = ALONE) -> "RatingScale":
        """The scale that ends at the highest rating. It starts at 0, or as far below 0 as it ends above."""
        ratings = ratings[~np.isnan(ratings)]
        n_strays = _STRAY_SHARE * team.all_sum(len(ratings))
        limit = next((top for top in _USUAL_TOPS if _count(ratings > top, team) <= n_strays), math.inf)
        top = float(team.all_max(ratings[ratings <= limit].max(initial=0))) or 1.0
        has_two_sides = _count((ratings >= -top) & (ratings < -top / 2), team) > 0
        return cls(0.0 if has_two_sides else top / 2, top)

    @classmethod
    def of_counts(cls) -> "RatingScale":
        """The publications' reading, in which any rating above 0 is that many events."""
        return cls(0.0, 1.0)

    def strengths(self, ratings: np.ndarray) -> np.ndarray:
        """0 for a low rating. A row without a rating is an ordinary event, and has a strength of 1."""
        strengths = np.where(ratings <= self.middle, np.float32(0), ratings / np.float32(self.top))
        return np.nan_to_num(strengths, nan=1, copy=False)


def look_like_ratings(values: np.ndarray, team: Team = ALONE) -> bool:
    """Whether values are whole or half points out of 5 or 10, and mostly high. Counts are mostly low."""
    n_values = team.all_sum(len(values))
    if n_values < _MIN_UNNAMED_RATINGS or _count(values > 10, team) > _STRAY_SHARE * n_values:
        return False
    top = RatingScale.of(values, team).top
    n_high, n_low = _count(values >= 0.7 * top, team), _count(values <= top / 2, team)
    return top in (5, 10) and n_high > 2 * n_low > 0 and _count(values % 0.5 != 0, team) == 0


def _count(marks: np.ndarray, team: Team) -> int:
    return int(team.all_sum(np.count_nonzero(marks)))


def log_sums(pairs: Pairs) -> np.ndarray:
    """(2, items): each item's pairs, and the sum of their values' logarithms. Blocks of users add up."""
    sums = np.zeros((2, pairs.n_items))
    for first, stop in spans(pairs.n_pairs, _BLOCK_PAIRS):
        items = pairs.indices[first:stop]
        sums[0] += np.bincount(items, minlength=pairs.n_items)
        sums[1] += np.bincount(items, np.log(pairs.values[first:stop], dtype=np.float64), pairs.n_items)
    return sums


def usual_quantities(sums: np.ndarray) -> np.ndarray:
    """(items,): the geometric mean of each item's pairs, which one bulk order hardly moves. NaN for none."""
    degrees, logarithms = sums
    return np.exp(logarithms / np.where(degrees > 0, degrees, np.nan)).astype(np.float32)


def are_in_own_units(sums: np.ndarray) -> bool:
    """Whether several people all take some item in amounts far above those of the middle item."""
    usual = usual_quantities(sums)[sums[0] >= _OWN_UNIT_USERS]
    return len(usual) > 0 and bool(usual.max() >= _OWN_UNIT_RATIO * np.quantile(usual, 0.5, method="lower"))
