"""Each item's best users, from one pass over the users.

The results are `Lists` with the list_ids swapped: a row for each item, whose entries are users.
"""

from functools import partial

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.numerics import top
from tallyrec.numerics.threads import Threads, serial_blas, spans
from tallyrec.query.declarations import Audience
from tallyrec.query.fitted import Fitted
from tallyrec.query.ids import in_context, known_or_all
from tallyrec.query.notes import Notes
from tallyrec.query.rankings import list_length, ranking
from tallyrec.query.request import Result
from tallyrec.query.rule_arguments import rules_of
from tallyrec.query.rules import Rules, Seen
from tallyrec.query.top import Lists

_BLOCK_SCORES = 2**21  # what one thread holds at a time
_MIN_BLOCK_USERS = 4
_MAX_BLOCK_USERS = 2**11
_ITEMS_PER_TASK = 2**10

_Block = tuple[np.ndarray, np.ndarray]
"""Some ascending users, and their scores as (items, users)."""


def audience(request: Audience, whole_fit: Fitted) -> Result:
    """Each item's best users."""
    fit = in_context(whole_fit, request.context)
    data = fit.data
    notes = Notes()
    items = known_or_all(data.items, request.items, "item")
    owners = data.items.ids[items]
    n = list_length(request.n, len(items), data.n_users)
    rules = rules_of(request, data, owners, items, notes)
    lists = best_users(fit, items, n, rules)
    table = ranking(
        data, "item", owners, lists, "user", are_probabilities=fit.scorer.scores_are_probabilities
    )
    return notes.result(table)


def best_users(fit: Fitted, items: np.ndarray, n: int, rules: Rules) -> Lists:
    """Each item's best n users under rules without caps. A tie goes to the earlier user."""
    users = np.arange(fit.data.n_users) if rules.passes is None else np.flatnonzero(rules.passes)
    if len(items) == 0 or len(users) == 0:
        return Lists.empty(len(items), n)
    distinct, firsts, places = np.unique(items, return_index=True, return_inverse=True)
    with Threads(fit.n_threads) as threads, serial_blas():
        audiences = _Audiences(fit, distinct, rules.take(firsts), threads)
        lists = audiences.among_seen(users, n) if rules.seen is Seen.ONLY else audiences.among_all(users, n)
    return Lists(lists.items[places], lists.scores[places])


class _Audiences:
    """Ranks users for some ascending, distinct items."""

    def __init__(self, fit: Fitted, items: np.ndarray, rules: Rules, threads: Threads) -> None:
        self._fit = fit
        self._items = items
        self._rules = rules
        self._threads = threads
        self._row_of_item = np.full(fit.data.n_items, -1, np.int32)  # -1 for an item not asked about
        self._row_of_item[items] = np.arange(len(items))

    def among_all(self, users: np.ndarray, n: int) -> Lists:
        """In each round the threads score a block of users each, and then share out the items' lists."""
        lists = Lists.empty(len(self._items), n)
        block_size = int(np.clip(_BLOCK_SCORES // len(self._items), _MIN_BLOCK_USERS, _MAX_BLOCK_USERS))
        blocks = [users[first:stop] for first, stop in spans(len(users), block_size)]
        item_spans = spans(len(self._items), _ITEMS_PER_TASK)
        is_plain = self._rules.only_filter
        # Under other rules each round sorts the lists anew, which is worth it only for n users or more.
        round_blocks = self._threads.count if is_plain else max(self._threads.count, n // block_size)
        for first, stop in spans(len(blocks), round_blocks):
            scored = self._threads.map(self._scored, blocks[first:stop])
            if is_plain:
                self._threads.map(partial(_offer, lists, scored), item_spans)
            else:
                n_filled = min(n, first * block_size)
                self._threads.map(partial(self._choose_again, lists, n_filled, scored), item_spans)
        if is_plain:
            top.sort_lists(lists.scores, lists.items)
        return lists

    def among_seen(self, users: np.ndarray, n: int) -> Lists:
        """Only the items' own training pairs are scored."""
        pairs = self._fit.liked.data.pairs
        wanted = pairs.where((self._row_of_item >= 0)[pairs.indices])
        users = users[wanted.user_degrees()[users] > 0]
        if len(users) == 0:
            return Lists.empty(len(self._items), n)
        wanted = wanted.take(users)

        def scores_of(span: tuple[int, int]) -> np.ndarray:
            return self._fit.scorer.scores(self._fit.batch(users[slice(*span)]), wanted.block(*span))

        scores = np.concatenate(self._threads.map(scores_of, spans(len(users), _MAX_BLOCK_USERS)))
        by_item = np.argsort(wanted.indices, kind="stable")
        rows = self._row_of_item[wanted.indices[by_item]]
        indptr = np.searchsorted(rows, np.arange(len(self._items) + 1))
        owners = users[wanted.pair_users()[by_item]].astype(np.int32)
        by_items = Pairs(indptr, owners, scores[by_item], pairs.n_users)
        return self._rules.best_of_pairs(by_items, by_items.values, n)

    def _scored(self, users: np.ndarray) -> _Block:
        batch = self._fit.batch(users)
        scores = np.array(self._fit.scorer.item_scores(batch, self._items).T, np.float32, order="C")
        seen = batch.histories if self._rules.seen is Seen.EXCLUDE else None
        for left_out in filter(None, [seen, self._fit.disliked(users)]):
            rows = self._row_of_item[left_out.indices]
            asked = rows >= 0
            scores[rows[asked], left_out.pair_users()[asked]] = -np.inf  # which enters no list
        return users.astype(np.int32), scores

    def _choose_again(self, lists: Lists, n_filled: int, blocks: list[_Block], span: tuple[int, int]) -> None:
        """Choose the lists of one span of items among their first ``n_filled`` users and the blocks'."""
        rows = slice(*span)
        n_rows = span[1] - span[0]
        scores = np.hstack([lists.scores[rows, :n_filled], *(scores[rows] for _, scores in blocks)])
        users = np.hstack([lists.items[rows, :n_filled], *(np.tile(ids, (n_rows, 1)) for ids, _ in blocks)])
        indptr = np.arange(n_rows + 1) * users.shape[1]
        offered = Pairs(indptr, users.ravel(), scores.ravel(), self._fit.data.n_users)
        best = self._rules.block(*span).best_of_pairs(offered, offered.values, lists.items.shape[1])
        lists.items[rows], lists.scores[rows] = best


def _offer(lists: Lists, blocks: list[_Block], span: tuple[int, int]) -> None:
    """Offer the users of every block, in order, to the lists of one span of items."""
    rows = slice(*span)
    nobody = Pairs.empty(span[1] - span[0], 0)
    for users, scores in blocks:
        top.offer_scores(
            scores[rows], users, nobody.indptr, nobody.indices, lists.scores[rows], lists.items[rows]
        )
