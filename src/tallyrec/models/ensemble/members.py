"""The members of the ensemble, ready to score. A chain spreads a total of about 1 over the items."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from tallyrec.data.pairs import Pairs
from tallyrec.data.team import ALONE, Team
from tallyrec.models.ensemble.kernels import scores as kernels
from tallyrec.models.ensemble.kernels.chains import MIN_LOADING, damp_counts
from tallyrec.models.ensemble.plan import Plan
from tallyrec.models.ensemble.shares import ChainShares
from tallyrec.models.link_solver import THOROUGH, Effort
from tallyrec.models.links import ItemLinks
from tallyrec.numerics.threads import Threads

LINKS_PENALTY = 0.3  # the popularity penalty at which the links' scores stay as they are

_HUB_DAMPING = 0.4
_HUB_PRIOR = 3  # users


def damped(histories: Pairs) -> Pairs:
    """Damp each history's counts into weights of mean 1, which do not depend on the unit of a count."""
    weights = np.empty(histories.n_pairs)
    damp_counts(histories.indptr, histories.values, weights)
    return histories.with_values(weights)


class ChainMember:
    """A finished chain as item factors: beta[i, k] = (counts[i, k] + smoothing[i]) inverse_totals[k].

    The counts are sparse. Only fold-in uses the smoothing, so scores stay sparse too. `ChainStack`
    holds them for scoring, and this class works them out from the shares when asked.
    """

    def __init__(self, plan: Plan, chain: ChainShares, degrees: np.ndarray) -> None:
        self.n_factors = plan.chain_factors(chain.size)
        self.user_prior = plan.user_prior
        shrinkage = degrees / (degrees + plan.item_prior)
        self.shares = chain
        self._item_totals = (degrees * shrinkage).astype(np.float32)
        self.smoothing = (shrinkage * plan.item_prior / self.n_factors).astype(np.float32)
        totals = np.bincount(chain.factors, self._counts(), self.n_factors)
        totals = totals + self.smoothing.sum(dtype=np.float64)
        self.inverse_totals = (1 / np.maximum(totals, 1e-9)).astype(np.float32)

    def counts(self) -> csr_array:
        """The counts, (items, factors)."""
        shape = (len(self.smoothing), self.n_factors)
        return csr_array((self._counts(), self.shares.factors, self.shares.indptr()), shape=shape)

    def prior_scores(self) -> np.ndarray:
        """The scores of an empty history, (items,)."""
        return np.asarray(self.counts() @ self.inverse_totals / self.n_factors)

    def contributions(self, history: Pairs, folded_in: np.ndarray, item: int) -> np.ndarray:
        """What each pair of one history adds to an item's score, given `ChainStack.folded_in`."""
        theta, loadings, worths = folded_in[:, : self.n_factors]
        rows = self._rows(np.append(history.indices, item))
        factor_worth = rows[[-1]].toarray()[0].astype(float)
        factor_worth *= theta * worths / np.maximum(loadings, MIN_LOADING)
        rows = rows[:-1]
        normalizers = rows @ theta + self.smoothing[history.indices] * theta.sum() + 1e-30
        return np.asarray(history.values * (rows @ factor_worth) / normalizers)

    def _counts(self) -> np.ndarray:
        return np.asarray(np.repeat(self._item_totals, self.shares.lengths) * self.shares.shares)

    def _rows(self, items: np.ndarray) -> csr_array:
        """These items' rows of the counts, at no cost for the entries of the others."""
        chain = self.shares
        rows = Pairs(chain.indptr(), chain.factors, chain.shares, self.n_factors).take(items)
        return rows.with_values(self._item_totals[items][rows.pair_users()] * rows.values).to_scipy()


class LinkMember:
    """The links between items. It takes its scale from the chains.

    An item's score is the sum of its links from the history. With ``is_euclidean`` it is the root of the sum
    of the positive links' squares, so that one strong link counts for more than many weak ones.
    """

    def __init__(self, links: ItemLinks, degrees: np.ndarray, penalty: float, is_euclidean: bool) -> None:
        self._links = links
        self._is_euclidean = is_euclidean
        self._item_scales = ((degrees + 1.0) ** (LINKS_PENALTY - penalty)).astype(np.float32)

    def scores(self, histories: Pairs, chain_scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(histories, items). Each row has its weight times the norm that the chains give unseen items."""
        scores = self._summed.scores(histories)
        if self._is_euclidean:
            np.sqrt(scores, out=scores)
        kernels.match_scales(
            histories.indptr, histories.indices, self._item_scales, chain_scores, scores, weights
        )
        return scores

    def shares(self, history: Pairs, item: int) -> np.ndarray:
        """The share of an item's score that is due to each pair of one history. Links against it get none."""
        parts = np.maximum(self._summed.contributions(history, item), 0)
        return np.asarray(parts / (parts.sum() or 1))

    @cached_property
    def _summed(self) -> ItemLinks:
        rows = self._links.rows
        return ItemLinks(rows.with_values(_positive_squares(rows))) if self._is_euclidean else self._links


def fit_links(
    plan: Plan, pairs: Pairs, threads: Threads, effort: Effort = THOROUGH, team: Team = ALONE
) -> ItemLinks:
    """The links between the items of ``pairs``. They are empty if the plan gives them no weight."""
    linked_pairs = Pairs.empty(*pairs.shape) if plan.neighbour_weight == 0 else pairs.binary()
    links = ItemLinks.fit(linked_pairs, threads, effort, team)
    return ItemLinks(_balanced(links.rows, team.all_sum(pairs.item_degrees()), team))


def _balanced(rows: Pairs, degrees: np.ndarray, team: Team) -> Pairs:
    """Give every item of a history the same say, and damp the hubs, to which more links lead than users.

    Each item's positive links are scaled to a Euclidean norm of 1. Its users then flow along them, in the
    proportions of their squares, and the links to an item are divided by a power of its inflow per user.
    """
    sources, squares = rows.pair_users(), _positive_squares(rows)
    totals = np.bincount(sources, squares, rows.n_users)
    inverses = np.divide(1, totals, out=np.zeros(rows.n_users), where=totals > 0)
    outflows = (degrees[team.own(len(degrees))] * inverses).astype(np.float32)
    inflows = team.all_sum(np.bincount(rows.indices, outflows[sources] * squares, len(degrees)))
    damping = ((inflows + _HUB_PRIOR) / (degrees + _HUB_PRIOR)) ** -_HUB_DAMPING
    return rows.with_values(
        rows.values * np.sqrt(inverses).astype(np.float32)[sources] * damping.astype(np.float32)[rows.indices]
    )


def _positive_squares(rows: Pairs) -> np.ndarray:
    return np.square(np.maximum(rows.values, 0))


def for_neighbours(plan: Plan, histories: Pairs) -> Pairs:
    """`damped` histories as the links and user kNN take them: binary, unless old events must fade."""
    return histories if plan.has_half_life else histories.binary()
