"""The answers to `Recommend` and `RecommendFor`."""

from dataclasses import replace
from functools import partial

import numpy as np

from tallyrec.data.events import renumbered
from tallyrec.data.table import Table
from tallyrec.data.vocabulary import Ids, Vocabulary
from tallyrec.errors import SettingsError
from tallyrec.messages import option
from tallyrec.query.declarations import PredictInterval, Recommend, RecommendFor
from tallyrec.query.fitted import Fitted
from tallyrec.query.histories import candidates_of, histories_of
from tallyrec.query.ids import find, id_list, in_context, known_indices, refuse_file
from tallyrec.query.notes import Notes
from tallyrec.query.rankings import list_length, ranking
from tallyrec.query.request import Result
from tallyrec.query.rule_arguments import rules_of
from tallyrec.query.rules import Rules, Seen
from tallyrec.query.scorer import UserBatch
from tallyrec.query.top import Lists
from tallyrec.query.visit import named_users, with_visit


def recommend(request: Recommend, whole_fit: Fitted) -> Result:
    """Lists for users by id."""
    if request.interval is not None and (request.visit is not None or request.cold_start):
        raise SettingsError(
            f"{option('interval')} is for known users, and not for {option('visit')} "
            f"or {option('cold_start', True)}."
        )
    fit = in_context(whole_fit, request.context)
    data = fit.data
    notes = Notes()
    candidates = None if request.candidates is None else candidates_of(request.candidates, data.items, notes)
    visit = None if request.visit is None else histories_of(request.visit, data, notes, fit.liked.liking)
    if request.users is not None:
        users = request.users
    elif candidates is not None:
        users = candidates.users
    else:
        users = data.users.ids[fit.all_users()] if visit is None else named_users(visit)
    if request.cold_start:
        refuse_file(data.users, users)
    ids = id_list(users)
    indices = find(data.users, ids) if request.cold_start else known_users(fit, ids)
    owners = data.users.spelled(ids, indices)
    rules = rules_of(request, data, owners, indices, notes)
    if visit is not None:
        fit, indices = with_visit(fit, ids, indices, visit, notes)
    is_cold = indices < 0

    if candidates is None:
        known = indices[~is_cold]
        longest = fit.most_items(known) if rules.seen is Seen.ONLY else data.n_items
        n = list_length(request, len(indices), longest)
        rank = fit.rank if request.client is None else partial(fit.rank_on, request.client)
        lists = with_cold_starts(fit, rank(known, n, rules.among(~is_cold)), ids, is_cold, rules)
    else:
        own = candidates.pairs.take_or_empty(Vocabulary(candidates.users).indices(ids))
        n = list_length(request, len(indices), int(own.user_degrees().max(initial=1)))
        lists = fit.rerank(ids, indices, own, n, rules)
    marks = is_cold if request.cold_start else None
    table = ranking(
        data,
        "user",
        owners,
        lists,
        are_probabilities=fit.scorer.scores_are_probabilities,
        cold=marks,
        offset=request.offset,
    )
    if request.interval is not None:
        bounds = PredictInterval(table["user"], table["item"], interval=request.interval).answer(fit).table
        columns = {name: table[name] for name in table.columns}
        table = Table(columns | {name: bounds[name] for name in PredictInterval.COLUMNS})
    return notes.result(table, _n_cold_starts(is_cold, rules))


def recommend_for(request: RecommendFor, whole_fit: Fitted) -> Result:
    """Lists for people who are known only by their histories."""
    fit = in_context(whole_fit, request.context)
    data = fit.data
    notes = Notes()
    histories = histories_of(request.history, data, notes, fit.liked.liking)
    indices = np.array([-1]) if histories.is_nameless else data.users.indices(histories.users)
    rules = rules_of(request, data, histories.users, indices, notes)
    degrees = histories.n_seen()
    longest = int(degrees.max(initial=1)) if rules.seen is Seen.ONLY else data.n_items
    n = list_length(request, len(degrees), longest)
    is_cold = degrees == 0
    events = histories.events
    if events is not None:
        events = replace(events, users=renumbered(events.users, ~is_cold))
    warm = np.flatnonzero(~is_cold)
    batch = UserBatch(
        histories.pairs.take(warm), events=events, undone=histories.undone and histories.undone.take(warm)
    )
    disliked = histories.disliked and histories.disliked.take(warm)
    lists = with_cold_starts(
        fit, fit.rank_batch(batch, n, rules.among(~is_cold), disliked), histories.users, is_cold, rules
    )
    n_cold_starts = _n_cold_starts(is_cold, rules)
    marks = is_cold if n_cold_starts else None
    table = ranking(
        data,
        "user",
        histories.users,
        lists,
        are_probabilities=fit.scorer.scores_are_probabilities,
        cold=marks,
        offset=request.offset,
    )
    return notes.result(table, n_cold_starts)


def known_users(fit: Fitted, users: Ids) -> np.ndarray:
    """The indices of users who must all be known."""
    remedy = f"For the most popular items instead, add {option('cold_start', True)}."
    return known_indices(fit.data.users, users, "user", remedy)


def _n_cold_starts(is_cold: np.ndarray, rules: Rules) -> int:
    """A stranger has seen nothing, and so gets no list of seen items."""
    return 0 if rules.seen is Seen.ONLY else int(np.count_nonzero(is_cold))


def with_cold_starts(fit: Fitted, known: Lists, ids: np.ndarray, is_cold: np.ndarray, rules: Rules) -> Lists:
    """The ``known`` lists, with the cold-start list put in the marked places between them."""
    if len(known.items) == len(is_cold):
        return known
    n = known.items.shape[1]
    lists = Lists.empty(len(is_cold), n)
    if n > 0 and _n_cold_starts(is_cold, rules):
        lists.items[is_cold], lists.scores[is_cold] = fit.cold_start(rules.among(is_cold), ids[is_cold], n)
    lists.items[~is_cold] = known.items
    lists.scores[~is_cold] = known.scores
    return lists
