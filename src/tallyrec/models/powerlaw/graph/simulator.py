"""Simulation of a graph from the model, with no truncation of its infinitely many nodes.

Factor k has Poisson(W_k²) events, where W is the total weight of all nodes. Both ends of an event are drawn
in proportion to the nodes' weights, and it makes an edge if they differ. The items that one very active user
of the bipartite model picks are such draws too, and can be simulated exactly, so they serve as the ends.
"""

import math
from typing import NamedTuple

import numpy as np

from tallyrec.data.events import occurring, renumbered
from tallyrec.data.pairs import Pairs
from tallyrec.data.vocabulary import Vocabulary
from tallyrec.errors import DataError, LimitError
from tallyrec.io.interactions import Interactions
from tallyrec.models.powerlaw.graph.chain import GraphChain, node_process
from tallyrec.models.powerlaw.graph.settings import check_sigma
from tallyrec.models.powerlaw.kernels.nodes import NodePrior
from tallyrec.models.powerlaw.kernels.unobserved import unobserved_sums
from tallyrec.models.powerlaw.simulator import draw_events, draw_items
from tallyrec.numerics.machine import require_memory
from tallyrec.settings import MAX_FACTORS, between, seed_number, whole

_MAX_EVENTS = 5 * 10**7
_MIN_USER_MASS = 300.0  # a factor runs short of picks with a probability of about the inverse square


class GraphSimulation(NamedTuple):
    """The symmetric matrix of the edges, and the state of every unknown behind them."""

    pairs: Pairs
    truth: GraphChain


def simulate_graph(
    n_factors: int = 5,
    *,
    alpha: float = 20.0,
    sigma: float = 0.3,
    tau: float = 1.0,
    lam: float = 0.1,
    seed: int = 0,
) -> Interactions:
    """Draw a graph from the model of `PowerLawGraph`. Its nodes are those with an edge, numbered from 0.

    Parameters
    ----------
    n_factors
        The number of communities.
    alpha, sigma, tau
        The size, tail index and tilt of the generalized gamma process. There are fewer than about
        ``n_factors * (alpha * tau ** (sigma - 1)) ** 2`` edges.
    lam
        The shape of a node's weights. Small values tie a node to few communities.
    seed
        The same seed gives the same graph.

    Examples
    --------
    >>> tallyrec.simulate_graph(sigma=0.5).is_graph
    True
    """
    n_factors = whole(1, MAX_FACTORS)("n_factors", n_factors)
    alpha = between(1e-9, 1e15)("alpha", alpha)
    prior = NodePrior(
        lam=between(1e-4, 1e12)("lam", lam),
        sigma=check_sigma("sigma", sigma),
        tau=between(1e-6, 1e6)("tau", tau),
    )
    pairs = simulate(np.random.default_rng(seed_number("seed", seed)), alpha, prior, n_factors).pairs
    if pairs.n_pairs == 0:
        raise DataError("The simulated graph has no edge. Use a larger alpha.")
    nodes = Vocabulary(np.arange(pairs.n_users))
    return Interactions(nodes, nodes, pairs, is_graph=True)


def simulate(rng: np.random.Generator, alpha: float, prior: NodePrior, n_factors: int) -> GraphSimulation:
    """Draw the nodes and their edges."""
    process = node_process(alpha, prior, n_factors)
    mean = alpha * prior.tau ** (prior.sigma - 1)  # of each W_k
    spread = math.sqrt(mean * (1 - prior.sigma) / prior.tau * (1 + 1 / prior.lam))
    _refuse_too_many(n_factors * (mean**2 + spread**2))
    user = np.full(n_factors, _MIN_USER_MASS + 3 * (mean + 4 * spread))
    needed = 48 * n_factors * alpha * process.psi(user)
    require_memory(needed, "Simulating this graph", "Use a smaller alpha or fewer factors.")

    r, beta = draw_items(rng, process, user)
    weights = r[:, None] * beta
    missed, missed_squares = unobserved_sums(rng, user, process.lam, alpha, prior.sigma, prior.tau)
    rates = np.square(weights.sum(axis=0) + missed)
    _refuse_too_many(rates.sum())
    picks = draw_events(rng, weights * user)
    ends = np.concatenate([_ends(rng, *each) for each in zip(rng.poisson(rates), picks.T, strict=True)])
    ends = ends[ends[:, 0] != ends[:, 1]]

    observed = occurring(ends.ravel(), len(r))
    ends = renumbered(ends.ravel(), observed).reshape(-1, 2)
    n_nodes = int(observed.sum())
    events = Pairs.from_triples(ends.ravel(), ends[:, ::-1].ravel(), np.ones(ends.size), (n_nodes, n_nodes))
    unlinked = weights[~observed]
    unobserved = missed + unlinked.sum(axis=0)
    squares = missed_squares + float(np.square(unlinked).sum())
    truth = GraphChain(rng, alpha, prior, r[observed], beta[observed], unobserved, squares)
    return GraphSimulation(events.binary(), truth)


def _ends(rng: np.random.Generator, n_events: int, picks: np.ndarray) -> np.ndarray:
    """(events, 2): nodes from the user's ``picks`` of each, without replacement.

    Should the picks run short, which is very rare, the events that lack ends are dropped.
    """
    n_picks = int(picks.sum())
    chosen = rng.choice(n_picks, (min(n_events, n_picks // 2), 2), replace=False)
    return np.asarray(np.searchsorted(picks.cumsum(), chosen, side="right"))


def _refuse_too_many(expected_events: float) -> None:
    if not expected_events <= _MAX_EVENTS:
        raise LimitError(
            f"The simulation would draw about {expected_events:.2g} edges, and the limit is "
            f"{_MAX_EVENTS:.0e}. Use a smaller alpha or a larger tau."
        )
