"""The answer to `RecommendNext`, and the explanation of one of its probabilities."""

from typing import NamedTuple

import numpy as np

from tallyrec.data.events import Events
from tallyrec.data.pairs import Pairs, pairs_at
from tallyrec.data.questions import Questions, given_items
from tallyrec.data.sparse_scores import union
from tallyrec.data.table import Table
from tallyrec.data.vocabulary import Ids, text_array
from tallyrec.errors import DataError, SettingsError
from tallyrec.io.roles import NEWCOMER
from tallyrec.messages import option
from tallyrec.numerics.threads import Threads, spans
from tallyrec.query.arguments import HistoryLike
from tallyrec.query.declarations import RecommendNext
from tallyrec.query.fitted import Fitted
from tallyrec.query.histories import Histories, histories_of
from tallyrec.query.ids import find, id_list, refuse_file
from tallyrec.query.next_scores import NextPredictor, PredictsNext
from tallyrec.query.notes import Notes
from tallyrec.query.rankings import list_length, ranking
from tallyrec.query.recommending import with_cold_starts
from tallyrec.query.request import Result
from tallyrec.query.rule_arguments import rules_of
from tallyrec.query.rules import Rules
from tallyrec.query.top import Lists
from tallyrec.query.visit import visit_places, with_visit

_BLOCK_QUESTIONS = 128
_BLOCK_CELLS = 2**17  # when all items are scored


class Visitors(NamedTuple):
    """The people of one request."""

    ids: np.ndarray
    indices: np.ndarray  # in the model, or -1
    visit: Histories
    rows: np.ndarray  # each one's row of the visit, or -1

    @classmethod
    def of(cls, fit: Fitted, users: Ids | None, given: HistoryLike, notes: Notes) -> "Visitors":
        data = fit.data
        visit = histories_of(given, data, notes, fit.liked.liking, as_visits=True)
        if users is None and given is not None:
            rows = np.arange(len(visit.users))
            if visit.is_nameless or visit.are_carts:
                return cls(visit.users, np.full(len(rows), -1), visit, rows)
            indices = data.users.indices(visit.users)
            return cls(data.users.spelled(visit.users, indices), indices, visit, rows)
        if visit.are_carts:
            if len(visit.users) > 1:
                raise DataError(
                    f"The {option('visit')} holds {len(visit.users):,} baskets and no column of users.",
                    "Give one basket, or add their users. To take them for strangers', name no user.",
                )
            visit = visit._replace(users=text_array([NEWCOMER]))
        refuse_file(data.users, users)
        ids = data.users.ids[fit.all_users()] if users is None else id_list(users)
        indices = find(data.users, ids)
        ids = data.users.spelled(ids, indices)
        return cls(
            ids, indices, visit, np.full(len(ids), -1) if given is None else visit_places(visit, ids, notes)
        )

    def are_cold(self) -> np.ndarray:
        """Mark those of whom nothing is known."""
        return np.asarray((self.indices < 0) & (np.append(self.visit.n_seen(), 0)[self.rows] == 0))


def recommend_next(request: RecommendNext, fit: Fitted) -> Result:
    """Lists for visits in progress."""
    notes = Notes()
    visitors = Visitors.of(fit, request.users, request.visit, notes)
    rules = rules_of(request, fit.data, visitors.ids, visitors.indices, notes)
    n = list_length(request, len(visitors.ids), fit.data.n_items)
    lists = next_lists(fit, visitors, n, rules, notes)
    is_cold = visitors.are_cold()
    table = ranking(
        fit.data,
        "user",
        visitors.ids,
        lists,
        are_probabilities=predictor_of(fit) is not None,
        cold=is_cold if is_cold.any() else None,
        offset=request.offset,
    )
    return notes.result(table, int(is_cold.sum()))


def predictor_of(fit: Fitted) -> NextPredictor | None:
    """The fit's model of visits, if it has one."""
    capability = PredictsNext.of(fit.scorer)
    return None if capability is None else capability.next_predictor


def _learns_at_update(fit: Fitted) -> bool:
    """Whether a fit that has no model of visits would gain one."""
    return bool(PredictsNext.of(fit.scorer) and fit.visits)


def next_lists(fit: Fitted, visitors: Visitors, n: int, rules: Rules, notes: Notes) -> Lists:
    """From the model of visits. A fit without one ranks new items for the history joined with the visit."""
    predictor = predictor_of(fit)
    if predictor is None:
        if _learns_at_update(fit):
            notes.notices.append(
                "This model learns from visits at its next update. Until then it goes by taste."
            )
        visit = visitors.visit
        if fit.data.events is None or not visit.has_times:
            visit = visit._replace(events=None)
        joined, indices = with_visit(fit, visitors.ids, visitors.indices, visit, notes)
        is_cold = indices < 0
        return with_cold_starts(
            joined, joined.rank(indices[~is_cold], n, rules.among(~is_cold)), visitors.ids, is_cold, rules
        )

    questions = _questions(fit, predictor, visitors)

    def of_block(span: tuple[int, int]) -> Lists:
        block = questions if span == (0, len(questions)) else questions.take(np.arange(*span))
        return _lists(predictor, block, n, rules.block(*span))

    first, *others = spans(len(questions), _BLOCK_QUESTIONS) or [(0, 0)]
    if not others:
        return of_block(first) if len(questions) else Lists.empty(0, n)
    with Threads(fit.n_threads) as threads:
        return Lists.stacked([of_block(first), *threads.map(of_block, others)])


def explain_next(fit: Fitted, user: Ids | None, given: HistoryLike, item: int, notes: Notes) -> Table:
    """A row for each signal through which an item of the visit raised the item, and then the terms."""
    predictor = predictor_of(fit)
    if predictor is None:
        remedy = "update it with new events" if _learns_at_update(fit) else "fit AutoPF to times or baskets"
        raise SettingsError(
            "This model has no signals of what comes next.",
            f"Leave out {option('visit')} and give a history, or {remedy}.",
        )
    visitors = Visitors.of(fit, user, given, notes)
    if len(visitors.ids) != 1:
        raise SettingsError("An explanation is for one user and one item.")
    items, by_signal, terms = predictor.explanation(_questions(fit, predictor, visitors), item)
    if not by_signal and not any(terms.values()):
        notes.notices.append(
            "That item is never listed here: it is in the visit, or was rated low, or the user has had it "
            "and nobody takes items again."
        )
    values = np.concatenate([np.empty(0), *by_signal.values()])
    order = np.argsort(-values, kind="stable")[: np.count_nonzero(values)]
    sources = np.tile(items, len(by_signal))[order]
    labels = [f"({part})" for part in terms]
    columns = {
        "item": text_array([*fit.data.items.ids[sources].tolist(), *labels]),
        "contribution": np.append(values[order], list(terms.values())).astype(np.float32),
    }
    if fit.data.names is not None:
        columns["name"] = text_array([*fit.data.names[sources], *labels])
    columns["part"] = text_array([*np.repeat(list(by_signal), len(items))[order].tolist(), *terms])
    return Table(columns)


def _questions(fit: Fitted, predictor: NextPredictor, visitors: Visitors) -> Questions:
    histories = predictor.visits
    visit, rows = visitors.visit, visitors.rows
    events = visit.events
    if events is None:
        events = Events(
            visit.pairs.pair_users(), visit.pairs.indices, visit.pairs.values, np.zeros(visit.pairs.n_pairs)
        )
    has_order = histories.is_timed and (visit.has_times or histories.have_order)
    given = given_items(events.users, events.items, events.times * has_order, visit.pairs.shape)
    times = np.full(len(visit.users) + 1, np.nan)
    for each in filter(None, (events, visit.unknown)) if visit.has_times and histories.is_timed else ():
        np.fmax.at(times, each.users, each.times)
    n_unknown = np.bincount(visit.unknown.users if visit.unknown else np.empty(0, int), minlength=len(times))
    is_as_given = len(rows) == given.n_users and (rows == np.arange(len(rows))).all()
    given = given if is_as_given else given.take_or_empty(rows)
    is_known = visitors.indices >= 0
    places = np.where(is_known, np.cumsum(is_known) - 1, -1)
    disliked = [(visit.disliked, rows), (fit.disliked(visitors.indices[is_known]), places)]
    others = [pairs.take_or_empty(own) for pairs, own in disliked if pairs is not None]
    barred = union([given, *others]) if others else given
    nowhere = np.zeros(len(rows), np.int64)
    asked = Questions(histories, nowhere, nowhere, given, n_unknown[rows], times[rows], barred)
    return predictor.questions(visitors.indices, asked)


def _lists(predictor: NextPredictor, questions: Questions, n: int, rules: Rules) -> Lists:
    """The candidates fill most lists. Then the items that rules favour are scored too, and at last all."""
    n_items = questions.given.n_items
    cells, floors = predictor.probabilities(questions)
    lists = rules.best_of_pairs(cells, cells.values, n)
    unsure = np.flatnonzero(~_are_final(lists, floors, rules, has_favoured=False))
    if len(unsure) == 0:
        return lists
    is_allowed = np.ones(n_items, bool) if rules.passes is None else rules.passes
    is_favoured = np.zeros(n_items, bool) if rules.boosts is None else rules.boosts > 1
    if rules.quotas is not None:
        is_favoured |= rules.quotas.bits != 0
    for marks in (is_allowed & is_favoured, is_allowed) if is_favoured.any() else (is_allowed,):
        items = np.flatnonzero(marks)
        for span in spans(len(unsure), max(1, _BLOCK_CELLS // max(len(items), 1))):
            rows = unsure[slice(*span)]
            own_rules = rules.take(rows)
            own = own_rules.allowed_per_list
            wanted = own.pairs if own and own.is_named.all() else _for_all(items, len(rows), n_items)
            cells, _ = predictor.probabilities(questions.take(rows), wanted)
            lists.items[rows], lists.scores[rows] = own_rules.best_of_pairs(cells, cells.values, n)
        unsure = unsure[~_are_final(lists, floors, rules, has_favoured=True)[unsure]]
    return lists


def _are_final(lists: Lists, floors: np.ndarray, rules: Rules, has_favoured: bool) -> np.ndarray:
    """Mark the lists that no unscored item could enter, given that its probability is below their floor.

    With ``has_favoured``, every item that is boosted or that serves a quota has been scored.
    """
    keys = lists.scores if rules.boosts is None else lists.scores * rules.boosts[lists.items]
    largest_boost = 1.0 if has_favoured or rules.boosts is None else max(rules.boosts.max(), 1.0)
    is_safe = keys >= largest_boost * floors[:, None]
    if rules.quotas is not None:
        serves, totals = rules.quotas.tallies(lists.items)
        if has_favoured:  # a reserved place is safe from any item that serves no quota
            is_safe |= (serves & (totals <= rules.quotas.counts)).any(axis=2)
        else:
            is_safe &= (totals >= rules.quotas.counts).all(axis=2)
    return np.asarray(is_safe.all(axis=1))


def _for_all(items: np.ndarray, n_rows: int, n_items: int) -> Pairs:
    return pairs_at((np.arange(n_rows)[:, None] * n_items + items).ravel(), (n_rows, n_items))
