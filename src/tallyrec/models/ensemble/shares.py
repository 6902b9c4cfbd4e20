"""What is kept of a finished chain, and its form in a model file or checkpoint."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.models.ensemble.plan import N_SIZES, Plan
from tallyrec.storage.arrays import Arrays, checked
from tallyrec.storage.spool import concatenated


class ChainShares(NamedTuple):
    """The share of each item's pairs that each factor has, as a sparse matrix of items by factors."""

    size: int  # an index into SIZE_RATIOS
    lengths: np.ndarray  # uint16 (items,): each item's number of entries
    factors: np.ndarray  # uint16 (entries,)
    shares: np.ndarray  # float16 (entries,)

    @classmethod
    def joined(cls, parts: Sequence["ChainShares"]) -> "ChainShares":
        """The chain from its shares for each span of the items."""
        lengths, factors, shares = (concatenated(arrays) for arrays in list(zip(*parts, strict=True))[1:])
        return cls(parts[0].size, lengths, factors, shares)

    def indptr(self) -> np.ndarray:
        """The offset of each item's entries, (items + 1,)."""
        return np.append(0, np.cumsum(self.lengths, dtype=np.int64))

    def with_items(self, item_rows: np.ndarray) -> "ChainShares":
        """The chain for other items. ``item_rows`` gives each one's index here, or -1 for an empty row."""
        moved = Pairs(self.indptr(), self.factors, self.shares, 0).take_or_empty(item_rows)
        return ChainShares(self.size, moved.user_degrees().astype(np.uint16), moved.indices, moved.values)


def shares_arrays(chains: Sequence[ChainShares]) -> Arrays:
    """The chains as the named arrays of a file."""
    arrays = {}
    for number, chain in enumerate(chains):
        arrays[f"{number}.lengths"] = chain.lengths
        arrays[f"{number}.factors"] = chain.factors
        arrays[f"{number}.shares"] = chain.shares
    arrays["sizes"] = np.array([chain.size for chain in chains], np.int64)
    return arrays


def checked_shares(arrays: Mapping[str, np.ndarray], plan: Plan, n_items: int) -> list[ChainShares]:
    """Undo `shares_arrays`, or raise ValueError."""
    sizes = checked(arrays, "sizes", np.int64, (None,), high=N_SIZES - 1)
    if f"{len(sizes)}.lengths" in arrays:
        raise ValueError("sizes does not list every chain")
    chains = []
    for number, size in enumerate(sizes.tolist()):
        lengths = checked(arrays, f"{number}.lengths", np.uint16, (n_items,))
        shape = (int(lengths.sum()),)
        factors = checked(arrays, f"{number}.factors", np.uint16, shape, high=plan.chain_factors(size) - 1)
        shares = checked(arrays, f"{number}.shares", np.float16, shape, high=1)
        chains.append(ChainShares(size, lengths, factors, shares))
    return chains
