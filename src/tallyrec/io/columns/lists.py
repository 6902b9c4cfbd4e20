"""The columns of lists of ids, and of tables of names."""

from collections.abc import Sequence

from tallyrec.io.columns.features import id_rank, is_key
from tallyrec.io.columns.matcher import ColumnMatcher
from tallyrec.io.columns.names import USUAL_NAMES, id_names

_CHANCE = 0.1  # a column with this share of the best one's known ids may have them by chance


def matching(n_known: Sequence[int]) -> list[int]:
    """Which of several columns match the data, given the number of known ids in each."""
    return [place for place, count in enumerate(n_known) if count > _CHANCE * max(n_known)]


class ListMatcher(ColumnMatcher):
    """Finds the ids, and any names."""

    def for_names(self) -> tuple[int, list[int]]:
        """The position of the names, and of each column that may hold their ids, the likeliest first."""
        if keys := self._keys("item"):
            self._assign("item", keys[0])
        if self._has_header:  # "artist" may head the ids or the names
            self._assign_by_name("name", (*USUAL_NAMES["name"], USUAL_NAMES["item"][1]))
        if not self._has_header or len(self._unassigned()) + len(self._positions) == 2:
            self._assign_in_order("item", "name")
        self._require("item", "name")
        return self._positions["name"], [self._positions["item"], *self._keys("item")]

    def for_ids(self, role: str) -> int:
        """The position of a list's ids: the one column that has known ids, or else that of the usual name."""
        is_id = self._table.input.layout.is_id
        if len(self._names) == 1:
            self._assign_in_order(role)
        elif self._has_header:
            keys = self._keys(role) if is_id else []
            found = matching([len(set(filter(is_id, self._cells(position)))) for position in keys])
            if len(found) == 1:
                self._assign(role, keys[found[0]])
            self._assign_by_name(role, id_names(role))
            self._assign_by_words(role)
        self._require(role)
        return self._positions[role]

    def _keys(self, role: str) -> list[int]:
        """The columns left whose names stand for ids, the plainest first."""
        keys = [position for position in self._unassigned() if is_key(self._names[position], role)]
        return sorted(keys, key=lambda position: id_rank(self._names[position], role) or 0)
