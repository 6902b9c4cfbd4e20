"""Rows of a log as they were read, with ids of their own."""

from dataclasses import dataclass

import numpy as np

from tallyrec.data.event_rows import run_starts
from tallyrec.data.events import Events, occurring
from tallyrec.data.renumbering import Renumbering
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.numerics.sorting import lexsort


@dataclass(frozen=True, eq=False)
class RawRows:
    """Rows before returns are set against purchases. A row that undoes another has a negative value.

    In a log without times, every time is 0.
    """

    users: Vocabulary
    items: Vocabulary
    rows: Events

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, keep: np.ndarray) -> "RawRows":
        """The rows marked in ``keep``, with only the ids that they use."""
        rows = self.rows.where(keep).compacted()
        users = Renumbering.keeping(self.users, occurring(rows.users, len(self.users)))
        items = Renumbering.keeping(self.items, occurring(rows.items, len(self.items)))
        return RawRows(users.new, items.new, rows.moved(users, items))

    def without(self, users: Vocabulary, items: Vocabulary) -> "RawRows | None":
        """The rows of all other users and items, or None if there are none."""
        stays = (users.indices(self.users.ids) < 0)[self.rows.users]
        stays &= (items.indices(self.items.ids) < 0)[self.rows.items]
        return self.where(stays) or None

    def distinct(self) -> "RawRows":
        """Each distinct row once, without any column, in an order of their own."""
        rows = self.rows.with_only(())
        keys = [rows.values, rows.times, rows.items, rows.users]
        order = lexsort(keys)
        return RawRows(self.users, self.items, rows.where(order[run_starts(*(key[order] for key in keys))]))

    def union(self, other: "RawRows") -> "RawRows":
        """The `distinct` rows of both."""
        users, items = self.users.joined(other.users), self.items.joined(other.items)
        return RawRows(
            users, items, self.among(users, items).followed_by(other.among(users, items))
        ).distinct()

    def until(self, time: float) -> "RawRows | None":
        """The rows up to a time, or None if there are none."""
        return self.where(self.rows.times <= time) or None

    def among(self, users: Vocabulary, items: Vocabulary) -> Events:
        """The rows by their indices among other ids, without those of an id that is not there."""
        return self.rows.moved(Renumbering.between(self.users, users), Renumbering.between(self.items, items))
