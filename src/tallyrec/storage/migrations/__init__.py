"""Brings a file of an earlier format to today's layout as it is read, so that other code knows one format.

`data` migrates the training data, and each family has a module for its own settings and state.
"""

from tallyrec.storage.archive import FORMAT_VERSION, format_of
from tallyrec.storage.arrays import State
from tallyrec.storage.migrations import auto, data, ensemble, hnbf, powerlaw
from tallyrec.storage.migrations.old_fit import FamilyMigration, OldFit

_FAMILIES: dict[str, FamilyMigration] = {  # a nested model may go by the name of its class
    **dict.fromkeys(["fasthnbf", "hnbf", "nbf", "hpf"], hnbf),
    **dict.fromkeys(["powerlaw", "powerlawmf", "graph", "powerlawgraph"], powerlaw),
    **dict.fromkeys(["ensemble", "ensemblepf"], ensemble),
    "auto": auto,
}


def migrated_model(file: State) -> State:
    """The content of a model file in today's layout."""
    if format_of(file) == FORMAT_VERSION:
        return file
    file = data.migrated(State({"fit_time": None, **file.header}, file.arrays))
    old = _old_fit(file)
    file = file.with_child("posterior", old.migrated_scorer(file.child("posterior")))
    return file.with_entries(settings=old.migrated_settings(), format=FORMAT_VERSION)


def migrated_checkpoint(file: State) -> State:
    """The content of a checkpoint in today's layout. The digest of its data is the same in every format."""
    if format_of(file) == FORMAT_VERSION:
        return file
    old = _old_fit(file)
    file = file.with_child("run", old.migrated_trainer(file.child("run")))
    return file.with_entries(settings=old.migrated_settings(), format=FORMAT_VERSION)


def _old_fit(file: State) -> OldFit:
    settings = {"half_life": None, **file.entry("settings", dict)}
    return OldFit(format_of(file), file.entry("model", str), settings, file, _FAMILIES)
