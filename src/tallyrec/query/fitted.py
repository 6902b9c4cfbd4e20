"""What a fit leaves behind, and the queries on it that need only indices."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from tallyrec.data.baskets import Baskets
from tallyrec.data.dataset import Dataset, latest_time, left_out
from tallyrec.data.event_rows import EVENT_TYPE
from tallyrec.data.events import Events
from tallyrec.data.goals import Goal, undoings
from tallyrec.data.liking import LikedLog, joined, liked_log
from tallyrec.data.pairs import Pairs
from tallyrec.data.table import Table
from tallyrec.data.visits import Visits, visits_of
from tallyrec.errors import NotFittedError, SettingsError, needing_extra
from tallyrec.numerics.threads import Threads, spans
from tallyrec.query.capabilities import HasColdStart, HasGoal, HasLinks, HasLoadings
from tallyrec.query.compression import DENSE_RANK, compress
from tallyrec.query.factor_scorer import FactorScorer
from tallyrec.query.newcomers import Segments
from tallyrec.query.rules import NO_RULES, Rules, Seen
from tallyrec.query.scorer import Explanation, Scorer, UserBatch
from tallyrec.query.shortlists import HasShortlists, best_of_shortlists
from tallyrec.query.similarity import Profiles, feature_vectors
from tallyrec.query.top import ItemIndex, Lists, top_of_pairs
from tallyrec.settings import MAX_FACTORS, Settings, thread_count, whole

if TYPE_CHECKING:
    from distributed import Client
    from scipy.sparse import csr_array

_BLOCK_USERS = 2**14
_SEEN_BLOCK_USERS = 2**11  # a thread's task when only histories are ranked
_MIN_TASKS = 128  # to share among a cluster's threads
_OVERLAP_USERS = 1000


class History(NamedTuple):
    """All that is known of some people, with a row for each."""

    pairs: Pairs  # the liked ones
    events: Events | None  # behind them, if the model keeps events
    disliked: Pairs | None
    undone: Events | None


@dataclass(frozen=True, eq=False)
class Fitted:
    """The result of a fit. It never changes, so threads may share it."""

    data: Dataset  # the training data, with events only if the family keeps them
    scorer: Scorer
    settings: Settings  # as they stood at the fit
    trace: Table  # a row for each step of the fit
    fit_time: float | None = None  # when the fit or the last update ended, in seconds since 1970
    drops_low_ratings: bool = False  # whether the family takes a low rating as seen but not liked
    given_had: Pairs | None = None  # in place of the fit's own `had`, where it is judged on a goal

    @cached_property
    def liked(self) -> LikedLog:
        """The training data as the scorer knows it."""
        return liked_log(self.data, self.drops_low_ratings, self.settings.half_life)

    @cached_property
    def visits(self) -> Visits | None:
        """Those of the liked events that the model has kept. None if they show no visits."""
        data, (_, liked, disliked) = self.data, self.liked
        if data.recent is None:
            return visits_of(liked)
        events = data.recent.events
        if disliked is not None:
            events = events.where(~np.isin(events.cells(data.n_items), disliked.cells(data.n_items)))
        return visits_of(replace(data, recent=replace(data.recent, events=events)))

    @cached_property
    def goal(self) -> Goal | None:
        """The event types that the scores are for. None for any event."""
        capability = HasGoal.of(self.scorer)
        return None if capability is None else capability.goal

    @cached_property
    def had(self) -> Pairs:
        """The liked pairs that count as seen. With a goal, a pair that was only viewed does not."""
        data = self.liked.data
        if self.given_had is not None:
            return self.given_had
        return self.goal.pairs_of(data.events, data.pairs.shape) if self.goal and data.events else data.pairs

    def had_by(self, batch: UserBatch) -> Pairs:
        """The same for the people of a batch."""
        if self.goal is None and self.given_had is None:
            return batch.histories
        if batch.users is not None:
            return self.had.take(batch.users)
        if self.goal is None or batch.events is None:
            return batch.histories
        return self.goal.pairs_of(batch.events, batch.histories.shape)

    @cached_property
    def undone(self) -> Events | None:
        """The rows that undo others, if the scores use them."""
        return None if self.goal is None else undoings(self.data)

    @property
    def n_threads(self) -> int:
        return thread_count(self.settings)

    @property
    def loadings(self) -> HasLoadings:
        """The scorer's latent factors, or an error for the user."""
        return HasLoadings.required(self.scorer)

    def batch(self, users: np.ndarray) -> UserBatch:
        """Training users, by index, with their liked histories."""
        return UserBatch(self.liked.data.pairs.take(users), users)

    def history(self, users: np.ndarray) -> History:
        """The stored histories of some users. User -1 has none."""
        data, disliked = self.liked.data, self.liked.disliked
        beyond = np.where(users < 0, data.n_users, users)
        events = data.events and self._typed_events.take(beyond)
        undone = self.undone and self.undone.take(beyond)
        return History(
            data.pairs.take_or_empty(users), events, disliked and disliked.take_or_empty(users), undone
        )

    @cached_property
    def _typed_events(self) -> Events:
        """The liked events without their baskets, whose ids would be slow to join with others."""
        assert self.liked.data.events is not None
        return self.liked.data.events.with_only([EVENT_TYPE])

    @property
    def weighted_at(self) -> float | None:
        """The time as of which a half-life has weighted the pairs."""
        return latest_time(self.liked.data)

    @property
    def listable_users(self) -> np.ndarray | None:
        """Marks the users who may get or be in a list. None for all."""
        return None

    def all_users(self) -> np.ndarray:
        """The indices of those users."""
        return (
            np.arange(self.data.n_users)
            if self.listable_users is None
            else np.flatnonzero(self.listable_users)
        )

    def most_items(self, users: np.ndarray) -> int:
        """A bound on the length of these users' histories."""
        indptr = self.data.pairs.indptr
        return int((indptr[users + 1] - indptr[users]).max(initial=1))

    @cached_property
    def baskets(self) -> Baskets | None:
        """The visits, to count what is together in them."""
        return None if self.visits is None else Baskets([self.visits], self.data.n_items)

    def disliked(self, users: np.ndarray) -> Pairs | None:
        """The pairs that these users rated low, which no list holds. None if nobody has any."""
        disliked = self.liked.disliked
        return None if disliked is None else disliked.take(users)

    def rank(self, users: np.ndarray, n: int, rules: Rules = NO_RULES) -> Lists:
        """Lists for training users that obey the rules."""
        rules = rules.without_own_items(self.data, users)

        def rank_block(span: tuple[int, int]) -> Lists:
            block = users[slice(*span)]
            return self.rank_batch(self.batch(block), n, rules.block(*span), self.disliked(block))

        if rules.seen is Seen.ONLY:
            with Threads(self.n_threads) as threads:
                blocks = spans(len(users), _SEEN_BLOCK_USERS) or [(0, 0)]
                return Lists.stacked(threads.map(rank_block, blocks))
        return Lists.stacked(list(map(rank_block, spans(len(users), _BLOCK_USERS) or [(0, 0)])))

    def rank_on(self, client: "Client", users: np.ndarray, n: int, rules: Rules) -> Lists:
        """The same as `rank`, from the workers of a Dask client."""
        with needing_extra("cluster", "A cluster"):
            from tallyrec.training.cluster.tasks import map_with_retries
        n_tasks = max(1, min(len(users), _MIN_TASKS), len(users) // _BLOCK_USERS)
        one_thread = copy(self.settings)
        one_thread.n_threads = 1
        job = replace(self, settings=one_thread), users, n, rules
        tasks = np.array_split(np.arange(len(users)), n_tasks)
        return Lists.stacked(map_with_retries(client, _rank_rows, job, tasks))

    def rank_batch(
        self, batch: UserBatch, n: int, rules: Rules = NO_RULES, disliked: Pairs | None = None
    ) -> Lists:
        """Lists for any people, also from outside the training data, without their ``disliked`` items."""
        if rules.seen is Seen.ONLY:
            return self._rank_seen(batch, n, rules)
        excluded = Pairs.empty(*batch.histories.shape) if rules.seen is Seen.KEEP else self.had_by(batch)
        with_seen = excluded is not batch.histories
        if disliked is not None:
            excluded = joined(excluded, disliked)
        capability = HasShortlists.of(self.scorer)
        if shortlister := capability and capability.shortlister(batch, with_seen):
            whole_rows = self.scorer.block_scorer(batch, with_seen)
            return best_of_shortlists(shortlister, whole_rows, rules, n, excluded, self.n_threads)
        if rules.suit_plain_search(excluded.n_users):
            return self.scorer.top(batch, n, excluded, rules.allowed, self.n_threads, with_seen)
        scores_of = self.scorer.block_scorer(batch, with_seen)
        return rules.best_of_rows(scores_of, n, excluded, self.n_threads, self.scorer.block_users)

    def rerank(self, ids: np.ndarray, users: np.ndarray, candidates: Pairs, n: int, rules: Rules) -> Lists:
        """The best of each user's own row of ``candidates``. User -1 gets the cold-start scores."""
        candidates = rules.narrowed(candidates)
        places = np.where(users < 0, -1, np.cumsum(users >= 0) - 1)  # among the known users
        if (disliked := self.disliked(users[users >= 0])) is not None:
            candidates = candidates.where(~candidates.are_in(disliked.take_or_empty(places)))
        if rules.seen is not Seen.KEEP:
            are_seen = candidates.are_in(self.had_by(self.batch(users[users >= 0])).take_or_empty(places))
            candidates = candidates.where(are_seen if rules.seen is Seen.ONLY else ~are_seen)
        rows = candidates.pair_users()
        items = candidates.indices
        known = users[rows] >= 0
        scores = self.cold_start_scores[items]
        segments = np.full(len(users), -1)
        segments[users < 0] = self._segments_of(ids[users < 0])
        for segment in np.unique(segments[segments >= 0]):
            is_own = segments[rows] == segment
            scores[is_own] = self._cold_rows(segment[None])[0, items[is_own]]
        scores[known] = self.scores(users[rows[known]], items[known])
        return rules.best_of_pairs(candidates, scores, n)

    def cold_start(self, rules: Rules, ids: np.ndarray, n: int) -> Lists:
        """The lists of people without events: one for all, unless their segments or their rules differ."""
        segments = self._segments_of(ids)
        places = np.arange(len(ids))
        if not rules.differ_by_list:
            segments, places = np.unique(segments, return_inverse=True)
        nothing = Pairs.empty(len(segments), self.data.n_items)
        lists = rules.best_of_rows(lambda block: self._cold_rows(segments[block]), n, nothing)
        return Lists(lists.items[places], lists.scores[places])

    @cached_property
    def segments(self) -> Segments | None:
        """Those of the user table that make newcomers' lists better, if any do."""
        if self.data.user_table.features is None:
            return None
        data = self.liked.data
        return Segments.validated(self.goal.alone_in(data) if self.goal else data, self.cold_start_scores)

    def _segments_of(self, ids: np.ndarray) -> np.ndarray:
        return np.full(len(ids), -1) if len(ids) == 0 or self.segments is None else self.segments.of(ids)

    def _cold_rows(self, segments: np.ndarray) -> np.ndarray:
        if segments.max() < 0 or self.segments is None:
            return self.cold_start_scores[None].repeat(len(segments), axis=0)
        return self.segments.scores(self.cold_start_scores, segments)

    def factor_lists(self, n: int, by_users: bool = False) -> Lists:
        """The distinct factors, largest first, each with its items by their share of it.

        ``by_users`` ranks a factor's items by their number of users in it, whatever the counts.
        """
        from scipy.sparse import csr_array

        factors = csr_array(self.loadings.item_loadings()[:, : self.loadings.n_distinct_factors].T)
        totals = factors.sum(axis=1, dtype=np.float64)
        order = np.argsort(-totals, kind="stable")
        if by_users:
            factors = csr_array(self.loadings.item_reach(self.liked.data.pairs)[:, : len(order)].T)
            totals = factors.sum(axis=1, dtype=np.float64)
        factors = factors[order]
        rows = np.repeat(np.arange(len(order)), np.diff(factors.indptr))
        return top_of_pairs(rows, factors.indices, factors.data / totals[order][rows], len(order), n)

    def scores(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The score of each (user, item) of two index arrays."""
        n_items = self.data.n_items
        cells, places = np.unique(users * n_items + items, return_inverse=True)
        rows, starts = np.unique(cells // n_items, return_index=True)
        indices = (cells % n_items).astype(np.int32)
        wanted = Pairs(np.append(starts, len(cells)), indices, np.ones(len(cells), np.float32), n_items)
        parts = [
            self.scorer.scores(self.batch(rows[first:stop]), wanted.block(first, stop))
            for first, stop in spans(len(rows), _BLOCK_USERS)
        ]
        scores = np.concatenate([np.empty(0, np.float32), *parts])
        if self.drops_low_ratings and (disliked := self.disliked(rows)) is not None:
            scores[wanted.are_in(disliked)] = 0
        return scores[places]

    def explanation(self, batch: UserBatch, item: int, disliked: Pairs | None) -> Explanation:
        """The parts of the score that the batch's one user gives an item, which is 0 for a disliked one."""
        if self.drops_low_ratings and disliked is not None and item in disliked.indices:
            return Explanation(np.zeros(batch.histories.n_pairs), 0.0)
        return self.scorer.explanation(batch, item)

    def factors(self, rank: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Dense user and item factors. Their inner products are the scores, or approximate them at a rank."""
        if not isinstance(self.scorer, FactorScorer):
            return self._default_factors if rank is None else self._compressed(rank)
        if rank is not None:
            raise SettingsError("This model exports its exact factors. Leave out the rank.")
        return self.scorer.user_factors, self.scorer.item_factors

    def overlap_with(self, user_factors: np.ndarray, item_factors: np.ndarray) -> float:
        """The share of the exact top 10 that these factors find, for users spread evenly over all."""
        if isinstance(self.scorer, FactorScorer):
            return 1.0
        users = np.arange(0, self.data.n_users, 1 + self.data.n_users // _OVERLAP_USERS)
        exact = self.rank(users, 10).items
        excluded = left_out(self.data, users, (self.had if self.goal else self.data.pairs).take(users))
        found = ItemIndex(item_factors).top(user_factors[users], 10, excluded, self.n_threads).items
        hits = (exact[:, :, None] == found[:, None, :]).any(axis=2)[exact >= 0]
        return float(hits.mean()) if len(hits) else 1.0

    @cached_property
    def cold_start_scores(self) -> np.ndarray:
        """The scorer's own, or else the share of users who like each item."""
        cold_start = HasColdStart.of(self.scorer)
        if cold_start is None:
            return self.liked.data.pairs.user_shares()
        return np.asarray(cold_start.cold_start_scores(), np.float32)

    @cached_property
    def item_profiles(self) -> Profiles:
        capability = HasLinks.of(self.scorer)
        links = capability.item_links() if capability else None
        return Profiles(*self.loadings.compared_items(self.liked.data.pairs.item_degrees(), links))

    @cached_property
    def item_vectors(self) -> "csr_array | None":
        return None if self.data.item_table.features is None else feature_vectors(self.data.item_table)

    @cached_property
    def user_profiles(self) -> Profiles:
        return Profiles(self.loadings.user_loadings(), self.liked.data.pairs.user_degrees())

    @cached_property
    def _default_factors(self) -> tuple[np.ndarray, np.ndarray]:
        return self._compressed(DENSE_RANK)

    def _compressed(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """Factors whose inner products approximate the training users' scores for new items."""
        items = np.arange(self.data.n_items)

        def rows(first: int, stop: int) -> np.ndarray:
            return self.scorer.item_scores(self.batch(np.arange(first, stop)), items, self.goal is not None)

        return compress(rows, self.data.pairs.shape, whole(1, MAX_FACTORS)("rank", rank), self.n_threads)

    def _rank_seen(self, batch: UserBatch, n: int, rules: Rules) -> Lists:
        """Each user's best items among their own history. The scorer is asked for no other."""
        wanted = rules.narrowed(self.had_by(batch))
        n = min(n, wanted.n_items)
        if wanted.n_pairs == 0:
            return Lists.empty(wanted.n_users, n)
        return rules.best_of_pairs(wanted, self.scorer.scores(batch, wanted), n)


def _rank_rows(job: tuple[Fitted, np.ndarray, int, Rules], rows: np.ndarray) -> Lists:
    """A worker's task: the lists of the job's users at these places."""
    fit, users, n, rules = job
    return fit.rank(users[rows], n, rules.take(rows))


class _MaybeFitted(Protocol):
    _fitted: Fitted | None


def fitted(model: _MaybeFitted) -> Fitted:
    """The result of a model's fit, for the rest of the package."""
    if model._fitted is None:
        raise NotFittedError(f"This {type(model).__name__} is not fitted yet: call fit first.")
    return model._fitted
