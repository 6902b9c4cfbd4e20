"""The columns of a log or of one person's history: the user, the item, the count, the time and the rest."""

import re
from collections.abc import Mapping

from tallyrec.data.actions import known_meaning
from tallyrec.data.event_weights import EventWeights
from tallyrec.data.values import ValueKind, kind_named
from tallyrec.errors import OptionNeededError
from tallyrec.io.columns import contents
from tallyrec.io.columns.edges import is_edge_header
from tallyrec.io.columns.headerless import USER_LISTS, WIDE_SHEET, HeaderlessMatcher
from tallyrec.io.columns.misleading import SiftingMatcher
from tallyrec.io.columns.names import (
    BARE_BASKET_NAME,
    BASKET_NAME,
    EVENT_NAMES,
    GUESSED_ROLES,
    ITEM_LABEL_NAME,
    ITEM_LIST_NAME,
    LAST_RESORT_USERS,
    USUAL_NAMES,
    id_names,
    may_be_id,
    normalized_name,
    roles_named,
)
from tallyrec.io.options import ColumnChoice
from tallyrec.io.roles import ID_ROLES, NUMBER_ROLES, ROLES
from tallyrec.messages import listed, option, shown

# Names that are the value only if their cells agree, since a score may be anything.
_VOTES = {"score": contents.are_stars, "(is)?liked?|thumbs?(up)?|vote": contents.are_thumbs}


class LogMatcher(SiftingMatcher, HeaderlessMatcher):
    """Gives a log's columns their roles: first as the caller chose, then by name or position."""

    def for_log(
        self, chosen: Mapping[str, ColumnChoice], weights: EventWeights | None = None
    ) -> dict[str, int]:
        """The position of the user and the item, and of any value, time, event type and basket.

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
            self._assign_by_header()
        else:
            self._assign_by_place()
        self._assign_basket()
        self._require("user", "item", hint=self._hint())
        if chosen.get("item") is None:
            self._refuse_several_items_in_a_row()
        self._check_event(weights)
        return {role: self._positions[role] for role in ROLES if role in self._positions}

    def for_history(self, with_times: bool, weights: EventWeights | None) -> dict[str, int] | None:
        """The position of the item, and any other roles, in one person's history. None for a log."""
        self._assign_event(weights)
        if self._has_header:
            if "user" in roles_named(self._names, by_words=True):
                return None
            if not with_times:
                self._decided.add("time")
            self._pass_over_misleading()
            self._assign_in_item_list("item", "value")
            for role in NUMBER_ROLES:
                self._assign_by_name(role, USUAL_NAMES[role])
                self._assign_by_words(role)
            self._assign_votes()
            self._assign_by_name("item", (*id_names("item"), "name"))
            self._assign_by_words("item")
            if len(self._unassigned()) == 1:
                self._assign_in_order("item")
            self._find_basket()
        elif len(self._unassigned()) > 2:
            return None
        else:
            self._assign_in_order("item", "value")
        self._require("item")
        return self._positions

    def _assign_by_header(self) -> None:
        """Usual names go before words, and those before the last resorts."""
        self._pass_over_misleading()
        self._assign_in_item_list("item", "value")
        for role in GUESSED_ROLES:
            self._assign_by_name(role, [name for name in USUAL_NAMES[role] if name not in LAST_RESORT_USERS])
        self._assign_in_item_list("user", "time")
        for role in GUESSED_ROLES:
            self._assign_by_words(role)
        self._assign_votes()
        self._assign_by_name("item", ["stock|content"])
        if "user" not in self._decided:
            self._assign_by_name("user", LAST_RESORT_USERS)
            if "user" in self._positions:
                self._assume("user", self._positions["user"])
        self._assign_id_by_elimination()

    def _assign_in_item_list(self, *roles: str) -> None:
        """Match the keys within a list of items as if they stood alone, so items.id is an item."""
        prefix = normalized_name(self._table.item_list)
        for role in roles if prefix else ():
            patterns = (*id_names(role), "name", "") if role == "item" else USUAL_NAMES[role]
            self._assign_by_name(role, [f"{prefix}({pattern})" for pattern in patterns])

    def _assign_basket(self) -> None:
        """The column of orders or sessions is the user too, if no other column can be."""
        is_chosen = "basket" in self._decided
        self._find_basket()
        if "basket" not in self._positions or "user" in self._decided:
            return
        if is_chosen or not any(map(self._could_own_baskets, self._unassigned())):
            self._assign("user", self._positions["basket"])
            self.notes.append(
                f"No column names a user, so each basket is one; {option('user')} chooses a column."
            )

    def _find_basket(self) -> None:
        """The fullest column of orders or sessions, unless its ids only number the rows."""

        def merit(position: int) -> tuple[bool, int, bool]:
            cells = self._cells(position)
            n_ids = contents.count_ids(cells)
            groups_rows = 2 * n_ids > len(cells) and contents.count_ids(list(set(cells))) < 0.95 * n_ids
            return (
                groups_rows,
                n_ids,
                not re.search("transaction|txn", normalized_name(self._names[position])),
            )

        if "basket" not in self._decided and self._has_header and not self._table.input.layout.edges:
            columns = [*self._unassigned(), *[at for role, at in self._positions.items() if role == "user"]]
            if baskets := list(filter(self._holds_baskets, columns)):
                self._assign("basket", max(baskets, key=merit))

    def _could_own_baskets(self, position: int) -> bool:
        """Whether a column of an unknown name may hold the users: it has one cell for each basket."""
        baskets, cells = self._cells(self._positions["basket"]), self._cells(position)
        is_by_basket = len(set(zip(baskets, cells, strict=False))) == len(set(baskets))
        return may_be_id(self._names[position]) and is_by_basket and not contents.are_thumbs(cells)

    def _holds_baskets(self, position: int) -> bool:
        """Shopify calls an order's number its name. Under a bare word may stand a flag, a type or a date."""
        name, cells = normalized_name(self._names[position].rpartition(".")[2]), self._cells(position)
        if name == "name":
            return contents.mostly(lambda cell: bool(re.fullmatch(r"#\w*\d+", cell)), cells)
        if re.fullmatch(BARE_BASKET_NAME, name):
            is_flag = len(cells) > 20 and contents.are_thumbs(cells)
            is_type = contents.mostly(lambda cell: len(cell) > 2 and known_meaning(cell) is not None, cells)
            has_digits = any(map(str.isdigit, "".join(cells)))
            return not (is_flag or (is_type and not has_digits) or contents.are_dates(cells))
        return re.fullmatch(BASKET_NAME, name) is not None

    def _assign_votes(self) -> None:
        for pattern, agree in _VOTES.items():
            for position in self._matching(pattern):
                if "value" not in self._decided and agree(self._cells(position)):
                    self._assume("value", position)

    def _suits(self, role: str, position: int) -> bool:
        """Blanks show that a column is about some events only, as a quantity is about purchases."""
        if role in NUMBER_ROLES and kind_named(self._names[position]) is not ValueKind.RATING:
            cells = self._cells(position)
            items = self._cells(self._positions["item"]) if "item" in self._positions else []
            if cells.count("") - items.count("") > 0.1 * len(cells):
                return False
        return super()._suits(role, position)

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
        """Speak up if there are weights and no event types."""
        if "event" in self._decided or weights is None:
            return
        if weights.column is None:
            self._require("event")
        else:  # the weights of an earlier log, such as a model's
            self.notes.append("It has no column of event types, so its rows are not weighted.")

    def advice_on_types(self, read: int | None) -> list[str]:
        """A sentence on any column that looks like event types and has no role. One is ``read`` anyway."""
        for position in [] if "event" in self._decided else self._event_candidates(None)[:1]:
            types = list(dict.fromkeys(filter(None, self._cells(position))))
            examples = f" ({listed(types, 4)})" if types else ""
            use = "AutoPF learns what each says" if position == read else f"{option('event')} reads them"
            return [
                f"Column {shown(self._names[position])} looks like event types{examples}; {use}, or "
                f"{option('weights')} gives each a weight."
            ]
        return []

    def _assign_id_by_elimination(self) -> None:
        """If one id has no column and one column has no usual name, pair them."""
        roles = [role for role in ID_ROLES if role not in self._decided]
        unknown = [
            at for at in self._unassigned() if not roles_named([self._names[at]]) and not self._is_blank(at)
        ]
        if roles == ["item"] and not unknown and len(labels := self._matching(ITEM_LABEL_NAME)) == 1:
            self._assume("item", labels[0])
        elif len(roles) == len(unknown) == 1 and may_be_id(self._names[unknown[0]]):
            cells = self._cells(unknown[0])
            if not contents.are_dates(cells) and not contents.are_event_types(cells, None):
                self._assume(roles[0], unknown[0])

    def _refuse_several_items_in_a_row(self) -> None:
        """Refuse a cell with a list of items, and user,book,tea,cups, where book is one item's counts."""
        position = self._positions["item"]
        name = normalized_name(self._names[position])
        cells = self._cells(position)
        users = self._cells(self._positions["user"])
        is_row_a_user = len(set(users)) == len(users)
        is_plural = re.fullmatch(ITEM_LIST_NAME, name) is not None and name not in ("item", "product")
        others = self._unassigned()
        if (is_plural or is_row_a_user or "".join(cells[:1]).startswith("[")) and contents.are_lists(
            cells, is_plural
        ):
            finding, advice = f"holds lists, such as {shown(max(cells, key=len))}", USER_LISTS
        elif (
            is_row_a_user
            and self._positions.keys() == set(ID_ROLES)
            and re.fullmatch(f"(?!items?$)({USUAL_NAMES['item'][1]})", name)
            and {"", "0", "0.0"}.intersection(cells)
            and self._are_wide([position, *others])
        ):
            finding, advice = "holds counts, like the columns beside it", WIDE_SHEET
        else:
            return
        raise OptionNeededError(
            f"{self._table.describe_column(position)} {finding}.",
            f"{advice} If each cell is one id, confirm that with {option('item', self._names[position])}.",
            ["item"],
        )

    def _hint(self) -> str:
        """Advice for the tables in which no column is the item, or none the user, after a space."""
        missing = set(ID_ROLES) - self._positions.keys()
        if not missing:
            return ""
        if missing == {"item"} and self._matching(r"(item|product|sku)\d+"):
            return f" {USER_LISTS}"
        if self._has_header and is_edge_header(self._names, []):
            return f" If each row is an edge of a graph, read it with {option('edges', True)}."
        others = [at for at in range(1, len(self._names)) if at != self._positions.get("user")]
        if "item" in missing and self._are_wide(others):
            return f" {WIDE_SHEET}"
        if "user" in missing and "basket" in self._positions:
            name = self._names[self._positions["basket"]]
            return f" If it names no users, {option('user', name)} takes each order for one."
        if "user" in missing and self._has_header:
            return " If it is one person's own export, it names no user: add a column that does."
        return ""
