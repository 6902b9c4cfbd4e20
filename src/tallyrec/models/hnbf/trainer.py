"""A variational fit from start to finish: which step comes next, and when to stop."""

import math
from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from tallyrec.models.hnbf.elbo import ELBO_INTERVAL
from tallyrec.models.hnbf.plan import Plan
from tallyrec.models.hnbf.scorer import VariationalScorer
from tallyrec.models.hnbf.segment import Segment, cut_to_sizes, joined
from tallyrec.models.hnbf.stopping import CONVERGED_CHANGE, StoppingRule, validation_shares
from tallyrec.models.hnbf.summary import DataSummary
from tallyrec.models.hnbf.warm_start import counts_after
from tallyrec.storage.arrays import State
from tallyrec.storage.spool import concatenated
from tallyrec.training.segments import Segments
from tallyrec.training.trainer import PreviousFit, Progress, Record, Trainer
from tallyrec.training.validation import ValidationSplit, stream_key

_VALIDATION_STREAM = 0  # of a seed's random streams; the segments draw from the others
_MIN_COLD_EPOCHS = 100  # a cold start first sits near a saddle point, where little changes for a while

_MakeSplit = Callable[[float, float, int], ValidationSplit]  # from the two shares and a key


class VariationalTrainer(Trainer[VariationalScorer]):
    """Runs the sweeps of the warm start, if there is one, and then the epochs of coordinate ascent.

    The ``segments`` hold the users and the items. Only a checkpoint and the result bring any array here.
    """

    def __init__(
        self,
        plan: Plan,
        summary: DataSummary,
        segments: Segments[Segment],
        previous: PreviousFit[VariationalScorer] | None = None,
        make_split: _MakeSplit = ValidationSplit,
    ) -> None:
        self.plan = plan
        self.summary = summary
        self.segments = segments
        self.mean_value = 1.0 if plan.binarize else summary.total / plan.unit / summary.n_pairs
        self.epoch = 0
        self.last_epoch = plan.max_epochs
        self.rule = StoppingRule.of(plan, summary)
        self.n_held_out = 0
        self._make_split = make_split
        if plan.stopping != "none" and plan.max_epochs > self.rule.interval + self.rule.closing_epochs:
            self._hold_out()
        self.is_warming = plan.warm_sweeps > 0
        self.sweeps_done = 0
        if self.is_warming:
            self._start_counts(previous)
        else:
            segments.run(Segment.start_epochs, summary.n_pairs, self.mean_value)

    def advance(self) -> Record | None:
        if self.is_warming:
            self._sweep()
            return None
        row = self.segments.run(Segment.run_epoch, self.summary.n_pairs - self.n_held_out, self.mean_value)
        self.epoch += 1
        record = {"epoch": self.epoch, **row}
        if self.n_held_out:
            if self.epoch % self.rule.interval == 0:
                record["validation"] = self._validate()
            if self.epoch >= self.last_epoch - self.rule.closing_epochs:
                self._release_held_out()
        elif self.plan.stopping != "none" and record["change"] < CONVERGED_CHANGE and self._may_stop:
            self.last_epoch = self.epoch
        self.finished = self.epoch >= self.last_epoch
        if not self.plan.learns_exposure:
            is_due = self.finished or self.epoch % ELBO_INTERVAL == 0
            record["elbo"] = self.segments.run(Segment.elbo) if is_due else math.nan
        return record

    def progress(self) -> Progress:
        if self.is_warming:
            return Progress("Warm start", self.sweeps_done, self.plan.warm_sweeps)
        return Progress("Epochs", self.epoch, self.last_epoch)

    def result(self) -> VariationalScorer:
        fits = self.segments.map(Segment.finish)
        zero_factors = [fit.zero_factors for fit in fits if fit.zero_factors is not None]
        return VariationalScorer(
            self.plan,
            user_posterior=concatenated([fit.user_posterior for fit in fits]),
            item_posterior=concatenated([fit.item_posterior for fit in fits]),
            item_totals=fits[0].item_totals,
            exposure_mean=fits[0].exposure_mean,
            zero_factors=concatenated(zero_factors) if zero_factors else None,
        )

    def state(self) -> State:
        header: dict[str, object] = {
            "rule": asdict(self.rule),
            "n_held": self.n_held_out,
            "epoch": self.epoch,
            "last_epoch": self.last_epoch,
        }
        if self.is_warming:
            header["sweeps"] = self.sweeps_done
        states = self.segments.map(Segment.state)
        return State(header | dict(states[0].header), joined([state.arrays for state in states]))

    def resume(self, state: State) -> None:
        self.epoch = state.entry("epoch", int)
        self.last_epoch = state.entry("last_epoch", int)
        self.rule = state.record("rule", StoppingRule)
        self.is_warming = self.is_warming and "sweeps" in state.header
        if self.is_warming:
            self.sweeps_done = state.entry("sweeps", int)
            if not self.sweeps_done:  # nothing had been done
                return
        if not state.entry("n_held", int):
            self.segments.run(Segment.release_held_out, after_epochs=False)  # the saved exposures follow
            self.n_held_out = 0
        elif not self.n_held_out:  # the default number of epochs has changed since
            self._hold_out()
        pieces = cut_to_sizes(state.arrays, self.segments.map(Segment.size))
        self.segments.scatter(Segment.resume, [State(state.header, arrays) for arrays in pieces])
        self.segments.run(Segment.share_items)

    def _start_counts(self, previous: PreviousFit[VariationalScorer] | None) -> None:
        """Begin the warm start, from noise or from the items of a previous fit."""
        if previous is not None:
            cuts = np.cumsum([size.n_items for size in self.segments.map(Segment.size)])[:-1]
            counts = counts_after(previous, self.plan.n_factors)
            self.segments.scatter(Segment.set_first_counts, np.split(counts, cuts))
        self.segments.run(Segment.start_counts, self.summary.n_pairs / self.summary.n_users)

    def _sweep(self) -> None:
        """The opening sweep or one of the plan's. The first and the last have no momentum."""
        self.segments.run(Segment.sweep, with_momentum=0 < self.sweeps_done < self.plan.warm_sweeps)
        self.sweeps_done += 1
        if self.sweeps_done > self.plan.warm_sweeps:
            self.segments.run(Segment.start_epochs, self.summary.n_pairs, self.mean_value)
            self.is_warming = False

    def _hold_out(self) -> None:
        """Set pairs aside for validation, unless they would be too few to tell anything."""
        user_share, pair_share = validation_shares(self.plan.stopping, self.summary)
        key = stream_key(self.plan.seed, _VALIDATION_STREAM)
        self.n_held_out = self.segments.run(Segment.hold_out, self._make_split(user_share, pair_share, key))
        if self.n_held_out < self.rule.least_pairs:
            self._release_held_out()

    def _validate(self) -> float:
        """Return the measure on the held-out pairs, and bring the last epoch forward if the rule says so."""
        measure = self.segments.run(Segment.validate)
        if self.rule.should_stop(measure) and self._may_stop:
            self.last_epoch = min(self.last_epoch, self.epoch + self.rule.closing_epochs)
        return measure

    def _release_held_out(self) -> None:
        """Return the held-out pairs to the fit."""
        self.segments.run(Segment.release_held_out, after_epochs=self.epoch > 0)
        self.n_held_out = 0

    @property
    def _may_stop(self) -> bool:
        """Whether a lack of progress means that the fit is done, and not that it has yet to begin."""
        return self.plan.warm_sweeps > 0 or self.epoch > _MIN_COLD_EPOCHS
