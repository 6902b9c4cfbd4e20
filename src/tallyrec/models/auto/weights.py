"""What AutoPF learns from a window of the log, and the values from which it starts."""

from dataclasses import dataclass, fields

import numpy as np

from tallyrec.models.auto.kernels.occasions import HABITS, USER_FEATURES
from tallyrec.models.auto.trend import ITEM_FEATURES, N_SHARES
from tallyrec.storage.arrays import Arrays, checked

# Three features' slopes differ from user to user, by the first traits.
SLOPED_FEATURES = ("taste", "recent links", "next share")
N_SLOPE_TRAITS = 2

_ITEM_NAMES = tuple(f"item: {name}" for name in ITEM_FEATURES)
_USER_NAMES = tuple(f"user: {name}" for name in USER_FEATURES)
RANKING_NAMES = (
    *SLOPED_FEATURES[:2],
    *(f"{feature} times {trait}" for feature in SLOPED_FEATURES for trait in _USER_NAMES[:N_SLOPE_TRAITS]),
    *_ITEM_NAMES,
)
NEW_NAMES = ("share, low", "share, middle", "share, high", *_USER_NAMES, "intercept")
REPEAT_NAMES = ("share", *(f"pair: {name}" for name in HABITS), *_ITEM_NAMES, *_USER_NAMES, "intercept")
ACTIVITY_NAMES = (*_USER_NAMES, "intercept")

N_BINS = 12
_MAX_WEIGHT = 1e4
_CERTAIN = 30.0  # a logit

# The centres of the priors. They are round figures near those that shop and rating logs arrive at.
_USUAL_RANKING = {
    "taste": 0.7,
    "recent links": 0.5,
    "item: next share": 0.7,
    "item: popularity": -0.4,
    "item: burst, half-life 1/16": 0.2,
}
_USUAL_REPEATS = {
    "share": 0.3,
    "pair: occasions, half-life 1/4": 0.2,
    "pair: occasions, half-life 4": 0.8,
    "item: rate of being taken again": 0.4,
}


@dataclass(frozen=True, eq=False)
class Weights:
    """Every array is float64."""

    mixture: np.ndarray  # of the shares that make an item's next share
    ranking: np.ndarray  # the softmax over a user's new items
    trend: np.ndarray  # the same by ITEM_FEATURES alone, for someone of unknown taste
    new_per_user: np.ndarray  # (1,): how many new items an active user takes
    traits: np.ndarray  # (3, USER_FEATURES): the least, the mean and the greatest in the window
    knots: np.ndarray  # (2,): the log shares at which the slope of `new` changes
    new: np.ndarray  # the logistic regression for an active user's new items
    repeats: np.ndarray  # that for their own items
    activity: np.ndarray  # that for being active
    reliability: np.ndarray  # (those 3 regressions, N_BINS, 3): cases, their probabilities' sum, and hits

    @classmethod
    def usual(cls, with_times: bool) -> "Weights":
        """Before any learning. Without times, taste ranks alone and every user counts as active."""
        n_traits = len(USER_FEATURES)
        return cls(
            mixture=np.full(N_SHARES, 1 / N_SHARES),
            ranking=_by_name(RANKING_NAMES, _USUAL_RANKING if with_times else {"taste": 1}),
            trend=_by_name(ITEM_FEATURES, {"next share": 1}),
            new_per_user=np.ones(1),
            traits=np.zeros((3, n_traits)),
            knots=np.array([-7.0, -5.0]),
            new=np.array([1, 1, 1, *np.zeros(n_traits), -5.0]),
            repeats=_by_name(REPEAT_NAMES, _USUAL_REPEATS),
            activity=_by_name(ACTIVITY_NAMES, {"intercept": _CERTAIN}),
            reliability=np.zeros((3, N_BINS, 3)),
        )

    @classmethod
    def restore(cls, arrays: Arrays) -> "Weights":
        """Undo `arrays`, checking everything."""
        limits = {"mixture": (1e-30, 1), "new_per_user": (0, 1e12), "reliability": (0, 1e18)}
        restored = {
            name: checked(
                arrays, name, np.float64, usual.shape, *limits.get(name, (-_MAX_WEIGHT, _MAX_WEIGHT))
            )
            for name, usual in cls.usual(True).arrays().items()
        }
        return cls(**restored)

    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def centred(self, traits: np.ndarray) -> np.ndarray:
        """Users' traits about the window's mean, and within its range so that nothing is extrapolated."""
        least, mean, greatest = self.traits
        return np.asarray(np.minimum(np.maximum(traits, least), greatest) - mean, np.float32)


def _by_name(names: tuple[str, ...], values: dict[str, float]) -> np.ndarray:
    return np.array([values.get(name, 0.0) for name in names], np.float64)
