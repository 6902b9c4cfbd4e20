"""A fit from start to finish: EM alone, or EM and then sweeps in every chain."""

import logging
from typing import Generic

import numpy as np

from tallyrec.models.powerlaw import diagnostics
from tallyrec.models.powerlaw.draws import checked_rows
from tallyrec.models.powerlaw.variant import ChainT, ScorerT, SumsT, Variant
from tallyrec.numerics.threads import Threads
from tallyrec.storage.arrays import Arrays, State, copy_into, prefixed
from tallyrec.training.trainer import PreviousFit, Progress, Record, Trainer

logger = logging.getLogger(__name__)


class PowerLawTrainer(Trainer[ScorerT], Generic[ChainT, SumsT, ScorerT]):
    """Each chain starts from an EM fit of its own, so that R-hat compares different modes.

    The chains are ``n_sweeps`` long. If they have not settled by then, all those sweeps become the burn-in of
    chains twice as long, and so on as far as the budget allows.
    """

    def __init__(
        self,
        variant: Variant[ChainT, SumsT, ScorerT],
        threads: Threads,
        previous: PreviousFit[ScorerT] | None = None,
    ) -> None:
        self.variant = variant
        self.settings = variant.settings
        self.threads = threads

        n_chains = self.settings.n_chains if variant.is_sampling else 1
        generators = np.random.default_rng(self.settings.seed).spawn(n_chains)
        self.chains = [variant.start(rng) for rng in generators]  # each is a mode until its first sweep
        if previous is not None:
            variant.warm_start(self.chains, previous, threads)
        self.sums = [variant.new_sums() for _ in self.chains]
        self.draws: list[np.ndarray] = []  # for each kept sweep, every chain's row
        self.passes = 0
        self.sweeps = 0

    def advance(self) -> Record | None:
        if self.passes < self.settings.em_passes:
            return self._em_pass()
        return self._sweep()

    def progress(self) -> Progress:
        if self.passes < self.settings.em_passes:
            return Progress("EM", self.passes, self.settings.em_passes)
        return Progress("Sweeps", self.sweeps, self._length)

    def result(self) -> ScorerT:
        scorer = self.scorer()
        if self.variant.is_sampling:
            self._warn_about(self._identified())
        return scorer

    def scorer(self) -> ScorerT:
        """The `result` without any warning."""
        if not self.draws:  # after EM or an early stop, the present state is the only draw
            self.draws = [np.array(list(map(self.variant.keep, self.chains, self.sums)))]
        return self.variant.scorer(self.chains, self.sums, np.stack(self.draws, axis=1), self.threads)

    def state(self) -> State:
        chains = [{"rng": chain.rng.bit_generator.state, **chain.scalars()} for chain in self.chains]
        arrays = self._chain_arrays()
        if self.draws:
            arrays["draws"] = np.array(self.draws)
        return State({"passes": self.passes, "sweeps": self.sweeps, "chains": chains}, arrays)

    def resume(self, state: State) -> None:
        self.passes = state.entry("passes", int)
        self.sweeps = state.entry("sweeps", int)
        for index, saved in zip(range(len(self.chains)), state.entry("chains", list), strict=True):
            mode = self.chains[index]
            mode.rng.bit_generator.state = saved["rng"]
            mode.set_scalars({name: float(saved[name]) for name in mode.scalars()})
            if self.sweeps > 0:
                self.chains[index] = self.variant.as_chain(mode)
        copy_into(self._chain_arrays(), state.arrays)
        if "draws" in state.arrays:
            self.draws = list(checked_rows(state.arrays, (None, len(self.chains), self.variant.row_length)))

    @property
    def _length(self) -> int:
        """The sweep after which the chains are next checked."""
        n_sweeps = self.settings.n_sweeps
        return n_sweeps << (max(self.sweeps - 1, 0) // n_sweeps).bit_length()

    @property
    def _is_past_burn_in(self) -> bool:
        return self.sweeps > self._length // 2

    def _identified(self) -> dict[str, np.ndarray]:
        return self.variant.identified(np.stack(self.draws, axis=1))

    def _have_settled(self) -> bool:
        return all(diagnostics.summary(draws).has_settled for draws in self._identified().values())

    def _chain_arrays(self) -> Arrays:
        """The chains' own arrays, not copies, under the names that a checkpoint gives them."""
        arrays: Arrays = {}
        for index, (chain, sums) in enumerate(zip(self.chains, self.sums, strict=True)):
            own = chain.arrays() | (sums.arrays() if self._is_past_burn_in else {})
            arrays |= prefixed(str(index), own)
        return arrays

    def _em_pass(self) -> Record | None:
        """One pass of EM for every chain. It enters the trace only if EM is the whole fit."""

        def improve(index: int) -> float:
            with Threads(max(1, self.threads.count // len(self.chains))) as threads:
                return self.variant.improve(self.chains[index], self.passes, threads)

        self.passes += 1
        objectives = self.threads.map(improve, range(len(self.chains)))
        if self.variant.is_sampling:
            return None
        self.finished = self.passes == self.settings.em_passes
        return {"pass": self.passes, "objective": objectives[0]} | self._mean_hyperparameters()

    def _sweep(self) -> Record:
        """One sweep of every chain, which is kept once the burn-in is over."""

        def sweep(index: int) -> np.ndarray | None:
            chain = self.chains[index]
            if self.sweeps == 1:
                chain = self.chains[index] = self.variant.as_chain(chain)
            self.variant.sweep(chain)
            return self.variant.keep(chain, self.sums[index]) if self._is_past_burn_in else None

        if self.sweeps == self._length:
            self.sums, self.draws = [self.variant.new_sums() for _ in self.chains], []
        self.sweeps += 1
        rows = self.threads.map(sweep, range(len(self.chains)))
        if self._is_past_burn_in:
            self.draws.append(np.array(rows))
        if self.sweeps == self._length:
            self.finished = self.sweeps >= self.settings._longest_chain() or self._have_settled()
        return {"sweep": self.sweeps} | self._mean_hyperparameters()

    def _mean_hyperparameters(self) -> Record:
        """The present values, averaged over chains and factors."""
        records = [chain.hyperparameters() for chain in self.chains]
        means = np.mean([list(record.values()) for record in records], axis=0)
        return dict(zip(records[0], means.tolist(), strict=True))

    def _warn_about(self, posterior: dict[str, np.ndarray]) -> None:
        """Say if the chains have not mixed, or if sigma sits at an end of its range."""
        for doubt in diagnostics.doubts(posterior):
            logger.warning(doubt)
        if self.variant.spec.learns_sigma and self.variant.has_catalogue:
            for warning in diagnostics.sigma_warnings(posterior["sigma"], self.variant.spec.min_sigma):
                logger.warning(warning)
