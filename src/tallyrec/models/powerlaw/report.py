"""What the power-law model adds to the report: the chains' traces and the forecast of new items."""

import math
from collections.abc import Mapping

import numpy as np

from tallyrec.data.table import Table
from tallyrec.errors import LimitError
from tallyrec.models import figures
from tallyrec.models.powerlaw import diagnostics
from tallyrec.models.powerlaw.forecasts import NewItems, NewUsers
from tallyrec.models.powerlaw.sampled_fit import SampledFit
from tallyrec.models.sections import FamilyReport, Heading, Image, Section

CURVES = {"objective": "Objective", "sigma": "sigma", "alpha": "alpha"}

_TITLE = "Traces and forecast"
_HORIZONS = (0.1, 0.25, 0.5, 1, 2, 4)  # further users, as multiples of those in the training data
_TRACED = ("sigma", "new_item_rate", "lambda", "a")
_MAX_PLOTTED_CHAINS = 8
_MAX_PLOTTED_DRAWS = 1000
_N_REPLICAS = 20
_NOTE_ON_QUANTITIES = (
    "The table has what the data identify. The other quantities describe the factors that a chain has found, "
    "which differ between chains."
)
_NOTE_ON_RATE = "new_item_rate is a further user's mean rate of items that nobody has yet."
_NOTE_ON_EM = (
    "An EM fit is a single mode, with no traces and no forecast. "
    "Fit with the default method, gibbs, to get them."
)


def family_report(fit: SampledFit | None) -> FamilyReport:
    """The family's curves, and its sections of traces and forecasts. An EM fit is None."""
    sections = [Section(_TITLE, [_NOTE_ON_EM]) if fit is None else _forecast_section(fit)]
    if fit is not None and fit.settings.open_users:
        sections.append(_open_users_section(fit))
    return FamilyReport(sections, CURVES, factors_note="They are the factors of the first chain.")


def traces(
    posterior: Mapping[str, np.ndarray], names: tuple[str, ...], identified: Mapping[str, np.ndarray]
) -> list[str | Image | Table]:
    """A plot of the named quantities' draws, and the diagnostics of the ``identified`` ones."""
    return [
        "One line for each chain. Lines that overlap have mixed.",
        _trace_plot(posterior, names),
        Table(diagnostics.table(identified)),
        *diagnostics.doubts(identified),
        _NOTE_ON_QUANTITIES,
    ]


def _forecast_section(fit: SampledFit) -> Section:
    forecast, notes = NewItems(fit).with_notes(_horizons(fit.pairs.n_users))
    return Section(
        _TITLE,
        [
            *traces(fit.posterior, _TRACED, fit.draws.identified()),
            _NOTE_ON_RATE,
            Heading("Forecast of new items"),
            _forecast_plot(forecast),
            forecast,
            *notes,
            Heading("Replicas with fresh users and items"),
            *_replica_check(fit),
        ],
    )


def _replica_check(fit: SampledFit) -> list[str | Image]:
    try:
        degrees = fit.predictive_degrees(_N_REPLICAS)
    except LimitError:  # huge data, or so little that a draw of alpha is huge
        return ["A replica would be too large to simulate, so the exponent is unchecked."]
    plot = figures.degree_checks(degrees, "Observed degrees beside those of wholly simulated data")
    return ["The exponent rests on this stricter check.", plot]


def _open_users_section(fit: SampledFit) -> Section:
    """The users' own traces and forecast."""
    forecast, notes = NewUsers(fit).with_notes(_horizons(fit.pairs.n_items))
    plot = _trace_plot(fit.posterior, ("user_sigma", "user_alpha"))
    return Section("Open users", [plot, Heading("Forecast of new users"), forecast, *notes])


def _horizons(count: int) -> list[int]:
    return sorted({math.ceil(count * multiple) for multiple in _HORIZONS})


def _trace_plot(posterior: Mapping[str, np.ndarray], names: tuple[str, ...]) -> Image:
    """A panel for each hyperparameter, from its (chains, draws) array. Long chains are thinned."""
    figure, panels = figures.panels(len(names))
    for panel, name in zip(panels, names, strict=True):
        n_draws = posterior[name].shape[1]
        draws = np.arange(0, n_draws, 1 + n_draws // _MAX_PLOTTED_DRAWS)
        panel.plot(draws, posterior[name][:_MAX_PLOTTED_CHAINS, draws].T, linewidth=0.7)
        panel.set(title=name, xlabel="Draw")
    return figures.image(figure, "Traces of the hyperparameters")


def _forecast_plot(forecast: Table) -> Image:
    figure, (panel,) = figures.panels(1)
    figures.band(panel, forecast["more_users"], forecast["low"], forecast["high"])
    panel.plot(forecast["more_users"], forecast["new_items"], "o-", color=figures.ORANGE)
    panel.set(xlabel="More users", ylabel="New items", xlim=(0, None), ylim=(0, None))
    return figures.image(figure, "New items against more users, with a 95% band")
