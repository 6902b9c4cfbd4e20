"""What the report says, gathered for its template, page.html."""

import numpy as np

from tallyrec.models.base import AnyModel
from tallyrec.models.figures import degree_checks
from tallyrec.query.capabilities import HasLoadings, HasPairRates
from tallyrec.query.fitted import Fitted, fitted
from tallyrec.query.rankings import ranking
from tallyrec.report.checks import replicated_degrees, thresholded_degrees
from tallyrec.report.examples import examples, item_labels
from tallyrec.report.outlook import Outlook
from tallyrec.report.plots import convergence, distributions
from tallyrec.report.templates import rendered
from tallyrec.settings import copy_as

_MAX_FACTORS = 48
_ITEMS_PER_FACTOR = 8


def render_page(model: AnyModel, n_folds: int) -> str:
    """The report as HTML: the sections that every model has, and then its family's own.

    A model whose scores are probabilities leads with its `Outlook`, from a backtest of ``n_folds``.
    """
    state = fitted(model)
    family = model._report()
    loadings = HasLoadings.of(state.scorer)
    leads_with_outlook = state.scorer.scores_are_probabilities
    return rendered(
        "page.html",
        kind=type(model).__name__,
        settings=repr(copy_as(type(model), state.settings)),
        family=family,
        summary=state.data.summary(),
        distributions=distributions(state.data.pairs),
        trace=state.trace,
        convergence=convergence(state.trace, family.curves),
        factors=_factor_labels(state) if loadings else [],
        n_factors=loadings.n_distinct_factors if loadings else 0,
        outlook=Outlook.of(model, n_folds) if leads_with_outlook else None,
        examples=[] if leads_with_outlook else examples(model, {"": {}}),
        replica_check=_replica_check(state),
        threshold_check=_threshold_check(state, family.score_threshold),
    )


def _replica_check(state: Fitted) -> dict[str, object] | None:
    """The check against data that the model draws, whose rates may be scaled to the number of pairs."""
    rates = HasPairRates.of(state.scorer)
    if rates is None:
        return None
    check, n_users = replicated_degrees(state)
    image = degree_checks(check, "Observed and replicated item popularity and user activity")
    return {"n_users": n_users, "is_scaled": rates.rates_are_relative, "image": image}


def _threshold_check(state: Fitted, threshold: float | None) -> dict[str, object] | None:
    """The check that takes each high score as a pair, with the ratio of those to the observed pairs."""
    if threshold is None:
        return None
    check, ratio = thresholded_degrees(state, threshold)
    description = "Observed item popularity and user activity, and those of the high scores"
    return {"ratio": ratio, "image": degree_checks(check, description, f"Scores above {threshold:g}")}


def _factor_labels(state: Fitted) -> list[list[str]]:
    """The leading items of the largest factors. Items rank by their users, so no huge count can lead."""
    lists = state.factor_lists(min(_ITEMS_PER_FACTOR, state.data.n_items), by_users=True)
    top = ranking(state.data, "factor", np.arange(len(lists.items)), lists)
    labels = np.array(item_labels(top), object)
    return [labels[top["factor"] == factor].tolist() for factor in np.unique(top["factor"])[:_MAX_FACTORS]]
