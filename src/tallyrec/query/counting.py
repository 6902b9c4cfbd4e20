"""The answers that count the log's own visits: what is taken together, and what is trending."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from tallyrec.data.baskets import Baskets
from tallyrec.data.event_rows import run_starts
from tallyrec.data.pairs import Pairs, pairs_at
from tallyrec.data.recent import LONG_AGO
from tallyrec.data.splits import time_text
from tallyrec.data.table import Table
from tallyrec.data.traffic import DAY, HOUR
from tallyrec.data.vocabulary import Ids, Vocabulary, text_array
from tallyrec.errors import DataError, SettingsError
from tallyrec.io.roles import NEWCOMER
from tallyrec.messages import option
from tallyrec.numerics.threads import spans
from tallyrec.query.declarations import Together, Trending
from tallyrec.query.fitted import Fitted
from tallyrec.query.histories import history_indices
from tallyrec.query.ids import id_list, known_or_all
from tallyrec.query.notes import Notes
from tallyrec.query.rankings import list_length, ranking
from tallyrec.query.request import Result
from tallyrec.query.rule_arguments import rules_of
from tallyrec.query.top import Lists
from tallyrec.settings import between, flag

_BLOCK_ITEMS = 64
_SHRINKAGE = 20  # baskets that every item is taken to have besides its own
_DOUBT = 2  # the number of people whose evidence counts for half
_CHANCE = 0.01  # of its score, for a pair that is seen once or no more often than expected
_ONCE = 1.2  # baskets, which leaves room for a few large ones
_LEAST_SCORE = 1e-30
_USUAL_DAYS = 7
_N_EARLIER_WINDOWS = 4


def together(request: Together, fit: Fitted) -> Result:
    """The items that share baskets with a cart, or with each of some items."""
    data, visits, notes = fit.data, fit.baskets, Notes()
    if visits is None:
        raise DataError(
            "The model has no baskets, since its log had neither orders nor times.",
            f"Fit it with {option('basket')} or {option('time')}, or ask for similar items.",
        )
    if data.recent is not None and data.recent.since > LONG_AGO:
        notes.notices.append(f"The model keeps only the baskets after {time_text(data.recent.since)} UTC.")
    if visits.n_lines == visits.n_visits:
        notes.notices.append(
            f"No visit holds two items. If that is wrong, fit with another {option('basket')}."
        )
    given = list(request.items) if isinstance(request.items, Iterator) else request.items
    is_cart = given is not None and not flag("each", request.each) and len(id_list(given)) > 1
    items = _cart(data.items, given, notes) if is_cart else known_or_all(data.items, given, "item")
    rules = rules_of(request, data, data.items.ids[items], items, notes)
    if is_cart and rules.differ_by_list:
        raise SettingsError(
            f"A cart has one list, so give {option('allow')} and {option('deny')} plain lists of items.",
            f"For a list for each item, ask with {option('each', True)}.",
        )
    owners = items[:1] if is_cart else items
    n = list_length(request, len(owners), data.n_items)

    lists = Lists.empty(len(owners), n)
    queries, shared = np.zeros((2, len(owners), n), np.int64)
    for first, stop in spans(len(owners), _BLOCK_ITEMS):
        scores, sources, counts = (_of_cart if is_cart else _of_items)(
            visits, items if is_cart else items[first:stop]
        )
        block = rules.block(first, stop).best_of_pairs(scores, scores.values, n)
        lists.items[first:stop], lists.scores[first:stop] = block
        rows, ranks = (block.items >= 0).nonzero()
        places = np.searchsorted(scores.cells(data.n_items), rows * data.n_items + block.items[rows, ranks])
        queries[first + rows, ranks], shared[first + rows, ranks] = sources[places], counts[places]

    is_listed = lists.filled(request.offset)
    queries, shared = queries[is_listed], shared[is_listed]
    confidence = shared / visits.counts[queries]
    table = ranking(data, "query", owners, lists, offset=request.offset)
    columns = {name: table[name] for name in table.columns} | {"query": data.items.ids[queries]}
    lift = confidence * visits.n_visits / visits.counts[lists.items[is_listed]]
    return notes.result(Table(columns | {"baskets": shared, "confidence": confidence, "lift": lift}))


def _cart(known: Vocabulary, given: Ids | None, notes: Notes) -> np.ndarray:
    """The distinct items of a cart. Unknown ones are left out, unless they are all."""
    items = history_indices(known, id_list(cast(Ids, given)), notes)
    return np.unique(items[items >= 0]) if items.max() >= 0 else known_or_all(known, given, "item")


def _of_items(visits: Baskets, items: np.ndarray) -> tuple[Pairs, np.ndarray, np.ndarray]:
    """A row of scores for each of the ``items``, with each entry's source and its number of shared baskets.

    With c shared baskets of p people, where e would be chance, the score is (c - e) sqrt(p / c) p / (p + 2)
    over the geometric mean of the two items' baskets. Chance allows for the size of the source's baskets.
    """
    shared, counts, people = visits.shared(items)
    rows = shared.pair_users()
    own, others = visits.weighted_counts[items[rows]], visits.weighted_counts[shared.indices]
    chance = np.bincount(rows, counts)[rows] * others / np.maximum(visits.weighted_counts.sum() - own, 1)
    excess = np.maximum((counts - chance) * (counts > _ONCE), _CHANCE * counts * own / (own + chance))
    breadth = np.sqrt(people / counts) * people / (people + _DOUBT)
    scores = excess * breadth / np.sqrt(own * (others + _SHRINKAGE))
    return shared.with_values(np.maximum(scores, _LEAST_SCORE)), items[rows], shared.values.round()


def _of_cart(visits: Baskets, cart: np.ndarray) -> tuple[Pairs, np.ndarray, np.ndarray]:
    """The same in one row, with the mean of the cart's scores. An entry's source is that of its largest."""
    totals, best, sources, counts = np.zeros((4, visits.n_items))
    for span in spans(len(cart), _BLOCK_ITEMS):
        scores, own_sources, own_counts = _of_items(visits, cart[slice(*span)])
        np.add.at(totals, scores.indices, scores.values)
        order = np.lexsort((-scores.values, scores.indices))
        order = order[run_starts(scores.indices[order])]
        order = order[scores.values[order] > best[scores.indices[order]]]
        raised = scores.indices[order]
        best[raised], sources[raised], counts[raised] = (
            scores.values[order],
            own_sources[order],
            own_counts[order],
        )
    totals[cart] = 0
    items = np.flatnonzero(totals)
    return pairs_at(items, (1, visits.n_items), totals[items] / len(cart)), sources[items], counts[items]


def trending(request: Trending, fit: Fitted) -> Result:
    """The items that most people took lately, or whose number of people has risen most."""
    data, visits, notes = fit.data, fit.baskets, Notes()
    if request.days is not None and request.hours is not None:
        raise SettingsError(f"Give either {option('days')} or {option('hours')}, not both.")
    if request.hours is None:
        length = DAY * between(1e-5, 1e5)("days", _USUAL_DAYS if request.days is None else request.days)
    else:
        length = HOUR * between(1e-4, 1e6)("hours", request.hours)
    if visits is None or not any(part.is_timed for part in visits.parts):
        raise DataError(
            "The model has kept no events with times, so it cannot tell what is trending.",
            f"Fit it again, to a log with times. {option('time')} names their column.",
        )
    if length < DAY and all(part.have_only_dates for part in visits.parts):
        raise DataError("The log has dates without times of day, so ask for a window of a day or more.")
    is_rising = flag("rising", request.rising)
    since = LONG_AGO if data.recent is None else data.recent.since
    if visits.now - length * (2 if is_rising else 1) < since:
        raise DataError(
            f"The model keeps only the events after {time_text(since)} UTC.",
            "Ask for a shorter window, or fit AutoPF.",
        )
    scores = visits.people(visits.now - length, visits.now)
    if is_rising:
        ends = [visits.now - length * number for number in range(1, _N_EARLIER_WINDOWS + 1)]
        earlier = sum(visits.people(end - length, end) for end in ends if end - length >= since)
        if not np.any(earlier):
            raise DataError(
                f"The {_N_EARLIER_WINDOWS} windows before that one hold no events, so nothing can rise. "
                "Ask for a window of another length."
            )
        expected = earlier * scores.sum() / np.sum(earlier)
        scores = (scores - expected) / np.sqrt(expected + _DOUBT)

    owners = text_array([NEWCOMER])
    rules = rules_of(request, data, owners, np.array([-1]), notes)
    items = np.flatnonzero(scores > 0)
    wanted = pairs_at(items, (1, data.n_items), scores[items])
    lists = rules.best_of_pairs(wanted, wanted.values, list_length(request, 1, data.n_items))
    table = ranking(data, "user", owners, lists, offset=request.offset)
    return notes.result(Table({name: table[name] for name in table.columns[1:]}))
