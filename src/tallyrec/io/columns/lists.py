"""The columns of the tables that have a row for each id: lists, names and item features."""

import re

from tallyrec.io.columns.matcher import ColumnMatcher
from tallyrec.io.columns.names import USUAL_NAMES, id_names, match_words, normalized_name


class ListMatcher(ColumnMatcher):
    """Finds the ids, and any names."""

    def for_names(self) -> dict[str, int]:
        """The position of the item and of its name."""
        if self._has_header:
            item_id, item_noun, _ = USUAL_NAMES["item"]  # "artist" may head the ids or the names
            self._assign_by_name("item", (item_id, *USUAL_NAMES["id"], item_noun))
            self._assign_by_name("name", (*USUAL_NAMES["name"], item_noun))
            if len(self._names) > 2:
                self._assign_by_words("item")
        if not self._has_header or len(self._unassigned()) + len(self._positions) == 2:
            self._assign_in_order("item", "name")
        self._require("item", "name")
        return self._positions

    def for_features(self) -> int:
        """The position of the ids in a table of item features."""
        if not self._has_header:
            return 0
        item_id, item_noun, item_name = USUAL_NAMES["item"]
        # Beside the ids, artist_id or isbn is a feature. So the plainest name wins, and then the first.
        for pattern in ("items?|itemid", item_id, *USUAL_NAMES["id"], item_noun, item_name):
            named = [
                at for at, name in enumerate(self._names) if re.fullmatch(pattern, normalized_name(name))
            ]
            if named:
                starts_with_id = normalized_name(self._names[0]) == "id" and pattern == item_id
                return 0 if starts_with_id else named[0]
        return next((at for at, name in enumerate(self._names) if match_words("item", name)), 0)

    def for_ids(self, role: str) -> int:
        """The position of a list's ids."""
        if len(self._names) == 1:
            self._assign_in_order(role)
        elif self._has_header:
            self._assign_by_name(role, id_names(role))
            self._assign_by_words(role)
        self._require(role)
        return self._positions[role]
