"""From format 4 to format 5. AutoPF had no goal before, and told no event types apart."""

from tallyrec.storage.arrays import State

_NO_TYPES: dict[str, list[object]] = {"goal": [], "names": [], "weights": []}


def model(file: State) -> State:
    """The model answers as before. If its events have types, it predicts them all after an update too."""
    if file.header["model"] != "auto":
        return file
    has_types = file.header["events"] is not None and "event" in file.child("events").entry("columns", dict)
    file = file.with_entries(settings={**file.entry("settings", dict), "goal": "any" if has_types else None})
    return file.with_child("posterior", _without_types(file.child("posterior")))


def checkpoint(file: State) -> State:
    """If the fit now has a goal, it keeps the taste model of the whole log, and learns the rest again."""
    if file.header["model"] != "auto":
        return file
    return file.with_child("run", _without_types(file.child("run"))).with_entries(finished=False)


def _without_types(state: State) -> State:
    if "coefficients" in state.header:
        state = state.with_entries(coefficients={**state.entry("coefficients", dict), "adjustments": []})
    return state.with_entries(types=_NO_TYPES)
