"""A sparse linear item-to-item model, which the ensemble and AutoPF both use.

It is EASE (Steck, 2019): with P = (Z'Z + λI)⁻¹, the weight from item i to item j is -P[i, j] / P[j, j]. Z is
the data, damped by each user's and each item's total. `link_solver` finds the rows of P.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, eye_array

from tallyrec.data.item_tables import moved, patched
from tallyrec.data.pairs import Pairs
from tallyrec.data.team import ALONE, Team
from tallyrec.models.link_solver import ITEM_DAMPING, TARGET_DAMPING, Effort, Solver
from tallyrec.numerics import gram
from tallyrec.numerics.threads import Threads, spans
from tallyrec.storage.arrays import Arrays, checked, prefixed
from tallyrec.storage.spool import concatenated

_MIN_REFRESHED_USERS = 3
_MIN_PROFILE_SHARE = 1e-3

_REFRESHING = Effort(0, 64, 512, 12, 30)


@dataclass(frozen=True, eq=False)
class ItemLinks:
    """Each item's largest weights to other items."""

    rows: Pairs  # items by items. Unlike counts, some values are negative

    @classmethod
    def fit(cls, pairs: Pairs, threads: Threads, effort: Effort, team: Team = ALONE) -> Self:
        """From the values of ``pairs``. Threads change no bit. A team's process gets only its own rows."""
        n_items = pairs.n_items
        if (solver := Solver.of(pairs, effort, threads, team)) is None:
            return cls(Pairs.empty(len(range(n_items)[team.own(n_items)]), n_items))
        solved = solver.solve_all(solver.clusters())
        rows = np.full(n_items, -1)  # an item without pairs gets an empty row
        rows[solver.items[solved.items]] = np.arange(len(solved.items))
        links = solver.links(solved)
        if team.size == 1:
            return cls(links.take_or_empty(rows))
        return cls(
            Pairs.stacked(list(team.summed_rows(n_items, lambda span: links.take_or_empty(rows[span]))))
        )

    def refreshed(self, pairs: Pairs, items: np.ndarray, threads: Threads) -> Self:
        """The links with those from and to some items fitted again. Items of very few users are left out."""
        items = items[pairs.item_degrees()[items] >= _MIN_REFRESHED_USERS]
        if len(items) == 0 or (solver := Solver.of(pairs, _REFRESHING, threads)) is None:
            return self
        own = np.flatnonzero(np.isin(solver.items, items))
        if len(own) == 0:
            return self
        solved = solver.solve_all([own[slice(*span)] for span in spans(len(own), _REFRESHING.cluster_items)])
        order = np.argsort(solver.items[own])
        rows, columns = (solver.links(solved, inward).take(order) for inward in (False, True))
        return type(self)(patched(self.rows, solver.items[own[order]], rows, columns))

    @classmethod
    def restore(cls, arrays: Arrays, n_items: int) -> Self:
        """Undo `arrays`, checking everything."""
        targets = checked(arrays, "links.targets", np.int32, (None,), high=n_items - 1)
        weights = checked(arrays, "links.weights", np.float32, targets.shape, low=-1e12, high=1e12)
        lengths = checked(arrays, "links.lengths", np.int32, (n_items,))
        if lengths.sum() != len(targets):
            raise ValueError("the links' rows do not cover their entries")
        return cls(Pairs(np.append(0, np.cumsum(lengths, dtype=np.int64)), targets, weights, n_items))

    @classmethod
    def joined(cls, parts: Sequence[Arrays]) -> Self:
        """From the `arrays` of each process of a team."""
        lengths, targets, weights = (
            concatenated([part[f"links.{name}"] for part in parts])
            for name in ("lengths", "targets", "weights")
        )
        return cls(Pairs(np.append(0, np.cumsum(lengths, dtype=np.int64)), targets, weights, len(lengths)))

    def arrays(self) -> Arrays:
        """The named arrays of a file."""
        lengths = self.rows.user_degrees().astype(np.int32)
        return prefixed(
            "links", {"lengths": lengths, "targets": self.rows.indices, "weights": self.rows.values}
        )

    def with_items(self, item_rows: np.ndarray) -> Self:
        """The links in another catalogue. ``item_rows`` gives each of its items' index here, or -1."""
        return type(self)(moved(self.rows, item_rows))

    def scores(self, histories: Pairs) -> np.ndarray:
        """(histories, items): the sum of the links of each history's items, times their values."""
        scores = np.zeros(histories.shape, np.float32)
        gram.add_products(histories.compressed(), self.rows.compressed(), scores)
        return scores

    def contributions(self, history: Pairs, item: int) -> np.ndarray:
        """What each pair of one history adds to an item's score."""
        rows = self.rows.take(history.indices)
        weights = np.bincount(rows.pair_users(), rows.values * (rows.indices == item), history.n_pairs)
        return np.asarray(history.values * weights)


def link_profiles(links: Pairs, degrees: np.ndarray) -> csr_array:
    """Rows that add up to 1, half on the item itself and half on its strongest links.

    So two items are alike if one is linked to the other, or both to the same ones.
    """
    links = links.where(links.values > 0)
    rows = links.pair_users()
    sizes = (links.values * (degrees + 1.0)[links.indices] ** (TARGET_DAMPING - ITEM_DAMPING)) ** 3
    shares = sizes / np.bincount(rows, sizes)[rows]
    strongest = links.with_values(shares).where(shares > _MIN_PROFILE_SHARE).to_scipy()
    return csr_array((strongest + eye_array(links.n_items, dtype=np.float32)) / 2)
