"""The evidence lower bound (ELBO) of HPF and NBF, with the allocations and dispersions at their optima.

It is the sum of `user_terms` over the shards and `prior_terms` of the items. The hierarchical models have no
such bound, because their exposures have no variational distribution.
"""

import math

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.models.hnbf.kernels import elbo, epoch
from tallyrec.models.hnbf.plan import Plan
from tallyrec.models.hnbf.posterior import posterior_means
from tallyrec.models.hnbf.users import ItemView, Users, user_blocks
from tallyrec.numerics import sparse
from tallyrec.numerics.layout import aligned_zeros, padded, round_up
from tallyrec.numerics.threads import spans, stop_if_abandoned

ELBO_INTERVAL = 5  # epochs between evaluations, each of which is a pass over the data
_BLOCK_CELLS = 2**20


def prior_terms(plan: Plan, posterior: np.ndarray, scales: np.ndarray) -> float:
    """E[log p] - E[log q] of some users' or items' factors and scales, just after their update."""
    a = plan.factor_shape
    b = plan.scale_shape
    scale_shape = plan.priors.scale_shape
    constant = math.lgamma(scale_shape) + b * math.log(plan.scale_rate)
    constant -= math.lgamma(b) + plan.n_factors * math.lgamma(a)
    # The update makes a scale's rate c + Σ theta, which cancels every term that is linear in the scale.
    log_rates = np.log(scale_shape / scales.astype(np.float64))
    return float(elbo.factor_terms(posterior, a) + len(scales) * constant - scale_shape * log_rates.sum())


def user_terms(users: Users, items: ItemView) -> float:
    """The users' `prior_terms`, and the bound on the log likelihood of their cells."""
    plan = users.plan
    n_factors = plan.n_factors
    bound = prior_terms(plan, users.posterior, users.scales)
    item_geometric = padded(items.means[:, :n_factors, 0])
    for rows, _, pairs in user_blocks(users.pairs):
        means = aligned_zeros(*users.posterior[rows].shape)
        epoch.fill_means(users.posterior[rows], means)
        bound += _count_terms(pairs, padded(means[:, :n_factors, 0]), item_geometric)
        theta = posterior_means(users.posterior[rows], n_factors)
        if plan.family == "nbf":
            bound += _dispersion_terms(plan.exposure, pairs, theta, items.beta)
        else:
            bound -= float(theta.sum(axis=0, dtype=np.float64) @ items.totals)
        stop_if_abandoned()
    return bound


def _count_terms(pairs: Pairs, user_geometric: np.ndarray, item_geometric: np.ndarray) -> float:
    """Σ+ x log(T . B) - log x!"""
    values, rates = np.ones((2, round_up(pairs.n_pairs)), np.float32)
    values[: pairs.n_pairs] = pairs.values
    sparse.pair_dots(pairs.indptr, pairs.indices, user_geometric, item_geometric, rates)
    return float(elbo.count_terms(values, rates))


def _dispersion_terms(exposure: float, pairs: Pairs, theta: np.ndarray, beta: np.ndarray) -> float:
    """Σ log Γ(r + x) - log Γ(r) - x log(r + s) - r log(1 + s / r), over all cells."""
    from scipy.special import betaln, gammaln

    scores = np.empty(pairs.n_pairs, np.float32)
    sparse.pair_dots(pairs.indptr, pairs.indices, padded(theta), padded(beta), scores)
    x = pairs.values.astype(np.float64)
    bound = float((gammaln(x) - betaln(exposure, x) - x * np.log(exposure + scores.astype(np.float64))).sum())
    scaled_items = padded(beta.T / exposure)
    for first, stop in spans(len(theta), max(8, _BLOCK_CELLS // len(beta))):
        bound -= exposure * elbo.sum_log1p(theta[first:stop] @ scaled_items)
        stop_if_abandoned()
    return bound
