"""The plots of the data and of the fit, which every report has."""

from collections.abc import Mapping

import numpy as np
from matplotlib.ticker import MaxNLocator

from tallyrec.data.pairs import Pairs
from tallyrec.data.table import Table
from tallyrec.models import figures
from tallyrec.models.sections import Image

_MAX_CURVES = 2


def distributions(pairs: Pairs) -> Image:
    """Histograms of the counts and of the degrees on both sides."""
    figure, (counts, users, items) = figures.panels(3)
    figures.log_histogram(counts, pairs.values, "Count", "Pairs")
    figures.log_histogram(users, pairs.user_degrees(), "Items of a user", "Users")
    figures.log_histogram(items, pairs.item_degrees(), "Users of an item", "Items")
    return figures.image(figure, "Histograms of counts, of items a user and of users an item")


def convergence(trace: Table, curves: Mapping[str, str]) -> Image:
    """The first two ``curves``, by column and axis label, that have values in the trace.

    If there are fewer, each step's time is plotted too. A column ``change`` gets a logarithmic axis.
    """
    step = trace.columns[0]
    labels = {**curves, "seconds": "Seconds"}
    names = [name for name in labels if name in trace and np.isfinite(trace[name]).any()][:_MAX_CURVES]
    figure, panels = figures.panels(len(names))
    for panel, name in zip(panels, names, strict=True):
        values = trace[name]
        known = np.isfinite(values)
        panel.plot(trace[step][known], values[known], ".-", color=figures.BLUE, markersize=3, linewidth=1)
        scale = "log" if name == "change" and values.min() > 0 else "linear"
        panel.set(xlabel=step.capitalize(), ylabel=labels[name], yscale=scale)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figures.image(figure, "The course of the fit")
