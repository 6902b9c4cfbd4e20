"""The answers that look into a fit: what is alike, single scores and their parts, and the factors."""

import os
from collections.abc import Mapping
from typing import cast

import numpy as np

from tallyrec.data.table import Table
from tallyrec.data.vocabulary import Ids
from tallyrec.errors import DataError, SettingsError
from tallyrec.families import offering
from tallyrec.messages import option
from tallyrec.numerics.thread_limit import limited_threads
from tallyrec.query.capabilities import HasIntervals, HasProbabilities
from tallyrec.query.column_rules import ColumnRules
from tallyrec.query.declarations import (
    Explain,
    Predict,
    PredictInterval,
    SimilarItems,
    SimilarUsers,
    TopItems,
)
from tallyrec.query.explanations import explanation_table
from tallyrec.query.fitted import Fitted
from tallyrec.query.histories import histories_of
from tallyrec.query.ids import in_context, known_indices, known_or_all, pair_indices
from tallyrec.query.next_items import explain_next
from tallyrec.query.notes import Notes
from tallyrec.query.rankings import list_length, ranking
from tallyrec.query.request import Result
from tallyrec.query.rule_arguments import rules_of
from tallyrec.query.rules import Rules
from tallyrec.query.scorer import UserBatch
from tallyrec.settings import between, flag


def similar_items(request: SimilarItems, fit: Fitted) -> Result:
    """Each item's neighbours."""
    data = fit.data
    notes = Notes()
    items = known_or_all(data.items, request.items, "item")
    owners = data.items.ids[items]
    rules = rules_of(request, data, owners, items, notes)
    n = list_length(request, len(items), data.n_items)
    sharing = None if request.same is None else ColumnRules(data, "item", notes).sharing(request.same, items)
    lists = fit.item_profiles.nearest(items, n, fit.n_threads, rules, fit.item_vectors, sharing)
    return notes.result(ranking(data, "query", owners, lists, offset=request.offset))


def similar_users(request: SimilarUsers, fit: Fitted) -> Result:
    """Each user's neighbours."""
    data = fit.data
    users = fit.all_users() if request.users is None else known_indices(data.users, request.users, "user")
    lists = fit.user_profiles.nearest(
        users, list_length(request, len(users), data.n_users), fit.n_threads, Rules(fit.listable_users)
    )
    return Result(ranking(data, "query", data.users.ids[users], lists, "user"))


def predict(request: Predict, whole_fit: Fitted) -> Result:
    """The column ``score``, and ``probability`` if it is asked for or the scores are such."""
    fit = in_context(whole_fit, request.context)
    users, items = pair_indices(fit.data, request.users, request.items)
    columns = {"score": fit.scores(users, items)}
    wants_probabilities = flag("probability", request.probability)
    if fit.scorer.scores_are_probabilities:
        columns["probability"] = columns["score"]
    elif wants_probabilities:
        remedy = f"Leave out {option('probability', True)}, or fit a model that has them."
        columns["probability"] = HasProbabilities.required(fit.scorer, remedy).probabilities(users, items)
    return Result(Table(columns))


def predict_interval(request: PredictInterval, fit: Fitted) -> Result:
    """Each pair's score, and its expected count between its bounds."""
    data = fit.data
    level = between(0.01, 0.9999)("interval", request.interval)
    users, items = pair_indices(data, request.users, request.items)
    posterior = HasIntervals.required(fit.scorer, f"{offering('interval')} do.")
    with limited_threads(fit.n_threads):
        expected, low, high = posterior.intervals(fit.liked.data.pairs, users, items, level).T.copy()
    pairs = {"user": data.users.ids[users], "item": data.items.ids[items]}
    return Result(
        Table(pairs | {"score": fit.scores(users, items), "low": low, "high": high, "expected": expected})
    )


def explain(request: Explain, fit: Fitted) -> Result:
    """The parts of one score."""
    data = fit.data
    notes = Notes()
    items = known_indices(data.items, request.item, "item")
    if request.visit is not None:
        if len(items) != 1 or _is_history(request.user):
            raise SettingsError(f"With a {option('visit')}, give one item, and one user's id or none.")
        user = cast(Ids | None, request.user)
        return notes.result(explain_next(fit, user, request.visit, int(items[0]), notes))
    if _is_history(request.user):
        histories = histories_of(request.user, data, notes, fit.liked.liking)
        if not histories.n_seen().any():
            finding = "The history has no known item, so its list is the most popular items."
            raise DataError(" ".join([finding, *notes.notices]))
        batch = UserBatch(histories.pairs, events=histories.events, undone=histories.undone)
        disliked = histories.disliked
    else:
        users = known_indices(data.users, cast(Ids, request.user), "user")
        batch, disliked = fit.batch(users), fit.disliked(users)
    if batch.histories.n_users != 1 or len(items) != 1:
        raise SettingsError("An explanation is for one user and one item.")
    explanation = fit.explanation(batch, int(items[0]), disliked)
    return notes.result(explanation_table(data, batch.histories, explanation))


def top_items(request: TopItems, fit: Fitted) -> Result:
    """Each factor's largest items."""
    lists = fit.factor_lists(list_length(request, fit.loadings.n_distinct_factors, fit.data.n_items))
    return Result(ranking(fit.data, "factor", np.arange(len(lists.items)) + 1, lists))


def _is_history(user: object) -> bool:
    """Whether ``explain`` was given a history. A list of bare ids names users."""
    if isinstance(user, list | tuple):
        return any(isinstance(entry, Mapping) for entry in user)
    return isinstance(user, os.PathLike) or hasattr(user, "items") or hasattr(user, "columns")
