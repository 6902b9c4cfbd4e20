"""The table of models. It imports none of them, so any layer can name one, and `--help` stays quick."""

from typing import NamedTuple


class Entry(NamedTuple):
    """Where a model's class is, and what it offers that a refusal may send a user to."""

    folder: str  # under models/, whose model.py has the class
    class_name: str
    offers: tuple[str, ...] = ()


MODELS = {
    "fasthnbf": Entry("hnbf", "FastHNBF", ("interval",)),
    "hnbf": Entry("hnbf", "HNBF", ("interval",)),
    "nbf": Entry("hnbf", "NBF", ("interval",)),
    "hpf": Entry("hnbf", "HPF", ("interval",)),
    "powerlaw": Entry("powerlaw", "PowerLawMF", ("context",)),
    "graph": Entry("powerlaw.graph", "PowerLawGraph"),
    "ensemble": Entry("ensemble", "EnsemblePF"),
    "auto": Entry("auto", "AutoPF"),
}


def offering(feature: str) -> str:
    """The models that offer "interval", or that learn from an event column, for a message."""
    *others, last = [entry.class_name for entry in MODELS.values() if feature in entry.offers] or ["No model"]
    return f"{', '.join(others)} and {last}" if others else last
