"""What each type of event counts for."""

from collections.abc import Iterator, Mapping
from numbers import Real

from tallyrec.data.events import MAX_VALUE
from tallyrec.data.id_text import id_text
from tallyrec.errors import SettingsError
from tallyrec.messages import option, shown


def type_key(event_type: object) -> str:
    """The text by which event types are compared: "View" is "view", and 2.0 is "2"."""
    text = id_text(event_type).casefold()
    whole = text.removesuffix(".0")
    return whole if whole.isdecimal() else text


class EventWeights(Mapping[str, float]):
    """A checked, read-only mapping from event type to weight.

    ``column`` names the column that the types were read from, and is None until a log has been read.
    """

    def __init__(self, weights: Mapping[str, float] | Mapping[int, float], column: str | None = None) -> None:
        if not isinstance(weights, Mapping):
            raise SettingsError(
                f"{option('weights')} must map each event type to a number, such as "
                f"{{'view': 1, 'purchase': 5}}, not {shown(weights)}."
            )
        self.column = column
        self._weights: dict[str, float] = {}
        for event_type, weight in weights.items():
            key = type_key(event_type)
            if not key:
                raise SettingsError(f"{option('weights')} has an event type without a name.")
            if key in self._weights:
                raise SettingsError(f"{option('weights')} has the event type {shown(event_type)} twice.")
            if not isinstance(weight, Real) or not 0 <= float(weight) <= MAX_VALUE:
                raise SettingsError(
                    f"The weight of {shown(event_type)} in {option('weights')} must be a number from 0 to "
                    f"{MAX_VALUE:g}, not {shown(weight)}."
                )
            self._weights[key] = float(weight)

    def overlaid(self, later: Mapping[str, float]) -> "EventWeights":
        """These weights, with those that ``later`` adds or changes."""
        return EventWeights({**self, **later}, getattr(later, "column", None) or self.column)

    def __getitem__(self, event_type: object) -> float:
        return self._weights[type_key(event_type)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._weights)

    def __len__(self) -> int:
        return len(self._weights)

    def __repr__(self) -> str:
        return repr(self._weights)
