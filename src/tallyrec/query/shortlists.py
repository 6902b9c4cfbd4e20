"""Lists from a large catalogue, without a score for every item."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.numerics.threads import Threads, spans
from tallyrec.query.capabilities import Capability
from tallyrec.query.rules import Rules
from tallyrec.query.scorer import UserBatch
from tallyrec.query.top import Lists

BLOCK_USERS = 64
_MAX_ALLOWED = 8192  # items that a request keeps to, up to which they are all scored


class Shortlist(NamedTuple):
    """Some people's best items and any that were asked for, with their scores as values."""

    pairs: Pairs
    floors: np.ndarray  # (people,): the score above which a row is taken to hold every item


Shortlister = Callable[[slice, Pairs | None], Shortlist]
"""Takes a block of a batch's people, and any pairs of theirs that must be in the result."""


class HasShortlists(Capability):
    """A scorer that can find a person's best items, and score a few others, far quicker than all items."""

    @abstractmethod
    def shortlister(self, batch: UserBatch, with_seen: bool = True) -> Shortlister | None:
        """Its scores are those of `Scorer.block_scorer`. None where whole rows are as quick."""


def best_of_shortlists(
    shortlist_of: Shortlister,
    whole_rows: Callable[[slice], np.ndarray],
    rules: Rules,
    n: int,
    excluded: Pairs,
    n_threads: int,
) -> Lists:
    """The lists of `Rules.best_of_rows`. One that the rules push below its floor comes from a whole row."""
    n = min(n, excluded.n_items)
    has_few = rules.passes is not None and int(np.count_nonzero(rules.passes)) <= _MAX_ALLOWED
    most_boost = 1.0 if rules.boosts is None else float(rules.boosts.max())

    def of_whole_row(row: int) -> tuple[np.ndarray, np.ndarray]:
        items, scores = rules.block(row, row + 1).best_of_rows(
            lambda _: whole_rows(slice(row, row + 1)), n, excluded.block(row, row + 1)
        )
        return items[0], scores[0]

    def of_block(span: tuple[int, int]) -> Lists:
        own_rules, left_out = rules.block(*span), excluded.block(*span)
        wanted, is_complete = _wanted(own_rules, left_out, has_few)
        pairs, floors = shortlist_of(slice(*span), wanted)
        pairs = pairs.where(~pairs.are_in(left_out))
        lists = own_rules.best_of_pairs(pairs, pairs.values, n)
        boosts = 1.0 if rules.boosts is None else rules.boosts[lists.items]
        is_sure = (lists.items >= 0) & (lists.scores * boosts >= most_boost * floors[:, None])
        for row in np.flatnonzero(
            ~is_complete & ~(is_sure.all(axis=1) & _have_quotas(rules, lists))
        ).tolist():
            lists.items[row], lists.scores[row] = of_whole_row(span[0] + row)
        return lists

    blocks = spans(excluded.n_users, BLOCK_USERS)
    if len(blocks) <= 1 or n == 0:
        return of_block(blocks[0]) if blocks and n else Lists.empty(excluded.n_users, n)
    with Threads(n_threads) as threads:
        return Lists.stacked(threads.map(of_block, blocks))


def _wanted(rules: Rules, excluded: Pairs, has_few: bool) -> tuple[Pairs | None, np.ndarray]:
    """The pairs to score beside the shortlists, and marks on the lists that can hold no others."""
    n_lists, n_items = excluded.shape
    if has_few:
        return Pairs.repeated(np.asarray(rules.allowed), n_lists, n_items), np.ones(n_lists, bool)
    if rules.allowed_per_list is not None:
        return rules.allowed_per_list
    return None, np.zeros(n_lists, bool)


def _have_quotas(rules: Rules, lists: Lists) -> np.ndarray:
    """Mark the lists in which no reserved place went to another item."""
    if rules.quotas is None:
        return np.ones(len(lists.items), bool)
    return np.asarray((rules.quotas.tallies(lists.items)[1] >= rules.quotas.counts).all(axis=(1, 2)))
