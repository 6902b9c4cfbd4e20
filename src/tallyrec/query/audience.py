"""Each item's best users, from one pass over the users.

The results are `Lists` with the list_ids swapped: a row for each item, whose entries are users.
"""

from collections.abc import Mapping
from functools import partial
from typing import cast

import numpy as np

from tallyrec.data.dataset import Dataset
from tallyrec.data.events import occurring
from tallyrec.data.pairs import Pairs, pairs_at
from tallyrec.data.table import Table
from tallyrec.data.vocabulary import Ids, text_array
from tallyrec.errors import SettingsError
from tallyrec.messages import option
from tallyrec.numerics import top
from tallyrec.numerics.threads import Threads, serial_blas, spans
from tallyrec.query.arguments import Where
from tallyrec.query.column_rules import ColumnRules
from tallyrec.query.declarations import Audience, GroupAudience
from tallyrec.query.fitted import Fitted
from tallyrec.query.ids import in_context, known_indices, known_or_all
from tallyrec.query.list_requests import AudienceRequest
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
    if isinstance(request.items, Mapping):
        others = {name: value for name, value in vars(request).items() if name != "items"}
        return group_audience(GroupAudience(request.items, **others), whole_fit)
    fit = in_context(whole_fit, request.context)
    data = fit.data
    notes = Notes()
    items = known_or_all(data.items, request.items, "item")
    owners = data.items.ids[items]
    n = list_length(request, len(items), data.n_users)
    rules = rules_of(request, data, owners, items, notes).within(fit.listable_users)
    return notes.result(_table(request, fit, owners, best_users(fit, items, n, rules)))


def group_audience(request: GroupAudience, whole_fit: Fitted) -> Result:
    """The best users for any item of a group. The column ``item`` describes the group."""
    fit = in_context(whole_fit, request.context)
    data = fit.data
    notes = Notes()
    is_member = _members(request.group, data, notes)
    owners = text_array([" and ".join(f"{name}={_in_words(value)}" for name, value in request.group.items())])
    rules = rules_of(request, data, owners, np.array([-1]), notes).within(fit.listable_users)
    if rules.differ_by_list:
        raise SettingsError(
            f"A group has one list, so give {option('allow')} and {option('deny')} plain lists of users."
        )
    is_listable = np.ones(data.n_users, bool) if rules.passes is None else rules.passes.copy()
    if rules.seen is not Seen.KEEP:
        has_one = fit.had.where(is_member[fit.had.indices]).user_degrees() > 0
        is_listable &= has_one if rules.seen is Seen.ONLY else ~has_one
    users, items = np.flatnonzero(is_listable), np.flatnonzero(is_member)

    def scores_of(span: tuple[int, int]) -> np.ndarray:
        block = users[slice(*span)]
        batch = fit.batch(block)
        scores = fit.scorer.item_scores(batch, items)
        if (disliked := fit.disliked(block)) is not None:
            disliked = disliked.where(is_member[disliked.indices])
            scores[disliked.pair_users(), np.searchsorted(items, disliked.indices)] = 0
        return fit.scorer.score_of_any(batch, scores)

    with Threads(fit.n_threads) as threads, serial_blas():
        blocks = threads.map(scores_of, spans(len(users), _block_users(len(items))))
    scored = pairs_at(users, (1, data.n_users), np.concatenate([np.empty(0), *blocks]))
    lists = rules.best_of_pairs(scored, scored.values, list_length(request, 1, data.n_users))
    table = _table(request, fit, owners, lists)
    return notes.result(table[[name for name in table.columns if name != "name"]])


def _in_words(condition: object) -> str:
    """A condition on a column, such as "tea or coffee" or "5..20"."""
    if isinstance(condition, Mapping):
        if condition.keys() <= {"min", "max"}:
            return "..".join(
                "" if condition.get(end) is None else str(condition[end]) for end in ("min", "max")
            )
        return ", ".join(f"{key} {_in_words(value)}".removeprefix("any ") for key, value in condition.items())
    is_several = isinstance(condition, list | tuple | set | np.ndarray)
    return " or ".join(map(_in_words, cast(list[object], condition))) if is_several else str(condition)


def _members(group: Where, data: Dataset, notes: Notes) -> np.ndarray:
    """Mark a group's items. The key "item" lists ids, unless the table has a column of that name."""
    features = data.item_table.features
    has_ids = isinstance(group, Mapping) and "item" in group and not (features and "item" in features.columns)
    conditions = {name: value for name, value in group.items() if name != "item"} if has_ids else group
    is_member = ColumnRules(data, "item", notes).matching(conditions, "group")
    if has_ids:
        is_member &= occurring(known_indices(data.items, cast(Ids, group["item"]), "item"), data.n_items)
    if not is_member.any():
        raise SettingsError(" ".join(["No item of the model is in that group.", *notes.notices]))
    return is_member


def _table(request: AudienceRequest, fit: Fitted, owners: np.ndarray, lists: Lists) -> Table:
    are_probabilities = fit.scorer.scores_are_probabilities
    return ranking(
        fit.data, "item", owners, lists, "user", are_probabilities=are_probabilities, offset=request.offset
    )


def _block_users(n_items: int) -> int:
    return int(np.clip(_BLOCK_SCORES // n_items, _MIN_BLOCK_USERS, _MAX_BLOCK_USERS))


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
        block_size = _block_users(len(self._items))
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
        pairs = self._fit.had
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
        seen = self._fit.had_by(batch) if self._rules.seen is Seen.EXCLUDE else None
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
