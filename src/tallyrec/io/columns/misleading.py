"""The columns whose names promise a role that their cells, or the columns beside them, deny."""

import re

from tallyrec.io.columns import contents
from tallyrec.io.columns.matcher import ColumnMatcher
from tallyrec.io.columns.names import (
    ITEM_CODE_NAME,
    ITEM_ID_NAME,
    ORDER_NAME,
    USUAL_NAMES,
    YEAR_OR_MONTH_NAME,
    is_about_books,
    match_words,
    roles_named,
    words_of,
)
from tallyrec.messages import option, shown

_QUANTITY = "quantity|qty"
_GOODS = {"item", "items", "product", "lineitem", "variant"}


class SiftingMatcher(ColumnMatcher):
    """Passes over such columns before any role is guessed."""

    def _pass_over_misleading(self) -> None:
        if is_about_books(self._names):
            self._passed_over.update(self._matching("author"))
        for role in ("user", "item"):
            self._pass_over_gaps(role)
        self._pass_over_item_codes()
        self._pass_over_order_totals()
        self._pass_over_facts_of_items()
        self._pass_over_date_parts()
        for role in ("value", "time"):
            self._passed_over.update(at for at in self._named(role) if self._is_blank(at))

    def _named(self, role: str) -> list[int]:
        """The columns whose names would do for a role that is still open."""
        free = [] if role in self._decided else self._unassigned()
        return [
            at for at in free if role in roles_named([self._names[at]]) or match_words(role, self._names[at])
        ]

    def _is_blank(self, position: int) -> bool:
        """Whether a table has rows, and nothing in this column."""
        cells = self._cells(position)
        return bool(cells) and not any(cells) and self._table.is_blank(position)

    def _pass_over_gaps(self, role: str) -> None:
        """An id that most rows lack gives way to one that they have.

        Analytics tools leave user_id blank until somebody logs in, and many shops have no SKUs.
        """
        n_filled = {at: contents.count_ids(self._cells(at)) for at in self._named(role)}
        for position, count in n_filled.items():
            fuller = [
                at for at in n_filled if n_filled[at] > count and self._can_replace(role, at, position, count)
            ]
            if not fuller:
                continue
            rival = max(fuller, key=n_filled.__getitem__)
            name = shown(self._names[position])
            if n_filled[rival] > 2 * count:
                self._passed_over.add(position)
                self.notes.append(
                    f"{name} is {'mostly ' * bool(count)}blank in the first rows, so it is not the {role}."
                )
            else:
                self.notes.append(
                    f"{name} has blanks, and {shown(self._names[rival])} could be the {role} instead; "
                    f"{option(role)} chooses it."
                )

    def _can_replace(self, role: str, rival: int, position: int, n_filled: int) -> bool:
        """Whether two columns are about one thing. A page's title is no product, and a till no customer."""
        name, other = self._names[position], self._names[rival]
        words = words_of(other)
        if role == "item":
            return not _GOODS.isdisjoint(words) or words[0] in words_of(name) or words == ["sku"]
        if "device" in words:
            return not n_filled and "user" in roles_named([name])
        return bool(match_words(role, other)) or (not n_filled and not {"session", "author"} & set(words))

    def _pass_over_item_codes(self) -> None:
        """An order's line numbers are no items, and a product goes before the codes of its variants."""
        ids = [] if "item" in self._decided else self._matching(ITEM_ID_NAME)
        if self._matching(ORDER_NAME) and len(self._named("item")) > 1:
            doubtful = [
                at
                for at in ids
                if words_of(self._names[at])[0] == "item" and (ids[1:] or "#" in self._names[at])
            ]
            self._passed_over.update(at for at in doubtful if contents.are_line_numbers(self._cells(at)))
        codes = self._matching(ITEM_CODE_NAME)
        products = [at for at in ids if at not in codes and at not in self._passed_over]
        if len(products) == 1 and codes:
            name = self._names[products[0]]
            if words_of(name)[0] != "item" or not contents.are_counts(self._cells(products[0])):
                self._passed_over.update(codes)
                self.notes.append(
                    f"{shown(self._names[codes[0]])} could be the item instead; {option('item')} chooses it."
                )

    def _pass_over_order_totals(self) -> None:
        """In a shop's export, a value is money and a weight is the parcel's. Neither counts items."""
        named = self._named("value")
        totals = self._matching(f"(total)?(value|weight)|total({_QUANTITY})")
        quantities = [
            at for at in named if at not in totals and re.search(_QUANTITY, self._names[at].lower())
        ]
        if self._table.item_list:
            self._passed_over.update(at for at in named if not self._is_in_item_list(at))
        if any(any(self._cells(at)) for at in quantities):
            self._passed_over.update(totals, self._matching("count") if self._matching(_QUANTITY) else [])
        elif self._matching("currency(code)?"):
            self._passed_over.update(self._matching("(total)?value"))

    def _pass_over_facts_of_items(self) -> None:
        """A number of items is no item. A parcel's weight and a product's mean rating are no values."""
        items = self._named("item")
        for position in self._matching("items") if len(items) > 1 else ():
            if contents.are_counts(self._cells(position)):
                self._passed_over.add(position)
        if self._matching(f"(unit)?price|{ORDER_NAME}"):
            self._passed_over.update(self._matching("weight"))
        for position in self._matching("rating|stars") if items else ():
            if contents.are_mean_ratings(self._cells(position), self._cells(items[0])):
                self._passed_over.add(position)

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
