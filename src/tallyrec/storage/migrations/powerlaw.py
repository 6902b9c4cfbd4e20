"""PowerLawMF and PowerLawGraph in files of formats 1 and 2."""

from tallyrec.storage.arrays import Header, State
from tallyrec.storage.migrations.old_fit import OldFit


def settings(old: OldFit) -> Header:
    """These formats left out ``open_users`` when it was off."""
    return {"open_users": False, **old.settings} if old.model in ("powerlaw", "powerlawmf") else old.settings


def scorer(state: State, old: OldFit) -> State:
    """The scorers' states have not changed."""
    return state


def trainer(state: State, old: OldFit) -> State:
    """The trainer's state has only lost a copy of the settings, which nothing reads."""
    return state
