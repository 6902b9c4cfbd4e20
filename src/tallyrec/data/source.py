"""The record of how data was read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tallyrec.data.event_weights import EventWeights
from tallyrec.data.reading import Reading
from tallyrec.data.values import ValueKind
from tallyrec.messages import counted, listed, shown

_KIND_NOTES = {ValueKind.RATING: " (ratings)", ValueKind.QUANTITY: " (quantities)"}


@dataclass(frozen=True)
class Source:
    """Where interactions came from, and what became of every row.

    A row is *used* when it starts a pair, *merged* when it adds to one, and otherwise *dropped*.
    """

    origin: str  # a file's path, or words such as "the frame"
    form: str  # such as "comma-separated text, with a header"
    columns: Mapping[str, str]  # role -> the column's name, or its number from 1
    ignored: tuple[str, ...] = ()  # the other columns
    used: int = 0
    merged: int = 0
    dropped: Mapping[str, int] = field(default_factory=dict)  # reason -> rows
    weights: EventWeights | None = None  # of the event types, if any were read
    notes: tuple[str, ...] = ()  # sentences on what was assumed or passed over
    options: Mapping[str, str | int | bool] = field(default_factory=dict)  # that a later log needs too
    value_kind: ValueKind = ValueKind.COUNT
    zero_is_guest: bool | None = None  # whether the user 0 stands for guests, if that is settled
    is_list: bool = False  # of bare items, whose places stand in for their times
    n_added: int = 0  # the rows that were added to undo cancelled orders, until the rows are summed
    n_added_for_zero: int = 0  # those of them that the user 0 has
    fault: tuple[str, str] | None = None  # until then too: the first invalid cell, and any further advice

    @property
    def reading(self) -> Reading:
        """The part of this record that a model keeps."""
        return Reading(
            self.columns, self.ignored, self.options, self.weights, self.value_kind, self.zero_is_guest
        )

    @property
    def rows(self) -> int:
        """The number of rows that were read."""
        return self.used + self.merged + sum(self.dropped.values())

    def describe(self) -> str:
        """One line that says how the data was read."""
        clauses = [f"Read {self.origin} as {self.form}", self._describe_columns(), self._describe_rows()]
        zero = ["The user 0 stands for guests."] if self.zero_is_guest and "guest" in self.dropped else []
        return " ".join(["; ".join(filter(None, clauses)) + ".", *self.notes, *zero])

    def _describe_columns(self) -> str:
        kinds = {"value": _KIND_NOTES.get(self.value_kind, "")}
        phrases = [f"{role} = {shown(column)}{kinds.get(role, '')}" for role, column in self.columns.items()]
        if self.weights is not None:
            weights = (f"{shown(event_type)} {weight:g}" for event_type, weight in self.weights.items())
            phrases.append(f"weighted by type ({', '.join(weights)})")
        elif self.columns and "value" not in self.columns:
            phrases.append("each row counts 1")
        if self.ignored:
            phrases.append(f"ignoring {listed(self.ignored, 5)}")
        return ", ".join(phrases)

    def _describe_rows(self) -> str:
        text = (
            f"{counted(self.rows, 'row')}: {self.used:,} used, {self.merged:,} merged, "
            f"{sum(self.dropped.values()):,} dropped"
        )
        return f"{text} ({describe_dropped(self.dropped)})" if self.dropped else text

    def summary(self) -> dict[str, object]:
        """The same, ready for JSON."""
        return {
            "read": self.describe(),
            "columns": dict(self.columns),
            "rows": self.rows,
            "used": self.used,
            "merged": self.merged,
            "dropped": sum(self.dropped.values()),
            "dropped_by_reason": dict(self.dropped),
        }


def describe_dropped(dropped: Mapping[str, int]) -> str:
    """The dropped rows by reason, such as "2 invalid, 1 zero"."""
    return ", ".join(f"{count:,} {reason}" for reason, count in dropped.items())
