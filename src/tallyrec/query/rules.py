"""The rules of a request in terms of indices, and the selection that follows them."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from tallyrec.data.dataset import Dataset, left_out, own_items
from tallyrec.data.pairs import Pairs
from tallyrec.numerics import top
from tallyrec.numerics.threads import Threads, spans
from tallyrec.query.top import Lists, top_of_pairs

_BLOCK_SCORES = 2**20  # what one thread holds at a time
_MAX_BLOCK_ROWS = 256
_MANY_LISTS = 16  # from here on, a copy of the allowed items' factors pays for itself
_FEW_ALLOWED = 1 / 16  # and so it does below this share of the items


class Seen(Enum):
    """What a list does with the items that its user already has."""

    EXCLUDE = auto()
    KEEP = auto()  # they compete with the others
    ONLY = auto()


class Caps(NamedTuple):
    """Groups of items, and how many of each group a list may hold."""

    starts: np.ndarray  # int64, (columns, items + 1): where each item's groups begin in `groups`
    groups: np.ndarray  # int32
    limits: np.ndarray  # int32, (groups,)

    @classmethod
    def joined(cls, parts: "list[Caps]") -> "Caps":
        """The caps of several columns, with their groups numbered through."""
        if len(parts) == 1:
            return parts[0]
        starts, groups = [], []
        n_entries = n_groups = 0
        for part in parts:
            starts.append(part.starts + n_entries)
            groups.append(part.groups + n_groups)
            n_entries += len(part.groups)
            n_groups += len(part.limits)
        limits = np.concatenate([part.limits for part in parts])
        return cls(np.concatenate(starts), np.concatenate(groups), limits)


_NO_CAPS = Caps(np.empty((0, 1), np.int64), np.empty(0, np.int32), np.empty(0, np.int32))


class Quotas(NamedTuple):
    """Groups of items, and how many places each page of a list reserves for each group."""

    bits: np.ndarray  # int64, (items,): one for each group that the item is in
    counts: np.ndarray  # int64, (groups,)
    page_length: int

    def tallies(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which groups each place of some lists serves, and how many places of its page serve them.

        Both are (lists, places, groups).
        """
        serves = (np.where(items >= 0, self.bits[items], 0)[:, :, None] >> np.arange(len(self.counts))) & 1
        places = np.arange(items.shape[1])
        totals = np.add.reduceat(serves, places[:: self.page_length], axis=1)
        return serves > 0, totals[:, places // self.page_length]


_NO_QUOTAS = Quotas(np.empty(0, np.int64), np.empty(0, np.int64), 2**62)


class PerList(NamedTuple):
    """A row of items for each list, and whether the rule that gave them names that list at all."""

    pairs: Pairs
    is_named: np.ndarray

    def take(self, rows: np.ndarray) -> "PerList":
        return PerList(self.pairs.take(rows), self.is_named[rows])


class Rules(NamedTuple):
    """What the lists of one request must obey. In an audience, the "items" are users."""

    passes: np.ndarray | None = None  # marks the items that any list may hold
    allowed_per_list: PerList | None = None
    denied_per_list: PerList | None = None
    caps: Caps | None = None
    boosts: np.ndarray | None = None  # float64: a factor for each item
    seen: Seen = Seen.EXCLUDE
    quotas: Quotas | None = None

    @classmethod
    def keeping_to(cls, allowed: np.ndarray | None, n_items: int) -> "Rules":
        """The rule that lists hold only these indices, if any are given."""
        if allowed is None:
            return cls()
        passes = np.zeros(n_items, bool)
        passes[allowed] = True
        return cls(passes)

    @property
    def allowed(self) -> np.ndarray | None:
        """The ascending indices of the items that any list may hold, or None for all."""
        return None if self.passes is None else np.flatnonzero(self.passes)

    @property
    def differ_by_list(self) -> bool:
        return self.allowed_per_list is not None or self.denied_per_list is not None

    @property
    def only_filter(self) -> bool:
        """Whether `allowed` and `seen` say it all."""
        return self.caps is None and self.boosts is None and self.quotas is None and not self.differ_by_list

    def suit_plain_search(self, n_lists: int) -> bool:
        """Whether a search among the `allowed` items gives the lists, and is quicker than whole rows."""
        if self.passes is None or not self.only_filter:
            return self.only_filter
        return n_lists >= _MANY_LISTS or bool(np.count_nonzero(self.passes) < _FEW_ALLOWED * len(self.passes))

    def take(self, rows: np.ndarray) -> "Rules":
        """The rules of some of the lists."""
        return self._replace(
            allowed_per_list=self.allowed_per_list and self.allowed_per_list.take(rows),
            denied_per_list=self.denied_per_list and self.denied_per_list.take(rows),
        )

    def among(self, marks: np.ndarray) -> "Rules":
        """The rules of the marked lists."""
        return self.take(np.flatnonzero(marks)) if self.differ_by_list else self

    def block(self, first: int, stop: int) -> "Rules":
        """The rules of a run of the lists."""
        return self.take(np.arange(first, stop)) if self.differ_by_list else self

    def within(self, marks: np.ndarray | None) -> "Rules":
        """The rules, with lists also kept to any marked items."""
        if marks is None:
            return self
        return self._replace(passes=marks if self.passes is None else self.passes & marks)

    def without_own_items(self, data: Dataset, users: np.ndarray) -> "Rules":
        """The rules, with the list of each of these users also denied the item that they are, if any."""
        if own_items(data, users) is None:
            return self
        denied = left_out(data, users, None if self.denied_per_list is None else self.denied_per_list.pairs)
        return self._replace(denied_per_list=PerList(denied, np.ones(len(users), bool)))

    def narrowed(self, pairs: Pairs) -> Pairs:
        """The pairs whose items any list may hold, so that no others need be scored."""
        return pairs if self.passes is None else pairs.where(self.passes[pairs.indices])

    def best_of_rows(
        self,
        scores_of: Callable[[slice], np.ndarray],
        n: int,
        excluded: Pairs,
        n_threads: int = 1,
        block_size: int = _MAX_BLOCK_ROWS,
    ) -> Lists:
        """A list for each row of ``excluded``, from whole rows of scores that are made a block at a time."""
        n_lists, n_items = excluded.shape
        lists = Lists.empty(n_lists, min(n, n_items))
        factors = self._factors(n_items)

        def fill(span: tuple[int, int]) -> None:
            block = slice(*span)
            scores = np.require(scores_of(block), np.float32, ["C", "W"])
            bounds = np.arange(0, scores.size + 1, scores.shape[1])
            part = Lists(lists.items[block], lists.scores[block])
            self.block(*span)._fill(part, scores.reshape(-1), bounds, None, factors, excluded.block(*span))

        block_size = min(block_size, max(top.TEAM, _BLOCK_SCORES // n_items))
        if 0 < n_lists <= block_size:
            fill((0, n_lists))
        elif n_lists:
            with Threads(n_threads) as threads:
                threads.map(fill, spans(n_lists, block_size))
        return lists

    def best_of_pairs(self, pairs: Pairs, scores: np.ndarray, n: int) -> Lists:
        """A list for each row of ``pairs``, from that row's items and their ``scores``."""
        if self.only_filter:
            kept = slice(None) if self.passes is None else self.passes[pairs.indices]
            return top_of_pairs(pairs.pair_users()[kept], pairs.indices[kept], scores[kept], pairs.n_users, n)
        lists = Lists.empty(pairs.n_users, n)
        scores = np.require(scores, np.float32, ["C", "W"])
        nothing = Pairs.empty(*pairs.shape)
        self._fill(lists, scores, pairs.indptr, pairs.indices, self._factors(pairs.n_items), nothing)
        return lists

    def _factors(self, n_items: int) -> np.ndarray:
        """Each item's boost, or 0 if no list may hold it."""
        if self.passes is None:
            return np.ones(n_items) if self.boosts is None else self.boosts
        return self.passes.astype(np.float64) if self.boosts is None else self.boosts * self.passes

    def _fill(
        self,
        lists: Lists,
        scores: np.ndarray,
        bounds: np.ndarray,
        labels: np.ndarray | None,
        factors: np.ndarray,
        excluded: Pairs,
    ) -> None:
        """Run the greedy pass. Without ``labels``, a score's place in its row is its item."""
        denied = excluded if self.denied_per_list is None else self.denied_per_list.pairs
        allowed, is_restricted = self.allowed_per_list or (excluded, np.zeros(excluded.n_users, bool))
        caps = self.caps or _NO_CAPS
        bits, counts, page_length = self.quotas or _NO_QUOTAS
        top.greedy_lists(
            (scores, bounds, _NO_CAPS.groups if labels is None else labels),
            factors,
            (
                (excluded.indptr, excluded.indices, denied.indptr, denied.indices),
                (is_restricted, allowed.indptr, allowed.indices),
                (caps.starts, caps.groups, caps.limits.copy()),
            ),
            (bits, counts, np.empty_like(counts), np.zeros(len(bits), bool)),
            page_length,
            (np.empty(len(factors)), np.empty(len(factors), np.int32)),
            lists.scores,
            lists.items,
        )


NO_RULES = Rules()
