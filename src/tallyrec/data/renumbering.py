"""The change of one side's indices when it gains or loses ids."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.data.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class Renumbering:
    """Where each of the ``old`` ids lies among the ``new`` ones."""

    old: Vocabulary
    new: Vocabulary
    places: np.ndarray  # int32: the new index of each old id, or -1 if it is dropped

    @classmethod
    def between(cls, old: Vocabulary, new: Vocabulary) -> Self:
        """Match the ids of two vocabularies."""
        if old is new:
            return cls.unchanged(old)
        return cls(old, new, new.indices(old.ids).astype(np.int32))

    @classmethod
    def keeping(cls, old: Vocabulary, kept: np.ndarray) -> Self:
        """Drop the ids that are not marked in ``kept``."""
        places = np.cumsum(kept, dtype=np.int32) - 1
        places[~kept] = -1
        return cls(old, old.take(kept), places)

    @classmethod
    def unchanged(cls, ids: Vocabulary) -> Self:
        """Leave every id where it is."""
        return cls(ids, ids, np.arange(len(ids), dtype=np.int32))

    @cached_property
    def kept(self) -> np.ndarray:
        """Marks the old ids that stay."""
        return self.places >= 0

    @property
    def keeps_order(self) -> bool:
        """Whether the ids that stay are in the same order. That changes only when integers become text."""
        return bool(np.all(np.diff(self.places[self.kept]) > 0))

    def of(self, indices: np.ndarray) -> np.ndarray:
        """What these old indices become. They are not copied if none changes."""
        return indices if np.array_equal(self.places, np.arange(len(self.old))) else self.places[indices]


def moved_pairs(pairs: Pairs, users: Renumbering, items: Renumbering) -> Pairs:
    """The pairs at their new indices, without those of a dropped user or item."""
    degrees = pairs.user_degrees()
    if degrees[~users.kept].any():
        pairs = pairs.where(np.repeat(users.kept, degrees))
    pairs = Pairs(pairs.indptr, items.of(pairs.indices), pairs.values, len(items.new))
    if pairs.indices.min(initial=0) < 0:
        pairs = pairs.where(pairs.indices >= 0)
    if not (users.keeps_order and items.keeps_order):
        shape = (len(users.new), len(items.new))
        return Pairs.from_triples(users.of(pairs.pair_users()), pairs.indices, pairs.values, shape)
    indptr = np.zeros(len(users.new) + 1, np.int64)
    indptr[users.places[users.kept] + 1] = pairs.user_degrees()[users.kept]
    return Pairs(np.cumsum(indptr), pairs.indices, pairs.values, pairs.n_items)
