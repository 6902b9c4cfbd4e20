"""How a log was read, kept so that every later log is read in the same way."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from tallyrec.data.event_weights import EventWeights
from tallyrec.data.values import ValueKind


@dataclass(frozen=True)
class Reading:
    """The columns and options of a data set's first log. Empty for data that came from no table."""

    columns: Mapping[str, str] = field(default_factory=dict)  # role -> the column's name, or its number
    ignored: tuple[str, ...] = ()  # the table's other columns
    options: Mapping[str, str | int | bool] = field(default_factory=dict)  # keywords of `tallyrec.read`
    weights: EventWeights | None = None  # of the event types, which the counts include
    value_kind: ValueKind = ValueKind.COUNT
    zero_is_guest: bool | None = None  # whether the user 0 stands for guests, if that is settled

    def joined(self, later: "Reading") -> "Reading":
        """What a model keeps after an update: this, with the weights that the later log adds or changes."""
        weights = self.weights or later.weights
        if self.weights and later.weights:
            weights = self.weights.overlaid(later.weights)
        zero_is_guest = later.zero_is_guest if self.zero_is_guest is None else self.zero_is_guest
        return replace(self, weights=weights, zero_is_guest=zero_is_guest)

    def to_header(self) -> dict[str, object]:
        """All but the weights, ready for JSON."""
        return {
            "columns": dict(self.columns),
            "ignored": list(self.ignored),
            "options": dict(self.options),
            "value_kind": self.value_kind.value,
            "zero_is_guest": self.zero_is_guest,
        }

    @classmethod
    def from_header(cls, header: Mapping[str, object], weights: EventWeights | None) -> Self:
        """Undo `to_header`. Raises ValueError for what it could not have written."""
        match header:
            case {
                "columns": dict(columns),
                "ignored": list(ignored),
                "options": dict(options),
                "value_kind": str(kind),
                "zero_is_guest": bool() | None as zero_is_guest,
            }:
                has_names = all(isinstance(name, str) for name in [*columns.values(), *ignored])
                if has_names and all(isinstance(setting, str | int) for setting in options.values()):
                    return cls(columns, tuple(ignored), options, weights, ValueKind(kind), zero_is_guest)
        raise ValueError("the record of how the log was read is not valid")
