"""The contexts that each item was itself seen in, which a few factors cannot hold.

The factors give item i a share p_ic of each context. Its true shares are taken to be Dirichlet(kappa p_i),
so that after n_ic triples their mean is proportional to p_ic (kappa + n_ic / p_ic). The term n / p is the
item's *evidence* for the context. This step follows the fit, and does not feed back into the factors.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from tallyrec.data.contexts import Contexts
from tallyrec.data.events import sum_pairs
from tallyrec.data.pairs import Pairs
from tallyrec.query.factor_scorer import dot_products

KAPPA_RANGE = (1e-2, 1e7)
_MIN_SHARE = 1e-12


def evidence_and_kappa(contexts: Contexts, weights: np.ndarray, y: np.ndarray) -> tuple[Pairs, float]:
    """n / p as a matrix of contexts by items, and the kappa under which the triples are most likely.

    ``weights`` is (items, factors) and ``y`` is (contexts, factors), with all chains side by side.
    """
    ones = np.ones(len(contexts), np.float32)
    counts = sum_pairs(contexts.indices, contexts.items, ones, (len(y), len(weights)))
    profiles = weights / np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    shares = np.maximum(dot_products(y, profiles, counts), _MIN_SHARE).astype(float)
    totals = np.bincount(contexts.items)

    def loss(log_kappa: float) -> float:
        """Minus the Dirichlet-multinomial log likelihood."""
        kappa = np.exp(log_kappa)
        of_items = gammaln(kappa) - gammaln(kappa + totals)
        of_cells = gammaln(kappa * shares + counts.values) - gammaln(kappa * shares)
        return -float(of_items.sum() + of_cells.sum())

    best = minimize_scalar(loss, bounds=np.log(KAPPA_RANGE), options={"xatol": 1e-2})
    return counts.with_values(counts.values / shares), float(np.clip(np.exp(best.x), *KAPPA_RANGE))
