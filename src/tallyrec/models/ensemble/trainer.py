"""An ensemble's fit: the tuning chains, the choice of a blend, and then the other chains."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

import numpy as np

from tallyrec.data.dataset import Dataset, pairs_with_own_items
from tallyrec.data.pairs import Pairs
from tallyrec.data.team import Team
from tallyrec.models.ensemble import blending
from tallyrec.models.ensemble.blend import Blend
from tallyrec.models.ensemble.chain import ChainTask, IndexedPairs, WarmStart, run_chain
from tallyrec.models.ensemble.content import ContentMember
from tallyrec.models.ensemble.plan import N_SIZES, SIZE_RATIOS, Plan
from tallyrec.models.ensemble.scorer import EnsembleScorer
from tallyrec.models.ensemble.sharded_chains import run_sharded_chains
from tallyrec.models.ensemble.shares import ChainShares, checked_shares, shares_arrays
from tallyrec.models.links import ItemLinks
from tallyrec.numerics.threads import Threads
from tallyrec.storage.arrays import Arrays, State
from tallyrec.training.backend import Backend, Tasks
from tallyrec.training.trainer import PreviousFit, Progress, Record, Trainer


class EnsembleTrainer(Trainer[EnsembleScorer]):
    """Runs the chains in batches, and reports one chain a step.

    A chain's draws depend only on the seed and its number, so it can run anywhere and at any time.
    The first third are tuning chains: they leave out the validation pairs on which the blend is chosen.
    An update keeps the previous blend, and has none. Only the back end's processes read the pairs.
    """

    atomic_steps = True

    def __init__(
        self, plan: Plan, backend: Backend, previous: PreviousFit[EnsembleScorer] | None = None
    ) -> None:
        self.backend = backend
        self.previous = previous
        self._begin(plan)

    def _begin(self, plan: Plan) -> None:
        self.plan = plan
        if previous := self.previous:
            self.blend = previous.scorer.blend
            sizes = [chain.size for chain in previous.scorer.shares]
        else:
            self.blend = blending.default_blend(plan)
            sizes = []
        self._chains: Tasks[IndexedPairs] | None = None  # while chains run
        will_tune = previous is None and _may_tune(plan) and self.backend.sample().run(_can_validate, plan)
        if will_tune and self.backend.is_sharded:
            self.blend, will_tune = self._blend_of_sample(), False
        n_scheduled = N_SIZES * max(1, plan.n_chains // (3 * N_SIZES)) if will_tune else plan.n_chains
        self.sizes = _extend_sizes(sizes, n_scheduled, self.blend)  # of the chains scheduled so far
        self.shares: list[ChainShares] = []  # of the chains that have run
        self.n_reported = 0

    def _blend_of_sample(self) -> Blend:
        """Tuning needs all its data in one process, so a sharded log has further chains for it."""
        tuner = EnsembleTrainer(self.plan, self.backend.sample())
        while len(tuner.sizes) < self.plan.n_chains:
            tuner.advance()
        return tuner.blend

    def advance(self) -> Record | None:
        if self.n_reported == len(self.sizes):
            self._choose_blend()
            return None
        if self.n_reported == len(self.shares):
            self._run_batch()
        chain = self.shares[self.n_reported]
        self.n_reported += 1
        self.finished = self.n_reported == self.plan.n_chains
        return {
            "chain": self.n_reported,
            "n_factors": self.plan.chain_factors(chain.size),
            "entries": len(chain.factors),
        }

    def progress(self) -> Progress:
        return Progress("Chains", self.n_reported, self.plan.n_chains)

    def result(self) -> EnsembleScorer:
        self._chains = None  # to make room for the scorer's arrays
        backend, plan, shares = self.backend, self.plan, self.shares[: self.n_reported]
        if not backend.is_sharded:
            return backend.run(_scorer, plan, shares, self.blend)
        links, data = ItemLinks.joined(backend.together(partial(_own_links, plan))), backend.gather()
        scorer = EnsembleScorer(
            plan, shares, self.blend, links, data.pairs, data.pairs, backend.item_degrees()
        )
        if data.item_table.features is not None:
            scorer.content = ContentMember.fit(data, scorer.warm_scores, backend.threads)
        return scorer

    def state(self) -> State:
        header = {
            "plan": asdict(self.plan),
            "blend": asdict(self.blend),
            "sizes": self.sizes,
            "n_reported": self.n_reported,
        }
        return State(header, shares_arrays(self.shares))

    def resume(self, state: State) -> None:
        if (plan := state.record("plan", Plan)) != self.plan:  # the defaults may have changed since
            self._begin(plan)
        self.shares = checked_shares(state.arrays, self.plan, self.backend.gather().n_items)
        self.n_reported = state.entry("n_reported", int)
        sizes = state.entry("sizes", list)
        if len(sizes) == self.plan.n_chains:  # the blend had been chosen
            self.blend = Blend.of_header(state.child("blend"))
            self.sizes = sizes

    def _run_batch(self) -> None:
        """Run as many of the next chains as the backend can at once."""
        first = len(self.shares)
        stop = min(first + self.backend.n_slots, len(self.sizes))
        tasks = [self._task(number) for number in range(first, stop)]
        if self.backend.is_sharded:
            parts = self.backend.together(partial(run_sharded_chains, tasks))
            self.shares += map(ChainShares.joined, zip(*parts, strict=True))
            return
        if self._chains is None:
            is_tuning = len(self.sizes) < self.plan.n_chains
            self._chains = self.backend.tasks(partial(_indexed_pairs, self.plan, is_tuning))
        self.shares += self._chains.map(run_chain, tasks)

    def _task(self, number: int) -> ChainTask:
        warm_start = None
        if self.previous and number < len(self.previous.scorer.shares):
            young_items = self.previous.young_items() if self.previous.is_slight else None
            warm_start = WarmStart(self.previous.scorer.shares[number], self.previous.item_rows, young_items)
        return ChainTask(self.plan, number, self.sizes[number], warm_start)

    def _choose_blend(self) -> None:
        """Tune the blend on the tuning chains, and schedule the other chains by its weights."""
        self._chains = None
        self.blend = self.backend.run(_best_blend, self.plan, self.shares)
        # Last, so that a checkpoint after Ctrl-C never has these without their blend.
        self.sizes = _extend_sizes(self.sizes, self.plan.n_chains, self.blend)


def _may_tune(plan: Plan) -> bool:
    return plan.n_chains >= 2 * N_SIZES


def _can_validate(data: Dataset, threads: Threads, plan: Plan) -> bool:
    return blending.validation_mask(plan, data) is not None


def _split(data: Dataset, plan: Plan) -> tuple[Pairs, Pairs]:
    """The pairs that the tuning chains see, and the validation pairs."""
    pairs = pairs_with_own_items(data)
    is_validation = blending.validation_mask(plan, data)
    assert is_validation is not None
    return pairs.where(~is_validation), pairs.where(is_validation)


def _indexed_pairs(plan: Plan, is_tuning: bool, data: Dataset) -> IndexedPairs:
    return IndexedPairs(_split(data, plan)[0] if is_tuning else pairs_with_own_items(data))


def _best_blend(data: Dataset, threads: Threads, plan: Plan, chains: list[ChainShares]) -> Blend:
    return blending.best_blend(plan, chains, *_split(data, plan), threads)


def _scorer(
    data: Dataset, threads: Threads, plan: Plan, shares: list[ChainShares], blend: Blend
) -> EnsembleScorer:
    pairs = pairs_with_own_items(data)
    links = blending.fit_links(plan, pairs, threads)
    scorer = EnsembleScorer(plan, shares, blend, links, data.pairs, pairs)
    scorer.content = ContentMember.fit(data, scorer.warm_scores, threads)
    return scorer


def _own_links(plan: Plan, block: Dataset, threads: Threads, team: Team) -> Arrays:
    return blending.fit_links(plan, block.pairs, threads, team=team).arrays()


def _extend_sizes(sizes: Sequence[int], n_chains: int, blend: Blend) -> list[int]:
    """Add to ``sizes`` until it has ``n_chains``, giving each size chains in proportion to its weight.

    This is Sainte-Laguë apportionment, with ties going to the middle size. The new sizes are sorted, so that
    the chains of one batch take about equally long.
    """
    weights = np.array(blend.weights[:N_SIZES])
    counts = np.bincount(np.array(sizes, int), minlength=N_SIZES)
    middle_first = np.argsort(np.abs(np.log(SIZE_RATIOS)), kind="stable")
    added = []
    for _ in range(n_chains - len(sizes)):
        quotients = weights / (counts + 0.5)
        size = int(middle_first[np.argmax(quotients[middle_first])])
        counts[size] += 1
        added.append(size)
    return [*sizes, *sorted(added)]
