"""The columns of a log or of one person's history: the user, the item, the count, the time and the rest."""

import logging
import re
from collections.abc import Mapping, Sequence

from tallyrec.data.event_weights import EventWeights
from tallyrec.errors import OptionNeededError
from tallyrec.io.columns import contents
from tallyrec.io.columns.contents import mostly
from tallyrec.io.columns.edges import is_edge_header
from tallyrec.io.columns.matcher import ColumnMatcher
from tallyrec.io.columns.names import (
    EVENT_NAMES,
    GUESSED_ROLES,
    ITEM_LABEL_NAME,
    ORDER_NAME,
    USUAL_NAMES,
    YEAR_OR_MONTH_NAME,
    id_names,
    match_words,
    normalized_name,
    roles_named,
)
from tallyrec.io.numbers import looks_like_number
from tallyrec.io.options import ColumnChoice
from tallyrec.io.roles import ID_ROLES, ROLES
from tallyrec.io.times import looks_like_date, looks_like_epoch
from tallyrec.messages import listed, option, shown

logger = logging.getLogger(__name__)

_WIDE_SHEET = (
    "If each column is an item, this is a wide sheet: reshape it to a row for each pair of a user and an "
    "item, as pandas.melt does."
)


class LogMatcher(ColumnMatcher):
    """Gives a log's columns their roles: first as the caller chose, then by name or position."""

    def for_log(
        self, chosen: Mapping[str, ColumnChoice], weights: EventWeights | None = None
    ) -> dict[str, int]:
        """The position of the user and the item, and of any value, time and event type.

        Event types are looked for only if there are ``weights``.
        """
        self._assign_chosen(chosen)
        if len(self._names) < 2:
            raise OptionNeededError(
                f"{self._origin} has only the column {listed(self._names)}, and a log needs a user and an "
                "item.",
                f"If its fields have an unusual separator, give it with {option('sep')}.",
                ["sep"],
            )
        self._assign_event(weights)
        if self._has_header:
            self._pass_over_date_parts()
            for role in GUESSED_ROLES:
                self._assign_by_name(role, USUAL_NAMES[role])
            if "user" in self._positions and chosen.get("user") is None:
                self._weigh_rival_user()
            for role in GUESSED_ROLES:
                self._assign_by_words(role)
            self._assign_id_by_elimination()
            if chosen.get("item") is None:
                self._warn_of_item_among_counts()
        else:
            self._assign_ids_in_order()
            self._assign_count_and_time()
        self._require("user", "item", hint=self._hint())
        self._check_event(weights)
        return {role: self._positions[role] for role in ROLES if role in self._positions}

    def for_history(self, with_times: bool, weights: EventWeights | None) -> dict[str, int] | None:
        """The position of the item, and any other roles, in one person's history. None for a log."""
        self._assign_event(weights)
        if self._has_header:
            if "user" in roles_named(self._names, by_words=True):
                return None
            if with_times:
                self._pass_over_date_parts()
            for role in ("value", "time") if with_times else ("value",):
                self._assign_by_name(role, USUAL_NAMES[role])
                self._assign_by_words(role)
            self._assign_by_name("item", (*id_names("item"), "name"))
            self._assign_by_words("item")
            if len(self._unassigned()) == 1:
                self._assign_in_order("item")
        elif len(self._unassigned()) > 2:
            return None
        else:
            self._assign_in_order("item", "value")
        self._require("item")
        return self._positions

    def _weigh_rival_user(self) -> None:
        """Look for a better user than a name, which people share, a session, or a column with blanks.

        Analytics tools leave user_id blank until somebody logs in, and name every visitor elsewhere.
        """
        position = self._positions["user"]
        name = self._names[position]
        cells = self._cells(position)
        if all(cells) and re.fullmatch(USUAL_NAMES["user"][0], normalized_name(name)):
            return
        rivals = {
            other: fit
            for other in self._unassigned()
            if (fit := match_words("user", self._names[other])) and all(self._cells(other))
        }
        if not rivals:
            return
        rival = min(rivals, key=rivals.__getitem__)
        if cells and not any(cells):
            self._assign("user", rival)
            self.notes.append(
                f"{shown(name)} is blank in the first rows, so {shown(self._names[rival])} is assumed to be "
                f"the user; {option('user')} chooses another column."
            )
        else:
            self.notes.append(
                f"{shown(self._names[rival])} could be the user instead; {option('user')} chooses it."
            )

    def _pass_over_date_parts(self) -> None:
        """Keep a day of the week, or a day or clock time beside a month or year, from being the time."""
        if "time" in self._decided:
            return
        has_calendar = bool(self._matching(YEAR_OR_MONTH_NAME))
        candidates = self._matching("|".join(USUAL_NAMES["time"]))
        parts = [at for at in candidates if contents.are_date_parts(self._cells(at), has_calendar)]
        self._passed_over.update(parts)
        if parts and parts == candidates:
            self.notes.append(
                f"{shown(self._names[parts[0]])} holds only a part of each date, so it is not the time. "
                "A time needs the whole date in one column."
            )

    def _event_candidates(self, weights: EventWeights | None) -> list[int]:
        """The columns that look most like event types: by an earlier log's name, a usual one, or cells."""
        free = [position for position in self._unassigned() if not roles_named([self._names[position]])]
        by_cells = [position for position in free if contents.are_event_types(self._cells(position), weights)]
        if self._has_header:
            patterns = list(EVENT_NAMES)
            if weights is not None and weights.column is not None:
                patterns.insert(0, re.escape(normalized_name(weights.column)))
            for pattern in patterns:
                if named := self._matching(pattern):
                    return [position for position in named if position in by_cells] or named
        return by_cells

    def _assign_event(self, weights: EventWeights | None) -> None:
        if weights is None or "event" in self._decided:
            return
        candidates = self._event_candidates(weights)
        if len(candidates) > 1:
            raise self._tie_error("event", candidates)
        if candidates:
            self._assign("event", candidates[0])

    def _check_event(self, weights: EventWeights | None) -> None:
        """Speak up if there are event types and no weights, or the reverse."""
        if "event" in self._decided:
            return
        if weights is None:
            self.notes += self._advice_on_weights()
        elif weights.column is None:
            self._require("event")
        else:  # the weights of an earlier log, such as a model's
            logger.warning(
                "%s has no column of event types, so its rows are not weighted as the earlier ones were. "
                "If it has one, choose it with %s.",
                self._origin,
                option("event"),
            )

    def _advice_on_weights(self) -> list[str]:
        """A sentence on the column that looks like event types, if one does."""
        for position in self._event_candidates(None)[:1]:
            types = list(dict.fromkeys(filter(None, self._cells(position))))
            examples = f" ({listed(types, 4)})" if types else ""
            return [
                f"Column {shown(self._names[position])} looks like event types{examples}, which all count "
                f"the same unless {option('weights')} gives each a weight."
            ]
        return []

    def _assign_id_by_elimination(self) -> None:
        """If one id has no column and one column has no usual name, pair them, with a warning."""
        roles = [role for role in ID_ROLES if role not in self._decided]
        unknown = [position for position in self._unassigned() if not roles_named([self._names[position]])]
        if roles == ["item"] and not unknown:
            unknown = self._matching(ITEM_LABEL_NAME)
        if len(roles) == 1 and len(unknown) == 1:
            self._assign(roles[0], unknown[0])
            logger.warning(
                "%s has no column with a usual name for the %s, so %s is taken. Confirm it with %s.",
                self._origin,
                roles[0],
                shown(self._names[unknown[0]]),
                option(roles[0]),
            )

    def _assign_ids_in_order(self) -> None:
        """Without a header, the first columns that hold no dates are assumed to be the user and the item."""
        roles = [role for role in ID_ROLES if role not in self._decided]
        free = self._unassigned()
        undated = [position for position in free if not contents.are_dates(self._cells(position))]
        for role, position in zip(roles, undated if len(undated) >= len(roles) else free, strict=False):
            self._assign(role, position)
        for role in roles:
            if role in self._positions:
                self._warn_of_times_as_ids(role)
        if len(roles) == 2:
            self._refuse_numbered_wide_sheet()
            self.notes.append(
                "The order of the columns is assumed: if the item comes before the user, give their numbers "
                f"with {option('user')} and {option('item')}."
            )

    def _warn_of_times_as_ids(self, role: str) -> None:
        """An assumed id may be the time, if no other column could be."""
        position = self._positions[role]
        others = self._unassigned()
        has_time = "time" in self._decided or any(contents.suit("time", self._cells(at)) for at in others)
        if others and not has_time and contents.are_numbered_times(self._cells(position)):
            logger.warning(
                "%s has no header, and column %d is taken for the %s although it looks like times, such as "
                "%s. Say which it is: %s or %s.",
                self._origin,
                position + 1,
                role,
                shown(self._cells(position)[0]),
                option("time", position + 1),
                option(role, position + 1),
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
                f"{_WIDE_SHEET} If that row is data, choose the columns with {option('user')} and "
                f"{option('item')}.",
                ID_ROLES,
            )

    def _warn_of_item_among_counts(self) -> None:
        """In user,book,tea,cups the book is one item's counts: each user has one row, and some have none."""
        others = self._unassigned()
        if self._positions.keys() != set(ID_ROLES) or not others:
            return
        position = self._positions["item"]
        name = self._names[position]
        users = self._cells(self._positions["user"])
        if (
            re.fullmatch(USUAL_NAMES["item"][1], normalized_name(name))
            and not re.fullmatch(USUAL_NAMES["item"][0], normalized_name(name))
            and len(set(users)) == len(users)
            and {"", "0", "0.0"}.intersection(self._cells(position))
            and self._are_wide([position, *others])
        ):
            logger.warning("%s: %s is taken for the item's id. %s", self._origin, shown(name), _WIDE_SHEET)

    def _assign_count_and_time(self) -> None:
        """Without a header, the columns after the ids can only be a count and then a time."""
        for position in self._unassigned():
            if {"value", "time"} <= self._decided:
                return
            cells = list(filter(None, self._cells(position)))
            if not cells:
                continue
            are_dates = mostly(looks_like_date, cells)
            are_epochs = mostly(looks_like_epoch, cells)
            if are_dates or (are_epochs and "value" in self._decided):
                if "time" not in self._decided:
                    self._assign("time", position)
            elif are_epochs:
                raise OptionNeededError(
                    f"{self._origin} has no header, and column {position + 1} looks like epoch times, such "
                    f"as {shown(cells[0])}.",
                    f"Say which it is: {option('time', position + 1)} or {option('value', position + 1)}.",
                    ["time", "value"],
                )
            elif "value" not in self._decided:
                if not any(map(looks_like_number, cells)) or self._has_other_numbers(position):
                    raise OptionNeededError(
                        f"{self._origin} has no header, so its count cannot be told from the other columns.",
                        f"Give its number with {option('value')}, or {option('value', 'none')} if each row "
                        f"counts 1. {self._describe_columns()} {self._describe_ids()}",
                        ["value"],
                    )
                self._assign("value", position)

    def _describe_ids(self) -> str:
        """What a headerless table's other columns were taken for, since that may be the real fault."""
        sentence = (
            f"The user is taken from column {self._positions['user'] + 1} and the item from column "
            f"{self._positions['item'] + 1}, unless {option('user')} and {option('item')} say otherwise."
        )
        return " ".join([sentence, *self._advice_on_weights()])

    def _has_other_numbers(self, position: int) -> bool:
        """Whether the first row has a number that could be the count in another unassigned column."""
        cells = [self._cells(other)[0] for other in self._unassigned() if other != position]
        return any(looks_like_number(cell) and not looks_like_epoch(cell) for cell in cells)

    def _hint(self) -> str:
        """Advice for the tables in which no column is the item, or none the user, after a space."""
        missing = set(ID_ROLES) - self._positions.keys()
        if not missing:
            return ""
        if self._has_header and is_edge_header(self._names, []):
            return f" If each row is an edge of a graph, read it with {option('edges', True)}."
        others = [at for at in range(1, len(self._names)) if at != self._positions.get("user")]
        if "item" in missing and self._are_wide(others):
            return f" {_WIDE_SHEET}"
        if "user" in missing and (orders := self._matching(ORDER_NAME)):
            return (
                f" If it names no users, {option('user', self._names[orders[0]])} takes each order for one."
            )
        return ""
