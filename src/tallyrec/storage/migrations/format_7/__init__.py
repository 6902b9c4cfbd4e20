"""From format 6 to format 7. The power-law models had no ``max_sweeps``."""

from tallyrec.storage.arrays import Header, State

_SAMPLED = ("powerlaw", "powerlawmf", "graph", "powerlawgraph")
_OF_AN_OBJECT = {"n_threads", "half_life", "em_passes"}  # a taste model that a dict describes names fewer


def model(file: State) -> State:
    """The model answers as before."""
    settings = file.entry("settings", dict)
    taste = settings.get("taste")
    if isinstance(taste, dict) and taste.keys() >= _OF_AN_OBJECT:
        settings = {**settings, "taste": _with_budget(str(taste["model"]), taste)}
    return file.with_entries(settings=_with_budget(file.entry("model", str), settings))


def checkpoint(file: State) -> State:
    """The fit goes on with today's sampler."""
    return model(file)


def _with_budget(name: str, settings: Header) -> Header:
    return {**settings, "max_sweeps": None} if name.lower() in _SAMPLED else settings
