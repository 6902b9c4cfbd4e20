"""The models that stand alone, or serve as AutoPF's taste, in files of formats 1 and 2.

``model`` is a name in lower case. One that AutoPF holds may go by the name of its class.
"""

from tallyrec.storage.arrays import Header, State
from tallyrec.storage.migrations.format_3 import ensemble, hnbf

_VARIATIONAL = ("fasthnbf", "hnbf", "nbf", "hpf")
_ENSEMBLE = ("ensemble", "ensemblepf")


def settings(model: str, old: Header) -> Header:
    """These formats left out ``open_users`` when it was off."""
    return {"open_users": False, **old} if model in ("powerlaw", "powerlawmf") else old


def scorer(model: str, old_settings: Header, state: State) -> State:
    """Today's form of a scorer's state."""
    if model in _ENSEMBLE:
        return ensemble.scorer(old_settings, state)
    return hnbf.scorer(state) if model in _VARIATIONAL else state


def trainer(model: str, old_settings: Header, state: State) -> State:
    """Today's form of a trainer's state, which a checkpoint holds."""
    if model in _ENSEMBLE:
        return ensemble.trainer(old_settings, state)
    return hnbf.trainer(old_settings, state) if model in _VARIATIONAL else state
