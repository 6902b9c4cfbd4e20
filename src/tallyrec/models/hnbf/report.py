"""What the variational models add to the report: their curves, and the dispersion of those that have one."""

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.data.table import Table, printable
from tallyrec.models import figures
from tallyrec.models.hnbf.scorer import VariationalScorer
from tallyrec.models.sections import FamilyReport, Image, Section

_MAX_PLOTTED_PAIRS = 10**6  # larger data is sampled by user
_LARGE_MEAN_COUNT = 10
_NOTE_ON_LARGE_COUNTS = "A model of counts as large as these expects far more small ones than a log holds."
_SCORE_THRESHOLD = 0.8  # of the check in Kuo and Chen's Figure 2


def family_report(scorer: VariationalScorer, pairs: Pairs, discounted: Table | None) -> FamilyReport:
    """The family's curves and notes, and a section on dispersion if the model has ``discounted`` pairs."""
    checks_note = "The second check below is that of Kuo and Chen's Figure 2."
    models_counts = not (scorer.plan.learns_exposure or scorer.plan.binarize)
    if models_counts and pairs.values.mean(dtype=np.float64) > _LARGE_MEAN_COUNT:
        checks_note = f"{_NOTE_ON_LARGE_COUNTS} {checks_note}"
    return FamilyReport(
        sections=[] if discounted is None else [_dispersion_section(scorer, pairs, discounted)],
        curves={
            "change": "Relative change in item factors",
            "validation": "Validation measure",
            "elbo": "ELBO",
        },
        convergence_note=(
            f"{FamilyReport.convergence_note} "
            "A late jump in the change is the return of the validation pairs."
        ),
        factors_note="An item ranks by its number of users in the factor, so one huge count cannot lead.",
        checks_note=checks_note,
        score_threshold=_SCORE_THRESHOLD,
    )


def _dispersion_section(scorer: VariationalScorer, pairs: Pairs, discounted: Table) -> Section:
    users = np.flatnonzero(pairs.user_degrees())[:: 1 + pairs.n_pairs // _MAX_PLOTTED_PAIRS]
    sample = pairs.take(users)
    _, dispersions = scorer.dispersions(sample)
    explanation = (
        "A pair's dispersion is how far its count exceeds what the user's taste explains. The model sets "
        "that excess aside, so that a binge or a bulk order does not bend the factors. The table has the "
        "pairs that it discounted most."
    )
    plot = _dispersion_plot(sample.values, dispersions)
    return Section("Dispersion", [explanation, plot, _discounted_table(discounted)])


def _discounted_table(discounted: Table) -> Table:
    """The most discounted pairs. Ids become text, so that the page does not format them as numbers."""
    items = discounted["name" if "name" in discounted else "item"]
    return Table(
        {
            "user": np.array([printable(user) for user in discounted["user"]]),
            "item": np.array([printable(item) for item in items]),
            "count": discounted["count"],
            "score": discounted["score"],
            "dispersion": discounted["dispersion"],
        }
    )


def _dispersion_plot(counts: np.ndarray, dispersions: np.ndarray) -> Image:
    """A histogram of the pairs' dispersions, and the median weight in the fit of each doubling of a count."""
    figure, (histogram, curve) = figures.panels(2)
    figures.log_histogram(histogram, dispersions, "Dispersion", "Pairs")

    weights = counts / dispersions
    exponents = np.frexp(counts)[1]
    doublings = np.unique(exponents)
    median_counts = [np.median(counts[exponents == doubling]) for doubling in doublings]
    median_weights = [np.median(weights[exponents == doubling]) for doubling in doublings]
    curve.plot(median_counts, median_counts, ":", color="grey", label="Without dispersion")
    curve.plot(median_counts, median_weights, "o-", color=figures.BLUE, label="Count over dispersion, median")
    curve.set(xscale="log", yscale="log", xlabel="Count", ylabel="Weight in the fit")
    curve.legend(frameon=False)
    return figures.image(figure, "The spread of dispersions, and the weight of a count in the fit")
