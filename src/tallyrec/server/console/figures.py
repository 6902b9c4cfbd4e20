"""The console's pages about the service: its health, its lists' hits, and its experiment."""

import math
import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from starlette.datastructures import QueryParams

from tallyrec.data.table import Table
from tallyrec.errors import DatabaseError
from tallyrec.live.experiment import MIN_USERS
from tallyrec.live.monitoring import Monitoring, monitored
from tallyrec.server.live import LiveWorker

_KINDS = {"recommend": "Recommendations", "next": "What comes next"}
_AGES = ((86_400, "days"), (3600, "h"), (60, "min"))


class Plot(NamedTuple):
    """Bars, each with a mark for what was expected. Heights are shares of ``top``."""

    title: str
    top: float
    bars: list[tuple[str, float, float | None]]  # a tooltip, the height and the mark
    first: str  # the labels of the two ends
    last: str


def overview(worker: LiveWorker, query: QueryParams) -> Mapping[str, object]:
    served, view, found = worker.served, worker.service.views[0], _monitoring(worker)
    plots = []
    if found is not None:
        days = found.days[found.days["judged"] > 0]
        arms = days["arm"] if "arm" in days else np.full(len(days), "")
        for kind, arm in sorted(set(zip(days["kind"].tolist(), arms.tolist(), strict=True))):
            title = ", ".join(filter(None, [_KINDS[kind], arm]))
            plots.append(_hits_plot(title, days[days["kind"] == kind], arms[days["kind"] == kind] == arm))
    return {
        "served": served,
        "model_age": time.time() - served.age_from,
        "data": view.data,
        "n_since": len(view.tail.rows),
        "worker": worker,
        "found": found,
        "rows": [] if found is None else list(found.days)[::-1],
        "traffic": found and _traffic_plot(found.traffic),
        "plots": plots,
    }


def experiment(worker: LiveWorker, query: QueryParams) -> Mapping[str, object]:
    found = _monitoring(worker)
    result = found and found.experiment
    interval = result.interval if result else None
    reach = 1.15 * max(map(abs, interval)) if interval else 1
    return {
        "is_away": found is None,
        "result": result,
        "min_users": MIN_USERS,
        "place": lambda value: 50 + 50 * value / reach,
    }


def number(value: float | None) -> str:
    """With about three digits, or a dash if there is none."""
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    return (
        f"{value:,.0f}"
        if abs(value) >= 100
        else np.format_float_positional(value, 3, fractional=False, trim="-")
    )


def ago(seconds: float | None) -> str:
    if seconds is None:
        return "never"
    length, unit = next(((length, unit) for length, unit in _AGES if seconds >= 2 * length), (1, "s"))
    return f"{max(seconds, 0) / length:,.0f} {unit} ago"


def _monitoring(worker: LiveWorker) -> Monitoring | None:
    try:
        return monitored(worker.service.store)
    except DatabaseError:
        return None


def _hits_plot(title: str, of_kind: Table, is_own: np.ndarray) -> Plot:
    """The arms of one kind share their scale."""
    top, days = float(np.fmax(of_kind["hits"], of_kind["expected"]).max()) or 1.0, of_kind[is_own]
    bars = [
        (
            f"{day}: {number(hits)} hits, {number(expected)} expected",
            hits / top,
            None if math.isnan(expected) else expected / top,
        )
        for day, hits, expected in zip(
            *(days[name].tolist() for name in ("day", "hits", "expected")), strict=True
        )
    ]
    return Plot(title, top, bars, days["day"][0], days["day"][-1] if len(days) > 1 else "")


def _traffic_plot(traffic: Table) -> Plot | None:
    starts, now = traffic["start"], time.time()
    rates = traffic["events"] * 60 / (starts[1] - starts[0])
    if not rates.any():
        return None
    bars: list[tuple[str, float, float | None]] = [
        (f"{ago(now - start)}: {number(rate)} a minute", rate / rates.max(), None)
        for start, rate in zip(starts, rates, strict=True)
    ]
    return Plot("Events a minute", float(rates.max()), bars, ago(now - starts[0]), "now")
