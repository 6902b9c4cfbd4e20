"""Which column of a table of features holds the ids: the one that matches the log or the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallyrec.data.features import Features
from tallyrec.data.id_text import id_text
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError, OptionNeededError
from tallyrec.io.columns import features as named
from tallyrec.io.columns.matcher import ColumnMatcher
from tallyrec.io.columns.names import normalized_name
from tallyrec.io.numbers import looks_like_number
from tallyrec.io.table import RawTable, Row
from tallyrec.messages import listed, option, shown

_CLEAR_LEAD = 1.5  # numbers match ids by chance, so a column of them must match so many times more
_UNNAMED = 99  # the rank of a name that does not stand for ids
_MIN_DISTINCT_SHARE = 0.9  # of the cells of a column whose name does not stand for ids


@dataclass(frozen=True)
class Known:
    """What a table of features is read for: the ids that it should describe, and any earlier features."""

    side: str  # "item" or "user"
    ids: Vocabulary  # those of the earlier features too
    earlier: Features | None

    def marks(self, cells: Sequence[object]) -> np.ndarray:
        """Mark the cells that hold a known id."""
        return self.ids.indices(self.unmarked(cells)) >= 0

    def unmarked(self, cells: Sequence[object]) -> list[object]:
        """Ids without the apostrophe that an export puts before digits, for a spreadsheet to keep them."""
        return [str(cell)[1:] if self._has_apostrophe(cell) else cell for cell in cells]

    def _has_apostrophe(self, cell: object) -> bool:
        return isinstance(cell, str) and cell[:1] == "'" and cell[1:].isdecimal() and not self.ids.has(cell)

    def is_feature(self, name: str) -> bool:
        """Whether the earlier features have this column."""
        return self.earlier is not None and name.casefold() in map(str.casefold, self.earlier.columns)


class _Fit(NamedTuple):
    """How well a column's cells match the known ids."""

    position: int
    n_matched: int  # of its distinct cells
    n_distinct: int
    n_filled: int
    are_numbers: bool  # the cells that match


class IdMatcher(ColumnMatcher):
    """Finds the ids of a table of features, whose ``rows`` may come from several files."""

    def __init__(self, table: RawTable, rows: Sequence[Row], known: Known) -> None:
        super().__init__(table)
        self._rows = rows
        self._known = known

    def position(self, choice: str | int | None) -> int:
        """The chosen column, or else the one with the plainest name, unless another matches better."""
        if choice is not None:
            return self._position_of("id_column", choice)
        if self._table.is_typed and not self._has_header:  # the keys of a dict
            return 0
        by_name = sorted(self._unassigned() or [0], key=self._rank)
        position = self._best_of(by_name)
        name = self._names[position]
        if self._known.is_feature(name) and not self._matches_most(self._fit(position)):
            raise DataError(
                f"{self._origin} has no column of ids: {shown(name)} is one of the earlier features.",
                f"Put the ids in a column called {self._known.side}.",
            )
        return position

    def _best_of(self, by_name: list[int]) -> int:
        plain = self._fit(by_name[0])
        if plain.n_matched == len(self._known.ids):
            return plain.position
        rivals = [self._fit(position) for position in by_name[1:] if self._is_worth_trying(position, plain)]
        rivals = [fit for fit in rivals if self._could_replace(plain, fit)]
        if not rivals:
            return plain.position
        best = max(rivals, key=lambda fit: fit.n_matched)
        is_clear = best.n_matched >= min(_CLEAR_LEAD * plain.n_matched, len(self._known.ids))
        if is_clear or not best.are_numbers:
            return best.position
        if self._rank(plain.position) <= 0:
            return plain.position
        names = [self._names[plain.position], self._names[best.position]]
        raise OptionNeededError(
            f"{self._origin}: either of {listed(names)} could hold the ids. They match {plain.n_matched:,} "
            f"and {best.n_matched:,} of the {len(self._known.ids):,} {self._known.side}s.",
            f"Choose one, as in {option('id_column', names[1])}.",
            ["id_column"],
        )

    def _rank(self, position: int) -> float:
        """The earlier table's column of ids comes first, and its features last."""
        name, earlier = self._names[position], self._known.earlier
        if earlier is not None and name.casefold() == (earlier.id_column or "").casefold():
            return -1
        if self._known.is_feature(name):
            return np.inf
        if position == 0 and normalized_name(name) == "id":
            return 0.5
        rank = named.id_rank(name, self._known.side)
        return _UNNAMED if rank is None else rank

    def _is_named_for_ids(self, position: int) -> bool:
        return named.id_rank(self._names[position], self._known.side) is not None

    def _is_worth_trying(self, position: int, plain: _Fit) -> bool:
        name = self._names[position]
        if self._known.is_feature(name) and self._rank(plain.position) < np.inf:
            return False
        if self._is_named_for_ids(position) or named.ends_in_key(name):
            return True
        return not named.is_measure(name) and not self._matches_most(plain)

    def _could_replace(self, plain: _Fit, fit: _Fit) -> bool:
        """A column without a name for ids has to tell the rows apart, and to match most of them."""
        name = self._names[fit.position]
        if fit.n_matched <= plain.n_matched:
            return False
        tells_rows_apart = fit.n_distinct >= _MIN_DISTINCT_SHARE * fit.n_filled
        if self._is_named_for_ids(fit.position) and not self._known.is_feature(name):
            return tells_rows_apart or not (fit.are_numbers and plain.n_matched)
        is_chance = fit.are_numbers and not named.ends_in_key(name)
        if is_chance and named.is_key(self._names[plain.position], self._known.side):
            return False
        return tells_rows_apart and self._matches_most(fit)

    def _matches_most(self, fit: _Fit) -> bool:
        return 2 * fit.n_matched >= max(1, min(fit.n_distinct, len(self._known.ids)))

    def _fit(self, position: int) -> _Fit:
        filled = list(filter(None, (id_text(row[position]) for row in self._rows)))
        distinct = np.array(list(dict.fromkeys(filled)), object)
        matched = distinct[self._known.marks(distinct.tolist())].tolist()
        return _Fit(position, len(matched), len(distinct), len(filled), all(map(looks_like_number, matched)))
