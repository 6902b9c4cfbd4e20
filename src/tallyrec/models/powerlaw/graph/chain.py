"""One chain of the graph model's sampler."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.models.powerlaw.chain import latent_counts
from tallyrec.models.powerlaw.kernels import nodes, unobserved
from tallyrec.models.powerlaw.kernels.nodes import NodePrior
from tallyrec.models.powerlaw.kernels.spec import ModelSpec
from tallyrec.models.powerlaw.process import CompoundProcess
from tallyrec.numerics.primitives.jit import Kernel
from tallyrec.numerics.threads import spans, stop_if_abandoned
from tallyrec.storage.arrays import Arrays
from tallyrec.training.trainer import Record

_BLOCK_CELLS = 2**21  # nodes times factors in one kernel call, which Ctrl-C cannot interrupt
# The posterior is a ridge, along which log tau falls about this fast as sigma rises.
_RIDGE_SLOPES = (2.0, 8.0)


def node_process(alpha: float, prior: NodePrior, n_factors: int) -> CompoundProcess:
    """The process of a graph's nodes, whose factors share one lambda."""
    return CompoundProcess(alpha, prior.sigma, prior.tau, np.full(n_factors, prior.lam))


@dataclass(eq=False)
class GraphChain:
    """A value for every unknown, and the generator that draws the next."""

    rng: np.random.Generator
    alpha: float
    prior: NodePrior
    r: np.ndarray  # (N,)
    beta: np.ndarray  # (N, K)
    unobserved: np.ndarray  # (K,)
    squares: float

    @property
    def weights(self) -> np.ndarray:
        """w, (N, K)."""
        return np.asarray(self.r[:, None] * self.beta)

    @property
    def masses(self) -> np.ndarray:
        """S, (K,)."""
        return np.asarray(np.einsum("i,ik->k", self.r, self.beta))  # BLAS would round by its thread count

    @property
    def exposures(self) -> np.ndarray:
        """2 (S + W*), the mass that a new node would meet in each factor, (K,)."""
        return np.asarray(2 * (self.masses + self.unobserved))

    @property
    def process(self) -> CompoundProcess:
        """The hyperparameters, as the code for the process takes them."""
        return node_process(self.alpha, self.prior, len(self.unobserved))

    def arrays(self) -> Arrays:
        """The chain's own arrays, not copies, by the names that a checkpoint gives them."""
        return {"r": self.r, "beta": self.beta, "unobserved": self.unobserved}

    def scalars(self) -> dict[str, float]:
        """The rest of what a checkpoint holds, but for the generator."""
        return self.hyperparameters() | {"squares": self.squares}

    def set_scalars(self, scalars: Mapping[str, float]) -> None:
        """Undo `scalars`."""
        self.alpha = scalars["alpha"]
        self.prior = NodePrior(scalars["lambda"], scalars["sigma"], scalars["tau"])
        self.squares = scalars["squares"]

    def hyperparameters(self) -> Record:
        """What the trace shows, and what is kept of each draw."""
        prior = self.prior
        return {"sigma": prior.sigma, "alpha": self.alpha, "lambda": prior.lam, "tau": prior.tau}

    def sweep(self, edges: Pairs, spec: ModelSpec) -> None:
        """Update every unknown. ``edges`` holds each edge in one direction only."""
        counts = self.draw_counts(edges)
        order = np.arange(len(self.r))
        self.scan(nodes.scan_profiles, order, counts, self.prior)
        self.scan(nodes.scan_sizes, order, counts, self.prior)

        proposal = self._copy()
        self._accept(proposal, proposal._redraw_unobserved(self.prior, self.prior, spec))
        self._move_lam(counts, spec)
        if spec.learns_sigma:
            self._move_sigma(counts, spec)
        self._move_tau(counts, spec)

    def draw_counts(self, edges: Pairs) -> np.ndarray:
        """The latent events on each node's edges, (N, K)."""
        at_sources, at_targets = latent_counts(self.rng, edges, 2 * self.weights, self.r, self.beta)
        return np.asarray(np.add(at_sources.T, at_targets.T, order="C"))

    def scan(
        self, kernel: Kernel, order: np.ndarray, counts: np.ndarray, new: NodePrior, is_random: bool = True
    ) -> float:
        """Run a scan of `kernels.nodes`, from the chain's prior to ``new``, and return its result."""
        masses = self.masses
        state = (self.r, self.beta, masses, self.unobserved)
        log_ratio = 0.0
        for first, stop in spans(len(order), _BLOCK_CELLS // len(masses)):
            log_ratio += kernel(self.rng, order[first:stop], counts, *state, self.prior, new, is_random)
            stop_if_abandoned()
        return log_ratio

    def _move_lam(self, counts: np.ndarray, spec: ModelSpec) -> None:
        """A Metropolis step on log lambda, with every beta redrawn."""
        step = self.rng.standard_normal() * 2 / math.sqrt(1 + np.count_nonzero(counts))
        old = self.prior.lam
        new = old * math.exp(step)
        log_ratio = spec.lam_shape * step - spec.lam_rate * (new - old)
        self._propose(nodes.scan_profiles, self.prior._replace(lam=new), log_ratio, counts, spec)

    def _move_sigma(self, counts: np.ndarray, spec: ModelSpec) -> None:
        """A Metropolis step on sigma and, the opposite way, on log tau, with every r redrawn."""
        lam, sigma, tau = self.prior
        spread = self._sigma_spread(sigma)
        step = self.rng.standard_normal() * spread
        log_tau_step = -step * self.rng.uniform(*_RIDGE_SLOPES)
        new = NodePrior(lam, sigma + step, tau * math.exp(log_tau_step))
        if not 0 < new.sigma < 1:
            return
        widening = self._sigma_spread(new.sigma) / spread  # the step back has another spread: Hastings' term
        log_ratio = (step / spread) ** 2 * (1 - widening**-2) / 2 - math.log(widening)
        log_ratio += (spec.sigma_first_shape - 1) * math.log(new.sigma / sigma)
        log_ratio += (spec.sigma_second_shape - 1) * math.log((1 - new.sigma) / (1 - sigma))
        log_ratio += spec.tau_shape * log_tau_step - spec.tau_rate * (new.tau - tau)
        self._propose(nodes.scan_sizes, new, log_ratio, counts, spec)

    def _sigma_spread(self, sigma: float) -> float:
        """The standard deviation of a step from ``sigma``. It shrinks near 0, where sigma may pile up."""
        return min(1.5 / math.sqrt(4 + len(self.r)), 2 * sigma)

    def _move_tau(self, counts: np.ndarray, spec: ModelSpec) -> None:
        """A Metropolis step on log tau, with every r redrawn."""
        step = self.rng.standard_normal() * 3 / math.sqrt(4 + len(self.r))
        old = self.prior.tau
        new = old * math.exp(step)
        log_ratio = spec.tau_shape * step - spec.tau_rate * (new - old)
        self._propose(nodes.scan_sizes, self.prior._replace(tau=new), log_ratio, counts, spec)

    def _propose(
        self, kernel: Kernel, new: NodePrior, log_ratio: float, counts: np.ndarray, spec: ModelSpec
    ) -> None:
        """Give the nodes a ``new`` prior one by one, redrawing each, and accept or reject the whole path.

        The nodes depend on each other, so their weights cannot be integrated out together. Each one's can,
        given the rest, and the product of those ratios is the path's Metropolis ratio. The path back visits
        the nodes in reverse, so the direction is drawn. ``log_ratio`` is the hyperprior's term.
        """
        proposal = self._copy()
        order = np.arange(len(self.r))
        if self.rng.random() < 0.5:
            log_ratio += proposal.scan(kernel, order, counts, new)
            log_ratio += proposal._redraw_unobserved(self.prior, new, spec)
        else:
            log_ratio += proposal._redraw_unobserved(self.prior, new, spec)
            log_ratio += proposal.scan(kernel, order[::-1].copy(), counts, new)
        proposal.prior = new
        self._accept(proposal, log_ratio)

    def _redraw_unobserved(self, old: NodePrior, new: NodePrior, spec: ModelSpec) -> float:
        """Propose alpha and the unobserved nodes under the ``new`` prior. Return the log Metropolis ratio.

        The proposed nodes are those that would miss the observed nodes and the present unobserved ones. What
        they must do instead is miss the observed nodes and each other, for which the ratio corrects.
        """
        n_factors = len(self.unobserved)
        masses = self.masses
        shape = spec.alpha_shape + len(self.r)
        log_ratio = self._expected_unobserved_events()

        exposures = 2 * (masses + self.unobserved)
        process = node_process(self.alpha, new, n_factors)
        forward_rate = spec.alpha_rate + process.psi(exposures)
        self.alpha = float(self.rng.gamma(shape) / forward_rate)
        self.unobserved, self.squares = unobserved.unobserved_sums(
            self.rng, exposures, process.lam, self.alpha, new.sigma, new.tau
        )

        backward_psi = node_process(self.alpha, old, n_factors).psi(2 * (masses + self.unobserved))
        log_ratio += shape * math.log((spec.alpha_rate + backward_psi) / forward_rate)
        return log_ratio - self._expected_unobserved_events()

    def _expected_unobserved_events(self) -> float:
        """W* . W* - Q*, the sum of the rates between all pairs of different unobserved nodes."""
        return float(np.square(self.unobserved).sum() - self.squares)

    def _copy(self) -> Self:
        """A chain with weights of its own, and the same generator."""
        return replace(self, r=self.r.copy(), beta=self.beta.copy())

    def _accept(self, proposal: Self, log_ratio: float) -> None:
        """Take on the proposal's state with the Metropolis probability."""
        if log_ratio > -self.rng.standard_exponential():
            vars(self).update(vars(proposal))
