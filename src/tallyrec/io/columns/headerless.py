"""The columns of a log without a header, which only their order and their cells tell apart."""

from collections.abc import Sequence

from tallyrec.errors import OptionNeededError
from tallyrec.io.columns import contents
from tallyrec.io.columns.contents import mostly
from tallyrec.io.columns.matcher import ColumnMatcher
from tallyrec.io.columns.names import roles_named
from tallyrec.io.numbers import looks_like_number
from tallyrec.io.roles import ID_ROLES
from tallyrec.io.times import looks_like_date
from tallyrec.messages import listed, option, shown

WIDE_SHEET = (
    "If each column is an item, this is a wide sheet: reshape it to a row for each pair of a user and an "
    "item, as pandas.melt does."
)
USER_LISTS = "If each row is a list of one user's items, give each item a row of its own."


class HeaderlessMatcher(ColumnMatcher):
    """Assumes the order user, item, count and time, unless the cells speak against it."""

    def _assign_by_place(self) -> None:
        self._assign_ids_in_order()
        types = [at for at in self._unassigned() if contents.are_event_types(self._cells(at), None)]
        has_types = bool(types) or "event" in self._positions
        for position in self._unassigned():
            cells = list(filter(None, self._cells(position)))
            if not cells or position in types:
                continue
            are_numbered_times = mostly(contents.is_numbered_time, cells)
            if mostly(looks_like_date, cells) or (
                are_numbered_times and (has_types or "value" in self._decided)
            ):
                if "time" not in self._decided:
                    self._assign("time", position)
            elif are_numbered_times:
                raise self._time_or("value", position)
            elif "value" not in self._decided:
                self._assign_count(position, cells, has_types)

    def _assign_ids_in_order(self) -> None:
        """The first columns that hold no dates or event types are assumed to be the user and the item."""
        roles = [role for role in ID_ROLES if role not in self._decided]
        free = self._unassigned()
        undated = [at for at in free if not contents.are_dates(self._cells(at))]
        untyped = [at for at in undated if not contents.are_event_types(self._cells(at), None)]
        possible = next((each for each in (untyped, undated) if len(each) >= len(roles)), free)
        for role, position in zip(roles, possible, strict=False):
            self._assign(role, position)
        others = self._unassigned()
        has_time = "time" in self._decided or any(contents.suit("time", self._cells(at)) for at in others)
        for role, position in zip(roles, possible, strict=False):
            cells = self._cells(position)
            are_recent = all(
                cell.startswith(("1", "20")) and contents.is_numbered_time(cell) for cell in cells
            )
            if others and cells and not has_time and are_recent:
                raise self._time_or(role, position)
        if len(roles) == 2:
            self._refuse_numbered_wide_sheet()
            self.notes.append(
                "The order of the columns is assumed: if the item comes before the user, give their numbers "
                f"with {option('user')} and {option('item')}."
            )

    def _time_or(self, role: str, position: int) -> OptionNeededError:
        return OptionNeededError(
            f"{self._origin} has no header, and column {position + 1} looks like epoch times or dates, such "
            f"as {shown(max(self._cells(position)))}.",
            f"Say which it is: {option('time', position + 1)} or {option(role, position + 1)}.",
            ["time", role],
        )

    def _are_wide(self, positions: Sequence[int]) -> bool:
        """Whether these are several columns of counts, as a wide sheet has one for each item."""
        return len(positions) > 1 and all(contents.are_counts(self._cells(at)) for at in positions)

    def _refuse_numbered_wide_sheet(self) -> None:
        """A header such as user,10,11,12 passes for data, since its items are numbers."""
        labels = self._cells(0)
        are_users = len(set(labels)) == len(labels) > 1 and "user" in roles_named(labels[:1])
        if are_users and self._are_wide(range(1, len(self._names))):
            raise OptionNeededError(
                f"{self._origin} starts with {listed(self._first_row(), 5)}.",
                f"{WIDE_SHEET} If that row is data, choose the columns with {option('user')} and "
                f"{option('item')}.",
                ID_ROLES,
            )

    def _assign_count(self, position: int, cells: Sequence[str], has_types: bool) -> None:
        """Take the first column after the ids as the count, unless it could as well be a category's code."""
        others = [self._cells(at)[0] for at in self._unassigned() if at != position]
        has_rival = any(looks_like_number(cell) and not contents.is_numbered_time(cell) for cell in others)
        are_codes = contents.are_codes(self._cells(position), self._cells(self._positions["item"]))
        could_be_category = has_types and mostly(lambda cell: cell.isdecimal() and len(cell) > 1, cells)
        if has_types and are_codes and not has_rival:  # as in Taobao's user, item, category, type and time
            self._decided.add("value")
        elif has_rival or are_codes or could_be_category or not any(map(looks_like_number, cells)):
            users = self._cells(self._positions["user"])
            lists = f" {USER_LISTS}" if len(set(users)) == len(users) else ""
            raise OptionNeededError(
                f"{self._origin} has no header, so its count cannot be told from the other columns.",
                f"Give its number with {option('value')}, or {option('value', 'none')} if each row "
                f"counts 1. {self._describe_columns()} The user is taken from column "
                f"{self._positions['user'] + 1} and the item from column {self._positions['item'] + 1}, "
                f"unless {option('user')} and {option('item')} say otherwise.{lists}",
                ["value"],
            )
        else:
            self._assign("value", position)
