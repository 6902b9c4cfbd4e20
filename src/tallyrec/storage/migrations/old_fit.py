"""What a family's migration is given, and what it must supply."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from tallyrec.storage.arrays import Header, State


class FamilyMigration(Protocol):
    """A module that brings one family's share of an old file to today's layout.

    Its functions get unchecked content. For a bad one they may raise KeyError, TypeError or ValueError.
    """

    def settings(self, old: "OldFit") -> Header:
        """Today's form of ``old.settings``."""

    def scorer(self, state: State, old: "OldFit") -> State:
        """Today's form of a scorer's state."""

    def trainer(self, state: State, old: "OldFit") -> State:
        """Today's form of a trainer's state, which a checkpoint holds."""


@dataclass(frozen=True)
class OldFit:
    """One model's fit in a file of an earlier format."""

    format: int
    model: str  # its name, in lower case
    settings: Header  # as the file has them
    file: State  # all of it. A model file's data is in today's layout already, and a checkpoint has none
    families: Mapping[str, FamilyMigration]

    def nested(self, model: str, settings: Header) -> "OldFit":
        """The fit of another model that this one holds."""
        return replace(self, model=model.lower(), settings=settings)

    def migrated_settings(self) -> Header:
        """The settings, as the model's family migrates them."""
        family = self.families.get(self.model)
        return self.settings if family is None else family.settings(self)

    def migrated_scorer(self, state: State) -> State:
        """The state of this model's scorer, as its family migrates it."""
        family = self.families.get(self.model)
        return state if family is None else family.scorer(state, self)

    def migrated_trainer(self, state: State) -> State:
        """The state of this model's trainer, as its family migrates it."""
        family = self.families.get(self.model)
        return state if family is None else family.trainer(state, self)
