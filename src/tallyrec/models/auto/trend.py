"""What the occasions say of each item: its popularity, its bursts, and whether people take it again."""

import numpy as np

from tallyrec.models.auto.kernels import occasions as kernels
from tallyrec.models.auto.occasions import Occasions

ITEM_FEATURES = (
    "next share",
    "popularity",
    "burst, half-life 1/16",
    "burst, half-life 1/4",
    "burst, half-life 1",
    "burst, half-life 4",
    "rate of being taken again",
    "recent occasions",
)
NEXT_SHARE, POPULARITY = range(2)
N_SHARES = len(kernels.TREND_HALF_LIVES) + 2  # the decayed shares, the all-time share and a flat one

_PSEUDO_OCCASIONS = 10  # a decayed share leans on the all-time one by this many
_EM_STEPS = 60


class Trend:
    """The items' counts of occasions. A user's first occasion to an item is what makes its trend.

    An item that is ``featured`` and has no occasions is *new*. It changes no figure of the *old* items, and
    `shares` and `best_mixture` leave it out.
    """

    def __init__(self, occasions: Occasions, featured: np.ndarray) -> None:
        counts = np.zeros((len(featured), kernels.N_ITEM_COUNTS))
        kernels.count_by_item(occasions.indptr, occasions.items, occasions.ages, counts)
        self.is_old = (counts[:, kernels.DEGREE] > 0) | ~featured
        self._counts = counts[self.is_old]
        self._decayed = self._counts[:, : len(kernels.TREND_HALF_LIVES)]
        degrees = self._counts[:, kernels.DEGREE] + 0.5
        self._popularity = degrees / degrees.sum()

    def log_popularity(self) -> np.ndarray:
        """(items,): the logarithm of each item's all-time share."""
        return self._with_new_items(np.log(self._popularity))

    def shares(self) -> np.ndarray:
        """(items, N_SHARES): guesses at each item's share of the next first occasions."""
        smoothed = self._decayed + _PSEUDO_OCCASIONS * self._popularity[:, None]
        flat = np.full(len(smoothed), 1 / len(smoothed))
        return np.column_stack([smoothed / smoothed.sum(axis=0), self._popularity, flat])

    def best_mixture(self, taken: np.ndarray) -> np.ndarray:
        """The weights of the `shares` under which ``taken`` (items,) is likeliest, by EM."""
        shares = self.shares()[taken > 0]
        taken = taken[taken > 0]
        mixture = np.full(N_SHARES, 1 / N_SHARES)
        for _ in range(_EM_STEPS):
            mixture = mixture * ((taken / (shares @ mixture)) @ shares) + 0.5  # a prior keeps each one in
            mixture /= mixture.sum()
        return mixture

    def features(self, mixture: np.ndarray) -> np.ndarray:
        """(items, ITEM_FEATURES), all of them logarithms."""
        n_items = len(self._counts)
        degrees = self._counts[:, kernels.DEGREE]
        occasions = self._counts[:, kernels.OCCASIONS]
        recent = self._counts[:, kernels.RECENT_OCCASIONS]
        expected = self._popularity[:, None] * self._decayed.sum(axis=0)
        usual_repeats = occasions.sum() / max(degrees.sum(), 1) - 1
        repeats = (occasions - degrees + _PSEUDO_OCCASIONS * usual_repeats) / (degrees + _PSEUDO_OCCASIONS)
        columns = [
            n_items * (self.shares() * mixture).sum(axis=1),
            n_items * self._popularity,
            (self._decayed + 1) / (expected + 1),
            (repeats + 0.05) / (usual_repeats + 0.05),
            (recent + 1) / (occasions * (recent.sum() / max(occasions.sum(), 1)) + 1),
        ]
        return self._with_new_items(np.log(np.column_stack(columns))).astype(np.float32)

    def _with_new_items(self, logarithms: np.ndarray) -> np.ndarray:
        """Rows for all items from those of the old ones. A new item counts as the average one."""
        rows = np.empty((len(self.is_old), *logarithms.shape[1:]))
        rows[self.is_old] = logarithms
        rows[~self.is_old] = np.log(np.exp(logarithms).mean(axis=0))
        return rows
