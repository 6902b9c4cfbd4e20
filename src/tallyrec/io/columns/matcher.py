"""The record of which column has which role, and the ways to give a column one."""

import re
from collections.abc import Mapping, Sequence

from tallyrec.data.id_text import id_text
from tallyrec.errors import DataError, OptionNeededError, SettingsError
from tallyrec.io.columns import contents
from tallyrec.io.columns.names import KEY, match_words, normalized_name
from tallyrec.io.options import ColumnChoice
from tallyrec.io.roles import ID_ROLES, NUMBER_ROLES, ROLES
from tallyrec.io.table import RawTable
from tallyrec.messages import counted, listed, option, shown

_ROW_NUMBER_NAME = re.compile(r"(Unnamed: \d+)?")  # the column in which a frame saved its row numbers


class ColumnMatcher:
    """The columns of one table, and the roles that they have so far. Positions count from 0.

    A subclass knows one kind of table, and an instance serves one call of one of its methods. ``notes``
    gathers a sentence for each thing that was assumed or passed over.
    """

    def __init__(self, table: RawTable) -> None:
        self._table = table
        self._origin = table.subject
        self._names = list(table.names)
        self._has_header = table.has_header
        self.notes: list[str] = []
        self._positions: dict[str, int] = {}
        self._passed_over: set[int] = set()  # the columns whose names mislead
        self._decided: set[str] = set()  # the roles that have a column, or that the caller says have none

    def add_column(self, name: str) -> int:
        """Add a column that lies outside the table, such as in a folder's name. Returns its position."""
        self._names.append(name)
        return len(self._names) - 1

    def _cells(self, position: int) -> list[str]:
        """A column's first cells as stripped text. One that was added has none."""
        return self._table.first_cells(position) if position < len(self._table.names) else []

    def _is_in_item_list(self, position: int) -> bool:
        return f"{self._names[position]}.".startswith(f"{self._table.item_list}.")

    def _first_row(self) -> list[str]:
        return [cell for position in range(len(self._names)) for cell in self._cells(position)[:1]]

    def _unassigned(self) -> list[int]:
        """The columns that have no role yet and could take one."""
        return [
            position
            for position, name in enumerate(self._names)
            if position not in self._positions.values()
            and position not in self._passed_over
            and not _ROW_NUMBER_NAME.fullmatch(name)
        ]

    def _assign(self, role: str, position: int) -> None:
        self._positions[role] = position
        self._decided.add(role)

    def _assign_chosen(self, chosen: Mapping[str, ColumnChoice]) -> None:
        """Follow the caller's choices."""
        for role, choice in chosen.items():
            if choice is None:
                continue
            says_none = (choice is False or choice == "none") and "none" not in self._names
            if says_none and role not in ID_ROLES:
                self._decided.add(role)
                continue
            position = self._position_of(role, choice)
            sharing = {other for other, taken in self._positions.items() if taken == position}
            if sharing and sharing | {role} != {"user", "basket"}:
                raise SettingsError(f"The column {shown(self._names[position])} was chosen for two roles.")
            self._assign(role, position)

    def _position_of(self, role: str, choice: str | int) -> int:
        """The column that a choice means: by its exact name, its normalized name, or else its number."""
        text = id_text(choice)
        matches = [position for position, name in enumerate(self._names) if id_text(name) == text]
        if not matches:
            wanted = normalized_name(text)
            matches = [at for at, name in enumerate(self._names) if normalized_name(name) == wanted]
        if len(matches) > 1:
            raise OptionNeededError(
                f"{self._origin} has {len(matches)} columns named {shown(text)}.",
                f"Choose one by its number, such as {option(role, matches[0] + 1)}.",
                [role],
            )
        if matches:
            return matches[0]
        if text.isdecimal() and 1 <= int(text) <= len(self._names):
            return int(text) - 1
        raise DataError(
            f"{self._origin} has no column {shown(text)} for {option(role)}.", self._describe_columns()
        )

    def _assign_by_name(self, role: str, patterns: Sequence[str]) -> None:
        """Give an undecided role the column that matches the earliest pattern."""
        if role in self._decided:
            return
        for pattern in patterns:
            matches = self._matching(pattern)
            if len(matches) > 1:
                raise self._tie_error(role, matches)
            if matches:
                self._assign(role, matches[0])
                return

    def _tie_error(self, role: str, positions: Sequence[int]) -> DataError:
        names = listed([self._names[position] for position in positions])
        return OptionNeededError(
            f"{self._origin}: any of {names} could be the {ROLES.get(role, role)}.",
            f"Choose one, by name or number, with {option(role)}.",
            [role],
        )

    def _assign_by_words(self, role: str) -> None:
        """Give an undecided role the column whose words fit it best, and whose cells agree.

        Times that fit alike, such as a client's and a server's, are about one moment, so the first is taken.
        """
        if role in self._decided:
            return
        fits = {
            position: fit
            for position in self._unassigned()
            if (fit := match_words(role, self._names[position])) and self._suits(role, position)
        }
        best = [position for position, fit in fits.items() if fit == min(fits.values())]
        if len(best) > 1 and role != "time":
            raise self._tie_error(role, best)
        if best:
            self._assume(role, best[0])

    def _suits(self, role: str, position: int) -> bool:
        """Whether a column's cells agree with a role that only its words suggest."""
        return role not in NUMBER_ROLES or contents.suit(role, self._cells(position))

    def _assume(self, role: str, position: int) -> None:
        """Assign a column that has no usual name, and say so."""
        self._assign(role, position)
        self.notes.append(
            f"{shown(self._names[position])} is assumed to be the {ROLES.get(role, role)}; "
            f"{option(role)} chooses another column."
        )

    def _matching(self, pattern: str) -> list[int]:
        """The unassigned columns whose names match. Of "customer" and "customer_id", only the id does."""
        names = {position: normalized_name(self._names[position]) for position in self._unassigned()}
        matches = {position: name for position, name in names.items() if re.fullmatch(pattern, name)}
        return [
            position
            for position, name in matches.items()
            if not any(re.fullmatch(name + KEY, other) for other in matches.values())
        ]

    def _assign_in_order(self, *roles: str) -> None:
        """Give each undecided role the leftmost column that is left."""
        for role in roles:
            if role not in self._decided and self._unassigned():
                self._assign(role, self._unassigned()[0])

    def _require(self, *roles: str, hint: str = "") -> None:
        """Refuse a table in which one of these roles has no column. ``hint`` is appended to the remedy."""
        missing = [role for role in roles if role not in self._positions]
        if missing:
            nouns = " and which the ".join(ROLES.get(role, role) for role in missing)
            raise OptionNeededError(
                f"{self._origin}: cannot tell which column is the {nouns}.",
                f"Choose with {' and '.join(map(option, missing))}. {self._describe_columns()}{hint}",
                missing,
            )

    def _describe_columns(self) -> str:
        if self._has_header or not self._first_row():
            return f"Its columns are {listed(self._names)}."
        return f"It has {counted(len(self._names), 'column')}, numbered from 1: {listed(self._first_row())}."
