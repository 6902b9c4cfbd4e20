"""Each item's share of the users who take something for the first time: so far, lately, and next."""

from collections.abc import Mapping

import numpy as np

from tallyrec.data.team import ALONE, Team
from tallyrec.models.auto.kernels import occasions as kernels
from tallyrec.models.auto.occasions import Occasions

SHARE_NAMES = (*(f"half-life {half_life:g}" for half_life in kernels.TREND_HALF_LIVES), "all time", "flat")
EVEN_MIXTURE: Mapping[str, float] = dict.fromkeys(SHARE_NAMES, 1 / len(SHARE_NAMES))
PRIOR_OCCASIONS = 10  # an item's figure is shrunk towards the usual one, as if by this many more occasions


class Popularity:
    """The items' counts of occasions. The shares count only each user's first occasion with an item.

    An item that is ``featured`` and has no occasions is *new*, and the others are *old*. New items change no
    figure of the old ones, so the counts and the shares have rows for old items only.
    """

    def __init__(self, occasions: Occasions, featured: np.ndarray, team: Team = ALONE) -> None:
        counts = np.zeros((len(featured), kernels.N_ITEM_COUNTS))
        kernels.count_by_item(*occasions, counts)
        counts = team.all_sum(counts)
        self.is_old = (counts[:, kernels.DEGREE] > 0) | ~featured
        self.counts = counts[self.is_old]
        self.n_old = len(self.counts)
        self.decayed_counts = self.counts[:, : len(kernels.TREND_HALF_LIVES)]
        degrees = self.counts[:, kernels.DEGREE] + 0.5
        self.all_time_shares = degrees / degrees.sum()

    def shares(self) -> np.ndarray:
        """(old items, SHARE_NAMES): several guesses at each item's next share."""
        smoothed = self.decayed_counts + PRIOR_OCCASIONS * self.all_time_shares[:, None]
        flat = np.full(self.n_old, 1 / self.n_old)
        return np.column_stack([smoothed / smoothed.sum(axis=0), self.all_time_shares, flat])

    def next_shares(self, mixture: Mapping[str, float]) -> np.ndarray:
        """(old items,): the `shares`, mixed in these proportions."""
        return np.asarray((self.shares() * [mixture.get(name, 0.0) for name in SHARE_NAMES]).sum(axis=1))

    def log_of_every_item(self, values: np.ndarray) -> np.ndarray:
        """The logarithm of the old items' ``values``, in rows for all items. A new item has their mean."""
        rows = np.empty((len(self.is_old), *values.shape[1:]))
        rows[self.is_old] = np.log(values)
        rows[~self.is_old] = np.log(values.mean(axis=0))
        return rows
