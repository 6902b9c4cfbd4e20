"""PowerLawMF and PowerLawGraph in files of formats 1 and 2."""

from tallyrec.storage.arrays import Header, State
from tallyrec.storage.migrations.old_fit import OldFit


def settings(old: OldFit) -> Header:
    """These formats left out ``open_users`` when it was off."""
    return {"open_users": False, **old.settings} if old.model in ("powerlaw", "powerlawmf") else old.settings


def scorer(state: State, old: OldFit) -> State:
    """Today's form of the scorer's state."""
    return state


def trainer(state: State, old: OldFit) -> State:
    """The plan has the settings too."""
    return state.with_entries(plan={"open_users": False, **state.entry("plan", dict)})
