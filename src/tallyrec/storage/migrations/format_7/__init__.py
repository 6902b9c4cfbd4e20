"""From format 6 to format 7.

The power-law models had no ``max_sweeps``. An ensemble's blend had no term for the links' Euclidean norm, was
the same for histories of any length, and had no saturation.
"""

import numpy as np

from tallyrec.storage.arrays import Header, State

_TASTE_FITS = {"taste", "whole", "past", "scorer", "trainer"}
_SAMPLED = ("powerlaw", "powerlawmf", "graph", "powerlawgraph")
_NEW_IN_A_BLEND = {"length_power": 0.0, "saturation": 0.0}
_OF_AN_OBJECT = {"n_threads", "half_life", "em_passes"}  # a taste model that a dict describes names fewer


def model(file: State) -> State:
    """The model answers as before."""
    return _with_settings(file).with_child("posterior", _with_blends(file.child("posterior")))


def checkpoint(file: State) -> State:
    """The fit goes on with today's sampler and links. A blend that it has chosen stays."""
    return _with_settings(file).with_child("run", _with_blends(file.child("run")))


def _with_blends(state: State) -> State:
    """Migrate an ensemble's scorer or trainer, or those among the taste fits that an AutoPF holds."""
    plan = state.header.get("plan")
    if not (isinstance(plan, dict) and "user_prior" in plan):
        for name in state.header.keys() & _TASTE_FITS:
            state = state.with_child(name, _with_blends(state.child(name)))
        return state
    if "blend" in state.header:
        blend = state.entry("blend", dict)
        return state.with_entries(blend={**blend, "weights": [*blend["weights"], 0.0], **_NEW_IN_A_BLEND})
    arrays = {name: np.array([value]) for name, value in _NEW_IN_A_BLEND.items()}
    arrays["weights"] = np.append(state.arrays["weights"], 0.0)
    return State(state.header, state.arrays | arrays)


def _with_settings(file: State) -> State:
    settings = file.entry("settings", dict)
    taste = settings.get("taste")
    if isinstance(taste, dict) and taste.keys() >= _OF_AN_OBJECT:
        settings = {**settings, "taste": _with_budget(str(taste["model"]), taste)}
    return file.with_entries(settings=_with_budget(file.entry("model", str), settings))


def _with_budget(name: str, settings: Header) -> Header:
    return {**settings, "max_sweeps": None} if name.lower() in _SAMPLED else settings
