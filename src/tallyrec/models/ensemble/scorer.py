"""A fitted ensemble. It keeps only the items' side, and folds every user in when asked."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack, vstack

from tallyrec.data.dataset import Dataset, pairs_with_own_items
from tallyrec.data.pairs import Pairs
from tallyrec.models.ensemble.blend import Blend
from tallyrec.models.ensemble.content import ContentMember
from tallyrec.models.ensemble.kernels.chains import finish_scores
from tallyrec.models.ensemble.lazy import LazyChains
from tallyrec.models.ensemble.members import ChainMember, LinkMember, damped, fit_links, for_neighbours
from tallyrec.models.ensemble.plan import N_SIZES, Plan
from tallyrec.models.ensemble.shares import ChainShares, checked_shares, shares_arrays
from tallyrec.models.ensemble.stack import ChainStack
from tallyrec.models.ensemble.user_knn import UserKnnMember
from tallyrec.models.links import ItemLinks, link_profiles
from tallyrec.numerics.thread_limit import allowed_threads
from tallyrec.numerics.threads import Threads, serial_blas, spans, stop_if_abandoned
from tallyrec.query.capabilities import HasLoadings, HasPairRates, ListsNewItems
from tallyrec.query.scorer import Explanation, Scorer, UserBatch
from tallyrec.query.taste import Guesser, HasContent, HasLazyRows, LazyRows, LazyScorer
from tallyrec.storage.arrays import State

_ALL_SIZES = N_SIZES
_MAX_LOADING_ENTRIES = 5 * 10**7  # the loadings come from as many chains as fit in this
_MIN_LOADING_CHAINS = 3
_MAX_USER_LOADING_CHAINS = 6
_MIN_USER_SHARE = 0.01  # a factor with less of a user's pairs is left out of their loadings
_LINKS_MASS = 3  # over that of the factors, when items are compared
_BLOCK_SCORES = 2**18  # a block's rows stay in cache while the chains stream past
_MAX_QUICK_ENTRIES = 2 * 10**6
_MAX_QUICK_ITEMS = 50_000


class EnsembleScorer(Scorer, HasLoadings, HasPairRates, ListsNewItems, HasContent, HasLazyRows):
    """Scores histories by a blend of the chains, the links between items, and user kNN.

    Items that have features and few pairs also get scores from the other items', through ``content``.
    """

    def __init__(
        self,
        plan: Plan,
        shares: list[ChainShares],
        blend: Blend,
        links: ItemLinks,
        histories: Pairs,
        pairs: Pairs,
        degrees: np.ndarray | None = None,
    ) -> None:
        """The members were fitted to ``pairs``: the training users' ``histories``, with any own items.

        So a graph's nodes are linked to themselves. Without that link, two nodes would look alike only
        through a shared neighbour, and never through an edge.

        Given the items' ``degrees``, nothing large is read or made before the first score.
        """
        self.plan = plan
        self.shares = shares
        self.blend = blend
        self.pairs = histories
        self._fitted_pairs = pairs
        self._degrees = degrees = pairs.item_degrees() if degrees is None else degrees
        self.links = links
        self.content: ContentMember | None = None
        self._link_members = [
            LinkMember(links, degrees, blend.penalty, is_euclidean) for is_euclidean in (False, True)
        ]
        self.block_users = int(np.clip(_BLOCK_SCORES // pairs.n_items, 4, 64))
        self._discounts = ((degrees + 1.0) ** -blend.penalty).astype(np.float32)
        sizes = [chain.size for chain in shares]
        # It has a row for each size of chain, and then one for all together.
        self._chain_weights = np.zeros((N_SIZES + 1, len(sizes)), np.float32)
        for number, size in enumerate(sizes):
            self._chain_weights[[size, _ALL_SIZES], number] = blend.weights[size] / sizes.count(size)

    @cached_property
    def chains(self) -> list[ChainMember]:
        return [ChainMember(self.plan, chain, self._degrees) for chain in self.shares]

    @cached_property
    def user_knn(self) -> UserKnnMember | None:
        is_used = self.blend.user_knn_weight > 0
        return UserKnnMember(self._fitted_pairs, self.blend.penalty) if is_used else None

    @cached_property
    def _stack(self) -> ChainStack:
        return ChainStack(self.chains)

    @cached_property
    def _prior_scores(self) -> np.ndarray:
        """With the rows of the chains' weights."""
        scores = np.zeros((N_SIZES + 1, self.pairs.n_items), np.float32)
        sizes = [chain.size for chain in self.shares]
        for chain, size in zip(self.chains, sizes, strict=True):
            weight = self.blend.weights[size] / sizes.count(size)
            scores[[size, _ALL_SIZES]] += weight * self.plan.user_prior * chain.prior_scores()
        return scores

    @classmethod
    def restore(cls, state: State, data: Dataset) -> Self:
        """Undo `state`, checking everything. Links that a migration has left to be fitted are fitted here."""
        pairs = pairs_with_own_items(data)
        plan = state.record("plan", Plan)
        if not (0 < plan.user_prior < 1e9 and 0 < plan.item_prior < 1e9):
            raise ValueError("the priors are not positive numbers")
        shares = checked_shares(state.arrays, plan, pairs.n_items)
        if not shares:
            raise ValueError("there is no chain")
        blend = Blend.restore(state.arrays)
        if state.header.get("links_to_fit"):
            with Threads(allowed_threads()) as threads, serial_blas():
                links = fit_links(plan, pairs, threads)
        else:
            links = ItemLinks.restore(state.arrays, pairs.n_items)
        scorer = cls(plan, shares, blend, links, data.pairs, pairs)
        scorer.content = ContentMember.restore(state.arrays, data.pairs.item_degrees())
        return scorer

    def state(self) -> State:
        arrays = shares_arrays(self.shares) | self.links.arrays() | self.blend.arrays()
        arrays |= self.content.arrays() if self.content else {}
        return State({"plan": asdict(self.plan)}, arrays)

    @property
    def ranks_quickly(self) -> bool:
        """Judged by the chains' entries that a list may read."""
        n_entries = sum(len(chain.factors) for chain in self.shares)
        return n_entries <= _MAX_QUICK_ENTRIES and self.pairs.n_items <= _MAX_QUICK_ITEMS

    def with_items(self, data: Dataset, item_rows: np.ndarray) -> Self:
        shares = [chain.with_items(item_rows) for chain in self.shares]
        links = self.links.with_items(item_rows)
        scorer = type(self)(self.plan, shares, self.blend, links, data.pairs, pairs_with_own_items(data))
        with Threads(allowed_threads()) as threads:
            scorer.content = ContentMember.fit(data, scorer.warm_scores, threads)
        return scorer

    def of_items_alone(self) -> Self:
        """User kNN goes with the users."""
        no_pairs, blend = Pairs.empty(0, self.pairs.n_items), replace(self.blend, user_knn_weight=0.0)
        return type(self)(self.plan, self.shares, blend, self.links, no_pairs, no_pairs, self._degrees)

    def scores_by_events(self, histories: Pairs) -> np.ndarray:
        return self.warm_scores(histories if self.content is None else self.content.warm_histories(histories))

    def guesser(self, items: np.ndarray) -> Guesser:
        content = self.content
        if content is None:
            return lambda histories, scores: np.zeros((len(scores), len(items)), np.float32)
        wanted = content.only_of(items)
        columns = np.searchsorted(items, wanted.items)

        def guesses(histories: Pairs, scores: np.ndarray) -> np.ndarray:
            rows = np.zeros((len(scores), len(items)), np.float32)
            rows[:, columns] = wanted.guesses(content.warm_histories(histories), scores)
            return rows

        return guesses

    def lazy_scorer(self, weights: np.ndarray, guessed_items: np.ndarray) -> LazyScorer[Pairs] | None:
        if self.blend.neighbour_weight > 0 or self.user_knn:
            return None
        chains = LazyChains(self._stack.side_by_side(), self._prior_scores[_ALL_SIZES], self._discounts)
        rows_of, content = chains.scorer(weights), self.content
        guess = content.lazy_guesser(guessed_items) if content and len(guessed_items) else None
        plain_rows_of = guess and chains.scorer(np.ones_like(weights))

        def lazy_rows(histories: Pairs) -> LazyRows:
            histories = content.warm_histories(histories) if content else histories
            worths = self._stack.worths(
                damped(histories), self._chain_weights[_ALL_SIZES], self.blend.saturation
            )
            scales = (1 / (self.plan.user_prior + histories.user_degrees())).astype(np.float32)
            rows = rows_of(worths, scales)
            if guess and plain_rows_of:
                return rows._replace(guesses=guess(histories, plain_rows_of(worths, scales)))
            return rows

        return lazy_rows

    def all_scores(self, histories: Pairs) -> np.ndarray:
        """(histories, items)."""
        if self.content is None:
            return self.warm_scores(histories)
        histories = self.content.warm_histories(histories)
        scores = self.warm_scores(histories)
        self.content.add_scores(histories, scores)
        return scores

    def warm_scores(self, histories: Pairs) -> np.ndarray:
        """(histories, items), from events alone."""
        histories = damped(histories)
        scores = self._chain_and_link_scores(histories)
        if self.user_knn:
            histories = for_neighbours(self.plan, histories)
            scores += self.user_knn.scores(histories, scores, self.blend.user_knn_weight)
        return scores

    def term_scores(self, histories: Pairs) -> np.ndarray:
        """(N_TERMS, histories, items), which add up to `warm_scores` without user kNN."""
        histories = damped(histories)
        by_size = [self._chain_scores(histories, size) for size in range(N_SIZES)]
        return np.array([*by_size, *self._link_scores(histories, np.sum(by_size, axis=0))])

    def block_scorer(self, batch: UserBatch, with_seen: bool = True) -> Callable[[slice], np.ndarray]:
        return lambda block: self.all_scores(batch.histories.block(block.start, block.stop))

    def explanation(self, batch: UserBatch, item: int) -> Explanation:
        history = batch.histories
        if self.content is None:
            return Explanation(*self._warm_contributions(history, item))
        return Explanation(
            *self.content.contributions(history, item, self.warm_scores, self._warm_contributions)
        )

    def _warm_contributions(self, history: Pairs, item: int) -> tuple[np.ndarray, float]:
        history = damped(history)
        linked = for_neighbours(self.plan, history)
        terms = zip(self._link_members, self._link_scores(history, self._chain_scores(history)), strict=True)
        parts = np.sum([scores[0, item] * member.shares(linked, item) for member, scores in terms], axis=0)
        if self.user_knn:
            others = self._chain_and_link_scores(history)
            score = self.user_knn.scores(linked, others, self.blend.user_knn_weight)[0, item]
            parts += score * self.user_knn.shares(linked, item)
        scale = self._discounts[item] / (self.plan.user_prior + history.n_pairs)
        weights = self._chain_weights[_ALL_SIZES]
        folded = self._stack.folded_in(history, self.blend.saturation)
        for chain, weight, folded_in in zip(self.chains, weights, folded, strict=True):
            parts += scale * weight * chain.contributions(history, folded_in, item)
        return parts, scale * self._prior_scores[_ALL_SIZES, item]

    def pair_rates(self, batch: UserBatch) -> np.ndarray:
        """The chains' own rates. They model which items a user has, given how many."""
        rates = self._chain_scores(damped(batch.histories), saturates=False) / self._discounts
        scales = batch.histories.user_degrees() / rates.sum(axis=1)
        return np.asarray(rates * scales[:, None])

    def item_loadings(self) -> csr_array:
        """The counts of the first chains, side by side."""
        chains = self._chains_for_loadings(len(self.shares[-1].factors))
        return csr_array(hstack([chain.counts() for chain in chains], "csr"))

    def compared_items(self, degrees: np.ndarray, links: Pairs | None) -> tuple[csr_array, np.ndarray]:
        """A lean fit's few, broad factors cannot tell close items apart, so it takes the links too."""
        loadings = self.item_loadings()
        if links is not None and self.blend.neighbour_weight == 0:
            masses = diags_array(_LINKS_MASS * loadings.sum(axis=1))
            loadings = csr_array(hstack([loadings, masses @ link_profiles(links, degrees)], "csr"))
        if self.content is None:
            return loadings, degrees
        return self.content.filled_loadings(loadings), self.content.filled_degrees(degrees)

    def user_loadings(self) -> csr_array:
        """Each user's pairs, split among the factors as their items' counts are."""
        chains = self._chains_for_loadings(10 * self.pairs.n_pairs)[:_MAX_USER_LOADING_CHAINS]
        item_shares = hstack([chain.counts() for chain in chains], "csr")
        item_totals = np.maximum(item_shares.sum(axis=1), 1e-30)
        item_shares.data /= np.repeat(item_totals, np.diff(item_shares.indptr))
        blocks = []
        for first, stop in spans(self.pairs.n_users, 2**11):
            histories = damped(self.pairs.block(first, stop))
            block = histories.to_scipy() @ item_shares
            thresholds = histories.user_degrees() * _MIN_USER_SHARE / len(chains)
            block.data[block.data < np.repeat(thresholds, np.diff(block.indptr))] = 0
            block.eliminate_zeros()
            blocks.append(block.copy())  # the copy frees the memory of the dropped entries
        return csr_array(vstack(blocks, "csr"))

    @property
    def n_distinct_factors(self) -> int:
        return self.chains[0].n_factors

    def _chain_and_link_scores(self, histories: Pairs) -> np.ndarray:
        scores = self._chain_scores(histories)
        if self.blend.neighbour_weight > 0:
            for term in self._link_scores(histories, scores):
                scores += term
        return scores

    def _chain_scores(self, histories: Pairs, size: int = _ALL_SIZES, saturates: bool = True) -> np.ndarray:
        """The part of the scores that chains of this size give. ``histories`` are `damped`."""
        scores = np.zeros(histories.shape, np.float32)
        saturation = self.blend.saturation if saturates else 0.0
        self._stack.add_scores(self._stack.worths(histories, self._chain_weights[size], saturation), scores)
        stop_if_abandoned()
        user_prior = float(self.plan.user_prior)
        finish_scores(histories.indptr, user_prior, self._prior_scores[size], self._discounts, scores)
        return scores

    def _link_scores(self, histories: Pairs, chain_scores: np.ndarray) -> list[np.ndarray]:
        """Each of the links' terms."""
        histories = for_neighbours(self.plan, histories)
        factors = self.blend.length_factors(histories.user_degrees())
        return [
            member.scores(histories, chain_scores, weight * factors)
            for member, weight in zip(self._link_members, self.blend.weights[N_SIZES:], strict=True)
        ]

    def _chains_for_loadings(self, entries_per_chain: int) -> list[ChainMember]:
        """As many of the first chains as the loadings have room for."""
        return self.chains[: max(_MIN_LOADING_CHAINS, _MAX_LOADING_ENTRIES // max(1, entries_per_chain))]
