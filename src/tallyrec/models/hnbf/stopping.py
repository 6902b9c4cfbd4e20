"""When a variational fit has run long enough, and the measures on held-out pairs that decide it."""

from dataclasses import dataclass

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.models.hnbf.plan import Plan, Stopping
from tallyrec.models.hnbf.summary import DataSummary
from tallyrec.query.top import ItemIndex
from tallyrec.training.metrics import per_user_metrics

CONVERGED_CHANGE = 1e-4  # a relative change in beta that ends a fit with too few pairs to validate on
_NDCG_DEPTH = 20


@dataclass
class StoppingRule:
    """Stop after ``patience`` checks in a row that beat the best by no more than ``margin``, relatively.

    Checkpoints store the fields by name.
    """

    interval: int  # epochs between checks
    patience: int
    margin: float
    least_pairs: int  # with fewer held-out pairs than this, the checks would say nothing
    closing_epochs: int = 3  # run on all pairs, once the held-out ones are back
    best: float | None = None
    failures: int = 0

    @classmethod
    def of(cls, plan: Plan, summary: DataSummary) -> "StoppingRule":
        """The rule for a plan. Epochs add little to a warm start, so costly ones must gain more, sooner."""
        if plan.stopping == "likelihood":
            return cls(interval=10, patience=1, margin=1e-6, least_pairs=1)
        if not plan.warm_sweeps:
            return cls(interval=5, patience=3, margin=2e-3, least_pairs=200)
        patience = int(np.clip(1e6 / summary.n_pairs, 1, 5))
        margin = float(np.clip(1e-9 * summary.n_pairs, 2e-3, 1e-2))
        closing_epochs = int(np.clip(3e7 / summary.n_pairs, 1, 3))  # little of a large log is held out
        return cls(
            interval=3, patience=patience, margin=margin, least_pairs=200, closing_epochs=closing_epochs
        )

    def should_stop(self, measure: float) -> bool:
        """Record one check, and say whether the fit should end."""
        if self.best is None or measure > self.best + self.margin * abs(self.best):
            self.best = measure
            self.failures = 0
        else:
            self.failures += 1
        return self.failures >= self.patience


def validation_shares(stopping: Stopping, summary: DataSummary) -> tuple[float, float]:
    """The share of users who give pairs to validation, and the share of their pairs.

    The paper takes 1% of all pairs. Ranking costs a pass over the catalogue a user, so it takes at most 3%,
    from at most about 2,000 users, and from fewer where the catalogue would make a check outlast an epoch.
    """
    if stopping == "likelihood":
        return 1.0, 0.01
    n_users = min(2000.0, max(500.0, 20 * summary.n_pairs / summary.n_items))
    user_share = min(1.0, n_users / summary.n_users)
    return user_share, min(0.2, 0.03 / user_share)


def log_likelihoods(theta: np.ndarray, beta: np.ndarray, held_out: Pairs) -> np.ndarray:
    """The Poisson log likelihood of each held-out pair. ``theta`` has a row for each row of ``held_out``."""
    from scipy.special import gammaln, xlogy

    pair_theta = theta.repeat(held_out.user_degrees(), axis=0)
    scores = np.einsum("pk,pk->p", pair_theta, beta[held_out.indices], dtype=np.float64)
    return np.asarray(xlogy(held_out.values, scores) - scores - gammaln(held_out.values + 1.0))


def ndcgs(theta: np.ndarray, beta: np.ndarray, held_out: Pairs, training: Pairs) -> np.ndarray:
    """Each user's nDCG on their held-out pairs, in a list that leaves out their training pairs."""
    lists = ItemIndex(beta).top(theta, _NDCG_DEPTH, training)
    return per_user_metrics(lists.items, held_out)["ndcg"]
