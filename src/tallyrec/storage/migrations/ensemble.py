"""EnsemblePF in files of formats 1 and 2."""

from tallyrec.storage.arrays import Header, State
from tallyrec.storage.migrations.old_fit import OldFit


def settings(old: OldFit) -> Header:
    """Today's form of the settings."""
    return old.settings


def scorer(state: State, old: OldFit) -> State:
    """Today's form of the scorer's state."""
    return state


def trainer(state: State, old: OldFit) -> State:
    """Today's form of the trainer's state."""
    return state
