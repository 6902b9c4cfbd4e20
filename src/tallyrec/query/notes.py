"""What comes to light while a request is answered, and becomes part of its result."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from tallyrec.data.id_text import id_text
from tallyrec.data.table import Table
from tallyrec.query.request import Result

MAX_UNKNOWN_IDS = 1000  # that are reported from rules


@dataclass
class Notes:
    """One request's warnings and unknown ids."""

    notices: list[str] = field(default_factory=list)
    unknown_in_histories: list[str] = field(default_factory=list)
    _unknown_in_rules: dict[str, None] = field(default_factory=dict)

    def add_unknown(self, ids: Iterable[object]) -> None:
        """Note ids in a rule that the model does not have."""
        if len(self._unknown_in_rules) < MAX_UNKNOWN_IDS:
            self._unknown_in_rules |= dict.fromkeys(map(id_text, islice(ids, MAX_UNKNOWN_IDS)))

    def result(self, table: Table, cold_starts: int = 0) -> Result:
        """The result with these notes, each of them once."""
        unknown = [*self.unknown_in_histories, *islice(self._unknown_in_rules, MAX_UNKNOWN_IDS)]
        return Result(table, list(dict.fromkeys(self.notices)), list(dict.fromkeys(unknown)), cold_starts)
