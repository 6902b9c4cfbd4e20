"""How an ensemble weighs its members."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from tallyrec.models.ensemble.plan import N_SIZES
from tallyrec.storage.arrays import Arrays, State, checked

# A blend has a term for each size of chain, one for the links' sum and one for their Euclidean norm.
N_TERMS = N_SIZES + 2
USUAL_LENGTH = 20  # the pairs of a history whose links have just their weights

_RANGES = {"penalty": (-2, 2), "user_knn_weight": (0, 1e6), "length_power": (-3, 3), "saturation": (0, 100)}


@dataclass(frozen=True)
class Blend:
    """How the members' scores are combined.

    chains = Σ weights[size] · mean of that size's chains · (degree + 1)^-penalty
    score = chains + (the history's pairs / USUAL_LENGTH)^length_power · Σ weights[term] · the links' term

    Each of the links' terms is scaled to the norm of the chains' scores. User kNN's votes are added to the
    score, scaled to ``user_knn_weight`` times its norm.

    A chain scores with loading / (1 + ``saturation`` · loading), scaled to the loadings' own total. So a
    history's main factor leaves room for its lesser ones.
    """

    weights: tuple[float, ...]  # (N_TERMS,)
    penalty: float
    user_knn_weight: float = 0.0
    length_power: float = 0.0
    saturation: float = 0.0

    @property
    def neighbour_weight(self) -> float:
        return sum(self.weights[N_SIZES:])

    def length_factors(self, lengths: np.ndarray) -> np.ndarray:
        """What multiplies the links' weights for histories of so many pairs."""
        return np.asarray((np.maximum(lengths, 1) / USUAL_LENGTH) ** self.length_power, np.float32)

    def arrays(self) -> Arrays:
        """The named arrays of a file."""
        scalars = {name: np.array([getattr(self, name)], np.float64) for name in _RANGES}
        return {"weights": np.array(self.weights, np.float64), **scalars}

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Undo `arrays`, checking everything."""
        weights = checked(arrays, "weights", np.float64, (N_TERMS,), high=1e6)
        scalars = {
            name: float(checked(arrays, name, np.float64, (1,), low=low, high=high)[0])
            for name, (low, high) in _RANGES.items()
        }
        return cls(tuple(weights.tolist()), **scalars)

    @classmethod
    def of_header(cls, state: State) -> Self:
        """Undo `dataclasses.asdict`, which is how a checkpoint holds a blend."""
        return cls(tuple(state.entry("weights", list)), **{name: state.number(name) for name in _RANGES})
