"""Each item's best users, from one pass over the users.

The results are `Lists` with the sides swapped: a row for each item, whose entries are users.
"""

from functools import partial

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.numerics import top
from tallyrec.numerics.threads import Threads, serial_blas, spans
from tallyrec.query.fitted import Fitted
from tallyrec.query.rules import Rules
from tallyrec.query.top import Lists

_BLOCK_SCORES = 2**21  # what one thread holds at a time
_MIN_BLOCK_USERS = 4
_MAX_BLOCK_USERS = 2**11
_ITEMS_PER_TASK = 2**10

_Block = tuple[np.ndarray, np.ndarray]
"""Some ascending users, and their scores as (items, users)."""


def best_users(
    state: Fitted, items: np.ndarray, n: int, rules: Rules, keep_seen: bool, only_seen: bool
) -> Lists:
    """Each item's best n users under rules without caps. A tie goes to the earlier user."""
    users = np.arange(state.data.n_users) if rules.passes is None else np.flatnonzero(rules.passes)
    if len(items) == 0 or len(users) == 0:
        return Lists.empty(len(items), n)
    distinct, firsts, places = np.unique(items, return_index=True, return_inverse=True)
    with Threads(state.n_threads) as threads, serial_blas():
        audiences = _Audiences(state, distinct, rules.take(firsts), threads)
        lists = audiences.among_seen(users, n) if only_seen else audiences.among_all(users, n, keep_seen)
    return Lists(lists.items[places], lists.scores[places])


class _Audiences:
    """Ranks users for some ascending, distinct items."""

    def __init__(self, state: Fitted, items: np.ndarray, rules: Rules, threads: Threads) -> None:
        self._state = state
        self._items = items
        self._rules = rules
        # By user, since the scores are made for a block of users at a time.
        self._allowed = rules.own_allowed and rules.own_allowed.pairs.transposed()
        self._denied = rules.own_denied and rules.own_denied.pairs.transposed()
        self._threads = threads
        self._row_of_item = np.full(state.data.n_items, -1, np.int32)  # -1 for an item not asked about
        self._row_of_item[items] = np.arange(len(items))

    def among_all(self, users: np.ndarray, n: int, keep_seen: bool) -> Lists:
        """In each round the threads score a block of users each, and then share out the items' lists."""
        lists = Lists.empty(len(self._items), n)
        boosts = self._rules.boosts
        if boosts is not None:
            lists = Lists(lists.items, lists.scores.astype(np.float64))
        block_size = int(np.clip(_BLOCK_SCORES // len(self._items), _MIN_BLOCK_USERS, _MAX_BLOCK_USERS))
        blocks = [users[first:stop] for first, stop in spans(len(users), block_size)]
        item_spans = spans(len(self._items), _ITEMS_PER_TASK)
        for first, stop in spans(len(blocks), self._threads.count):
            scored = self._threads.map(partial(self._scored, keep_seen=keep_seen), blocks[first:stop])
            self._threads.map(partial(_offer, lists, scored), item_spans)
        top.sort_lists(lists.scores, lists.items)
        return lists if boosts is None else Lists(lists.items, _unboosted(lists.scores, boosts[lists.items]))

    def among_seen(self, users: np.ndarray, n: int) -> Lists:
        """Only the items' own training pairs are scored."""
        pairs = self._state.data.pairs
        wanted = pairs.where((self._row_of_item >= 0)[pairs.indices])
        users = users[wanted.user_degrees()[users] > 0]
        if len(users) == 0:
            return Lists.empty(len(self._items), n)
        wanted = wanted.take(users)

        def scores_of(span: tuple[int, int]) -> np.ndarray:
            return self._state.scorer.scores(self._state.batch(users[slice(*span)]), wanted.block(*span))

        scores = np.concatenate(self._threads.map(scores_of, spans(len(users), _MAX_BLOCK_USERS)))
        by_item = np.argsort(wanted.indices, kind="stable")
        rows = self._row_of_item[wanted.indices[by_item]]
        indptr = np.searchsorted(rows, np.arange(len(self._items) + 1))
        owners = users[wanted.pair_users()[by_item]].astype(np.int32)
        by_items = Pairs(indptr, owners, scores[by_item], pairs.n_users)
        return self._rules.best_of_pairs(by_items, by_items.values, n)

    def _scored(self, users: np.ndarray, keep_seen: bool) -> _Block:
        batch = self._state.batch(users)
        scores = np.array(self._state.scorer.item_scores(batch, self._items).T, np.float32, order="C")
        if not keep_seen:
            rows = self._row_of_item[batch.histories.indices]
            asked = rows >= 0
            scores[rows[asked], batch.histories.pair_users()[asked]] = -np.inf  # which enters no list
        if self._allowed and self._rules.own_allowed:
            is_barred = np.repeat(self._rules.own_allowed.is_named[:, None], len(users), axis=1)
            own = self._allowed.take(users)
            is_barred[own.indices, own.pair_users()] = False
            scores[is_barred] = -np.inf
        if self._denied:
            own = self._denied.take(users)
            scores[own.indices, own.pair_users()] = -np.inf
        boosts = self._rules.boosts
        return users.astype(np.int32), scores if boosts is None else _boosted(scores, boosts[users])


def _boosted(scores: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """What users are ordered by, in float64, as in `top.greedy_lists`."""
    return np.where(
        scores > 0,
        scores * factors,
        np.where(scores == 0, top.ZERO_SCALE * np.log(factors), scores / factors),
    )


def _unboosted(keys: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Undo `_boosted`. That is exact, because float64 errs by far less than a float32 can show."""
    return np.where(keys > 0, keys / factors, keys * factors).astype(np.float32) + np.float32(0)


def _offer(lists: Lists, blocks: list[_Block], span: tuple[int, int]) -> None:
    """Offer the users of every block, in order, to the lists of one span of items."""
    rows = slice(*span)
    nobody = Pairs.empty(span[1] - span[0], 0)
    for users, scores in blocks:
        top.offer_scores(
            scores[rows], users, nobody.indptr, nobody.indices, lists.scores[rows], lists.items[rows]
        )
