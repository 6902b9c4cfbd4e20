"""An ensemble's fit: a third of the chains, the choice of a blend, and then the rest."""

import numpy as np

from tallyrec.data.pairs import Pairs
from tallyrec.inference.ensemble import blending
from tallyrec.inference.ensemble.chain import Shares, Tokens, run_chain
from tallyrec.inference.ensemble.plan import RUNGS, Plan
from tallyrec.inference.ensemble.scorer import Blend, EnsembleScorer
from tallyrec.inference.run import Earlier, Progress, Record, Run
from tallyrec.kernels.threads import Threads


class EnsembleRun(Run):
    """A chain depends on the seed and its number alone, so it matters not where or when it runs."""

    def __init__(self, plan: Plan, pairs: Pairs, threads: Threads, earlier: Earlier | None = None) -> None:
        self.plan, self.pairs, self.threads, self.earlier = plan, pairs, threads, earlier
        self.held = None if earlier else blending.validation_marks(plan, pairs)
        self.blend = earlier.scorer.blend if earlier else blending.usual_blend(plan)
        self.tokens = Tokens(pairs if self.held is None else pairs.where(~self.held))
        n_pilots = len(RUNGS) * max(1, plan.n_chains // (3 * len(RUNGS)))
        self.rungs = [kept.rung for kept in earlier.scorer.kept] if earlier else []
        self.rungs += _apportion(self.blend, plan.n_chains if self.held is None else n_pilots, self.rungs)
        self.kept: list[Shares] = []
        self.n_reported = 0

    def advance(self) -> Record | None:
        if self.n_reported == len(self.rungs):
            self._choose_blend()
            return None
        if self.n_reported == len(self.kept):
            numbers = range(len(self.kept), min(len(self.kept) + self.threads.count, len(self.rungs)))
            self.tokens.by_item  # noqa: B018
            self.kept += self.threads.map(self._run_chain, numbers)
        kept = self.kept[self.n_reported]
        self.n_reported += 1
        self.finished = self.n_reported == self.plan.n_chains
        n_factors = self.plan.factors_on(kept.rung)
        return {"chain": self.n_reported, "n_factors": n_factors, "entries": len(kept.factors)}

    def wind_up(self) -> None:
        self.finished = True

    def progress(self) -> Progress:
        return Progress("Chains", self.n_reported, self.plan.n_chains)

    def result(self) -> EnsembleScorer:
        del self.tokens
        return EnsembleScorer(self.plan, self.kept[: self.n_reported], self.blend, self.pairs)

    def _run_chain(self, number: int) -> Shares:
        start = None
        if self.earlier and number < len(self.earlier.scorer.kept):
            start = self.earlier.scorer.kept[number], self.earlier.item_rows
        return run_chain(self.plan, self.tokens, number, self.rungs[number], start)

    def _choose_blend(self) -> None:
        assert self.held is not None
        held = self.pairs.where(self.held)
        self.blend = blending.best_blend(self.plan, self.kept, self.tokens.pairs, held, self.threads)
        self.tokens = Tokens(self.pairs)
        self.rungs += _apportion(self.blend, self.plan.n_chains, self.rungs)


def _apportion(blend: Blend, n_chains: int, so_far: list[int] | None = None) -> list[int]:
    """The rungs of the chains still to run, in proportion to their weights. Neighbours take equally long."""
    counts, rungs = np.bincount(np.array(so_far or [], int), minlength=len(RUNGS)), []
    middle_first = np.argsort(np.abs(np.log(RUNGS)), kind="stable")
    for _ in range(n_chains - counts.sum()):
        rungs.append(
            int(middle_first[np.argmax((np.array(blend.weights[:-1]) / (counts + 0.5))[middle_first])])
        )
        counts[rungs[-1]] += 1
    return sorted(rungs)
