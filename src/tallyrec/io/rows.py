"""The checks that the rows of a log go through, whether a table or a matrix held them."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from tallyrec.data.actions import UNTYPED
from tallyrec.data.event_rows import BASKET
from tallyrec.data.events import MAX_VALUE, occurring, renumbered
from tallyrec.data.id_text import id_text
from tallyrec.data.returns import of_returned_pairs
from tallyrec.data.source import Source, describe_dropped
from tallyrec.data.twin_ids import shortened
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError, OptionNeededError
from tallyrec.io.missing_ids import guest_indices, unusable_indices
from tallyrec.io.roles import ID_ROLES, NUMBER_ROLES, ROLES
from tallyrec.io.times import describe_time_fault
from tallyrec.messages import counted, option, shown

Locate: TypeAlias = Callable[[int, str], tuple[str, object]]
"""Given a row's number from 0 and a role: where that cell is, in words, and what it holds."""

GUEST = "guest"  # why a row that belongs to nobody is dropped
RETURNED = "returned or cancelled"  # why a return is dropped, and each row that it takes back in full


@dataclass(eq=False)
class Rows:
    """One table's rows as arrays. Until `check`, a missing id is -1 and a bad value or time is NaN.

    A row with a negative value is a return.
    """

    source: Source
    ids: dict[str, Vocabulary] = field(default_factory=dict)  # by role: the users, items and other labels
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # by role: indices into `ids`, or numbers
    dropped: Counter[str] = field(default_factory=Counter)  # reason -> rows
    has_guests: bool = False  # whether an id may stand for nobody, as it never does in a matrix or a graph
    guests: list["Rows"] = field(default_factory=list)  # their rows that have baskets, as `of_baskets` gives

    @property
    def users(self) -> Vocabulary:
        """The ids that ``arrays["user"]`` indexes."""
        return self.ids["user"]

    @property
    def items(self) -> Vocabulary:
        """The ids that ``arrays["item"]`` indexes."""
        return self.ids["item"]

    def guest_rows(self) -> np.ndarray:
        """Mark the rows whose user is missing, or is one of the ids that stand for guests."""
        is_guest = np.zeros(len(self.users) + 1, bool)
        is_guest[[-1, *guest_indices(self.users, self.source.zero_is_guest)]] = True
        return np.asarray(is_guest[self.arrays["user"]])

    def without_user_zero(self) -> "Rows":
        """The rows, given that the user 0 stands for guests."""
        n_added = self.source.n_added - self.source.n_added_for_zero
        source = replace(self.source, zero_is_guest=True, n_added=n_added, n_added_for_zero=0)
        rows = replace(self, source=source, arrays=dict(self.arrays), dropped=self.dropped.copy())
        is_guest = rows.guest_rows()
        rows.dropped[GUEST] += int(np.count_nonzero(is_guest)) - self.source.n_added_for_zero
        rows.guests = [*self.guests, *self.of_baskets(is_guest)]
        rows.keep(~is_guest)
        return rows

    def of_baskets(self, marked: np.ndarray) -> list["Rows"]:
        """Those of the marked rows that have a basket, which takes the user's place. One table, or none."""
        if BASKET not in self.arrays:
            return []
        marked = marked & (self.arrays[BASKET] != self.ids[BASKET].indices([UNTYPED])[0])
        ids, arrays = dict(self.ids), {role: array[marked] for role, array in self.arrays.items()}
        ids["user"], arrays["user"] = ids.pop(BASKET), arrays.pop(BASKET)
        return [Rows(self.source, ids, arrays)] if marked.any() else []

    def fill_blanks(self, role: str) -> None:
        """Give the rows `UNTYPED` where they lack one of the `OPTIONAL_COLUMNS`, in a cell or altogether."""
        blank = Vocabulary.of([UNTYPED])
        if role not in self.ids:
            self.ids[role], self.arrays[role] = blank, np.broadcast_to(np.int32(0), len(self.arrays["user"]))
        elif self.arrays[role].min(initial=0) < 0:
            ids = self.ids[role].joined(blank)
            places = np.append(ids.indices(self.ids[role].ids), ids.indices([UNTYPED])).astype(np.int32)
            self.ids[role], self.arrays[role] = ids, places[self.arrays[role]]

    def clear_unusable(self, role: str, known: Vocabulary | None) -> None:
        """Take an id such as NULL, or one that a spreadsheet has rounded, for a missing one."""
        if len(unusable := unusable_indices(self.ids[role], self.arrays[role], known)):
            self.arrays[role] = np.where(
                np.isin(self.arrays[role], unusable), np.int32(-1), self.arrays[role]
            )

    def check(
        self, locate: Locate, drop_invalid: bool, skipped: Mapping[str, np.ndarray], has_returns: bool = True
    ) -> None:
        """Drop the invalid rows, zeros and the rows in ``skipped``, a mask for each reason.

        Without ``drop_invalid``, the first invalid cell becomes the source's ``fault``. It is refused once
        the invalid rows of all tables have been counted.
        """
        keep = np.ones(len(self.arrays["user"]), bool)
        for reason, mask in skipped.items():
            self._clear(keep, mask, reason)
        invalid = np.zeros_like(keep)
        for role, array in self.arrays.items():
            invalid |= _is_invalid(role, array, has_returns)
        invalid &= keep
        if invalid.any() and not drop_invalid:
            self.source = replace(self.source, fault=self._fault(int(invalid.argmax()), locate, has_returns))
        self._clear(keep, invalid, "invalid")
        self._clear(keep, self.arrays["value"] == 0, "zero")
        self.keep(keep)

    def keep(self, marked: np.ndarray) -> None:
        """Drop the other rows, an array at a time to save memory."""
        if not marked.all():
            for role in self.arrays:
                self.arrays[role] = self.arrays[role][marked]

    def undo(self, is_return: np.ndarray, is_void: np.ndarray) -> None:
        """Make some rows returns, and give each void row a return of itself at its own time.

        A void row is not just dropped, since an earlier export may have it as an order that stood. If
        its pair has a void return, as a refunded order has in its credit note, that one serves instead.
        """
        values = self.arrays["value"]
        if is_return.any():
            self.arrays["value"] = values = np.where(is_return, -np.abs(values), values)
        void = np.flatnonzero(is_void)
        void = void[~of_returned_pairs(self.arrays["user"][void], self.arrays["item"][void], values[void])]
        if len(void):
            for role, array in self.arrays.items():
                self.arrays[role] = np.append(array, -array[void] if role == "value" else array[void])
            n_for_zero = int((self.arrays["user"][void] == self.users.indices(["0"])[0]).sum())
            self.source = replace(self.source, n_added=len(void), n_added_for_zero=n_for_zero)

    def _clear(self, keep: np.ndarray, mask: np.ndarray, reason: str) -> None:
        """Clear the rows of ``mask`` in ``keep``. Each is counted under the first reason that drops it."""
        if mask.any():
            self.dropped[reason] += int(np.count_nonzero(keep & mask))
            keep &= ~mask

    def _fault(self, row: int, locate: Locate, has_returns: bool) -> tuple[str, str]:
        """What is wrong with an invalid row, and the end of the sentence that advises on it."""
        role = next(role for role, array in self.arrays.items() if _is_invalid(role, array[row], has_returns))
        where, cell = locate(row, role)
        advice = "."
        if role in ID_ROLES and id_text(cell):
            advice = f", or take every id as it is written with {option('literal_ids', True)}."
        if role == "time":
            advice = f", or read no times with {option('time', 'none')}."
        if role == "value" and "event" in self.arrays:
            advice = f", or count each row by its weight alone with {option('value', 'none')}."
        doubts = [note for note in self.source.notes if option(role) in note]  # about the column's role
        return f"{where}: {_describe_fault(role, cell, self.arrays[role][row])}.", " ".join([advice, *doubts])


def _is_invalid(role: str, array: np.ndarray, has_returns: bool) -> np.ndarray:
    if role == "value":
        return ~((array >= (-MAX_VALUE if has_returns else 0)) & (array <= MAX_VALUE))
    if role == "time":
        return ~np.isfinite(array)
    return array < 0


def _describe_fault(role: str, cell: object, parsed: float) -> str:
    """What is wrong with an invalid cell, given the number that it was parsed to."""
    text = id_text(cell)
    if role not in NUMBER_ROLES:
        noun = f"the {ROLES[role]}{' id' if role in ID_ROLES else ''}"
        if shortened([text]):
            return (
                f"{noun} {shown(text)} is a long number that a spreadsheet has rounded, so different ids may "
                "have merged. Export the ids as text"
            )
        return f"{noun} is missing" + (f", as {shown(text)} says" if text else "")
    if role == "time":
        return describe_time_fault(text, parsed)
    if MAX_VALUE < abs(parsed) < np.inf:
        return f"the count {shown(cell)} is above the limit of {MAX_VALUE:g}"
    if -np.inf < parsed < 0:
        return f"the count {shown(cell)} is negative"
    is_blank = cell is None or str(cell) in ("", "<NA>")
    return "the count is missing" if is_blank else f"{shown(cell)} is not a finite count"


def joint_source(sources: list[Source]) -> Source:
    """One source for several checked tables. Any invalid row is refused here, with the number in all.

    The tables must agree on whether there are counts and times.
    """
    dropped = dict(sum((Counter(source.dropped) for source in sources), Counter()))
    for fault, advice in [source.fault for source in sources if source.fault][:1]:
        invalid_rows = counted(dropped["invalid"], "invalid row")
        remedy = f"Correct it, or drop the {invalid_rows} with {option('drop_invalid', True)}{advice}"
        raise OptionNeededError(fault, remedy, ["drop_invalid"])
    for role in ROLES:
        having = [source.origin for source in sources if role in source.columns]
        lacking = [source.origin for source in sources if role not in source.columns]
        if having and lacking and role not in (*ID_ROLES, BASKET):
            raise OptionNeededError(
                f"{having[-1]} has {'an' if role == 'event' else 'a'} {role} column and {lacking[-1]} "
                "has none.",
                f"Give the files the same columns, or read both without it: {option(role, 'none')}.",
                [role],
            )
    joint = replace(
        sources[0],
        dropped=dropped,
        options={name: setting for source in reversed(sources) for name, setting in source.options.items()},
        n_added=sum(source.n_added for source in sources),
        n_added_for_zero=sum(source.n_added_for_zero for source in sources),
    )
    n_files = len({source.origin for source in sources})
    if n_files == 1:
        return joint
    forms = " and ".join(dict.fromkeys(source.form for source in sources))
    return replace(joint, origin=f"{n_files:,} files from {joint.origin} on", form=forms)


def accounted(source: Source, n_rows: int, n_repeated: int, n_events: int, n_pairs: int) -> Source:
    """The source with what became of its ``n_rows`` checked rows, of which ``n_events`` stand."""
    n_lost = n_rows - source.n_added - n_events
    n_repeated = min(n_repeated, n_lost)
    lost = Counter({"repeated from another file": n_repeated, RETURNED: n_lost - n_repeated})
    dropped = dict(Counter(source.dropped) + lost)
    return replace(
        source, used=n_pairs, merged=n_events - n_pairs, dropped=dropped, n_added=0, n_added_for_zero=0
    )


def no_interactions(origin: str, dropped: Mapping[str, int]) -> DataError:
    """The error for a log of which no row is left."""
    detail = f"every row was dropped ({describe_dropped(dropped)})" if dropped else "it has no rows"
    return DataError(f"{origin} holds no interactions: {detail}.")


def without_unused(ids: Vocabulary, indices: np.ndarray) -> tuple[Vocabulary, np.ndarray]:
    """The ids that some row has, and every row's index among them."""
    used = occurring(indices, len(ids))
    return ids.take(used), renumbered(indices, used)
