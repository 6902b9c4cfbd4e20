"""What the report says, gathered for its template, page.html."""

from typing import NamedTuple

import jinja2
import numpy as np

from tallyrec.data.table import Table, printable
from tallyrec.models.base import AnyModel
from tallyrec.models.figures import degree_checks
from tallyrec.models.sections import Heading, Image
from tallyrec.query.capabilities import HasLoadings, HasPairRates
from tallyrec.query.fitted import Fitted, fitted
from tallyrec.query.rankings import ranking
from tallyrec.report.checks import replicated_degrees, thresholded_degrees
from tallyrec.report.plots import convergence, distributions
from tallyrec.settings import copy_as

_MAX_FACTORS = 48
_ITEMS_PER_FACTOR = 8
_EXAMPLE_DECILES = (2, 5, 9)  # of the length of a history
_ITEMS_PER_EXAMPLE = 5
_MAX_REASONS = 3


class _Recommendation(NamedTuple):
    """One item of an example's list."""

    label: str
    score: float
    reasons: list[tuple[str, float]]  # items and terms, each with its share of what adds to the score


class _Example(NamedTuple):
    """One user's list."""

    user: str
    degree: int
    recommendations: list[_Recommendation]


def render_page(model: AnyModel) -> str:
    """The report as HTML: the sections that every model has, and then its family's own."""
    state = fitted(model)
    family = model._report()
    loadings = HasLoadings.of(state.scorer)
    return _template().render(
        kind=type(model).__name__,
        settings=repr(copy_as(type(model), state.settings)),
        family=family,
        summary=state.data.summary(),
        distributions=distributions(state.data.pairs),
        trace=state.trace,
        convergence=convergence(state.trace, family.curves),
        factors=_factor_labels(state) if loadings else [],
        n_factors=loadings.n_distinct_factors if loadings else 0,
        examples=_examples(model),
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


def _template() -> jinja2.Template:
    """The page's template, which escapes all text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["readable"] = _readable
    environment.tests["heading"] = lambda block: isinstance(block, Heading)
    environment.tests["image"] = lambda block: isinstance(block, Image)
    return environment.get_template("page.html")


def _readable(value: object) -> str:
    """A value for people to read: a rounded number, yes or no, or printable text."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if abs(float(value)) >= 1000 else f"{value:.3g}"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    return printable(value)


def _item_labels(table: Table) -> list[str]:
    """The name of each row's item, or its id if items have no names."""
    return [printable(label) for label in table["name" if "name" in table else "item"]]


def _factor_labels(state: Fitted) -> list[list[str]]:
    """The leading items of the largest factors. Items rank by their users, so no huge count can lead."""
    lists = state.factor_lists(min(_ITEMS_PER_FACTOR, state.data.n_items), by_users=True)
    top = ranking(state.data, "factor", np.arange(len(lists.items)), lists)
    labels = np.array(_item_labels(top), object)
    return [labels[top["factor"] == factor].tolist() for factor in np.unique(top["factor"])[:_MAX_FACTORS]]


def _examples(model: AnyModel) -> list[_Example]:
    """Lists for users with a short, a middling and a long history."""
    degrees = fitted(model).data.pairs.user_degrees()
    by_degree = np.argsort(degrees, kind="stable")[np.count_nonzero(degrees == 0) :]
    chosen = [by_degree[len(by_degree) * decile // 10] for decile in _EXAMPLE_DECILES]
    return [_example(model, model.user_ids[index], degrees[index]) for index in dict.fromkeys(chosen)]


def _example(model: AnyModel, user: int | str, degree: int) -> _Example:
    top = model.recommend([user], _ITEMS_PER_EXAMPLE)
    recommendations = []
    for item, label, score in zip(top["item"], _item_labels(top), top["score"], strict=True):
        recommendations.append(_Recommendation(label, score, _reasons(model.explain([user], [item]))))
    return _Example(printable(user), degree, recommendations)


def _reasons(explanation: Table) -> list[tuple[str, float]]:
    """The rows that add most to a score. Rows that lower it are left out, so no share is above 1."""
    gains = np.maximum(explanation["contribution"], 0)
    labels = _item_labels(explanation)
    largest = np.argsort(-gains[:-1], kind="stable")[:_MAX_REASONS]  # the last row is the prior
    return [(labels[row], gains[row] / gains.sum()) for row in largest if gains[row] > 0]
