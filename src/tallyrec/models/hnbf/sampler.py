"""A Gibbs sampler for the posterior of the expected counts, started at a variational fit.

A pair has Poisson(theta . beta) *sessions*, and each session a logarithmic number of events. So its count is
negative binomial, with a variance of 1 + ``excess`` times its mean. An excess of 0 is Poisson factorization.
Only the pairs are visited. ``docs/variational.md`` says why all four models use this one.
"""

from functools import reduce

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import betaln

from tallyrec.data.pairs import Pairs
from tallyrec.models.hnbf.kernels.sessions import count_sessions
from tallyrec.models.hnbf.plan import Plan
from tallyrec.models.hnbf.session_sizes import SessionSizes
from tallyrec.numerics.layout import aligned_zeros, padded
from tallyrec.numerics.threads import Threads, balanced_spans, spans, stop_if_abandoned

_STREAM = 4  # of a seed's random streams
_MIN_FACTOR = 1e-15  # so that no product of two underflows
_USUAL_SHAPE = 0.3
_LOG_SHAPE_BOUNDS = (-4.0, 2.0)
_LOG_EXCESS_BOUNDS = (-7.0, 28.0)
_TRIAL_PAIRS = 2**12  # from which the excess is estimated
_TRIAL_SHARE = 0.998  # of their counts, to which the rest are cut down
_TRIAL_FACTORS = 2**13  # from which each side's shape is
_BLOCK_FACTORS = 2**16  # that are drawn from one generator
_BLOCK_PAIRS = 2**18  # in one kernel call, which Ctrl-C cannot interrupt


class Side:
    """The users' or the items' factors, each Gamma(shape, its row's scale)."""

    def __init__(self, plan: Plan, factors: np.ndarray) -> None:
        self._plan = plan
        self.padded = padded(np.maximum(factors, _MIN_FACTOR))
        self.factors = self.padded[:, : plan.n_factors]
        self.shape = min(plan.factor_shape, _USUAL_SHAPE)
        self.scales = (plan.scale_shape + plan.n_factors * self.shape) / (
            plan.scale_rate + factors.sum(axis=1, dtype=np.float64)
        )

    def totals(self) -> np.ndarray:
        return np.asarray(self.factors.sum(axis=0, dtype=np.float64))

    def estimate_shape(self, rng: np.random.Generator, counts: np.ndarray, other_totals: np.ndarray) -> None:
        """Set it to the likeliest for some rows' ``counts``, with the factors integrated out.

        Each row's prior mean stays as it is.
        """
        rows = rng.permutation(len(counts))[: 1 + _TRIAL_FACTORS // len(other_totals)]
        counts, means = (
            counts[rows, : len(other_totals)],
            np.outer(self.shape / self.scales[rows], other_totals),
        )
        positive = counts[counts > 0]

        def loss(log_shape: float) -> float:
            shape = np.exp(log_shape)
            of_all = shape * np.log1p(means / shape) + counts * np.log1p(shape / means)
            return float(of_all.sum() + betaln(positive, shape).sum())

        shape = float(np.exp(minimize_scalar(loss, bounds=_LOG_SHAPE_BOUNDS, options={"xatol": 0.02}).x))
        self.scales *= shape / self.shape
        self.shape = shape

    def draw(
        self,
        rng: np.random.Generator,
        counts: np.ndarray,
        other_totals: np.ndarray,
        threads: Threads,
    ) -> None:
        """The factors given their ``counts`` of sessions, and then the scales."""
        plan = self._plan
        blocks = spans(len(counts), 1 + _BLOCK_FACTORS // plan.n_factors)

        def draw_block(task: tuple[tuple[int, int], np.random.Generator]) -> None:
            rows, own_rng = slice(*task[0]), task[1]
            factors = own_rng.standard_gamma(self.shape + counts[rows, : plan.n_factors])
            factors /= self.scales[rows, None] + other_totals
            self.factors[rows] = np.maximum(factors, _MIN_FACTOR)
            scales = own_rng.standard_gamma(plan.scale_shape + plan.n_factors * self.shape, len(factors))
            self.scales[rows] = scales / (plan.scale_rate + factors.sum(axis=1))

        threads.map(draw_block, zip(blocks, rng.spawn(len(blocks)), strict=True))


class Sampler:
    """One chain. ``pairs`` are in the plan's units. Its draws do not depend on the number of threads."""

    def __init__(self, plan: Plan, pairs: Pairs, theta: np.ndarray, beta: np.ndarray) -> None:
        self._rng = np.random.default_rng([plan.seed, _STREAM])
        self._pairs = pairs.with_values(np.maximum(np.rint(pairs.values), 1))
        self._sessions = 1 + np.log(self._pairs.values)  # of each pair
        self._sizes = SessionSizes(pairs)
        theta_totals, beta_totals = (each.sum(axis=0, dtype=np.float64) for each in (theta, beta))
        scale = np.sqrt(self._sessions.sum(dtype=np.float64) / (theta_totals @ beta_totals))
        self.users, self.items = Side(plan, scale * theta), Side(plan, scale * beta)
        trial = np.sort(self._rng.choice(pairs.n_pairs, min(pairs.n_pairs, _TRIAL_PAIRS), replace=False))
        self.trial_cells = np.searchsorted(pairs.indptr, trial, "right") - 1, pairs.indices[trial]
        counts = self._pairs.values[trial].astype(float)
        self._trial_counts = np.minimum(counts, np.quantile(counts, _TRIAL_SHARE, method="lower"))
        self.estimate_excess()

    def count_factors(self) -> tuple[np.ndarray, np.ndarray]:
        """The users' and the items' factors times a draw of their `SessionSizes`."""
        sizes = self._sizes
        sizes.draw(self._rng, self._sessions)
        return self.users.factors * sizes.users[:, None], self.items.factors * sizes.items[:, None]

    def estimate_excess(self) -> None:
        """Set it to the likeliest, given the present rates of some pairs."""
        (users, items), counts = self.trial_cells, self._trial_counts
        rates = np.einsum("pk,pk->p", self.users.factors[users], self.items.factors[items], dtype=float)

        def loss(log_excess: float) -> float:
            shapes = rates / np.log1p(np.exp(log_excess))
            return float(counts.sum() * np.log1p(np.exp(-log_excess)) + betaln(counts, shapes).sum())

        self.excess = float(
            np.exp(minimize_scalar(loss, bounds=_LOG_EXCESS_BOUNDS, options={"xatol": 0.02}).x)
        )

    def sweep(self, threads: Threads, estimates: bool = False) -> None:
        """Draw the sessions, and then each side. In the burn-in it also ``estimates`` shapes and excess."""
        user_counts, item_counts = self._counts(threads)
        for side, counts, other in (
            (self.users, user_counts, self.items),
            (self.items, item_counts, self.users),
        ):
            if estimates:
                side.estimate_shape(self._rng, counts, other.totals())
            side.draw(self._rng, counts, other.totals(), threads)
        if estimates:
            self.estimate_excess()

    def _counts(self, threads: Threads) -> tuple[np.ndarray, np.ndarray]:
        """Each user's and each item's sessions by factor. They are whole, so their sums are exact."""
        pairs, theta, beta = self._pairs, self.users.padded, self.items.padded
        user_counts, key = np.zeros(theta.shape), int(self._rng.integers(2**63))
        concentration = 1 / np.log1p(self.excess)

        def count(span: tuple[int, int]) -> np.ndarray:
            item_counts, work = np.zeros(beta.shape), aligned_zeros(2, theta.shape[1])
            indptr = pairs.indptr[span[0] : span[1] + 1]
            for first, stop in balanced_spans(indptr, 1 + (indptr[-1] - indptr[0]) // _BLOCK_PAIRS):
                users = span[0] + first, span[0] + stop
                count_sessions(
                    *users,
                    pairs.compressed(),
                    theta,
                    beta,
                    concentration,
                    key,
                    user_counts,
                    item_counts,
                    self._sessions,
                    work,
                )
                stop_if_abandoned()
            return item_counts

        n_threads = min(threads.count, 1 + pairs.n_pairs // (8 * pairs.n_items))  # each has its own counts
        return user_counts, reduce(np.add, threads.map(count, balanced_spans(pairs.indptr, n_threads)))
